// The op registry: one record for each TensorFlow op.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/array.h"
#include "graph/op_kind.h"
#include "rillet/attr.h"

namespace rillet {

class Backprop;
class Execution;
class Inference;
class Lowering;
struct Node;

/// One input or output of a signature. It stands for a list if `count` or `is_type_list` says so.
struct ArgDef {
  std::string name;
  /// Either the dtype is fixed, or `type_attr` names the attribute that holds it.
  DType dtype = DType::invalid;
  std::string type_attr;
  /// The attribute that holds the length of a list of one dtype.
  std::string count;
  bool is_type_list = false;
  bool is_reference = false;
  /// Bit `dtype` is set if that dtype is allowed.
  uint32_t allowed = UINT32_MAX;
};

using ShapeRule = std::function<void(Inference&)>;
using LoweringRule = std::function<void(Lowering&)>;
using HostKernel = std::function<void(Execution&)>;
using GradientRule = std::function<void(Backprop&)>;

/// A tensor in a branch that is not taken is dead, and so is a node with a dead input.
enum class Flow : uint8_t {
  plain,
  branches,  ///< An output that the op does not set is dead.
  joins,     ///< The op runs even with dead inputs, and without its shape rule.
};

/// Everything about one op. It has a `lower`, a `run`, a `resource` or an `expand`, or the first
/// two.
struct OpDef {
  std::string name;
  /// One line, for the table of ops.
  std::string doc;
  /// Arguments under TensorFlow's names, in its order:
  ///
  ///     "a: T, b: T -> product: T where T: float|complex|int32|int64"
  ///     "values: N*T, axis: Tidx -> output: T where Tidx: index"
  ///
  /// A type is a dtype, an attribute that holds one, `N*T` for N tensors, `*Ts` for an attribute
  /// that lists dtypes, or `&T` for a reference variable. Constraints are separated by commas, and
  /// name dtypes or the groups float, complex, int, signed, unsigned, index (int32, int64), real
  /// (float, int) and number (real, complex).
  std::string signature;
  /// Defaults. Attributes that follow from the inputs need none, and rules never read those.
  Attrs attrs = {};

  /// Checks the inputs and gives the outputs' shapes, as far as they can be known. It runs when a
  /// node is made, and again with full shapes before `lower` or `run`, which can rely on its
  /// checks.
  ShapeRule shape = {};
  /// Expresses the op in primitives.
  LoweringRule lower = {};
  /// Computes the op on the host, between compiled segments. For outputs whose shapes depend on
  /// data, and for host state. A stateless one with constant inputs runs when the plan is compiled.
  HostKernel run = {};
  /// Makes the resource that a node names. A session calls it once for each shared name.
  std::function<Handle(const Node&)> resource = {};
  /// Gives the function that stands for a node, which `flatten` then inlines. It is called for
  /// every node that is made, so the function's body should be loaded lazily.
  std::function<FunctionRef(const Node&)> expand = {};
  /// Differentiating through an op without one is an error: see `no_gradient`.
  GradientRule gradient = {};

  /// The op touches state or has an effect, so it is never merged, folded or reordered.
  bool stateful = false;
  /// A stateful op that changes nothing, and need not run unless its outputs are used.
  bool only_reads = false;
  /// A stateful op whose only effect is to fail.
  bool only_checks = false;
  /// A loaded model's node of it may only read the files that the model may.
  bool reads_files = false;
  /// It has a `lower` only for prepared calls, where no host kernel can run.
  bool prefers_host = false;
  /// Its output is its first input, at most under another shape, so it computes nothing.
  bool keeps_elements = false;
  /// The outputs depend on the inputs' shapes alone.
  bool reads_only_shapes = false;
  /// Inputs of many sizes give one output size, so what follows is worth compiling on its own.
  bool resizes = false;
  Flow flow = Flow::plain;
  OpKind kind = OpKind::computation;

  /// Whether running it a second time does no harm.
  bool is_repeatable() const { return !stateful || only_reads || only_checks; }

  // The registry fills in the rest.
  std::string family = {};
  std::vector<ArgDef> inputs = {};
  std::vector<ArgDef> outputs = {};
};

/// The family of the ops that users register.
inline constexpr const char* kCustomFamily = "Custom";

class OpRegistry {
 public:
  explicit OpRegistry(std::string family) : family_(std::move(family)) {}

  /// Throws if the name is taken or the signature is malformed.
  void add(OpDef def);
  /// Registers a copy of an op under another name.
  void alias(std::string name, std::string_view original);

 private:
  std::string family_;
};

/// The ops of one file. `ops/families.cc` lists them.
struct OpFamily {
  const char* title;
  void (*register_ops)(OpRegistry&);
};
/// They are registered when the registry is first used.
std::span<const OpFamily* const> builtin_op_families();

/// Null if the op is not registered.
const OpDef* find_op(std::string_view name);
/// Throws `unimplemented` if the op is not registered.
const OpDef& get_op(std::string_view name);
/// One that is not registered counts as a computation.
OpKind kind_of_op(std::string_view name);
/// Sorted by name.
std::vector<const OpDef*> all_ops();

/// How many tensors an argument stands for, according to the node's attributes.
int arg_length(const ArgDef& arg, const Node& node);
/// The argument that each of `count` inputs belongs to. Throws if they do not fit the signature.
std::vector<const ArgDef*> input_args(const OpDef& def, const Attrs& attrs, int count);

}  // namespace rillet
