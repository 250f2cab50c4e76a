// Multi-head attention. In the equations, b is the batch, q a query's position and k a key's,
// f a feature, h a head and s a place in a head.
#include <cmath>

#include "core/check.h"
#include "rillet/array.h"
#include "rillet/layers.h"
#include "rillet/math.h"

namespace rillet {
namespace {

struct Projection {
  Tensor operator()(const char* equation, const Tensor& x) const {
    const Tensor y = einsum(equation, {x, *kernel});
    return bias ? y + *bias : y;
  }

  std::optional<Variable> kernel;
  std::optional<Variable> bias;
};

class Attention : public Layer::Definition {
 public:
  Attention(int64_t heads, int64_t key_size, const AttentionOptions& options)
      : Definition(options.name), heads_(heads), key_size_(key_size), options_(options) {
    const int64_t least = std::min(
        {heads, key_size, options.value_size.value_or(1), options.output_size.value_or(1)});
    require(least > 0, "the heads and sizes of the layer '{}' must be positive, got {}", name(),
            least);
    if (options.dropout != 0) dropout_ = add_layer(Dropout(options.dropout));
  }

  void build(DType dtype, const Shape& input) override { build_for(dtype, input, input, input); }

  void build_for(DType dtype, const Shape& query, const Shape& key, const Shape& value) {
    const Shape keys = {heads_, key_size_};
    const Shape values = {heads_, options_.value_size.value_or(key_size_)};
    const int64_t features = features_of(query);
    query_ = add_projection("query", dtype, {features}, keys);
    key_ = add_projection("key", dtype, {features_of(key)}, keys);
    value_ = add_projection("value", dtype, {features_of(value)}, values);
    output_ = add_projection("output", dtype, values, {options_.output_size.value_or(features)});
  }

  Tensor call(const Tensor& x, const CallOptions& options) const override {
    return attend(x, x, x, options);
  }

  Tensor attend(const Tensor& query, const Tensor& key, const Tensor& value,
                const CallOptions& options) const {
    const double scale = 1 / std::sqrt(static_cast<double>(key_size_));
    Tensor scores = einsum("bqhs,bkhs->bhqk",
                           {query_("bqf,fhs->bqhs", query) * scale, key_("bkf,fhs->bkhs", key)});
    // A finite score keeps a row in which everything is hidden free of NaN.
    const double hidden = scores.dtype() == DType::float16 ? -3e4 : -1e9;
    if (options.mask.defined()) scores = where(for_all_heads(options.mask), scores, hidden);
    if (options_.causal) {
      const Tensor is_past = expand_dims(range(dim_of(query, 1)), 1) >= range(dim_of(key, 1));
      scores = where(is_past, scores, hidden);
    }
    Tensor weights = softmax(scores);
    if (dropout_) weights = (*dropout_)(weights, options);
    return output_("bqhs,hsf->bqf",
                   einsum("bhqk,bkhs->bqhs", {weights, value_("bkf,fhs->bkhs", value)}));
  }

 private:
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
          options_.kernel_initializer({inputs.num_elements(), outputs.num_elements()}, dtype),
          shape);
    };
    Projection projection;
    projection.kernel = add_weight(role + "/kernel", dtype, inputs.concat(outputs), as_matrix);
    if (options_.use_bias)
      projection.bias = add_weight(role + "/bias", dtype, outputs, options_.bias_initializer);
    return projection;
  }

  Tensor for_all_heads(const Tensor& mask) const {
    require(mask.dtype() == DType::boolean && (mask.rank() == 2 || mask.rank() == 3),
            "the layer '{}' needs a bool mask of [batch, keys] or [batch, queries, keys], got {}{}",
            name(), mask.dtype(), mask.shape());
    return expand_dims(mask.rank() == 2 ? expand_dims(mask, 1) : mask, 1);
  }

  int64_t heads_;
  int64_t key_size_;
  AttentionOptions options_;
  Projection query_;
  Projection key_;
  Projection value_;
  Projection output_;
  std::optional<Layer> dropout_;
};

}  // namespace

MultiHeadAttention::MultiHeadAttention(int64_t heads, int64_t key_size,
                                       const AttentionOptions& options)
    : Layer(std::make_shared<Attention>(heads, key_size, options)) {}

Tensor MultiHeadAttention::attend(const Operand& query, const Operand& key, const Operand& value,
                                  const CallOptions& options) const {
  auto& attention = static_cast<Attention&>(definition());
  Tensor y;
  enter([&] { attention.build_for(query.dtype(), query.shape(), key.shape(), value.shape()); },
        [&] { y = attention.attend(query.tensor(), key.tensor(), value.tensor(), options); });
  return y;
}

}  // namespace rillet
