#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include "core/mutex.h"
#include "core/spare.h"
#include "runtime/schedule.h"

namespace rillet {

/// A place in a `Frame`.
using Slot = int;

/// Gives a slot to each tensor that passes between segments or host kernels. Most never do, so a
/// frame stays small however large the graph is.
class SlotMap {
 public:
  /// Argument i is in slot i.
  SlotMap(size_t tensors, int arguments) : slots_(tensors, -1) {
    for (TensorId id = 0; id < arguments; ++id) slot_of(id);
  }

  Slot slot_of(TensorId id) {
    const std::lock_guard lock(mutex_);
    if (slots_[id] < 0) slots_[id] = count_++;
    return slots_[id];
  }

 private:
  Mutex mutex_;
  std::vector<Slot> slots_;
  Slot count_ = 0;
};

/// The values of one run. A slot that was never written holds an undefined array: a dead tensor.
class Frame {
 public:
  Frame() = default;
  ~Frame() { values_->clear(); }

  /// Valid until a slot is written.
  const Array& operator[](Slot slot) const {
    return slot < std::ssize(*values_) ? (*values_)[slot] : dead();
  }

  void set(Slot slot, Array value) {
    if (slot < std::ssize(*values_)) {
      (*values_)[slot] = std::move(value);
    } else {
      values_->resize(slot, dead());
      values_->push_back(std::move(value));
    }
  }

  Array take(Slot slot) {
    return slot < std::ssize(*values_) ? std::exchange((*values_)[slot], dead()) : dead();
  }

  /// Copying this is quicker than making another.
  static const Array& dead() {
    static const Array kDead;
    return kDead;
  }

 private:
  Spare<std::vector<Array>> values_;
};

}  // namespace rillet
