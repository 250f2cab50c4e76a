#include <algorithm>
#include <cstring>
#include <memory_resource>
#include <optional>
#include <unordered_map>

#include "compiler/passes.h"
#include "core/hash.h"
#include "core/shapes.h"
#include "evaluator/evaluate.h"

namespace rillet::compiler {
namespace {

using ir::Instruction;
using ir::Opcode;
using ir::ScalarOp;
using ir::Value;
using ir::ValueId;

// Larger constant work is left to the back end, whose result is cached.
constexpr int64_t kLargestFolded = 64;

bool same_details(const Instruction& a, const Instruction& b) {
  if (a.opcode == Opcode::custom) return a.custom().describe() == b.custom().describe();
  return std::visit(
      [&]<class T>(const T& details) {
        if constexpr (std::is_same_v<T, Array>) {
          const Array& other = b.as<Array>();
          return details.size() > kLargestFolded ? details.identity() == other.identity()
                                                 : identical(details, other);
        } else {
          return details == b.as<T>();
        }
      },
      a.details);
}

uint64_t hash_of(const Instruction& instruction) {
  Hasher hasher;
  hasher.add(static_cast<uint64_t>(instruction.opcode)).add(instruction.type);
  for (const ValueId operand : instruction.operands) hasher.add(operand);
  if (instruction.opcode == Opcode::slice) hasher.add(Shape(instruction.as<ir::Slice>().starts));
  if (instruction.opcode == Opcode::constant) {
    const Array& value = instruction.as<Array>();
    if (value.size() > kLargestFolded || holds_objects(value.dtype())) {
      return hasher.add(std::hash<const void*>()(value.identity())).value();
    }
    hasher.add(std::string_view(static_cast<const char*>(value.raw()), value.bytes()));
  }
  return hasher.value();
}

// Adds instructions in their simplest form. A rule builds its replacement through `add` too, and
// always makes something smaller or moves it towards the sources, so the rules come to an end.
class Simplifier {
 public:
  explicit Simplifier(ir::Builder& builder) : builder_(builder) {}

  ValueId add(Instruction instruction) {
    if (const std::optional<ValueId> simpler = simplify(instruction)) return *simpler;
    const uint64_t hash = hash_of(instruction);
    for (auto [it, end] = known_.equal_range(hash); it != end; ++it) {
      const Instruction& other = at(it->second);
      if (other.opcode == instruction.opcode && other.type == instruction.type &&
          other.operands == instruction.operands && same_details(other, instruction)) {
        return it->second;
      }
    }
    return known_.emplace(hash, builder_.add(std::move(instruction)).id())->second;
  }

 private:
  using Result = std::optional<ValueId>;

  // Valid until the next `add`.
  const Instruction& at(ValueId id) const { return builder_.module()[id]; }

  ValueId constant(const Array& value) { return add({Opcode::constant, value.type(), {}, value}); }
  ValueId reshape(ValueId x, const Shape& shape) {
    return add({Opcode::reshape, {at(x).type.dtype, shape}, {x}});
  }
  ValueId broadcast(ValueId x, const Shape& shape) {
    return add({Opcode::broadcast, {at(x).type.dtype, shape}, {x}});
  }
  ValueId fill(ValueId scalar, const Shape& shape) {
    return broadcast(reshape(scalar, Shape(Ints(shape.rank(), 1))), shape);
  }
  ValueId unbroadcast(ValueId x) const {
    return at(x).opcode == Opcode::broadcast ? at(x).operands[0] : x;
  }
  bool is_fill(ValueId x) const { return at(unbroadcast(x)).type.shape.num_elements() == 1; }

  // Whether every element is this number, to the bit: -0 is not 0.
  bool is_all(ValueId x, double number) const {
    const Instruction& source = at(unbroadcast(x));
    if (source.opcode != Opcode::constant || !is_fill(x) || holds_objects(source.type.dtype))
      return false;
    return identical(source.as<Array>().reshaped({}), Array::number(source.type.dtype, number));
  }

  Result simplify(const Instruction& instruction) {
    if (instruction.opcode == Opcode::constant || instruction.opcode == Opcode::custom) return {};
    if (instruction.type.shape.num_elements() == 0) return constant(Array(instruction.type));
    if (const Result folded = fold(instruction)) return folded;
    // clang-format off
    switch (instruction.opcode) {
      case Opcode::iota: return simplify_iota(instruction);
      case Opcode::elementwise: return simplify_elementwise(instruction);
      case Opcode::reshape: return simplify_reshape(instruction);
      case Opcode::broadcast: return simplify_broadcast(instruction);
      case Opcode::transpose: return simplify_transpose(instruction);
      case Opcode::slice: return simplify_slice(instruction);
      case Opcode::dot: return absorb_transposes(instruction);
      case Opcode::convolution:
      case Opcode::convolution_filter_gradient: return absorb_padding(instruction);
      default: return {};
    }
    // clang-format on
  }

  Result fold(const Instruction& instruction) {
    if (instruction.opcode == Opcode::broadcast) return {};  // A fill is worth more unfolded.
    std::vector<Array> operands;
    for (const ValueId operand : instruction.operands) {
      const Instruction& source = at(unbroadcast(operand));
      const bool is_small = at(operand).type.shape.num_elements() <= kLargestFolded;
      if (source.opcode != Opcode::constant) return {};
      if (instruction.is_alias() && unbroadcast(operand) == operand) {
        return constant(source.as<Array>().reinterpreted(instruction.type));
      }
      if (!is_small) return {};
      const Array& value = source.as<Array>();
      operands.push_back(
          &source == &at(operand) ? value : reference::evaluate(at(operand), {&value, 1})[0]);
    }
    const bool stays_a_fill = !operands.empty() &&
                              at(instruction.operands[0]).opcode == Opcode::broadcast &&
                              std::all_of(instruction.operands.begin(), instruction.operands.end(),
                                          [&](ValueId operand) { return is_fill(operand); }) &&
                              (instruction.is_alias() || instruction.opcode == Opcode::elementwise);
    if (stays_a_fill || instruction.type.shape.num_elements() > kLargestFolded) return {};
    return constant(reference::evaluate(instruction, operands)[0]);
  }

  Result simplify_iota(const Instruction& instruction) {
    const int64_t axis = instruction.as<ir::Axes>().axes[0];
    Instruction ramp = instruction;
    ramp.type.shape = Ints(instruction.type.shape.rank(), 1);
    ramp.type.shape[axis] = instruction.type.shape[axis];
    if (ramp.type == instruction.type) return {};
    return broadcast(add(std::move(ramp)), instruction.type.shape);
  }

  Result simplify_elementwise(const Instruction& instruction) {
    if (const Result same = drop_neutral_operand(instruction)) return same;
    const Shape& shape = instruction.type.shape;
    Shape smallest(Ints(shape.rank(), 1));
    for (const ValueId operand : instruction.operands) {
      smallest = broadcast_shapes(smallest, at(unbroadcast(operand)).type.shape);
    }
    if (smallest == shape) return {};
    Instruction smaller = instruction;
    smaller.type.shape = smallest;
    for (ValueId& operand : smaller.operands) operand = broadcast(unbroadcast(operand), smallest);
    return broadcast(add(std::move(smaller)), shape);
  }

  Result drop_neutral_operand(const Instruction& instruction) {
    const std::vector<ValueId>& x = instruction.operands;
    const DType dtype = instruction.type.dtype;
    if (is_complex(dtype)) return {};  // Even a product with 1 turns an infinity into a NaN.
    switch (instruction.as<ScalarOp>()) {
      case ScalarOp::multiply:
        if (is_all(x[0], 1)) return x[1];
        return is_all(x[1], 1) ? Result(x[0]) : Result();
      case ScalarOp::divide:
        return is_all(x[1], 1) ? Result(x[0]) : Result();
      case ScalarOp::add:  // A floating 0 is not neutral: it turns -0 into 0.
        if (is_all(x[0], -0.0)) return x[1];
        return is_all(x[1], -0.0) ? Result(x[0]) : Result();
      case ScalarOp::subtract:
        return is_all(x[1], 0) ? Result(x[0]) : Result();
      case ScalarOp::power:
        if (is_all(x[1], 1)) return x[0];
        if (!is_all(x[1], 2)) return {};
        return add({Opcode::elementwise, instruction.type, {x[0], x[0]}, ScalarOp::multiply});
      case ScalarOp::select:
        if (is_all(x[0], 1) || x[1] == x[2]) return x[1];
        return is_all(x[0], 0) ? Result(x[2]) : Result();
      default:
        return {};
    }
  }

  Result simplify_reshape(const Instruction& instruction) {
    const ValueId x = instruction.operands[0];
    const Shape& shape = instruction.type.shape;
    if (at(x).type.shape == shape) return x;
    if (at(x).opcode == Opcode::reshape) return reshape(at(x).operands[0], shape);
    if (at(x).opcode != Opcode::broadcast) return {};
    const std::optional<Shape> source =
        reshaped_source(at(unbroadcast(x)).type.shape, at(x).type.shape, shape);
    return source ? Result(broadcast(reshape(unbroadcast(x), *source), shape)) : Result();
  }

  // The shape that broadcasts to `target` as `source` does to `wide`. There is none if an axis of
  // `target` mixes repeated and real axes.
  static std::optional<Shape> reshaped_source(const Shape& source, const Shape& wide,
                                              const Shape& target) {
    Shape result = target;
    int next = 0;
    int64_t run = 1;  // What is left of the current run of axes of one kind.
    bool is_repeated = false;
    for (int axis = 0; axis < target.rank(); ++axis) {
      if (target[axis] == 1) continue;
      for (; next < wide.rank(); ++next) {
        if (run == 1) is_repeated = source[next] == 1;
        if (wide[next] != 1 && is_repeated != (source[next] == 1)) break;
        run *= wide[next];
      }
      if (run % target[axis] != 0) return std::nullopt;
      run /= target[axis];
      if (is_repeated) result[axis] = 1;
    }
    return result;
  }

  Result simplify_broadcast(const Instruction& instruction) {
    const ValueId x = instruction.operands[0];
    if (at(x).type.shape == instruction.type.shape) return x;
    return unbroadcast(x) != x ? Result(broadcast(unbroadcast(x), instruction.type.shape))
                               : Result();
  }

  Result simplify_transpose(const Instruction& instruction) {
    const ValueId x = instruction.operands[0];
    Ints axes = instruction.as<ir::Axes>().axes;
    Ints moved = axes;
    std::erase_if(moved, [&](int64_t axis) { return at(x).type.shape[axis] == 1; });
    if (std::is_sorted(moved.begin(), moved.end())) return reshape(x, instruction.type.shape);
    if (at(x).opcode == Opcode::broadcast) {
      Type type = instruction.type;
      for (int i = 0; i < type.shape.rank(); ++i)
        type.shape[i] = at(unbroadcast(x)).type.shape[axes[i]];
      return broadcast(add({Opcode::transpose, type, {unbroadcast(x)}, ir::Axes{axes}}),
                       instruction.type.shape);
    }
    if (at(x).opcode != Opcode::transpose) return {};
    for (int64_t& axis : axes) axis = at(x).as<ir::Axes>().axes[axis];
    return add({Opcode::transpose, instruction.type, at(x).operands, ir::Axes{axes}});
  }

  Result simplify_slice(const Instruction& instruction) {
    const ValueId x = instruction.operands[0];
    if (is_fill(x)) return fill(unbroadcast(x), instruction.type.shape);
    if (at(x).opcode != Opcode::slice) return {};
    ir::Slice both = instruction.as<ir::Slice>();
    const ir::Slice& first = at(x).as<ir::Slice>();
    for (size_t axis = 0; axis < both.starts.size(); ++axis) {
      both.starts[axis] = first.starts[axis] + both.starts[axis] * first.strides[axis];
      both.strides[axis] *= first.strides[axis];
    }
    return add({Opcode::slice, instruction.type, at(x).operands, both});
  }

  bool swaps_last_axes(const Instruction& instruction) const {
    if (instruction.opcode != Opcode::transpose) return false;
    Ints axes = instruction.as<ir::Axes>().axes;
    std::swap(axes.rbegin()[0], axes.rbegin()[1]);
    return std::is_sorted(axes.begin(), axes.end());
  }

  Result absorb_transposes(const Instruction& instruction) {
    for (const int side : {0, 1}) {
      const Instruction& operand = at(instruction.operands[side]);
      if (!swaps_last_axes(operand)) continue;
      Instruction dot = instruction;
      dot.operands[side] = operand.operands[0];
      auto& layout = std::get<ir::Dot>(dot.details);
      bool& is_transposed = side == 0 ? layout.transpose_a : layout.transpose_b;
      is_transposed = !is_transposed;
      return add(std::move(dot));
    }
    return {};
  }

  Result absorb_padding(const Instruction& instruction) {
    const Instruction& pad = at(instruction.operands[0]);
    if (pad.opcode != Opcode::pad || !is_all(pad.operands[1], 0)) return {};
    const auto& padding = pad.as<ir::Padding>();
    if (padding.front() != ir::PadDim() || padding.back() != ir::PadDim()) return {};
    Instruction convolution = instruction;
    convolution.operands[0] = pad.operands[0];
    ir::Window& window = std::get<ir::Convolution>(convolution.details).window;
    for (size_t axis = 0; axis < window.size(); ++axis) {
      const auto [low, high, interior] = padding[axis + 1];
      if (std::min({low, high, window[axis].pad_low, window[axis].pad_high}) < 0 || interior != 0)
        return {};
      window[axis].pad_low += low;
      window[axis].pad_high += high;
    }
    return add(std::move(convolution));
  }

  ir::Builder& builder_;
  std::pmr::monotonic_buffer_resource memory_;
  std::pmr::unordered_multimap<uint64_t, ValueId> known_{&memory_};
};

}  // namespace

ir::Module simplify(const ir::Module& module) {
  std::optional<Simplifier> simplifier;
  return rewrite(module, [&](ir::Builder& builder, Instruction instruction, ValueId /*original*/) {
    if (!simplifier) simplifier.emplace(builder);
    return Value(builder, simplifier->add(std::move(instruction)));
  });
}

}  // namespace rillet::compiler
