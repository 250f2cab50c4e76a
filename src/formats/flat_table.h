// A table of a FlatBuffer, read without generated code.
#pragma once

#include <flatbuffers/flatbuffers.h>

#include <span>
#include <string_view>

#include "core/check.h"

namespace rillet::formats {

/// Each access is verified, and throws `data_loss` if the buffer is damaged. Fields are numbered
/// from 0, in the order of their schema. The buffer must outlive it.
class FlatTable {
 public:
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
  T number(int field) const {
    check(table_->VerifyField<T>(verifier(), place(field), sizeof(T)));
    return table_->GetField<T>(place(field), 0);
  }

  /// Empty if the field is absent.
  template <class T>
  std::span<const T> numbers(int field) const {
    const auto* items = vector<T>(field);
    return items != nullptr ? std::span(items->data(), items->size()) : std::span<const T>();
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

  template <class T>
  const flatbuffers::Vector<T>* vector(int field) const {
    check(table_->VerifyOffset(verifier(), place(field)));
    const auto* items = table_->GetPointer<const flatbuffers::Vector<T>*>(place(field));
    check(verifier().VerifyVector(items));
    return items;
  }

  std::span<const uint8_t> buffer_;
  const char* source_;
  const flatbuffers::Table* table_ = nullptr;
};

}  // namespace rillet::formats
