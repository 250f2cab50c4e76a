#include "backends/cuda/products.h"

#include <unordered_set>

#include "backends/cuda/convolutions.h"
#include "backends/cuda/dots.h"
#include "compiler/passes.h"
#include "compiler/view.h"
#include "evaluator/evaluate.h"

namespace rillet::cuda {
namespace {

using ir::Opcode;
using ir::ScalarOp;
using ir::Value;

// `simplify` widens no larger constant, so looking at one would be in vain.
constexpr int64_t kLargestNarrowedConstant = 64;
constexpr int kMostNarrowedViews = 16;

Value operand_of(Value x, int operand) { return {x.builder(), x.instruction().operands[operand]}; }

Array with_dtype(const Array& array, DType dtype) {
  const ir::Instruction convert(Opcode::elementwise, {dtype, array.shape()}, {0},
                                ScalarOp::convert);
  return reference::evaluate(convert, std::span(&array, 1))[0];
}

// The same numbers in `dtype`, if x has it or was widened from it. Otherwise undefined.
Value narrowed(Value x, DType dtype, int views = 0) {
  if (x.dtype() == dtype) return x;
  ir::Instruction it = x.instruction();
  if (it.is(ScalarOp::convert))
    return operand_of(x, 0).dtype() == dtype ? operand_of(x, 0) : Value();
  if (it.opcode == Opcode::constant && x.size() <= kLargestNarrowedConstant) {
    Array narrow = with_dtype(it.as<Array>(), dtype);
    if (!identical(with_dtype(narrow, x.dtype()), it.as<Array>())) return {};
    return x.builder().constant(std::move(narrow));
  }
  if ((it.opcode != Opcode::reshape && !compiler::is_view(it)) || views == kMostNarrowedViews)
    return {};
  const Value base = narrowed(operand_of(x, 0), dtype, views + 1);
  if (!base.defined()) return {};
  it.type.dtype = dtype;
  it.operands = {base.id()};
  return x.builder().add(std::move(it));
}

bool is_filled_with_zero(Value x) {
  const ir::Module& module = x.builder().module();
  const ir::Instruction& base = module[compiler::view_of(module, x.id()).base];
  return base.opcode == Opcode::constant && base.as<Array>().size() == 1 &&
         base.as<Array>().to_double() == 0;
}

bool rounds_to_half(const ir::Module& module, const ir::Instruction& instruction) {
  return instruction.is(ScalarOp::convert) && is_half(instruction.type.dtype) &&
         module[instruction.operands[0]].type.dtype == DType::float32;
}

class ProductRewriter {
 public:
  ProductRewriter(const ir::Module& module, Gpu& gpu, const RuntimeOptions& options)
      : gpu_(gpu), options_(options), uses_(module.use_counts()) {
    for (const ir::Instruction& instruction : module.instructions) {
      kept_dtypes_.push_back(instruction.type.dtype);
      if (rounds_to_half(module, instruction) && uses_[instruction.operands[0]] == 1)
        kept_dtypes_[instruction.operands[0]] = instruction.type.dtype;
    }
  }

  Value add(ir::Builder& builder, const ir::Instruction& instruction, ir::ValueId original) {
    Value value = replace(builder, instruction, kept_dtypes_[original]);
    // The conversion that follows will undo this one.
    value = value.defined() ? convert(value, instruction.type.dtype) : builder.add(instruction);
    if (uses_[original] > 1) shared_.insert(value.id());
    return value;
  }

 private:
  // Undefined if the instruction stays. The result may have the dtype that is kept of it.
  Value replace(ir::Builder& builder, const ir::Instruction& it, DType kept) {
    if (!is_floating(it.type.dtype) || it.operands.empty()) return {};
    const Value first(builder, it.operands.front());
    const Value second(builder, it.operands.back());
    if (rounds_to_half(builder.module(), it)) return undo_widening(first, it.type.dtype);
    if (it.is(ScalarOp::add) || it.is(ScalarOp::maximum)) {
      const Value value = join_epilogue(it.as<ScalarOp>(), first, second, kept);
      return value.defined() ? value : join_epilogue(it.as<ScalarOp>(), second, first, kept);
    }
    if (!is_product(it)) return {};
    const Value value = add_call(it, narrowed(first, kept), narrowed(second, kept));
    return value.defined() || kept == it.type.dtype ? value : add_call(it, first, second);
  }

  Value undo_widening(Value x, DType dtype) {
    if (!x.instruction().is(ScalarOp::convert) || operand_of(x, 0).dtype() != dtype) return {};
    if (shared_.contains(x.id())) shared_.insert(operand_of(x, 0).id());
    return operand_of(x, 0);
  }

  Value add_call(const ir::Instruction& it, Value first, Value second) const {
    if (!first.defined() || !second.defined()) return {};
    return it.opcode == Opcode::dot
               ? add_library_dot(gpu_, options_, first, second, it.as<ir::Dot>())
               : add_library_convolution(gpu_, options_, it, first, second);
  }

  // The dot of this dtype that x is, but for its shape and a widening, if nothing else reads it.
  Value dot_behind(Value x, DType dtype) const {
    while (!shared_.contains(x.id())) {
      if (is_library_dot(x)) return x.dtype() == dtype ? x : Value();
      const bool widens = x.instruction().is(ScalarOp::convert) && x.dtype() == DType::float32 &&
                          operand_of(x, 0).dtype() == dtype;
      if (!widens && x.instruction().opcode != Opcode::reshape) break;
      x = operand_of(x, 0);
    }
    return {};
  }

  Value join_epilogue(ScalarOp op, Value x, Value other, DType kept) const {
    const Value dot = dot_behind(x, kept);
    if (!dot.defined()) return {};
    Value joined;
    if (op == ScalarOp::maximum) {
      if (is_filled_with_zero(other)) joined = add_dot_with_relu(gpu_, dot);
    } else if (const Value addend = narrowed(other, kept); addend.defined()) {
      joined = add_dot_with_bias(gpu_, dot, addend);
    }
    return joined.defined() ? reshape(joined, x.shape()) : joined;
  }

  Gpu& gpu_;
  const RuntimeOptions& options_;
  // These two are about the original values. Of one that is only rounded, a half type is kept.
  std::vector<int> uses_;
  std::vector<DType> kept_dtypes_;
  // The new values that have several readers.
  std::unordered_set<ir::ValueId> shared_;
};

}  // namespace

ir::Module give_products_to_libraries(const ir::Module& module, Gpu& gpu,
                                      const RuntimeOptions& options) {
  ProductRewriter rewriter(module, gpu, options);
  return compiler::rewrite(
      module, [&](ir::Builder& builder, const ir::Instruction& instruction, ir::ValueId original) {
        return rewriter.add(builder, instruction, original);
      });
}

}  // namespace rillet::cuda
