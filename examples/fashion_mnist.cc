// Trains a small convolutional network to recognise clothing, saves it as a SavedModel, loads that
// again to test it, and draws a sheet of test images: green if right, and red if wrong.
//
//     fashion_mnist [FOLDER [DATA]]
//
// The model, the sheet and some pictures for `rillet train` go to FOLDER. DATA holds the
// Fashion-MNIST files: by default, where Debian's dataset-fashion-mnist package puts them.
#include <rillet/rillet.h>

#include <array>
#include <filesystem>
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

/// The first images in a grid, each in a green or a red frame.
rl::Tensor draw_sheet(const rl::Tensor& images, const rl::Tensor& is_right) {
  constexpr int kRows = 10;
  constexpr int kColumns = 20;
  const rl::Tensor shown = rl::range(kRows * kColumns);
  const rl::Tensor colours =
      rl::where(rl::reshape(rl::gather(is_right, shown), {-1, 1, 1, 1}),
                rl::Tensor::of({0.1F, 0.5F, 0.2F}), rl::Tensor::of({1.0F, 0.1F, 0.1F}));
  const rl::Tensor margins = rl::Tensor::of({0, 0, 2, 2, 2, 2, 0, 0}, {4, 2});
  const rl::Tensor grey = rl::pad(to_pixels(rl::gather(images, shown)), margins, -1);
  const rl::Tensor tiles =
      rl::reshape(rl::where(grey < 0, colours, grey), {kRows, kColumns, 32, 32, 3});
  return rl::reshape(rl::transpose(tiles, {0, 2, 1, 3, 4}), {kRows * 32, kColumns * 32, 3});
}

/// A task that the model has not learnt, as a folder of PNG files for each class.
void save_pictures(const Examples& examples, const std::string& folder) {
  constexpr std::array kWorn = {"top",  "legs", "top",  "top",  "top",
                                "feet", "top",  "feet", "hand", "feet"};
  for (int i = 0; i < 2000; ++i) {
    const std::string place = folder + "/" + kWorn.at(examples.labels[i].item<uint8_t>());
    std::filesystem::create_directories(place);
    rl::save_png(place + "/" + std::to_string(i) + ".png", rl::expand_dims(examples.images[i], -1));
  }
}

}  // namespace

int main(int argc, char** argv) try {
  const std::string folder = argc > 1 ? argv[1] : "build/demo";
  const std::string data = argc > 2 ? argv[2] : "/usr/share/datasets/fashion-mnist";
  const Examples train(data + "/train");
  const Examples test(data + "/t10k");

  rl::set_random_seed(1);
  const rl::Sequential model({
      to_pixels,
      rl::Conv2D(32, 3, {.activation = rl::relu}),
      rl::MaxPool2D(2),
      rl::Conv2D(64, 3, {.activation = rl::relu}),
      rl::MaxPool2D(2),
      rl::Flatten(),
      rl::Dense(128, {.activation = rl::relu}),
      [](const rl::Tensor& x) { return rl::named(x, "features"); },  // For fine_tune.cc.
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

  rl::save_model(folder + "/model",
                 {.inputs = {{"image", {rl::DType::uint8, {rl::kUnknownDim, 28, 28}}}},
                  .body = [&](const rl::NamedTensors& inputs) {
                    return rl::NamedTensors{{"logits", model(inputs.at("image"))}};
                  }});

  const rl::Model loaded = rl::load(folder + "/model");
  std::vector<rl::Tensor> logits;
  for (const rl::Tensor& images : rl::unstack(rl::reshape(test.images, {-1, kBatchSize, 28, 28}))) {
    logits.push_back(loaded({{"image", images}}).at("logits"));
  }
  const rl::Tensor is_right = rl::in_top_k(rl::concat(logits, 0), test.labels, 1);
  rl::save_png(folder + "/sheet.png", draw_sheet(test.images, is_right));
  save_pictures(test, folder + "/pictures");

  const rl::Tensor accuracy = rl::mean(rl::cast(is_right, rl::DType::float32));
  std::cout << "test accuracy: " << 100 * accuracy.item<float>() << "%\n"
            << "saved " << folder << "/model, " << folder << "/sheet.png and " << folder
            << "/pictures\n";
} catch (const rl::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
