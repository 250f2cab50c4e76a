// Ragged tensors as variant elements, which is how loops carry their rows in tensor lists.
#include "graph/tensor_list.h"
#include "ops/sparse/row_splits.h"
#include "ops/support/host_arrays.h"
#include "rillet/array.h"
#include "rillet/math.h"

namespace rillet::ops {
namespace {

/// A list whose one item is the values, so that gradients add up and are zeroed as those of lists.
struct Ragged : TensorList {
  static constexpr const char* kDescription = "a ragged tensor";

  Ragged() { items.resize(1); }

  Array& values() { return items[0]; }
  const Array& values() const { return items[0]; }
  int64_t rows() const { return splits.empty() ? values().shape()[0] : std::ssize(splits[0]) - 1; }

  std::vector<Ints> splits;
};

/// One row, which has one ragged axis less.
std::shared_ptr<Ragged> ragged_row(const Ragged& whole, int64_t number) {
  auto row = std::make_shared<Ragged>();
  int64_t first = whole.splits[0][number];
  int64_t last = whole.splits[0][number + 1];
  for (size_t level = 1; level < whole.splits.size(); ++level) {
    const Ints& all = whole.splits[level];
    Ints& own = row->splits.emplace_back(all.begin() + first, all.begin() + last + 1);
    first = own.front();
    last = own.back();
    for (int64_t& split : own) split -= first;
  }
  Shape shape = whole.values().shape();
  shape[0] = last - first;
  const int64_t width = shape.slice(1, shape.rank()).num_elements();
  row->values() = whole.values().view(first * width, shape);
  return row;
}

void to_variant_shape(Inference& op) {
  const int values = op.num_inputs() - 1;
  if (!op.attr("batched_input").as_bool()) {
    if (values > 0) ragged_values_shape(op, values);
    return scalar_shape(op);
  }
  require(values > 0, "a batch needs at least one vector of splits");
  ragged_values_shape(op, values);
  op.set_shape(0, {rows_of_splits(op, 0)});
}

void run_to_variant(Execution& op) {
  const auto whole = std::make_shared<Ragged>();
  whole->splits = nested_splits(op, op.num_inputs() - 1);
  whole->values() = op.input(op.num_inputs() - 1).clone();
  const bool is_batch = op.attr("batched_input").as_bool();
  int64_t number = 0;
  for (Handle& element : op.allocate_output(0, op.output_type().shape).mutable_data<Handle>()) {
    element = is_batch ? ragged_row(*whole, number++) : whole;
  }
}

void from_variant_shape(Inference& op) {
  for (int output = 0; output + 1 < op.num_outputs(); ++output) op.set_shape(output, {kUnknownDim});
}

/// The elements as the rows of one ragged tensor, whose own ragged rank is `rank` + 1.
Ragged stacked(const Array& elements, size_t rank, DType dtype) {
  Ragged whole;
  whole.splits.assign(rank + 1, {0});
  std::vector<Array> values;
  for (int64_t i = 0; i < elements.size(); ++i) {
    const auto part = elements.view(i, {}).object<Ragged>();
    const Array& first = values.empty() ? part->values() : values[0];
    require(part->splits.size() == rank && part->values().dtype() == dtype &&
                part->values().rank() > 0 &&
                part->values().shape().slice(1, part->values().rank()) ==
                    first.shape().slice(1, first.rank()),
            "element {} must have the ragged rank {} and {} values like the others, got {} and {}",
            i, rank, dtype, part->splits.size(), part->values().type());
    whole.splits[0].push_back(whole.splits[0].back() + part->rows());
    for (size_t level = 0; level < rank; ++level) {
      Ints& all = whole.splits[level + 1];
      const int64_t start = all.back();
      all.pop_back();
      for (const int64_t split : part->splits[level]) all.push_back(start + split);
    }
    values.push_back(part->values());
  }
  whole.values() = values.empty() ? Array(dtype, {0}) : concat_rows(values);
  return whole;
}

void run_from_variant(Execution& op) {
  const Shape& shape = op.shape(0);
  const int total = op.num_outputs() - 1;
  const int64_t stated = op.attr("input_ragged_rank").as_int();
  const int rank = total - shape.rank();
  require(rank >= 0 && (stated == -1 || stated == rank),
          "output_ragged_rank = {} must be input_ragged_rank = {} plus the rank of {}", total,
          stated, op.type(0));
  const Ragged whole = stacked(op.input(0), rank, op.output_type(total).dtype);
  int output = 0;
  for (int axis = 1; axis < shape.rank(); ++axis)
    set_int_output(op, output++, uniform_splits(shape, axis));
  for (size_t level = shape.rank() == 0 ? 1 : 0; level < whole.splits.size(); ++level) {
    set_int_output(op, output++, whole.splits[level]);
  }
  op.set_output(total, whole.values());
}

void run_to_variant_gradient(Execution& op) {
  const std::span<const Handle> elements = op.input(0).data<Handle>();
  Array& result = op.allocate_output(0, op.input(2).to_ints());
  result = Array::zeros(result.dtype(), result.shape());
  require(result.rank() > 0, "the values must have rows");
  const Ints splits = op.input(0).rank() == 0 ? Ints{0, result.shape()[0]} : op.input(1).to_ints();
  require(splits.size() == elements.size() + 1, "there are {} splits for {} rows", splits.size(),
          elements.size());
  const int64_t width = result.shape().slice(1, result.rank()).num_elements();
  int64_t filled = 0;
  for (size_t i = 0; i < elements.size(); ++i) {
    const auto* part = dynamic_cast<const TensorList*>(elements[i].get());
    if (part == nullptr || part->items.empty() || !part->items[0].defined()) {
      filled = checked_add(filled, checked_multiply(checked_add(splits[i + 1], -splits[i]), width));
    } else {
      require(part->items[0].dtype() == result.dtype(), "row {} is {}, expected {}", i,
              part->items[0].type(), result.dtype());
      copy_elements(part->items[0], 0, result, filled, part->items[0].size());
      filled += part->items[0].size();
    }
  }
}

void to_variant_gradient(Backprop& op) {
  const int last = op.num_inputs() - 1;
  Tensor splits = last == 0 ? Tensor::scalar(int64_t{0}) : op.input(0);
  for (int level = 1; level < last; ++level) splits = gather(op.input(level), splits);
  op.set(last, call("RaggedTensorToVariantGradient",
                    {op.upstream(), splits, runtime_shape(op.input(last))},
                    {{"Tvalues", op.input(last).dtype()}}));
}

void from_variant_gradient(Backprop& op) {
  const int last = op.num_outputs() - 1;
  const Shape& shape = op.input(0).shape();
  const int64_t stated = op.attr("input_ragged_rank").as_int();
  require(shape.has_rank() || stated >= 0, "the gradient needs the rank of the variants");
  const int64_t rank = shape.has_rank() ? shape.rank() : last - stated;
  std::vector<Tensor> parts;
  for (auto level = static_cast<int>(std::max<int64_t>(rank - 1, 0)); level < last; ++level)
    parts.push_back(op.output(level));
  parts.push_back(op.upstream(last));
  const Tensor encoded = call("RaggedTensorToVariant", parts, {{"batched_input", rank > 0}});
  op.set(0, rank > 1 ? reshape(encoded, runtime_shape(op.input(0))) : encoded);
}

void register_variant_ops(OpRegistry& registry) {
  registry.add({.name = "RaggedTensorToVariant",
                .doc = "A ragged tensor, or each of its rows, as a variant.",
                .signature = "rt_nested_splits: RAGGED_RANK*Tsplits, rt_dense_values: Tvalues -> "
                             "encoded_ragged: variant where Tsplits: index",
                .shape = to_variant_shape,
                .run = run_to_variant,
                .gradient = to_variant_gradient});
  registry.add({.name = "RaggedTensorToVariantGradient",
                .doc = "The gradient of RaggedTensorToVariant.",
                .signature =
                    "encoded_ragged_grad: variant, row_splits: Tsplits, dense_values_shape: int32 "
                    "-> dense_values_grad: Tvalues where Tsplits: index, Tvalues: number",
                .shape = [](Inference& op) { op.set_shape(0, op.as_shape(2)); },
                .run = run_to_variant_gradient});
  registry.add({.name = "RaggedTensorFromVariant",
                .doc = "The ragged tensors in variants, stacked.",
                .signature =
                    "encoded_ragged: variant -> output_nested_splits: output_ragged_rank*Tsplits, "
                    "output_dense_values: Tvalues where Tsplits: index",
                .attrs = {{"Tsplits", DType::int64}},
                .shape = from_variant_shape,
                .run = run_from_variant,
                .gradient = from_variant_gradient});
}

}  // namespace

extern const OpFamily kRaggedVariantsFamily = {"Ragged tensors", register_variant_ops};

}  // namespace rillet::ops
