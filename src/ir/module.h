// The primitives: static shapes, no implicit broadcasting, no TensorFlow.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "core/array.h"
#include "core/thread_pool.h"

namespace rillet::ir {

/// An instruction's place in its module, which also names its result.
using ValueId = int32_t;

/// What an elementwise instruction computes. Its operands have the result's shape and, except for
/// the condition of `select`, one dtype. No operand value is an error. float16 and bfloat16 appear
/// only in `select` and `convert`: the builder does their arithmetic in float32.
enum class ScalarOp : uint8_t {
  // clang-format off
  // One operand. `abs`, `real` and `imag` of a complex number are real. `sign` keeps a NaN, and is
  // x / |x| for complex x. `round` takes ties to even. `bit_not` of a bool is its negation.
  negate, abs, sign, floor, ceil, round, sqrt, rsqrt, exp, expm1, log, log1p,
  sin, cos, tan, asin, acos, atan, sinh, cosh, tanh, asinh, acosh, atanh,
  logistic, erf, erfc, bit_not, real, imag,
  // Two operands. Integers wrap around; their `divide` and `remainder` truncate, and give 0 for a
  // zero divisor, as `power` does for a negative exponent. `maximum` and `minimum` keep a NaN.
  // Shift counts are clamped to [0, bits - 1]. `complex` joins a real and an imaginary part.
  add, subtract, multiply, divide, remainder, power, maximum, minimum, atan2,
  bit_and, bit_or, bit_xor, shift_left, shift_right, complex,
  // Comparisons, giving bool. Strings compare too.
  equal, not_equal, less, less_equal,
  // (condition, if true, if false), for any dtype.
  select,
  // To the result's dtype. To bool is `!= 0`; complex to real drops the imaginary part; float to
  // integer truncates, and is unspecified but harmless out of range.
  convert,
  // clang-format on
};

/// "Combiner" below is one of add, multiply, maximum, minimum, bit_and and bit_or. Its identity is
/// the result of combining nothing, which is an infinity for a floating maximum or minimum.
enum class Opcode : uint8_t {
  /// `Parameter`.
  parameter,
  /// An `Array`.
  constant,
  /// `Axes`, one: each element is its index along that axis.
  iota,
  /// A `ScalarOp`.
  elementwise,
  /// The same elements under another shape. It shares its operand's memory.
  reshape,
  /// The same bytes under another type. It shares its operand's memory.
  bitcast,
  /// Repeats axes of size 1. The rank stays.
  broadcast,
  /// `Axes`: result axis i is operand axis `axes[i]`.
  transpose,
  /// `Slice`.
  slice,
  /// `Padding`. Operands: x, and a scalar to pad with.
  pad,
  /// `Axes`, one.
  concat,
  /// x[batch, outer, n, inner] and int32 or int64 indices[batch, m] give [batch, outer, m, inner].
  /// An index out of range reads zeros.
  gather,
  /// A `ScalarOp`: a combiner, or `select` to overwrite. x[n, inner], int32 or int64 indices[m] and
  /// updates[m, inner] give x with the updates applied in order. An index out of range is dropped.
  scatter,
  /// x[outer, n, inner], update[outer, m, inner] and an int64 scalar give x with the update written
  /// from that position on, which is clamped to [0, n - m].
  dynamic_update,
  /// `Reduction`. The reduced axes stay, with size 1.
  reduce,
  /// `Reduction` by maximum or minimum along one axis, which stays with size 1: the int64 index of
  /// the first extreme element. A NaN never wins over a number.
  arg_reduce,
  /// `Scan`.
  scan,
  /// `Pooling` of x[batch, spatial..., channels]. Padding counts as the combiner's identity.
  reduce_window,
  /// `Pooling`. Operands: x, and one value for each window. Adds each value at the first maximum of
  /// x in its window; padding is never chosen. The result has the shape of x.
  select_and_scatter,
  /// `Dot`: [batch..., m, k] by [batch..., k, n].
  dot,
  /// `Convolution` of x[batch, spatial..., in] with filter[spatial..., in / groups, out].
  convolution,
  /// `Convolution`, as in the forward pass. Operands: the output's gradient, and the filter.
  convolution_input_gradient,
  /// `Convolution`, as in the forward pass. Operands: x, and the output's gradient.
  convolution_filter_gradient,
  /// `Sort`: the int32 indices that sort the last axis. It is stable, and NaN counts as greatest.
  argsort,
  /// Philox 4x32-10. A key uint32[2] and a counter uint32[4], low word first, give uint32[n, 4],
  /// whose row i is the block for counter + i.
  random_bits,
  /// `While`. Like the next two it is a call, and stands for its first result, if there is one.
  while_loop,
  /// `Case`. Operands: an int32 scalar that picks the branch, and then the branches' parameters.
  case_of,
  /// `HostCall`.
  host_call,
  /// A further result of the call that is its operand. They follow the call, in order.
  next_result,
  /// A `Custom` instruction, which only the back end that made it understands.
  custom,
};

struct Parameter {
  int index;
  bool operator==(const Parameter&) const = default;
};

struct Axes {
  Ints axes;
  bool operator==(const Axes&) const = default;
};

/// Result index i along an axis reads `start + i * stride`. A stride may be negative.
struct Slice {
  Ints starts;
  Ints strides;
  bool operator==(const Slice&) const = default;
};

/// `interior` elements go between neighbours, and then the edges are added or, if negative, cut.
struct PadDim {
  int64_t low = 0;
  int64_t high = 0;
  int64_t interior = 0;
  bool operator==(const PadDim&) const = default;
};
using Padding = std::vector<PadDim>;

struct Reduction {
  ScalarOp combiner;
  Ints axes;  ///< Sorted, without repeats.
  bool operator==(const Reduction&) const = default;
};

struct Scan {
  ScalarOp combiner;
  int axis = 0;
  bool exclusive = false;
  bool reverse = false;
  bool operator==(const Scan&) const = default;
};

/// Tap t of output position p reads input position `p * stride + t * dilation - pad_low`.
struct WindowDim {
  int64_t size = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad_low = 0;
  int64_t pad_high = 0;

  /// How many windows fit along an input axis of this size.
  int64_t output_size(int64_t input_size) const;
  bool operator==(const WindowDim&) const = default;
};
/// One entry for each spatial axis.
using Window = std::vector<WindowDim>;

struct Pooling {
  ScalarOp combiner;
  Window window;
  bool operator==(const Pooling&) const = default;
};

/// Whether the last two axes of an operand are swapped in memory.
struct Dot {
  bool transpose_a = false;
  bool transpose_b = false;
  bool operator==(const Dot&) const = default;
};

/// Output channel o reads the input channels of group `o / (out / groups)`. A depthwise
/// convolution has one group for each input channel.
struct Convolution {
  Window window;
  int64_t groups = 1;
  bool operator==(const Convolution&) const = default;
};

struct Sort {
  bool descending = false;
  bool operator==(const Sort&) const = default;
};

/// Fills `results`, which are already allocated. It may throw. It must not keep its arguments:
/// their memory is reused.
using HostFunction = std::function<void(std::span<const Array> operands, std::span<Array> results)>;

struct HostCall {
  std::string name;
  HostFunction function;
  std::vector<Type> results;
  /// An effect, such as a check or a print, runs in order even if no result is used.
  bool has_effect = false;
  /// False promises that the function leaves the heap alone unless it throws.
  bool may_allocate = true;
  /// Its only effect is to throw, so it may be repeated, or dropped where it is known to pass.
  bool only_checks = false;
};

struct While;
struct Case;

class Custom {
 public:
  virtual ~Custom() = default;
  /// Names the computation in full: equal descriptions and operands give equal results.
  virtual std::string describe() const = 0;
  /// Whether the result is all the elements of the only operand in another order, and perhaps
  /// zeros.
  virtual bool only_rearranges() const { return false; }
  /// For such an instruction, copies the elements of a result back to their places in the operand.
  virtual void undo(const Array& /*result*/, Array& /*operand*/) const {}
  /// Whether such an instruction has `consume`.
  virtual bool can_consume() const { return false; }
  /// Computes the result, and gives the operand's memory to the system as it goes. It cannot fail.
  virtual void consume(void* /*operand*/, void* /*result*/, ThreadPool& /*pool*/) const {}
};

using Details = std::variant<std::monostate, Parameter, Array, ScalarOp, Axes, Slice, Padding,
                             Reduction, Scan, Pooling, Dot, Convolution, Sort,
                             std::shared_ptr<const While>, std::shared_ptr<const Case>,
                             std::shared_ptr<const HostCall>, std::shared_ptr<const Custom>>;

/// How often a value changes.
enum class Variability : uint8_t {
  constant,  ///< Never.
  stable,    ///< Only when a variable is assigned from outside, so work on it is worth caching.
  varying,   ///< With every run.
};

struct Instruction {
  Opcode opcode;
  Type type;
  std::vector<ValueId> operands;
  Details details;
  /// Given for a parameter. For the rest, `Module::add` derives it from the operands.
  Variability variability = Variability::constant;
  /// The graph node that this was lowered from, for errors and profiles, or -1.
  int origin = -1;

  Instruction(Opcode opcode, Type type, std::vector<ValueId> operands = {}, Details details = {});
  // Out of line, because the variant's own are slow to compile.
  Instruction(const Instruction& other);
  Instruction(Instruction&& other) noexcept;
  Instruction& operator=(const Instruction& other);
  Instruction& operator=(Instruction&& other) noexcept;
  ~Instruction();

  template <class T>
  const T& as() const {
    return std::get<T>(details);
  }
  const While& while_loop() const { return *as<std::shared_ptr<const While>>(); }
  const Case& case_of() const { return *as<std::shared_ptr<const Case>>(); }
  const HostCall& host_call() const { return *as<std::shared_ptr<const HostCall>>(); }
  const Custom& custom() const { return *as<std::shared_ptr<const Custom>>(); }

  bool is(ScalarOp op) const { return opcode == Opcode::elementwise && as<ScalarOp>() == op; }
  /// Whether the result is its operand's memory under another type.
  bool is_alias() const { return opcode == Opcode::reshape || opcode == Opcode::bitcast; }
  bool has_regions() const { return opcode == Opcode::while_loop || opcode == Opcode::case_of; }
  /// Whether it may have any number of results, and an effect.
  bool is_call() const { return has_regions() || opcode == Opcode::host_call; }
  /// The types of all its results.
  std::span<const Type> results() const;
  bool has_effect() const;
};

/// Instructions in running order. A module inside an instruction is a *region*, and sees the values
/// around it only through its parameters.
struct Module {
  std::vector<Instruction> instructions;
  std::vector<ValueId> results;

  ValueId add(Instruction instruction);
  ValueId size() const { return static_cast<ValueId>(instructions.size()); }
  const Instruction& operator[](ValueId id) const { return instructions[id]; }

  /// How many times each value is an operand or a result.
  std::vector<int> use_counts() const;
  /// The value that owns the memory of `id`, looking through reshapes and bitcasts.
  ValueId storage_of(ValueId id) const;
  bool has_effect() const;
};

/// Runs `body` again and again. Each operand feeds the parameter of the same number:
///
/// - The first `carried` do so in the first turn, and after that the body's first results do.
/// - The next `rows` give each turn one row.
/// - The rest are the same in every turn.
///
/// The results are the last carried values, and then each further result of the body, stacked with
/// one row for each turn.
struct While {
  Module body;
  int carried = 0;
  int rows = 0;
  /// At least one. Without it, the loop runs for as long as the first carried value, a bool scalar,
  /// is true, and neither reads nor stacks rows.
  std::optional<int64_t> turns = {};
  /// Whether the first turn has the last row.
  bool is_reversed = false;
  std::vector<Type> results = {};
  bool has_effect = false;
};

/// Runs one of the branches. An index out of range picks the last.
struct Case {
  std::vector<Module> branches;
  std::vector<Type> results = {};
  bool has_effect = false;
};

/// The identity of a combiner, as a scalar.
Array identity_of(ScalarOp combiner, DType dtype);

std::string_view to_string(ScalarOp op);
std::string_view to_string(Opcode opcode);
/// The opcode and its details, such as "transpose [1,0]".
std::string describe(const Instruction& instruction);
/// One line for each instruction.
std::string to_string(const Module& module);

}  // namespace rillet::ir
