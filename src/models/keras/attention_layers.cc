// Attention, with heads and without.
#include <algorithm>
#include <numeric>

#include "models/keras/layers.h"
#include "rillet/array.h"
#include "rillet/fills.h"
#include "rillet/graph.h"
#include "train/layer_parts.h"

namespace rillet::keras {
namespace {

void show_only(Tensor& shown, const Tensor& some) {
  shown = shown.defined() ? shown && some : some;
}

/// [1, queries, keys].
Tensor causal_mask(const Tensor& query, const Tensor& key) {
  return expand_dims(expand_dims(range(dim_of(query, -2)), 1) >= range(dim_of(key, -2)), 0);
}

Tensor product_of(const std::vector<Tensor>& sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), constant(1), std::multiplies<>());
}

/// Attention over several axes, or beside other axes, is attention over [batch, time, features].
class AsSequences {
 public:
  AsSequences(const Config& axes, int rank) {
    require(rank >= 3, "it needs inputs of [batch, ..., features], got the rank {}", rank);
    std::vector<bool> attended(rank - 1, axes.is_none());
    attended[0] = false;
    for (const int64_t axis : axes.integers()) attended.at(normalize_axis(axis, rank)) = true;
    order_.resize(rank);
    std::iota(order_.begin(), order_.end(), 0);
    const auto first = std::stable_partition(order_.begin(), order_.end() - 1,
                                             [&](int64_t axis) { return !attended[axis]; });
    others_ = static_cast<int>(first - order_.begin());
  }

  bool is_plain() const { return order_.size() == 3 && others_ == 1; }

  Tensor join(const Tensor& x) const {
    if (is_plain()) return x;
    const Tensor moved = transpose(x, order_);
    return reshape_to(moved, {product_of(sizes_of(moved, 0, others_)),
                              product_of(sizes_of(moved, others_, x.rank() - 1)),
                              sizes_of(moved, x.rank() - 1, x.rank())[0]});
  }

  Tensor split(const Tensor& y, const Tensor& query) const {
    if (is_plain()) return y;
    std::vector<Tensor> sizes = sizes_of(transpose(query, order_), 0, query.rank() - 1);
    sizes.push_back(sizes_of(y, 2, 3)[0]);
    Ints back(order_.size());
    for (size_t i = 0; i < order_.size(); ++i) back[order_[i]] = static_cast<int64_t>(i);
    return transpose(reshape_to(y, sizes), back);
  }

  /// To [others..., heads, the query's axes..., the key's axes...].
  Tensor split_weights(const Tensor& weights, const Tensor& query, const Tensor& key) const {
    if (is_plain()) return weights;
    std::vector<Tensor> sizes = sizes_of(transpose(query, order_), 0, query.rank() - 1);
    sizes.insert(sizes.begin() + others_, sizes_of(weights, 1, 2)[0]);
    std::ranges::copy(sizes_of(transpose(key, order_), others_, key.rank() - 1),
                      std::back_inserter(sizes));
    return reshape_to(weights, sizes);
  }

 private:
  Ints order_;
  int others_;
};

MultiHeadAttention heads_for(const Part& part, bool gives_weights) {
  const bool is_grouped = part.kind() != "MultiHeadAttention";
  const auto optional = [&](const char* key) {
    return part[key].is_none() ? std::nullopt
                               : std::optional(Shape(part[key].integers()).num_elements());
  };
  const double dropout = part["dropout"].number(0);
  return {part[is_grouped ? "num_query_heads" : "num_heads"].integer(),
          part[is_grouped ? "head_dim" : "key_dim"].integer(),
          {.value_size = optional("value_dim"),
           .output_size = optional("output_shape"),
           .dropout = dropout,
           .use_bias = part["use_bias"].flag(true),
           .key_heads = optional("num_key_value_heads"),
           .window = optional("sliding_window"),
           .gated = part["use_gate"].flag(),
           // Keras 3 then leaves its fused attention for its Softmax layer.
           .zero_if_all_hidden = part.is_keras3() && (dropout > 0 || gives_weights)}};
}

Tensor attention_mask(const Call& call, const std::array<Value, 3>& inputs, const Tensor& query,
                      const Tensor& key) {
  Tensor shown;
  const std::array names = {"query_mask", "value_mask", "key_mask"};
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Tensor& given = call.keyword(names[i]).tensor;
    const Tensor& mask = given.defined() ? given : inputs[i].mask;
    if (mask.defined())
      show_only(shown, expand_dims(as_dtype(mask, DType::boolean), i == 0 ? -1 : -2));
  }
  if (call.keyword("use_causal_mask").literal.flag()) show_only(shown, causal_mask(query, key));
  const Value& given = call.keyword("attention_mask");
  if (given.is_none()) return shown;
  Tensor mask = as_dtype(given.as_tensor(), DType::boolean);
  if (mask.rank() == 2) mask = expand_dims(mask, 0);
  if (mask.rank() == 4 && shown.defined()) shown = expand_dims(shown, 1);
  show_only(shown, mask);
  return shown;
}

Rule multi_head(Part& part) {
  return [&part, made = std::make_shared<std::optional<MultiHeadAttention>>()](const Call& call) {
    const Value& query = call.argument(0, "query");
    const Value& value = call.argument(1, "value");
    const Value& key = call.argument(2, "key").is_none() ? value : call.argument(2, "key");
    const bool gives_weights = call.keyword("return_attention_scores").literal.flag();
    if (!*made) *made = heads_for(part, gives_weights);

    const AsSequences layout(part["attention_axes"], query.as_tensor().rank());
    const Tensor q = layout.join(query.as_tensor());
    const Tensor k = layout.join(key.as_tensor());
    const Tensor shown = attention_mask(call, {query, value, key}, q, k);
    if (shown.defined() && !layout.is_plain())
      fail(ErrorCode::unimplemented, "masks need inputs of [batch, time, features], got {}",
           query.tensor.shape());
    const AttentionResult result =
        (*made)->attend_with_weights(q, k, layout.join(value.as_tensor()), {call.training, shown});

    Tensor y = layout.split(result.output, query.tensor);
    if (const Ints last = part["output_shape"].integers(); last.size() > 1) {
      std::vector<Tensor> sizes = sizes_of(y, 0, y.rank() - 1);
      for (const int64_t size : last) sizes.push_back(constant(size, DType::int32));
      y = reshape_to(y, sizes);
    }
    Values results = {{y, query.mask}};
    if (gives_weights)
      results.push_back({layout.split_weights(result.weights, query.tensor, key.tensor)});
    return results;
  };
}

Rule single_head(Part& part) {
  const bool is_additive = part.kind() == "AdditiveAttention";
  const bool is_concat = part["score_mode"].text("dot") == "concat";
  const PlainAttention layer(is_additive ? AttentionScore::additive
                             : is_concat ? AttentionScore::concat
                                         : AttentionScore::dot,
                             part["use_scale"].flag(is_additive),
                             {.dropout = part["dropout"].number(0)});
  return [layer, &part](const Call& call) {
    Values inputs = call.inputs();
    require(inputs.size() >= 2, "it needs a query and a value");
    const Values& masks = call.keyword("mask").items;
    for (size_t i = 0; i < std::min(masks.size(), inputs.size()); ++i) {
      if (masks[i].tensor.defined()) inputs[i].mask = as_dtype(masks[i].tensor, DType::boolean);
    }
    const Value& query = inputs[0];
    Tensor shown = inputs[1].mask.defined() ? expand_dims(inputs[1].mask, -2) : Tensor();
    if (part["causal"].flag() || call.keyword("use_causal_mask").literal.flag())
      show_only(shown, causal_mask(query.tensor, inputs[1].tensor));
    const AttentionResult result =
        layer.attend(query.tensor, inputs.back().tensor, inputs[1].tensor, {call.training, shown});
    Values results = {{query.mask.defined() ? where(expand_dims(query.mask, -1), result.output, 0)
                                            : result.output,
                       query.mask}};
    if (call.keyword("return_attention_scores").literal.flag()) results.push_back({result.weights});
    return results;
  };
}

}  // namespace

LayerTable attention_layers() {
  return {{"MultiHeadAttention", multi_head},
          {"GroupedQueryAttention", multi_head},
          {"GroupQueryAttention", multi_head},
          {"Attention", single_head},
          {"AdditiveAttention", single_head}};
}

}  // namespace rillet::keras
