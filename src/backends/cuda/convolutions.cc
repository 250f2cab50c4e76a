#include "backends/cuda/convolutions.h"

#include <algorithm>

#include "backends/cuda/dots.h"
#include "backends/cuda/library_call.h"

namespace rillet::cuda {
namespace {

using ir::Opcode;
using ir::Value;
using Pass = Convolution::Pass;

struct LibraryConvolution final : LibraryCall {
  LibraryConvolution(Convolution convolution, std::shared_ptr<const Routine> routine)
      : LibraryCall(std::move(routine)), convolution(std::move(convolution)) {}

  std::string describe() const override { return cuda::describe(convolution); }
  double flops() const override {
    const int64_t terms = Shape(convolution.filter).num_elements() / convolution.filter[0];
    return 2 * static_cast<double>(Shape(convolution.output).num_elements()) *
           static_cast<double>(terms);
  }

  Convolution convolution;
};

bool is_pointwise(const ir::Convolution& geometry) {
  return geometry.groups == 1 &&
         std::all_of(geometry.window.begin(), geometry.window.end(),
                     [](ir::WindowDim dim) { return dim == ir::WindowDim{}; });
}

Value as_rows(Value x) { return reshape(x, {x.size() / x.dim(-1), x.dim(-1)}); }

// cuDNN pads both ends alike. This gives that padding, and what is left to pad explicitly.
std::pair<Ints, ir::Padding> split_padding(const ir::Window& window) {
  Ints common;
  ir::Padding rest(1);
  for (const ir::WindowDim& dim : window) {
    common.push_back(std::max<int64_t>(std::min(dim.pad_low, dim.pad_high), 0));
    rest.push_back({dim.pad_low - common.back(), dim.pad_high - common.back()});
  }
  rest.emplace_back();
  return {common, rest};
}

Shape padded(Shape shape, const ir::Padding& padding) {
  for (int axis = 0; axis < shape.rank(); ++axis)
    shape[axis] += padding[axis].low + padding[axis].high;
  return shape;
}

// The gradient of an input, given that of the padded input.
Value unpadded(Value x, ir::Padding padding) {
  for (ir::PadDim& dim : padding) dim = {-dim.low, -dim.high};
  return pad(x, 0.0, padding);
}

// cuDNN wants at least two spatial axes.
void add_unit_axis(Convolution& it) {
  for (Ints* shape : {&it.input, &it.filter, &it.output}) shape->insert(shape->begin() + 1, 1);
  for (Ints* steps : {&it.strides, &it.dilations}) steps->insert(steps->begin(), 1);
  it.padding.insert(it.padding.begin(), 0);
}

Value add_cudnn_convolution(Gpu& gpu, const RuntimeOptions& options, Pass pass, Value first,
                            Value second, const Shape& result, const ir::Window& window) {
  const auto [common, rest] = split_padding(window);
  const Shape input = padded(pass == Pass::input_gradient ? result : first.shape(), rest);
  const Shape output =
      pass == Pass::forward ? result : (pass == Pass::input_gradient ? first : second).shape();
  const Shape stored = pass == Pass::filter_gradient ? result : second.shape();
  const Shape filter = Shape{stored.dim(-1)}.concat(stored.slice(0, stored.rank() - 1));
  // cuDNN cannot round float32 operands any further than to TF32.
  const bool tf32 = options.tf32 || options.precision == Precision::bfloat16;
  Convolution it{
      pass,   first.dtype(), input.to_vector(), filter.to_vector(), output.to_vector(), {}, {},
      common, tf32,          options.winograd};
  for (const ir::WindowDim& dim : window) {
    it.strides.push_back(dim.stride);
    it.dilations.push_back(dim.dilation);
  }
  if (window.size() == 1) add_unit_axis(it);
  std::shared_ptr<const Routine> routine = gpu.find(it);
  if (routine == nullptr) return {};

  if (pass != Pass::input_gradient) first = pad(first, 0.0, rest);
  if (pass != Pass::filter_gradient) second = move_axis(second, -1, 0);
  const Shape& shape = pass == Pass::forward          ? output
                       : pass == Pass::input_gradient ? input
                                                      : filter;
  const Value value =
      first.builder().add({Opcode::custom,
                           {it.dtype, shape},
                           {first.id(), second.id()},
                           std::make_shared<const LibraryConvolution>(it, std::move(routine))});
  if (pass == Pass::input_gradient) return unpadded(value, rest);
  return pass == Pass::filter_gradient ? move_axis(value, 0, -1) : value;
}

}  // namespace

Value add_library_convolution(Gpu& gpu, const RuntimeOptions& options,
                              const ir::Instruction& instruction, Value first, Value second) {
  constexpr size_t kMostAxes = 3;
  const auto& geometry = instruction.as<ir::Convolution>();
  const Pass pass = instruction.opcode == Opcode::convolution ? Pass::forward
                    : instruction.opcode == Opcode::convolution_input_gradient
                        ? Pass::input_gradient
                        : Pass::filter_gradient;
  if (is_pointwise(geometry)) {
    const ir::Dot layout{pass == Pass::filter_gradient, pass == Pass::input_gradient};
    const Value rows = add_library_dot(gpu, options, as_rows(first), as_rows(second), layout);
    return rows.defined() ? reshape(rows, instruction.type.shape) : rows;
  }
  if (geometry.window.size() > kMostAxes || geometry.window.empty()) return {};
  return add_cudnn_convolution(gpu, options, pass, first, second, instruction.type.shape,
                               geometry.window);
}

}  // namespace rillet::cuda
