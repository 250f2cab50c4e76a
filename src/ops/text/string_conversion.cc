// Ops between strings and numbers, raw bytes or base64.
#include <algorithm>

#include "core/characters.h"
#include "core/dispatch.h"
#include "ops/support/host_arrays.h"
#include "ops/text/text.h"

namespace rillet::ops {
namespace {

/// The attributes of AsString, which are those of printf, as a format for fmt.
std::string number_format(const OpContext& op) {
  constexpr int64_t kWidest = 1 << 16;
  const int64_t width = op.attr("width").as_int();
  const int64_t precision = op.attr("precision").as_int();
  const bool scientific = op.attr("scientific").as_bool();
  const bool shortest = op.attr("shortest").as_bool();
  const std::string& fill = op.attr("fill").as_string();
  const bool is_inexact = is_floating(op.dtype(0)) || is_complex(op.dtype(0));
  require(is_inexact || op.dtype(0) == DType::string || (!scientific && !shortest && precision < 0),
          "scientific, shortest and precision are for floats, got {}", op.type(0));
  require(!scientific || !shortest, "scientific and shortest exclude each other");
  require(fill.size() <= 1 && fill.find_first_not_of(" +-0#") == std::string::npos,
          "fill must be one of ' +-0#', got '{}'", fill);
  require(std::max(width, precision) <= kWidest, "width and precision must be at most {}", kWidest);
  const bool ignores_fill =
      op.dtype(0) == DType::string || (is_unsigned_integer(op.dtype(0)) && fill != "0");
  std::string format = fill == "-" ? "{:<" : ignores_fill ? "{:>" : "{:" + fill;
  if (width > 0) format += std::to_string(width);
  if (is_inexact) {
    format += fmt::format(".{}{}", precision < 0 ? 6 : precision,
                          shortest     ? 'g'
                          : scientific ? 'e'
                                       : 'f');
  }
  return format + '}';
}

template <class T>
std::string formatted(const std::string& format, const T& element) {
  if constexpr (std::is_same_v<T, bool>) {
    return element ? "true" : "false";
  } else if constexpr (kIsComplex<T>) {
    return "(" + formatted(format, element.real()) + "," + formatted(format, element.imag()) + ")";
  } else if constexpr (is_half(dtype_of<T>)) {
    return formatted<float>(format, element);
  } else {
    return fmt::vformat(format, fmt::make_format_args(element));
  }
}

void lower_as_string(Lowering& op) {
  lower_to_host_call(
      op, [format = number_format(op)](std::span<const Array> operands, std::span<Array> results) {
        const std::span<std::string> texts = results[0].mutable_data<std::string>();
        dispatch(kBoolType | kRealTypes | kComplexTypes | kStringType, operands[0].dtype(),
                 [&]<class T>() {
                   const std::span<const T> elements = operands[0].data<T>();
                   parallel_for(std::ssize(texts), ItemCost(100), [&](int64_t i) {
                     assign_characters(texts[i], formatted(format, elements[i]));
                   });
                 });
      });
}

void parse_numbers(std::span<const Array> operands, std::span<Array> results) {
  const std::span<const std::string> texts = operands[0].data<std::string>();
  parallel_for(std::ssize(texts), ItemCost(50),
               [&](int64_t i) { parse_element(texts[i], results[0], i); });
}

int64_t numbers_in(const OpContext& op, int64_t bytes) {
  const DType dtype = op.attr("out_type").as_dtype();
  const auto size = static_cast<int64_t>(size_of(dtype));
  require(size > 0 && bytes % size == 0, "{} bytes are not a whole number of {}", bytes, dtype);
  return bytes / size;
}

/// Gives each string `length` bytes of the result, which are zeros past its end.
void decode_bytes(Execution& op, int64_t length) {
  const DType dtype = op.output_type().dtype;
  Array result = Array::zeros(dtype, op.shape(0).concat({numbers_in(op, length)}));
  const std::span bytes(static_cast<char*>(result.mutable_raw()), result.bytes());
  auto next = bytes.begin();
  for (const std::string& text : op.input(0).data<std::string>()) {
    std::copy_n(text.begin(), std::min(std::ssize(text), length), next);
    next += length;
  }
  if (!op.attr("little_endian").as_bool()) {
    const auto size = static_cast<int64_t>(size_of(real_dtype(dtype)));
    for (next = bytes.begin(); next != bytes.end(); next += size) std::reverse(next, next + size);
  }
  if (dtype == DType::boolean) {
    for (char& byte : bytes) byte = byte == 0 ? 0 : 1;
  }
  op.set_output(0, std::move(result));
}

void run_decode_raw(Execution& op) {
  const std::span<const std::string> texts = op.input(0).data<std::string>();
  const int64_t length = texts.empty() ? 0 : std::ssize(texts[0]);
  for (const std::string& text : texts) {
    require(std::ssize(text) == length, "all strings must have one length, got {} and {}", length,
            text.size());
  }
  decode_bytes(op, length);
}

void padded_raw_shape(Inference& op) {
  op.with_rank(1, 0);
  const std::optional<int64_t> length = op.integer(1);
  require(length.value_or(1) > 0, "fixed_length must be positive, got {}", length.value_or(1));
  op.set_shape(0, op.shape(0).concat({length ? numbers_in(op, *length) : kUnknownDim}));
}

/// The alphabet that is safe in URLs.
constexpr std::string_view kBase64 =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";

std::string encode_base64(std::string_view bytes, bool pads) {
  std::string text;
  uint32_t bits = 0;
  int count = 0;
  for (const char byte : bytes) {
    bits = bits << 8U | static_cast<uint8_t>(byte);
    for (count += 8; count >= 6; count -= 6) text += kBase64[(bits >> (count - 6)) % 64];
  }
  if (count > 0) text += kBase64[(bits << (6 - count)) % 64];
  while (pads && text.size() % 4 != 0) text += '=';
  return text;
}

std::string decode_base64(std::string_view text) {
  if (text.size() % 4 == 0 && text.ends_with('=')) text.remove_suffix(text.ends_with("==") ? 2 : 1);
  require(text.size() % 4 != 1, "base64 text cannot have the length {}", text.size());
  std::string bytes;
  uint32_t bits = 0;
  int count = 0;
  for (const char letter : text) {
    const size_t digit = kBase64.find(letter);
    require(digit != std::string_view::npos, "the byte {} is not in the URL-safe base64 alphabet",
            static_cast<int>(static_cast<uint8_t>(letter)));
    bits = bits << 6U | digit;
    for (count += 6; count >= 8; count -= 8) bytes += static_cast<char>(bits >> (count - 8));
  }
  return bytes;
}

void register_byte_ops(OpRegistry& registry) {
  registry.add({.name = "DecodeRaw",
                .doc = "The bytes of each string as a vector of numbers.",
                .signature = "bytes: string -> output: out_type where out_type: number|bool",
                .attrs = {{"little_endian", true}},
                .shape = [](Inference& op) { op.set_shape(0, op.shape(0).concat({kUnknownDim})); },
                .run = run_decode_raw});
  registry.add({.name = "DecodePaddedRaw",
                .doc = "DecodeRaw of strings that are cut or padded to a fixed length.",
                .signature = "input_bytes: string, fixed_length: int32 -> output: out_type "
                             "where out_type: real",
                .attrs = {{"little_endian", true}},
                .shape = padded_raw_shape,
                .run = [](Execution& op) { decode_bytes(op, op.input(1).to_int()); }});
  registry.add({.name = "EncodeBase64",
                .doc = "Bytes as URL-safe base64.",
                .signature = "input: string -> output: string",
                .attrs = {{"pad", false}},
                .shape = same_shape,
                .lower = [](Lowering& op) {
                  lower_string_map(op, [pads = op.attr("pad").as_bool()](std::string_view bytes) {
                    return encode_base64(bytes, pads);
                  });
                }});
  registry.add({.name = "DecodeBase64",
                .doc = "The bytes that URL-safe base64 spells.",
                .signature = "input: string -> output: string",
                .shape = same_shape,
                .lower = [](Lowering& op) { lower_string_map(op, decode_base64); }});
}

void register_string_conversion_ops(OpRegistry& registry) {
  register_byte_ops(registry);
  registry.add({.name = "AsString",
                .doc = "Each element as text.",
                .signature = "input: T -> output: string where T: number|bool|string",
                .attrs = {{"precision", -1},
                          {"scientific", false},
                          {"shortest", false},
                          {"width", -1},
                          {"fill", ""}},
                .shape = same_shape,
                .lower = lower_as_string,
                .gradient = no_gradient});
  registry.add({.name = "StringToNumber",
                .doc = "The number that each string spells.",
                .signature = "string_tensor: string -> output: out_type "
                             "where out_type: float32|float64|index|uint32|uint64",
                .attrs = {{"out_type", DType::float32}},
                .shape = same_shape,
                .lower = [](Lowering& op) { lower_to_host_call(op, parse_numbers); }});
}

}  // namespace

extern const OpFamily kStringConversionFamily = {"Converting strings",
                                                 register_string_conversion_ops};

}  // namespace rillet::ops
