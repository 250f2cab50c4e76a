// Times the kinds of loop that are easy to make slow, on one thread.
//
//     python bench/loops.py FOLDER && bench_loops FOLDER
#include <rillet/rillet.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <string>

namespace rl = rillet;

namespace {

double milliseconds(const auto& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start)
      .count();
}

double median_ms(const auto& work) {
  std::vector<double> times(21);
  for (double& time : times) time = milliseconds(work);
  std::ranges::sort(times);
  return times[times.size() / 2];
}

void time_cache_updates(const rl::Model& model) {
  constexpr int kTurns = 50'000;
  for (const int64_t rows : {64, 65'536}) {
    const rl::Tensor x = rl::ones({rows, 64});
    const auto time = [&](int turns) {
      return median_ms([&] { model({{"x", x}, {"turns", rl::constant(turns)}}); });
    };
    std::printf("cache of %lld KB: %.3f us a turn\n", static_cast<long long>(rows / 4),
                (time(1 + kTurns) - time(1)) * 1000 / kTurns);
  }
}

void time_gradients(const rl::Model& model) {
  const auto slope = [&](const rl::Tensor& x) {
    const rl::GradientTape tape;
    const rl::Tensor loss = rl::sum(model({{"x", x}}).at("y"));
    const auto gradients = tape.gradients({loss}, model.trainable_variables());
    return std::vector<rl::Tensor>(gradients.begin(), gradients.end());
  };
  const auto traced = rl::function(slope);
  for (const int steps : {800, 8000}) {
    const rl::Tensor x = rl::random_normal({1, steps, 64});
    std::printf("LSTM gradient, %d steps: %.2f ms under an eager tape, %.2f ms traced\n", steps,
                median_ms([&] { slope(x); }), median_ms([&] { traced(x); }));
  }
}

void time_prepared_call(const rl::Model& model) {
  const rl::Tensor x = rl::random_normal({1, 4096, 1});
  std::optional<rl::PreparedCall> call;
  const double preparing = milliseconds([&] { call = rl::prepare(model, {{"x", x.shape()}}); });
  std::vector<float> y(size_t{4096} * 16);
  std::printf("GRU: %.1f ms to prepare, %.3f ms a prepared call, %.3f ms an ordinary one\n",
              preparing, median_ms([&] { call.value()({x.values<float>()}, {y}); }),
              median_ms([&] { model({{"x", x}}); }));
}

void time_changing_shapes(const char* name, const rl::Model& model) {
  const rl::Tensor x = rl::ones({1004, 64});
  const auto call = [&] { model({{"x", x}}); };
  const double first = milliseconds(call);
  std::printf("%s: %.2f ms, and %.1f ms in the first call\n", name, median_ms(call), first);
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) return 2;
  rl::set_default_options({.threads = 1});
  const auto load = [&](const char* name) { return rl::load(std::string(argv[1]) + "/" + name); };
  time_cache_updates(load("cache"));
  time_gradients(load("lstm"));
  time_prepared_call(load("gru"));
  for (const char* name : {"windows", "growing"}) time_changing_shapes(name, load(name));
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
