// Sparse tensors as three strings or variants each, which is how loops and datasets carry them.
#include <array>

#include "formats/tensorflow/tensor_proto.h"
#include "graph/tensor_list.h"
#include "ops/sparse/sparse_tensor.h"
#include "ops/support/host_arrays.h"

namespace rillet::ops {
namespace {

constexpr int64_t kParts = 3;

void pack(const SparseTensor& tensor, Array& packed, int64_t row) {
  int64_t place = row * kParts;
  for (const Array& part :
       {tensor.positions.to_array(), tensor.values, Array::from_ints(DType::int64, tensor.shape)}) {
    const Array element = packed.dtype() == DType::string
                              ? Array::scalar(formats::serialize_tensor(part))
                              : to_variant(TensorList({}, {part}));
    copy_elements(element, 0, packed, place++, 1);
  }
}

Array unpacked_part(const Array& element) {
  if (element.dtype() == DType::string) return formats::parse_tensor(element.item<std::string>());
  const std::vector<Array>& items = list_in(element).items;
  require(items.size() == 1 && items[0].defined(), "the variant must hold one tensor");
  return items[0];
}

SparseTensor unpacked(const Array& packed, int64_t row, DType dtype) {
  const auto part = [&](int number) {
    return unpacked_part(packed.view(row * kParts + number, {}));
  };
  const Array indices = part(0);
  const Array values = part(1);
  const Array shape = part(2);
  require(indices.rank() == 2 && indices.dtype() == DType::int64 &&
              values.type() == Type{dtype, {indices.shape()[0]}} &&
              shape.type() == Type{DType::int64, {indices.shape()[1]}},
          "element {} is no sparse tensor of {}: its parts are {}, {} and {}", row, dtype,
          indices.type(), values.type(), shape.type());
  return {Positions(indices), values, shape.to_ints()};
}

void run_serialize_many(Execution& op) {
  const SparseTensor whole = sparse_input(op, 0);
  require(whole.shape.size() > 1, "the sparse tensor must have at least two axes, got {}",
          to_string(whole.shape));
  Array& packed = op.allocate_output(0, {whole.shape[0], kParts});
  std::vector<Ints> entries(whole.shape[0]);
  for (int64_t entry = 0; entry < whole.positions.count; ++entry)
    entries[whole.positions[entry][0]].push_back(entry);
  Ints later_axes;
  for (int axis = 1; axis < whole.positions.rank; ++axis) later_axes.push_back(axis);
  for (int64_t row = 0; row < whole.shape[0]; ++row) {
    const SparseTensor part = whole.entries(entries[row]);
    pack({part.positions.columns(later_axes),
          part.values,
          {whole.shape.begin() + 1, whole.shape.end()}},
         packed, row);
  }
}

void run_deserialize(Execution& op) {
  const Array& packed = op.input(0);
  require(packed.rank() > 0 && packed.shape()[packed.rank() - 1] == kParts && packed.size() > 0,
          "the input must have rows of 3 elements, got {}", packed.type());
  const Shape batch = packed.shape().slice(0, packed.rank() - 1);
  const Ints strides = row_major_strides(batch);
  Ints coordinates;
  Ints largest;
  std::vector<Array> values;
  for (int64_t row = 0; row < batch.num_elements(); ++row) {
    const SparseTensor part = unpacked(packed, row, op.output_type(1).dtype);
    if (row == 0) largest = part.shape;
    require(part.shape.size() == largest.size(),
            "the sparse tensors must have one rank, got {} and {}", largest.size(),
            part.shape.size());
    for (size_t axis = 0; axis < largest.size(); ++axis)
      largest[axis] = std::max(largest[axis], part.shape[axis]);
    for (int64_t entry = 0; entry < part.positions.count; ++entry) {
      for (int axis = 0; axis < batch.rank(); ++axis)
        coordinates.push_back(row / strides[axis] % batch[axis]);
      std::ranges::copy(part.positions[entry], std::back_inserter(coordinates));
    }
    values.push_back(part.values);
  }
  Ints shape = batch.to_vector();
  shape.insert(shape.end(), largest.begin(), largest.end());
  const Array all = concat_rows(values);
  set_sparse_output(
      op,
      {Positions(all.size(), static_cast<int>(shape.size()), std::move(coordinates)), all, shape});
}

void register_sparse_serialization(OpRegistry& ops) {
  const std::string serializing =
      "sparse_indices: int64, sparse_values: T, sparse_shape: int64 -> serialized_sparse: out_type "
      "where out_type: string|variant";
  const std::string parts = " -> sparse_indices: int64, sparse_values: dtype, sparse_shape: int64";
  const auto parts_shape = [](Inference& op) { set_sparse_shapes(op, {}); };
  ops.add(
      {.name = "SerializeSparse",
       .doc = "A sparse tensor as three strings or variants.",
       .signature = serializing,
       .attrs = {{"out_type", DType::string}},
       .shape =
           [](Inference& op) {
             sparse_sizes(op, 0);
             op.set_shape(0, {kParts});
           },
       .run =
           [](Execution& op) { pack(sparse_input(op, 0), op.allocate_output(0, {kParts}), 0); }});
  ops.add({.name = "SerializeManySparse",
           .doc = "Each row of a sparse tensor as three strings or variants.",
           .signature = serializing,
           .attrs = {{"out_type", DType::string}},
           .shape =
               [](Inference& op) {
                 sparse_sizes(op, 0);
                 op.set_shape(0, {kUnknownDim, kParts});
               },
           .run = run_serialize_many});
  ops.add(
      {.name = "DeserializeSparse",
       .doc = "Serialised sparse tensors, stacked.",
       .signature = "serialized_sparse: Tserialized" + parts + " where Tserialized: string|variant",
       .shape = parts_shape,
       .run = run_deserialize});
  ops.add({.name = "DeserializeManySparse",
           .doc = "A vector of serialised sparse tensors, stacked.",
           .signature = "serialized_sparse: string" + parts,
           .shape =
               [](Inference& op) {
                 op.with_rank(0, 2);
                 set_sparse_shapes(op, {});
               },
           .run = run_deserialize});
}

}  // namespace

extern const OpFamily kSparseSerializationFamily = {"Sparse tensors",
                                                    register_sparse_serialization};

}  // namespace rillet::ops
