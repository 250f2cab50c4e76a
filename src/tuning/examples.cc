#include "tuning/examples.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "core/fingerprints.h"
#include "core/limits.h"
#include "ops/data/streams.h"

namespace rillet {
namespace tuning {
namespace {

std::shared_ptr<const Examples::Impl> all_of(std::vector<ExampleFile> files) {
  std::vector<std::string> paths;
  int64_t size = 0;
  for (const ExampleFile& file : files) {
    paths.push_back(file.path);
    size += file.size;
  }
  require(!files.empty(), "examples need at least one path");
  require(size > 0, "{} holds no examples", join(paths, 5));
  require(size <= UINT32_MAX, "there may be at most {} examples, but {} has {}", UINT32_MAX,
          join(paths, 5), size);
  std::erase_if(files, [](const ExampleFile& file) { return file.size == 0; });
  return std::make_shared<Examples::Impl>(
      Examples::Impl{std::make_shared<const std::vector<ExampleFile>>(std::move(files)),
                     std::vector<bool>(size, true), size});
}

template <class T>
using Source = std::function<std::optional<T>()>;

template <class T>
Source<T> in_order(Source<T> source, const Order& order, int64_t size) {
  if (order.buffer == 1) return source;
  const auto capacity = static_cast<size_t>(std::min(order.buffer, size));
  return [=, random = shuffle_engine(order.seed, order.epoch),
          buffer = std::vector<T>()]() mutable -> std::optional<T> {
    buffer.reserve(capacity);
    for (std::optional<T> item; buffer.size() < capacity && (item = source());)
      buffer.push_back(std::move(*item));
    return buffer.empty() ? std::nullopt : std::optional(draw_from(buffer, random));
  };
}

/// All numbers below `size` in a random order, which takes no memory: a Feistel network permutes
/// those of an even number of bits, and the ones that are too large are passed over.
Source<uint32_t> permuted(uint64_t size, const Order& order) {
  const uint64_t half = (std::bit_width(size - 1) + 1) / 2;
  std::array<uint64_t, 6> keys{};
  std::ranges::generate(keys, shuffle_engine(order.seed, order.epoch));
  return [=, next = uint64_t{0}]() mutable -> std::optional<uint32_t> {
    while (next >> 2 * half == 0) {
      uint64_t left = next >> half;
      uint64_t right = next++ - (left << half);
      for (const uint64_t key : keys)
        left = std::exchange(right, left ^ (combine_fingerprints(key, right) >> (64 - half)));
      if (const uint64_t number = left << half | right; number < size) return number;
    }
    return std::nullopt;
  };
}

/// Only one file is open at a time.
ExampleStream examples_at(Source<uint32_t> indices, const std::vector<ExampleFile>& files,
                          int64_t epoch) {
  Ints starts = {0};
  for (const ExampleFile& file : files) starts.push_back(starts.back() + file.size);
  return [=, &files, opened = int64_t{-1},
          cursor = ExampleFile::Cursor()]() mutable -> std::optional<Example> {
    check_stop();
    const std::optional<uint32_t> index = indices();
    if (!index) return std::nullopt;
    const int64_t place = std::ranges::upper_bound(starts, *index) - starts.begin() - 1;
    if (std::exchange(opened, place) != place) cursor = files[place].open(epoch);
    return Example{&files[place], cursor(*index - starts[place])};
  };
}

}  // namespace
}  // namespace tuning

bool Examples::Impl::seeks() const {
  return std::ranges::all_of(*files, &tuning::ExampleFile::seeks);
}

tuning::ExampleStream Examples::Impl::stream(const tuning::Order& order) const {
  const tuning::Source<uint32_t> chosen = [this,
                                           next = size_t{0}]() mutable -> std::optional<uint32_t> {
    while (next < is_chosen.size() && !is_chosen[next]) ++next;
    return next < is_chosen.size() ? std::optional<uint32_t>(next++) : std::nullopt;
  };
  constexpr int64_t kMostInBuffer = 1 << 18;
  if (seeks() && order.buffer >= size && size > kMostInBuffer) {
    const auto next_chosen = [this, next = tuning::permuted(is_chosen.size(), order)] {
      std::optional<uint32_t> index = next();
      while (index && !is_chosen[*index]) index = next();
      return index;
    };
    return tuning::examples_at(next_chosen, *files, order.epoch);
  }
  // Where files allow it, the buffer holds numbers instead of examples.
  if (seeks())
    return tuning::examples_at(tuning::in_order(chosen, order, size), *files, order.epoch);
  return tuning::in_order(tuning::examples_at(chosen, *files, order.epoch), order, size);
}

Examples::Examples(const std::vector<std::string>& paths) {
  std::vector<tuning::ExampleFile> files;
  for (const std::string& path : paths)
    std::ranges::move(tuning::open_example_files(path), std::back_inserter(files));
  impl_ = tuning::all_of(std::move(files));
}

Examples::Examples(const Dataset& dataset)
    : impl_(tuning::all_of({tuning::dataset_as_file(dataset)})) {}

int64_t Examples::size() const { return impl_->size; }

std::pair<Examples, Examples> Examples::split(double share, int64_t seed) const {
  require(share > 0 && share < 1, "the share to split off must be between 0 and 1, got {}", share);
  require(size() >= 2, "a single example cannot be split");
  const int64_t count =
      std::clamp<int64_t>(std::llround(share * static_cast<double>(size())), 1, size() - 1);
  Impl rest = {impl_->files, impl_->is_chosen, size() - count};
  Impl part = {impl_->files, std::vector<bool>(rest.is_chosen.size()), count};
  std::mt19937_64 random = shuffle_engine(seed, UINT32_MAX);
  uint64_t wanted = count;
  uint64_t left = size();
  for (size_t i = 0; wanted > 0; ++i) {
    if (!rest.is_chosen[i] || random() % left-- >= wanted) continue;
    rest.is_chosen[i] = false;
    part.is_chosen[i] = true;
    --wanted;
  }
  std::pair<Examples, Examples> both = {Examples(), Examples()};
  both.first.impl_ = std::make_shared<Impl>(std::move(rest));
  both.second.impl_ = std::make_shared<Impl>(std::move(part));
  return both;
}

}  // namespace rillet
