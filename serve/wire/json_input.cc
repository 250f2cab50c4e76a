#include "wire/json_input.h"

#include <absl/strings/escaping.h>

#include <map>
#include <utility>

#include "core/tensors.h"
#include "rillet/tfrecord.h"

namespace rillet::serve {
namespace {

/// The values that make up one tensor: a single one, or its row in each instance.
using JsonParts = std::vector<const Json*>;

bool is_base64(const Json& value) {
  if (!value.IsObject() || value.MemberCount() != 1) return false;
  const Json* encoded = member_of(value, "b64");
  return encoded != nullptr && encoded->IsString();
}

bool is_keyed(const Json& value) { return value.IsObject() && !is_base64(value); }

std::string decode_base64(const Json& value) {
  const Json& encoded = *member_of(value, "b64");
  std::string bytes;
  require(absl::Base64Unescape({encoded.GetString(), encoded.GetStringLength()}, &bytes),
          "the value of \"b64\" is not base64");
  return bytes;
}

template <class T>
T element_from(const Json& value) {
  if constexpr (Text<T>) {
    if (value.IsString()) return std::string(text_of(value));
    if (is_base64(value)) return decode_base64(value);
  } else if constexpr (std::is_same_v<T, bool>) {
    if (value.IsBool()) return value.GetBool();
  } else if constexpr (std::is_integral_v<T>) {
    if (value.IsInt64() && std::in_range<T>(value.GetInt64())) return T(value.GetInt64());
    if (value.IsUint64() && std::in_range<T>(value.GetUint64())) return T(value.GetUint64());
  } else if constexpr (Floating<T>) {
    if (value.IsNumber()) return T(value.GetDouble());
  }
  fail(ErrorCode::invalid_argument, "{} is not of expected type: {}", describe(value),
       to_string(dtype_of<T>));
}

template <class T>
void collect_elements(const Json& value, std::span<const int64_t> dims, Elements<T>& elements) {
  if (dims.empty()) return elements.push_back(element_from<T>(value));
  if (!value.IsArray() || value.Size() != dims[0]) {
    fail(ErrorCode::invalid_argument, "lists must be alike, but {} stands beside a list of {}",
         describe(value), dims[0]);
  }
  for (const Json& item : value.GetArray()) collect_elements<T>(item, dims.subspan(1), elements);
}

/// The shape that `value` has if all its lists are like the first.
std::vector<int64_t> dims_of(const Json& value) {
  std::vector<int64_t> dims;
  for (const Json* first = &value; first->IsArray(); first = first->Begin()) {
    dims.push_back(first->Size());
    if (first->Empty()) break;
  }
  return dims;
}

Tensor tensor_of(const JsonParts& parts, JsonLayout layout, DType dtype,
                 TensorAllowance& allowance) {
  const std::vector<int64_t> part_dims = dims_of(*parts.front());
  std::vector<int64_t> dims = part_dims;
  if (layout == JsonLayout::rows) dims.insert(dims.begin(), std::ssize(parts));
  return with_element_type(dtype, [&]<class T>() {
    allowance.take(dims, sizeof(T));
    Elements<T> elements;
    for (const Json* part : parts) collect_elements<T>(*part, part_dims, elements);
    return tensor_from<T>(elements, dims);
  });
}

/// Adds the `count`th part of each input: the members of `value`, or all of it for an only input.
void add_parts(const Json& value, size_t count, const Signature& signature,
               std::map<std::string_view, JsonParts>& parts) {
  if (!is_keyed(value)) {
    if (signature.inputs.size() != 1) {
      fail(ErrorCode::invalid_argument, "expected an object with the inputs {}, not {}",
           quoted_keys(signature.inputs), describe(value));
    }
    parts[signature.inputs.begin()->first].push_back(&value);
    return;
  }
  for (const auto& member : value.GetObject()) {
    const std::string_view key = text_of(member.name);
    if (!signature.inputs.contains(key)) {
      fail(ErrorCode::invalid_argument, "there is no input '{}', only {}", key,
           quoted_keys(signature.inputs));
    }
    parts[key].push_back(&member.value);
    require(parts[key].size() == count, "each instance must have the input '{}' once", key);
  }
}

template <class T>
Tensor feature_of(std::span<const Json> values) {
  Elements<T> elements;
  for (const Json& value : values) {
    // An Example holds a bool as an integer.
    if constexpr (std::is_same_v<T, int64_t>) {
      elements.push_back(value.IsBool() ? value.GetBool() : element_from<T>(value));
    } else {
      elements.push_back(element_from<T>(value));
    }
  }
  return tensor_from<T>(elements, {std::ssize(elements)});
}

Tensor feature_of(std::span<const Json> values) {
  if (std::ranges::any_of(values, &Json::IsDouble)) return feature_of<float>(values);
  const bool is_whole = values[0].IsNumber() || values[0].IsBool();
  return is_whole ? feature_of<int64_t>(values) : feature_of<std::string>(values);
}

std::string serialized_example(const Json& example) {
  if (!example.IsObject())
    fail(ErrorCode::invalid_argument, "an example must be an object, not {}", describe(example));
  NamedTensors features;
  for (const auto& [name, value] : example.GetObject()) {
    const auto values =
        value.IsArray() ? std::span(value.Begin(), value.End()) : std::span(&value, 1);
    try {
      // An empty list has no type, and parses as a missing feature does.
      if (!values.empty()) features[std::string(text_of(name))] = feature_of(values);
    } catch (const Error& error) {
      fail(error.code(), "feature '{}': {}", text_of(name), error.what());
    }
  }
  return serialize_example(features);
}

}  // namespace

std::string signature_name_in(const Json& request) {
  const Json* name = member_of(request, "signature_name");
  if (name == nullptr) return {};
  require(name->IsString(), "'signature_name' must be a string");
  return std::string(text_of(*name));
}

JsonInputs inputs_in(const Json& request, const Signature& signature, int64_t max_bytes) {
  const Json* instances = member_of(request, "instances");
  const Json* columns = member_of(request, "inputs");
  require(instances != nullptr || columns != nullptr, "Missing 'inputs' or 'instances' key");
  require(instances == nullptr || columns == nullptr, "give 'inputs' or 'instances', not both");

  std::map<std::string_view, JsonParts> parts;
  size_t count = 0;
  if (instances != nullptr) {
    require(instances->IsArray() && !instances->Empty(), "'instances' must be a list with values");
    for (const Json& instance : instances->GetArray())
      add_parts(instance, ++count, signature, parts);
  } else {
    add_parts(*columns, ++count, signature, parts);
  }

  JsonInputs inputs{instances != nullptr ? JsonLayout::rows : JsonLayout::columns, {}};
  TensorAllowance allowance(max_bytes);
  for (const auto& [key, values] : parts) {
    require(values.size() == count, "only {} of the {} instances have the input '{}'",
            values.size(), count, key);
    try {
      const DType dtype = signature.inputs.find(key)->second.spec.dtype;
      inputs.tensors.emplace(key, tensor_of(values, inputs.layout, dtype, allowance));
    } catch (const Error& error) {
      fail(error.code(), "input '{}': {}", key, error.what());
    }
  }
  return inputs;
}

tensorflow::serving::Input examples_in(const Json& request) {
  const Json* examples = member_of(request, "examples");
  require(examples != nullptr && examples->IsArray() && !examples->Empty(),
          "'examples' must be a list with values");
  tensorflow::serving::Input input;
  auto& list = *input.mutable_example_list_with_context();
  if (const Json* context = member_of(request, "context"))
    list.set_context(serialized_example(*context));
  for (const Json& example : examples->GetArray()) list.add_examples(serialized_example(example));
  return input;
}

}  // namespace rillet::serve
