#include "wire/json_document.h"

#include <rapidjson/error/en.h>

#include <charconv>
#include <cstdlib>

#include "core/status.h"

namespace rillet::serve {
namespace {

template <class Number>
bool parses_as(std::string_view text, Number& number) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size();
}

/// Passes the parser's events to a document, within limits. It converts numbers itself, since
/// RapidJSON's conversion is not correctly rounded.
class BoundedBuilder : public rapidjson::BaseReaderHandler<rapidjson::UTF8<>, BoundedBuilder> {
 public:
  using Size = rapidjson::SizeType;

  BoundedBuilder(rapidjson::Document& document, int64_t max_bytes)
      : document_(document), max_bytes_(max_bytes) {}

  bool Null() { return add_value() && document_.Null(); }
  bool Bool(bool value) { return add_value() && document_.Bool(value); }
  bool String(const char* text, Size size, bool copy) {
    return add_value() && document_.String(text, size, copy);
  }
  bool RawNumber(const char* text, Size size, bool /*copy*/) {
    return add_value() && add_number({text, size});
  }
  bool StartObject() { return descend() && document_.StartObject(); }
  bool StartArray() { return descend() && document_.StartArray(); }
  bool EndObject(Size size) { return ascend() && document_.EndObject(size); }
  bool EndArray(Size size) { return ascend() && document_.EndArray(size); }

 private:
  bool add_value() {
    bytes_ += sizeof(Json);
    require(bytes_ <= max_bytes_, "the JSON has too many values for --max_tensor_bytes={}",
            max_bytes_);
    return true;
  }

  bool descend() {
    require(++depth_ <= kMaxJsonNesting, "the JSON is nested over {} deep", kMaxJsonNesting);
    return add_value();
  }

  bool ascend() { return depth_-- > 0; }

  bool add_number(std::string_view text) {
    if (int64_t whole = 0; parses_as(text, whole)) return document_.Int64(whole);
    if (uint64_t whole = 0; parses_as(text, whole)) return document_.Uint64(whole);
    if (double real = 0; parses_as(text, real)) return document_.Double(real);
    // What is too small for a double becomes zero, and what is too large infinity.
    const std::string terminated(text);
    char* end = nullptr;
    const double rounded = std::strtod(terminated.c_str(), &end);
    require(*end == '\0', "JSON Parse error: '{}' is not a number", text);
    return document_.Double(rounded);
  }

  rapidjson::Document& document_;
  int64_t max_bytes_;
  int64_t bytes_ = 0;
  int depth_ = 0;
};

}  // namespace

rapidjson::Document parse_json_object(std::string& text, int64_t max_bytes) {
  constexpr unsigned kFlags = rapidjson::kParseInsituFlag | rapidjson::kParseNanAndInfFlag |
                              rapidjson::kParseNumbersAsStringsFlag;
  // The parser would take it for the end.
  require(text.find('\0') == std::string::npos, "JSON Parse error: the text has a zero byte");
  auto parse = [&](rapidjson::Document& document) {
    BoundedBuilder builder(document, max_bytes);
    rapidjson::InsituStringStream stream(text.data());
    const rapidjson::ParseResult result = rapidjson::Reader().Parse<kFlags>(stream, builder);
    require(!result.IsError(), "JSON Parse error: {} at offset: {}",
            rapidjson::GetParseError_En(result.Code()), result.Offset());
    return true;
  };
  rapidjson::Document document;
  document.Populate(parse);
  if (!document.IsObject())
    fail(ErrorCode::invalid_argument, "the request must be an object, not {}", describe(document));
  return document;
}

const Json* member_of(const Json& object, const char* key) {
  const auto found = object.FindMember(key);
  return found == object.MemberEnd() ? nullptr : &found->value;
}

std::string describe(const Json& value) {
  if (value.IsArray()) return fmt::format("a list of {}", value.Size());
  if (value.IsObject()) return "an object";
  if (value.IsString()) return "a string";
  if (value.IsBool()) return value.GetBool() ? "true" : "false";
  if (value.IsInt64()) return fmt::format("the number {}", value.GetInt64());
  if (value.IsUint64()) return fmt::format("the number {}", value.GetUint64());
  if (value.IsNumber()) return fmt::format("the number {:#}", value.GetDouble());
  return "null";
}

}  // namespace rillet::serve
