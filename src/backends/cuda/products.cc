#include "backends/cuda/products.h"

#include <algorithm>

namespace rillet::cuda {
namespace {

using compiler::Step;
using ir::Opcode;
using ir::Value;
using Pass = Convolution::Pass;

bool libraries_take(DType dtype) { return dtype == DType::float32 || dtype == DType::float64; }

// `offsets` are in bytes, from each input.
Step routine_step(Gpu& gpu, Step step, std::shared_ptr<const Routine> routine,
                  std::array<int64_t, 2> offsets = {}) {
  step.scratch_bytes = routine->workspace_bytes();
  return device_step(
      gpu, std::move(step),
      [routine = std::move(routine), offsets](const compiler::KernelArguments& arguments) {
        const auto operand = [&](int i) {
          return static_cast<const std::byte*>(arguments.inputs[i]) + offsets[i];
        };
        routine->launch(operand(0), operand(1), arguments.outputs[0], arguments.scratch);
      });
}

// Empty unless one axis of the matrices is contiguous, and the others have a stride each.
std::optional<Matrices> as_matrices(const compiler::ShapedView& view, bool is_transposed) {
  const auto rank = static_cast<int>(view.axes.size());
  const compiler::IndexMap batch = view.join(0, rank - 2);
  if (!batch.is_linear() || batch.innermost().stride < 0) return std::nullopt;
  for (const bool is_swapped : {false, true}) {
    const compiler::IndexMap& rows = view.axes[is_swapped ? rank - 1 : rank - 2];
    const compiler::IndexMap& columns = view.axes[is_swapped ? rank - 2 : rank - 1];
    const int64_t row_stride = rows.size() > 1 ? rows.innermost().stride : columns.size();
    if (columns.is_dense() && rows.is_linear() && row_stride >= columns.size()) {
      return Matrices{is_transposed != is_swapped, row_stride,
                      batch.size() > 1 ? batch.innermost().stride : 0, view.offset};
    }
  }
  return std::nullopt;
}

// The value to read, and where the operand lies in it.
std::pair<ir::ValueId, Matrices> dot_operand(const ir::Module& module, ir::ValueId id,
                                             bool is_transposed) {
  const compiler::ShapedView view = compiler::shaped_view_of(module, id);
  if (const auto matrices = as_matrices(view, is_transposed)) return {view.base, *matrices};
  const compiler::ShapedView stored = compiler::stored_shaped_view(module, id);
  return {stored.base, as_matrices(stored, is_transposed).value()};
}

class LibraryConvolution final : public ir::Custom {
 public:
  LibraryConvolution(Convolution convolution, std::shared_ptr<const Routine> routine)
      : convolution(std::move(convolution)), routine(std::move(routine)) {}

  std::string describe() const override { return cuda::describe(convolution); }

  Convolution convolution;
  std::shared_ptr<const Routine> routine;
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
  Convolution it{pass, first.dtype(), input.to_vector(), filter.to_vector(), output.to_vector(), {},
                 {},   common,        options.tf32,      options.winograd};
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

std::optional<Step> library_dot(Gpu& gpu, const RuntimeOptions& options, const ir::Module& module,
                                ir::ValueId id) {
  const ir::Instruction& dot = module[id];
  const auto& [dtype, shape] = dot.type;
  if (!libraries_take(dtype)) return std::nullopt;
  const auto [transpose_a, transpose_b] = dot.as<ir::Dot>();
  const auto [first, a] = dot_operand(module, dot.operands[0], transpose_a);
  const auto [second, b] = dot_operand(module, dot.operands[1], transpose_b);
  const int64_t m = shape.dim(-2);
  const int64_t n = shape.dim(-1);
  const int64_t k = module[dot.operands[0]].type.shape.dim(transpose_a ? -2 : -1);
  std::shared_ptr<const Routine> routine =
      gpu.find(Product{dtype, shape.num_elements() / (m * n), m, n, k, a, b, options.tf32});
  if (routine == nullptr) return std::nullopt;
  const auto bytes = static_cast<int64_t>(size_of(dtype));
  return routine_step(gpu,
                      {.inputs = {first, second},
                       .outputs = {id},
                       .name = fmt::format("dot {}x{}x{}", m, k, n),
                       .origin = dot.origin},
                      std::move(routine), {a.offset * bytes, b.offset * bytes});
}

Value add_library_convolution(Gpu& gpu, const RuntimeOptions& options, ir::Builder& builder,
                              const ir::Instruction& instruction) {
  constexpr size_t kMostAxes = 3;
  const auto& geometry = instruction.as<ir::Convolution>();
  const Value first(builder, instruction.operands[0]);
  const Value second(builder, instruction.operands[1]);
  const Pass pass = instruction.opcode == Opcode::convolution ? Pass::forward
                    : instruction.opcode == Opcode::convolution_input_gradient
                        ? Pass::input_gradient
                        : Pass::filter_gradient;
  if (is_pointwise(geometry)) {
    const ir::Dot layout{pass == Pass::filter_gradient, pass == Pass::input_gradient};
    return reshape(dot(as_rows(first), as_rows(second), layout), instruction.type.shape);
  }
  if (!libraries_take(first.dtype()) || geometry.window.empty() ||
      geometry.window.size() > kMostAxes)
    return {};
  return add_cudnn_convolution(gpu, options, pass, first, second, instruction.type.shape,
                               geometry.window);
}

Step library_convolution(Gpu& gpu, const ir::Module& module, ir::ValueId id) {
  const ir::Instruction& instruction = module[id];
  const auto& custom = static_cast<const LibraryConvolution&>(instruction.custom());
  const Convolution& it = custom.convolution;
  const int64_t terms = Shape(it.filter).num_elements() / it.filter[0];
  return routine_step(gpu,
                      {.inputs = instruction.operands,
                       .outputs = {id},
                       .name = custom.describe(),
                       .origin = instruction.origin,
                       .custom_flops = 2.0 * static_cast<double>(Shape(it.output).num_elements()) *
                                       static_cast<double>(terms)},
                      custom.routine);
}

}  // namespace rillet::cuda
