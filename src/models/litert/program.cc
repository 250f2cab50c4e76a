#include "models/litert/program.h"

#include <algorithm>
#include <cmath>

#include "core/exceptions.h"
#include "core/limits.h"
#include "core/names.h"
#include "graph/handles.h"
#include "models/result_names.h"
#include "rillet/array.h"
#include "rillet/graph.h"
#include "rillet/math.h"
#include "rillet/text.h"

namespace rillet::litert {
namespace {

using formats::litert::kCustomOperator;
using formats::litert::kNoTensor;

constexpr int kDequantize = 6;
constexpr int kDensify = 124;

const RuleTable& all_rules() {
  static const RuleTable kAll = [] {
    RuleTable rules;
    for (const auto add : {add_arithmetic_rules, add_array_rules, add_product_rules,
                           add_recurrent_rules, add_state_rules, add_custom_rules})
      add(rules);
    return rules;
  }();
  return kAll;
}

bool has_eight_bits(const TensorRecord& tensor) {
  return Program::is_quantized(tensor) && size_of(tensor.type.dtype) == 1;
}

}  // namespace

const OperatorRule* RuleTable::find(const Operator& op) const {
  if (op.code != kCustomOperator)
    return built_in_.contains(op.code) ? &built_in_.at(op.code) : nullptr;
  const auto found =
      custom_.find(op.custom_code.starts_with(kFlexPrefix) ? kFlexPrefix : op.custom_code);
  return found == custom_.end() ? nullptr : &found->second;
}

std::string node_name_of(const TensorRecord& tensor) {
  std::string name = tensor.name.empty() ? "tensor" : tensor.name;
  std::ranges::replace(name, ':', '_');
  return name;
}

Program::Program(const formats::litert::File& file, bool dequantizes)
    : file_(file), dequantizes_(dequantizes) {
  std::set<std::string> missing;
  int64_t operators = 0;
  for (const SubgraphRecord& one : file.subgraphs) {
    for (const Operator& op : one.operators) {
      ++operators;
      if (all_rules().find(op) != nullptr) continue;
      missing.insert(op.code == kCustomOperator ? printable(op.custom_code)
                                                : fmt::format("built-in operator {}", op.code));
    }
  }
  if (!missing.empty())
    fail(ErrorCode::unimplemented, "{} uses operators that Rillet lacks: {}", *file.name,
         join({missing.begin(), missing.end()}, kNamesInMessage));
  // Subgraphs that call each other twice could otherwise stand for years of work.
  steps_left_ = 16 * operators + 20'000;
}

const SubgraphRecord& Program::subgraph(int64_t index) const {
  formats::require_intact(index >= 0 && index < std::ssize(file_.subgraphs), *file_.name,
                          "there is no subgraph {}", index);
  return file_.subgraphs[index];
}

Tensors Program::call(int64_t index, const Tensors& arguments) {
  return call(index, arguments, subgraph(index).outputs);
}

Tensors Program::call(int64_t index, const Tensors& arguments, const std::vector<int>& wanted) {
  const SubgraphRecord& called = subgraph(index);
  require(arguments.size() == called.inputs.size(), "the subgraph {} has {} inputs, got {}", index,
          called.inputs.size(), arguments.size());
  steps_left_ -= std::ssize(called.operators) + 1;
  if (steps_left_ < 0 || depth_ >= limits().max_nesting)
    fail(ErrorCode::resource_exhausted,
         "subgraphs call each other too often, or deeper than Limits::max_nesting");
  ++depth_;
  const std::shared_ptr<void> leave(nullptr, [this](void* /*none*/) { --depth_; });
  Frame frame(*this, called);
  for (size_t i = 0; i < arguments.size(); ++i) frame.set(called.inputs[i], arguments[i]);
  for (const Operator& op : called.operators) frame.apply(op);
  Tensors results;
  for (const int tensor : wanted) results.push_back(frame.get(tensor));
  return results;
}

bool Program::is_quantized(const TensorRecord& tensor) {
  // Wider integers have scales only as biases, or by accident.
  return tensor.quantization.exists() && size_of(tensor.type.dtype) <= 2;
}

DType Program::dtype_in_graph(const TensorRecord& tensor) const {
  return dequantizes_ && is_quantized(tensor) ? DType::float32 : tensor.type.dtype;
}

Tensor Program::constant(const TensorRecord& tensor) {
  Tensor& value = constants_[{tensor.buffer, tensor.type.dtype, tensor.type.shape.to_vector()}];
  if (!value.defined()) value = to_tensor(value_of(tensor));
  return value;
}

std::string Program::variable_name(const std::string& wanted) {
  // The converter joins the names of all that it has fused.
  return names_.claim(wanted.substr(0, wanted.find(';')));
}

Variable Program::variable(const TensorRecord& tensor, uint32_t partner, const Ints& order,
                           const std::function<Tensor()>& value) {
  const auto key = std::tuple(tensor.buffer, partner, tensor.type.dtype,
                              tensor.type.shape.to_vector(), order, tensor.quantization.scales);
  if (const auto found = variables_.find(key); found != variables_.end()) return found->second;
  const EagerScope eager;
  const Tensor made = value();
  return variables_
      .emplace(key,
               Variable(made, {variable_name(node_name_of(tensor)), is_floating(made.dtype())}))
      .first->second;
}

Variable Program::state(const TensorRecord& tensor) {
  if (const auto found = states_.find(&tensor); found != states_.end()) return found->second;
  require(tensor.type.shape.is_fully_known(), "the state '{}' has no known shape",
          printable(tensor.name));
  check_decompressed(checked_multiply(tensor.type.shape.num_elements(), 4), tensor.name);
  const EagerScope eager;
  const Tensor empty = to_tensor(Array::zeros(DType::float32, tensor.type.shape));
  return states_.emplace(&tensor, Variable(empty, {variable_name(node_name_of(tensor)), false}))
      .first->second;
}

Tensor Program::resource(const std::string& key, const std::function<Tensor()>& make) {
  if (const auto [entry, is_new] = resources_.try_emplace(key); is_new) {
    const EagerScope eager;
    entry->second = make();
  }
  return resources_[key];
}

Tensor Frame::by_blocks(const Tensor& codes, const Quantization& quantization) {
  const Tensor scales = cast(program_.constant(record(quantization.block_scales)), DType::float32);
  const Tensor blocks = reshape(cast(codes, DType::float32), {-1, quantization.block_size});
  return reshape(blocks * reshape(scales, {-1, 1}), codes.shape());
}

Tensor Frame::stored(const TensorRecord& constant) {
  const Tensor value = to_tensor(value_of(constant));
  if (!program_.dequantizes()) return value;
  if (constant.quantization.block_size > 0) return by_blocks(value, constant.quantization);
  if (constant.quantization.exists()) return dequantize(value, constant.quantization);
  return is_half(value.dtype()) ? cast(value, DType::float32) : value;
}

Tensor Frame::get(int tensor) {
  if (const auto found = values_.find(tensor); found != values_.end()) return found->second;
  const TensorRecord& own = record(tensor);
  if (origins_.contains(tensor)) {
    const TensorRecord& origin = record(origins_.at(tensor));
    const Tensor value = program_.constant(origin);
    if (value.dtype() == program_.dtype_in_graph(own)) return value;
    return origin.quantization.exists() ? dequantize(value, origin.quantization)
                                        : cast(value, own.type.dtype);
  }
  require(own.is_constant() || own.type.shape.num_elements() == 0,
          "the tensor '{}' is read before it has a value", printable(own.name));
  const Tensor value = program_.constant(own);
  return value.dtype() == program_.dtype_in_graph(own) ? value
                                                       : dequantize(value, own.quantization);
}

Weight Frame::weight(int tensor, uint32_t partner, const Ints& order) {
  const auto ordered = [&](const Tensor& x) { return order.empty() ? x : transpose(x, order); };
  const TensorRecord& own = record(tensor);
  const TensorRecord& origin = origins_.contains(tensor) ? record(origins_.at(tensor)) : own;
  const bool is_constant = origin.is_constant() && !values_.contains(tensor);
  Weight weight = {is_constant ? program_.variable(origin, partner, order,
                                                   [&] { return ordered(stored(origin)); })
                               : ordered(get(tensor))};
  if (is_half(weight.values.dtype()) && (&origin != &own || program_.dequantizes()))
    weight.values = cast(weight.values, DType::float32);
  if (is_half(own.type.dtype) && weight.values.dtype() != own.type.dtype)
    weight.values = cast(weight.values, own.type.dtype);
  if (!is_integer(weight.values.dtype())) return weight;
  if (origin.quantization.block_size > 0) return {by_blocks(weight.values, origin.quantization)};
  weight.quantization = origin.quantization;
  if (!order.empty())
    weight.quantization.axis =
        static_cast<int>(std::ranges::find(order, origin.quantization.axis) - order.begin());
  return is_floating(own.type.dtype) ? Weight{weight.real()} : weight;
}

bool Frame::takes_reals(const Operator& op, const OperatorRule& rule) const {
  if (rule.treatment == Treatment::passes || program_.dequantizes())
    return rule.treatment != Treatment::passes;
  if (op.inputs.empty() || op.inputs[0] == kNoTensor || op.outputs.empty()) return true;
  const TensorRecord& result = record(op.outputs[0]);
  if (rule.is_exact && has_eight_bits(result) && result.quantization.scales.size() == 1) {
    const auto is_real = [&](int tensor) {
      return tensor != kNoTensor && is_floating(record(tensor).type.dtype);
    };
    const auto is_wide = [&](int tensor) {
      return tensor != kNoTensor && record(tensor).type.dtype == DType::int16;
    };
    return std::ranges::any_of(op.inputs, is_real) || std::ranges::any_of(op.inputs, is_wide);
  }
  if (rule.treatment == Treatment::computes || !Program::is_quantized(result)) return true;
  const auto differs = [&](int tensor) {
    if (tensor == kNoTensor) return false;
    const TensorRecord& other = record(tensor);
    return is_floating(other.type.dtype) ||
           (Program::is_quantized(other) &&
            (other.quantization != result.quantization || other.type.dtype != result.type.dtype));
  };
  return std::ranges::any_of(op.inputs, differs) || std::ranges::any_of(op.outputs, differs);
}

Tensor Frame::as_declared(Tensor result, const TensorRecord& declared, const OperatorRule& rule,
                          bool is_real) const {
  const Quantization& quantization = declared.quantization;
  if (is_real && Program::is_quantized(declared) && is_floating(result.dtype())) {
    if (!program_.dequantizes()) return quantize(result, quantization, declared.type.dtype);
    // The converter drops an activation that the range of the integers has the effect of.
    if (rule.treatment == Treatment::computes && !rule.is_bounded &&
        quantization.scales.size() == 1) {
      const auto [least, greatest] = range_of(declared.type.dtype);
      const auto real = [&](int64_t q) {
        return quantization.scales[0] * static_cast<double>(q - quantization.zero_points[0]);
      };
      result = clip(result, real(least), real(greatest));
    }
  }
  require(result.dtype() == program_.dtype_in_graph(declared),
          "the result is {}, but the file says {}", result.dtype(), declared.type.dtype);
  return result;
}

void Frame::apply(const Operator& op) {
  check_stop();
  if ((op.code == kDequantize || op.code == kDensify) && op.inputs.size() == 1 &&
      op.outputs.size() == 1 && op.inputs[0] != kNoTensor) {
    const int source = origins_.contains(op.inputs[0]) ? origins_.at(op.inputs[0]) : op.inputs[0];
    if (record(source).is_constant() && !values_.contains(source))
      return void(origins_[op.outputs[0]] = source);
  }
  const OperatorRule& rule = *all_rules().find(op);
  const std::string name = op.outputs.empty() ? rule.name : node_name_of(record(op.outputs[0]));
  try {
    const Step step(*this, op, takes_reals(op, rule));
    Tensors results;
    {
      const NameScope scope(name);
      results = rule.function(step);
      require(results.size() >= op.outputs.size(), "it has {} results, but the file says {}",
              results.size(), op.outputs.size());
      for (size_t i = 0; i < op.outputs.size(); ++i)
        results[i] = as_declared(results[i], record(op.outputs[i]), rule, step.takes_reals());
    }
    for (size_t i = 0; i < op.outputs.size(); ++i)
      set(op.outputs[i], formats::name_result(results[i], node_name_of(record(op.outputs[i]))));
  } catch (...) {
    const Error error = current_error();
    throw Error(error.code(),
                fmt::format("{} '{}': {}",
                            printable(op.code == kCustomOperator ? op.custom_code : rule.name),
                            printable(name), error.what()));
  }
}

}  // namespace rillet::litert
