#include "models/quantizing/rewriting.h"

#include <cmath>

#include "graph/handles.h"
#include "graph/rewrite.h"
#include "models/quantizing/loop_state.h"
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

/// Gives float32.
Tensor convolve_integers(const Node& node, const Activations& x, const Tensor& codes) {
  // TensorFlow has no depthwise convolution of integers, but float32 holds such short sums exactly.
  return node.op == "Conv2D"
             ? integer_sums(node, x.centred(DType::int32), codes)
             : product_like(node, x.centred(DType::float32), cast(codes, DType::float32));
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

Tensor handle_of(const VariableRef& variable) {
  return to_tensor(Array::holding(DType::resource, variable));
}

NarrowWeight::Handles handles_of(const NarrowWeight& weight, const Tensor& of_codes) {
  NarrowWeight::Handles handles = {of_codes};
  for (const VariableRef& table : weight.group_tables()) handles.push_back(handle_of(table));
  return handles;
}

class Rewriter {
 public:
  Rewriter(const Subgraph& flat, const std::vector<ConvolutionTail>& tails, const Choices& choices,
           const Ranges& ranges)
      : choices_(choices), ranges_(ranges) {
    const auto may_be_integer = [&](const ConvolutionTail& tail) {
      const MatrixForm form = tail.is_depthwise()
                                  ? kDepthwiseForm
                                  : MatrixForm{tail.filter->type().shape.rank() - 1, true};
      return is_integer(tail.filter) && narrow(tail.filter)->form() == form &&
             ranges.results.contains({tail.filter, tail.formula});
    };
    for (const auto& [tail, keeps_channels_apart] : tails_in_bytes(flat, tails, may_be_integer)) {
      const auto progress = std::make_shared<TailInProgress>(*tail, keeps_channels_apart);
      for (const Node* node : {tail->convolution, tail->sum, tail->end}) tails_[node] = progress;
    }
  }

  int64_t integer_products() const { return integer_products_; }

  Subgraph rewrite(const Subgraph& flat, const std::vector<Output>& inputs,
                   const std::vector<VariableRef>& arguments) {
    const Provenance provenance(flat, arguments);
    return rewritten(flat, inputs, [&](Node& copy, const Node& original, Graph::Impl& graph) {
      if (copy.is(OpKind::loop))
        return rewrite_loop(copy, original, provenance.handles(original.inputs), graph);
      if (copy.is(OpKind::constant)) {
        if (const NarrowWeight* weight =
                narrow(variable_in(to_array(copy.attr("value").as_tensor()))))
          copy.attrs.set("value", handle_of(weight->variable()));
      }
      if (copy.inputs.empty()) return;
      const GraphScope scope{Graph(graph.shared_from_this())};
      const NameScope named_after(copy.name);
      const Tensor y = tails_.contains(&original) ? step_of_tail(copy, original, graph)
                                                  : replacement(copy, original, provenance, graph);
      if (y.defined()) become(copy, "Identity", {y.impl().output}, {});
    });
  }

 private:
  struct TailInProgress {
    const ConvolutionTail& tail;
    bool keeps_channels_apart;
    Tensor sums = {};
    /// Of those sums.
    TailFormula formula = {};
    Tensor addend = {};
  };

  bool is_integer(const VariableRef& variable) const {
    return narrow(variable) != nullptr && narrow(variable)->type() == WeightType::int8 &&
           choices_.at(variable).multiplies_integers;
  }

  const Activations* bytes_of(Output original) const {
    const auto found = bytes_.find(original.node);
    return found != bytes_.end() && original.index == 0 ? &found->second : nullptr;
  }

  Activations input_of(const Node& convolution, const VariableRef& filter,
                       const Tensor& given) const {
    const Activations* bytes = bytes_of(convolution.inputs[0]);
    const bool fits = bytes != nullptr && (bytes->has_one_step() || convolution.op != "Conv2D");
    return fits ? *bytes : Activations(given, ranges_.inputs.at(filter));
  }

  /// What each channel of a convolution's result loses on average, as its filter is rounded. Where
  /// inputs are far from 0, that is most of the error.
  Tensor mean_error(const Node& convolution, const VariableRef& filter) const {
    const NarrowWeight& weight = *narrow(filter);
    const Shape& shape = convolution.inputs[1].info().type.shape;
    const EagerScope eager;
    const ValueRange& input = ranges_.inputs.at(filter);
    const Tensor lost = to_tensor(filter->read().borrow()) -
                        weight.read(handles_of(weight, handle_of(weight.variable())));
    const Tensor by_input = sum(reshape(lost, {int64_t{-1}, shape[2], shape[3]}), 0) *
                            expand_dims(input.sums / std::max(input.count, 1.0), 1);
    return convolution.op == "Conv2D" ? sum(by_input, 0) : reshape(by_input, {-1});
  }

  TailFormula on_sums(const ConvolutionTail& tail, const NarrowWeight& weight,
                      const Activations& x) const {
    TailFormula formula = tail.formula;
    const auto errors = mean_error(*tail.convolution, tail.filter).to_vector<float>();
    const auto units = weight.scales({std::ssize(errors)}).to_vector<float>();
    const size_t multiplier = tail.is_depthwise() ? tail.filter->type().shape.dim(-1) : 1;
    for (size_t i = 0; i < errors.size(); ++i) {
      formula.shifts[i] += formula.scales[i] * errors[i];
      formula.scales[i] *= units[i] * x.step(i / multiplier);
    }
    return formula;
  }

  /// Only the end is replaced, which leaves the other nodes without a use.
  Tensor step_of_tail(const Node& copy, const Node& original, Graph::Impl& graph) {
    auto& [tail, keeps_channels_apart, sums, formula, addend] = *tails_.at(&original);
    if (&original == tail.convolution) {
      ++integer_products_;
      const NarrowWeight& weight = *narrow(tail.filter);
      const Activations x = input_of(original, tail.filter, to_tensor(graph, copy.inputs[0]));
      const Tensor codes = weight.read_codes(to_tensor(graph, handle_behind(copy.inputs[1])));
      sums = convolve_integers(original, x, reshape(codes, original.inputs[1].info().type.shape));
      formula = on_sums(tail, weight, x);
    }
    if (&original == tail.sum) addend = to_tensor(graph, copy.inputs[tail.addend_input]);
    if (&original != tail.end) return {};
    const Activations* narrow_addend =
        tail.sum != nullptr ? bytes_of(tail.sum->inputs[tail.addend_input]) : nullptr;
    if (narrow_addend != nullptr && !narrow_addend->has_one_step()) narrow_addend = nullptr;
    const Activations result(sums, formula, ranges_.results.at({tail.filter, tail.formula}),
                             keeps_channels_apart, narrow_addend, addend);
    return bytes_.emplace(&original, result).first->second.reals();
  }

  const NarrowWeight* narrow(const VariableRef& variable) const {
    const auto found = choices_.find(variable);
    return found != choices_.end() && found->second.weight->variable() != nullptr
               ? found->second.weight
               : nullptr;
  }

  void rewrite_loop(Node& loop, const Node& original, const std::vector<VariableRef>& arguments,
                    Graph::Impl& graph) {
    if (std::ranges::none_of(
            arguments, [&](const VariableRef& variable) { return narrow(variable) != nullptr; }))
      return;
    const auto narrow_function = [&](const char* attr) {
      const Subgraph body = loop_function(original, attr);
      std::vector<Output> inputs = body.inputs;
      for (size_t i = 0; i < arguments.size(); ++i) {
        if (narrow(arguments[i]) != nullptr) inputs[i] = loop.inputs[i];
      }
      return rewrite(body, inputs, arguments);
    };
    set_loop_functions(loop, narrow_function("cond"), narrow_function("body"), graph);
  }

  /// Undefined if the node stays.
  Tensor replacement(const Node& copy, const Node& original, const Provenance& provenance,
                     Graph::Impl& graph) {
    const auto input = [&](size_t index) { return to_tensor(graph, copy.inputs[index]); };
    const auto handle = [&](size_t index) {
      return to_tensor(graph, handle_behind(copy.inputs[index]));
    };
    if (const Activations* bytes = bytes_of(original.inputs[0]);
        bytes != nullptr && passes_bytes_on(original)) {
      const Tensor paddings = copy.inputs.size() > 1 ? input(1) : Tensor();
      return bytes_.emplace(&original, bytes->through(original, paddings)).first->second.reals();
    }
    const NarrowWeight* held = narrow(provenance.handle(original.inputs[0]));
    if (held != nullptr && copy.is(OpKind::variable_read))
      return held->read(handles_of(*held, input(0)));
    const NarrowWeight* table =
        held != nullptr ? held : narrow(provenance.value(original.inputs[0]));
    if (table != nullptr && is_gather_of_rows(original))
      return table->gather_rows(handles_of(*table, handle(0)), input(1));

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
    const bool convolves = is_plain_convolution(node) && ranges_.inputs.contains(use.variable);
    const int summed = summed_axes(node, form);
    const bool in_integers = is_integer(use.variable);
    if (use.form != weight.form() ||
        (is_standardized ? channels.rank() != 1 || summed != 1
                         : !in_integers || (!convolves && summed == 0)))
      return {};

    const Tensor x = is_standardized ? given * weight.spreads() : given;
    const Tensor stored = in_integers ? weight.read_codes(handle)
                                      : weight.read_standardized(handles_of(weight, handle));
    const Tensor operand = use.is_transposed ? transpose(stored) : reshape(stored, shape);
    Tensor y;
    if (in_integers) {
      ++integer_products_;
      const Tensor scales = weight.scales(channels);
      if (!convolves) {
        y = multiply_integers(node, x, operand, scales, summed);
      } else {
        const Activations bytes = input_of(node, use.variable, x);
        y = convolve_integers(node, bytes, operand) * (scales * bytes.step(0)) +
            mean_error(node, use.variable);
      }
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
  const Ranges& ranges_;
  // By the original's nodes.
  std::map<const Node*, std::shared_ptr<TailInProgress>> tails_;
  std::map<const Node*, Activations> bytes_;
  int64_t integer_products_ = 0;
};

}  // namespace

Rewritten with_narrow_weights(const Subgraph& flat, const std::vector<ConvolutionTail>& tails,
                              const Choices& choices, const Ranges& ranges) {
  Rewriter rewriter(flat, tails, choices, ranges);
  Subgraph body = rewriter.rewrite(flat, flat.inputs, {});
  return {std::move(body), rewriter.integer_products()};
}

}  // namespace rillet::quantizing
