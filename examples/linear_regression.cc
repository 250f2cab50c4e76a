// Fits a line to noisy points by gradient descent, eagerly: each op runs as it is called.
#include <rillet/rillet.h>

#include <iostream>

namespace rl = rillet;

int main() {
  rl::set_random_seed(1);
  const rl::Tensor x = rl::random_uniform({200}, -1, 1);
  const rl::Tensor y = 3 * x + 2 + rl::random_normal({200}, 0, 0.1);

  const rl::Variable slope(0.0);
  const rl::Variable intercept(0.0);
  constexpr double kLearningRate = 0.2;
  for (int step = 0; step < 100; ++step) {
    const rl::GradientTape tape;
    const rl::Tensor loss = rl::mean_squared_error(slope * x + intercept, y);
    const std::vector<rl::Gradient> gradients = tape.gradients({loss}, {slope, intercept});
    slope.assign_sub(kLearningRate * gradients[0]);
    intercept.assign_sub(kLearningRate * gradients[1]);
  }
  std::cout << "the points lie around y = 3 x + 2\n"
            << "the fit is y = " << slope.read() << " x + " << intercept.read() << '\n';
}
