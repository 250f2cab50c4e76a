// Teaches a recurrent network to sort digits, and shows it sorting lists that it has not seen.
#include <rillet/rillet.h>

#include <iostream>

namespace rl = rillet;

namespace {

constexpr int kDigits = 10;
constexpr int kLength = 8;
constexpr int kBatchSize = 64;
constexpr int kSteps = 600;

rl::Tensor random_lists(int count) { return rl::random_integers({count, kLength}, 0, kDigits); }

rl::Tensor sorted(const rl::Tensor& lists) {
  return rl::reverse(rl::top_k(lists, kLength).values, -1);
}

}  // namespace

int main() try {
  rl::set_random_seed(1);
  // Each place in the answer depends on the whole list, so the list is read from both ends.
  const rl::Sequential model({
      rl::Embedding(kDigits, 16, {.initializer = rl::initializers::normal(0, 1)}),
      rl::Parallel({
          rl::LSTM(48, {.return_sequences = true}),
          rl::LSTM(48, {.return_sequences = true, .reverse = true}),
      }),
      rl::Dense(64, {.activation = rl::relu}),
      rl::Dense(kDigits),
  });
  const rl::Adam adam({.learning_rate = rl::schedules::cosine_decay(0.02, kSteps)},
                      {.global_clip_norm = 1});

  const auto train_step = rl::function([&](const rl::Tensor& lists) {
    const rl::GradientTape tape;
    rl::Tensor loss = rl::mean(rl::sparse_softmax_cross_entropy(model(lists), sorted(lists)));
    adam.minimize(tape, loss);
    return loss;
  });

  rl::ProgressBar progress(kSteps);
  for (int step = 0; step < kSteps; ++step) {
    progress.advance({{"loss", train_step(random_lists(kBatchSize)).item<float>()}});
  }

  const rl::Tensor lists = random_lists(1000);
  const rl::Tensor answers = rl::argmax(model(lists), -1, {.dtype = rl::DType::int32});
  for (int i = 0; i < 5; ++i) std::cout << lists[i] << " -> " << answers[i] << '\n';
  const rl::Tensor is_right = rl::all(rl::equal(answers, sorted(lists)), -1);
  std::cout << rl::count_nonzero(is_right) << " of 1000 lists are sorted without a mistake\n";
} catch (const rl::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
