#include "models/quantizing/weight_uses.h"

#include <algorithm>

#include "graph/handles.h"
#include "graph/rewrite.h"
#include "rillet/operation.h"

namespace rillet::quantizing {
namespace {

/// Smaller weights would save little, and are often the most sensitive.
constexpr int64_t kFewestWeights = 1024;

bool passes_handle_on(const Node& node) {
  return node.is(OpKind::identity) || node.op == "Switch" || node.op == "_SwitchN" ||
         node.op == "Snapshot";
}

/// As `tf.tensordot` does around a matrix that needs neither.
bool changes_nothing(const Node& node) {
  if (node.inputs.size() != 2 || node.outputs.size() != 1) return false;
  const Shape& shape = node.inputs[0].info().type.shape;
  if (node.op == "Reshape") return shape.is_fully_known() && node.outputs[0].type.shape == shape;
  const Array& order = node.inputs[1].info().constant;
  return node.op == "Transpose" && order.defined() && std::ranges::is_sorted(order.to_ints());
}

std::optional<MatrixForm> form_in_einsum(const std::string& equation, int rank) {
  const size_t comma = equation.find(',');
  const size_t arrow = equation.find("->");
  if (comma > arrow || arrow == std::string::npos) return std::nullopt;
  const std::string labels = equation.substr(comma + 1, arrow - comma - 1);
  const auto is_summed = [&](char label) {
    return equation.find(label, arrow) == std::string::npos;
  };
  if (std::ssize(labels) != rank) return std::nullopt;
  const bool sums_first = is_summed(labels[0]);
  const auto change =
      std::ranges::find_if(labels, [&](char label) { return is_summed(label) != sums_first; });
  if (change == labels.end() ||
      std::any_of(change, labels.end(), [&](char label) { return is_summed(label) == sums_first; }))
    return std::nullopt;
  return MatrixForm{static_cast<int>(change - labels.begin()), sums_first};
}

}  // namespace

Provenance::Provenance(const Subgraph& flat, const std::vector<VariableRef>& arguments) {
  for (size_t i = 0; i < arguments.size(); ++i)
    handles_[{flat.inputs.at(i).node->id, 0}] = arguments[i];
  for (const Node& node : flat.graph->nodes) {
    if (node.is(OpKind::constant))
      handles_[{node.id, 0}] = variable_in(to_array(node.attr("value").as_tensor()));
    if (node.inputs.empty()) continue;
    if (node.is(OpKind::variable_read)) values_[{node.id, 0}] = handle(node.inputs[0]);
    for (int i = 0; i < std::ssize(node.outputs); ++i) {
      if (node.is(OpKind::loop) && i < std::ssize(node.inputs))
        handles_[{node.id, i}] = handle(node.inputs[i]);
      if (passes_handle_on(node)) handles_[{node.id, i}] = handle(node.inputs[0]);
      if (passes_handle_on(node) || changes_nothing(node))
        values_[{node.id, i}] = value(node.inputs[0]);
    }
  }
}

VariableRef Provenance::find(const Map& map, Output output) {
  const auto found = map.find({output.node->id, output.index});
  return found == map.end() ? nullptr : found->second;
}

std::vector<VariableRef> Provenance::handles(const std::vector<Output>& outputs) const {
  std::vector<VariableRef> all;
  for (const Output& output : outputs) all.push_back(handle(output));
  return all;
}

Subgraph inferred_anew(const Subgraph& flat, const std::vector<Output>& inputs) {
  return rewritten(flat, inputs,
                   [](Node& /*copy*/, const Node& /*original*/, Graph::Impl& /*graph*/) {});
}

Subgraph loop_function(const Node& loop, const char* attr) {
  ResourceStore none;
  const Subgraph flat = flatten(loop.attr(attr).as_function()->body(), none);
  std::vector<Output> inputs = flat.inputs;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].info().type.dtype == DType::resource) inputs[i] = loop.inputs.at(i);
  }
  return inferred_anew(flat, inputs);
}

bool is_gather_of_rows(const Node& node) {
  if (node.op == "ResourceGather") return node.attr("batch_dims").as_int() == 0;
  if (node.op != "GatherV2") return node.op == "Gather";
  const Array& axis = node.inputs[2].info().constant;
  return axis.defined() && axis.to_int() == 0 && node.attr("batch_dims").as_int() == 0;
}

std::optional<MatrixForm> form_in_product(const Node& node) {
  if (node.inputs.size() != 2) return std::nullopt;
  const Shape& shape = node.inputs[1].info().type.shape;
  const int rank = shape.rank();
  if (rank < 2) return std::nullopt;
  if (node.op == "Einsum") return form_in_einsum(node.attr("equation").as_string(), rank);
  if (node.op == "Conv2D" || node.op == "Conv3D") return MatrixForm{rank - 1, true};
  if (node.op != "MatMul" && !node.op.starts_with("BatchMatMul")) return std::nullopt;
  if (shape.slice(0, rank - 2).num_elements() != 1) return std::nullopt;
  return MatrixForm{rank - 1, !node.attr(node.op == "MatMul" ? "transpose_b" : "adj_y").as_bool()};
}

bool is_plain_convolution(const Node& node) {
  if (node.op != "Conv2D" || node.attr("data_format").as_string() != "NHWC") return false;
  const Shape& x = node.inputs[0].info().type.shape;
  const Shape& filter = node.inputs[1].info().type.shape;
  return x.rank() == 4 && filter.rank() == 4 && x[3] == filter[2];
}

int summed_axes(const Node& node, const MatrixForm& form) {
  if (node.op != "Einsum")
    return node.op.starts_with("Conv") ||
                   node.attr(node.op == "MatMul" ? "transpose_a" : "adj_x").as_bool()
               ? 0
               : 1;
  const std::string& equation = node.attr("equation").as_string();
  const size_t comma = equation.find(',');
  const size_t arrow = equation.find("->");
  const std::string x = equation.substr(0, comma);
  const std::string first = equation.substr(comma + 1, form.leading_axes);
  const std::string last =
      equation.substr(comma + 1 + first.size(), arrow - comma - 1 - first.size());
  const std::string& summed = form.sums_rows ? first : last;
  const bool is_plain = x.ends_with(summed) &&
                        equation.substr(arrow + 2) ==
                            x.substr(0, x.size() - summed.size()) + (form.sums_rows ? last : first);
  return is_plain ? static_cast<int>(summed.size()) : 0;
}

Attrs attrs_but_dtypes(const Node& node) {
  Attrs attrs;
  for (const auto& [name, value] : node.attrs) {
    if (value.kind() != Attr::Kind::dtype && !name.starts_with('_')) attrs.set(name, value);
  }
  return attrs;
}

Tensor product_like(const Node& node, const Tensor& x, const Tensor& weight) {
  return call(node.op == "BatchMatMulV3" ? "BatchMatMulV2" : node.op, {x, weight},
              attrs_but_dtypes(node));
}

std::vector<bool> depend_on_inputs(const Graph::Impl& flat) {
  std::vector<bool> varies(flat.nodes.size());
  for (const Node& node : flat.nodes) {
    // A handle that passes a Switch is still the same.
    const auto data = std::span(node.inputs)
                          .first(passes_handle_on(node) ? std::min<size_t>(node.inputs.size(), 1)
                                                        : node.inputs.size());
    varies[node.id] =
        node.is(OpKind::placeholder) || node.op.find("Random") != std::string::npos ||
        std::ranges::any_of(data, [&](Output input) { return varies[input.node->id]; });
  }
  return varies;
}

std::optional<WeightUse> Provenance::weight_of(const Node& product) const {
  const std::optional<MatrixForm> form = form_in_product(product);
  if (!form) return std::nullopt;
  const Output operand = product.inputs[1];
  const Shape& shape = operand.info().type.shape;
  if (const VariableRef variable = value(operand)) return WeightUse{variable, *form};

  const Node& view = *operand.node;
  const VariableRef variable = view.inputs.empty() ? nullptr : value(view.inputs[0]);
  if (variable == nullptr || !shape.is_fully_known()) return std::nullopt;
  // As an output layer reads the table that it is tied to.
  if (view.op == "Transpose" && shape.rank() == 2)
    return WeightUse{variable, {1, !form->sums_rows}, true};
  // As a convolution of one axis does, or Keras in the place of an einsum.
  const bool is_list_of_one = view.op == "Pack" && view.inputs.size() == 1;
  if (view.op != "ExpandDims" && view.op != "Reshape" && !is_list_of_one) return std::nullopt;
  const Shape stored = variable->type().shape;
  for (int axes = 1; axes < stored.rank(); ++axes) {
    if (stored.slice(0, axes).num_elements() == shape.slice(0, form->leading_axes).num_elements())
      return WeightUse{variable, {axes, form->sums_rows}};
  }
  return std::nullopt;
}

void WeightUses::note(const VariableRef& variable, MatrixForm form) {
  if (variable != nullptr &&
      std::ranges::count(weights_, variable, [](const auto& entry) { return entry.first; }) == 0)
    weights_.emplace_back(variable, form);
}

void WeightUses::add_loop(const Node& loop, const Provenance& outer) {
  const std::vector<VariableRef> given = outer.handles(loop.inputs);
  add(loop_function(loop, "cond"), given);
  const Subgraph body = loop_function(loop, "body");
  add(body, given);
  const std::vector<VariableRef> kept = Provenance(body, given).handles(body.outputs);
  for (size_t i = 0; i < given.size(); ++i) {
    if (kept.at(i) != given[i]) ruled_out_.insert({kept[i], given[i]});
  }
}

void WeightUses::add(const Subgraph& flat, const std::vector<VariableRef>& arguments) {
  const Provenance provenance(flat, arguments);
  for (const Node& node : flat.graph->nodes) {
    if (node.is(OpKind::loop)) {
      add_loop(node, provenance);
    } else if (!node.is(OpKind::variable_read) && !passes_handle_on(node) &&
               !is_gather_of_rows(node)) {
      for (const Output& input : node.inputs) ruled_out_.insert(provenance.handle(input));
    }
    if (is_gather_of_rows(node))
      note(node.op == "ResourceGather" ? provenance.handle(node.inputs[0])
                                       : provenance.value(node.inputs[0]),
           {1, false});
    if (const auto use = provenance.weight_of(node)) note(use->variable, use->form);
    if (node.op == "DepthwiseConv2dNative")
      note(*depthwise_filters_.insert(provenance.value(node.inputs[1])).first, kDepthwiseForm);
  }
}

std::vector<std::pair<VariableRef, MatrixForm>> WeightUses::weights(
    const std::set<VariableRef>& wanted) const {
  auto eligible = weights_;
  std::erase_if(eligible, [&](const auto& entry) {
    const Type type = entry.first->type();
    const bool saves_little =
        type.shape.num_elements() < kFewestWeights || depthwise_filters_.contains(entry.first);
    return ruled_out_.contains(entry.first) || type.dtype != DType::float32 ||
           type.shape.rank() <= entry.second.leading_axes ||
           (saves_little && !wanted.contains(entry.first));
  });
  return eligible;
}

}  // namespace rillet::quantizing
