// Gives a saved classifier a new task: whether a piece of clothing is footwear. A new head learns
// it from the classifier's inner features. The dense layer below is tuned too, the others frozen.
//
//     fine_tune [FOLDER [DATA]]
//
// FOLDER is where the example fashion_mnist saved its model. The tuned one goes beside that.
#include <rillet/rillet.h>

#include <iostream>
#include <string>

namespace rl = rillet;

int main(int argc, char** argv) try {
  const std::string folder = argc > 1 ? argv[1] : "build/demo";
  const std::string data = argc > 2 ? argv[2] : "/usr/share/datasets/fashion-mnist";
  const rl::Tensor images = rl::load_idx(data + "/t10k-images-idx3-ubyte.gz");
  const rl::Tensor kinds =
      rl::cast(rl::load_idx(data + "/t10k-labels-idx1-ubyte.gz"), rl::DType::int32);
  const rl::Tensor labels = rl::gather(rl::Tensor::of({0, 0, 0, 0, 0, 1, 0, 1, 0, 1}), kinds);
  const rl::Tensor held_out = rl::range(9000, 10000);

  // Everything up to the tensor "features". The old head is left behind.
  const rl::Model base = rl::load(folder + "/model").submodel({"features"});
  base.freeze("conv");
  const rl::Dense head(2, {.name = "head"});
  const auto classify = [&](const rl::Tensor& image) {
    return head(base({{"image", image}}).at("features"));
  };

  const rl::Adam adam;
  const auto train_step = rl::function([&](const rl::Tensor& batch) {
    const rl::GradientTape tape;
    const rl::Tensor logits = classify(rl::gather(images, batch));
    // Without a list of variables, all that are trainable and were used are updated.
    adam.minimize(tape,
                  rl::mean(rl::sparse_softmax_cross_entropy(logits, rl::gather(labels, batch))));
  });
  for (const rl::Tensor& batch : rl::unstack(rl::reshape(rl::range(9000), {-1, 50}))) {
    train_step(batch);
  }

  rl::save_model(folder + "/footwear",
                 {.inputs = {{"image", base.signature().inputs.at("image").spec}},
                  .body = [&](const rl::NamedTensors& inputs) {
                    return rl::NamedTensors{{"logits", classify(inputs.at("image"))}};
                  }});
  const rl::Tensor right =
      rl::in_top_k(classify(rl::gather(images, held_out)), rl::gather(labels, held_out), 1);
  std::cout << rl::count_nonzero(right).item<int64_t>() << " of 1000 held-out images are right\n"
            << "saved " << folder << "/footwear\n";
} catch (const rl::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
