// Classifies Fashion-MNIST images by the label of the closest training image.
//
//     nearest_neighbour [FOLDER]
#include <rillet/rillet.h>

#include <iostream>
#include <string>

namespace rl = rillet;

namespace {

/// One row of pixels for each image.
rl::Tensor load_rows(const std::string& path) {
  const rl::Tensor images = rl::load_idx(path);
  return rl::reshape(rl::cast(images, rl::DType::float32) / 255, {images.shape()[0], -1});
}

}  // namespace

int main(int argc, char** argv) try {
  const std::string folder = argc > 1 ? argv[1] : "/usr/share/datasets/fashion-mnist";
  const rl::Tensor known = load_rows(folder + "/train-images-idx3-ubyte.gz");
  const rl::Tensor known_labels = rl::load_idx(folder + "/train-labels-idx1-ubyte.gz");
  const rl::Tensor queries = load_rows(folder + "/t10k-images-idx3-ubyte.gz");
  const rl::Tensor labels = rl::load_idx(folder + "/t10k-labels-idx1-ubyte.gz");

  // |q - k|^2 = |q|^2 - 2 q.k + |k|^2, and the first term does not change which k is closest.
  const rl::Tensor squared_lengths = rl::sum(rl::square(known), 1);
  const auto classify = rl::function([&](const rl::Tensor& batch) {
    const rl::Tensor products = rl::matmul(batch, known, {.transpose_b = true});
    return rl::gather(known_labels, rl::argmin(squared_lengths - 2 * products, 1));
  });

  std::vector<rl::Tensor> guesses;
  for (const rl::Tensor& batch : rl::split(queries, 20, 0)) guesses.push_back(classify(batch));
  const rl::Tensor correct = rl::concat(guesses, 0) == labels;
  std::cout << "test accuracy: " << rl::mean(rl::cast(correct, rl::DType::float32)) << '\n';
} catch (const rl::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
