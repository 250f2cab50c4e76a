// Ops between strings and their code points.
#include "core/memory_budget.h"
#include "ops/sparse/row_splits.h"
#include "ops/support/host_arrays.h"
#include "ops/text/unicode_codec.h"

namespace rillet::ops {
namespace {

/// What becomes of a character that is malformed or unwanted.
class Repair {
 public:
  explicit Repair(const OpContext& op)
      : errors_(op.attr("errors").as_string()),
        replacement_(op.attr("replacement_char").as_int()),
        replaces_controls_(op.has_attr("replace_control_characters") &&
                           op.attr("replace_control_characters").as_bool()) {
    require(errors_ == "strict" || errors_ == "replace" || errors_ == "ignore",
            "errors must be strict, replace or ignore, got '{}'", errors_);
    require(is_scalar_value(replacement_), "replacement_char is no code point: {}", replacement_);
  }

  /// Nothing if the character is left out.
  std::optional<int32_t> operator()(int32_t code) const {
    const bool is_valid = is_scalar_value(code);
    require(is_valid || errors_ != "strict", "the text is not valid Unicode");
    if (is_valid && !(replaces_controls_ && code < ' ')) return code;
    if (errors_ == "ignore") return std::nullopt;
    return static_cast<int32_t>(replacement_);
  }

  /// Encoding also refuses or replaces the code points that are set aside as no characters.
  std::optional<int32_t> for_encoding(int32_t code) const {
    const bool is_set_aside = (code >= 0xFDD0 && code <= 0xFDEF) || code % 0x10000 >= 0xFFFE;
    return (*this)(is_set_aside && errors_ != "ignore" ? kMalformed : code);
  }

 private:
  std::string errors_;
  int64_t replacement_;
  bool replaces_controls_;
};

Encoding output_encoding(const OpContext& op) {
  const std::string& name = op.attr("output_encoding").as_string();
  require(name.starts_with("UTF-"), "output_encoding must be a UTF, got '{}'", name);
  return encoding_named(name);
}

void code_points_shape(Inference& op) {
  op.set_shape(0, {add_dims(op.shape(0).num_elements(), 1)});
  for (int output = 1; output < op.num_outputs(); ++output) op.set_shape(output, {kUnknownDim});
}

void run_unicode_decode(Execution& op) {
  const Encoding encoding = encoding_named(op.attr("input_encoding").as_string());
  const Repair repair(op);
  Ints splits = {0};
  Ints codes;
  Ints offsets;
  MemoryCharge workspace;
  for (const std::string& text : op.input(0).data<std::string>()) {
    workspace.resize((codes.size() + text.size()) * 2 * sizeof(int64_t));
    for (std::string_view rest = text; !rest.empty();) {
      const int64_t offset = rest.data() - text.data();
      if (const std::optional<int32_t> code = repair(decode_first(rest, encoding))) {
        codes.push_back(*code);
        offsets.push_back(offset);
      }
    }
    splits.push_back(std::ssize(codes));
  }
  set_int_output(op, 0, splits);
  set_int_output(op, 1, codes);
  if (op.num_outputs() == 3) set_int_output(op, 2, offsets);
}

void encode_shape(Inference& op) {
  op.with_rank(0, 1);
  op.set_shape(0, {rows_of_splits(op, 1)});
}

void lower_encode(Lowering& op) {
  lower_to_host_call(op, [encoding = output_encoding(op), repair = Repair(op)](
                             std::span<const Array> operands, std::span<Array> results) {
    const std::span<const int32_t> codes = operands[0].data<int32_t>();
    const Ints splits = checked_splits(operands[1], operands[0].size());
    for (int64_t row = 0; row < results[0].size(); ++row) {
      std::string text;
      for (int64_t i = splits[row]; i < splits[row + 1]; ++i) {
        if (const std::optional<int32_t> code = repair.for_encoding(codes[i]))
          encode(*code, encoding, text);
      }
      results[0].mutable_data<std::string>()[row] = std::move(text);
    }
  });
}

void lower_transcode(Lowering& op) {
  lower_string_map(op, [from = encoding_named(op.attr("input_encoding").as_string()),
                        to = output_encoding(op), repair = Repair(op)](std::string_view rest) {
    std::string text;
    while (!rest.empty()) {
      if (const std::optional<int32_t> code = repair(decode_first(rest, from)))
        encode(*code, to, text);
    }
    return text;
  });
}

void register_unicode_ops(OpRegistry& registry) {
  const Attrs encoding = {{"errors", "replace"}, {"replacement_char", 0xFFFD}};
  const Attrs transcoding = Attrs(encoding).set("replace_control_characters", false);
  const Attrs decoding = Attrs(transcoding).set("Tsplits", DType::int64);
  registry.add({.name = "UnicodeDecode",
                .doc = "The code points of each string, as a ragged tensor.",
                .signature = "input: string -> row_splits: Tsplits, char_values: int32 "
                             "where Tsplits: index",
                .attrs = decoding,
                .shape = code_points_shape,
                .run = run_unicode_decode});
  registry.add({.name = "UnicodeDecodeWithOffsets",
                .doc = "UnicodeDecode, with the byte at which each character starts.",
                .signature = "input: string -> row_splits: Tsplits, char_values: int32, "
                             "char_to_byte_starts: int64 where Tsplits: index",
                .attrs = decoding,
                .shape = code_points_shape,
                .run = run_unicode_decode});
  registry.add({.name = "UnicodeEncode",
                .doc = "A string for each row of a ragged tensor of code points.",
                .signature = "input_values: int32, input_splits: Tsplits -> output: string "
                             "where Tsplits: index",
                .attrs = encoding,
                .shape = encode_shape,
                .lower = lower_encode});
  registry.add({.name = "UnicodeTranscode",
                .doc = "Strings in another encoding.",
                .signature = "input: string -> output: string",
                .attrs = transcoding,
                .shape = same_shape,
                .lower = lower_transcode});
}

}  // namespace

extern const OpFamily kUnicodeFamily = {"Unicode", register_unicode_ops};

}  // namespace rillet::ops
