// Pooling and plain products. A thread takes one result and visits all that it depends on.
#include "backends/cuda/kernels.h"

namespace rillet::cuda {
namespace {

using ir::Opcode;

// Open fusions, one for each spatial axis.
struct Nest {
  Text fusions;
  size_t depth = 0;

  Text around(const Text& body) const {
    Text lines = fusions + body + "\n";
    for (size_t i = 0; i < depth; ++i) lines += "}\n";
    return lines;
  }
};

// The windows that slide over an input [batch, spatial..., channels]. In the text, c0 is the image.
struct Sliding {
  const ir::Window& window;
  const Shape& input;
  const Shape& output;

  // Visits the taps inside the input of the window at `prefix`1, `prefix`2 and so on. It defines
  // `tap`, and `pixel`, which counts through all images.
  Nest taps_of_window(std::string_view prefix) const {
    Nest nest{.depth = window.size()};
    Text pixel = "c0";
    Text tap = "0";
    for (size_t axis = 1; axis <= window.size(); ++axis) {
      const ir::WindowDim& dim = window[axis - 1];
      nest.fusions +=
          fmt::format(R"(
          const int64 origin{0} = int64({1}{0}) * {2} - {3};
          const int64 taps{0} = steps_below(origin{0}, {4}, {5}, {6});
          for (int64 t{0} = steps_below(origin{0}, {4}, {5}, 0); t{0} < taps{0}; ++t{0}) {{
          )",
                      axis, prefix, dim.stride, dim.pad_low, dim.dilation, dim.size, input[axis]);
      pixel = fmt::format("({0}) * {1} + origin{2} + t{2} * {3}", pixel, input[axis], axis,
                          dim.dilation);
      tap = fmt::format("uint64({}) * {} + t{}", tap, dim.size, axis);
    }
    nest.fusions += fmt::format("const Index pixel = {}, tap = {};\n", pixel, tap);
    return nest;
  }

  // Visits the windows w1, w2 and so on that hold the input at c1, c2 and so on. It defines
  // `window`, which counts through all images, and `through`, the tap by which it does.
  Nest windows_of_pixel() const {
    Nest nest{.depth = window.size()};
    Text flat = "c0";
    Text tap = "0";
    for (size_t axis = 1; axis <= window.size(); ++axis) {
      const ir::WindowDim& dim = window[axis - 1];
      const int64_t reach = (dim.size - 1) * dim.dilation;
      nest.fusions +=
          fmt::format(R"(
          const int64 past{0} = {1}LL - c{0};  // From the input to the first window's last tap.
          const int64 windows{0} = steps_below(past{0}, {2}, {3}, {4} + 1LL);
          for (int64 w{0} = steps_below(past{0}, {2}, {3}, 0); w{0} < windows{0}; ++w{0}) {{
            const int64 distance{0} = {4} - past{0} - w{0} * {2};
            if (distance{0} % {5} != 0) continue;
          )",
                      axis, reach - dim.pad_low, dim.stride, output[axis], reach, dim.dilation);
      flat = fmt::format("({}) * {} + w{}", flat, output[axis], axis);
      tap = fmt::format("uint64({}) * {} + distance{} / {}", tap, dim.size, axis, dim.dilation);
    }
    nest.fusions += fmt::format("const Index window = {}, through = {};\n", flat, tap);
    return nest;
  }
};

Text last_coordinate(const Shape& shape) { return fmt::format("c{}", shape.rank() - 1); }

// A kernel in which `lines` add to `total`, which then becomes element i.
void write_totals(StepWriter& writer, ir::ScalarOp combiner, const Text& lines) {
  const auto& [dtype, shape] = writer.instruction().type;
  writer.add_map(shape.num_elements(),
                 fmt::format("{}{} total = {};\n{}\n{}[i] = total;", coordinates_of(shape), dtype,
                             identity_text(combiner, dtype), lines, writer.output()));
}

// Adds the product of two elements of the operands, for each k below `count`.
Text add_products(StepWriter& writer, int64_t count, const Text& first, const Text& second) {
  const Text a = writer.read(0, first);
  return fmt::format("for (Index k = 0; k < {}; ++k) total = op::add(total, op::multiply({}, {}));",
                     count, a, writer.read(1, second));
}

// The three arrays of a convolution, and its channels: all of them, and those of one group.
struct Convolved {
  const Shape& input;
  const Shape& filter;
  const Shape& output;
  const ir::Convolution& geometry;
  int64_t in = input.dim(-1);
  int64_t out = output.dim(-1);
  int64_t group_in = in / geometry.groups;
  int64_t group_out = out / geometry.groups;

  Sliding sliding() const { return {geometry.window, input, output}; }
};

Text forward_terms(StepWriter& writer, const Convolved& it) {
  const Text channel = last_coordinate(it.output);
  return it.sliding().taps_of_window("c").around(add_products(
      writer, it.group_in,
      fmt::format("pixel * {} + {} / {} * {} + k", it.in, channel, it.group_out, it.group_in),
      fmt::format("(tap * {} + k) * {} + {}", it.group_in, it.out, channel)));
}

Text input_gradient_terms(StepWriter& writer, const Convolved& it) {
  const Text channel = last_coordinate(it.input);
  const Text out = fmt::format("{} / {} * {} + k", channel, it.group_in, it.group_out);
  return it.sliding().windows_of_pixel().around(add_products(
      writer, it.group_out, fmt::format("window * {} + {}", it.out, out),
      fmt::format("(through * {0} + {1} % {0}) * {2} + {3}", it.group_in, channel, it.out, out)));
}

// Here c0, c1 and so on are the tap, and k is the image.
Text filter_gradient_terms(StepWriter& writer, const Convolved& it) {
  const ir::Window& window = it.geometry.window;
  Nest nest{.depth = window.size()};
  Text pixel = "k";
  Text flat = "k";
  for (size_t axis = 1; axis <= window.size(); ++axis) {
    const ir::WindowDim& dim = window[axis - 1];
    nest.fusions += fmt::format(R"(
        const int64 origin{0} = int64(c{1}) * {2} - {3};
        const int64 windows{0} = steps_below(origin{0}, {4}, {5}, {6});
        for (int64 w{0} = steps_below(origin{0}, {4}, {5}, 0); w{0} < windows{0}; ++w{0}) {{
        )",
                                axis, axis - 1, dim.dilation, dim.pad_low, dim.stride,
                                it.output[axis], it.input[axis]);
    pixel = fmt::format("({0}) * {1} + origin{2} + w{2} * {3}", pixel, it.input[axis], axis,
                        dim.stride);
    flat = fmt::format("({}) * {} + w{}", flat, it.output[axis], axis);
  }
  const Text channel = last_coordinate(it.filter);
  return nest.around(add_products(writer, it.input[0],
                                  fmt::format("({}) * {} + {} / {} * {} + c{}", pixel, it.in,
                                              channel, it.group_out, it.group_in, window.size()),
                                  fmt::format("({}) * {} + {}", flat, it.out, channel)));
}

}  // namespace

void write_reduce_window(StepWriter& writer) {
  const auto& [combiner, window] = writer.instruction().as<ir::Pooling>();
  const Shape& output = writer.instruction().type.shape;
  const Text element =
      writer.read(0, fmt::format("pixel * {} + {}", output.dim(-1), last_coordinate(output)));
  write_totals(writer, combiner,
               Sliding{window, writer.operand_type(0).shape, output}.taps_of_window("c").around(
                   fmt::format("total = op::{}(total, {});", to_string(combiner), element)));
}

// An input finds the windows in which it is the maximum, so no two threads add to one place.
void write_select_and_scatter(StepWriter& writer) {
  const auto& [dtype, input] = writer.instruction().type;
  const Sliding sliding{writer.instruction().as<ir::Pooling>().window, input,
                        writer.operand_type(1).shape};
  const auto in_channel = [&](std::string_view position) {
    return fmt::format("{} * {} + {}", position, input.dim(-1), last_coordinate(input));
  };
  const Text search = sliding.taps_of_window("w").around(fmt::format(
      "const {} value = {};\nif (best < 0 || value > largest) best = pixel, largest = value;",
      dtype, writer.read(0, in_channel("pixel"))));
  write_totals(writer, ir::ScalarOp::add,
               sliding.windows_of_pixel().around(fmt::format(
                   R"(
      Index best = -1;
      {} largest = 0;
      {}
      if (best == i / {}) total = op::add(total, {});)",
                   dtype, search, input.dim(-1), writer.read(1, in_channel("window")))));
}

void write_convolution(StepWriter& writer) {
  const ir::Instruction& instruction = writer.instruction();
  const auto& geometry = instruction.as<ir::Convolution>();
  const Shape& first = writer.operand_type(0).shape;
  const Shape& second = writer.operand_type(1).shape;
  const Shape& result = instruction.type.shape;
  write_totals(writer, ir::ScalarOp::add,
               instruction.opcode == Opcode::convolution
                   ? forward_terms(writer, {first, second, result, geometry})
               : instruction.opcode == Opcode::convolution_input_gradient
                   ? input_gradient_terms(writer, {result, second, first, geometry})
                   : filter_gradient_terms(writer, {first, result, second, geometry}));
}

void write_dot(StepWriter& writer) {
  const Shape& shape = writer.instruction().type.shape;
  const auto [transpose_a, transpose_b] = writer.instruction().as<ir::Dot>();
  const int64_t depth = writer.operand_type(0).shape.dim(transpose_a ? -2 : -1);
  // Element k of the operand's line that meets this result along `axis`.
  const auto element = [&](int axis, bool is_depth_last) {
    const Text matrix =
        fmt::format("i / {} * {}", shape.dim(-2) * shape.dim(-1), shape[axis] * depth);
    return is_depth_last ? fmt::format("{} + c{} * {} + k", matrix, axis, depth)
                         : fmt::format("{} + k * {} + c{}", matrix, shape[axis], axis);
  };
  write_totals(writer, ir::ScalarOp::add,
               add_products(writer, depth, element(shape.rank() - 2, !transpose_a),
                            element(shape.rank() - 1, transpose_b)));
}

}  // namespace rillet::cuda
