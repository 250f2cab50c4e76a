// Attention. In the equations, b is the batch, q a query's position and k a key's, f a feature,
// h a head and s a place in a head.
#include <cmath>

#include "core/check.h"
#include "rillet/array.h"
#include "rillet/layers.h"
#include "rillet/reductions.h"
#include "train/layer_parts.h"

namespace rillet {
namespace {

/// What turns scores into weights, whatever made the scores.
class Weighing : public Layer::Definition {
 public:
  explicit Weighing(const AttentionOptions& options) : Definition(options.name), options_(options) {
    if (options.dropout != 0) dropout_ = add_layer(Dropout(options.dropout));
  }

  void build(DType dtype, const Shape& input) override { build_for(dtype, input, input, input); }
  Tensor call(const Tensor& x, const CallOptions& options) const override {
    return attend(x, x, x, options).output;
  }

  virtual void build_for(DType dtype, const Shape& query, const Shape& key, const Shape& value) = 0;
  virtual AttentionResult attend(const Tensor& query, const Tensor& key, const Tensor& value,
                                 const CallOptions& options) const = 0;

 protected:
  const AttentionOptions& options() const { return options_; }

  /// `scores` ends in [queries, keys].
  Tensor weights_of(const Tensor& scores, const Tensor& mask) const {
    Tensor shown = mask.defined() ? spread(mask, scores.rank()) : mask;
    const auto show_only = [&](const Tensor& some) {
      shown = shown.defined() ? shown && some : some;
    };
    if (options_.causal || options_.window) {
      const Tensor age = expand_dims(range(dim_of(scores, -2)), 1) - range(dim_of(scores, -1));
      if (options_.causal) show_only(age >= 0);
      if (options_.window) show_only(abs(age) < *options_.window);
    }
    if (!shown.defined()) return softmax(scores);
    // A finite score keeps a row in which everything is hidden free of NaN.
    const double hidden = scores.dtype() == DType::float16 ? -3e4 : -1e9;
    const Tensor weights = softmax(where(shown, scores, hidden));
    return options_.zero_if_all_hidden ? where(shown, weights, 0) : weights;
  }

  Tensor dropped(const Tensor& weights, const CallOptions& options) const {
    return dropout_ ? (*dropout_)(weights, options) : weights;
  }

 private:
  Tensor spread(const Tensor& mask, int rank) const {
    require(mask.dtype() == DType::boolean && mask.rank() >= 2 && mask.rank() <= rank,
            "the layer '{}' needs a bool mask of [batch, keys] or [batch, queries, keys], got {}{}",
            name(), mask.dtype(), mask.shape());
    Tensor wide = mask;
    while (wide.rank() < rank) wide = expand_dims(wide, 1);
    return wide;
  }

  AttentionOptions options_;
  std::optional<Layer> dropout_;
};

class Attention : public Weighing {
 public:
  Attention(int64_t heads, int64_t key_size, const AttentionOptions& options)
      : Weighing(options),
        heads_(heads),
        key_heads_(options.key_heads.value_or(heads)),
        key_size_(key_size) {
    const int64_t least = std::min({heads, key_heads_, key_size, options.value_size.value_or(1),
                                    options.output_size.value_or(1)});
    require(least > 0, "the heads and sizes of the layer '{}' must be positive, got {}", name(),
            least);
    require(heads % key_heads_ == 0, "the layer '{}' cannot split {} heads into {} groups", name(),
            heads, key_heads_);
  }

  void build_for(DType dtype, const Shape& query, const Shape& key, const Shape& value) override {
    const int64_t value_size = options().value_size.value_or(key_size_);
    const int64_t features = features_of(query);
    query_ = add_projection("query", dtype, {features}, {heads_, key_size_});
    key_ = add_projection("key", dtype, {features_of(key)}, {key_heads_, key_size_});
    if (options().gated) gate_ = add_projection("gate", dtype, {features}, {heads_, value_size});
    value_ = add_projection("value", dtype, {features_of(value)}, {key_heads_, value_size});
    output_ = add_projection("output", dtype, {heads_, value_size},
                             {options().output_size.value_or(features)});
  }

  AttentionResult attend(const Tensor& query, const Tensor& key, const Tensor& value,
                         const CallOptions& call) const override {
    const double scale = 1 / std::sqrt(static_cast<double>(key_size_));
    const Tensor weights = weights_of(
        einsum("bqhs,bkhs->bhqk", {project(query_, query) * scale, for_all_heads(key_, key)}),
        call.mask);
    Tensor mixed =
        einsum("bhqk,bkhs->bqhs", {dropped(weights, call), for_all_heads(value_, value)});
    if (options().gated) mixed *= sigmoid(project(gate_, query));
    return {project(output_, mixed, "bqhs,hsf->bqf"), weights};
  }

 private:
  struct Projection {
    std::optional<Variable> kernel;
    std::optional<Variable> bias;
  };

  int64_t features_of(const Shape& input) const {
    require(input.rank() == 3, "the layer '{}' needs [batch, time, features], got {}", name(),
            input);
    return known_size(input, -1);
  }

  Projection add_projection(const std::string& role, DType dtype, const Shape& inputs,
                            const Shape& outputs) {
    // The initialiser sees a matrix, so that it finds the true fan-in and fan-out.
    const auto as_matrix = [&](const Shape& shape, DType /*dtype*/) {
      return reshape(
          options().kernel_initializer({inputs.num_elements(), outputs.num_elements()}, dtype),
          shape);
    };
    Projection projection;
    projection.kernel = add_weight(role + "/kernel", dtype, inputs.concat(outputs), as_matrix);
    if (options().use_bias)
      projection.bias = add_weight(role + "/bias", dtype, outputs, options().bias_initializer);
    return projection;
  }

  Tensor project(const Projection& projection, const Tensor& x,
                 const char* equation = "bqf,fhs->bqhs") const {
    const Tensor y = einsum(equation, {x, read(*projection.kernel)});
    return projection.bias ? y + read(*projection.bias) : y;
  }

  Tensor for_all_heads(const Projection& projection, const Tensor& x) const {
    Tensor y = project(projection, x);
    if (key_heads_ == heads_) return y;
    return gather(y, range(heads_) / (heads_ / key_heads_), {.axis = 2});
  }

  int64_t heads_;
  int64_t key_heads_;
  int64_t key_size_;
  Projection query_;
  Projection key_;
  Projection gate_;
  Projection value_;
  Projection output_;
};

class ScoredAttention : public Weighing {
 public:
  ScoredAttention(AttentionScore score, bool scaled, const AttentionOptions& options)
      : Weighing(options), score_(score), scaled_(scaled) {}

  void build_for(DType dtype, const Shape& query, const Shape& /*key*/,
                 const Shape& /*value*/) override {
    const Shape shape = score_ == AttentionScore::additive ? Shape{known_size(query, -1)} : Shape();
    if (scaled_) scale_ = add_weight("scale", dtype, shape, initializers::ones());
    if (score_ == AttentionScore::concat)
      weight_ = add_weight("concat_score_weight", dtype, {}, initializers::ones());
  }

  AttentionResult attend(const Tensor& query, const Tensor& key, const Tensor& value,
                         const CallOptions& call) const override {
    const Tensor weights = dropped(weights_of(scores_of(query, key), call.mask), call);
    return {matmul(weights, value), weights};
  }

 private:
  Tensor scores_of(const Tensor& query, const Tensor& key) const {
    const auto scaled = [&](const Tensor& x) { return scale_ ? x * read(*scale_) : x; };
    if (score_ == AttentionScore::dot) return scaled(matmul(query, key, {.transpose_b = true}));
    const Tensor pairs = expand_dims(query, -2) + expand_dims(key, -3);
    if (score_ == AttentionScore::additive) return sum(scaled(tanh(pairs)), -1);
    return read(*weight_) * sum(tanh(scaled(pairs)), -1);
  }

  AttentionScore score_;
  bool scaled_;
  std::optional<Variable> scale_;
  std::optional<Variable> weight_;
};

}  // namespace

MultiHeadAttention::MultiHeadAttention(int64_t heads, int64_t key_size,
                                       const AttentionOptions& options)
    : Layer(std::make_shared<Attention>(heads, key_size, options)) {}

AttentionResult MultiHeadAttention::attend_with_weights(const Operand& query, const Operand& key,
                                                        const Operand& value,
                                                        const CallOptions& options) const {
  auto& self = static_cast<Weighing&>(definition());
  AttentionResult result;
  enter([&] { self.build_for(query.dtype(), query.shape(), key.shape(), value.shape()); },
        [&] { result = self.attend(query.tensor(), key.tensor(), value.tensor(), options); });
  return result;
}

PlainAttention::PlainAttention(AttentionScore score, bool scaled, const AttentionOptions& options)
    : Layer(std::make_shared<ScoredAttention>(score, scaled, options)) {}

AttentionResult PlainAttention::attend(const Operand& query, const Operand& key,
                                       const Operand& value, const CallOptions& options) const {
  auto& self = static_cast<Weighing&>(definition());
  AttentionResult result;
  enter([&] { self.build(query.dtype(), query.shape()); },
        [&] { result = self.attend(query.tensor(), key.tensor(), value.tensor(), options); });
  return result;
}

}  // namespace rillet
