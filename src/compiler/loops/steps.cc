#include "compiler/loops/steps.h"

#include <algorithm>
#include <deque>

#include "compiler/loops/pool_choice.h"
#include "compiler/region.h"
#include "core/limits.h"

namespace rillet::compiler {
namespace {

// A shorter loop is over soon, so a plan that overwrites variables need not stop in it.
constexpr int64_t kLongLoop = 8192;

void add_traits(Step& step, const Region& region) {
  step.scratch_bytes = std::max(step.scratch_bytes, region.scratch_bytes());
  for (const Step& inner : region.steps()) {
    step.may_allocate = step.may_allocate || inner.may_allocate;
    step.may_take_long = step.may_take_long || inner.may_take_long;
    step.waits = step.waits || !inner.only_queues();
  }
}

// A turn moves no data: it only gets other addresses. A carried value is updated in place, or else
// goes back and forth between the step's output and a spare buffer.
class WhileKernel final : public Kernel {
 public:
  WhileKernel(const ir::Module& module, const ir::While& loop, const Target& target, Step& step)
      : body_(loop.body, step.inputs.size(), target),
        turns_(loop.turns),
        is_reversed_(loop.is_reversed) {
    add_traits(step, body_);
    step.may_take_long = step.may_take_long || turns_.value_or(kLongLoop) >= kLongLoop;
    step.waits = step.waits || !turns_;
    const auto buffer = [&](int index, size_t bytes, bool needs_spare) {
      const size_t start = DeviceMemory::aligned(step.scratch_bytes);
      if (needs_spare) step.scratch_bytes = start + bytes;
      return Buffer{index, bytes, needs_spare ? start : 0};
    };
    // A device's kernels need aligned rows.
    const auto row = [&](int index, ir::ValueId rows) {
      const size_t bytes = module[rows].type.bytes() / turns_.value();
      return buffer(index, bytes, step.is_on_device() && bytes % DeviceMemory::kAlignment != 0);
    };
    for (int i = 0; i < loop.carried; ++i) {
      carried_.push_back(buffer(i, loop.results[i].bytes(), body_.source_of(i) != i));
      if (body_.source_of(i) == i) step.reuses.push_back({i, i});
    }
    for (int i = loop.carried; i < loop.carried + loop.rows; ++i)
      rows_.push_back(row(i, step.inputs[i]));
    for (int i = loop.carried; i < std::ssize(step.outputs); ++i)
      stacked_.push_back(row(i, step.outputs[i]));
  }

  void run(const KernelArguments& arguments) const override {
    if (arguments.pool.threads() == 1) return static_cast<void>(run_on(arguments.pool, arguments));
    const bool goes_alone = choice_.goes_alone();
    const auto start = std::chrono::steady_clock::now();
    const int64_t turns = run_on(goes_alone ? one_thread_ : arguments.pool, arguments);
    if (turns > 0) choice_.record(goes_alone, (std::chrono::steady_clock::now() - start) / turns);
  }

 private:
  struct Buffer {
    int index;
    size_t bytes;
    size_t spare;  // Its place in the scratch memory, or 0 if it needs none.
  };

  int64_t run_on(ThreadPool& pool, const KernelArguments& arguments) const {
    const Region::Run body(body_, arguments.scratch);
    for (size_t i = 0; i < arguments.inputs.size(); ++i)
      body.parameters[i] = const_cast<void*>(arguments.inputs[i]);
    int64_t turn = 0;
    for (; turns_ ? turn < *turns_ : body_.read<bool>(body.parameters[0]); ++turn) {
      check_stop();
      take_turn(body, is_reversed_ ? turns_.value_or(0) - 1 - turn : turn, pool, arguments);
    }
    for (const auto [i, bytes, spare] : carried_)
      body_.copy(body.parameters[i], arguments.outputs[i], bytes);
    return turn;
  }

  void take_turn(const Region::Run& body, int64_t row, ThreadPool& pool,
                 const KernelArguments& arguments) const {
    const auto row_of = [&](const void* rows, size_t bytes) {
      return static_cast<std::byte*>(const_cast<void*>(rows)) + row * bytes;
    };
    for (const auto [i, bytes, spare] : carried_) {
      const bool is_taken = spare > 0 && body.parameters[i] == arguments.outputs[i];
      body.results[i] = is_taken ? arguments.scratch + spare : arguments.outputs[i];
    }
    for (const auto [i, bytes, spare] : rows_) {
      body.parameters[i] =
          spare > 0 ? arguments.scratch + spare : row_of(arguments.inputs[i], bytes);
      body_.copy(row_of(arguments.inputs[i], bytes), body.parameters[i], bytes);
    }
    for (const auto [i, bytes, spare] : stacked_)
      body.results[i] = spare > 0 ? arguments.scratch + spare : row_of(arguments.outputs[i], bytes);
    body(pool);
    for (const auto [i, bytes, spare] : stacked_)
      body_.copy(body.results[i], row_of(arguments.outputs[i], bytes), bytes);
    std::copy_n(body.results.begin(), carried_.size(), body.parameters.begin());
  }

  Region body_;
  std::optional<int64_t> turns_;
  bool is_reversed_;
  std::vector<Buffer> carried_;
  std::vector<Buffer> rows_;
  std::vector<Buffer> stacked_;
  ThreadPool& one_thread_ = ThreadPool::shared(1);
  mutable PoolChoice choice_;
};

class CaseKernel final : public Kernel {
 public:
  CaseKernel(const ir::Case& choice, const Target& target, Step& step) {
    for (const ir::Module& branch : choice.branches)
      add_traits(step, branches_.emplace_back(branch, step.inputs.size() - 1, target));
    step.waits = true;
    for (int i = 0; i < std::ssize(step.outputs); ++i) {
      const int source = branches_[0].source_of(i);
      const auto agrees = [&](const Region& branch) { return branch.source_of(i) == source; };
      if (source >= 0 && std::ranges::all_of(branches_, agrees))
        step.reuses.push_back({i, source + 1});
    }
  }

  void run(const KernelArguments& arguments) const override {
    const auto index = static_cast<size_t>(branches_[0].read<int32_t>(arguments.inputs[0]));
    const Region::Run branch(branches_[std::min(index, branches_.size() - 1)], arguments.scratch);
    for (size_t i = 0; i < branch.parameters.size(); ++i)
      branch.parameters[i] = const_cast<void*>(arguments.inputs[i + 1]);
    std::ranges::copy(arguments.outputs, branch.results.begin());
    branch(arguments.pool);
  }

 private:
  std::deque<Region> branches_;
};

}  // namespace

Step control_flow_step(const ir::Module& module, ir::ValueId id, const Target& target) {
  const ir::Instruction& instruction = module[id];
  const Side side = target.accelerator() != nullptr ? Side::device : Side::host;
  Step step{.inputs = instruction.operands,
            .name = describe(instruction),
            .origin = instruction.origin,
            .updates = true,
            .reads = side,
            .writes = side};
  for (int i = 0; i < std::ssize(instruction.results()); ++i) step.outputs.push_back(id + i);
  if (instruction.opcode == ir::Opcode::while_loop) {
    step.kernel = std::make_shared<WhileKernel>(module, instruction.while_loop(), target, step);
  } else {
    step.kernel = std::make_shared<CaseKernel>(instruction.case_of(), target, step);
  }
  return step;
}

}  // namespace rillet::compiler
