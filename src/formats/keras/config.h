// The JSON in which Keras describes a model.
#pragma once

#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "core/array.h"

namespace rillet::formats {

/// A value in such a description. Python's tuples, bytes and arrays read as lists and text. Reading
/// it as what it is not throws an error that names its key.
class Config {
 public:
  /// None.
  Config() = default;
  /// `source` names the text in errors.
  static Config parse(std::string_view text, const std::string& source);

  bool is_none() const;
  bool is_bool() const;
  bool is_integer() const;
  bool is_number() const;
  bool is_text() const;
  bool is_list() const;
  bool is_dict() const;

  bool contains(std::string_view key) const;
  /// None if there is no such entry.
  Config operator[](std::string_view key) const;
  Config at(size_t index) const;
  /// Those of a list, or of a dict in the order of its keys. None has none, and others themselves.
  std::vector<Config> items() const;
  std::vector<std::string> keys() const;

  // The forms with an argument give that for None.
  bool flag(bool otherwise = false) const;
  int64_t integer() const;
  int64_t integer(int64_t otherwise) const { return is_none() ? otherwise : integer(); }
  double number() const;
  double number(double otherwise) const { return is_none() ? otherwise : number(); }
  const std::string& text() const;
  std::string text(const std::string& otherwise) const { return is_none() ? otherwise : text(); }
  /// The leaves of nested lists. None among them is `kUnknownDim`.
  Ints integers() const;
  /// Nested lists as bool, int64, float64 or strings.
  Array array() const;

  std::string json() const;

 private:
  Config child(const nlohmann::json& value, std::string_view key) const;
  void expect(bool holds, const char* what) const;
  void collect(const Shape& shape, int axis, std::vector<Config>& leaves) const;

  std::shared_ptr<const nlohmann::json> value_;
  std::string key_;
};

}  // namespace rillet::formats
