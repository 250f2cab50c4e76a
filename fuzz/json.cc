// Fuzzes the server's conversion between JSON and tensors. A request may be refused with an
// `Error`. One that is accepted must come back from its own answer as the same tensors.
#include <cmath>
#include <cstdlib>
#include <filesystem>

#include "core/tensors.h"
#include "rillet/files.h"
#include "wire/examples.h"
#include "wire/json_output.h"

namespace rillet::serve {
namespace {

constexpr int64_t kMaxBytes = 1 << 20;

constexpr std::array kSeeds = {
    R"({"instances": [1.0, -2e-3, NaN, -Infinity], "signature_name": "s"})",
    R"({"instances": [{"a": [[1, 2]], "b_bytes": 3}, {"a": [[3, 255]], "b_bytes": -4}]})",
    R"({"inputs": {"a": [["\u00e9\ud83d\ude00\n", {"b64": "/wA="}]], "b_bytes": ""}})",
    R"({"inputs": [[true], [false]]})",
    R"({"inputs": [[], []]})",
    R"({"inputs": [18446744073709551615, 1e-400]})",
    R"({"context": {"c": [1, true]}, "examples": [{"x": [1.5, 2], "y": "z"}, {"x": []}]})"};

constexpr std::array kDTypes = {DType::boolean, DType::int8,    DType::int32,   DType::int64,
                                DType::uint8,   DType::uint64,  DType::float16, DType::bfloat16,
                                DType::float32, DType::float64, DType::string,  DType::complex64};

bool are_same(const Tensor& one, const Tensor& other) {
  return one.shape() == other.shape() && with_element_type(one.dtype(), [&]<class T>() {
           return std::ranges::equal(one.values<T>(), other.values<T>(), [](T x, T y) {
             if constexpr (Floating<T>)
               return x == y || (std::isnan(double{x}) && std::isnan(double{y}));
             return x == y;
           });
         });
}

/// An error in here is a finding, since `noexcept` makes it end the process.
void check_round_trip(const JsonInputs& inputs, const Signature& signature) noexcept {
  std::string text = outputs_json(inputs.tensors, inputs.layout);
  text.replace(0, text.find(':'),
               inputs.layout == JsonLayout::rows ? "{\"instances\"" : "{\"inputs\"");
  const JsonInputs again = inputs_in(parse_json_object(text, 16 * kMaxBytes), signature, kMaxBytes);
  for (const auto& [key, tensor] : inputs.tensors) {
    if (!are_same(tensor, again.tensors.at(key))) std::abort();
  }
}

void convert(const Json& request, const Signature& signature) try {
  const JsonInputs inputs = inputs_in(request, signature, kMaxBytes);
  // Bytes become {"b64": ...}, which is one level more than the request may have had room for.
  const bool has_room = std::ranges::all_of(
      inputs.tensors, [](const auto& input) { return input.second.rank() < kMaxJsonNesting - 2; });
  if (has_room && inputs.tensors.size() == signature.inputs.size())
    check_round_trip(inputs, signature);
} catch (const Error& error) {
  std::string answer = error_json(current_failure().message);
  [&]() noexcept { parse_json_object(answer, kMaxBytes); }();
}

void run(std::string text) try {
  const rapidjson::Document request = parse_json_object(text, kMaxBytes);
  for (const DType dtype : kDTypes) {
    const Signature::Entry entry = {.spec = {dtype}};
    convert(request, {.inputs = {{"a", entry}}});
    convert(request, {.inputs = {{"a", entry}, {"b_bytes", entry}}});
  }
  signature_name_in(request);
  example_inputs(examples_in(request), kMaxBytes);
} catch (const Error&) {
  return;
}

}  // namespace

/// With `--seeds FOLDER`, the program only writes its seeds there.
extern "C" int LLVMFuzzerInitialize(const int* count, char*** arguments) {
  if (*count != 3 || (*arguments)[1] != std::string_view("--seeds")) return 0;
  std::filesystem::create_directories((*arguments)[2]);
  for (size_t number = 0; number < kSeeds.size(); ++number)
    write_file(fmt::format("{}/seed-{}", (*arguments)[2], number), kSeeds.at(number));
  std::exit(0);
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  run({reinterpret_cast<const char*>(data), size});
  return 0;
}

}  // namespace rillet::serve
