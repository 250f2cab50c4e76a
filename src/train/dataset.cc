// Transforming datasets, and going through them.
#include <algorithm>
#include <deque>
#include <random>
#include <thread>

#include "core/mutex.h"
#include "ops/data/streams.h"
#include "rillet/graph.h"
#include "runtime/random_seeds.h"

namespace rillet {
namespace {

Draw seeded_draw(uint64_t seed, uint64_t epoch) {
  return [random = shuffle_engine(seed, epoch)](std::deque<LazyElement>& buffer) mutable {
    return draw_from(buffer, random);
  };
}

/// Computes a stream's elements ahead of their use.
class Prefetcher {
 public:
  Prefetcher(ElementStream source, int64_t capacity)
      : source_(std::move(source)),
        capacity_(capacity),
        thread_(std::make_unique<std::jthread>(
            [this](const std::stop_token& stop) { produce(stop); })) {}
  Prefetcher(const Prefetcher&) = delete;
  Prefetcher& operator=(const Prefetcher&) = delete;
  ~Prefetcher() {
    if (generation_ != fork_generation) std::ignore = thread_.release();  // It cannot be joined.
  }

  LazyElement next() {
    if (generation_ != fork_generation) {
      fail(ErrorCode::failed_precondition,
           "this reader prefetches on a thread of the parent process: open a new one after a fork");
    }
    std::unique_lock lock(mutex_);
    changed_->wait(lock, [&] { return !queue_.empty() || ended_; });
    if (queue_.empty() && error_) std::rethrow_exception(error_);
    if (queue_.empty()) return nullptr;
    LazyElement element = std::move(queue_.front());
    queue_.pop_front();
    changed_->notify_all();
    return element;
  }

 private:
  void produce(const std::stop_token& stop) {
    std::exception_ptr error;
    try {
      while (const LazyElement element = source_()) {
        LazyElement computed = ready(element());
        std::unique_lock lock(mutex_);
        queue_.push_back(std::move(computed));
        changed_->notify_all();
        changed_->wait(lock, stop, [&] { return std::ssize(queue_) < capacity_; });
        if (stop.stop_requested()) return;
      }
    } catch (...) {
      error = std::current_exception();
    }
    const std::lock_guard lock(mutex_);
    error_ = error;
    ended_ = true;
    changed_->notify_all();
  }

  ElementStream source_;
  int64_t capacity_;
  Mutex mutex_;
  Condition changed_;
  std::deque<LazyElement> queue_;
  std::exception_ptr error_;
  bool ended_ = false;
  uint32_t generation_ = fork_generation;
  std::unique_ptr<std::jthread> thread_;  // Last, so that it stops before the rest is destroyed.
};

}  // namespace

Dataset::Dataset(Impl impl) : impl_(std::make_shared<const Impl>(std::move(impl))) {}

std::optional<int64_t> Dataset::size() const { return impl_->size; }

Dataset Dataset::map(std::function<NamedTensors(const NamedTensors&)> transform) const {
  require(transform != nullptr, "map needs a function");
  const auto shared = std::make_shared<decltype(transform)>(std::move(transform));
  const auto open = [source = impl_, shared](const DatasetPosition& start) -> ElementStream {
    const uint64_t depth = source->depth;
    return [=, stream = source->open(start), next = start.index]() mutable -> LazyElement {
      LazyElement element = stream();
      if (!element) return nullptr;
      return [=, element = std::move(element), index = static_cast<uint64_t>(next++)] {
        const NamedTensors input = element();
        const ElementScope scope({start.seed, depth, static_cast<uint64_t>(start.epoch), index});
        return (*shared)(input);
      };
    };
  };
  return Dataset({size(), open, impl_->depth + 1});
}

Dataset Dataset::batch(int64_t size, const GroupingOptions& options) const {
  return Dataset(batched(*impl_, size, options.drop_remainder));
}

Dataset Dataset::padded_batch(int64_t size, const GroupingOptions& options) const {
  return Dataset(batched(*impl_, size, options.drop_remainder,
                         [](const std::string& name, const std::vector<Array>& rows) {
                           return stack_padded(name, rows, {});
                         }));
}

Dataset Dataset::shard(int64_t count, int64_t index, const GroupingOptions& options) const {
  return Dataset(sharded(*impl_, count, index, options.drop_remainder));
}

Dataset Dataset::shuffle(int64_t buffer_size, int64_t seed) const {
  require(buffer_size > 0, "a shuffle's buffer size must be positive, got {}", buffer_size);
  const auto open = [source = impl_, buffer_size, seed](const DatasetPosition& start) {
    return skipping(start.index, shuffled(source->open({start.epoch, 0, start.seed}), buffer_size,
                                          seeded_draw(seed, start.epoch)));
  };
  return Dataset({size(), open, impl_->depth + 1});
}

Dataset Dataset::prefetch(int64_t count) const {
  require(count > 0, "the number of elements to prefetch must be positive, got {}", count);
  const auto open = [source = impl_, count](const DatasetPosition& start) -> ElementStream {
    return [ahead = std::make_shared<Prefetcher>(source->open(start), count)] {
      return ahead->next();
    };
  };
  return Dataset({size(), open, impl_->depth + 1});
}

struct DatasetReader::Pass {
  ElementStream stream;
};

DatasetReader::DatasetReader(Dataset dataset, const DatasetPosition& start)
    : dataset_(std::move(dataset)), position_(start) {
  require(start.epoch >= 0 && start.index >= 0, "there is no element {} in epoch {}", start.index,
          start.epoch);
  if (position_.seed == 0) position_.seed = next_reader_seed();
}

DatasetReader::DatasetReader(DatasetReader&&) noexcept = default;
DatasetReader& DatasetReader::operator=(DatasetReader&&) noexcept = default;
DatasetReader::~DatasetReader() = default;

std::optional<NamedTensors> DatasetReader::next() {
  const EagerScope now;
  // A pass that throws is dropped, so that the position stays true.
  std::unique_ptr<Pass> pass = std::move(pass_);
  if (!pass) pass = std::make_unique<Pass>(Pass{dataset_.impl_->open(position_)});
  const LazyElement element = pass->stream();
  if (!element) {
    position_ = {position_.epoch + 1, 0, position_.seed};
    return std::nullopt;
  }
  NamedTensors tensors = element();
  pass_ = std::move(pass);
  ++position_.index;
  return tensors;
}

}  // namespace rillet
