#include "backends/cuda/dots.h"

#include "backends/cuda/library_call.h"

namespace rillet::cuda {
namespace {

using ir::Value;

struct LibraryDot final : LibraryCall {
  LibraryDot(const Product& product, std::shared_ptr<const Routine> routine)
      : LibraryCall(std::move(routine)), product(product) {}

  std::string describe() const override { return cuda::describe(product); }
  std::string name() const override {
    return fmt::format("dot {}x{}x{}{}{}{}", product.m, product.k, product.n,
                       is_half(product.dtype) ? fmt::format(" {}", product.dtype) : "",
                       product.has_bias ? "+bias" : "", product.has_relu ? "+relu" : "");
  }
  double flops() const override {
    return 2 * static_cast<double>(product.batch * product.m * product.n) *
           static_cast<double>(product.k);
  }
  std::array<int64_t, 3> offsets() const override { return {product.a.offset, product.b.offset}; }

  Product product;
};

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

Rounding rounding_of(DType dtype, const RuntimeOptions& options) {
  if (dtype != DType::float32) return Rounding::none;
  if (options.precision == Precision::bfloat16) return Rounding::bfloat16;
  return options.tf32 ? Rounding::tf32 : Rounding::none;
}

Value add_product(Gpu& gpu, ir::Builder& builder, const Product& product, const Shape& shape,
                  std::vector<ir::ValueId> operands) {
  std::shared_ptr<const Routine> routine = gpu.find(product);
  if (routine == nullptr) return {};
  return builder.add({ir::Opcode::custom,
                      {product.dtype, shape},
                      std::move(operands),
                      std::make_shared<const LibraryDot>(product, std::move(routine))});
}

const Product& product_of(Value dot) {
  return static_cast<const LibraryDot&>(dot.instruction().custom()).product;
}

// A ReLU comes last.
bool has_open_epilogue(const Product& it) {
  return it.dtype != DType::float64 && it.batch == 1 && !it.has_relu;
}

}  // namespace

Value add_library_dot(Gpu& gpu, const RuntimeOptions& options, Value a, Value b, ir::Dot layout) {
  ir::Builder& builder = a.builder();
  const auto [first, left] = dot_operand(builder.module(), a.id(), layout.transpose_a);
  const auto [second, right] = dot_operand(builder.module(), b.id(), layout.transpose_b);
  const Shape batch = a.shape().slice(0, a.rank() - 2);
  const Product product{.dtype = a.dtype(),
                        .batch = batch.num_elements(),
                        .m = a.dim(layout.transpose_a ? -1 : -2),
                        .n = b.dim(layout.transpose_b ? -2 : -1),
                        .k = a.dim(layout.transpose_a ? -2 : -1),
                        .a = left,
                        .b = right,
                        .rounding = rounding_of(a.dtype(), options)};
  return add_product(gpu, builder, product, batch.concat({product.m, product.n}), {first, second});
}

bool is_library_dot(Value x) {
  return x.instruction().opcode == ir::Opcode::custom &&
         dynamic_cast<const LibraryDot*>(&x.instruction().custom()) != nullptr;
}

Value add_dot_with_bias(Gpu& gpu, Value dot, Value addend) {
  Product product = product_of(dot);
  const compiler::View bias = compiler::view_of(dot.builder().module(), addend.id());
  const bool is_row =
      bias.offset == 0 && bias.map == compiler::IndexMap{{product.m, 0}, {product.n, 1}};
  // A product that could be cached should stay so.
  if (!has_open_epilogue(product) || product.has_bias || !is_row ||
      addend.instruction().variability > dot.instruction().variability) {
    return {};
  }
  product.has_bias = true;
  std::vector<ir::ValueId> operands = dot.instruction().operands;
  operands.push_back(bias.base);
  return add_product(gpu, dot.builder(), product, dot.shape(), std::move(operands));
}

Value add_dot_with_relu(Gpu& gpu, Value dot) {
  Product product = product_of(dot);
  if (!has_open_epilogue(product)) return {};
  product.has_relu = true;
  return add_product(gpu, dot.builder(), product, dot.shape(), dot.instruction().operands);
}

}  // namespace rillet::cuda
