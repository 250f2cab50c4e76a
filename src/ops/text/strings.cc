// Ops that measure, trim and join strings.
#include <algorithm>
#include <locale>

#include "core/characters.h"
#include "ops/math/segments.h"
#include "ops/support/host_arrays.h"
#include "ops/text/text.h"
#include "ops/text/unicode_codec.h"

namespace rillet::ops {
namespace {

bool counts_characters(const OpContext& op) {
  const std::string& unit = op.attr("unit").as_string();
  require(unit == "BYTE" || unit == "UTF8_CHAR", "unit must be BYTE or UTF8_CHAR, got '{}'", unit);
  return unit == "UTF8_CHAR";
}

bool starts_character(char byte) { return (static_cast<uint8_t>(byte) & 0xC0U) != 0x80U; }

int64_t length_of(std::string_view text, bool in_characters) {
  return in_characters ? std::count_if(text.begin(), text.end(), starts_character)
                       : std::ssize(text);
}

/// How many bytes the first `count` units take.
size_t prefix_size(std::string_view text, int64_t count, bool in_characters) {
  if (!in_characters) return std::min<size_t>(count, text.size());
  size_t size = 0;
  for (; size < text.size() && count > 0; --count) {
    size = std::find_if(text.begin() + size + 1, text.end(), starts_character) - text.begin();
  }
  return size;
}

void lower_length(Lowering& op) {
  lower_string_map(op, [in_characters = counts_characters(op)](const std::string& text) {
    return static_cast<int32_t>(length_of(text, in_characters));
  });
}

void lower_case(Lowering& op, bool upper) {
  const std::string& encoding = op.attr("encoding").as_string();
  require(encoding.empty() || encoding == "utf-8", "encoding must be '' or 'utf-8', got '{}'",
          encoding);
  lower_string_map(op, [upper, is_ascii = encoding.empty()](std::string text) {
    if (!is_ascii && std::ranges::any_of(text, [](unsigned char c) { return c >= 0x80; }))
      return change_case(text, upper);
    const auto& ascii = std::use_facet<std::ctype<char>>(std::locale::classic());
    char* end = text.data() + text.size();
    upper ? ascii.toupper(text.data(), end) : ascii.tolower(text.data(), end);
    return text;
  });
}

std::string substring(std::string_view text, int64_t start, int64_t count, bool in_characters) {
  const int64_t length = length_of(text, in_characters);
  require(start >= -length && start <= length, "pos = {} is out of range for a string of length {}",
          start, length);
  text.remove_prefix(prefix_size(text, start < 0 ? start + length : start, in_characters));
  // A negative count takes all remaining bytes, but no characters, as in TensorFlow.
  return std::string(text.substr(0, prefix_size(text, count, in_characters)));
}

/// Lowers to a host call whose operands have been broadcast to the result's shape.
void lower_broadcast_call(Lowering& op, ir::HostFunction function) {
  std::vector<ir::Value> operands = op.inputs();
  for (ir::Value& operand : operands) operand = ir::broadcast_to(operand, op.output_shape());
  const ir::HostCall call = {op.node().op, std::move(function), {op.output_type()}};
  op.set_output(0, op.builder().host_call(call, operands)[0]);
}

void substr_shape(Inference& op) {
  const Shape positions = merge_shapes(op.shape(1), op.shape(2), "the shapes of pos and len");
  op.set_shape(0, broadcast_shapes(op.shape(0), positions));
}

void lower_substr(Lowering& op) {
  lower_broadcast_call(op, [in_characters = counts_characters(op)](std::span<const Array> operands,
                                                                   std::span<Array> results) {
    const Ints starts = operands[1].to_ints();
    const Ints counts = operands[2].to_ints();
    for (size_t i = 0; i < starts.size(); ++i) {
      results[0].mutable_data<std::string>()[i] =
          substring(operands[0].data<std::string>()[i], starts[i], counts[i], in_characters);
    }
  });
}

void join_shape(Inference& op) {
  Shape shape = Shape::unknown();
  bool all_scalars = true;
  for (int input = 0; input < op.num_inputs(); ++input) {
    if (op.shape(input).rank() == 0) continue;
    all_scalars = false;
    shape = merge_shapes(shape, op.shape(input), "the shapes of the inputs that are not scalars");
  }
  op.set_shape(0, all_scalars ? Shape() : shape);
}

void lower_join(Lowering& op) {
  lower_broadcast_call(op, [separator = op.attr("separator").as_string()](
                               std::span<const Array> operands, std::span<Array> results) {
    const std::span<std::string> joined = results[0].mutable_data<std::string>();
    for (size_t i = 0; i < joined.size(); ++i) {
      joined[i].clear();
      for (size_t part = 0; part < operands.size(); ++part) {
        if (part > 0) append_characters(joined[i], separator);
        append_characters(joined[i], operands[part].data<std::string>()[i]);
      }
    }
  });
}

/// The kept axes, followed by the joined ones from the last named to the first: the first named
/// axis is joined first.
Ints join_order(const Ints& axes, int rank) {
  Ints joined;
  for (const int64_t axis : axes) {
    require(std::count(joined.begin(), joined.end(), normalize_axis(axis, rank)) == 0,
            "an axis appears twice in {}", to_string(axes));
    joined.push_back(normalize_axis(axis, rank));
  }
  Ints order;
  for (int axis = 0; axis < rank; ++axis) {
    if (std::count(joined.begin(), joined.end(), axis) == 0) order.push_back(axis);
  }
  order.insert(order.end(), joined.rbegin(), joined.rend());
  return order;
}

void reduce_join_shape(Inference& op) {
  const Shape& shape = op.shape(0);
  const std::optional<Ints> axes = op.ints(1);
  if (!axes || !shape.has_rank()) return;
  const Ints order = join_order(*axes, shape.rank());
  const auto first_joined = order.end() - std::ssize(*axes);
  Shape result;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const bool is_kept = std::find(first_joined, order.end(), axis) == order.end();
    if (is_kept || op.attr("keep_dims").as_bool()) result.push_back(is_kept ? shape[axis] : 1);
  }
  op.set_shape(0, result);
}

void lower_reduce_join(Lowering& op) {
  const auto join_rows = [separator = op.attr("separator").as_string()](
                             std::span<const Array> operands, std::span<Array> results) {
    auto next = operands[0].data<std::string>().begin();
    for (std::string& joined : results[0].mutable_data<std::string>()) {
      joined.clear();
      for (int64_t i = 0; i < operands[0].size() / results[0].size(); ++i) {
        if (i > 0) append_characters(joined, separator);
        append_characters(joined, *next++);
      }
    }
  };
  const ir::Value rows = ir::transpose(op.input(0), join_order(op.ints(1), op.shape(0).rank()));
  op.set_output(0,
                op.builder().host_call({"ReduceJoin", join_rows, {op.output_type()}}, {rows})[0]);
}

void lower_segment_join(Lowering& op) {
  lower_to_host_call(op, [separator = op.attr("separator").as_string()](
                             std::span<const Array> operands, std::span<Array> results) {
    const std::span<std::string> joined = results[0].mutable_data<std::string>();
    std::fill(joined.begin(), joined.end(), "");
    const int64_t segments = results[0].shape()[0];
    const size_t width = joined.size() / std::max<int64_t>(segments, 1);
    auto next = operands[0].data<std::string>().begin();
    for (const int64_t id : operands[1].to_ints()) {
      require(id >= 0 && id < segments, "segment_ids must be in [0, {}), got {}", segments, id);
      for (std::string& text : joined.subspan(id * width, width)) {
        if (!text.empty()) append_characters(text, separator);
        append_characters(text, *next++);
      }
    }
  });
}

void register_string_joins(OpRegistry& registry) {
  registry.add({.name = "StringJoin",
                .doc = "Joins the strings of several tensors, element by element.",
                .signature = "inputs: N*string -> output: string",
                .attrs = {{"separator", ""}},
                .shape = join_shape,
                .lower = lower_join});
  registry.add({.name = "ReduceJoin",
                .doc = "Joins strings along axes.",
                .signature = "inputs: string, reduction_indices: int32 -> output: string",
                .attrs = {{"keep_dims", false}, {"separator", ""}},
                .shape = reduce_join_shape,
                .lower = lower_reduce_join});
  registry.add({.name = "UnsortedSegmentJoin",
                .doc = "Joins the strings with each id.",
                .signature = "inputs: string, segment_ids: Tindices, num_segments: Tnumsegments "
                             "-> output: string where Tindices: index, Tnumsegments: index",
                .attrs = {{"separator", ""}},
                .shape = unsorted_segments_shape,
                .lower = lower_segment_join});
}

void register_string_ops(OpRegistry& registry) {
  register_string_joins(registry);
  registry.add({.name = "StringLength",
                .doc = "The length of each string, in bytes or characters.",
                .signature = "input: string -> output: int32",
                .attrs = {{"unit", "BYTE"}},
                .shape = same_shape,
                .lower = lower_length});
  registry.add({.name = "StringStrip",
                .doc = "Removes white space from both ends.",
                .signature = "input: string -> output: string",
                .shape = same_shape,
                .lower = [](Lowering& op) {
                  lower_string_map(
                      op, [](std::string_view text) { return std::string(stripped(text)); });
                }});
  for (const bool upper : {false, true}) {
    registry.add({.name = upper ? "StringUpper" : "StringLower",
                  .doc = upper ? "Strings in upper case." : "Strings in lower case.",
                  .signature = "input: string -> output: string",
                  .attrs = {{"encoding", ""}},
                  .shape = same_shape,
                  .lower = [upper](Lowering& op) { lower_case(op, upper); }});
  }
  registry.add({.name = "Substr",
                .doc = "A part of each string.",
                .signature = "input: string, pos: T, len: T -> output: string where T: index",
                .attrs = {{"unit", "BYTE"}},
                .shape = substr_shape,
                .lower = lower_substr});
}

}  // namespace

extern const OpFamily kStringsFamily = {"Strings", register_string_ops};

}  // namespace rillet::ops
