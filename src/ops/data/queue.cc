#include "ops/data/queue.h"

#include <iterator>

#include "core/limits.h"

namespace rillet::ops {
namespace {

/// False if the patience runs out, or the run is to stop.
bool wait(Condition& changed, std::unique_lock<Mutex>& lock, std::chrono::milliseconds patience,
          const std::function<bool()>& is_ready) {
  constexpr std::chrono::milliseconds kSlice(10);
  const StopScope* const stop = current_stop_scope();
  if (stop == nullptr) return changed->wait_for(lock, patience, is_ready);
  for (; patience.count() > 0 && !stop->should_stop(); patience -= kSlice) {
    if (changed->wait_for(lock, std::min(patience, kSlice), is_ready)) return true;
  }
  return is_ready();
}

}  // namespace

void Queue::push(std::vector<Element> elements, std::chrono::milliseconds patience) {
  for (const Element& element : elements) check(element);
  std::unique_lock lock(mutex_);
  if (closed_) fail(ErrorCode::cancelled, "the queue is closed");
  ++active_pushes_;
  const auto can_go_on = [&] { return cancelled_ || elements_.size() < options_.capacity; };
  auto next = elements.begin();
  while (next != elements.end() && wait(changed_, lock, patience, can_go_on) && !cancelled_) {
    elements_.push_back(std::move(*next++));
    changed_->notify_all();
  }
  --active_pushes_;
  changed_->notify_all();
  if (next == elements.end()) return;
  if (cancelled_) fail(ErrorCode::cancelled, "the queue was closed while it was full");
  check_stop();
  fail(ErrorCode::deadline_exceeded, "the queue stayed full for {} ms", patience.count());
}

std::vector<Queue::Element> Queue::pop(int64_t count, bool allow_fewer,
                                       std::chrono::milliseconds patience) {
  const std::scoped_lock only_consumer(consumer_mutex_.get());
  std::unique_lock lock(mutex_);
  const auto has_one = [&] { return elements_.size() > (closed_ ? 0 : options_.reserve); };
  std::vector<Element> taken;
  while (std::ssize(taken) < count &&
         wait(changed_, lock, patience, [&] { return has_one() || is_finished(); }) && has_one()) {
    taken.push_back(take_one());
    changed_->notify_all();
  }
  if (std::ssize(taken) == count || (allow_fewer && is_finished() && !taken.empty())) return taken;

  elements_.insert(elements_.begin(), std::move_iterator(taken.begin()),
                   std::move_iterator(taken.end()));
  if (is_finished()) {
    fail(ErrorCode::out_of_range, "the queue is closed, and has {} of the {} elements asked for",
         elements_.size(), count);
  }
  check_stop();
  fail(ErrorCode::deadline_exceeded,
       "the queue got no element for {} ms: run its enqueue op, or feed this node's outputs",
       patience.count());
}

void Queue::close(bool cancel_waiting_pushes) {
  const std::scoped_lock lock(mutex_);
  closed_ = true;
  cancelled_ = cancelled_ || cancel_waiting_pushes;
  changed_->notify_all();
}

bool Queue::is_closed() const {
  const std::scoped_lock lock(mutex_);
  return closed_;
}

size_t Queue::size() const {
  const std::scoped_lock lock(mutex_);
  return elements_.size();
}

void Queue::check(const Element& element) const {
  require(element.size() == components().size(), "the queue holds {} tensors an element, got {}",
          components().size(), element.size());
  for (size_t i = 0; i < element.size(); ++i) {
    const Type& type = components()[i];
    require(element[i].dtype() == type.dtype && type.shape.is_compatible_with(element[i].shape()),
            "component {} of the queue is {}, got {}", i, type, element[i].type());
  }
}

Queue::Element Queue::take_one() {
  if (!options_.random) {
    Element first = std::move(elements_.front());
    elements_.pop_front();
    return first;
  }
  elements_[options_.random() % elements_.size()].swap(elements_.back());
  Element chosen = std::move(elements_.back());
  elements_.pop_back();
  return chosen;
}

}  // namespace rillet::ops
