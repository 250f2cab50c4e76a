#include "running/engine.h"

#include "core/system.h"
#include "core/tensors.h"

namespace rillet::serve {
namespace {

constexpr int64_t kUncountedBytes = 64 << 10;

int worker_count(const Options& options) {
  return options.workers > 0 ? options.workers : usable_cores();
}

/// Even on one core, a long call must hold up no other.
int spare_workers(const Options& options) {
  return options.workers == 0 && usable_cores() == 1 ? 1 : 0;
}

}  // namespace

Engine::Engine(const Options& options)
    : options_(options),
      models_(options),
      places_{"--max_queued_requests", options.limits.queued_requests},
      bytes_{"--max_queued_bytes", options.limits.queued_bytes, kUncountedBytes},
      workers_(worker_count(options), spare_workers(options)) {
  if (options.batching)
    batcher_.emplace(options, workers_, metrics_, std::bind_front(&Engine::finish, this));
}

ExchangePtr Engine::new_exchange(std::string_view entry_point) {
  auto exchange = std::make_shared<Exchange>();
  exchange->bytes = Share(bytes_);
  exchange->entry_point = entry_point;
  return exchange;
}

std::shared_ptr<const Servable> Engine::servable_for(const pb::ModelSpec& spec,
                                                     Exchange& exchange) const {
  std::shared_ptr<const Servable> servable = models_.find(spec);
  exchange.model = servable->name();
  return servable;
}

void Engine::submit(const ExchangePtr& exchange, Decode decode) try {
  exchange->place = Share(places_);
  exchange->place.grow(1);
  workers_.post([this, exchange, decode = std::move(decode)] { start(exchange, decode); });
} catch (const std::exception&) {
  reply(*exchange, current_failure());
}

void Engine::submit_chore(const ExchangePtr& exchange, Answer answer) try {
  exchange->place = Share(chore_places_);
  exchange->place.grow(1);
  chores_.post([exchange, answer = std::move(answer)] { answer_now(exchange, answer); });
} catch (const std::exception&) {
  std::exchange(exchange->reply, {})(current_failure(), {});
}

void Engine::answer_now(const ExchangePtr& exchange, const Answer& answer) {
  Status status;
  std::string body;
  try {
    StopScope(exchange->stop_options()).check();
    body = answer(*exchange);
  } catch (const std::exception&) {
    status = current_failure();
  }
  exchange->place = {};
  std::exchange(exchange->reply, {})(status, std::move(body));
}

void Engine::start(const ExchangePtr& exchange, const Decode& decode) try {
  StopScope(exchange->stop_options()).check();
  Batcher::Member member{exchange, decode(*exchange)};
  if (!batcher_ || !member.job.call || !batcher_->accepts(*member.job.call))
    return finish(member, {});
  // From here on it waits as tensors, which may be much larger than its body.
  TensorAllowance allowance(options_.limits.tensor_bytes);
  allowance.take(member.inputs());
  exchange->bytes.grow(allowance.used());
  batcher_->add(std::move(member));
} catch (const std::exception&) {
  reply(*exchange, current_failure());
}

void Engine::finish(const Batcher::Member& member, std::optional<NamedTensors> outputs) {
  const auto& [exchange, job] = member;
  Status status;
  std::string body;
  try {
    const StopScope scope(exchange->stop_options());
    scope.check();
    NamedTensors results;
    if (job.call) results = outputs ? job.call->present(std::move(*outputs)) : job.call->run();
    TensorAllowance(options_.limits.tensor_bytes).take(results);
    body = job.encode(results);
  } catch (const std::exception&) {
    status = current_failure();
  }
  reply(*exchange, status, std::move(body));
}

void Engine::reply(Exchange& exchange, const Status& status, std::string body) {
  // A transport stops a request at its deadline, and the library cannot tell why.
  const bool is_late = status.code == ErrorCode::cancelled && exchange.deadline &&
                       Clock::now() >= *exchange.deadline;
  const Status outcome =
      is_late ? Status{ErrorCode::deadline_exceeded, "the deadline passed"} : status;
  metrics_.record(exchange, outcome);
  exchange.place = {};
  std::string().swap(exchange.body);
  exchange.bytes.set(std::ssize(body));
  std::exchange(exchange.reply, {})(outcome, std::move(body));
}

void Engine::start_draining() {
  is_draining_ = true;
  workers_.hurry();
}

std::string Engine::metrics_exposition() const {
  return metrics_.exposition() + gauge_exposition("rillet_queued_requests", places_.used) +
         gauge_exposition("rillet_queued_bytes", bytes_.used) +
         gauge_exposition("process_resident_memory_bytes", static_cast<int64_t>(resident_memory()));
}

}  // namespace rillet::serve
