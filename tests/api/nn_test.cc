#include "rillet/nn.h"

#include <cmath>

#include "api/numeric_checks.h"

namespace rillet::testing {
namespace {

Tensor floats(const Shape& shape) { return cast(counting(shape), DType::float32); }

TEST(Activations, GiveTheirValues) {
  const Tensor x = Tensor::of({-1.0, 0.0, 7.0});
  EXPECT_NUMBERS(relu(x), {0, 0, 7});
  EXPECT_NUMBERS(relu6(x), {0, 0, 6});
  EXPECT_NUMBERS(leaky_relu(x, 0.25), {-0.25, 0, 7});
  EXPECT_NUMBERS(elu(x), {-0.632121, 0, 7});
  EXPECT_NUMBERS(selu(x), {-1.111331, 0, 7.354907});
  EXPECT_NUMBERS(softplus(x), {0.313262, 0.693147, 7.000911});
  EXPECT_NUMBERS(softsign(x), {-0.5, 0, 0.875});
  EXPECT_NUMBERS(gelu(x), {-0.158655, 0, 7});
  EXPECT_NUMBERS(gelu_tanh(x), {-0.158808, 0, 7});
  EXPECT_NUMBERS(swish(x), {-0.268941, 0, 6.993623});
}

TEST(Activations, RectifiersHaveNoSlopeAtTheirKinks) {
  const Tensor x = Tensor::of({0.0, 3.0, 6.0});
  EXPECT_NUMBERS(grad(relu)(x), {0, 1, 1});
  EXPECT_NUMBERS(grad(relu6)(x), {0, 1, 0});
}

TEST(Softmax, WorksAlongAnyAxisAndDoesNotOverflow) {
  const Tensor x = 1000 + log(Tensor::of({1.0, 3.0, 1.0, 1.0}, {2, 2}));
  EXPECT_NUMBERS(softmax(x), {0.25, 0.75, 0.5, 0.5});
  EXPECT_NUMBERS(exp(log_softmax(x, 0)), {0.5, 0.75, 0.5, 0.25});
  EXPECT_NUMBERS(run_in_graph([](const Tensor& t) { return softmax(t, -2); }, x),
                 {0.5, 0.75, 0.5, 0.25});
  EXPECT_THROW(softmax(x, 2), Error);
}

TEST(Convolution, PadsStridesAndDilates) {
  const Tensor x = floats({1, 5, 1});
  const Tensor filter = Tensor::of<float>({1, 10}, {2, 1, 1});
  EXPECT_NUMBERS(conv1d(x, filter), {10, 21, 32, 43});
  EXPECT_NUMBERS(conv1d(x, filter, {.strides = 2, .padding = Padding::same}), {10, 32, 4});
  EXPECT_NUMBERS(conv1d(x, filter, {.dilations = 3}), {30, 41});
  EXPECT_NUMBERS(conv1d(x, filter, {.strides = 3, .explicit_padding = {{2, 1}}}), {0, 21, 4});
  EXPECT_NUMBERS(conv2d(floats({1, 2, 3, 1}), ones({2, 1, 1, 1}), {.strides = {1, 2}}), {3, 7});
  EXPECT_NUMBERS(conv3d(floats({1, 2, 2, 2, 1}), ones({2, 2, 1, 1, 1})), {12, 16});
}

TEST(Convolution, KeepsGroupsOfChannelsApart) {
  const Tensor x = floats({1, 1, 1, 4});
  const Tensor each = Tensor::of<float>({1, 2, 3, 4}, {1, 1, 4, 1});
  EXPECT_NUMBERS(conv2d(x, ones({1, 1, 2, 2})), {1, 5});
  EXPECT_NUMBERS(depthwise_conv2d(x, each), {0, 2, 6, 12});
  EXPECT_NUMBERS(separable_conv2d(x, each, ones({1, 1, 4, 1})), {20});
}

TEST(Convolution, GivesTheSameWithChannelsFirst) {
  const Tensor x = noise({2, 5, 3});
  const Tensor filter = noise({2, 3, 4});
  const Tensor bias = noise({4});
  constexpr auto kFirst = DataFormat::channels_first;
  const Tensor y = conv1d(matrix_transpose(x), filter, {.strides = 2, .data_format = kFirst});
  EXPECT_NUMBERS(matrix_transpose(bias_add(y, bias, kFirst)),
                 numbers(bias_add(conv1d(x, filter, {.strides = 2}), bias)));
}

TEST(Convolution, TransposesAreAdjoint) {
  const auto check = [](auto forward, auto transposed, const Shape& shape,
                        const Shape& filter_shape) {
    const ConvOptions options = {.strides = 2, .padding = Padding::same};
    const Tensor x = noise(shape);
    const Tensor filter = noise(filter_shape, 1);
    const Tensor y = forward(x, filter, options);
    EXPECT_NUMBERS(sum(x * transposed(y, filter, shape, options)), numbers(sum(y * y)));
  };
  check(conv1d, conv1d_transpose, {2, 5, 2}, {3, 2, 3});
  check(conv2d, conv2d_transpose, {1, 5, 4, 2}, {3, 2, 2, 3});
  check(conv3d, conv3d_transpose, {1, 3, 4, 3, 1}, {2, 2, 3, 1, 2});
}

TEST(Convolution, RefusesWhatDoesNotFit) {
  const Tensor x = ones({1, 4, 4, 3});
  const Tensor filter = ones({2, 2, 3, 1});
  EXPECT_FAILS(conv2d(x, ones({2, 2, 2, 1})), "3 channels must be a multiple of the 2");
  EXPECT_FAILS(conv2d(x, ones({7, 2, 3, 1})), "spans 7 does not fit");
  EXPECT_FAILS(conv2d(x, filter, {.strides = 0}), "strides must be positive");
  EXPECT_FAILS(conv2d(x, filter, {.strides = {1, 1, 1}}), "each of 2 spatial axes");
  EXPECT_FAILS(conv2d(x, filter, {.explicit_padding = {{1, 1}}}), "one pair for each");
  EXPECT_FAILS(conv2d_transpose(x, filter, {1, 9, 9, 3}), "out_backprop");
}

TEST(Pooling, IgnoresPadding) {
  const Tensor x = -1 - floats({1, 5, 1});
  EXPECT_NUMBERS(max_pool1d(x, 2, {.padding = Padding::same}), {-1, -3, -5});
  EXPECT_NUMBERS(avg_pool1d(x, 3, {.strides = 2, .padding = Padding::same}), {-1.5, -3, -4.5});
  EXPECT_NUMBERS(max_pool2d(floats({1, 2, 4, 1}), 2), {5, 7});
  EXPECT_NUMBERS(avg_pool2d(floats({1, 2, 2, 1}), {2, 1}), {1, 2});
  EXPECT_NUMBERS(max_pool3d(floats({1, 2, 2, 2, 1}), 2), {7});
  EXPECT_NUMBERS(avg_pool3d(floats({1, 2, 2, 2, 1}), 2), {3.5});
}

TEST(Pooling, TreatsTiesAsTensorFlowDoes) {
  EXPECT_NUMBERS(grad([](const Tensor& x) { return max_pool2d(x, 2); })(ones({1, 2, 2, 1})),
                 {1, 0, 0, 0});
  EXPECT_NUMBERS(
      grad([](const Tensor& x) { return max_pool3d(x, {1, 1, 2}); })(ones({1, 1, 1, 2, 1})),
      {1, 1});
}

TEST(Normalization, CentresAndScales) {
  const Tensor x = Tensor::of({1.0, 3.0, 10.0, 30.0}, {2, 2});
  const NormalizationOptions affine = {
      .scale = Tensor::scalar(2.0), .offset = Tensor::scalar(1.0), .epsilon = 0};
  EXPECT_NUMBERS(layer_normalization(x, -1, affine), {-1, 3, -1, 3});
  EXPECT_NUMBERS(batch_normalization(x, 1, 3, {.epsilon = 1}), {0, 1, 4.5, 14.5});
  EXPECT_NUMBERS(local_response_normalization(ones({1, 1, 1, 3}), {.radius = 1, .beta = 1}),
                 {1.0 / 3, 0.25, 1.0 / 3});
}

TEST(Norms, ScaleAndClip) {
  const Tensor x = Tensor::of({3.0, 4.0, 0.0, 0.0}, {2, 2});
  EXPECT_NUMBERS(l2_normalize(x), {0.6, 0.8, 0, 0});
  EXPECT_NUMBERS(l2_normalize(x, 0), {1, 1, 0, 0});
  EXPECT_NUMBERS(clip_by_norm(x, 10), {3, 4, 0, 0});
  EXPECT_NUMBERS(clip_by_norm(x, 3.5, 0), {3, 3.5, 0, 0});
  EXPECT_NUMBERS(grad([](const Tensor& t) { return clip_by_norm(t, 1); })(zeros({2})), {1, 1});
  EXPECT_NUMBERS(global_norm({x, Tensor::of({12.0})}), {13});
  EXPECT_NUMBERS(clip_by_global_norm({x, Tensor::of({12.0})}, 6.5)[1], {6});
}

TEST(Dropout, DropsItsShareAndKeepsTheMean) {
  const Tensor y = dropout(ones({20000}), 0.25, {.seed = 1});
  EXPECT_NUMBERS(mean(cast(y == 0, DType::float32)), {0.25}, 0.02);
  EXPECT_NUMBERS(max(y), {4.0 / 3});
  const Tensor rows = dropout(ones({50, 4}), 0.5, {.noise_shape = Tensor::of({50, 1})});
  EXPECT_NUMBERS(min(rows, 1), numbers(max(rows, 1)));
  EXPECT_FAILS(dropout(y, 1), "must be in [0, 1), got 1");
}

TEST(Losses, CrossEntropiesTakeAnyBatchShape) {
  const Tensor logits = log(Tensor::of({1.0, 3.0, 1.0, 1.0}, {2, 1, 2}));
  const Tensor labels = Tensor::of<uint8_t>({0, 1}, {2, 1});
  const std::vector expected = {std::log(4), std::log(2)};
  const auto sparse = [&](const Tensor& x) { return sparse_softmax_cross_entropy(x, labels); };
  EXPECT_EQ(sparse(logits).shape(), Shape({2, 1}));
  EXPECT_NUMBERS(sparse(logits), expected);
  EXPECT_NUMBERS(run_in_graph(sparse, logits), expected);
  EXPECT_NUMBERS(softmax_cross_entropy(logits, one_hot(labels, 2, {.dtype = DType::float64})),
                 expected);
  EXPECT_FAILS(sparse_softmax_cross_entropy(logits, labels + 1), "labels");
  EXPECT_FAILS(sparse_softmax_cross_entropy(logits, {0, 1}), "without their last axis");
}

TEST(Losses, ElementwiseOnesGiveTheirValues) {
  const Tensor x = Tensor::of({-1000.0, 0.0, 0.5});
  EXPECT_NUMBERS(sigmoid_cross_entropy(x, 1), {1000, 0.693147, 0.474077});
  EXPECT_NUMBERS(huber_loss(x, 0, 2), {1998, 0, 0.125});
  EXPECT_NUMBERS(mean_squared_error(Tensor::of({1.0, 4.0}), 2), {2.5});
  EXPECT_NUMBERS(mean_absolute_error(Tensor::of({1.0, 4.0}), 2), {1.5});
  EXPECT_NUMBERS(l2_loss(Tensor::of({1.0, 3.0})), {5});
}

TEST(EmbeddingLookup, GivesAVariableASparseGradient) {
  const Variable table(Tensor::of({3.0, 4.0, 0.0, 1.0}, {2, 2}));
  const GradientTape tape;
  const Gradient gradient = tape.gradient(embedding_lookup(table, {1, 1}), table);
  EXPECT_TRUE(gradient.is_sparse());
  EXPECT_NUMBERS(gradient, {0, 0, 2, 2});
  EXPECT_NUMBERS(embedding_lookup(table.read(), {1, 0}, {.max_norm = 2.5}), {0, 1, 1.5, 2});
  EXPECT_THROW(embedding_lookup(table, 2), Error);
}

TEST(TopK, PutsTheEarlierOfEqualValuesFirst) {
  const Tensor x = Tensor::of<float>({1, 5, 3, 5}, {1, 4});
  EXPECT_NUMBERS(top_k(x, 3).values, {5, 5, 3});
  EXPECT_NUMBERS(top_k(x, 3).indices, {1, 3, 2});
  EXPECT_FAILS(top_k(x, 5), "k is 5");
  EXPECT_NUMBERS(in_top_k(tile(x, {3, 1}), {3, 2, 9}, 1), {1, 0, 0});
}

TEST(TopK, AFewAreTheStartOfTheWholeOrder) {
  for (int seed = 0; seed < 10; ++seed) {
    const Tensor ties = round(3 * noise({3, 61}, seed));
    const Tensor x = where(ties == 5, std::nan(""), ties);
    const Tensor whole = top_k(x, 61).indices;
    for (const int k : {0, 1, 7, 30}) {
      EXPECT_NUMBERS(top_k(x, k).indices, numbers(slice(whole, {0, 0}, {-1, k})));
    }
  }
}

}  // namespace
}  // namespace rillet::testing
