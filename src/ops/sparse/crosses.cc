// Feature crosses: for each example, every way to pick one feature from each column.
#include <algorithm>
#include <functional>
#include <limits>

#include "core/characters.h"
#include "core/fingerprints.h"
#include "ops/sparse/row_splits.h"
#include "ops/sparse/sparse_tensor.h"
#include "ops/support/host_arrays.h"

namespace rillet::ops {
namespace {

/// The features of one column, strings or int64, with those of each example in a row.
struct Column {
  Array values;
  /// The splits of the rows, for a ragged or a dense column.
  Ints splits = {};
  /// The example of each feature, for a sparse column, which may have many more examples.
  Ints examples = {};
  int64_t batch = 0;
  bool is_dense = false;

  std::pair<int64_t, int64_t> range(int64_t example) const {
    if (!splits.empty()) return {splits[example], splits[example + 1]};
    const auto [first, last] = std::equal_range(examples.begin(), examples.end(), example);
    return {first - examples.begin(), last - examples.begin()};
  }
  std::string text(int64_t i) const {
    return values.dtype() == DType::string ? values.data<std::string>()[i]
                                           : std::to_string(values.data<int64_t>()[i]);
  }
};

Column dense_column(const Array& matrix) {
  require(matrix.rank() == 2, "a dense column must be a matrix, got {}", matrix.type());
  Column column = {.values = matrix, .batch = matrix.shape()[0], .is_dense = true};
  for (int64_t row = 0; row <= column.batch && matrix.size() > 0; ++row) {
    column.splits.push_back(row * matrix.shape()[1]);
  }
  return column;
}

Column sparse_column(const Execution& op, int first, int step) {
  const Array& values = op.input(first + step);
  require(values.rank() == 1 && op.shape(first) == Shape{values.size(), 2} &&
              op.shape(first + 2 * step) == Shape{2},
          "a sparse column must be a sparse matrix, got the indices {} and the values {}",
          op.type(first), values.type());
  Column column = {.values = values, .batch = op.input(first + 2 * step).to_ints()[0]};
  column.examples = Positions(op.input(first)).columns({0}).offsets({column.batch});
  require(column.batch >= 0 && std::is_sorted(column.examples.begin(), column.examples.end()),
          "the entries of a sparse column must be sorted by row");
  return column;
}

Column ragged_column(const Array& values, const Array& splits) {
  require(values.rank() == 1 && splits.rank() == 1,
          "a ragged column must be two vectors, got {} and {}", values.type(), splits.type());
  return {.values = values,
          .splits = checked_splits(splits, values.size()),
          .batch = splits.size() - 1};
}

/// Sets element `index` of `result` from the feature that is picked in each column.
using Combiner = std::function<void(const std::vector<Column>&, const Ints& picks, Array& result,
                                    int64_t index)>;

Combiner joiner(std::string separator) {
  return [separator = std::move(separator)](const auto& columns, const Ints& picks, Array& result,
                                            int64_t index) {
    std::string& text = result.mutable_data<std::string>()[index];
    for (size_t i = 0; i < columns.size(); ++i) {
      if (i > 0) append_characters(text, separator);
      append_characters(text, columns[i].text(picks[i]));
    }
  };
}

using FeatureHash = std::function<uint64_t(const Column&, int64_t)>;

uint64_t plain_hash(const Column& column, int64_t i) {
  return column.values.dtype() == DType::string ? fingerprint(column.values.data<std::string>()[i])
                                                : column.values.data<int64_t>()[i];
}

/// Without a seed, the hash of the first feature takes its place.
Combiner hasher(std::optional<uint64_t> seed, int64_t buckets, FeatureHash hash) {
  require(buckets >= 0, "num_buckets cannot be negative, got {}", buckets);
  const uint64_t modulus = buckets > 0 ? buckets : std::numeric_limits<int64_t>::max();
  return [=, hash = std::move(hash)](const auto& columns, const Ints& picks, Array& result,
                                     int64_t index) {
    std::optional<uint64_t> state = seed;
    for (size_t i = 0; i < columns.size(); ++i) {
      const uint64_t next = hash(columns[i], picks[i]);
      state = state ? combine_fingerprints(*state, next) : next;
    }
    result.mutable_data<int64_t>()[index] = static_cast<int64_t>(*state % modulus);
  };
}

Combiner combiner_from_attrs(const OpContext& op) {
  if (!op.attr("hashed_output").as_bool()) return joiner("_X_");
  return hasher(op.attr("hash_key").as_int(), op.attr("num_buckets").as_int(), plain_hash);
}

/// SparseCrossHashed hashes only the low four bytes of an integer.
Combiner combiner_from_inputs(const Execution& op, int first) {
  const bool is_strong = op.input(first + 1).item<bool>();
  const Ints salt = op.input(first + 2).to_ints();
  require(salt.size() == 2, "salt must hold two numbers, got {}", to_string(salt));
  return hasher({}, op.input(first).to_int(), [=](const Column& column, int64_t i) {
    const bool is_text = column.values.dtype() == DType::string;
    if (!is_text && column.is_dense && !is_strong) return plain_hash(column, i);
    const std::string_view bytes =
        is_text ? std::string_view(column.values.data<std::string>()[i])
                : std::string_view(
                      static_cast<const char*>(column.values.raw()) + i * sizeof(int64_t), 4);
    return is_strong ? keyed_hash(salt[0], salt[1], bytes) : fingerprint(bytes);
  });
}

/// The row splits of the crosses.
Array count_crosses(const std::vector<Column>& columns) {
  require(!columns.empty(), "a cross needs at least one column");
  const int64_t batch = columns[0].batch;
  for (const Column& column : columns) {
    require(column.batch == batch, "the columns' batches differ: {} and {}", batch, column.batch);
    require(column.values.dtype() == DType::string || column.values.dtype() == DType::int64,
            "features must be strings or int64, got {}", column.values.dtype());
  }
  Array result = Array::zeros(DType::int64, {checked_add(batch, 1)});
  const std::span<int64_t> splits = result.mutable_data<int64_t>();
  for (int64_t example = 0; example < batch; ++example) {
    int64_t count = 1;
    for (const Column& column : columns) {
      const auto [first, last] = column.range(example);
      count = checked_multiply(count, last - first);
    }
    splits[example + 1] = checked_add(splits[example], count);
  }
  return result;
}

/// Fills an output with the crosses, in which the last column varies fastest. Returns their splits.
Ints cross(Execution& op, int output, const std::vector<Column>& columns, const Combiner& combine) {
  Ints splits = count_crosses(columns).to_ints();
  Array& result = op.allocate_output(output, {splits.back()});
  Ints picks(columns.size());
  for (size_t example = 0; example + 1 < splits.size(); ++example) {
    for (int64_t index = splits[example]; index < splits[example + 1]; ++index) {
      int64_t rest = index - splits[example];
      for (size_t i = columns.size(); i-- > 0;) {
        const auto [first, last] = columns[i].range(static_cast<int64_t>(example));
        picks[i] = first + rest % (last - first);
        rest /= last - first;
      }
      combine(columns, picks, result, index);
    }
  }
  return splits;
}

/// `options` inputs follow the columns.
void run_sparse_cross(Execution& op, int options, const Combiner& combine) {
  const auto sparse = static_cast<int>(op.attr("N").as_int());
  std::vector<Column> columns;
  for (int i = 0; i < sparse; ++i) columns.push_back(sparse_column(op, i, sparse));
  for (int i = 3 * sparse; i < op.num_inputs() - options; ++i)
    columns.push_back(dense_column(op.input(i)));
  const Ints splits = cross(op, 1, columns, combine);
  int64_t* position = op.allocate_output(0, {splits.back(), 2}).mutable_data<int64_t>().data();
  int64_t longest = 0;
  for (int64_t example = 0; example < columns[0].batch; ++example) {
    const int64_t count = splits[example + 1] - splits[example];
    longest = std::max(longest, count);
    for (int64_t i = 0; i < count; ++i) {
      *position++ = example;
      *position++ = i;
    }
  }
  set_int_output(op, 2, {columns[0].batch, longest});
}

void run_ragged_cross(Execution& op) {
  const std::string& order = op.attr("input_order").as_string();
  const auto count = [&](char kind) {
    return static_cast<int>(std::count(order.begin(), order.end(), kind));
  };
  const int ragged = count('R');
  const int sparse = count('S');
  require(ragged + sparse + count('D') == std::ssize(order) &&
              sparse == op.attr("Nsparse").as_int() &&
              2 * ragged + 3 * sparse + count('D') == op.num_inputs(),
          "input_order '{}' does not describe the inputs", order);
  int next_ragged = 0;
  int next_sparse = 2 * ragged;
  int next_dense = next_sparse + 3 * sparse;
  std::vector<Column> columns;
  for (const char kind : order) {
    if (kind == 'S') columns.push_back(sparse_column(op, next_sparse++, sparse));
    if (kind == 'D') columns.push_back(dense_column(op.input(next_dense++)));
    if (kind != 'R') continue;
    columns.push_back(ragged_column(op.input(next_ragged), op.input(next_ragged + ragged)));
    ++next_ragged;
  }
  set_int_output(op, 1, cross(op, 0, columns, combiner_from_attrs(op)));
}

OpDef sparse_cross(OpDef def, std::string_view options, std::string_view result) {
  def.signature = fmt::format(
      "indices: N*int64, values: *sparse_types, shapes: N*int64, dense_inputs: *dense_types{} -> "
      "output_indices: int64, output_values: {}, output_shape: int64",
      options, result);
  def.shape = [](Inference& op) { set_sparse_shapes(op, {.rank = 2}); };
  return def;
}

void register_cross_ops(OpRegistry& registry) {
  registry.add(
      sparse_cross({.name = "SparseCross",
                    .doc = "The crosses of sparse and dense columns, joined or hashed.",
                    .run = [](Execution& op) { run_sparse_cross(op, 0, combiner_from_attrs(op)); }},
                   "", "out_type"));
  registry.add(sparse_cross(
      {.name = "SparseCrossV2",
       .doc = "The crosses of sparse and dense columns, joined by a separator.",
       .run =
           [](Execution& op) {
             run_sparse_cross(op, 1, joiner(op.input(op.num_inputs() - 1).item<std::string>()));
           }},
      ", sep: string", "string"));
  registry.add(sparse_cross({.name = "SparseCrossHashed",
                             .doc = "The crosses of sparse and dense columns, hashed with a salt.",
                             .run =
                                 [](Execution& op) {
                                   run_sparse_cross(op, 3,
                                                    combiner_from_inputs(op, op.num_inputs() - 3));
                                 }},
                            ", num_buckets: int64, strong_hash: bool, salt: int64", "int64"));
  registry.add({.name = "RaggedCross",
                .doc = "The crosses of ragged, sparse and dense columns, as a ragged tensor.",
                .signature =
                    "ragged_values: *ragged_values_types, ragged_row_splits: *ragged_splits_types, "
                    "sparse_indices: Nsparse*int64, sparse_values: *sparse_values_types, "
                    "sparse_shape: Nsparse*int64, dense_inputs: *dense_types -> "
                    "output_values: out_values_type, output_row_splits: out_row_splits_type "
                    "where out_row_splits_type: index",
                .shape =
                    [](Inference& op) {
                      for (int i = 0; i < 2; ++i) op.set_shape(i, {kUnknownDim});
                    },
                .run = run_ragged_cross});
}

}  // namespace

extern const OpFamily kCrossesFamily = {"Feature crosses", register_cross_ops};

}  // namespace rillet::ops
