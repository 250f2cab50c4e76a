// Trains a small convolutional network to recognise clothing, and prints its test accuracy.
//
//     fashion_mnist [FOLDER]
//
// FOLDER holds the Fashion-MNIST files. By default, it is where Debian's dataset-fashion-mnist
// package puts them.
#include <rillet/rillet.h>

#include <iostream>
#include <string>

namespace rl = rillet;

namespace {

constexpr int kEpochs = 3;
constexpr int kBatchSize = 100;

struct Examples {
  rl::Tensor images;  // uint8[count, 28, 28]
  rl::Tensor labels;  // uint8[count]

  explicit Examples(const std::string& prefix)
      : images(rl::load_idx(prefix + "-images-idx3-ubyte.gz")),
        labels(rl::load_idx(prefix + "-labels-idx1-ubyte.gz")) {}

  /// The examples' numbers in random order, one tensor for each batch.
  std::vector<rl::Tensor> shuffled_batches() const {
    const rl::Tensor order = rl::random_shuffle(rl::range(labels.shape()[0]));
    return rl::unstack(rl::reshape(order, {-1, kBatchSize}));
  }
};

rl::Tensor to_pixels(const rl::Tensor& images) {
  return rl::expand_dims(rl::cast(images, rl::DType::float32) / 255, -1);
}

}  // namespace

int main(int argc, char** argv) try {
  const std::string folder = argc > 1 ? argv[1] : "/usr/share/datasets/fashion-mnist";
  const Examples train(folder + "/train");
  const Examples test(folder + "/t10k");

  rl::set_random_seed(1);
  const rl::Sequential model({
      to_pixels,
      rl::Conv2D(32, 3, {.activation = rl::relu}),
      rl::MaxPool2D(2),
      rl::Conv2D(64, 3, {.activation = rl::relu}),
      rl::MaxPool2D(2),
      rl::Flatten(),
      rl::Dense(128, {.activation = rl::relu}),
      rl::Dense(10),
  });
  const rl::Adam adam({.learning_rate = 2e-3});

  // Traced on its first call. From then on, the whole step is one compiled plan.
  const auto train_step = rl::function([&](const rl::Tensor& batch) {
    const rl::GradientTape tape;
    const rl::Tensor logits = model(rl::gather(train.images, batch));
    const rl::Tensor labels = rl::gather(train.labels, batch);
    rl::Tensor loss = rl::mean(rl::sparse_softmax_cross_entropy(logits, labels));
    adam.minimize(tape, loss, model.trainable_variables());
    return loss;
  });

  for (int epoch = 1; epoch <= kEpochs; ++epoch) {
    const std::vector<rl::Tensor> batches = train.shuffled_batches();
    rl::ProgressBar progress(std::ssize(batches), {.label = "epoch " + std::to_string(epoch)});
    for (const rl::Tensor& batch : batches) {
      progress.advance({{"loss", train_step(batch).item<float>()}});
    }
  }

  const auto count_correct = rl::function([&](const rl::Tensor& batch) {
    const rl::Tensor logits = model(rl::gather(test.images, batch));
    return rl::count_nonzero(rl::in_top_k(logits, rl::gather(test.labels, batch), 1));
  });
  int64_t correct = 0;
  for (const rl::Tensor& batch : test.shuffled_batches()) {
    correct += count_correct(batch).item<int64_t>();
  }
  const double accuracy =
      static_cast<double>(correct) / static_cast<double>(test.labels.shape()[0]);
  std::cout << "test accuracy: " << 100 * accuracy << "%\n";
} catch (const rl::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
