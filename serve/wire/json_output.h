// From tensors and messages to the JSON of a REST answer.
#pragma once

#include <rapidjson/stringbuffer.h>
#include <rapidjson/writer.h>

#include <string>
#include <string_view>

#include "wire/json_input.h"

namespace rillet::serve {

/// Writes one line of JSON, which is valid UTF-8 whatever it is given.
class JsonWriter : public rapidjson::Writer<rapidjson::StringBuffer> {
 public:
  JsonWriter() { Reset(buffer_); }

  /// Also for keys. Text that is not UTF-8 is made printable.
  void text(std::string_view value);
  /// The fewest digits that give the value back, or NaN, Infinity or -Infinity.
  void real(float value);
  void real(double value);
  /// A message, with the names in its schema, and with the fields that have default values.
  void message(const google::protobuf::Message& value);

  std::string finish() const { return std::string(buffer_.GetString(), buffer_.GetSize()) + '\n'; }

 private:
  rapidjson::StringBuffer buffer_;
};

/// `text` itself if it is UTF-8, which JSON and protobuf's strings must be.
std::string as_utf8(std::string_view text);

std::string outputs_json(const NamedTensors& outputs, JsonLayout layout);
std::string results_json(const tensorflow::serving::ClassificationResult& result);
std::string results_json(const tensorflow::serving::RegressionResult& result);
std::string error_json(std::string_view message);

}  // namespace rillet::serve
