#pragma once

#include "models/repository.h"
#include "running/batcher.h"

namespace rillet::serve {

/// Takes requests from the transports, within limits, and runs them on its own threads.
class Engine {
 public:
  using Decode = std::function<Job(Exchange& exchange)>;
  using Answer = std::function<std::string(Exchange& exchange)>;

  /// Returns once the models are loaded.
  explicit Engine(const Options& options);

  const Options& options() const { return options_; }
  Repository& models() { return models_; }
  const Metrics& metrics() const { return metrics_; }

  ExchangePtr new_exchange(std::string_view entry_point);
  /// The version that `spec` names, under whose name the exchange is then counted.
  std::shared_ptr<const Servable> servable_for(const pb::ModelSpec& spec, Exchange& exchange) const;

  /// Each of these leads to the exchange's reply, and none throws. This one queues an inference.
  void submit(const ExchangePtr& exchange, Decode decode);
  /// For slow work that must keep neither inferences nor a transport waiting.
  void submit_chore(const ExchangePtr& exchange, Answer answer);
  /// For what takes no time, and must work under overload too.
  static void answer_now(const ExchangePtr& exchange, const Answer& answer);

  /// Makes the server unready, and runs batches without waiting for them to fill.
  void start_draining();
  bool is_ready() const { return !is_draining_ && models_.is_ready(); }
  /// In Prometheus's text format.
  std::string metrics_exposition() const;

 private:
  void start(const ExchangePtr& exchange, const Decode& decode);
  void finish(const Batcher::Member& member, std::optional<NamedTensors> outputs);
  void reply(Exchange& exchange, const Status& status, std::string body = {});

  const Options& options_;
  Repository models_;
  Metrics metrics_;
  Budget places_, bytes_;
  Budget chore_places_{"waiting drawings and reloads", 16};
  std::atomic<bool> is_draining_ = false;
  std::optional<Batcher> batcher_;
  /// Last, so that their tasks end before anything that those use.
  Workers workers_, chores_{1};
};

}  // namespace rillet::serve
