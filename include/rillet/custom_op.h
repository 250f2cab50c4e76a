// Ops of your own. Once registered they work like any other: by `call`, and in loaded models.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "rillet/gradients.h"

namespace rillet {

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

  /// Computes the outputs from eager tensors, with ordinary ops or on their elements. It may throw,
  /// and may be called from several threads at once.
  std::function<std::vector<Tensor>(const std::vector<Tensor>& inputs, const Attrs& attrs)> compute;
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
};

/// Throws if the name is taken. Register an op before loading a model that uses it.
RILLET_API void register_op(const CustomOp& op);

/// Loads a shared library, and calls its `rillet_register_ops` the first time.
RILLET_API void load_plugin(const std::string& path);

}  // namespace rillet

/// A plug-in defines this function, which calls `rillet::register_op`.
extern "C" RILLET_API void rillet_register_ops();
