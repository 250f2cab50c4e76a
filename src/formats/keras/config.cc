#include "formats/keras/config.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "core/limits.h"
#include "formats/file.h"

namespace rillet::formats {
namespace {

using Json = nlohmann::json;

/// Python writes NaN and Infinity bare, which JSON does not allow.
std::string with_words_wrapped(std::string_view text) {
  std::string wrapped;
  bool is_quoted = false;
  while (!text.empty()) {
    size_t taken = is_quoted && text[0] == '\\' ? 2 : 1;
    if (text[0] == '"') is_quoted = !is_quoted;
    std::string piece(text.substr(0, taken));
    for (const std::string_view word : {"NaN", "Infinity", "-Infinity"}) {
      if (is_quoted || !text.starts_with(word)) continue;
      piece = fmt::format(R"({{"class_name":"__float__","value":"{}"}})", word);
      taken = word.size();
    }
    wrapped += piece;
    text.remove_prefix(std::min(taken, text.size()));
  }
  return wrapped;
}

/// Replaces an object that stands for a Python value by that.
void unwrap(Json& object) {
  const auto kind = object.find("class_name");
  if (kind == object.end()) return;
  if (*kind == "__float__") {
    const Json word = object["value"];
    object = word == "NaN" ? NAN : word == "Infinity" ? INFINITY : -INFINITY;
  } else if (*kind == "__tuple__" || *kind == "TensorShape" || *kind == "__numpy__" ||
             *kind == "__tensor__" || *kind == "__bytes__") {
    Json value = std::move(object[object.contains("items") ? "items" : "config"]);
    object = value.is_object() ? Json(std::move(value["value"])) : std::move(value);
  }
}

}  // namespace

Config Config::parse(std::string_view text, const std::string& source) {
  const auto finish = [&](int depth, Json::parse_event_t event, Json& value) {
    if (depth > limits().max_nesting) {
      fail(ErrorCode::resource_exhausted, "{} is nested deeper than Limits::max_nesting, {}",
           source, limits().max_nesting);
    }
    if (event == Json::parse_event_t::object_end) unwrap(value);
    return true;
  };
  Config root;
  root.key_ = "config";
  try {
    root.value_ = std::make_shared<Json>(Json::parse(with_words_wrapped(text), finish));
  } catch (const Json::exception& error) {
    require_intact(false, source, "{}", error.what());
  }
  return root;
}

bool Config::is_none() const { return value_ == nullptr || value_->is_null(); }
bool Config::is_bool() const { return !is_none() && value_->is_boolean(); }
bool Config::is_integer() const { return !is_none() && value_->is_number_integer(); }
bool Config::is_number() const { return !is_none() && value_->is_number(); }
bool Config::is_text() const { return !is_none() && value_->is_string(); }
bool Config::is_list() const { return !is_none() && value_->is_array(); }
bool Config::is_dict() const { return !is_none() && value_->is_object(); }

Config Config::child(const Json& value, std::string_view key) const {
  Config result;
  result.value_ = std::shared_ptr<const Json>(value_, &value);
  result.key_ = key;
  return result;
}

void Config::expect(bool holds, const char* what) const {
  constexpr size_t kShown = 80;
  if (!holds) fail("'{}' must be {}, got {}", key_, what, json().substr(0, kShown));
}

bool Config::contains(std::string_view key) const { return is_dict() && value_->contains(key); }

Config Config::operator[](std::string_view key) const {
  static const Json kNone;
  return child(contains(key) ? value_->at(key) : kNone, key);
}

Config Config::at(size_t index) const {
  expect(is_list() && index < value_->size(), "a longer list");
  return child((*value_)[index], key_);
}

std::vector<Config> Config::items() const {
  std::vector<Config> items;
  if (is_none()) return items;
  for (const Json& item : *value_) items.push_back(child(item, key_));
  return items;
}

std::vector<std::string> Config::keys() const {
  std::vector<std::string> keys;
  if (!is_dict()) return keys;
  for (const auto& entry : value_->items()) keys.push_back(entry.key());
  return keys;
}

bool Config::flag(bool otherwise) const { return is_none() ? otherwise : number() != 0; }

int64_t Config::integer() const {
  if (is_integer()) return value_->get<int64_t>();
  const double real = number();
  expect(std::abs(real) < 0x1p62 && real == std::floor(real), "an integer");
  return static_cast<int64_t>(real);
}

double Config::number() const {
  if (is_bool()) return value_->get<bool>() ? 1 : 0;
  expect(is_number(), "a number");
  return value_->get<double>();
}

const std::string& Config::text() const {
  expect(is_text(), "text");
  return value_->get_ref<const std::string&>();
}

Ints Config::integers() const {
  if (!is_list()) return is_none() ? Ints() : Ints{integer()};
  Ints all;
  for (const Config& item : items()) {
    for (const int64_t leaf : item.is_none() ? Ints{kUnknownDim} : item.integers())
      all.push_back(leaf);
  }
  return all;
}

void Config::collect(const Shape& shape, int axis, std::vector<Config>& leaves) const {
  if (axis == shape.rank()) return leaves.push_back(*this);
  expect(is_list() && std::cmp_equal(value_->size(), shape[axis]), "lists of equal lengths");
  for (const Config& item : items()) item.collect(shape, axis + 1, leaves);
}

Array Config::array() const {
  Shape shape;
  for (Config first = *this; first.is_list(); first = first.at(0)) {
    shape.push_back(static_cast<int64_t>(first.value_->size()));
    if (first.value_->empty()) break;
  }
  std::vector<Config> leaves;
  collect(shape, 0, leaves);
  const auto filled = [&]<class T>(T /*type*/, const auto& read) {
    Array result(dtype_of<T>, shape);
    std::ranges::transform(leaves, result.mutable_data<T>().begin(), read);
    return result;
  };
  if (std::ranges::all_of(leaves, &Config::is_integer))
    return filled(int64_t(), [](const Config& leaf) { return leaf.integer(); });
  if (leaves[0].is_bool()) return filled(bool(), [](const Config& leaf) { return leaf.flag(); });
  if (leaves[0].is_text())
    return filled(std::string(), [](const Config& leaf) { return leaf.text(); });
  return filled(double(), [](const Config& leaf) { return leaf.number(); });
}

std::string Config::json() const { return is_none() ? "null" : value_->dump(); }

}  // namespace rillet::formats
