// Ops that rearrange the entries of sparse tensors without computing on their values.
#include <algorithm>
#include <numeric>

#include "core/memory_budget.h"
#include "ops/array/moved_elements.h"
#include "ops/sparse/sparse_tensor.h"
#include "ops/support/host_arrays.h"
#include "rillet/array.h"
#include "rillet/fills.h"

namespace rillet::ops {
namespace {

void to_dense_shape(Inference& op) {
  const Shape& indices = op.shape(0);
  require(indices.rank() <= 2, "sparse_indices must have rank 2 or less, got {}", op.type(0));
  const int64_t rank = op.with_rank(1, 1)[0];
  op.with_rank(3, 0);
  op.set_shape(0, op.as_shape(1));
  if (!indices.has_rank()) return;
  const Shape matrix = indices.concat({1, 1});
  merge_dims(matrix[1], rank, "the lengths of an index and of the shape");
  require(op.shape(2).rank() == 0 || op.shape(2).is_compatible_with({matrix[0]}),
          "sparse_values must be a scalar or have the shape {}, got {}", Shape{matrix[0]},
          op.type(2));
}

void run_to_dense(Execution& op) {
  const Positions positions(op.input(0).reshaped(op.shape(0).concat({1, 1}).slice(0, 2)));
  const Ints offsets = positions.offsets(op.input(1).to_ints());
  if (op.attr("validate_indices").as_bool()) positions.check_order();
  Array& dense = op.allocate_output(0, op.output_type().shape);
  fill_with(op.input(3), dense);
  for (int64_t i = 0; i < positions.count; ++i) {
    copy_elements(op.input(2), op.shape(2).rank() == 0 ? 0 : i, dense, offsets[i], 1);
  }
}

void sparse_reshape_shape(Inference& op) {
  const Shape indices = op.with_rank(0, 2);
  merge_dims(indices[1], op.with_rank(1, 1)[0], "the lengths of an index and of the shape");
  op.set_shape(0, {indices[0], op.with_rank(2, 1)[0]});
  op.set_shape(1, op.with_rank(2, 1));
}

/// `shape` with its -1, if it has one, worked out so that it holds `size` elements.
Ints completed_shape(Ints shape, int64_t size) {
  const std::string given = to_string(shape);
  const auto missing = std::find(shape.begin(), shape.end(), -1);
  if (missing != shape.end()) *missing = 1;
  require(std::all_of(shape.begin(), shape.end(), [](int64_t dim) { return dim >= 0; }),
          "the new shape may have one -1 and no other negative size, got {}", given);
  if (missing != shape.end()) {
    const int64_t rest = Shape(shape).num_elements();
    require(rest > 0, "the -1 in {} cannot be worked out beside a zero", given);
    *missing = size / rest;
  }
  require(Shape(shape).num_elements() == size, "cannot reshape {} elements to {}", size, given);
  return shape;
}

void reshape_positions(std::span<const Array> operands, std::span<Array> results) {
  const Ints old_shape = operands[1].to_ints();
  require(Shape(old_shape).is_fully_known(), "a shape cannot be negative, got {}",
          to_string(old_shape));
  const Ints shape = completed_shape(operands[2].to_ints(), Shape(old_shape).num_elements());
  set_ints(results[1], shape);
  int64_t* position = results[0].mutable_data<int64_t>().data();
  for (int64_t offset : Positions(operands[0]).offsets(old_shape)) {
    for (size_t axis = shape.size(); axis-- > 0; offset /= shape[axis]) {
      position[axis] = offset % shape[axis];
    }
    position += shape.size();
  }
}

void sparse_concat_shape(Inference& op) {
  const int parts = op.num_inputs() / 3;
  SparseSizes total = {.count = 0};
  for (int part = 0; part < parts; ++part) {
    const SparseSizes sizes = sparse_sizes(op, part, parts);
    total = {add_dims(total.count, sizes.count), merge_dims(total.rank, sizes.rank, "the ranks")};
  }
  set_sparse_shapes(op, total);
}

void run_sparse_concat(Execution& op) {
  const int parts = op.num_inputs() / 3;
  SparseTensor joined = sparse_input(op, 0, parts);
  const int axis = normalize_axis(op.attr("concat_dim").as_int(), joined.positions.rank);
  std::vector<Array> values = {joined.values};
  for (int i = 1; i < parts; ++i) {
    SparseTensor part = sparse_input(op, i, parts);
    const int64_t start = std::exchange(joined.shape[axis], part.shape[axis]);
    require(part.shape == joined.shape, "shapes may differ only along axis {}, got {} and {}", axis,
            to_string(op.input(2 * parts).to_ints()), to_string(part.shape));
    joined.shape[axis] = checked_add(start, part.shape[axis]);
    for (int64_t row = 0; row < part.positions.count; ++row) {
      part.positions.coordinates[row * part.positions.rank + axis] += start;
    }
    joined.positions.append(part.positions);
    values.push_back(part.values);
  }
  joined.values = concat_rows(values);
  set_sparse_output(op, joined.sorted());
}

/// The numbers from `first` on, `count` of them.
std::vector<int> run_of(int first, int count) {
  std::vector<int> numbers(count);
  std::iota(numbers.begin(), numbers.end(), first);
  return numbers;
}

/// The entries within a block, which is clamped to the shape, relative to its corner.
SparseTensor block_of(const SparseTensor& tensor, const Ints& start, Ints size) {
  for (size_t axis = 0; axis < size.size(); ++axis) {
    require(start[axis] >= 0 && size[axis] >= 0, "start and size cannot be negative, got {} and {}",
            start[axis], size[axis]);
    size[axis] = std::clamp<int64_t>(tensor.shape[axis] - start[axis], 0, size[axis]);
  }
  Ints inside;
  for (int64_t row = 0; row < tensor.positions.count; ++row) {
    bool is_inside = true;
    for (size_t axis = 0; axis < size.size(); ++axis) {
      const int64_t index = tensor.positions[row][axis] - start[axis];
      is_inside = is_inside && index >= 0 && index < size[axis];
    }
    if (is_inside) inside.push_back(row);
  }
  SparseTensor block = tensor.entries(inside);
  Ints& coordinates = block.positions.coordinates;
  for (size_t i = 0; i < coordinates.size(); ++i) coordinates[i] -= start[i % start.size()];
  block.shape = std::move(size);
  return block;
}

void sparse_slice_shape(Inference& op) {
  int64_t rank = sparse_sizes(op, 0).rank;
  for (const int input : {3, 4}) {
    rank = merge_dims(rank, op.with_rank(input, 1)[0], "the lengths of shape, start and size");
  }
  set_sparse_shapes(op, {.rank = rank});
}

void run_slice(Execution& op) {
  set_sparse_output(op,
                    block_of(sparse_input(op, 0), op.input(3).to_ints(), op.input(4).to_ints()));
}

void sparse_split_shape(Inference& op) {
  op.with_rank(0, 0);
  const int parts = op.num_outputs() / 3;
  const int64_t rank = sparse_sizes(op, 1).rank;
  for (int part = 0; part < parts; ++part) set_sparse_shapes(op, {.rank = rank}, part, parts);
}

void run_sparse_split(Execution& op) {
  const SparseTensor tensor = sparse_input(op, 1);
  const int axis = normalize_axis(op.input(0).to_int(), tensor.positions.rank);
  const int parts = op.num_outputs() / 3;
  const int64_t dim = tensor.shape[axis];
  require(parts > 0 && parts <= dim, "cannot split an axis of size {} into {} parts", dim, parts);
  Ints start(tensor.shape.size());
  Ints size = tensor.shape;
  for (int part = 0; part < parts; ++part) {
    size[axis] = dim / parts + (part < dim % parts ? 1 : 0);
    set_sparse_output(op, block_of(tensor, start, size), part, parts);
    start[axis] += size[axis];
  }
}

// SparseFillEmptyRows, and RaggedFillEmptyRows, whose entries have only a row for a position.

bool is_ragged(const OpContext& op) { return op.node().op.starts_with("Ragged"); }

void fill_rows_shape(Inference& op) {
  op.with_rank(3, 0);
  op.set_shape(1, {kUnknownDim});
  op.set_shape(2, {kUnknownDim});
  if (is_ragged(op)) {
    op.with_rank(2, 0);
    op.set_shape(0, {kUnknownDim});
    op.set_shape(3, merge_shapes(op.with_rank(0, 1), op.shape(1), "the shapes of rows and values"));
    return;
  }
  const SparseSizes sizes = sparse_sizes(op, 0);
  require(sizes.rank != 0, "dense_shape must not be empty");
  op.set_shape(0, {kUnknownDim, sizes.rank});
  op.set_shape(3, {sizes.count});
}

void run_fill_rows(Execution& op) {
  Positions positions(op.input(0).reshaped(op.shape(0).concat({1}).slice(0, 2)));
  const int64_t count = positions.count;
  const int64_t rows = op.input(2).to_ints()[0];
  require(rows >= 0, "the number of rows cannot be negative, got {}", rows);
  require_room(rows, positions.rank * sizeof(int64_t));
  const Ints present = positions.columns({0}).offsets({rows});
  const std::span<bool> is_empty = op.allocate_output(2, {rows}).mutable_data<bool>();
  std::fill(is_empty.begin(), is_empty.end(), true);
  for (const int64_t row : present) is_empty[row] = false;
  for (int64_t row = 0; row < rows; ++row) {
    if (!is_empty[row]) continue;
    Positions added(1, positions.rank, Ints(positions.rank));
    added.coordinates[0] = row;
    positions.append(added);
  }
  Ints order = Groups(positions.columns({0})).order;
  const Array sorted = positions.rows(order).to_array();
  op.set_output(0, is_ragged(op) ? sorted.reshaped({positions.count}) : sorted);
  Ints places(count);
  for (int64_t place = 0; place < std::ssize(order); ++place) {
    if (order[place] < count) places[order[place]] = place;
    order[place] = std::min(order[place], count);  // The default follows the values.
  }
  op.set_output(1, take_rows(concat_rows({op.input(1), op.input(3).reshaped({1})}), order));
  set_int_output(op, 3, places);
}

void fill_rows_gradient(Backprop& op) {
  const Operation parts = operation("SparseFillEmptyRowsGrad", {op.output(3), op.upstream(1)});
  op.set(1, parts.output(0));
  op.set(3, parts.output(1));
}

void fill_rows_grad_shape(Inference& op) {
  op.with_rank(1, 1);
  op.set_shape(0, op.with_rank(0, 1));
  op.set_shape(1, {});
}

void lower_fill_rows_grad(Lowering& op) {
  const ir::Value places = op.input(0);
  ir::check_indices(places, op.shape(1)[0], "reverse_index_map");
  op.set_output(0, ir::gather(op.input(1), places));
  const ir::Value zeros = op.builder().fill(op.dtype(1), places.shape(), 0);
  const ir::Value rest = ir::scatter(ir::ScalarOp::select, op.input(1), places, zeros);
  op.set_output(1, ir::reduce(ir::ScalarOp::add, rest, {0}));
}

void fill_rows_grad_gradient(Backprop& op) {
  const Tensor defaults = alphas_like(op.input(1), op.upstream(1));
  op.set(1, scatter_nd_update(defaults, expand_dims(op.input(0), 1), op.upstream(0)));
}

void register_row_filling(OpRegistry& registry) {
  const auto add = [&](const char* name, const std::string& inputs, const std::string& positions) {
    registry.add({.name = name,
                  .doc = "Gives each empty row one entry with a default value.",
                  .signature = inputs + ", default_value: T -> " + positions +
                               ": int64, output_values: T, empty_row_indicator: bool, "
                               "reverse_index_map: int64",
                  .shape = fill_rows_shape,
                  .run = run_fill_rows,
                  .gradient = fill_rows_gradient});
  };
  add("SparseFillEmptyRows", "indices: int64, values: T, dense_shape: int64", "output_indices");
  add("RaggedFillEmptyRows", "value_rowids: int64, values: T, nrows: int64", "output_value_rowids");
  registry.add({.name = "SparseFillEmptyRowsGrad",
                .doc = "The gradient of SparseFillEmptyRows.",
                .signature = "reverse_index_map: int64, grad_values: T -> d_values: T, "
                             "d_default_value: T where T: number",
                .shape = fill_rows_grad_shape,
                .lower = lower_fill_rows_grad,
                .gradient = fill_rows_grad_gradient});
  registry.alias("RaggedFillEmptyRowsGrad", "SparseFillEmptyRowsGrad");
}

void register_cuts(OpRegistry& registry) {
  const std::string result = " -> output_indices: int64, output_values: T, output_shape: int64";
  registry.add({.name = "SparseConcat",
                .doc = "Joins sparse tensors along an axis.",
                .signature = "indices: N*int64, values: N*T, shapes: N*int64" + result,
                .shape = sparse_concat_shape,
                .run = run_sparse_concat,
                .gradient = [](Backprop& op) {
                  moved_elements_gradient(op, run_of(op.num_inputs() / 3, op.num_inputs() / 3),
                                          {1});
                }});
  registry.add(
      {.name = "SparseSlice",
       .doc = "A block of a sparse tensor.",
       .signature = "indices: int64, values: T, shape: int64, start: int64, size: int64" + result,
       .shape = sparse_slice_shape,
       .run = run_slice,
       .gradient = [](Backprop& op) { moved_elements_gradient(op, {1}, {1}); }});
  registry.add({.name = "SparseSplit",
                .doc = "Cuts a sparse tensor into parts of nearly equal size.",
                .signature = "split_dim: int64, indices: int64, values: T, shape: int64 -> "
                             "output_indices: num_split*int64, output_values: num_split*T, "
                             "output_shape: num_split*int64",
                .shape = sparse_split_shape,
                .run = run_sparse_split,
                .gradient = [](Backprop& op) {
                  moved_elements_gradient(op, {2},
                                          run_of(op.num_outputs() / 3, op.num_outputs() / 3));
                }});
}

void register_sparse_layout_ops(OpRegistry& registry) {
  register_row_filling(registry);
  register_cuts(registry);
  registry.add({.name = "SparseToDense",
                .doc = "A dense tensor with given entries, and a default elsewhere.",
                .signature = "sparse_indices: Tindices, output_shape: Tindices, sparse_values: T, "
                             "default_value: T -> dense: T where Tindices: index",
                .attrs = {{"validate_indices", true}},
                .shape = to_dense_shape,
                .run = run_to_dense,
                .gradient = [](Backprop& op) { moved_elements_gradient(op, {2, 3}, {0}); }});
  registry.add({.name = "SparseReshape",
                .doc = "The positions of the same entries under another shape.",
                .signature = "input_indices: int64, input_shape: int64, new_shape: int64 -> "
                             "output_indices: int64, output_shape: int64",
                .shape = sparse_reshape_shape,
                .lower = [](Lowering& op) { lower_to_host_call(op, reshape_positions); }});
  registry.add({.name = "SparseReorder",
                .doc = "Sorts the entries into row-major order.",
                .signature = "input_indices: int64, input_values: T, input_shape: int64 -> "
                             "output_indices: int64, output_values: T",
                .shape = [](Inference& op) { set_sparse_shapes(op, sparse_sizes(op, 0)); },
                .run = [](Execution& op) { set_sparse_output(op, sparse_input(op, 0).sorted()); },
                .gradient = [](Backprop& op) { moved_elements_gradient(op, {1}, {1}); }});
}

}  // namespace

extern const OpFamily kSparseLayoutFamily = {"Sparse layout", register_sparse_layout_ops};

}  // namespace rillet::ops
