#include "models/quantizing/rewriting.h"

#include <cmath>

#include "graph/handles.h"
#include "graph/rewrite.h"
#include "rillet/rillet.h"

namespace rillet::quantizing {
namespace {

/// The axes of a product's weight that its result has.
Shape channels_of(const Node& node, const MatrixForm& form) {
  const Shape& shape = node.inputs[1].info().type.shape;
  if (form.sums_rows) return shape.slice(form.leading_axes, shape.rank());
  return shape.slice(node.op == "Einsum" ? 0 : form.leading_axes - 1, form.leading_axes);
}

Tensor integer_sums(const Node& node, const Tensor& x, const Tensor& codes) {
  return cast(product_like(node, x, cast(codes, DType::int32)), DType::float32);
}

Tensor through_int8(const Tensor& whole) {
  return cast(cast(clip(whole, -128, 127), DType::int8), DType::int32);
}

/// The input has the range that calibration found.
Tensor convolve_integers(const Node& node, const Tensor& x, const Tensor& codes,
                         const Tensor& scales, std::pair<float, float> range) {
  const float low = std::min(range.first, 0.0F);
  const float step = std::max((std::max(range.second, 0.0F) - low) / 255, 1e-30F);
  const auto zero = static_cast<int32_t>(std::lround(-128 - low / step));
  return integer_sums(node, through_int8(round(x * (1 / step)) + zero) - zero, codes) *
         (scales * step);
}

/// Each row has a range of its own, which is found as the model runs. The outliers of a
/// transformer's few rows would take all the steps of a common one.
Tensor multiply_integers(const Node& node, const Tensor& x, const Tensor& codes,
                         const Tensor& scales, int summed) {
  Ints axes;
  for (int axis = -summed; axis < 0; ++axis) axes.push_back(axis);
  const Tensor largest = max(abs(x), axes, {.keep_dims = true});
  Tensor steps = largest / 127;
  for (int axis = summed; axis > scales.rank(); --axis) steps = squeeze(steps, {-1});
  for (int axis = summed; axis < scales.rank(); ++axis) steps = expand_dims(steps, -1);
  return integer_sums(node, through_int8(round(x * divide_no_nan(127, largest))), codes) * scales *
         steps;
}

class Rewriter {
 public:
  Rewriter(const Choices& choices, const InputRanges& ranges)
      : choices_(choices), ranges_(ranges) {}

  int64_t integer_products() const { return integer_products_; }

  Subgraph rewrite(const Subgraph& flat, const std::vector<Output>& inputs,
                   const std::vector<VariableRef>& arguments) {
    const Provenance provenance(flat, arguments);
    return rewritten(flat, inputs, [&](Node& copy, const Node& original, Graph::Impl& graph) {
      if (copy.is(OpKind::loop))
        return rewrite_loop(copy, original, provenance.handles(original.inputs));
      if (copy.is(OpKind::constant)) {
        if (const NarrowWeight* weight =
                narrow(variable_in(to_array(copy.attr("value").as_tensor()))))
          copy.attrs.set("value", to_tensor(Array::holding(DType::resource, weight->variable())));
      }
      if (copy.inputs.empty()) return;
      const GraphScope scope{Graph(graph.shared_from_this())};
      const NameScope named_after(copy.name);
      if (const Tensor y = replacement(copy, original, provenance, graph); y.defined())
        become(copy, "Identity", {y.impl().output}, {});
    });
  }

 private:
  const NarrowWeight* narrow(const VariableRef& variable) const {
    const auto found = choices_.find(variable);
    return found != choices_.end() && found->second.weight->variable() != nullptr
               ? found->second.weight
               : nullptr;
  }

  void rewrite_loop(Node& loop, const Node& original, const std::vector<VariableRef>& arguments) {
    if (std::ranges::none_of(
            arguments, [&](const VariableRef& variable) { return narrow(variable) != nullptr; }))
      return;
    for (const char* attr : {"cond", "body"}) {
      const Subgraph body = loop_function(original, attr);
      std::vector<Output> inputs = body.inputs;
      for (size_t i = 0; i < arguments.size(); ++i) {
        if (narrow(arguments[i]) != nullptr) inputs[i] = loop.inputs[i];
      }
      loop.attrs.set(attr,
                     std::make_shared<const FunctionDef>(loop.attr(attr).as_function()->name(),
                                                         rewrite(body, inputs, arguments)));
    }
  }

  /// Undefined if the node stays.
  Tensor replacement(const Node& copy, const Node& original, const Provenance& provenance,
                     Graph::Impl& graph) {
    const auto input = [&](size_t index) { return to_tensor(graph, copy.inputs[index]); };
    const auto handle = [&](size_t index) {
      return to_tensor(graph, handle_behind(copy.inputs[index]));
    };
    const NarrowWeight* held = narrow(provenance.handle(original.inputs[0]));
    if (held != nullptr && copy.is(OpKind::variable_read)) return held->read(input(0));
    const NarrowWeight* table =
        held != nullptr ? held : narrow(provenance.value(original.inputs[0]));
    if (table != nullptr && is_gather_of_rows(original))
      return table->gather_rows(handle(0), input(1));

    const std::optional<WeightUse> use = provenance.weight_of(original);
    if (!use || narrow(use->variable) == nullptr) return {};
    return narrow_product(original, *use, input(0), handle(1));
  }

  /// Undefined if the product can just as well take the widened weight.
  Tensor narrow_product(const Node& node, const WeightUse& use, const Tensor& given,
                        const Tensor& handle) {
    const NarrowWeight& weight = *narrow(use.variable);
    const Shape& shape = node.inputs[1].info().type.shape;
    const MatrixForm form = form_in_product(node).value_or(use.form);
    const Shape channels = channels_of(node, form);
    const bool is_standardized = weight.means().defined();
    const bool convolves = is_plain_convolution(node) && ranges_.contains(use.variable);
    const int summed = summed_axes(node, form);
    const bool in_integers =
        weight.type() == WeightType::int8 && choices_.at(use.variable).multiplies_integers;
    if (use.form != weight.form() ||
        (is_standardized ? channels.rank() != 1 || summed != 1
                         : !in_integers || (!convolves && summed == 0)))
      return {};

    const Tensor x = is_standardized ? given * weight.spreads() : given;
    const Tensor stored =
        in_integers ? weight.read_codes(handle) : weight.read_standardized(handle);
    const Tensor operand = use.is_transposed ? transpose(stored) : reshape(stored, shape);
    Tensor y;
    if (in_integers) {
      ++integer_products_;
      const Tensor scales = weight.scales(channels);
      y = convolves ? convolve_integers(node, x, operand, scales, ranges_.at(use.variable))
                    : multiply_integers(node, x, operand, scales, summed);
    } else {
      y = product_like(node, x, operand);
    }
    return is_standardized ? y + sum(given * weight.means(), -1, {.keep_dims = true}) : y;
  }

  /// The handle that a variable's value was read from. Each op on the way has it in its first
  /// input.
  static Output handle_behind(Output value) {
    while (value.info().type.dtype != DType::resource) value = value.node->inputs.at(0);
    return value;
  }

  const Choices& choices_;
  const InputRanges& ranges_;
  int64_t integer_products_ = 0;
};

}  // namespace

Rewritten with_narrow_weights(const Subgraph& flat, const Choices& choices,
                              const InputRanges& ranges) {
  Rewriter rewriter(choices, ranges);
  Subgraph body = rewriter.rewrite(flat, flat.inputs, {});
  return {std::move(body), rewriter.integer_products()};
}

std::vector<std::pair<Output, VariableRef>> convolution_inputs(const Subgraph& flat) {
  const Provenance provenance(flat, {});
  const std::vector<int> depths = branch_depths(*flat.graph);
  std::vector<std::pair<Output, VariableRef>> inputs;
  for (const Node& node : flat.graph->nodes) {
    const std::optional<WeightUse> use = provenance.weight_of(node);
    if (use && is_plain_convolution(node) && depths[node.id] == 0)
      inputs.emplace_back(node.inputs[0], use->variable);
  }
  return inputs;
}

}  // namespace rillet::quantizing
