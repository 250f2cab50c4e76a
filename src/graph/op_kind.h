#pragma once

#include <cstdint>

namespace rillet {

/// The part that an op plays in the structure of a graph. An op and its twin for references, or
/// its stateless twin, have the same.
enum class OpKind : uint8_t {
  computation,
  constant,
  placeholder,
  optional_input,  ///< A placeholder with a default.
  variable,        ///< Names a variable, of either kind.
  variable_read,
  assignment,
  identity,    ///< Its one output is its input, to gradients too.
  identities,  ///< The same for several, but it may carry a custom gradient.
  no_op,
  trigger,      ///< A no-op that also runs after dead nodes.
  call,         ///< Calls the function `f`.
  conditional,  ///< Calls one of `branches`, or else of `then_branch` and `else_branch`.
  loop,         ///< Calls `body` for as long as `cond` says so.
  branch,       ///< Passes its first input to the output that its second chooses.
  merge,        ///< Passes on the input that is alive.
  // The parts of a TensorFlow 1 loop.
  enter,
  exit,
  next_iteration,
  loop_condition,
};

}  // namespace rillet
