#include <array>

#include "ir/module.h"

namespace rillet::ir {
namespace {

// clang-format off
constexpr std::array kScalarOpNames = {
    "negate", "abs", "sign", "floor", "ceil", "round", "sqrt", "rsqrt", "exp", "expm1", "log",
    "log1p", "sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "asinh", "acosh",
    "atanh", "logistic", "erf", "erfc", "bit_not", "real", "imag",
    "add", "subtract", "multiply", "divide", "remainder", "power", "maximum", "minimum", "atan2",
    "bit_and", "bit_or", "bit_xor", "shift_left", "shift_right", "complex",
    "equal", "not_equal", "less", "less_equal", "select", "convert"};
constexpr std::array kOpcodeNames = {
    "parameter", "constant", "iota", "elementwise", "reshape", "bitcast", "broadcast", "transpose",
    "slice", "pad", "concat", "gather", "scatter", "dynamic_update", "reduce", "arg_reduce", "scan",
    "reduce_window", "select_and_scatter", "dot", "convolution", "convolution_input_gradient",
    "convolution_filter_gradient", "argsort", "random_bits", "while", "case", "host_call",
    "next_result", "custom"};
// clang-format on
static_assert(kScalarOpNames.size() == static_cast<size_t>(ScalarOp::convert) + 1);
static_assert(kOpcodeNames.size() == static_cast<size_t>(Opcode::custom) + 1);

std::string describe(const Window& window) {
  std::string text;
  for (const WindowDim& dim : window) {
    text += fmt::format(" (size {} stride {} dilation {} pad {},{})", dim.size, dim.stride,
                        dim.dilation, dim.pad_low, dim.pad_high);
  }
  return text;
}

std::string braced(const Module& region) { return "{\n" + to_string(region) + "}\n"; }

struct DetailPrinter {
  using Text = std::string;

  Text operator()(std::monostate /*none*/) const { return ""; }
  Text operator()(const Parameter& parameter) const { return fmt::format(" {}", parameter.index); }
  Text operator()(const Array& value) const {
    const bool is_real = is_floating(value.dtype()) || is_integer(value.dtype());
    return is_real && value.size() == 1 ? fmt::format(" {}", value.to_double()) : "";
  }
  Text operator()(ScalarOp op) const { return fmt::format(" {}", to_string(op)); }
  Text operator()(const Axes& axes) const { return " " + rillet::to_string(axes.axes); }
  Text operator()(const Slice& slice) const {
    return " from " + rillet::to_string(slice.starts) + " by " + rillet::to_string(slice.strides);
  }
  Text operator()(const Padding& padding) const {
    Text text;
    for (const PadDim& dim : padding)
      text += " " + rillet::to_string(Ints{dim.low, dim.high, dim.interior});
    return text;
  }
  Text operator()(const Reduction& reduction) const {
    return (*this)(reduction.combiner) + " " + rillet::to_string(reduction.axes);
  }
  Text operator()(const Scan& scan) const {
    return fmt::format(" {} axis {}{}{}", to_string(scan.combiner), scan.axis,
                       scan.exclusive ? " exclusive" : "", scan.reverse ? " reverse" : "");
  }
  Text operator()(const Pooling& pooling) const {
    return (*this)(pooling.combiner) + describe(pooling.window);
  }
  Text operator()(const Dot& dot) const {
    return Text(dot.transpose_a ? " transpose_a" : "") + (dot.transpose_b ? " transpose_b" : "");
  }
  Text operator()(const Convolution& convolution) const {
    return fmt::format("{} groups {}", describe(convolution.window), convolution.groups);
  }
  Text operator()(const Sort& sort) const { return sort.descending ? " descending" : ""; }
  Text operator()(const std::shared_ptr<const While>& loop) const {
    return loop->turns ? fmt::format(" of {} turns", *loop->turns) : "";
  }
  Text operator()(const std::shared_ptr<const Case>& choice) const {
    return fmt::format(" of {} branches", choice->branches.size());
  }
  Text operator()(const std::shared_ptr<const HostCall>& call) const { return " " + call->name; }
  Text operator()(const std::shared_ptr<const Custom>& custom) const {
    return " " + custom->describe();
  }
};

}  // namespace

std::string_view to_string(ScalarOp op) { return kScalarOpNames.at(static_cast<size_t>(op)); }

std::string_view to_string(Opcode opcode) { return kOpcodeNames.at(static_cast<size_t>(opcode)); }

std::string describe(const Instruction& instruction) {
  if (instruction.opcode == Opcode::elementwise) {
    return std::string(to_string(instruction.as<ScalarOp>()));
  }
  return std::string(to_string(instruction.opcode)) +
         std::visit(DetailPrinter(), instruction.details);
}

std::string to_string(const Module& module) {
  std::string text;
  const auto end_line_with = [&](const std::vector<ValueId>& values) {
    for (const ValueId id : values) text += fmt::format(" %{}", id);
    text += '\n';
  };
  for (ValueId id = 0; id < module.size(); ++id) {
    text += fmt::format("%{}: {} = {}", id, module[id].type, describe(module[id]));
    end_line_with(module[id].operands);
    if (module[id].opcode == Opcode::while_loop) text += braced(module[id].while_loop().body);
    if (module[id].opcode != Opcode::case_of) continue;
    for (const Module& branch : module[id].case_of().branches) text += braced(branch);
  }
  text += "return";
  end_line_with(module.results);
  return text;
}

}  // namespace rillet::ir
