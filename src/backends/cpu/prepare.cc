#include "backends/cpu/prepare.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <optional>
#include <unordered_map>

#include "backends/cpu/narrow/byte_maps.h"
#include "backends/cpu/narrow/byte_maxima.h"
#include "backends/cpu/narrow/byte_products.h"
#include "backends/cpu/narrow/byte_totals.h"
#include "backends/cpu/other_dtypes.h"
#include "backends/cpu/packed_rows.h"
#include "backends/cpu/products.h"
#include "backends/cpu/routine.h"
#include "backends/cpu/windows.h"
#include "compiler/decompose.h"
#include "compiler/passes.h"
#include "compiler/recompute.h"
#include "compiler/view.h"

namespace rillet::cpu {
namespace {

using compiler::View;
using ir::Opcode;
using ir::ScalarOp;
using ir::Value;

// Each phase of a strided convolution's input gradient adds instructions.
bool has_few_phases(const ir::Convolution& geometry, const Shape& input) {
  constexpr int64_t kMostPhases = 1024;
  int64_t phases = 1;
  for (int i = 0; i < std::ssize(geometry.window); ++i) {
    phases *= std::min(geometry.window[i].stride, input[i + 1]);
  }
  return phases <= kMostPhases;
}

// The number that a value repeats, if that is a constant and not NaN.
std::optional<double> constant_number(const ir::Module& module, const View& view) {
  const ir::Instruction& base = module[view.base];
  if (base.opcode != Opcode::constant || base.as<Array>().size() != 1) return std::nullopt;
  const double number = base.as<Array>().to_double();
  return std::isnan(number) ? std::nullopt : std::optional(number);
}

// The vector whose numbers a value repeats in each row. Undefined if there is none.
Value channel_vector(ir::Builder& builder, const View& view, int64_t channels) {
  const compiler::IndexMap in_each_row{{view.map.size() / channels, 0}, {channels, 1}};
  const Value base(builder, view.base);
  if (view.offset == 0 && view.map == in_each_row) return base;
  if (!constant_number(builder.module(), view)) return {};
  const Array number = base.instruction().as<Array>();
  Array vector(number.dtype(), {channels});
  for (int64_t i = 0; i < channels; ++i) copy_elements(number, 0, vector, i, 1);
  return builder.constant(std::move(vector));
}

// For an instruction that has the sum as the operand on this side.
std::optional<ChannelOp> channel_op(ScalarOp op, int side) {
  if (op == ScalarOp::add) return ChannelOp::add;
  if (op == ScalarOp::multiply) return ChannelOp::multiply;
  if (op == ScalarOp::subtract && side == 0) return ChannelOp::subtract;
  if (op == ScalarOp::divide && side == 0) return ChannelOp::divide;
  return std::nullopt;
}

// A scale can make a -0, which a clamp at 0 would keep although `maximum` does not.
bool ends_with_scale(const Epilogue& epilogue) {
  return !epilogue.has_addend && !epilogue.ops.empty() &&
         (epilogue.ops.back() == ChannelOp::multiply || epilogue.ops.back() == ChannelOp::divide);
}

// An epilogue with one more step, and the operand that it needs for that, if any.
struct Extension {
  Epilogue epilogue;
  Value operand;
};

std::optional<Extension> extend(ir::Builder& builder, const Routine& routine, ScalarOp op, int side,
                                const View& other) {
  // Enough for a bias and then a batch normalisation, however that is spelt.
  constexpr size_t kMostChannelOps = 6;
  Epilogue epilogue = routine.epilogue();
  if (op == ScalarOp::maximum || op == ScalarOp::minimum) {
    const std::optional<double> bound = constant_number(builder.module(), other);
    if (!bound || (*bound == 0 && ends_with_scale(epilogue))) return std::nullopt;
    for (double* limit : {&epilogue.low, &epilogue.high}) {
      *limit = op == ScalarOp::maximum ? std::max(*limit, *bound) : std::min(*limit, *bound);
    }
    return Extension{epilogue, {}};
  }
  const std::optional<ChannelOp> step = channel_op(op, side);
  if (!step || epilogue.has_addend || epilogue.clamps()) return std::nullopt;
  const Value vector = channel_vector(builder, other, routine.channels());
  if (vector.defined() && epilogue.ops.size() < kMostChannelOps) {
    epilogue.ops.push_back(*step);
    return Extension{epilogue, vector};
  }
  if (op != ScalarOp::add || !other.is_whole(builder.module())) return std::nullopt;
  epilogue.has_addend = true;
  return Extension{epilogue, {builder, other.base}};
}

class Preparation {
 public:
  Preparation(const ir::Module& module, const RuntimeOptions& options, int threads)
      : original_(module),
        uses_(module.use_counts()),
        threads_(threads),
        products_(options, threads) {}

  Value rewrite(ir::Builder& builder, ir::Instruction instruction, ir::ValueId id) {
    if (instruction.opcode == Opcode::dot) dot_operands_[id] = instruction.operands;
    const auto is_empty = [&](ir::ValueId value) {
      return original_[value].type.shape.num_elements() == 0;
    };
    const std::vector<ir::ValueId>& operands = original_[id].operands;
    if (!is_empty(id) && std::none_of(operands.begin(), operands.end(), is_empty)) {
      const Value replacement = replace(builder, instruction, id);
      if (replacement.defined()) return replacement;
    }
    return builder.add(std::move(instruction));
  }

 private:
  // Undefined if the instruction stays.
  Value replace(ir::Builder& builder, const ir::Instruction& instruction, ir::ValueId id) const {
    const auto operand = [&](int i) { return Value(builder, instruction.operands[i]); };
    const auto& [dtype, shape] = instruction.type;
    if (instruction.opcode == Opcode::pad) {
      return compiler::pad_without_cutting(operand(0), operand(1), instruction.as<ir::Padding>());
    }
    if (const Value narrow = on_bytes(builder, instruction); narrow.defined()) return narrow;
    const Value retyped = through_common_dtypes(builder, instruction, products_);
    if (retyped.defined()) return retyped;
    const bool is_vectorised = dtype == DType::float32 || dtype == DType::float64;
    if (is_vectorised && sums_dots(id)) {
      const ir::ValueId dot = original_[id].operands[0];
      const std::vector<ir::ValueId>& ids = dot_operands_.at(dot);
      return products_.summed_dots({builder, ids[0]}, {builder, ids[1]},
                                   original_[dot].as<ir::Dot>(), shape);
    }
    if (instruction.opcode == Opcode::reduce && !is_half(dtype)) {
      return compiler::reduce_by_runs(operand(0), instruction.as<ir::Reduction>());
    }
    const auto* maxima = std::get_if<ir::Pooling>(&instruction.details);
    if (instruction.opcode == Opcode::reduce_window && is_byte(dtype) &&
        maxima->combiner == ScalarOp::maximum) {
      return byte_maxima(operand(0), maxima->window, shape);
    }
    if (!is_vectorised) return {};
    switch (instruction.opcode) {
      case Opcode::dot:
        return products_.dot(operand(0), operand(1), instruction.as<ir::Dot>(), shape);
      case Opcode::convolution:
        return products_.convolution(operand(0), operand(1), instruction.as<ir::Convolution>(),
                                     shape);
      case Opcode::convolution_filter_gradient:
        return products_.filter_gradient(operand(0), operand(1), instruction.as<ir::Convolution>(),
                                         shape);
      case Opcode::convolution_input_gradient:
        if (!has_few_phases(instruction.as<ir::Convolution>(), shape)) return {};
        return compiler::input_gradient_by_phases(
            operand(0), operand(1), instruction.as<ir::Convolution>(), shape,
            std::bind_front(&Products::convolution, products_));
      case Opcode::reduce_window: {
        const auto& pooling = instruction.as<ir::Pooling>();
        if (pooling.combiner != ScalarOp::add && pooling.combiner != ScalarOp::maximum) return {};
        return pool(operand(0), pooling, shape, threads_);
      }
      case Opcode::select_and_scatter:
        return scatter_to_maxima(operand(0), operand(1), instruction.as<ir::Pooling>().window,
                                 threads_);
      case Opcode::elementwise:
        return fold_into_epilogue(builder, instruction, id);
      default:
        return {};
    }
  }

  Value on_bytes(ir::Builder& builder, const ir::Instruction& instruction) const {
    const auto* sum = std::get_if<ir::Reduction>(&instruction.details);
    if (instruction.opcode == Opcode::reduce && sum->combiner == ScalarOp::add)
      return byte_totals({builder, instruction.operands[0]}, sum->axes, instruction.type.shape);
    if (instruction.opcode != Opcode::elementwise)
      return byte_product(builder, instruction, threads_);
    if (!is_byte(instruction.type.dtype)) return {};
    const Value y = builder.add(instruction);
    const auto match =
        instruction.is(ScalarOp::convert) ? Rescaling::match(operand_of(y, 0)) : std::nullopt;
    Value found = match ? rescaled_byte_product(*match, y.type()) : Value();
    if (const auto scaling = instruction.is(ScalarOp::convert)
                                 ? Scaling::match(operand_of(y, 0), y.dtype())
                                 : std::nullopt)
      found = scaled_byte_product(*scaling, y.type());
    if (!found.defined()) found = tabulated(y);
    if (!found.defined() && match) found = combined_bytes(*match, y.type());
    return found;
  }

  // Whether this adds up a whole batch of dots, as the gradient of a shared operand does.
  bool sums_dots(ir::ValueId id) const {
    const ir::Instruction& sum = original_[id];
    if (sum.opcode != Opcode::reduce || sum.as<ir::Reduction>().combiner != ScalarOp::add)
      return false;
    const ir::Instruction& dot = original_[sum.operands[0]];
    if (dot.opcode != Opcode::dot || uses_[sum.operands[0]] > 1) return false;
    const int batch_rank = dot.type.shape.rank() - 2;
    const Shape matrix = dot.type.shape.slice(batch_rank, batch_rank + 2);
    return sum.type.shape == Shape(Ints(batch_rank, 1)).concat(matrix) &&
           original_[dot.operands[0]].type.shape.num_elements() > 0;
  }

  // Whether nothing else reads this value of the original module, under any shape.
  bool has_one_reader(ir::ValueId id) const {
    while (uses_[id] == 1 && original_[id].opcode == Opcode::reshape)
      id = original_[id].operands[0];
    return uses_[id] == 1 && original_[id].opcode != Opcode::reduce &&
           original_[id].opcode != Opcode::pad;
  }

  // Adds the routine again, with a longer epilogue. The first one becomes dead code.
  Value fold_into_epilogue(ir::Builder& builder, const ir::Instruction& instruction,
                           ir::ValueId id) const {
    const auto op = instruction.as<ScalarOp>();
    if (!channel_op(op, 0) && op != ScalarOp::maximum && op != ScalarOp::minimum) return {};
    const ir::Module& module = builder.module();
    // Of two routines, the later one takes the sum, so that neither has to wait.
    const int later = instruction.operands[1] > instruction.operands[0] ? 1 : 0;
    for (const int side : {later, 1 - later}) {
      const ir::Instruction& source =
          module[compiler::stored_view(module, instruction.operands[side]).base];
      const auto routine = Routine::of(source);
      if (routine == nullptr || routine->channels() == 0 ||
          !has_one_reader(original_[id].operands[side])) {
        continue;
      }
      const View other = compiler::view_of(module, instruction.operands[1 - side]);
      // What changes less often than the other operand is worth caching as it is.
      if (module[other.base].variability > source.variability) continue;
      std::vector<Value> operands;
      for (const ir::ValueId operand : source.operands) operands.emplace_back(builder, operand);
      const std::optional<Extension> extension = extend(builder, *routine, op, side, other);
      if (!extension) continue;
      if (extension->operand.defined()) operands.push_back(extension->operand);
      return Routine::add(routine->with(extension->epilogue), instruction.type, operands);
    }
    return {};
  }

  const ir::Module& original_;
  std::vector<int> uses_;
  // Of each original dot, in the new module.
  std::unordered_map<ir::ValueId, std::vector<ir::ValueId>> dot_operands_;
  int threads_;
  Products products_;
};

}  // namespace

ir::Module prepare(const ir::Module& module, const RuntimeOptions& options, int threads) {
  Preparation preparation(module, options, threads);
  return compiler::recompute_cheap_values(gather_from_packed(
      compiler::rewrite(module, std::bind_front(&Preparation::rewrite, &preparation))));
}

}  // namespace rillet::cpu
