// The state behind TensorFlow 1's queues.
#pragma once

#include <chrono>
#include <deque>
#include <functional>
#include <vector>

#include "core/array.h"
#include "core/mutex.h"

namespace rillet::ops {

/// A queue of tuples of tensors, which threads fill and empty through runs of one session.
class Queue : public HostObject {
 public:
  static constexpr const char* kDescription = "a queue";
  /// How long a call waits for other threads, unless its node says otherwise. TensorFlow would wait
  /// for ever, but nothing here starts the threads that a graph's queue runners expect.
  static constexpr std::chrono::milliseconds kDefaultPatience = std::chrono::seconds(30);

  using Element = std::vector<Array>;

  struct Options {
    /// The shapes may be partly unknown.
    std::vector<Type> components;
    size_t capacity = SIZE_MAX;
    /// How many elements stay behind until the queue is closed, so that a shuffle mixes well.
    size_t reserve = 0;
    /// If set, elements leave in the order that these random numbers choose.
    std::function<uint32_t()> random = {};
  };

  explicit Queue(Options options) : options_(std::move(options)) {}

  const std::vector<Type>& components() const { return options_.components; }

  // Both throw `deadline_exceeded` after waiting `patience` without progress.

  /// Waits for room. Throws `cancelled` if the queue is closed.
  void push(std::vector<Element> elements, std::chrono::milliseconds patience);
  /// Waits for `count` elements. If the queue is closed first, gives what is left if `allow_fewer`
  /// and there is any, and otherwise throws `out_of_range`. After an error it has taken nothing.
  std::vector<Element> pop(int64_t count, bool allow_fewer, std::chrono::milliseconds patience);

  void close(bool cancel_waiting_pushes);
  bool is_closed() const;
  size_t size() const;

 private:
  void check(const Element& element) const;
  Element take_one();
  bool is_finished() const { return closed_ && active_pushes_ == 0; }

  Options options_;
  // A batch is not mixed with another consumer's. It is held while waiting, so it delays no fork.
  PerProcess<std::mutex> consumer_mutex_;
  mutable Mutex mutex_;
  Condition changed_;
  std::deque<Element> elements_;
  int active_pushes_ = 0;
  bool closed_ = false;
  bool cancelled_ = false;
};

}  // namespace rillet::ops
