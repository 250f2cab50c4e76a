// Ops of your own. Once registered they work like any other: by `call`, and in loaded models.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "rillet/gradients.h"

namespace rillet {

/// The memory of one run of a `CustomOp::kernel`. The outputs are uninitialised.
class RILLET_API KernelBuffers {
 public:
  struct Impl;
  explicit KernelBuffers(const Impl& impl) : impl_(impl) {}

  /// These two throw unless `T` is the type of the elements.
  template <Element T>
  std::span<const T> input(int index) const {
    return {static_cast<const T*>(input_data(index, dtype_of<T>)), size_of(input_shape(index))};
  }
  template <Element T>
  std::span<T> output(int index) const {
    return {static_cast<T*>(output_data(index, dtype_of<T>)), size_of(output_shape(index))};
  }

  DType input_dtype(int index) const;
  const Shape& input_shape(int index) const;
  const Shape& output_shape(int index) const;
  const Attrs& attrs() const;

 private:
  static size_t size_of(const Shape& shape) { return static_cast<size_t>(shape.num_elements()); }
  const void* input_data(int index, DType expected) const;
  void* output_data(int index, DType expected) const;

  const Impl& impl_;
};

/// It needs exactly one of `compute`, `expand` and `kernel`. Any of them may throw, and may be
/// called from several threads at once.
struct CustomOp {
  std::string name;
  /// The arguments, as the op's definition in TensorFlow names them:
  ///
  ///     "x: T, counts: N*int32 -> y: T where T: float|int32"
  ///
  /// A type is a dtype, an attribute that holds one, `N*T` for a list, or `*Ts` for a list whose
  /// dtypes are in an attribute. A constraint names dtypes, or the groups float, complex, int,
  /// signed, unsigned, index, real and number.
  std::string signature;
  /// Default attributes.
  Attrs attrs = {};

  using Body =
      std::function<std::vector<Tensor>(const std::vector<Tensor>& inputs, const Attrs& attrs)>;

  /// Computes the outputs from eager tensors, with ordinary ops or on their elements. Their shapes
  /// may depend on the data, and so it runs between compiled plans.
  Body compute = {};
  /// The outputs' shapes from the inputs', which may be partly unknown. Without it, nothing is
  /// known of them before a run.
  std::function<std::vector<Shape>(const std::vector<Shape>& inputs, const Attrs& attrs)> shapes =
      {};
  /// One gradient for each input, given one for each output. It must use ordinary ops, since its
  /// tensors may be symbolic. Without it, differentiating through the op is an error.
  std::function<std::vector<Gradient>(const Operation& op, const std::vector<Tensor>& upstream)>
      gradient = {};
  /// Set this unless equal inputs always give equal outputs and nothing else happens.
  bool stateful = false;

  /// Writes the op as other ops, on tensors that may be symbolic. Those fuse with their neighbours,
  /// run on any back end and can be prepared. Unless the op is stateful, they also give its shapes
  /// and its gradient where it has no rule for them.
  Body expand = {};
  /// Fills the outputs, whose shapes `shapes` must give in full. It runs inside a compiled plan. In
  /// a prepared call it should neither allocate nor lock.
  std::function<void(const KernelBuffers& buffers)> kernel = {};
};

/// Throws if the name is taken. Register an op before loading a model that uses it.
RILLET_API void register_op(const CustomOp& op);

/// Loads a shared library, and calls its `rillet_register_ops` the first time.
RILLET_API void load_plugin(const std::string& path);

}  // namespace rillet

/// A plug-in defines this function, which calls `rillet::register_op`.
extern "C" RILLET_API void rillet_register_ops();
