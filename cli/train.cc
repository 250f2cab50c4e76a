// `rillet train` and `rillet evaluate`.
#include <fmt/core.h>

#include <atomic>
#include <csignal>
#include <filesystem>

#include "options.h"
#include "rillet/distributed.h"
#include "rillet/error.h"
#include "rillet/files.h"
#include "rillet/text.h"

namespace rillet::cli {
namespace {

std::atomic<bool> stop_requested = false;

void request_stop(int /*signal*/) { stop_requested = true; }

/// Until the first batch there is nothing to save, so a signal may end the program as usual.
bool should_stop() {
  static const bool is_listening =
      std::signal(SIGINT, request_stop) != SIG_ERR &&
      std::signal(SIGTERM, request_stop) != SIG_ERR;  // mpirun's Ctrl-C.
  return is_listening && stop_requested;
}

std::string describe(const Scores& scores) {
  return fmt::format("loss {:.6g} {} {:.6g}", scores.loss, scores.accuracy ? "accuracy" : "error",
                     scores.accuracy.value_or(scores.mean_absolute_error.value_or(0)));
}

void print_epoch(const Epoch& epoch) {
  if (!epoch.validation || distributed::rank() != 0) return;
  fmt::print("epoch {} validation {}\n", epoch.number, describe(*epoch.validation));
  std::fflush(stdout);
}

}  // namespace

void print_note(const std::string& note) { fmt::print(stderr, "rillet: {}\n", printable(note)); }

Task task_of(const Options& options) {
  if (options.fetches.size() > 1) throw UsageError("with --data, --fetch chooses one output");
  Task task = options.task;
  task.signature = options.signature;
  if (!options.fetches.empty()) task.output = options.fetches[0];
  return task;
}

void train(const Options& options) {
  FitOptions wanted = options.fitting;
  if (wanted.momentum != 0 && wanted.optimizer != "sgd" && wanted.optimizer != "rmsprop")
    throw UsageError("--momentum is for the optimisers sgd and rmsprop");
  wanted.task = task_of(options);
  if (options.lora.rank > 0) wanted.lora.emplace(options.lora).seed = wanted.seed;
  if (!options.validation.empty()) wanted.validation = Examples(options.validation);
  wanted.output = options.output;
  std::error_code ignored;
  wanted.in_place = std::filesystem::equivalent(options.model, options.output, ignored);
  wanted.notes = print_note;
  wanted.show_progress = true;
  wanted.on_epoch = print_epoch;
  wanted.should_stop = should_stop;
  try {
    fit(load(options.model, options.load), Examples(options.data), wanted);
  } catch (const Error& error) {
    if (error.code() == ErrorCode::cancelled && (stop_requested || distributed::num_ranks() > 1))
      throw Interrupted(error.what());
    throw;
  }
}

void evaluate(const Options& options) {
  const bool is_leader = distributed::rank() == 0;
  const Evaluation result =
      rillet::evaluate(load(options.model, options.load), Examples(options.data),
                       {task_of(options), options.fitting.batch, is_leader ? print_note : Notes()});
  if (!is_leader) return;
  if (!options.output.empty()) write_file(options.output, report_page(options.model, result));
  fmt::print("{} examples: {}\n", result.examples, describe(result.scores));
}

}  // namespace rillet::cli
