// Ops on ragged tensors: flat values under one vector of row splits for each ragged axis.
#include <algorithm>
#include <cmath>
#include <limits>

#include "core/dispatch.h"
#include "core/memory_budget.h"
#include "ops/array/moved_elements.h"
#include "ops/sparse/row_splits.h"
#include "ops/sparse/sparse_tensor.h"
#include "ops/support/host_arrays.h"
#include "rillet/array.h"

namespace rillet::ops {
namespace {

void ragged_range_shape(Inference& op) {
  int64_t rows = kUnknownDim;
  bool all_scalars = true;
  for (int input = 0; input < 3; ++input) {
    require(op.shape(input).rank() <= 1, "{} must be a scalar or a vector, got {}",
            op.input_name(input), op.type(input));
    if (op.shape(input).rank() == 0) continue;
    all_scalars = false;
    rows = merge_dims(rows, op.shape(input).dim(0), "the lengths of starts, limits and deltas");
  }
  op.set_shape(0, {all_scalars ? 2 : add_dims(rows, 1)});
  op.set_shape(1, {kUnknownDim});
}

template <class T>
int64_t ragged_range_length(T start, T limit, T delta) {
  require(delta != 0, "deltas must not be zero");
  if (delta > 0 ? limit <= start : limit >= start) return 0;
  // A long double holds the difference of any two int64 exactly.
  using Wide = std::conditional_t<std::is_integral_v<T>, long double, T>;
  const Wide length = std::ceil((static_cast<Wide>(limit) - start) / delta);
  require(length < 0x1p62, "the range from {} to {} by {} is too long", start, limit, delta);
  return static_cast<int64_t>(length);
}

template <class T>
void run_typed_range(Execution& op) {
  const auto argument = [&](int input, int64_t row) {
    return op.input(input).data<T>()[op.shape(input).rank() == 0 ? 0 : row];
  };
  Ints splits = {0};
  for (int64_t row = 0; row + 1 < op.output_type(0).shape[0]; ++row) {
    splits.push_back(checked_add(
        splits.back(), ragged_range_length(argument(0, row), argument(1, row), argument(2, row))));
  }
  require(op.output_type(0).dtype == DType::int64 ||
              splits.back() <= std::numeric_limits<int32_t>::max(),
          "{} values are too many for int32 splits", splits.back());
  const std::span<T> values = op.allocate_output(1, {splits.back()}).mutable_data<T>();
  for (int64_t row = 0; row + 1 < std::ssize(splits); ++row) {
    for (int64_t i = splits[row]; i < splits[row + 1]; ++i) {
      values[i] = i == splits[row] ? argument(0, row) : values[i - 1] + argument(2, row);
    }
  }
  set_int_output(op, 0, splits);
}

void to_sparse_shape(Inference& op) {
  const int ragged = op.num_inputs() - 1;
  require(ragged > 0, "a ragged tensor needs at least one vector of splits");
  const Shape& values = ragged_values_shape(op, ragged);
  set_sparse_shapes(op, {values.num_elements(), add_dims(values.rank(), ragged)});
}

/// Gives each position as many children as its row has, and returns the most that any has.
int64_t descend_to_children(Positions& positions,
                            const std::function<int64_t(int64_t)>& length_of) {
  Positions children(0, positions.rank + 1, {});
  int64_t longest = 0;
  for (int64_t row = 0; row < positions.count; ++row) {
    const int64_t length = length_of(row);
    require_room(children.count + length, children.rank * sizeof(int64_t));
    for (int64_t i = 0; i < length; ++i) {
      children.coordinates.insert(children.coordinates.end(), positions[row].begin(),
                                  positions[row].end());
      children.coordinates.push_back(i);
    }
    children.count += length;
    longest = std::max(longest, length);
  }
  positions = std::move(children);
  return longest;
}

void run_to_sparse(Execution& op) {
  const Array& values = op.input(op.num_inputs() - 1);
  const std::vector<Ints> nested = nested_splits(op, op.num_inputs() - 1);
  Positions positions(1, 0, {});
  Ints shape = {
      descend_to_children(positions, [&](int64_t /*row*/) { return std::ssize(nested[0]) - 1; })};
  for (const Ints& splits : nested) {
    shape.push_back(
        descend_to_children(positions, [&](int64_t row) { return splits[row + 1] - splits[row]; }));
  }
  for (const int64_t size : values.shape().slice(1, values.rank())) {
    descend_to_children(positions, [&](int64_t /*row*/) { return values.size() == 0 ? 0 : size; });
    shape.push_back(size);
  }
  set_sparse_output(op, {positions, values.reshaped({values.size()}), shape});
}

void to_sparse_gradient(Backprop& op) {
  const int values = op.num_inputs() - 1;
  op.set(values, reshape(op.upstream(1), runtime_shape(op.input(values))));
}

void ragged_gather_shape(Inference& op) {
  const int ragged = op.num_inputs() - 2;
  require(ragged > 0, "a ragged tensor needs at least one vector of splits");
  const Shape& values = ragged_values_shape(op, ragged);
  const Shape& indices = op.with_min_rank(ragged + 1, 1);
  require(!indices.has_rank() || op.num_outputs() == indices.rank() + ragged,
          "OUTPUT_RAGGED_RANK must be {}, got {}", indices.rank() + ragged - 1,
          op.num_outputs() - 1);
  for (int i = 0; i + 1 < op.num_outputs(); ++i) op.set_shape(i, {kUnknownDim});
  op.set_shape(op.num_outputs() - 1, Shape{kUnknownDim}.concat(values.slice(1, values.rank())));
}

void run_ragged_gather(Execution& op) {
  const int ragged = op.num_inputs() - 2;
  const Shape& indices = op.shape(ragged + 1);
  int output = 0;
  for (int axis = 1; axis < indices.rank(); ++axis) {
    set_int_output(op, output++, uniform_splits(indices, axis));
  }
  Ints rows = Positions(indices.num_elements(), 1, op.input(ragged + 1).to_ints())
                  .offsets({op.shape(0)[0] - 1});
  for (const Ints& splits : nested_splits(op, ragged)) {
    Ints picked_splits = {0};
    Ints children;
    for (const int64_t row : rows) {
      require_room(std::ssize(children) + splits[row + 1] - splits[row], sizeof(int64_t));
      for (int64_t child = splits[row]; child < splits[row + 1]; ++child) children.push_back(child);
      picked_splits.push_back(std::ssize(children));
    }
    set_int_output(op, output++, picked_splits);
    rows = std::move(children);
  }
  op.set_output(output, take_rows(op.input(ragged), rows));
}

// RaggedTensorToTensor takes a shape, the values, a default, and then the partitions.
constexpr int kFirstPartition = 3;

bool states_first_dim(const OpContext& op) {
  const std::vector<std::string>& kinds = op.attr("row_partition_types").as_strings();
  require(std::ssize(kinds) == op.num_inputs() - kFirstPartition && !kinds.empty(),
          "row_partition_types must name each of {} partitions", op.num_inputs() - kFirstPartition);
  return kinds[0] == "FIRST_DIM_SIZE";
}

void to_tensor_shape(Inference& op) {
  const int ragged = op.num_inputs() - kFirstPartition - (states_first_dim(op) ? 1 : 0);
  const Shape& values = op.with_min_rank(1, 1);
  Shape shape = Shape::unknown(ragged + 1).concat(values.slice(1, values.rank()));
  const std::optional<PartialInts> asked =
      op.shape(0).rank() == 1 ? op.partial_ints(0) : std::nullopt;
  if (asked) {
    Shape wanted = Shape::unknown(std::ssize(*asked));
    for (int axis = 0; axis < wanted.rank(); ++axis) {
      wanted[axis] = (*asked)[axis].value_or(kUnknownDim);
      require(wanted[axis] >= -1, "a size in shape must be -1 or more, got {}", wanted[axis]);
    }
    shape = merge_shapes(shape, wanted, "the shape asked for and that of the ragged tensor");
  }
  op.set_shape(0, shape);
}

/// For each child of a ragged axis its row and its place in that, and the number of rows.
struct Partition {
  Ints rows;
  Ints places;
  int64_t row_count = 0;
  int64_t longest = 0;
};

Partition partition_of(const Array& tensor, const std::string& kind, int64_t row_count,
                       int64_t children) {
  require(tensor.rank() == 1, "a row partition must be a vector, got {}", tensor.type());
  require_room(children, 2 * sizeof(int64_t));
  Partition partition = {.row_count = row_count};
  if (kind == "ROW_SPLITS") {
    const Ints splits = checked_splits(tensor, children);
    partition.row_count = std::ssize(splits) - 1;
    for (int64_t row = 0; row < partition.row_count; ++row)
      partition.rows.resize(splits[row + 1], row);
  } else {
    require(kind == "VALUE_ROWIDS" && row_count >= 0,
            "cannot use a partition of the type '{}' here", kind);
    partition.rows = tensor.to_ints();
    require(tensor.size() == children && count_sorted_segments(partition.rows) <= row_count,
            "value_rowids must give each of {} values a row below {}", children, row_count);
  }
  for (size_t i = 0; i < partition.rows.size(); ++i) {
    const bool follows = i > 0 && partition.rows[i] == partition.rows[i - 1];
    partition.places.push_back(follows ? partition.places.back() + 1 : 0);
    partition.longest = std::max(partition.longest, partition.places.back() + 1);
  }
  return partition;
}

/// How many rows a partition gives to the next one.
int64_t children_of(const Array& tensor, const std::string& kind) {
  if (kind == "VALUE_ROWIDS") return tensor.size();
  return tensor.size() == 0 ? -1 : tensor.to_ints().back();
}

std::vector<Partition> partitions_of(const Execution& op) {
  const std::vector<std::string>& kinds = op.attr("row_partition_types").as_strings();
  const int first = states_first_dim(op) ? 1 : 0;
  require(first < std::ssize(kinds), "a ragged tensor needs at least one row partition");
  // From the inside out: the rows of one partition are the children of the one before it.
  std::vector<Partition> partitions(kinds.size() - first);
  int64_t children = op.shape(1)[0];
  for (int i = static_cast<int>(kinds.size()) - 1; i >= first; --i) {
    int64_t rows = -1;
    if (kinds[i] == "VALUE_ROWIDS" && i > 0)
      rows = children_of(op.input(kFirstPartition + i - 1), kinds[i - 1]);
    partitions[i - first] = partition_of(op.input(kFirstPartition + i), kinds[i], rows, children);
    children = partitions[i - first].row_count;
  }
  return partitions;
}

/// `value` broadcast to `shape` by NumPy's rules.
Array broadcast_array(const Array& value, const Shape& shape) {
  require(broadcast_shapes(value.shape(), shape) == shape,
          "cannot broadcast default_value {} to {}", value.type(), shape);
  const Shape from = Shape(Ints(shape.rank() - value.rank(), 1)).concat(value.shape());
  const Ints strides = row_major_strides(shape);
  Array result(value.dtype(), shape);
  for (int64_t i = 0; i < result.size(); ++i) {
    int64_t source = 0;
    for (int axis = 0; axis < shape.rank(); ++axis)
      source = source * from[axis] + i / strides[axis] % from[axis];
    copy_elements(value, source, result, i, 1);
  }
  return result;
}

void run_to_tensor(Execution& op) {
  const std::vector<Partition> partitions = partitions_of(op);
  Shape shape = op.output_type().shape;
  if (!is_known(shape[0])) shape[0] = partitions[0].row_count;
  for (int axis = 1; axis <= std::ssize(partitions); ++axis) {
    if (!is_known(shape[axis])) shape[axis] = partitions[axis - 1].longest;
  }
  const Array filler = broadcast_array(op.input(2), op.shape(1).slice(1, op.shape(1).rank()));
  Array& dense = op.allocate_output(0, shape);
  fill_with(filler, dense);
  if (dense.size() == 0) return;
  Ints offsets;  // Of each child so far, among the axes so far. One that is cut off has -1.
  for (int axis = 1; axis <= std::ssize(partitions); ++axis) {
    const Partition& partition = partitions[axis - 1];
    Ints finer;
    for (size_t i = 0; i < partition.rows.size(); ++i) {
      const int64_t row = partition.rows[i];
      const int64_t parent = axis > 1 ? offsets[row] : row < shape[0] ? row : -1;
      const bool fits = parent >= 0 && partition.places[i] < shape[axis];
      finer.push_back(fits ? parent * shape[axis] + partition.places[i] : -1);
    }
    offsets = std::move(finer);
  }
  for (int64_t i = 0; i < std::ssize(offsets); ++i) {
    if (offsets[i] < 0) continue;
    copy_elements(op.input(1), i * filler.size(), dense, offsets[i] * filler.size(), filler.size());
  }
}

void register_ragged_ops(OpRegistry& registry) {
  registry.add({.name = "RaggedRange",
                .doc = "One range of numbers in each row.",
                .signature = "starts: T, limits: T, deltas: T -> rt_nested_splits: Tsplits, "
                             "rt_dense_values: T where T: float32|float64|index, Tsplits: index",
                .attrs = {{"Tsplits", DType::int64}},
                .shape = ragged_range_shape,
                .run =
                    [](Execution& op) {
                      dispatch(kFloatTypes | kIndexTypes, op.dtype(0),
                               [&]<class T>() { run_typed_range<T>(op); });
                    },
                .gradient = no_gradient});
  registry.add({.name = "RaggedTensorToSparse",
                .doc = "A ragged tensor as a sparse one.",
                .signature = "rt_nested_splits: RAGGED_RANK*Tsplits, rt_dense_values: T -> "
                             "sparse_indices: int64, sparse_values: T, sparse_dense_shape: int64 "
                             "where Tsplits: index",
                .shape = to_sparse_shape,
                .run = run_to_sparse,
                .gradient = to_sparse_gradient});
  registry.add({.name = "RaggedTensorToTensor",
                .doc = "A ragged tensor as a dense one, with its rows padded or cut.",
                .signature = "shape: Tshape, values: T, default_value: T, "
                             "row_partition_tensors: num_row_partition_tensors*Tindex -> result: T "
                             "where Tshape: index, Tindex: index",
                .shape = to_tensor_shape,
                .run = run_to_tensor,
                .gradient = [](Backprop& op) { moved_elements_gradient(op, {1, 2}, {0}); }});
  registry.add({.name = "RaggedGather",
                .doc = "Picks rows of a ragged tensor.",
                .signature = "params_nested_splits: PARAMS_RAGGED_RANK*Tsplits, "
                             "params_dense_values: Tvalues, indices: Tindices -> "
                             "output_nested_splits: OUTPUT_RAGGED_RANK*Tsplits, "
                             "output_dense_values: Tvalues where Tindices: index, Tsplits: index",
                .shape = ragged_gather_shape,
                .run = run_ragged_gather,
                .gradient = [](Backprop& op) {
                  moved_elements_gradient(op, {op.num_inputs() - 2}, {op.num_outputs() - 1});
                }});
}

}  // namespace

extern const OpFamily kRaggedFamily = {"Ragged tensors", register_ragged_ops};

}  // namespace rillet::ops
