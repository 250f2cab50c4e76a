// Lookup tables: vocabularies and other maps that last as long as their session.
#include <algorithm>
#include <functional>

#include "formats/tensorflow/model_files.h"
#include "ops/data/datasets.h"
#include "ops/data/old_handles.h"
#include "ops/state/lookup_table.h"
#include "ops/support/host_arrays.h"
#include "ops/text/text.h"

namespace rillet::ops {
namespace {

Type value_type_of(const Node& node) {
  const Attr* shape = node.find_attr("value_shape");
  return {node.attr("value_dtype").as_dtype(), shape != nullptr ? shape->as_shape() : Shape()};
}

/// One kind of table, which has an op for each kind of handle.
struct TableKind {
  std::string name;
  std::string doc;
  Attrs attrs = {};
  bool is_mutable = true;
  /// A dense table takes the keys that mark its unused buckets as inputs.
  bool is_dense = false;
};

Handle make_table(const TableKind& kind, const Node& node, std::vector<Array> inputs) {
  const Type key = inputs.empty() ? Type{node.attr("key_dtype").as_dtype(), {}} : inputs[0].type();
  const Type value = value_type_of(node);
  Attrs attrs = {{"key_dtype", key.dtype}, {"value_dtype", value.dtype}};
  for (const auto& [name, fallback] : kind.attrs) attrs.set(name, node.attr(name));
  for (Array& input : inputs) input = input.clone();
  return std::make_shared<LookupTable>(
      TableState::Definition{node.name.empty() ? "table" : node.name, kind.name + "V2",
                             std::move(attrs), std::move(inputs)},
      key, value, kind.is_mutable);
}

Handle make_named_table(const TableKind& kind, const Node& node) {
  std::vector<Array> inputs;
  for (const Output& input : node.inputs) {
    inputs.push_back(input.info().constant);
    require(inputs.back().defined(), "the keys that mark a table's buckets must be constants");
  }
  return make_table(kind, node, std::move(inputs));
}

/// For an anonymous table, and a dense one whose inputs are no constants.
void run_new_table(const TableKind& kind, Execution& op) {
  const auto create = [&] {
    std::vector<Array> inputs(op.num_inputs());
    for (int i = 0; i < op.num_inputs(); ++i) inputs[i] = op.input(i);
    return make_table(kind, op.node(), std::move(inputs));
  };
  if (!op.has_attr("shared_name"))
    return op.set_output(0, Array::holding(DType::resource, create()));
  const std::string& shared = op.attr("shared_name").as_string();
  const std::string key = "dense table " + (shared.empty() ? op.node().name : shared);
  op.set_output(0, Array::holding(DType::resource, op.resources().find_or_create(key, create)));
}

void table_shape(Inference& op) {
  scalar_shape(op);
  // With keys that are vectors, the shape of a lookup would not follow from the values' alone.
  if (op.num_inputs() == 0 || op.shape(0).rank() == 0) op.output(0).held = value_type_of(op.node());
}

LookupTable& table_of(const Execution& op) { return *op.input(0).object<LookupTable>(); }

void find_shape(Inference& op) {
  if (const Array* handle = op.value(0); handle != nullptr && op.shape(1).is_fully_known()) {
    op.set_shape(0, handle->object<LookupTable>()->values_shape(op.type(1)));
  } else if (const std::optional<Type>& value = op.info(0).held) {
    op.set_shape(0, op.shape(1).concat(value->shape));
  }
}

void find(std::span<const Array> operands, std::span<Array> results) {
  operands[0].object<LookupTable>()->find(operands[1], operands[2], results[0]);
}

void run_export(Execution& op) {
  const auto [keys, values] = table_of(op).exported();
  require(keys.dtype() == op.output_type(0).dtype && values.dtype() == op.output_type(1).dtype,
          "the table maps {} to {}, not {} to {}", keys.dtype(), values.dtype(),
          op.output_type(0).dtype, op.output_type(1).dtype);
  op.set_output(0, keys);
  op.set_output(1, values);
}

/// A dense table's checkpoint holds scalar keys and values as columns.
Array as_rows_of(const Array& array, const Type& element) {
  const bool is_column = element.shape.rank() == 0 && array.rank() == 2 && array.shape()[1] == 1;
  return is_column ? array.reshaped({array.size()}) : array;
}

void run_import(Execution& op) {
  LookupTable& table = table_of(op);
  table.assign(as_rows_of(op.input(1), table.key_type()),
               as_rows_of(op.input(2), table.value_type()));
}

/// Leaves only line feeds between the lines. Spaces and a UTF-8 byte order mark stay part of their
/// words, as in TensorFlow, on whose ids a trained model depends.
void clean_vocabulary(std::string& text, const std::string& path) {
  const bool is_utf16 = (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) &&
                        text.find('\0') != std::string::npos;
  require(!is_utf16, "the vocabulary file {} is UTF-16: save it as UTF-8", path);
  text.erase(text.find_last_not_of("\r\n") + 1);
  require(!text.empty(), "the vocabulary file {} is empty", path);
  require(text.find('\r') == std::string::npos || text.find('\n') != std::string::npos,
          "the lines of the vocabulary file {} end in CR alone: save it with LF or CRLF", path);
  std::erase(text, '\r');
}

std::vector<std::string_view> vocabulary_lines(const OpContext& op, std::string_view text) {
  std::vector<std::string_view> lines = split_at_any(text, "\n");
  if (const int64_t size = op.attr("vocab_size").as_int(); size != -1) {
    require(size > 0 && size <= std::ssize(lines), "vocab_size is {}, but the file has {} lines",
            size, lines.size());
    lines.resize(size);
  }
  const auto empty = std::find(lines.begin(), lines.end(), "");
  require(empty == lines.end(), "line {} of the vocabulary is empty", empty - lines.begin() + 1);
  return lines;
}

/// A field of each line, or with an index of -1 its number, or with -2 all of it.
Array vocabulary_column(const OpContext& op, const std::vector<std::string_view>& lines,
                        int64_t index, DType dtype) {
  const std::string& delimiter = op.attr("delimiter").as_string();
  require(delimiter.size() == 1, "delimiter must be one character, got '{}'", delimiter);
  require(index >= -2, "the index of a column must be -2 or more, got {}", index);
  require(index != -1 || dtype == DType::int64, "line numbers are int64, not {}", dtype);
  Array column(dtype, {std::ssize(lines)});
  for (int64_t line = 0; line < column.size(); ++line) {
    if (index == -1) {
      column.mutable_data<int64_t>()[line] = checked_add(line, op.attr("offset").as_int());
    } else if (index == -2) {
      parse_element(lines[line], column, line);
    } else {
      const std::vector<std::string_view> fields = split_at_any(lines[line], delimiter);
      require(index < std::ssize(fields), "line {} of the vocabulary has no column {}", line + 1,
              index);
      parse_element(fields[index], column, line);
    }
  }
  return column;
}

void run_initialize_from_file(Execution& op) {
  LookupTable& table = table_of(op);
  if (table.is_initialized()) return;  // Several initialisers may share one table.
  const auto& path = op.input(1).item<std::string>();
  std::string text = formats::files_for(op.node(), path).open(path).read_all();
  clean_vocabulary(text, path);
  const std::vector<std::string_view> lines = vocabulary_lines(op, text);
  table.assign(
      vocabulary_column(op, lines, op.attr("key_index").as_int(), table.key_type().dtype),
      vocabulary_column(op, lines, op.attr("value_index").as_int(), table.value_type().dtype));
}

void run_initialize_from_dataset(Execution& op) {
  LookupTable& table = table_of(op);
  if (table.is_initialized()) return;
  const Consumer consumer(op);
  const std::vector<LazyElement> entries = take(pass_over(dataset_in(op.input(1))), INT64_MAX);
  require(!entries.empty(), "the dataset is empty");
  const Components columns = components_of([&] { return stacked(entries, stack_equal); });
  require(columns.size() == 2, "the elements must be keys and values, got {} components",
          columns.size());
  table.assign(as_rows_of(columns[0], table.key_type()),
               as_rows_of(columns[1], table.value_type()));
}

void register_table(OpRegistry& registry, const TableKind& kind) {
  OpDef def = {
      .name = "Anonymous" + kind.name,
      .doc = kind.doc,
      .signature = kind.is_dense
                       ? "empty_key: key_dtype, deleted_key: key_dtype -> table_handle: resource"
                       : "-> table_handle: resource",
      .attrs = kind.attrs,
      .shape = table_shape,
      .run = std::bind_front(run_new_table, kind),
      .stateful = true};
  registry.add(def);
  def.attrs.set("container", "").set("shared_name", "").set("use_node_name_sharing", false);
  def.resource = std::bind_front(make_named_table, kind);
  if (!kind.is_dense) def.run = {};
  def.name = kind.name + "V2";
  registry.add(def);
  def.name = kind.name;
  def.signature =
      kind.is_dense ? "empty_key: key_dtype -> table_handle: &string" : "-> table_handle: &string";
  def.shape = [](Inference& op) { op.set_shape(0, {2}); };
  registry.add(def);
}

void register_table_accesses(OpRegistry& registry) {
  add_both_versions(
      registry, {.name = "LookupTableFind",
                 .doc = "The value for each key, or a default.",
                 .signature = "table_handle: {0}, keys: Tin, default_value: Tout -> values: Tout",
                 .shape = find_shape,
                 .lower = [](Lowering& op) { lower_to_host_call(op, find); },
                 .gradient = no_gradient});
  add_both_versions(registry, {.name = "LookupTableSize",
                               .doc = "The number of keys in a table.",
                               .signature = "table_handle: {0} -> size: int64",
                               .shape = scalar_shape,
                               .run = [](Execution& op) {
                                 op.set_output(0, Array::scalar(table_of(op).size()));
                               }});
  add_both_versions(registry, {.name = "LookupTableExport",
                               .doc = "All keys and values of a table.",
                               .signature = "table_handle: {0} -> keys: Tkeys, values: Tvalues",
                               .run = run_export});
  add_both_versions(registry, {.name = "LookupTableImport",
                               .doc = "Replaces the contents of a table.",
                               .signature = "table_handle: {0}, keys: Tin, values: Tout ->",
                               .run = run_import});
  add_both_versions(registry,
                    {.name = "LookupTableInsert",
                     .doc = "Adds or replaces entries of a mutable table.",
                     .signature = "table_handle: {0}, keys: Tin, values: Tout ->",
                     .run = [](Execution& op) { table_of(op).insert(op.input(1), op.input(2)); }});
  registry.add({.name = "LookupTableRemoveV2",
                .doc = "Removes entries from a mutable table.",
                .signature = "table_handle: resource, keys: Tin ->",
                .run = [](Execution& op) { table_of(op).remove(op.input(1)); },
                .stateful = true});
  add_both_versions(registry, {.name = "InitializeTable",
                               .doc = "Fills a table with keys and values.",
                               .signature = "table_handle: {0}, keys: Tkey, values: Tval ->",
                               .run = run_import});
  add_both_versions(registry, {.name = "InitializeTableFromTextFile",
                               .doc = "Fills a table from a vocabulary file.",
                               .signature = "table_handle: {0}, filename: string ->",
                               .attrs = {{"vocab_size", -1}, {"delimiter", "\t"}, {"offset", 0}},
                               .run = run_initialize_from_file,
                               .reads_files = true});
  registry.add({.name = "InitializeTableFromDataset",
                .doc = "Fills a table from a dataset of keys and values.",
                .signature = "table_handle: resource, dataset: variant ->",
                .run = run_initialize_from_dataset,
                .stateful = true});
}

void register_table_ops(OpRegistry& registry) {
  const Attrs shaped = {{"value_shape", Shape()}};
  register_table(registry,
                 {.name = "HashTable", .doc = "A table that is filled once.", .is_mutable = false});
  register_table(registry, {"MutableHashTable", "A mutable table of scalars."});
  register_table(registry, {"MutableHashTableOfTensors", "A mutable table of vectors.", shaped});
  register_table(
      registry,
      {.name = "MutableDenseHashTable",
       .doc = "A mutable table whose keys may be vectors.",
       .attrs = Attrs(shaped).set("initial_num_buckets", 131072).set("max_load_factor", 0.8),
       .is_dense = true});
  register_table_accesses(registry);
}

}  // namespace

extern const OpFamily kTablesFamily = {"Lookup tables", register_table_ops};

}  // namespace rillet::ops
