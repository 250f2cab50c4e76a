#include <algorithm>
#include <cmath>
#include <set>

#include "core/names.h"
#include "core/system.h"
#include "graph/handles.h"
#include "graph/rewrite.h"
#include "models/quantizing/weight_uses.h"
#include "rillet/adapting.h"
#include "rillet/array.h"
#include "rillet/fills.h"
#include "rillet/graph.h"
#include "rillet/math.h"
#include "rillet/random.h"
#include "runtime/call_sites.h"
#include "tuning/graph_ends.h"

namespace rillet {
namespace tuning {
namespace {

using quantizing::MatrixForm;
using quantizing::VariableRef;

/// How a product reads a weight: as a matrix from `inputs` to `outputs`.
struct Site {
  /// The largest variable behind it.
  VariableRef weight;
  int64_t inputs;
  int64_t outputs;
  /// Whether the variable has the inputs first. None if it is more than reshaped on the way.
  std::optional<bool> has_inputs_first;

  bool operator==(const Site&) const = default;
};

/// The products of a flat subgraph whose second operand does not depend on its inputs.
class Sites {
 public:
  explicit Sites(const Subgraph& flat) : provenance_(flat, {}), sources_(flat.graph->nodes.size()) {
    const std::vector<bool> varies = quantizing::depend_on_inputs(*flat.graph);
    for (Node& node : flat.graph->nodes) {
      trace_source(node);
      const std::optional<MatrixForm> form = quantizing::form_in_product(node);
      const bool is_site = form && varies[node.inputs[0].node->id] &&
                           !varies[node.inputs[1].node->id] && add(node, *form);
      if (!passes_on(node) && node.op != "Shape") note_other_uses(node, is_site);
    }
  }

  const std::map<int, Site>& by_node() const { return sites_; }
  /// Whether a change of the variable would show anywhere but in these products.
  bool has_other_uses(const VariableRef& weight) const { return used_otherwise_.contains(weight); }

 private:
  struct Source {
    VariableRef weight;
    /// None unless the tensor holds just the weight's elements.
    std::optional<bool> is_transposed;
  };

  bool passes_on(const Node& node) const { return sources_[node.id].is_transposed.has_value(); }

  void trace_source(Node& node) {
    static const std::set<std::string> kViews = {"Reshape", "ExpandDims", "Squeeze",
                                                 "Pack",    "Cast",       "Transpose"};
    Source& own = sources_[node.id];
    if (node.outputs.empty()) return;
    for (const VariableRef& variable :
         {provenance_.handle(node.output()), provenance_.value(node.output())}) {
      if (variable != nullptr && !node.is(OpKind::loop)) own = {variable, false};
    }
    if (own.weight != nullptr || node.inputs.empty()) return;
    const auto size = [](const VariableRef& weight) {
      return weight ? weight->type().shape.num_elements() : -1;
    };
    for (const Output& input : node.inputs) {
      if (size(sources_[input.node->id].weight) > size(own.weight))
        own.weight = sources_[input.node->id].weight;
    }
    const Source& first = sources_[node.inputs[0].node->id];
    const bool is_view = (node.is(OpKind::identity) || kViews.contains(node.op)) &&
                         (node.op != "Pack" || node.inputs.size() == 1);
    if (!is_view || !first.is_transposed || !is_floating(node.outputs[0].type.dtype) ||
        !is_floating(first.weight->type().dtype))
      return;
    const bool transposes = node.op == "Transpose";
    if (!transposes || (first.weight->type().shape == node.inputs[0].info().type.shape &&
                        node.outputs[0].type.shape.rank() == 2))
      own = {first.weight, *first.is_transposed != transposes};
  }

  bool add(const Node& product, MatrixForm form) {
    const Source& source = sources_[product.inputs[1].node->id];
    const auto& [dtype, shape] = product.inputs[1].info().type;
    if (source.weight == nullptr || !is_floating(dtype) || !shape.is_fully_known()) return false;
    const int64_t rows = shape.slice(0, form.leading_axes).num_elements();
    const int64_t columns = shape.slice(form.leading_axes, shape.rank()).num_elements();
    Site& site = sites_[product.id] = {
        source.weight, form.sums_rows ? rows : columns, form.sums_rows ? columns : rows, {}};
    // Half floats would round most of a small change away.
    if (source.is_transposed && !is_half(source.weight->type().dtype) &&
        (!*source.is_transposed || shape.rank() == 2))
      site.has_inputs_first = form.sums_rows != *source.is_transposed;
    return true;
  }

  void note_other_uses(const Node& node, bool is_site) {
    for (size_t i = 0; i < (is_site ? 1 : node.inputs.size()); ++i) {
      if (passes_on(*node.inputs[i].node))
        used_otherwise_.insert(sources_[node.inputs[i].node->id].weight);
    }
  }

  quantizing::Provenance provenance_;
  std::vector<Source> sources_;
  std::map<int, Site> sites_;
  std::set<VariableRef> used_otherwise_;
};

struct Adapter {
  Site site;
  /// [inputs, rank] and [rank, outputs].
  Variable down;
  Variable up;
  double scale;
  bool merges;

  Tensor difference(bool has_inputs_first) const {
    const Tensor whole = matmul(down, up) * scale;
    return has_inputs_first ? whole : transpose(whole);
  }

  /// What to add to the result of `product`, which is `y`.
  Tensor correction(const Node& product, const Tensor& x, const Tensor& y) const {
    const auto like_x = [&](const Tensor& factor) { return cast(factor, x.dtype()); };
    const MatrixForm form = quantizing::form_in_product(product).value_or(MatrixForm());
    Shape weight = product.inputs[1].info().type.shape;
    const int64_t rank = up.shape()[0];
    Tensor narrow;
    if (quantizing::is_plain_convolution(product)) {
      weight[3] = rank;
      narrow = reshape(quantizing::product_like(product, x, like_x(reshape(down, weight))),
                       {int64_t{-1}, rank});
    } else if (quantizing::summed_axes(product, form) > 0) {
      narrow = matmul(reshape(x, {int64_t{-1}, site.inputs}), like_x(down));
    } else {
      return quantizing::product_like(product, x,
                                      like_x(reshape(difference(form.sums_rows), weight)));
    }
    return reshape(matmul(scale == 1 ? narrow : narrow * scale, like_x(up)), shape_of(y));
  }
};

formats::FlatSignature with_adapters(const Model& model, const std::string& key,
                                     const std::vector<Adapter>& adapters) {
  formats::FlatSignature flat = flat_signature(model, key);
  const Sites sites(flat.body);
  flat.body = rewritten(
      flat.body, flat.body.inputs, [&](Node& copy, const Node& original, Graph::Impl& graph) {
        const auto site = sites.by_node().find(original.id);
        if (site == sites.by_node().end()) return;
        const auto adapter = std::ranges::find(adapters, site->second, &Adapter::site);
        if (adapter == adapters.end()) return;
        const GraphScope scope{Graph(graph.shared_from_this())};
        const NameScope named_after(copy.name + "/lora");
        const Tensor x = to_tensor(graph, copy.inputs[0]);
        const Tensor y = quantizing::product_like(original, x, to_tensor(graph, copy.inputs[1]));
        become(copy, "Identity", {(y + adapter->correction(original, x, y)).impl().output}, {});
      });
  return flat;
}

std::vector<Adapter> make_adapters(const Model& model, const LoraOptions& options) {
  const Sites sites(flat_signature(model, options.signature).body);
  std::vector<Adapter> adapters;
  std::vector<std::string> candidates;
  std::set<std::string> unmatched(options.weights.begin(), options.weights.end());
  for (const auto& [node, site] : sites.by_node()) {
    const std::string& name = site.weight->name();
    if (std::ranges::count(options.except, name, &Variable::name) +
            std::ranges::count(adapters, site, &Adapter::site) >
        0)
      continue;
    candidates.push_back(name);
    bool is_wanted =
        options.weights.empty() && !(site.has_inputs_first && sites.has_other_uses(site.weight));
    for (const std::string& pattern : options.weights) {
      if (!system::matches_glob(pattern, name)) continue;
      is_wanted = true;
      unmatched.erase(pattern);
    }
    if (!is_wanted) continue;
    const Tensor uniform = stateless::random_uniform(Shape{site.inputs, options.rank},
                                                     {options.seed, std::ssize(adapters)});
    adapters.push_back({site,
                        Variable((2 * uniform - 1) / std::sqrt(static_cast<double>(site.inputs)),
                                 {.name = name + "/lora_down"}),
                        Variable(zeros({options.rank, site.outputs}), {.name = name + "/lora_up"}),
                        options.alpha.value_or(options.rank) / static_cast<double>(options.rank),
                        site.has_inputs_first && !sites.has_other_uses(site.weight)});
  }
  if (!unmatched.empty())
    fail_unknown("weight of a product that matches", *unmatched.begin(), candidates);
  require(!adapters.empty(),
          "the model has no floating dense layer or convolution, outside loops, that could have an "
          "adapter");
  for (Adapter& adapter : adapters) {
    const auto shares_weight = [&](const auto& entry) {
      return entry.second.weight == adapter.site.weight && entry.second != adapter.site;
    };
    adapter.merges = adapter.merges && std::ranges::none_of(sites.by_node(), shares_weight);
  }
  return adapters;
}

}  // namespace
}  // namespace tuning

class Lora::Impl {
 public:
  Impl(const Model& given, const LoraOptions& options)
      : original(tuning::with_float_products(given)),
        adapters(tuning::make_adapters(original, options)),
        adapted(tuning::edited(
                    original, options.signature,
                    [all = adapters](const Model& model, const std::string& key) {
                      return tuning::with_adapters(model, key, all);
                    },
                    "its adapters are not merged, which those of narrow or tied weights cannot be")
                    .with_task(given.task())) {
    for (const tuning::Adapter& adapter : adapters)
      variables.insert(variables.end(), {adapter.down, adapter.up});
  }

  Model original;
  std::vector<tuning::Adapter> adapters;
  Model adapted;
  std::vector<Variable> variables;
};

Lora::Lora(const Model& model, const LoraOptions& options) {
  require(options.rank > 0, "the rank of an adapter must be positive, got {}", options.rank);
  const EagerScope eager;
  const WithoutCallSites unattributed;
  impl_ = std::make_shared<const Impl>(model, options);
}

const Model& Lora::model() const { return impl_->adapted; }
const std::vector<Variable>& Lora::variables() const { return impl_->variables; }
bool Lora::merges_whole() const {
  return std::ranges::all_of(impl_->adapters, &tuning::Adapter::merges);
}

Model Lora::merge() const {
  const EagerScope eager;
  const WithoutCallSites unattributed;
  std::vector<tuning::Adapter> rest;
  for (const tuning::Adapter& adapter : impl_->adapters) {
    if (!adapter.merges) {
      rest.push_back(adapter);
      continue;
    }
    const Tensor weight = to_tensor(adapter.site.weight->read().borrow());
    const Tensor difference =
        reshape(adapter.difference(adapter.site.has_inputs_first.value_or(true)), weight.shape());
    adapter.site.weight->assign(to_array(weight + cast(difference, weight.dtype())));
    adapter.up.assign(zeros(adapter.up.shape()));
  }
  if (rest.empty()) return impl_->original;
  formats::FlatSignatures flat;
  for (const auto& [key, signature] : impl_->original.signatures())
    flat.emplace(key, tuning::with_adapters(impl_->original, key, rest));
  formats::LoadedModel loaded = formats::model_of(flat, impl_->original.session());
  loaded.task = impl_->original.task();
  loaded.beyond_keras = formats::loaded_of(impl_->adapted).beyond_keras;
  return formats::as_model(std::move(loaded));
}

}  // namespace rillet
