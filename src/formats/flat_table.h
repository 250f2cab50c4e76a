// A table of a FlatBuffer, read without generated code.
#pragma once

// Otherwise it needs a compiled part, for parsing numbers.
#define FLATBUFFERS_LOCALE_INDEPENDENT 0
#include <flatbuffers/flatbuffers.h>

#include <cstring>
#include <span>
#include <string_view>
#include <vector>

#include "core/check.h"

namespace rillet::formats {

/// Each access is verified, and throws `data_loss` if the buffer is damaged. Fields are numbered
/// from 0, in the order of their schema. The buffer must outlive it.
class FlatTable {
 public:
  /// One that has no fields.
  FlatTable() = default;
  /// The root. `source` names the buffer in errors.
  FlatTable(std::span<const uint8_t> buffer, const char* source)
      : buffer_(buffer), source_(source) {
    check(buffer.size() >= sizeof(flatbuffers::uoffset_t) && buffer.size() < INT32_MAX);
    flatbuffers::Verifier checker = verifier();
    check(checker.VerifyOffset(0) != 0);
    table_ = flatbuffers::GetRoot<flatbuffers::Table>(buffer.data());
    check(table_->VerifyTableStart(checker));
  }

  template <class T>
  T number(int field, T otherwise = 0) const {
    if (table_ == nullptr) return otherwise;
    check(table_->VerifyField<T>(verifier(), place(field), sizeof(T)));
    return table_->GetField<T>(place(field), otherwise);
  }

  /// Empty if the field is absent.
  template <class T>
  std::span<const T> numbers(int field) const {
    const auto* items = vector<T>(field);
    if (items == nullptr) return {};
    check(reinterpret_cast<uintptr_t>(items->Data()) % alignof(T) == 0);
    return {items->data(), items->size()};
  }

  /// The same for numbers that may lie at any address.
  template <class T>
  std::vector<T> copied(int field) const {
    const auto* items = vector<T>(field);
    std::vector<T> copy(items != nullptr ? items->size() : 0);
    if (!copy.empty()) std::memcpy(copy.data(), items->Data(), copy.size() * sizeof(T));
    return copy;
  }

  bool exists() const { return table_ != nullptr; }

  /// It has no fields if it is absent.
  FlatTable table(int field) const {
    if (table_ == nullptr) return {};
    check(table_->VerifyOffset(verifier(), place(field)));
    return within(table_->GetPointer<const flatbuffers::Table*>(place(field)));
  }

  std::vector<FlatTable> tables(int field) const {
    const auto* items = vector<flatbuffers::Offset<flatbuffers::Table>>(field);
    std::vector<FlatTable> all;
    for (size_t i = 0; items != nullptr && i < items->size(); ++i)
      all.push_back(within(items->Get(i)));
    return all;
  }

  std::string_view text(int field) const {
    const std::span letters = numbers<char>(field);
    return {letters.data(), letters.size()};
  }

  /// One of a vector of strings.
  std::string_view text(int field, size_t index) const {
    const auto* items = vector<flatbuffers::Offset<flatbuffers::String>>(field);
    check(items != nullptr && index < items->size());
    const flatbuffers::String* item = items->Get(index);
    check(verifier().VerifyString(item));
    return {item->c_str(), item->size()};
  }

 private:
  static flatbuffers::voffset_t place(int field) { return flatbuffers::FieldIndexToOffset(field); }
  flatbuffers::Verifier verifier() const {
    return flatbuffers::Verifier(buffer_.data(), buffer_.size());
  }

  void check(bool is_sound) const {
    if (!is_sound) fail(ErrorCode::data_loss, "{} is damaged", source_);
  }

  FlatTable within(const flatbuffers::Table* table) const {
    FlatTable inner = *this;
    inner.table_ = table;
    flatbuffers::Verifier checker = verifier();
    check(table == nullptr || table->VerifyTableStart(checker));
    return inner;
  }

  template <class T>
  const flatbuffers::Vector<T>* vector(int field) const {
    if (table_ == nullptr) return nullptr;
    check(table_->VerifyOffset(verifier(), place(field)));
    const auto* items = table_->GetPointer<const flatbuffers::Vector<T>*>(place(field));
    check(verifier().VerifyVector(items));
    return items;
  }

  std::span<const uint8_t> buffer_;
  const char* source_ = "";
  const flatbuffers::Table* table_ = nullptr;
};

}  // namespace rillet::formats
