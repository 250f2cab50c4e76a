// A small graph for each op: its rows in tests/ops/samples, or else a guess from its signature.
#include <bit>
#include <set>

#include "formats/tensorflow/graph_writer.h"
#include "formats/tensorflow/proto/graph.pb.h"
#include "graph/op_def.h"
#include "harness.h"
#include "ops/op_samples.h"
#include "rillet/fills.h"
#include "rillet/math.h"

namespace rillet::fuzz {
namespace {

using formats::GraphWriter;
using Names = std::vector<std::string>;

std::string graph_of(const testing::OpSample& row) {
  const Graph graph;
  const GraphScope scope(graph);
  std::vector<Tensor> inputs;
  for (const Tensor& input : row.inputs) inputs.push_back(constant(input));
  if (row.body) {
    row.body(inputs);
  } else {
    operation(row.op, inputs, row.attrs);
  }
  proto::GraphDef definition;
  GraphWriter(definition, GraphWriter::Purpose::viewing).add(graph.impl());
  return definition.SerializeAsString();
}

/// Gives an op without a sample the state that its family works on, with something in it.
class Guess {
 public:
  explicit Guess(const OpDef& def) : def_(def) {}

  std::string graph() {
    Names inputs;
    for (const ArgDef& arg : def_.inputs) inputs.push_back(input_for(arg));
    for (const std::string& step : preparation_) inputs.push_back("^" + step);
    writer_.add_node("op", def_.name, inputs, guessed_attrs());
    return definition_.SerializeAsString();
  }

 private:
  Attrs guessed_attrs() const {
    Attrs attrs = {{"shape", Shape{2, 2}}, {"limit", 3},        {"source", "a"},
                   {"key_index", -2},      {"value_index", -1}, {"record_bytes", 2}};
    attrs.set("key_dtype", DType::int64).set("value_dtype", DType::float32);
    attrs.set("component_types", std::vector{DType::float32});
    for (const ArgDef& arg : def_.outputs) {
      if (!arg.count.empty()) attrs.set(arg.count, 1);
      if (!arg.type_attr.empty() && !arg.is_type_list) attrs.set(arg.type_attr, dtype_for(arg));
    }
    return attrs;
  }

  static DType dtype_for(const ArgDef& arg) {
    if (arg.dtype != DType::invalid) return arg.dtype;
    if (arg.name.ends_with("keys") || arg.name.ends_with("_key")) return DType::int64;
    return static_cast<DType>(std::countr_zero(arg.allowed & ~1U));
  }

  static Shape shape_for(const ArgDef& arg) {
    static const std::set<std::string> kMatrices = {"grad", "delta", "value", "updates",
                                                    "components"};
    static const std::set<std::string> kVectors = {"indices", "keys", "values",
                                                   "begin",   "end",  "strides"};
    if (kMatrices.contains(arg.name)) return {2, 2};
    return kVectors.contains(arg.name) ? Shape{2} : Shape();
  }

  std::string add(const std::string& op, const Names& inputs, const Attrs& attrs = {}) {
    return writer_.add_node(op, op, inputs, attrs);
  }
  std::string add(const Tensor& value) { return add("Const", {}, {{"value", value}}); }
  void prepare(const std::string& op, const Names& inputs) {
    preparation_.push_back(add(op, inputs));
  }

  std::string input_for(const ArgDef& arg) {
    const DType dtype = dtype_for(arg);
    if (arg.is_reference || dtype == DType::resource) return state_for(arg);
    if (dtype == DType::variant)
      return add("TensorListFromTensor", {add(ones({2, 2})), add(Tensor::scalar(-1))});
    return add(dtype == DType::string ? Tensor::scalar<std::string>("a")
                                      : ones(shape_for(arg), dtype));
  }

  std::string state_for(const ArgDef& arg) {
    const std::string version = arg.is_reference ? "" : "V2";
    if (arg.name == "reader_handle") return add("IdentityReader" + version, {});
    if (arg.name == "queue_handle") return queue(version, Tensor::of<std::string>({"a", "b"}));
    if (def_.family == "Queues") return queue(version, ones({3, 2, 2}));
    if (arg.name == "table_handle") return table(version);
    if (def_.name.starts_with("TensorArray"))
      return add("TensorArrayV3", {add(Tensor::scalar(2))}, {{"dtype", DType::float32}});
    if (!def_.name.starts_with("Stack")) return variable(arg);
    const std::string stack = add("StackV2", {add(Tensor::scalar(2))});
    prepare("StackPushV2", {stack, add(ones({2}))});
    return stack;
  }

  std::string queue(const std::string& version, const Tensor& rows) {
    const std::string handle = add("PaddingFIFOQueue" + version, {},
                                   {{"component_types", std::vector{rows.dtype()}},
                                    {"shapes", std::vector{Shape::unknown(rows.rank() - 1)}}});
    prepare("QueueEnqueueMany" + version, {handle, add(rows)});
    // A closed queue makes nobody wait.
    if (!def_.name.starts_with("QueueEnqueue")) prepare("QueueClose" + version, {handle});
    return handle;
  }

  std::string table(const std::string& version) {
    const std::string handle = add("MutableHashTable" + version, {},
                                   {{"key_dtype", DType::int64}, {"value_dtype", DType::float32}});
    prepare("LookupTableInsert" + version,
            {handle, add(Tensor::of<int64_t>({1, 2})), add(ones({2}))});
    return handle;
  }

  std::string variable(const ArgDef& arg) {
    Tensor value = ones({2, 2});
    if (def_.name.starts_with("Rng")) value = ones({3}, DType::int64);
    if (def_.name.ends_with("CountUpTo")) value = Tensor::scalar(1);
    const std::string handle = add(arg.is_reference ? "VariableV2" : "VarHandleOp", {},
                                   {{"dtype", value.dtype()}, {"shape", Shape::unknown()}});
    prepare(arg.is_reference ? "Assign" : "AssignVariableOp", {handle, add(value)});
    return handle;
  }

  const OpDef& def_;
  proto::GraphDef definition_;
  GraphWriter writer_{definition_};
  Names preparation_;
};

}  // namespace

std::vector<std::string> seeds() {
  std::vector<std::string> graphs;
  std::set<std::string> sampled;
  for (const testing::OpSample& row : testing::all_samples()) {
    attempt([&] {
      graphs.push_back(graph_of(row));
      sampled.insert(row.op);
    });
  }
  for (const OpDef* def : all_ops()) {
    if (!sampled.contains(def->name)) graphs.push_back(Guess(*def).graph());
  }
  return graphs;
}

}  // namespace rillet::fuzz
