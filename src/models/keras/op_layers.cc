// Arithmetic on tensors between the layers of a model.
#include <algorithm>
#include <ranges>

#include "models/foreign_ops.h"
#include "models/keras/layers.h"
#include "models/keras/op_arguments.h"
#include "rillet/graph.h"
#include "rillet/reductions.h"
#include "rillet/strings.h"
#include "rillet/text.h"

namespace rillet::keras {
namespace {

const OpTable& all_ops() {
  static const OpTable kAll = [] {
    OpTable ops;
    add_activations(ops);
    add_arithmetic(ops);
    add_array_ops(ops);
    return ops;
  }();
  return kAll;
}

/// Keras 2's layer for a function, an operator, a method or a property.
Rule function_layer(Part& part) {
  part.disable_autocast();
  const std::string symbol =
      part["function"].text(part["method_name"].text(part["attr_name"].text("")));
  Rule rule = op_rule(part, symbol.substr(symbol.rfind('.') + 1));
  if (!rule || symbol.starts_with("sparse.") || symbol.starts_with("ragged.") ||
      symbol.starts_with("strings.")) {
    fail(ErrorCode::unimplemented,
         "tf.{} is not supported. Give an implementation in LoadOptions::custom_layers, or export "
         "a SavedModel",
         printable(symbol));
  }
  return rule;
}

/// JSON has protobuf's int64 as text.
int64_t proto_integer(const Config& value) {
  return value.is_text() ? Config::parse(value.text(), "a node").integer() : value.integer();
}

DType proto_dtype(const Config& value) {
  static const std::map<std::string, const char*> kRenamed = {
      {"float", "float32"}, {"double", "float64"}, {"half", "float16"}};
  std::string name = value.text().substr(std::min<size_t>(3, value.text().size()));
  for (char& letter : name) letter = std::tolower(letter, std::locale::classic());
  return dtype_from_name(kRenamed.contains(name) ? kRenamed.at(name) : name);
}

Attr proto_attr(const Config& value) {
  if (value.contains("type")) return proto_dtype(value["type"]);
  if (value.contains("b")) return value["b"].flag();
  if (value.contains("i")) return proto_integer(value["i"]);
  if (value.contains("f")) return value["f"].number();
  if (value.contains("s")) {
    std::string code = value["s"].text();
    std::ranges::replace(code, '+', '-');
    std::ranges::replace(code, '/', '_');
    const EagerScope eager;
    return strings::decode_base64(Tensor::scalar(code)).item<std::string>();
  }
  const std::vector<std::string> kinds = value["list"].keys();
  if (!value.contains("list") || (!kinds.empty() && kinds[0] != "i"))
    fail(ErrorCode::unimplemented, "the attribute {} is not supported", value.json());
  Ints numbers;
  std::ranges::transform(value["list"]["i"].items(), std::back_inserter(numbers), proto_integer);
  return numbers;
}

/// Early versions of Keras 2 keep a node, and those of its inputs that are constants.
Rule node_layer(Part& part) {
  part.disable_autocast();
  const Config node = part["node_def"];
  Attrs attrs;
  for (const std::string& name : node["attr"].keys()) {
    if (!name.starts_with('_')) attrs.set(name, proto_attr(node["attr"][name]));
  }
  return [=, constants = part["constants"]](const Call& call) {
    const std::vector<Tensor> given = tensors_of(call.inputs());
    std::vector<Tensor> inputs;
    const std::string op = node["op"].text();
    const std::vector<ArgDef>& formal = get_op(op).inputs;
    for (size_t next = 0; inputs.size() < given.size() + constants.keys().size();) {
      const Config literal = constants[std::to_string(inputs.size())];
      const size_t from_end = given.size() + constants.keys().size() - inputs.size();
      const Attr* type =
          formal.empty()
              ? nullptr
              : attrs.find(formal[formal.size() - std::min(from_end, formal.size())].type_attr);
      inputs.push_back(literal.is_none()
                           ? given.at(next++)
                           : Value{.literal = literal}.as_tensor(type != nullptr ? type->as_dtype()
                                                                                 : DType::invalid));
    }
    return values_of(formats::apply_foreign_op(op, inputs, attrs));
  };
}

}  // namespace

std::vector<Tensor> in_common_dtype(const Values& values) {
  DType dtype = DType::boolean;
  for (const Value& value : values) {
    if (value.tensor.defined())
      dtype = value.tensor.dtype() == DType::string ? DType::string
                                                    : promoted(dtype, value.tensor.dtype());
  }
  std::vector<Tensor> tensors;
  for (const Value& value : values) tensors.push_back(value.as_tensor(dtype));
  if (dtype == DType::string) return tensors;
  for (const Tensor& tensor : tensors) dtype = promoted(dtype, tensor.dtype());
  for (Tensor& tensor : tensors) tensor = as_dtype(tensor, dtype);
  return tensors;
}

Tensor OpArguments::x() const { return value(0, {"x", "input", "inputs", "images"}).as_tensor(); }

Tensor OpArguments::real() const {
  const Tensor given = x();
  return is_floating(given.dtype()) || is_complex(given.dtype()) ? given
                                                                 : as_dtype(given, DType::float32);
}

std::vector<Tensor> OpArguments::list() const {
  const Value given = value(0, {"xs", "x", "values", "inputs"});
  std::vector<Tensor> all = in_common_dtype(given.tensor.defined() ? Values{given} : given.items);
  require(!all.empty(), "it needs a list of tensors");
  return all;
}

std::vector<Tensor> OpArguments::pair() const {
  return in_common_dtype({value(0, {"x", "x1", "a"}), value(1, {"y", "x2", "b", "other", "bias"})});
}

Tensor OpArguments::axes() const {
  return value(SIZE_MAX, {"axis", "axes"}).is_none() ? all_axes(x()) : indices({"axis", "axes"});
}

void OpTable::add_list(std::string_view names, const OpFunction& function) {
  for (const auto name : std::views::split(names, ' '))
    functions_[std::string(name.begin(), name.end())] = function;
}

const OpFunction* OpTable::find(std::string_view name) const {
  std::string key(name.ends_with("_v2") ? name.substr(0, name.size() - 3) : name);
  std::erase(key, '_');
  for (char& letter : key) letter = std::tolower(letter, std::locale::classic());
  const auto found = functions_.find(key);
  return found == functions_.end() ? nullptr : &found->second;
}

bool has_op(std::string_view name) { return all_ops().find(name) != nullptr; }

Rule op_rule(Part& part, std::string_view name) {
  const OpFunction* function = all_ops().find(name);
  if (function == nullptr) return {};
  return [function, &part](const Call& call) {
    return values_of((*function)({call, part.config(), part.is_keras3()}));
  };
}

Activation activation_named(std::string_view name, bool is_keras3) {
  const OpFunction* function = all_ops().find(name);
  if (function == nullptr) return {};
  return [=](const Operand& x) { return (*function)({Call{{{x.tensor()}}}, {}, is_keras3}).at(0); };
}

LayerTable op_layers() {
  return {{"TFOpLambda", function_layer},
          {"SlicingOpLambda", function_layer},
          {"InstanceMethod", function_layer},
          {"InstanceProperty", function_layer},
          {"TensorFlowOpLayer", node_layer}};
}

}  // namespace rillet::keras
