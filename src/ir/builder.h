// Writes primitives with ordinary expressions. Each function checks its operands, and throws if
// they do not fit. Arithmetic on float16 and bfloat16 is widened to float32 and rounded back.
#pragma once

#include <string>
#include <vector>

#include "ir/module.h"

namespace rillet::ir {

class Builder;

/// The result of an instruction in a module under construction.
class Value {
 public:
  Value() = default;
  Value(Builder& builder, ValueId id) : builder_(&builder), id_(id) {}

  bool defined() const { return builder_ != nullptr; }
  Builder& builder() const { return *builder_; }
  ValueId id() const { return id_; }
  /// Valid until the next instruction is added.
  const Instruction& instruction() const;

  Type type() const { return instruction().type; }
  DType dtype() const { return instruction().type.dtype; }
  Shape shape() const { return instruction().type.shape; }
  int rank() const { return instruction().type.shape.rank(); }
  /// A negative axis counts from the end.
  int64_t dim(int64_t axis) const { return instruction().type.shape.dim(axis); }
  int64_t size() const { return instruction().type.shape.num_elements(); }

 private:
  Builder* builder_ = nullptr;
  ValueId id_ = -1;
};

class Builder {
 public:
  /// Parameters are numbered in the order in which they are made.
  Value parameter(Type type, Variability variability = Variability::varying);
  Value constant(Array value);
  /// One number throughout. Zero also stands for false and for the empty string.
  Value fill(DType dtype, const Shape& shape, double value);
  Value scalar(DType dtype, double value) { return fill(dtype, {}, value); }
  Value iota(DType dtype, const Shape& shape, int axis = 0);

  /// Calls C++ code on operands of any dtype.
  std::vector<Value> host_call(HostCall details, const std::vector<Value>& operands);
  /// Adds a call whose details are complete, and gives all its results.
  std::vector<Value> call(Opcode opcode, Details details, const std::vector<Value>& operands);
  /// Calls `inspect`, which throws to refuse the operands, even if nothing uses them.
  /// It must not allocate unless it throws.
  void check(const std::vector<Value>& operands,
             std::function<void(std::span<const Array>)> inspect);

  /// Adds an instruction unchecked.
  Value add(Instruction instruction);
  /// Marks the instructions that follow as coming from this node.
  void set_origin(int origin) { origin_ = origin; }

  int origin() const { return origin_; }

  Module& module() { return module_; }
  Module finish(const std::vector<Value>& results);

 private:
  Module module_;
  int parameters_ = 0;
  int origin_ = -1;
};

inline const Instruction& Value::instruction() const { return builder_->module()[id_]; }

/// A value, or a number that takes the dtype of the value beside it.
struct Term {
  Term(Value value) : value(value) {}
  Term(double number) : number(number) {}

  Value value;
  double number = 0;
};

// Elementwise. Operands are broadcast against each other by NumPy's rules.

Value unary(ScalarOp op, Value x);
/// Also for comparisons.
Value binary(ScalarOp op, Term a, Term b);
Value select(Value condition, Term if_true, Term if_false);
Value convert(Value x, DType dtype);
/// float16 and bfloat16 as float32, and anything else as it is.
Value widen(Value x);

inline Value operator-(Value x) { return unary(ScalarOp::negate, x); }
inline Value operator~(Value x) { return unary(ScalarOp::bit_not, x); }
inline Value operator+(Term a, Term b) { return binary(ScalarOp::add, a, b); }
inline Value operator-(Term a, Term b) { return binary(ScalarOp::subtract, a, b); }
inline Value operator*(Term a, Term b) { return binary(ScalarOp::multiply, a, b); }
inline Value operator/(Term a, Term b) { return binary(ScalarOp::divide, a, b); }
inline Value operator%(Term a, Term b) { return binary(ScalarOp::remainder, a, b); }
inline Value operator&(Term a, Term b) { return binary(ScalarOp::bit_and, a, b); }
inline Value operator|(Term a, Term b) { return binary(ScalarOp::bit_or, a, b); }
inline Value operator^(Term a, Term b) { return binary(ScalarOp::bit_xor, a, b); }
inline Value operator<(Term a, Term b) { return binary(ScalarOp::less, a, b); }
inline Value operator<=(Term a, Term b) { return binary(ScalarOp::less_equal, a, b); }
inline Value operator>(Term a, Term b) { return binary(ScalarOp::less, b, a); }
inline Value operator>=(Term a, Term b) { return binary(ScalarOp::less_equal, b, a); }
inline Value equal(Term a, Term b) { return binary(ScalarOp::equal, a, b); }
inline Value not_equal(Term a, Term b) { return binary(ScalarOp::not_equal, a, b); }
inline Value maximum(Term a, Term b) { return binary(ScalarOp::maximum, a, b); }
inline Value minimum(Term a, Term b) { return binary(ScalarOp::minimum, a, b); }
inline Value power(Term a, Term b) { return binary(ScalarOp::power, a, b); }
inline Value abs(Value x) { return unary(ScalarOp::abs, x); }
inline Value floor(Value x) { return unary(ScalarOp::floor, x); }
inline Value sqrt(Value x) { return unary(ScalarOp::sqrt, x); }
inline Value rsqrt(Value x) { return unary(ScalarOp::rsqrt, x); }
inline Value exp(Value x) { return unary(ScalarOp::exp, x); }
inline Value log(Value x) { return unary(ScalarOp::log, x); }
inline Value tanh(Value x) { return unary(ScalarOp::tanh, x); }
inline Value logistic(Value x) { return unary(ScalarOp::logistic, x); }
/// A real value is returned as it is.
Value conjugate(Value x);

// Layout.

Value reshape(Value x, const Shape& shape);
Value bitcast(Value x, const Type& type);
/// By NumPy's rules: leading axes are added as needed.
Value broadcast_to(Value x, const Shape& shape);
Value transpose(Value x, const Ints& permutation);
/// Moves one axis, keeping the order of the others. Negative axes count from the end.
Value move_axis(Value x, int from, int to);
/// Takes `sizes` elements along each axis. No strides means 1 throughout.
Value slice(Value x, const Ints& starts, const Shape& sizes, const Ints& strides = {});
Value slice_axis(Value x, int axis, int64_t start, int64_t size);
Value reverse(Value x, const Ints& axes);
Value pad(Value x, Term filler, const Padding& padding);
Value concat(const std::vector<Value>& parts, int axis);

// Indexing. An index out of range is no error here: see `Opcode::gather` and `Opcode::scatter`.

/// Replaces `axis` of x by the axes of `indices` that follow the `batch_dims` shared leading ones.
Value gather(Value x, Value indices, int axis = 0, int batch_dims = 0);
/// Combines `updates`, shaped as `indices` followed by a row of x, into those rows.
Value scatter(ScalarOp combiner, Value x, Value indices, Value updates);
/// Overwrites x along `axis` with `update`, from `start` on. The other axes must be equal.
Value dynamic_update(Value x, Value update, Value start, int axis);
/// Fails the run, naming `what` and the offender, unless all indices are in [0, limit).
void check_indices(Value indices, int64_t limit, const std::string& what = "indices");

// Reductions. Axes may be negative and in any order.

Value reduce(ScalarOp combiner, Value x, const Ints& axes, bool keep_dims = false);
/// The axis is dropped.
Value arg_reduce(ScalarOp combiner, Value x, int axis);
Value scan(Value x, Scan scan);
Value reduce_window(ScalarOp combiner, Value x, const Window& window);
Value select_and_scatter(Value x, Value source, const Window& window);

// Contractions.

/// Multiplies the last two axes. Leading axes are broadcast against each other.
Value dot(Value a, Value b, Dot layout = {});
Value convolution(Value x, Value filter, const Convolution& geometry);
Value convolution_input_gradient(Value output_gradient, Value filter, const Shape& input_shape,
                                 const Convolution& geometry);
Value convolution_filter_gradient(Value x, Value output_gradient, const Convolution& geometry);

// The rest.

Value argsort(Value x, bool descending);
Value random_bits(Value key, Value counter, int64_t blocks);

}  // namespace rillet::ir
