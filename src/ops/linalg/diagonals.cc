// Ops on the diagonals of matrices.
#include <algorithm>

#include "ops/support/shape_values.h"
#include "rillet/fills.h"
#include "rillet/math.h"
#include "rillet/reductions.h"

namespace rillet::ops {
namespace {

/// The diagonals from `low` to `high` of a matrix, where the main one is 0 and those above it are
/// positive. Packed, they are rows of equal length, the highest first. A single one has no axis
/// to count it.
struct Band {
  int64_t low = 0;
  int64_t high = 0;
  int64_t rows = kUnknownDim;
  int64_t columns = kUnknownDim;

  int64_t count() const { return high - low + 1; }
  int packed_rank() const { return low == high ? 1 : 2; }
  /// The length of the longest diagonal.
  int64_t length() const {
    if (!is_known(rows) || !is_known(columns)) return kUnknownDim;
    return std::min(rows + std::min<int64_t>(high, 0), columns - std::max<int64_t>(low, 0));
  }
  Shape packed_shape() const { return low == high ? Shape{length()} : Shape{count(), length()}; }
};

Band to_band(const Ints& k) {
  require((k.size() == 1 || k.size() == 2) && k.front() <= k.back(),
          "k must be one diagonal, or the lowest and the highest, got {}", to_string(k));
  return {.low = k.front(), .high = k.back()};
}

/// The band that input `k` names, if it is known. The first versions have only the main diagonal.
std::optional<Band> band_input(const Inference& op, int k) {
  if (k >= op.num_inputs()) return Band();
  require(op.shape(k).rank() <= 1, "k must be a scalar or a vector, got {}", op.type(k));
  const std::optional<Ints> known = op.ints(k);
  return known ? std::optional(to_band(*known)) : std::nullopt;
}

/// The band within the matrices of `shape`. Throws if a diagonal lies outside them.
Band within(Band band, const Shape& shape) {
  band.rows = shape.dim(-2);
  band.columns = shape.dim(-1);
  for (const int64_t k : {band.low, band.high}) {
    const int64_t size = k < 0 ? band.rows : band.columns;
    require(k == 0 || !is_known(size) || std::abs(k) < size,
            "there is no diagonal {} in the shape {}", k, shape);
  }
  return band;
}

Band lowered_band(Lowering& op, int k, const Shape& matrices) {
  return within(k < op.num_inputs() ? to_band(op.ints(k)) : Band(), matrices);
}

Shape batch_of(const Shape& shape, int rank) { return shape.slice(0, shape.rank() - rank); }

ir::Term term(int64_t number) { return static_cast<double>(number); }

ir::Value diagonal_length(const Band& band, ir::Value k) {
  return ir::minimum(ir::minimum(k, 0.0) + term(band.rows),
                     term(band.columns) - ir::maximum(k, 0.0));
}

/// Where diagonal `k` starts in its packed row.
ir::Value start_of(const OpContext& op, const Band& band, ir::Value k) {
  const std::string align = op.has_attr("align") ? op.attr("align").as_string() : "LEFT_LEFT";
  const bool right_above = align.starts_with("RIGHT_");
  const bool right_below = align.ends_with("_RIGHT");
  require(
      align == fmt::format("{}_{}", right_above ? "RIGHT" : "LEFT", right_below ? "RIGHT" : "LEFT"),
      "align must join LEFT or RIGHT to LEFT or RIGHT with '_', got '{}'", align);
  const ir::Value slack = term(band.length()) - diagonal_length(band, k);
  const ir::Value none = k.builder().scalar(k.dtype(), 0);
  return ir::select(k > 0.0, right_above ? slack : none, right_below ? slack : none);
}

/// For each element of a matrix, the number of its diagonal.
ir::Value diagonal_numbers(ir::Builder& builder, int64_t rows, int64_t columns) {
  return builder.iota(DType::int64, {rows, columns}, 1) -
         builder.iota(DType::int64, {rows, columns}, 0);
}

ir::Value set_band(Lowering& op, const Band& band, ir::Value matrices, ir::Value packed) {
  if (matrices.size() == 0) return matrices;
  const ir::Value k = diagonal_numbers(op.builder(), band.rows, band.columns);
  const ir::Value along = op.builder().iota(DType::int64, k.shape(), 0) + ir::minimum(k, 0.0);
  const ir::Value place =
      (term(band.high) - k) * term(band.length()) + start_of(op, band, k) + along;
  const Shape flat = batch_of(matrices.shape(), 2).concat({band.count() * band.length()});
  const ir::Value picked = ir::gather(ir::reshape(packed, flat), place, -1);
  return ir::select((k >= term(band.low)) & (k <= term(band.high)), picked, matrices);
}

ir::Value filler_input(Lowering& op, int input) {
  return input < op.num_inputs() ? op.input(input) : op.builder().scalar(op.dtype(0), 0);
}

void diag_part_shape(Inference& op) {
  const Shape& shape = op.with_min_rank(0, 2);
  if (op.num_inputs() > 2) op.with_rank(2, 0);
  if (const std::optional<Band> band = band_input(op, 1)) {
    op.set_shape(0, batch_of(shape, 2).concat(within(*band, shape).packed_shape()));
  }
}

void lower_diag_part(Lowering& op) {
  const Band band = lowered_band(op, 1, op.shape(0));
  const Shape packed = {band.count(), band.length()};
  const ir::Value k = term(band.high) - op.builder().iota(DType::int64, packed, 0);
  const ir::Value along = op.builder().iota(DType::int64, packed, 1) - start_of(op, band, k);
  const ir::Value place =
      (along - ir::minimum(k, 0.0)) * term(band.columns) + along + ir::maximum(k, 0.0);
  const Shape flat = batch_of(op.shape(0), 2).concat({band.rows * band.columns});
  const ir::Value picked = ir::gather(ir::reshape(op.input(0), flat), place, -1);
  const ir::Value exists = (along >= 0.0) & (along < diagonal_length(band, k));
  op.set_output(0, ir::reshape(ir::select(exists, picked, filler_input(op, 2)), op.output_shape()));
}

void set_diag_shape(Inference& op) {
  const Shape& shape = op.with_min_rank(0, 2);
  op.with_min_rank(1, 1);
  if (const std::optional<Band> band = band_input(op, 2)) {
    const Shape expected = batch_of(shape, 2).concat(within(*band, shape).packed_shape());
    require(expected.is_compatible_with(op.shape(1)),
            "diagonal must have the shape {} to go into {}, got {}", expected, op.type(0),
            op.type(1));
  }
  same_shape(op);
}

void lower_set_diag(Lowering& op) {
  op.set_output(0, set_band(op, lowered_band(op, 2, op.shape(0)), op.input(0), op.input(1)));
}

/// The matrices' size, from the longest diagonal and the sizes asked for, where -1 leaves it open.
Shape matrix_shape(const Band& band, int64_t length, int64_t rows, int64_t columns) {
  if (!is_known(length)) return {std::max(rows, kUnknownDim), std::max(columns, kUnknownDim)};
  const int64_t least_rows = length - std::min<int64_t>(band.high, 0);
  const int64_t least_columns = length + std::max<int64_t>(band.low, 0);
  if (rows == -1 && columns == -1) rows = columns = std::max(least_rows, least_columns);
  if (rows == -1) rows = least_rows;
  if (columns == -1) columns = least_columns;
  require(rows >= least_rows && columns >= least_columns &&
              (rows == least_rows || columns == least_columns),
          "the diagonals need {} rows or {} columns, and no fewer of either, got {} and {}",
          least_rows, least_columns, rows, columns);
  return {rows, columns};
}

void matrix_diag_shape(Inference& op) {
  for (int input = 2; input < op.num_inputs(); ++input) op.with_rank(input, 0);
  const std::optional<Band> band = band_input(op, 1);
  if (!band) return;
  const Shape& packed = op.with_min_rank(0, band->packed_rank());
  require(band->count() == 1 || compatible(packed.dim(-2), band->count()),
          "k names {} diagonals, but diagonal is {}", band->count(), op.type(0));
  const std::optional<int64_t> rows = op.num_inputs() > 1 ? op.integer(2) : -1;
  const std::optional<int64_t> columns = op.num_inputs() > 1 ? op.integer(3) : -1;
  const Shape matrix =
      rows && columns ? matrix_shape(*band, packed.dim(-1), *rows, *columns) : Shape::unknown(2);
  op.set_shape(0, batch_of(packed, band->packed_rank()).concat(matrix));
}

void lower_matrix_diag(Lowering& op) {
  const Shape& shape = op.output_shape();
  Band band = op.num_inputs() > 1 ? to_band(op.ints(1)) : Band();
  band.rows = shape.dim(-2);
  band.columns = shape.dim(-1);
  op.set_output(0, set_band(op, band, ir::broadcast_to(filler_input(op, 4), shape), op.input(0)));
}

/// The band of an op that is being differentiated, as its gradient ops take it.
struct BandArguments {
  BandArguments(const Backprop& op, int k_input)
      : k(k_input < op.num_inputs() ? op.input(k_input) : Tensor::scalar(0)),
        attrs({{"align", op.operation().op().ends_with("V3") ? op.attr("align") : "LEFT_LEFT"}}) {}

  Tensor part(const Tensor& matrices) const {
    return call("MatrixDiagPartV3", {matrices, k, 0}, attrs);
  }
  Tensor set(const Tensor& matrices, const Tensor& packed) const {
    return call("MatrixSetDiagV3", {matrices, packed, k}, attrs);
  }

  Tensor k;
  Attrs attrs;
};

void matrix_diag_gradient(Backprop& op) {
  const BandArguments band(op, 1);
  op.set(0, band.part(op.upstream()));
  if (op.num_inputs() > 4 && op.needs(4)) {
    op.set(4, sum(band.set(op.upstream(), zeros_like(op.input(0)))));
  }
}

void diag_part_gradient(Backprop& op) {
  const BandArguments band(op, 1);
  op.set(0, band.set(zeros_like(op.input(0)), op.upstream()));
  if (op.num_inputs() > 2 && op.needs(2)) {
    op.set(2, sum(op.upstream() * (1 - band.part(ones_like(op.input(0))))));
  }
}

void set_diag_gradient(Backprop& op) {
  const BandArguments band(op, 2);
  if (op.needs(0)) op.set(0, band.set(op.upstream(), zeros_like(op.input(1))));
  if (op.needs(1)) op.set(1, band.part(op.upstream()));
}

void band_part_shape(Inference& op) {
  const Shape& shape = op.with_min_rank(0, 2);
  for (int input = 1; input <= 2; ++input) {
    op.with_rank(input, 0);
    const int64_t size = shape.dim(input - 3);
    const int64_t kept = op.integer(input).value_or(0);
    require(!is_known(size) || kept <= size, "{} = {} is more than the shape {} allows",
            op.input_name(input), kept, shape);
  }
  same_shape(op);
}

void lower_band_part(Lowering& op) {
  const int64_t rows = op.shape(0).dim(-2);
  const int64_t columns = op.shape(0).dim(-1);
  const int64_t lower = op.integer(1) < 0 ? rows : op.integer(1);
  const int64_t upper = op.integer(2) < 0 ? columns : op.integer(2);
  const ir::Value k = diagonal_numbers(op.builder(), rows, columns);
  op.set_output(0, ir::select((k >= term(-lower)) & (k <= term(upper)), op.input(0), 0.0));
}

void lower_diag(Lowering& op) {
  const int64_t size = op.shape(0).num_elements();
  const ir::Value spread = ir::pad(ir::reshape(op.input(0), {size}), 0.0, {{.interior = size}});
  op.set_output(0, ir::reshape(spread, op.output_shape()));
}

void tensor_diag_part_shape(Inference& op) {
  const Shape& shape = op.with_min_rank(0, 2);
  if (!shape.has_rank()) return;
  const int half = shape.rank() / 2;
  op.set_shape(0, merge_shapes(shape.slice(0, half), shape.slice(half, shape.rank()),
                               "the two halves of the input's shape"));
}

void lower_tensor_diag_part(Lowering& op) {
  const int64_t size = op.output_shape().num_elements();
  const ir::Value flat = ir::reshape(op.input(0), {size * size});
  op.set_output(0, ir::reshape(ir::slice(flat, {0}, {size}, {size + 1}), op.output_shape()));
}

/// Registers an op for the main diagonal, its V2 for a band, and its V3 with a choice of alignment.
void register_versions(OpRegistry& registry, OpDef def, const std::string& band_signature) {
  const std::string name = def.name;
  registry.add(def);
  registry.alias("Batch" + name, name);
  def.signature = band_signature;
  def.name = name + "V2";
  def.doc = name + " for a band of diagonals.";
  registry.add(def);
  def.name = name + "V3";
  def.doc = name + " for a band of diagonals, packed to the left or the right.";
  def.attrs = {{"align", "RIGHT_LEFT"}};
  registry.add(def);
}

void register_matrix_diagonals(OpRegistry& registry) {
  register_versions(registry,
                    {.name = "MatrixDiag",
                     .doc = "Matrices with given diagonals.",
                     .signature = "diagonal: T -> output: T",
                     .shape = matrix_diag_shape,
                     .lower = lower_matrix_diag,
                     .gradient = matrix_diag_gradient},
                    "diagonal: T, k: int32, num_rows: int32, num_cols: int32, padding_value: T "
                    "-> output: T");
  register_versions(registry,
                    {.name = "MatrixDiagPart",
                     .doc = "The diagonals of matrices.",
                     .signature = "input: T -> diagonal: T",
                     .shape = diag_part_shape,
                     .lower = lower_diag_part,
                     .gradient = diag_part_gradient},
                    "input: T, k: int32, padding_value: T -> diagonal: T");
  register_versions(registry,
                    {.name = "MatrixSetDiag",
                     .doc = "Matrices with their diagonals replaced.",
                     .signature = "input: T, diagonal: T -> output: T",
                     .shape = set_diag_shape,
                     .lower = lower_set_diag,
                     .gradient = set_diag_gradient},
                    "input: T, diagonal: T, k: int32 -> output: T");
}

void register_diagonal_ops(OpRegistry& registry) {
  register_matrix_diagonals(registry);
  registry.add({.name = "MatrixBandPart",
                .doc = "Zeroes what lies outside a band around the diagonal.",
                .signature = "input: T, num_lower: Tindex, num_upper: Tindex -> band: T "
                             "where Tindex: index",
                .shape = band_part_shape,
                .lower = lower_band_part,
                .gradient = [](Backprop& op) {
                  op.set(0, call("MatrixBandPart", {op.upstream(), op.input(1), op.input(2)}));
                }});
  OpDef old_band_part = get_op("MatrixBandPart");
  old_band_part.name = "BatchMatrixBandPart";
  old_band_part.signature = "input: T, num_lower: int64, num_upper: int64 -> band: T";
  registry.add(std::move(old_band_part));
  registry.add(
      {.name = "Diag",
       .doc = "A tensor of twice the rank, with the input where both halves of an index agree.",
       .signature = "diagonal: T -> output: T where T: number",
       .shape = [](Inference& op) { op.set_shape(0, op.with_min_rank(0, 1).concat(op.shape(0))); },
       .lower = lower_diag,
       .gradient = [](Backprop& op) { op.set(0, call("DiagPart", {op.upstream()})); }});
  registry.add({.name = "DiagPart",
                .doc = "The opposite of Diag.",
                .signature = "input: T -> diagonal: T where T: number",
                .shape = tensor_diag_part_shape,
                .lower = lower_tensor_diag_part,
                .gradient = [](Backprop& op) { op.set(0, call("Diag", {op.upstream()})); }});
}

}  // namespace

extern const OpFamily kDiagonalsFamily = {"Diagonals", register_diagonal_ops};

}  // namespace rillet::ops
