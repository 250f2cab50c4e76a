#include "running/batcher.h"

#include <list>

#include "running/stacking.h"

namespace rillet::serve {
namespace {

using Members = std::vector<Batcher::Member>;

/// A model that mixes rows can pass with one kind and fail with the next, so each is checked.
enum class BatchKind : uint8_t { same_requests, different_requests, padded };
/// So many batches of each kind must agree with their requests' own runs before the kind is
/// trusted.
constexpr int kCheckedBatches = 4;
/// Padding may make a batch this many times as large as its requests.
constexpr int64_t kMostGrowth = 4;

int64_t row_count(const NamedTensors& inputs) { return inputs.begin()->second.shape()[0]; }

int64_t element_count(const NamedTensors& inputs) {
  int64_t count = 0;
  for (const auto& [key, value] : inputs) count += value.shape().num_elements();
  return count;
}

bool has_open_rows(const Signature::Entries& entries) {
  return std::ranges::all_of(entries, [](const auto& entry) {
    const Shape& shape = entry.second.spec.shape;
    return !shape.has_rank() || (shape.rank() > 0 && shape[0] == kUnknownDim);
  });
}

bool all_have_rows(const NamedTensors& tensors, int64_t rows) {
  return std::ranges::all_of(tensors, [&](const auto& entry) {
    return entry.second.rank() > 0 && entry.second.shape()[0] == rows;
  });
}

/// Stops a batch once nobody waits for it. In a model with loops, one request can keep the batch
/// running, so it stops when any gives up, or in time for the others to run alone.
class BatchStop {
 public:
  explicit BatchStop(const Members& members) {
    const bool is_wary = members.front().job.servable->has_loops();
    waiting_ = is_wary ? 1 : members.size();
    for (const Batcher::Member& member : members) {
      callbacks_.emplace_back(member.exchange->stop.get_token(), [this] {
        if (--waiting_ == 0) source_.request_stop();
      });
      const auto left = member.exchange->stop_options().timeout;
      if (is_wary && left) timeout_ = std::min(timeout_.value_or(*left), *left / 2);
    }
  }

  StopOptions options() const { return {timeout_, source_.get_token()}; }

 private:
  std::stop_source source_;
  std::atomic<size_t> waiting_;
  std::optional<std::chrono::duration<double>> timeout_;
  std::list<std::stop_callback<std::function<void()>>> callbacks_;
};

BatchKind kind_of(const Members& members, const NamedTensors& stacked) {
  BatchKind kind = BatchKind::same_requests;
  for (const Batcher::Member& member : members) {
    if (was_padded(member.inputs(), stacked)) return BatchKind::padded;
    if (kind == BatchKind::same_requests && !are_identical(member.inputs(), members[0].inputs()))
      kind = BatchKind::different_requests;
  }
  return kind;
}

[[noreturn]] void refuse_from_now_on(const Call& call, BatchKind kind, std::string_view reason) {
  BatchRecord& record = call.method().batches;
  const bool is_padding = kind == BatchKind::padded;
  if (!(is_padding ? record.refuses_padding : record.refuses_batches).exchange(true)) {
    log("no more {} for {} version {}, signature {}: {}", is_padding ? "padding" : "batches",
        call.servable().name(), call.servable().version(), call.method().key, reason);
  }
  fail(ErrorCode::failed_precondition, "{}", reason);
}

/// Throws unless each result is what the request gives alone, or such batches are trusted by now.
void verify(const Members& members, const std::vector<std::optional<NamedTensors>>& results,
            BatchKind kind) {
  const Call& first = *members.front().job.call;
  std::atomic<int>& agreements = first.method().batches.agreements.at(static_cast<size_t>(kind));
  if (agreements >= kCheckedBatches) return;
  for (size_t index = 0; index < members.size(); ++index) {
    if (results[index] && !are_close(first.compute(members[index].inputs()), *results[index]))
      refuse_from_now_on(first, kind, "a request's result in a batch differs from its own");
  }
  ++agreements;
}

}  // namespace

Batcher::Batcher(const Options& options, Workers& workers, Metrics& metrics, Finish finish)
    : options_(*options.batching),
      max_bytes_(options.limits.tensor_bytes),
      workers_(workers),
      metrics_(metrics),
      finish_(std::move(finish)) {}

bool Batcher::accepts(const Call& call) const {
  const Method& method = call.method();
  const NamedTensors& inputs = call.inputs();
  if (method.changes_state || method.batches.refuses_batches) return false;
  if (!has_open_rows(method.signature->inputs) || !has_open_rows(method.signature->outputs))
    return false;
  if (inputs.empty() || inputs.begin()->second.rank() == 0) return false;
  const int64_t rows = row_count(inputs);
  return rows > 0 && rows <= options_.max_rows && all_have_rows(inputs, rows) && are_finite(inputs);
}

/// Calls with the same key can be stacked.
std::string Batcher::key_of(const Call& call) const {
  const bool pads = options_.pads_lengths && !call.method().batches.refuses_padding;
  std::string key = fmt::format("{} {}", static_cast<const void*>(&call.method()), pads);
  for (const auto& [name, value] : call.inputs()) {
    const Shape row = pads ? Shape::unknown(value.rank()) : value.shape().slice(1, value.rank());
    key += fmt::format("<{}:{}{}", name.size(), name, to_string(row));
  }
  for (const std::string& name : call.output_keys())
    key += fmt::format(">{}:{}", name.size(), name);
  return key;
}

bool Batcher::has_room(const Batch& batch, const Member& member) const {
  const int64_t rows = row_count(member.inputs());
  const int64_t elements = element_count(member.inputs());
  const int64_t padded = std::max(batch.longest_row, elements / rows) * (batch.rows + rows);
  return batch.rows + rows <= options_.max_rows &&
         padded <= kMostGrowth * (batch.elements + elements);
}

void Batcher::add(Member member) {
  const int64_t rows = row_count(member.inputs());
  const int64_t elements = element_count(member.inputs());
  const std::string key = key_of(*member.job.call);
  std::atomic<int64_t>& waiting_rows = member.job.call->method().batches.waiting_rows;

  const std::lock_guard lock(mutex_);
  if (waiting_rows + rows > options_.max_waiting_rows) {
    fail(kUnavailable, "the queue of batches is at its limit of {} rows, from max_enqueued_batches",
         options_.max_waiting_rows);
  }
  waiting_rows += rows;
  BatchPtr& batch = open_[key];
  if (batch && !has_room(*batch, member)) schedule(std::exchange(batch, nullptr), Clock::now());
  if (!batch) {
    batch = std::make_shared<Batch>(Batch{.key = key});
    // It stays open until a worker gets to it, behind the requests that have come by then.
    schedule(batch, Clock::now() + options_.timeout);
  }
  batch->members.push_back(std::move(member));
  batch->rows += rows;
  batch->elements += elements;
  batch->longest_row = std::max(batch->longest_row, elements / rows);
  if (batch->rows == options_.max_rows) schedule(batch, Clock::now());
}

void Batcher::schedule(const BatchPtr& batch, Clock::time_point due) {
  workers_.post([this, batch] { run(take_members(batch)); }, due);
}

/// A batch may be scheduled more than once. The first worker gets its members.
Members Batcher::take_members(const BatchPtr& batch) {
  const std::lock_guard lock(mutex_);
  if (batch->members.empty()) return {};
  if (const auto found = open_.find(batch->key); found != open_.end() && found->second == batch)
    open_.erase(found);
  batch->members.front().job.call->method().batches.waiting_rows -= batch->rows;
  return std::exchange(batch->members, {});
}

void Batcher::run(Members members) {
  std::erase_if(members, [&](const Member& member) {
    const bool is_abandoned = member.exchange->stop.stop_requested();
    if (is_abandoned) finish_(member, {});
    return is_abandoned;
  });
  if (members.empty()) return;
  const int64_t first_rows = row_count(members[0].inputs());
  if (members.size() == 1 && rows_to_run(first_rows) == first_rows) {
    metrics_.record_batch(members[0].exchange->model, first_rows);
    return finish_(members[0], {});
  }

  Results results(members.size());
  try {
    results = run_together(members);
  } catch (const std::exception&) {
    metrics_.record_undone_batch(members[0].exchange->model);
  }
  for (size_t index = 0; index < members.size(); ++index) {
    if (results[index]) {
      finish_(members[index], std::move(results[index]));
    } else {
      workers_.post([this, member = std::move(members[index])] { finish_(member, {}); });
    }
  }
}

Batcher::Results Batcher::run_together(const Members& members) {
  const Call& call = *members.front().job.call;
  std::vector<const NamedTensors*> requests;
  int64_t rows = 0;
  for (const Member& member : members) {
    requests.push_back(&member.inputs());
    rows += row_count(member.inputs());
  }
  const NamedTensors stacked = stack(requests, rows_to_run(rows), max_bytes_);
  const BatchKind kind = kind_of(members, stacked);

  const BatchStop stop(members);
  const StopScope scope(stop.options());
  const NamedTensors outputs = call.compute(stacked);
  if (!all_have_rows(outputs, rows_to_run(rows)))
    refuse_from_now_on(call, BatchKind::different_requests,
                       "an output has no row for each input's");

  Results results;
  int64_t first_row = 0;
  for (const NamedTensors* request : requests) {
    results.push_back(unstack(outputs, *call.method().signature, *request, stacked, first_row));
    first_row += row_count(*request);
  }
  verify(members, results, kind);
  metrics_.record_batch(members[0].exchange->model, rows);
  return results;
}

int64_t Batcher::rows_to_run(int64_t rows) const {
  const auto allowed = std::ranges::lower_bound(options_.allowed_sizes, rows);
  return allowed == options_.allowed_sizes.end() ? rows : *allowed;
}

}  // namespace rillet::serve
