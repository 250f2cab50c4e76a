// Separates two clouds of points with a linear classifier, using a graph and a session.
#include <rillet/rillet.h>

#include <iostream>

namespace rl = rillet;

namespace {

struct Points {
  rl::Tensor positions;  // [count, 2]
  rl::Tensor classes;    // [count, 1], each 0 or 1
};

/// Class 0 lies around (-1, -1), and class 1 around (1, 1).
Points draw_points(int64_t count) {
  const rl::Tensor classes = rl::cast(rl::random_integers({count, 1}, 0, 2), rl::DType::float32);
  return {rl::random_normal({count, 2}) + (2 * classes - 1), classes};
}

}  // namespace

int main() {
  rl::set_random_seed(1);
  const Points train = draw_points(1000);
  const Points test = draw_points(500);

  const rl::Graph graph;
  const rl::GraphScope scope(graph);
  const rl::Tensor x = rl::placeholder(rl::DType::float32, {rl::kUnknownDim, 2}, "x");
  const rl::Tensor y = rl::placeholder(rl::DType::float32, {rl::kUnknownDim, 1}, "y");

  const rl::Dense linear(1);
  const rl::Tensor logits = linear(x);
  const rl::Tensor loss = rl::mean(rl::sigmoid_cross_entropy(logits, y));
  const rl::Tensor accuracy = rl::mean(rl::cast((logits > 0) == (y > 0), rl::DType::float32));

  const rl::Adam adam({.learning_rate = 0.1});
  const std::vector<rl::Variable> weights = linear.trainable_variables();
  const rl::Operation step = adam.apply_gradients(rl::gradients({loss}, weights), weights);

  const rl::Session session(graph);
  for (int i = 0; i < 100; ++i) session.run({}, {{x, train.positions}, {y, train.classes}}, {step});
  const std::vector<rl::Tensor> results =
      session.run({loss, accuracy}, {{x, test.positions}, {y, test.classes}});
  std::cout << "test loss: " << results[0] << "\ntest accuracy: " << results[1] << '\n';
}
