// Ops on sets, each of which is a row along the last axis of a dense or a sparse tensor.
#include <algorithm>
#include <map>
#include <numeric>

#include "ops/sparse/sparse_tensor.h"
#include "ops/support/host_arrays.h"

namespace rillet::ops {
namespace {

SparseTensor as_sparse(const Array& dense) {
  const Shape& shape = dense.shape();
  Positions positions(dense.size(), dense.rank(), {});
  const Ints strides = row_major_strides(shape);
  for (int64_t i = 0; i < dense.size(); ++i) {
    for (int axis = 0; axis < shape.rank(); ++axis) {
      positions.coordinates.push_back(i / strides[axis] % shape[axis]);
    }
  }
  return {positions, dense.reshaped({dense.size()}), shape.to_vector()};
}

SparseTensor sets_input(const Execution& op, int first, bool is_dense) {
  SparseTensor sets = is_dense ? as_sparse(op.input(first)) : sparse_input(op, first);
  require(sets.shape.size() >= 2, "sets need rank 2 or more, got the shape {}",
          to_string(sets.shape));
  if (op.attr("validate_indices").as_bool()) sets.positions.check_order();
  return sets;
}

/// Integers that are ordered as the elements are.
Ints sort_keys(const Array& elements) {
  if (elements.dtype() != DType::string) return elements.to_ints();
  std::map<std::string_view, int64_t> ranks;
  for (const std::string& text : elements.data<std::string>()) ranks[text];
  int64_t next = 0;
  for (auto& [text, rank] : ranks) rank = next++;
  Ints keys;
  for (const std::string& text : elements.data<std::string>()) keys.push_back(ranks[text]);
  return keys;
}

/// Groups the entries that are the same element of the same set.
Groups equal_elements(const SparseTensor& sets) {
  Positions keyed = sets.positions;
  const Ints keys = sort_keys(sets.values);
  for (int64_t row = 0; row < keyed.count; ++row)
    keyed.coordinates[(row + 1) * keyed.rank - 1] = keys[row];
  return Groups(keyed);
}

/// Counts the entries within each set from 0, and makes the last axis as long as the largest set.
void renumber(SparseTensor& sets) {
  Positions& positions = sets.positions;
  sets.shape.back() = 0;
  for (int64_t row = 0, place = 0; row < positions.count; ++row, ++place) {
    if (row > 0 &&
        !std::equal(positions[row].begin(), positions[row].end() - 1, positions[row - 1].begin())) {
      place = 0;
    }
    positions.coordinates[(row + 1) * positions.rank - 1] = place;
    sets.shape.back() = std::max(sets.shape.back(), place + 1);
  }
}

bool is_member(const std::string& operation, bool in_a, bool in_b) {
  if (operation == "union") return true;
  if (operation == "intersection") return in_a && in_b;
  return operation == "a-b" ? !in_b : !in_a;
}

void operation_shape(Inference& op) {
  const std::string& operation = op.attr("set_operation").as_string();
  require(operation == "a-b" || operation == "b-a" || operation == "intersection" ||
              operation == "union",
          "set_operation must be a-b, b-a, intersection or union, got '{}'", operation);
  if (op.num_inputs() == 6) sparse_sizes(op, 0);
  const int64_t rank =
      op.num_inputs() > 2 ? sparse_sizes(op, op.num_inputs() - 3).rank : op.shape(0).rank();
  set_sparse_shapes(op, {.rank = rank});
}

void run_operation(Execution& op) {
  SparseTensor both = sets_input(op, 0, op.num_inputs() < 6);
  const SparseTensor b = sets_input(op, op.num_inputs() < 6 ? 1 : 3, op.num_inputs() == 2);
  require(std::equal(both.shape.begin(), both.shape.end() - 1, b.shape.begin(), b.shape.end() - 1),
          "shapes may differ only in their last axis, got {} and {}", to_string(both.shape),
          to_string(b.shape));
  const int64_t count_a = both.positions.count;
  both.positions.append(b.positions);
  both.values = concat_rows({both.values, b.values});
  const Groups groups = equal_elements(both);
  Ints lasts(groups.firsts.size());
  for (size_t i = 0; i < groups.order.size(); ++i) lasts[groups.ids[i]] = groups.order[i];
  const std::string& operation = op.attr("set_operation").as_string();
  Ints members;
  for (size_t id = 0; id < lasts.size(); ++id) {
    if (is_member(operation, groups.firsts[id] < count_a, lasts[id] >= count_a))
      members.push_back(lasts[id]);
  }
  SparseTensor result = both.entries(members);
  renumber(result);
  set_sparse_output(op, result);
}

void run_size(Execution& op) {
  const SparseTensor sets = sets_input(op, 0, false);
  const Ints shape(sets.shape.begin(), sets.shape.end() - 1);
  Ints outer(shape.size());
  std::iota(outer.begin(), outer.end(), 0);
  Array sizes = Array::zeros(DType::int32, shape);
  for (const int64_t set :
       sets.positions.rows(equal_elements(sets).firsts).columns(outer).offsets(shape)) {
    ++sizes.mutable_data<int32_t>()[set];
  }
  op.set_output(0, std::move(sizes));
}

std::string arguments_of(const std::string& name, std::string_view kind) {
  return kind == "Dense" ? name + ": T"
                         : fmt::format("{0}_indices: int64, {0}_values: T, {0}_shape: int64", name);
}

void register_set_ops(OpRegistry& registry) {
  const auto add = [&](std::string_view a, std::string_view b) {
    registry.add(
        {.name = fmt::format("{}To{}SetOperation", a, b),
         .doc = "The union, intersection or difference of sets along the last axis.",
         .signature = fmt::format("{}, {} -> {} where T: int|string", arguments_of("set1", a),
                                  arguments_of("set2", b), arguments_of("result", "Sparse")),
         .attrs = {{"validate_indices", true}},
         .shape = operation_shape,
         .run = run_operation});
  };
  add("Dense", "Dense");
  add("Dense", "Sparse");
  add("Sparse", "Sparse");
  registry.add({.name = "SetSize",
                .doc = "The number of distinct elements along the last axis.",
                .signature = arguments_of("set", "Sparse") + " -> size: int32 where T: int|string",
                .attrs = {{"validate_indices", true}},
                .shape = [](Inference& op) { sparse_sizes(op, 0); },
                .run = run_size});
}

}  // namespace

extern const OpFamily kSetsFamily = {"Sets", register_set_ops};

}  // namespace rillet::ops
