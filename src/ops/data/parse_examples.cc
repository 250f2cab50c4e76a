// Parsing tf.Example and tf.SequenceExample. The six ops differ in where they are given their keys,
// and agree in the order of their outputs.
#include <algorithm>

#include "ops/sparse/feature_columns.h"
#include "ops/support/common.h"

namespace rillet::ops {
namespace {

using Strings = std::vector<std::string>;

/// The features of one part of a record, and where their outputs are. Each kind of output comes
/// once for each key before the next kind: sparse indices, values and shapes, dense values and
/// lengths, and ragged values and splits.
struct Section {
  /// `prefix` starts the names of its attributes.
  Section(const OpContext& op, const std::string& prefix, int first_output)
      : has_steps(prefix == "feature_list_"),
        has_lengths(has_steps && op.node().op != "ParseSingleSequenceExample"),
        dense_shapes(op.attr(prefix + "dense_shapes").as_shapes()),
        sparse(count_dtypes(op, prefix + "sparse_types")),
        dense(static_cast<int>(dense_shapes.size())),
        ragged(count_dtypes(op, prefix + "ragged_value_types")),
        first_sparse(first_output),
        first_dense(first_sparse + 3 * sparse),
        first_ragged(first_dense + (has_lengths ? 2 : 1) * dense),
        end(first_ragged + (has_steps ? 3 : 2) * ragged) {}

  static int count_dtypes(const OpContext& op, const std::string& attr) {
    return op.has_attr(attr) ? static_cast<int>(op.attr(attr).as_dtypes().size()) : 0;
  }

  bool has_steps;
  bool has_lengths;
  const std::vector<Shape>& dense_shapes;
  int sparse, dense, ragged;
  int first_sparse, first_dense, first_ragged, end;
};

std::vector<Section> sections_of(const OpContext& op) {
  if (!op.has_attr("context_dense_shapes")) return {Section(op, "", 0)};
  const Section context(op, "context_", 0);
  return {context, Section(op, "feature_list_", context.end)};
}

struct Keys {
  Strings sparse;
  Strings dense;
  Strings ragged = {};
};

/// What an op is asked for.
struct Request {
  Keys features;
  int first_default = 0;  // The input that holds the first dense feature's default.
  Keys feature_lists = {};
  Strings may_be_absent = {};  // Among the dense feature lists.
};

void set_section_shapes(Inference& op, const Section& section, const Shape& batch) {
  const Shape outer = section.has_steps ? batch.concat({kUnknownDim}) : batch;
  const int64_t sparse_rank = outer.has_rank() ? outer.rank() + 1 : kUnknownDim;
  for (int i = 0; i < section.sparse; ++i) {
    op.set_shape(section.first_sparse + i, {kUnknownDim, sparse_rank});
    op.set_shape(section.first_sparse + section.sparse + i, {kUnknownDim});
    op.set_shape(section.first_sparse + 2 * section.sparse + i, {sparse_rank});
  }
  for (int i = 0; i < section.dense; ++i) {
    const Shape& shape = section.dense_shapes[i];
    const int first_fixed = section.has_steps ? 0 : std::min(shape.rank(), 1);
    require(shape.has_rank() && shape.slice(first_fixed, shape.rank()).is_fully_known(),
            "a dense feature cannot have the shape {}", shape);
    op.set_shape(section.first_dense + i, outer.concat(shape));
    if (section.has_lengths) op.set_shape(section.first_dense + section.dense + i, batch);
  }
  for (int i = section.first_ragged; i < section.end; ++i) op.set_shape(i, {kUnknownDim});
}

/// `rank` is that of the serialised input, or -1 if it may be a scalar or a vector.
ShapeRule parse_shape(int rank) {
  return [rank](Inference& op) {
    const Shape batch = rank < 0 ? op.shape(0) : op.with_rank(0, rank);
    require(batch.rank() <= 1, "serialized must be a scalar or a vector, got {}", op.type(0));
    const std::vector<Section> sections = sections_of(op);
    require(sections.back().end == op.num_outputs(),
            "the attributes disagree on the number of features");
    for (const Section& section : sections) set_section_shapes(op, section, batch);
  };
}

class Parser {
 public:
  explicit Parser(Execution& op) : op_(op), sections_(sections_of(op)) {
    for (const std::string& record : op.input(0).data<std::string>())
      examples_.emplace_back(record);
  }

  void parse(const Request& request) {
    parse_section(sections_[0], request.features, request);
    if (sections_.size() > 1) parse_section(sections_[1], request.feature_lists, request);
  }

 private:
  FeatureColumn column(const Section& section, const std::string& key, int values_output) const {
    return {examples_, op_.shape(0).rank() == 1, key, op_.output_type(values_output).dtype,
            section.has_steps};
  }

  void parse_section(const Section& section, const Keys& keys, const Request& request) {
    require(std::ssize(keys.sparse) == section.sparse && std::ssize(keys.dense) == section.dense &&
                std::ssize(keys.ragged) == section.ragged,
            "expected {} sparse, {} dense and {} ragged keys, got {}, {} and {}", section.sparse,
            section.dense, section.ragged, keys.sparse.size(), keys.dense.size(),
            keys.ragged.size());
    for (int i = 0; i < section.sparse; ++i) {
      const int first = section.first_sparse + i;
      const auto parts = column(section, keys.sparse[i], first + section.sparse).sparse();
      for (int part = 0; part < 3; ++part)
        op_.set_output(first + part * section.sparse, parts[part]);
    }
    for (int i = 0; i < section.dense; ++i) parse_dense(section, i, keys.dense[i], request);
    for (int i = 0; i < section.ragged; ++i) {
      const int first = section.first_ragged + i;
      const int last = section.end - section.ragged + i;
      const FeatureColumn values = column(section, keys.ragged[i], first);
      const DType split_dtype = op_.output_type(last).dtype;
      op_.set_output(first, values.values());
      if (section.has_steps)
        op_.set_output(first + section.ragged, values.step_splits(split_dtype));
      op_.set_output(last, values.value_splits(split_dtype));
    }
  }

  void parse_dense(const Section& section, int i, const std::string& key, const Request& request) {
    const int output = section.first_dense + i;
    const FeatureColumn values = column(section, key, output);
    const Shape& shape = section.dense_shapes[i];
    if (!section.has_steps) {
      op_.set_output(output, values.dense(shape, op_.input(request.first_default + i)));
      return;
    }
    const Strings& optional = request.may_be_absent;
    op_.set_output(
        output, values.dense_steps(shape, std::count(optional.begin(), optional.end(), key) > 0));
    if (section.has_lengths) op_.set_output(output + section.dense, values.step_counts());
  }

  Execution& op_;
  std::vector<Section> sections_;
  std::vector<formats::Example> examples_;
};

/// Reads an op's inputs in order, as keys.
class KeyInputs {
 public:
  KeyInputs(const Execution& op, int first) : op_(op), next_(first) {}

  int position() const { return next_; }
  /// All the strings in the next `count` inputs.
  Strings take(int count = 1) {
    Strings keys;
    for (; count > 0; --count) {
      const std::span strings = op_.input(next_++).data<std::string>();
      keys.insert(keys.end(), strings.begin(), strings.end());
    }
    return keys;
  }

 private:
  const Execution& op_;
  int next_;
};

Keys keys_in_attrs(const Execution& op, const std::string& prefix) {
  return {op.attr(prefix + "sparse_keys").as_strings(),
          op.attr(prefix + "dense_keys").as_strings()};
}

Request example_request(const Execution& op) {
  const Section section = sections_of(op)[0];
  KeyInputs inputs(op, 2);
  return {{inputs.take(section.sparse), inputs.take(section.dense)}, inputs.position()};
}

Request example_v2_request(const Execution& op) {
  KeyInputs inputs(op, 2);
  return {{inputs.take(), inputs.take(), inputs.take()}, inputs.position()};
}

Request single_example_request(const Execution& op) { return {keys_in_attrs(op, ""), 1}; }

Request sequence_request(const Execution& op) {
  return {keys_in_attrs(op, "context_"), 2, keys_in_attrs(op, "feature_list_"),
          op.attr("feature_list_dense_missing_assumed_empty").as_strings()};
}

Request sequence_v2_request(const Execution& op) {
  KeyInputs inputs(op, 2);
  Request request{.features = {inputs.take(), inputs.take(), inputs.take()},
                  .feature_lists = {inputs.take(), inputs.take(), inputs.take()}};
  const std::span may_be_absent = op.input(inputs.position()).data<bool>();
  const Strings& keys = request.feature_lists.dense;
  require(may_be_absent.size() == keys.size(), "{} dense feature lists have {} flags", keys.size(),
          may_be_absent.size());
  for (size_t i = 0; i < keys.size(); ++i) {
    if (may_be_absent[i]) request.may_be_absent.push_back(keys[i]);
  }
  request.first_default = inputs.position() + 1;
  return request;
}

Request single_sequence_request(const Execution& op) {
  const std::vector<Section> sections = sections_of(op);
  KeyInputs inputs(op, 1);
  Request request;
  request.may_be_absent = inputs.take();
  request.features = {inputs.take(sections[0].sparse), inputs.take(sections[0].dense)};
  request.feature_lists = {inputs.take(sections[1].sparse), inputs.take(sections[1].dense)};
  request.first_default = inputs.position();
  return request;
}

/// The sparse and dense outputs of a section.
std::string outputs(const std::string& prefix, const std::string& count,
                    const std::string& dense_types) {
  return fmt::format(
      "{0}sparse_indices: {1}*int64, {0}sparse_values: *{0}sparse_types, "
      "{0}sparse_shapes: {1}*int64, {0}dense_values: *{2}",
      prefix, count, dense_types);
}

/// Every count of a sequence op is 0 by default, and every list empty. The op for ragged features
/// takes the context's dense keys as one tensor, so it does not count those.
Attrs sequence_defaults(bool has_ragged = false) {
  Attrs attrs = {{"Nfeature_list_dense", 0}, {"feature_list_dense_types", Ints()}};
  if (!has_ragged) attrs.set("Ncontext_dense", 0);
  for (const std::string prefix : {"context_", "feature_list_"}) {
    attrs.set("N" + prefix + "sparse", 0);
    attrs.set(prefix + "sparse_types", Ints()).set(prefix + "dense_shapes", Ints());
    if (has_ragged)
      attrs.set(prefix + "ragged_value_types", Ints()).set(prefix + "ragged_split_types", Ints());
  }
  return attrs;
}

void register_parsing_ops(OpRegistry& ops) {
  const auto add = [&](const char* name, const char* doc, const std::string& signature, int rank,
                       Request (*request)(const Execution&), Attrs attrs = {}) {
    ops.add({.name = name,
             .doc = doc,
             .signature = signature,
             .attrs = std::move(attrs),
             .shape = parse_shape(rank),
             .run = [request](Execution& op) { Parser(op).parse(request(op)); },
             .gradient = no_gradient});
  };
  add("ParseExample", "The dense and sparse features of a batch of tf.Example records.",
      "serialized: string, names: string, sparse_keys: Nsparse*string, dense_keys: Ndense*string, "
      "dense_defaults: *Tdense -> " +
          outputs("", "Nsparse", "Tdense"),
      1, example_request);
  add("ParseExampleV2", "ParseExample, also for one record and for ragged features.",
      "serialized: string, names: string, sparse_keys: string, dense_keys: string, "
      "ragged_keys: string, dense_defaults: *Tdense -> " +
          outputs("", "num_sparse", "Tdense") +
          ", ragged_values: *ragged_value_types, ragged_row_splits: *ragged_split_types",
      -1, example_v2_request);
  add("ParseSingleExample", "The dense and sparse features of one tf.Example record.",
      "serialized: string, dense_defaults: *Tdense -> " + outputs("", "num_sparse", "Tdense"), 0,
      single_example_request);

  const std::string context = outputs("context_", "Ncontext_sparse", "Tcontext_dense") + ", ";
  const std::string lists =
      outputs("feature_list_", "Nfeature_list_sparse", "feature_list_dense_types");
  const std::string lengths = ", feature_list_dense_lengths: Nfeature_list_dense*int64";
  add("ParseSequenceExample", "The context and feature lists of a batch of tf.SequenceExample.",
      "serialized: string, debug_name: string, context_dense_defaults: *Tcontext_dense -> " +
          context + lists + lengths,
      1, sequence_request, sequence_defaults());
  add("ParseSequenceExampleV2", "ParseSequenceExample, also for one record and ragged features.",
      "serialized: string, debug_name: string, context_sparse_keys: string, "
      "context_dense_keys: string, context_ragged_keys: string, feature_list_sparse_keys: string, "
      "feature_list_dense_keys: string, feature_list_ragged_keys: string, "
      "feature_list_dense_missing_assumed_empty: bool, context_dense_defaults: *Tcontext_dense "
      "-> " +
          context +
          "context_ragged_values: *context_ragged_value_types, "
          "context_ragged_row_splits: *context_ragged_split_types, " +
          lists + lengths +
          ", feature_list_ragged_values: *feature_list_ragged_value_types, "
          "feature_list_ragged_outer_splits: *feature_list_ragged_split_types, "
          "feature_list_ragged_inner_splits: *feature_list_ragged_split_types",
      -1, sequence_v2_request, sequence_defaults(/*has_ragged=*/true));
  add("ParseSingleSequenceExample", "The context and feature lists of one tf.SequenceExample.",
      "serialized: string, feature_list_dense_missing_assumed_empty: string, "
      "context_sparse_keys: Ncontext_sparse*string, context_dense_keys: Ncontext_dense*string, "
      "feature_list_sparse_keys: Nfeature_list_sparse*string, "
      "feature_list_dense_keys: Nfeature_list_dense*string, "
      "context_dense_defaults: *Tcontext_dense, debug_name: string -> " +
          context + lists,
      0, single_sequence_request, sequence_defaults());
}

}  // namespace

extern const OpFamily kParseExamplesFamily = {"Parsing examples", register_parsing_ops};

}  // namespace rillet::ops
