// What an op's rules see.
#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "graph/node.h"
#include "graph/resources.h"
#include "ir/builder.h"

namespace rillet {

struct ArgDef;

/// The node that a rule is applied to. Inputs and outputs are numbered with lists spread out.
class OpContext {
 public:
  explicit OpContext(const Node& node) : node_(node) {}
  virtual ~OpContext() = default;

  const Node& node() const { return node_; }
  /// The attribute or its default. Throws if there is neither.
  const Attr& attr(std::string_view name) const { return node_.attr(name); }
  bool has_attr(std::string_view name) const { return node_.find_attr(name) != nullptr; }

  virtual int num_inputs() const = 0;
  /// The dtype and what is known of the shape. Prints as "float32[32,?]".
  virtual const Type& type(int input) const = 0;
  DType dtype(int input) const { return type(input).dtype; }
  const Shape& shape(int input) const { return type(input).shape; }
  /// The signature's name for an input, for messages.
  std::string input_name(int input) const;

 private:
  const Node& node_;
};

/// A shape rule's view. Output dtypes come from the signature, and shapes start out unknown.
class Inference : public OpContext {
 public:
  /// Gives the value of an input, or null. `decides_shape` says that it is worth waiting for.
  using ValueSource = std::function<const Array*(int input, bool decides_shape)>;

  Inference(const Node& node, std::span<const TensorInfo* const> inputs, ValueSource values = {});
  /// Checks the inputs against the signature, applies the shape rule and returns the outputs.
  std::vector<TensorInfo> infer();
  /// Only what the signature says about the outputs, unchecked.
  std::vector<TensorInfo> declared_outputs() const;

  int num_inputs() const override { return static_cast<int>(inputs_.size()); }
  const Type& type(int input) const override { return info(input).type; }
  const TensorInfo& info(int input) const;

  /// The input's shape, given this rank if its own is unknown. Throws if it has another.
  Shape with_rank(int input, int rank) const;
  /// The input's shape. Throws if its rank is known and smaller.
  const Shape& with_min_rank(int input, int rank) const;

  // The value of an input that decides a shape, if it is known. Before a lowering it always is,
  // because asking specialises the plan on it. So never ask for data.
  const Array* value(int input) const;
  std::optional<Ints> ints(int input) const;
  std::optional<int64_t> integer(int input) const;
  /// The elements of an integer scalar or vector, if at least their number is known.
  std::optional<PartialInts> partial_ints(int input) const;
  /// The shape that an integer vector spells out. Throws for a negative size.
  Shape as_shape(int input) const;

  // The same without specialising: only what is a constant anyway.
  const Array* constant(int input) const;
  std::optional<PartialInts> constant_ints(int input) const;

  int num_outputs() const { return static_cast<int>(outputs_.size()); }
  void set_shape(int index, Shape shape) { output(index).type.shape = std::move(shape); }
  /// For passing on more than a shape.
  TensorInfo& output(int index) { return outputs_.at(index); }

 private:
  DType bound_dtype(const std::string& type_attr) const;
  void check_dtypes() const;
  void append_declared(const ArgDef& arg, std::vector<TensorInfo>& outputs) const;

  std::vector<const TensorInfo*> inputs_;
  std::vector<const ArgDef*> args_;
  // Where a handle stands in for a reference, the rule sees the variable instead.
  std::vector<TensorInfo> referenced_;
  ValueSource values_;
  std::vector<TensorInfo> outputs_;
};

/// A lowering's view. All shapes are known, and the shape rule has passed.
class Lowering : public OpContext {
 public:
  using OpContext::OpContext;

  virtual ir::Builder& builder() = 0;
  virtual ir::Value input(int index) = 0;
  /// The inputs in [first, last). A negative `last` means all the rest.
  std::vector<ir::Value> inputs(int first = 0, int last = -1);

  /// The value of an input. This specialises the plan on it, so use it for shapes, axes and
  /// handles, never for data. Ask before writing a variable: the lowering may be started again.
  virtual const Array& value(int input) = 0;
  Ints ints(int input) { return value(input).to_ints(); }
  int64_t integer(int input) { return value(input).to_int(); }
  /// The value of an input that is a constant anyway, or null.
  virtual const Array* constant(int input) = 0;

  virtual int num_outputs() const = 0;
  /// What the signature and the shape rule gave.
  virtual const Type& output_type(int index = 0) const = 0;
  const Shape& output_shape(int index = 0) const { return output_type(index).shape; }
  DType output_dtype(int index = 0) const { return output_type(index).dtype; }
  /// The value must have the output's type. A reference output is set to the input's handle.
  virtual void set_output(int index, ir::Value value) = 0;

  /// The variable behind an input that is a resource handle or a reference.
  std::shared_ptr<VariableState> variable(int input) {
    return value(input).object<VariableState>();
  }
  /// A variable that belongs to this node and starts as `initial()`, such as a random counter.
  virtual std::shared_ptr<VariableState> own_variable(const std::function<Array()>& initial) = 0;
  /// The variable's value at this point of the run.
  virtual ir::Value read(const std::shared_ptr<VariableState>& variable) = 0;
  virtual void write(const std::shared_ptr<VariableState>& variable, ir::Value value) = 0;

  /// Gives up, so that the op's `run` computes it instead.
  [[noreturn]] virtual void run_instead() = 0;
};

/// A host kernel's view. The shape rule has passed.
class Execution : public OpContext {
 public:
  using OpContext::OpContext;

  virtual const Array& input(int index) const = 0;
  const Type& type(int index) const override { return input(index).type(); }
  /// The input, moved out if no later node reads it, so that it may be found exclusive.
  /// It must not be asked for again.
  virtual Array take_input(int index) = 0;

  virtual int num_outputs() const = 0;
  /// What the signature and the shape rule gave. The shape may be partly unknown.
  virtual const Type& output_type(int index = 0) const = 0;
  virtual void set_output(int index, Array value) = 0;
  /// Sets an output to a new array of its dtype, and returns that to be filled.
  virtual Array& allocate_output(int index, Shape shape) = 0;

  /// Runs a function that is an attribute of the node.
  virtual std::vector<Array> call(const FunctionRef& function, std::vector<Array> arguments) = 0;
  virtual ResourceStore& resources() = 0;
};

}  // namespace rillet
