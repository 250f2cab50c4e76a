#include "predictor.h"

#include <rillet/rillet.h>

namespace rl = rillet;

namespace {

Predictor on_vectors(std::function<rl::Tensor(const rl::Tensor&)> predict) {
  return [predict = std::move(predict)](const std::vector<float>& example) {
    return predict(rl::Tensor::of(example, {1, std::ssize(example)})).to_vector<float>();
  };
}

}  // namespace

Predictor load_predictor(const std::string& path) {
  return on_vectors(
      [model = rl::load(path)](const rl::Tensor& x) { return model({{"x", x}}).at("y"); });
}

Predictor doubling_predictor() {
  return on_vectors([](const rl::Tensor& x) { return 2 * x; });
}
