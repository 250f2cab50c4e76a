// Trains ResNet-20 on Fashion-MNIST, on as many ranks as it is started with.
//
//     mpirun -n 2 data_parallel [STEPS [BUCKET_KIB [bfloat16]]]
//
// Each rank uses one thread, and takes 64 images for each step.
#include <rillet/rillet.h>

#include <chrono>
#include <iostream>
#include <string>

namespace rl = rillet;
namespace distributed = rillet::distributed;

namespace {

constexpr int kBatchSize = 64;
constexpr const char* kFiles = "/usr/share/datasets/fashion-mnist/train";

/// Its batch normalisation keeps no moving averages, since this program only trains.
class ResNet20 {
 public:
  rl::Tensor operator()(const rl::Tensor& images) {
    used_ = 0;
    const rl::Tensor pixels = rl::expand_dims(rl::cast(images, rl::DType::float32) / 255, -1);
    rl::Tensor x = rl::relu(convolve(rl::resize_image(pixels, {32, 32}), 3, 16, 1));
    for (const int64_t channels : {16, 32, 64}) {
      for (int block = 0; block < 3; ++block) x = residual_block(x, channels);
    }
    return rl::matmul(rl::mean(x, {1, 2}), weight({64, 10})) +
           weight({10}, rl::initializers::zeros());
  }

  const std::vector<rl::Variable>& variables() const { return variables_; }

 private:
  rl::Tensor residual_block(const rl::Tensor& x, int64_t channels) {
    const int64_t stride = channels / x.shape().dim(-1);
    const rl::Tensor shortcut = stride == 1 ? x : convolve(x, 1, channels, stride);
    const rl::Tensor hidden = rl::relu(convolve(x, 3, channels, stride));
    return rl::relu(convolve(hidden, 3, channels, 1) + shortcut);
  }

  rl::Tensor convolve(const rl::Tensor& x, int64_t size, int64_t channels, int64_t stride) {
    const rl::Tensor y = rl::conv2d(x, weight({size, size, x.shape().dim(-1), channels}),
                                    {.strides = stride, .padding = rl::Padding::same});
    const auto [mean, variance] = rl::moments(y, {0, 1, 2});
    const rl::Tensor scale = weight({channels}, rl::initializers::ones());
    const rl::Tensor offset = weight({channels}, rl::initializers::zeros());
    return (y - mean) * (rl::rsqrt(variance + 1e-3) * scale) + offset;
  }

  /// The next variable, which the first call makes.
  rl::Tensor weight(const rl::Shape& shape,
                    const rl::Initializer& initializer = rl::initializers::he_normal()) {
    if (used_ == variables_.size()) variables_.emplace_back(initializer(shape, rl::DType::float32));
    return variables_[used_++].read();
  }

  std::vector<rl::Variable> variables_;
  size_t used_ = 0;
};

}  // namespace

int main(int argc, char** argv) try {
  const int steps = argc > 1 ? std::stoi(argv[1]) : 100;
  distributed::ExchangeOptions exchange = {.bfloat16 = argc > 3};
  if (argc > 2) exchange.bucket_bytes = std::stol(argv[2]) * 1024;
  rl::set_default_options({.threads = 1});

  const rl::Dataset examples =
      rl::Dataset::from_idx({{"image", kFiles + std::string("-images-idx3-ubyte.gz")},
                             {"label", kFiles + std::string("-labels-idx1-ubyte.gz")}});
  rl::DatasetReader reader(
      distributed::shard(examples).shuffle(10000).batch(kBatchSize, {.drop_remainder = true}));

  ResNet20 model;
  model(rl::zeros({1, 28, 28}, rl::DType::uint8));  // Makes the variables, different on each rank.
  distributed::broadcast(model.variables());

  const rl::Adam adam;
  const auto train_step = rl::function([&](const rl::Tensor& images, const rl::Tensor& labels) {
    const rl::GradientTape tape;
    const rl::Tensor loss = rl::mean(rl::sparse_softmax_cross_entropy(model(images), labels));
    adam.apply_gradients(distributed::mean_gradients(tape, loss, model.variables(), exchange),
                         model.variables());
    return distributed::all_reduce(loss) / distributed::num_ranks();
  });
  const auto take_step = [&] {
    std::optional<rl::NamedTensors> batch = reader.next();
    if (!batch) batch = reader.next();  // A new epoch.
    return train_step(batch->at("image"), batch->at("label")).item<float>();
  };

  const float first_loss = take_step();  // This one compiles.
  float loss = first_loss;
  const auto start = std::chrono::steady_clock::now();
  for (int step = 0; step < steps; ++step) loss = take_step();
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;

  if (distributed::rank() != 0) return 0;
  int64_t parameters = 0;
  for (const rl::Variable& variable : model.variables())
    parameters += variable.shape().num_elements();
  std::cout << "loss " << first_loss << " -> " << loss << ", " << parameters << " parameters, "
            << 1000 * time.count() / steps << " ms/step, "
            << steps * kBatchSize * distributed::num_ranks() / time.count() << " images/s\n";
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
