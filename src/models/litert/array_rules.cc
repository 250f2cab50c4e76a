// Operators that move elements, make tensors, or resize images.
#include <algorithm>

#include "graph/handles.h"
#include "models/litert/program.h"
#include "rillet/array.h"
#include "rillet/fills.h"
#include "rillet/indexing.h"
#include "rillet/math.h"
#include "rillet/nn.h"

namespace rillet::litert {
namespace {

constexpr Treatment kMoves = Treatment::moves;
constexpr Treatment kPasses = Treatment::passes;

Tensor scalar_input(const Step& step, size_t index) { return reshape(step[index], Shape()); }

Ints option_list(const Step& step, int field) {
  const std::vector<int32_t> numbers = step.op().options.copied<int32_t>(field);
  return {numbers.begin(), numbers.end()};
}

/// What stands for 0 in the form that the rule takes.
Tensor zero_for(const Step& step, const Tensor& x) {
  const Ints& zero = step.output().quantization.zero_points;
  return to_tensor(Array::number(
      x.dtype(), step.takes_reals() || zero.empty() ? 0 : static_cast<double>(zero[0])));
}

Tensor reshape_rule(const Step& step) {
  if (step.has_input(1) && step.input(1).type.shape.rank() == 1) return reshape(step[0], step[1]);
  const Ints sizes = option_list(step, 0);
  // Old converters wrote [0] for a scalar.
  return reshape(step[0], sizes == Ints{0} ? Ints()
                          : sizes.empty()  ? step.output().type.shape.to_vector()
                                           : sizes);
}

Tensor strided_slice_rule(const Step& step) {
  return call("StridedSlice",
              {step[0], step[1], step.flag(5) ? step[1] + step[2] : step[2], step[3]},
              {{"begin_mask", step.option(0)},
               {"end_mask", step.option(1)},
               {"ellipsis_mask", step.option(2)},
               {"new_axis_mask", step.option(3)},
               {"shrink_axis_mask", step.option(4)}});
}

Tensor pad_rule(const Step& step) {
  const Tensor x = step[0];
  if (step.has_input(2)) return pad(x, step[1], scalar_input(step, 2));
  return step.takes_reals() ? pad(x, step[1]) : pad(x, step[1], zero_for(step, x));
}

Tensor space_to_batch_rule(const Step& step) {
  const Tensor x = step[0];
  if (step.takes_reals()) return call("SpaceToBatchND", step.inputs());
  const Tensor zero = cast(zero_for(step, x), DType::int32);
  return cast(call("SpaceToBatchND", {cast(x, DType::int32) - zero, step[1], step[2]}) + zero,
              x.dtype());
}

/// Only the rows that are wanted are dequantised.
Tensor look_up(const Step& step, size_t table, const Tensor& indices, GatherOptions options) {
  const bool is_table =
      step.input(table).type.shape.rank() == 2 && options.axis == 0 && options.batch_dims == 0 &&
      (is_floating(step.input(table).type.dtype) || Program::is_quantized(step.input(table)));
  if (!is_table) return gather(step[table], indices, options);
  const auto [values, quantization] = step.weight(table);
  const Tensor rows = gather(values, indices);
  if (!step.takes_reals() || !quantization.exists()) return rows;
  if (quantization.scales.size() == 1 || quantization.axis == 1) {
    Quantization along_last = quantization;
    along_last.axis = -1;
    return dequantize(rows, along_last);
  }
  const auto each = [&](const Tensor& all) {
    return expand_dims(gather(cast(all, DType::float32), indices), -1);
  };
  return (cast(rows, DType::float32) - each(Tensor::of(quantization.zero_points))) *
         each(Tensor::of(quantization.scales));
}

/// A vector as the condition chooses whole rows.
Tensor select_rule(const Step& step) {
  Tensor condition = step[0];
  while (condition.rank() >= 1 && condition.rank() < step[1].rank())
    condition = expand_dims(condition, -1);
  return where(condition, step[1], step[2]);
}

Tensor resized(const Step& step, const char* op, int first_option) {
  const Tensor x = step[0];
  const Tensor y = call(op, {x, step[1]},
                        {{"align_corners", step.flag(first_option)},
                         {"half_pixel_centers", step.flag(first_option + 1)}});
  return y.dtype() == x.dtype() ? y : cast(is_integer(x.dtype()) ? round_away(y) : y, x.dtype());
}

Tensors suppression_rule(const Step& step, bool is_soft) {
  Tensors inputs = step.inputs();
  for (size_t i = 2; i < inputs.size(); ++i) inputs[i] = scalar_input(step, i);
  return operation(is_soft ? "NonMaxSuppressionV5" : "NonMaxSuppressionV4", inputs,
                   {{"pad_to_max_output_size", true}})
      .outputs();
}

void add_layout_rules(RuleTable& rules) {
  struct Same {
    int code;
    const char* name;
    const char* op;
  };
  for (const auto& [code, name, op] :
       std::initializer_list<Same>{{37, "BATCH_TO_SPACE_ND", "BatchToSpaceND"},
                                   {39, "TRANSPOSE", "Transpose"},
                                   {65, "SLICE", "Slice"},
                                   {69, "TILE", "Tile"},
                                   {105, "REVERSE_V2", "ReverseV2"},
                                   {107, "GATHER_ND", "GatherNd"},
                                   {113, "MATRIX_DIAG", "MatrixDiag"},
                                   {115, "MATRIX_SET_DIAG", "MatrixSetDiag"},
                                   {122, "SCATTER_ND", "ScatterNd"},
                                   {123, "SELECT_V2", "SelectV2"},
                                   {130, "BROADCAST_TO", "BroadcastTo"},
                                   {145, "BROADCAST_ARGS", "BroadcastArgs"},
                                   {131, "RFFT2D", "RFFT2D"},
                                   {151, "DYNAMIC_UPDATE_SLICE", "XlaDynamicUpdateSlice"}})
    rules.add(code, name, kMoves, [op = op](const Step& step) { return call(op, step.inputs()); });
  rules.add(22, "RESHAPE", kMoves, reshape_rule);
  rules.add(43, "SQUEEZE", kMoves,
            [](const Step& step) { return squeeze(step[0], option_list(step, 0)); });
  rules.add(70, "EXPAND_DIMS", kMoves,
            [](const Step& step) { return expand_dims(step[0], scalar_input(step, 1)); });
  rules.add(45, "STRIDED_SLICE", kMoves, strided_slice_rule);
  rules.add(34, "PAD", kMoves, pad_rule);
  rules.add(60, "PADV2", kMoves, pad_rule);
  rules.add(100, "MIRROR_PAD", kMoves, [](const Step& step) {
    return pad(step[0], step[1], step.flag(0) ? PadMode::symmetric : PadMode::reflect);
  });
  rules.add(38, "SPACE_TO_BATCH_ND", kMoves, space_to_batch_rule);
  rules.add(5, "DEPTH_TO_SPACE", kMoves, [](const Step& step) {
    return call("DepthToSpace", {step[0]}, {{"block_size", step.option(0)}});
  });
  rules.add(26, "SPACE_TO_DEPTH", kMoves, [](const Step& step) {
    return call("SpaceToDepth", {step[0]}, {{"block_size", step.option(0)}});
  });
  rules.add(112, "REVERSE_SEQUENCE", kMoves, [](const Step& step) {
    return call("ReverseSequence", step.inputs(),
                {{"seq_dim", step.option(0)}, {"batch_dim", step.option(1)}});
  });
  rules.add(23, "RESIZE_BILINEAR", kMoves,
            [](const Step& step) { return resized(step, "ResizeBilinear", 2); });
  rules.add(97, "RESIZE_NEAREST_NEIGHBOR", kMoves,
            [](const Step& step) { return resized(step, "ResizeNearestNeighbor", 0); });
}

void add_joining_rules(RuleTable& rules) {
  rules.add(2, "CONCATENATION", kMoves, [](const Step& step) {
    const Tensor y = step.op().inputs.size() == 1 ? step[0] : concat(step.inputs(), step.option(0));
    return step.takes_reals() ? step.activated(y, 1) : y;
  });
  rules.add(83, "PACK", kMoves,
            [](const Step& step) { return stack(step.inputs(), step.option(1)); });
  rules.add(88, "UNPACK", kMoves, [](const Step& step) {
    return operation("Unpack", {step[0]},
                     {{"num", step.op().outputs.size()}, {"axis", step.option(1)}})
        .outputs();
  });
  rules.add(49, "SPLIT", kMoves, [](const Step& step) {
    return split(step[1], std::ssize(step.op().outputs), scalar_input(step, 0));
  });
  rules.add(102, "SPLIT_V", kMoves, [](const Step& step) {
    return operation("SplitV", {step[0], step[1], scalar_input(step, 2)},
                     {{"num_split", step.op().outputs.size()}})
        .outputs();
  });
}

void add_indexing_rules(RuleTable& rules) {
  rules.add(36, "GATHER", kMoves, [](const Step& step) {
    return look_up(step, 0, step[1], {step.option(0), step.option(1)});
  });
  rules.add(7, "EMBEDDING_LOOKUP", kMoves,
            [](const Step& step) { return look_up(step, 1, step[0], {}); });
  rules.add(64, "SELECT", kMoves, select_rule);
  rules.add(109, "WHERE", kPasses, [](const Step& step) { return argwhere(step[0]); });
  rules.add(48, "TOPK_V2", kMoves, [](const Step& step) {
    const TopKResult top = top_k(step[0], cast(scalar_input(step, 1), DType::int32));
    return Tensors{top.values, cast(top.indices, step.output(1).type.dtype)};
  });
  rules.add(103, "UNIQUE", kMoves, [](const Step& step) {
    return operation("Unique", {step[0]}, {{"out_idx", step.output(1).type.dtype}}).outputs();
  });
  rules.add(85, "ONE_HOT", kMoves, [](const Step& step) {
    return call("OneHot",
                {step[0], scalar_input(step, 1), scalar_input(step, 2), scalar_input(step, 3)},
                {{"axis", step.option(0)}});
  });
  rules.add(68, "SPARSE_TO_DENSE", kMoves, [](const Step& step) {
    return call("SparseToDense",
                {step[0], cast(step[1], step[0].dtype()), step[2], scalar_input(step, 3)},
                {{"validate_indices", false}});
  });
  rules.add(120, "NON_MAX_SUPPRESSION_V4", Treatment::computes,
            [](const Step& step) { return suppression_rule(step, false); });
  rules.add(121, "NON_MAX_SUPPRESSION_V5", Treatment::computes,
            [](const Step& step) { return suppression_rule(step, true); });
}

void add_making_rules(RuleTable& rules) {
  rules.add(77, "SHAPE", kPasses,
            [](const Step& step) { return shape_of(step[0], step.output().type.dtype); });
  rules.add(110, "RANK", kPasses, [](const Step& step) { return rank_of(step[0]); });
  rules.add(93, "ZEROS_LIKE", Treatment::computes,
            [](const Step& step) { return zeros_like(step[0]); });
  rules.add(94, "FILL", kMoves,
            [](const Step& step) { return call("Fill", {step[0], scalar_input(step, 1)}); });
  rules.add(96, "RANGE", kPasses, [](const Step& step) {
    return range(scalar_input(step, 0), scalar_input(step, 1), scalar_input(step, 2));
  });
  const auto draw = [](const char* op, const char* dtype_attr) {
    return [=](const Step& step) {
      return call(op, step.inputs(),
                  {{dtype_attr, step.output().type.dtype},
                   {"seed", step.option<int64_t>(0)},
                   {"seed2", step.option<int64_t>(1)}});
    };
  };
  rules.add(146, "RANDOM_STANDARD_NORMAL", kPasses, draw("RandomStandardNormal", "dtype"));
  rules.add(148, "RANDOM_UNIFORM", kPasses, draw("RandomUniform", "dtype"));
  rules.add(149, "MULTINOMIAL", kPasses, draw("Multinomial", "output_dtype"));
}

}  // namespace

void add_array_rules(RuleTable& rules) {
  add_layout_rules(rules);
  add_joining_rules(rules);
  add_indexing_rules(rules);
  add_making_rules(rules);
}

}  // namespace rillet::litert
