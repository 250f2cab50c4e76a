#include "formats/tensorflow/graph_writer.h"

#include <algorithm>
#include <array>
#include <locale>

#include "core/limits.h"
#include "formats/tensorflow/model_files.h"
#include "formats/tensorflow/proto/graph.pb.h"
#include "formats/tensorflow/protobuf.h"
#include "formats/tensorflow/standard_form.h"
#include "formats/tensorflow/tensor_proto.h"
#include "graph/attr_names.h"
#include "graph/derived_attrs.h"
#include "graph/handles.h"
#include "graph/op_def.h"

namespace rillet::formats {
namespace {

/// Late enough for scalar placeholders. Later versions forbid ops that old models use.
constexpr int kFormatVersion = 24;
/// The ops that even this version forbids, each with the last version that has it.
constexpr auto kRetiredOps = std::to_array<std::pair<std::string_view, int>>({
    {"AdjustContrast", 1},
    {"TopK", 6},
    {"BatchNormWithGlobalNormalization", 8},
    {"BatchNormWithGlobalNormalizationGrad", 8},
    {"Conv3DBackpropFilter", 9},
    {"Conv3DBackpropInput", 9},
    {"BatchMatrixBandPart", 13},
    {"BatchMatrixDiag", 13},
    {"BatchMatrixDiagPart", 13},
    {"BatchMatrixSetDiag", 13},
    {"QuantizeAndDequantize", 21},
    {"PlaceholderV2", 22},
});
constexpr size_t kLargestViewedConstant = 1024;

proto::DataType to_data_type(DType dtype) { return static_cast<proto::DataType>(dtype); }

/// A name that TensorFlow accepts.
std::string valid_name(std::string wanted) {
  const auto is_plain = [](char c) { return std::isalnum(c, std::locale::classic()) || c == '.'; };
  std::replace_if(
      wanted.begin(), wanted.end(), [&](char c) { return !is_plain(c) && c != '/' && c != '-'; },
      '_');
  if (wanted.empty() || !is_plain(wanted[0])) wanted.insert(0, "node");
  return wanted;
}

/// One that is also new among `taken`, to which it is added.
std::string claim_name(const std::string& wanted, UniqueNames& taken) {
  return taken.claim(valid_name(wanted));
}

/// All graphs in a process share TensorFlow's functions by name, so a name tells the contents.
std::string name_by_contents(const std::string& name, const proto::FunctionDef& definition) {
  return fmt::format("{}.{:016x}", valid_name(name.substr(0, name.rfind('.'))),
                     std::hash<std::string>()(definition.SerializeAsString()));
}

/// States every attribute, since TensorFlow has fewer defaults, and derives none.
void complete_attrs(Node& node) {
  if (std::none_of(node.inputs.begin(), node.inputs.end(),
                   [](const Output& input) { return input.info().type.dtype == DType::invalid; })) {
    derive_attrs(node);
  }
  for (const auto& [name, fallback] : node.def->attrs) {
    const Attr& value = node.attr(name);
    node.attrs.set(name, fallback.kind() == Attr::Kind::real ? Attr(value.as_float()) : value);
  }
  const std::vector<ArgDef>& results = node.def->outputs;
  if (!results.empty() && !node.outputs.empty() && !results[0].type_attr.empty() &&
      !results[0].is_type_list && node.attrs.find(results[0].type_attr) == nullptr) {
    node.attrs.set(results[0].type_attr, node.outputs[0].type.dtype);
  }
  if (node.is(OpKind::loop)) {
    std::vector<Shape> shapes;
    for (const TensorInfo& info : node.outputs) shapes.push_back(info.type.shape);
    node.attrs.set("output_shapes", shapes);
  }
}

void lower_version_for(const Node& node, proto::GraphDef::Versions& versions) {
  for (const auto& [op, last_version] : kRetiredOps) {
    if (node.op == op) versions.set_producer(std::min(versions.producer(), last_version));
  }
}

/// The value of a constant, or null.
const Array* value_in(const Node& node) {
  const Attr* value = node.is(OpKind::constant) ? node.attrs.find("value") : nullptr;
  return value == nullptr ? nullptr : &to_array(value->as_tensor());
}

}  // namespace

std::string GraphWriter::Scope::input_name(Output output) const {
  const Node& node = *output.node;
  const std::string& name = names.at(node.id);
  if (function == nullptr) {
    return output.index == 0 ? name : fmt::format("{}:{}", name, output.index);
  }
  if (node.is(OpKind::placeholder)) return name;
  int index = output.index;
  for (size_t i = 0; node.def != nullptr && i < node.def->outputs.size(); ++i) {
    const ArgDef& arg = node.def->outputs[i];
    const int length = i + 1 == node.def->outputs.size() ? index + 1 : arg_length(arg, node);
    if (index < length) return fmt::format("{}:{}:{}", name, arg.name, index);
    index -= length;
  }
  return fmt::format("{}:output:{}", name, index);
}

GraphWriter::GraphWriter(proto::GraphDef& definition, Purpose purpose)
    : definition_(definition), purpose_(purpose) {
  definition_.mutable_versions()->set_producer(kFormatVersion);
}

void GraphWriter::add(const Graph::Impl& graph, const std::string& prefix) {
  last_graph_ = purpose_ == Purpose::viewing ? graph.shared_from_this()
                                             : to_standard_form(graph, gradient_form());
  top_.names.clear();
  for (const Node& node : last_graph_->nodes) {
    top_.names.push_back(claim_name(prefix + node.name, top_.taken));
  }
  write_nodes(*last_graph_, top_);
  if (purpose_ != Purpose::viewing) expect_no_constant_assets();
}

DType GraphWriter::dtype_of(Output output) const {
  return last_graph_->nodes.at(output.node->id).outputs.at(output.index).type.dtype;
}

const std::string& GraphWriter::function_called_by(const Node& call) const {
  return functions_.at(last_graph_->nodes.at(call.id).attr("f").as_function());
}

GradientForm GraphWriter::gradient_form() const {
  return purpose_ == Purpose::saved_model ? GradientForm::registered : GradientForm::named;
}

std::string GraphWriter::add_function(const FunctionRef& function) {
  return function_name(to_standard_form(function, gradient_form()));
}

std::string GraphWriter::add_node(const std::string& name, const std::string& op,
                                  const std::vector<std::string>& inputs, const Attrs& attrs) {
  proto::NodeDef& definition = *definition_.add_node();
  definition.set_name(claim_name(name, top_.taken));
  definition.set_op(op);
  for (const std::string& input : inputs) definition.add_input(input);
  write_attrs(attrs, definition);
  return definition.name();
}

std::string GraphWriter::add_constant(const std::string& name, const Array& value) {
  return add_node(name, "Const", {}, {{"dtype", value.dtype()}, {"value", to_tensor(value)}});
}

std::optional<std::string> GraphWriter::asset_at(const Array& path) const {
  if (path.type() != Type{DType::string, {}}) return std::nullopt;
  for (const ModelFiles* files : files_) {
    if (auto contents = files->asset(path.item<std::string>())) return contents;
  }
  return std::nullopt;
}

/// A loader can tell a variable where an asset lies, but not a constant.
void GraphWriter::expect_no_constant_assets() const {
  for (const Node& node : last_graph_->nodes) {
    if (const Array* value = value_in(node); value != nullptr && asset_at(*value)) {
      fail(ErrorCode::unimplemented,
           "the constant '{}' names the asset {}, which can be frozen only where a ReadFile "
           "outside all branches and loops reads it",
           node.name, value->item<std::string>());
    }
  }
}

void GraphWriter::write_nodes(const Graph::Impl& graph, Scope& scope) {
  for (Node node : graph.nodes) {
    if (scope.function != nullptr && node.is(OpKind::placeholder)) continue;
    if (const ModelFiles* files = bound_files(node)) files_.insert(files);
    lower_version_for(node, *definition_.mutable_versions());
    try {
      if (node.def != nullptr) complete_attrs(node);
      write_node(node, scope);
    } catch (const Error& error) {
      rethrow_at(node, error);
    }
  }
}

void GraphWriter::write_node(const Node& node, Scope& scope) {
  proto::NodeDef& definition =
      scope.function != nullptr ? *scope.function->add_node_def() : *definition_.add_node();
  definition.set_name(scope.names[node.id]);
  definition.set_op(node.op);
  definition.set_device(node.device);
  const Array* value = value_in(node);
  if (value != nullptr && value->dtype() == DType::resource) {
    write_handle(*value, scope, definition);
  } else {
    write_attrs(node.attrs, definition);
  }
  for (const Output& input : node.inputs) definition.add_input(scope.input_name(input));
  for (const Node* input : node.control_inputs) definition.add_input("^" + scope.names[input->id]);
}

void GraphWriter::write_attrs(const Attrs& attrs, proto::NodeDef& definition) {
  const OpDef* def = find_op(definition.op());
  for (const auto& [name, attr] : attrs) {
    if (def != nullptr && !may_have_attr(*def, name)) continue;
    if (!is_written(name) || attr == Attr(DType::invalid)) continue;
    if (name == "num_outs" && definition.op() == "Switch") continue;
    // A call names the gradient that its own process had registered for it.
    if (name == kGradientNameAttr && attrs.find("f") != nullptr) continue;
    proto::NodeDef::Attr& entry = *definition.add_attr();
    if (name == kRegisteredGradientAttr) {
      entry.set_key(std::string(kGradientNameAttr));
      entry.mutable_value()->set_s(gradient_name(attr.as_function()));
      continue;
    }
    entry.set_key(name);
    write_attr(attr, *entry.mutable_value());
    const Attr* dtype = name == "value" ? attrs.find("dtype") : nullptr;
    if (dtype != nullptr && is_quantized(static_cast<int>(dtype->as_dtype())))
      entry.mutable_value()->mutable_tensor()->set_dtype(to_data_type(dtype->as_dtype()));
  }
}

void GraphWriter::write_attr(const Attr& attr, proto::AttrValue& value) {
  const auto write_tensor = [&](const Tensor& tensor, proto::Tensor& result) {
    const Array& array = to_array(tensor);
    if (purpose_ != Purpose::viewing ||
        (array.bytes() <= kLargestViewedConstant && !holds_objects(array.dtype()))) {
      to_proto(array, result);
    } else {
      result.set_dtype(to_data_type(array.dtype()));
      to_proto(array.shape(), *result.mutable_tensor_shape());
    }
  };
  using enum Attr::Kind;
  switch (attr.kind()) {
      // clang-format off
    case boolean: return value.set_b(attr.as_bool());
    case integer: return value.set_i(attr.as_int());
    case real: return value.set_f(attr.as_float());
    case string: return value.set_s(attr.as_string());
    case dtype: return value.set_type(to_data_type(attr.as_dtype()));
    case shape: return to_proto(attr.as_shape(), *value.mutable_shape());
    case tensor: return write_tensor(attr.as_tensor(), *value.mutable_tensor());
    case function: return value.mutable_func()->set_name(function_name(attr.as_function()));
    default: break;
      // clang-format on
  }
  proto::AttrValue::List& list = *value.mutable_list();
  switch (attr.kind()) {
      // clang-format off
    case integers: for (const int64_t x : attr.as_ints()) list.add_i(x); break;
    case reals: for (const float x : attr.as_floats()) list.add_f(x); break;
    case strings: for (const std::string& x : attr.as_strings()) list.add_s(x); break;
    case dtypes: for (const DType x : attr.as_dtypes()) list.add_type(to_data_type(x)); break;
    case shapes: for (const Shape& x : attr.as_shapes()) to_proto(x, *list.add_shape()); break;
    case tensors: for (const auto& x : attr.as_tensors()) write_tensor(x, *list.add_tensor()); break;
    default: for (const auto& x : attr.as_functions()) list.add_func()->set_name(function_name(x));
      // clang-format on
  }
}

/// A constant handle becomes an identity of the node that makes its resource.
void GraphWriter::write_handle(const Array& handle, const Scope& scope,
                               proto::NodeDef& definition) {
  const std::shared_ptr<VariableState> variable = variable_in(handle);
  const std::shared_ptr<TableState> table = table_in(handle);
  if (variable != nullptr && scope.function == nullptr) {
    definition.add_input(variable_node(variable));
  } else if (purpose_ == Purpose::viewing) {
    return write_attrs({{"dtype", DType::resource}, {"value", to_tensor(handle)}}, definition);
  } else if (table != nullptr && scope.function == nullptr) {
    WrittenTable& written = written_table(table);
    written.handles.push_back(&definition);
    definition.add_input(written.node);
  } else {
    fail(ErrorCode::unimplemented, "{} cannot be saved in a new graph",
         scope.function == nullptr ? "a queue, a reader or an iterator"
                                   : "a resource that a loop's body itself names");
  }
  definition.set_op("Identity");
  write_attrs({{"T", DType::resource}}, definition);
}

const std::string& GraphWriter::variable_node(const std::shared_ptr<VariableState>& state) {
  const auto [position, is_new] = resource_positions_.try_emplace(state.get(), variables_.size());
  if (is_new) {
    const Type& type = state->declared();
    const DType dtype = state->is_quantized ? as_quantized(type.dtype) : type.dtype;
    const std::string name =
        add_node(state->name(), "VarHandleOp", {}, {{"dtype", dtype}, {"shape", type.shape}});
    write_attrs({{"shared_name", name}}, *definition_.mutable_node()->rbegin());
    variables_.push_back({name, state, dtype});
  }
  return variables_[position->second].node;
}

GraphWriter::WrittenTable& GraphWriter::written_table(const std::shared_ptr<TableState>& state) {
  const auto [position, is_new] = resource_positions_.try_emplace(state.get(), tables_.size());
  if (is_new) {
    const TableState::Definition& table = state->definition();
    if (table.inputs.size() != get_op(table.op).inputs.size()) {
      fail(ErrorCode::unimplemented,
           "the dense table '{}' has no deleted key, which TensorFlow needs", table.name);
    }
    std::vector<std::string> inputs;
    inputs.reserve(table.inputs.size());
    for (const Array& key : table.inputs)
      inputs.push_back(add_constant(table.name + "/reserved_key", key));
    tables_.push_back({add_node(table.name, table.op, inputs, table.attrs), state});
  }
  return tables_[position->second];
}

// To differentiate a branch or a loop, TensorFlow changes its functions and keeps them by name. So
// in a SavedModel no two nodes share one.
std::string GraphWriter::function_name(const FunctionRef& function) {
  const auto written = functions_.find(function);
  if (written != functions_.end() && purpose_ != Purpose::saved_model) return written->second;
  check_stop();
  proto::FunctionDef definition;
  write_function(function->body(), definition);
  const std::string name = function_names_.claim(name_by_contents(function->name(), definition));
  definition.mutable_signature()->set_name(name);
  *definition_.mutable_library()->add_function() = std::move(definition);
  return functions_[function] = name;
}

std::string GraphWriter::gradient_name(const FunctionRef& function) {
  const std::string written = function_name(function);
  auto& registered = *definition_.mutable_library()->add_registered_gradients();
  registered.set_gradient_func(written);
  registered.set_registered_op_type("CustomGradient-" + written);
  return registered.registered_op_type();
}

void GraphWriter::write_function(const Subgraph& body, proto::FunctionDef& definition) {
  proto::FunctionDef::Signature& signature = *definition.mutable_signature();
  Scope scope{.function = &definition, .names = std::vector<std::string>(body.graph->nodes.size())};
  const auto declare = [&](proto::FunctionDef::Arg& arg, const char* name, Output like) {
    arg.set_name(claim_name(name, scope.taken));
    const TensorInfo& info = like.info();
    arg.set_type(to_data_type(info.type.dtype));
    if (info.type.dtype == DType::resource && info.held) {
      proto::FunctionDef::Arg::Held& held = *arg.add_handle_data();
      held.set_dtype(to_data_type(info.held->dtype));
      to_proto(info.held->shape, *held.mutable_shape());
    }
    return arg.name();
  };
  for (const Output& input : body.inputs) {
    scope.names[input.node->id] = declare(*signature.add_input_arg(), "argument", input);
  }
  for (const Node& node : body.graph->nodes) {
    if (scope.names[node.id].empty()) scope.names[node.id] = claim_name(node.name, scope.taken);
    if (node.def == nullptr || node.def->stateful) signature.set_is_stateful(true);
    if (node.def == nullptr && purpose_ != Purpose::viewing) {
      fail(ErrorCode::unimplemented, "a function uses the op {}, which Rillet lacks", node.op);
    }
  }
  write_nodes(*body.graph, scope);
  for (const Output& output : body.outputs) {
    proto::FunctionDef::Result& result = *definition.add_ret();
    result.set_key(declare(*signature.add_output_arg(), "result", output));
    result.set_value(scope.input_name(output));
  }
  for (const Node* target : body.targets) {
    proto::FunctionDef::Result& effect = *definition.add_control_ret();
    effect.set_key(scope.names[target->id]);
    effect.set_value(effect.key());
    signature.add_control_output(effect.key());
  }
}

std::string serialize_for_viewing(const Graph& graph) {
  proto::GraphDef definition;
  GraphWriter(definition, GraphWriter::Purpose::viewing).add(graph.impl());
  return serialize(definition);
}

}  // namespace rillet::formats
