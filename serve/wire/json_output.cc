#include "wire/json_output.h"

#include <absl/strings/escaping.h>
#include <google/protobuf/util/json_util.h>
#include <rapidjson/memorystream.h>

#include <array>
#include <charconv>
#include <cmath>

#include "core/tensors.h"
#include "rillet/text.h"

namespace rillet::serve {
namespace {

bool is_utf8(std::string_view text) {
  rapidjson::MemoryStream stream(text.data(), text.size());
  for (unsigned letter = 0; stream.Tell() < text.size();) {
    if (!rapidjson::UTF8<>::Decode(stream, &letter)) return false;
  }
  return true;
}

template <class Real>
void write_real(JsonWriter& json, Real value) {
  std::array<char, 32> digits;
  std::string_view text = std::isnan(value) ? "NaN" : value < 0 ? "-Infinity" : "Infinity";
  if (std::isfinite(value)) {
    char* end = std::to_chars(digits.data(), digits.data() + digits.size(), value).ptr;
    // Without a point, a client would read an integer.
    if (std::none_of(digits.data(), end, [](char sign) { return sign == '.' || sign == 'e'; }))
      end = std::copy_n(".0", 2, end);
    text = {digits.data(), end};
  }
  json.RawValue(text.data(), text.size(), rapidjson::kNumberType);
}

void write_string(JsonWriter& json, const std::string& value, bool is_binary) {
  if (!is_binary && is_utf8(value)) return json.text(value);
  json.StartObject();
  json.text("b64");
  json.text(absl::Base64Escape(value));
  json.EndObject();
}

/// Writes nested lists of the elements from `next` on, and moves that past them.
template <class T>
void write_elements(JsonWriter& json, std::span<const int64_t> dims, const T*& next,
                    bool is_binary) {
  if (!dims.empty()) {
    json.StartArray();
    for (int64_t at = 0; at < dims[0]; ++at) write_elements(json, dims.subspan(1), next, is_binary);
    json.EndArray();
  } else if constexpr (Text<T>) {
    write_string(json, *next++, is_binary);
  } else if constexpr (std::is_same_v<T, bool>) {
    json.Bool(*next++);
  } else if constexpr (std::is_unsigned_v<T>) {
    json.Uint64(*next++);
  } else if constexpr (std::is_integral_v<T>) {
    json.Int64(*next++);
  } else if constexpr (Floating<T>) {
    json.real(*next++);
  } else {
    fail(ErrorCode::invalid_argument, "JSON has no complex numbers: use gRPC");
  }
}

/// Writes one row of each output, or with no `row` each whole. An only output goes without its key.
void write_outputs(JsonWriter& json, const NamedTensors& outputs, std::optional<int64_t> row) {
  const bool has_keys = outputs.size() != 1;
  if (has_keys) json.StartObject();
  for (const auto& output : outputs) {
    const Shape& shape = output.second.shape();
    if (has_keys) json.text(output.first);
    with_element_type(output.second.dtype(), [&]<class T>() {
      const T* next = output.second.values<T>().data();
      if (row) next += *row * (shape.num_elements() / shape[0]);
      write_elements(json, {shape.begin() + (row ? 1 : 0), shape.end()}, next,
                     output.first.ends_with("_bytes"));
    });
  }
  if (has_keys) json.EndObject();
}

int64_t common_rows(const NamedTensors& outputs) {
  std::optional<int64_t> rows;
  for (const auto& [key, tensor] : outputs) {
    if (tensor.rank() == 0 || rows.value_or(tensor.shape()[0]) != tensor.shape()[0]) {
      fail(ErrorCode::invalid_argument,
           "the output '{}' of shape {} has no row for each instance: send 'inputs' instead", key,
           to_string(tensor.shape()));
    }
    rows = tensor.shape()[0];
  }
  return rows.value_or(0);
}

/// An object whose one member is written by `write_value`.
template <class Write>
std::string object_with(std::string_view key, const Write& write_value) {
  JsonWriter json;
  json.StartObject();
  json.text(key);
  write_value(json);
  json.EndObject();
  return json.finish();
}

}  // namespace

void JsonWriter::text(std::string_view value) {
  const std::string valid = as_utf8(value);
  String(valid.data(), valid.size());
}

void JsonWriter::real(float value) { write_real(*this, value); }
void JsonWriter::real(double value) { write_real(*this, value); }

void JsonWriter::message(const google::protobuf::Message& value) {
  google::protobuf::util::JsonPrintOptions options;
  options.preserve_proto_field_names = true;
#if GOOGLE_PROTOBUF_VERSION >= 5026000
  options.always_print_fields_with_no_presence = true;
#else
  options.always_print_primitive_fields = true;
#endif
  std::string json;
  if (!google::protobuf::util::MessageToJsonString(value, &json, options).ok())
    fail(ErrorCode::internal, "cannot write a {} as JSON", value.GetTypeName());
  RawValue(json.data(), json.size(), rapidjson::kObjectType);
}

std::string as_utf8(std::string_view text) {
  return is_utf8(text) ? std::string(text) : printable(text);
}

std::string outputs_json(const NamedTensors& outputs, JsonLayout layout) {
  if (layout == JsonLayout::columns)
    return object_with("outputs", [&](JsonWriter& json) { write_outputs(json, outputs, {}); });
  return object_with("predictions", [&](JsonWriter& json) {
    const int64_t rows = common_rows(outputs);
    json.StartArray();
    for (int64_t row = 0; row < rows; ++row) write_outputs(json, outputs, row);
    json.EndArray();
  });
}

std::string results_json(const tensorflow::serving::ClassificationResult& result) {
  return object_with("results", [&](JsonWriter& json) {
    json.StartArray();
    for (const auto& example : result.classifications()) {
      json.StartArray();
      for (const auto& scored : example.classes()) {
        json.StartArray();
        json.text(scored.label());
        json.real(scored.score());
        json.EndArray();
      }
      json.EndArray();
    }
    json.EndArray();
  });
}

std::string results_json(const tensorflow::serving::RegressionResult& result) {
  return object_with("results", [&](JsonWriter& json) {
    json.StartArray();
    for (const auto& regression : result.regressions()) json.real(regression.value());
    json.EndArray();
  });
}

std::string error_json(std::string_view message) {
  return object_with("error", [&](JsonWriter& json) { json.text(message); });
}

}  // namespace rillet::serve
