// Where a plan's values are while it runs.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "compiler/plan.h"
#include "compiler/step_facts.h"

namespace rillet::compiler {

struct Place {
  enum class Kind : uint8_t { nowhere, parameter, constant, arena, separate };

  Kind kind = Kind::nowhere;
  Side side = Side::host;
  /// Among the places of that kind, or the offset in that side's arena.
  size_t index = 0;
};

/// Memory outside the arenas: a result, which outlives the run, or an array of strings or handles.
struct Separate {
  Type type;
  Side side = Side::host;
  /// The parameter whose memory it may take.
  int donor = -1;
  bool is_variable = false;
};

struct PlanLayout {
  struct Result {
    Place place;
    Type type;
  };

  std::vector<Step> steps;
  std::shared_ptr<const std::vector<StepFacts>> facts = {};
  /// For each step in turn: its inputs, its outputs and its scratch memory.
  std::vector<Place> arguments = {};
  std::vector<Array> constants = {};
  std::vector<Separate> separates = {};
  std::vector<Result> results = {};
  size_t arena_bytes = 0;
  size_t device_arena_bytes = 0;
  /// No step before this one overwrites a variable, and none from here on holds a long loop.
  size_t first_final_step = 0;
};

/// Schedules the module, and plans its memory.
PlanLayout lay_out(const ir::Module& module, const Target& target,
                   std::span<const Donation> donations);
/// The same for a `Region`. Any parameter may be a donor, and only the results are separate.
PlanLayout lay_out_region(const ir::Module& module, const Target& target);

/// Runs some of the layout's steps. `addresses` has one for each of their arguments.
void run_steps(const PlanLayout& layout, std::span<const Step> steps, void* const* addresses,
               ThreadPool& pool);

}  // namespace rillet::compiler
