#include "backends/cpu/follow.h"

#include <algorithm>
#include <array>

#include "backends/cpu/fusion/program.h"
#include "backends/cpu/routine.h"

namespace rillet::cpu {
namespace {

using compiler::Step;

// The inputs are the routine's and then the fusion's, without the routine's result.
class FollowedRoutine final : public DivisibleKernel {
 public:
  struct Wiring {
    size_t routine_inputs;
    size_t fusion_input;  // That which is the routine's result.
    size_t output;        // That which the routine writes to.
    int64_t row_width;    // The elements of the result in a row of the fusion.
    // Offsets in the scratch memory, which starts with the routine's.
    int64_t addresses;
    int64_t threads;
    int64_t partials;
  };

  FollowedRoutine(std::shared_ptr<const Routine> routine,
                  std::shared_ptr<const FusionKernel> fusion, const Wiring& wiring)
      : routine_(std::move(routine)), fusion_(std::move(fusion)), wiring_(wiring) {}

  void run(const KernelArguments& arguments) const override {
    auto* const room = reinterpret_cast<const void**>(arguments.scratch + wiring_.addresses);
    const FusionFollower follower(*this, arguments, fusion_inputs(arguments, room));
    routine_->compute(routine_arguments(arguments), &follower);
    join_parts(arguments);
  }

  const Routine& routine() const override { return *routine_; }

  void run_part(const KernelArguments& arguments, int64_t part, Range elements,
                int thread) const override {
    std::array<const void*, kMostInputs> room;
    routine_->run_part(routine_arguments(arguments), part, elements, thread);
    FusionFollower(*this, arguments, fusion_inputs(arguments, room.data()))
        .follow(part, elements, thread);
  }

  void join_parts(const KernelArguments& arguments) const override {
    fusion_->program().join_partials(arguments.scratch + wiring_.partials, routine_->fixed_parts(),
                                     arguments.outputs);
  }

 private:
  KernelArguments routine_arguments(const KernelArguments& arguments) const {
    return {arguments.inputs.first(wiring_.routine_inputs),
            arguments.outputs.subspan(wiring_.output, 1), arguments.scratch, arguments.pool};
  }

  std::span<const void*> fusion_inputs(const KernelArguments& arguments, const void** room) const {
    const auto others = arguments.inputs.subspan(wiring_.routine_inputs);
    for (size_t i = 0; i < others.size(); ++i)
      room[i < wiring_.fusion_input ? i : i + 1] = others[i];
    room[wiring_.fusion_input] = arguments.outputs[wiring_.output];
    return {room, others.size() + 1};
  }

  class FusionFollower final : public Follower {
   public:
    FusionFollower(const FollowedRoutine& owner, const KernelArguments& arguments,
                   std::span<const void* const> inputs)
        : program_(owner.fusion_->program()),
          wiring_(owner.wiring_),
          arguments_(arguments),
          inputs_(inputs) {}

    void follow(int64_t part, Range elements, int thread) const override {
      const Range rows{elements.begin / wiring_.row_width, elements.end / wiring_.row_width};
      program_.run_rows(inputs_, arguments_.outputs, rows,
                        arguments_.scratch + wiring_.threads + thread * program_.thread_bytes,
                        arguments_.scratch + wiring_.partials + part * program_.partial_bytes);
    }

   private:
    const FusionProgram& program_;
    const Wiring& wiring_;
    const KernelArguments& arguments_;
    std::span<const void* const> inputs_;
  };

  std::shared_ptr<const Routine> routine_;
  std::shared_ptr<const FusionKernel> fusion_;
  Wiring wiring_;
};

bool can_follow(const Routine& routine, const FusionProgram& fusion, int64_t row_width) {
  constexpr int64_t kMostPartialBytes = int64_t{256} << 10U;
  if (routine.part_unit() == 0 || routine.part_unit() % row_width != 0) return false;
  // The parts decide the order in which rows are reduced.
  const int64_t partial_bytes = routine.fixed_parts() * fusion.partial_bytes;
  return fusion.partial_bytes == 0 || (partial_bytes > 0 && partial_bytes <= kMostPartialBytes);
}

class Attacher {
 public:
  Attacher(const ir::Module& module, const std::vector<Step>& steps, int threads)
      : module_(module),
        threads_(threads),
        writers_(module.size(), -1),
        reads_(count_reads(module, steps)) {}

  void add(Step step) {
    int index = try_to_attach(step);
    if (index < 0) {
      index = static_cast<int>(steps_.size());
      steps_.push_back(std::move(step));
    }
    for (const ir::ValueId output : steps_[index].outputs) writers_[output] = index;
  }

  std::vector<Step> finish() && { return std::move(steps_); }

 private:
  int writer_of(ir::ValueId id) const { return writers_[module_.storage_of(id)]; }

  // Gives the index of the merged step, or -1. Only the last writer of the fusion's inputs can be
  // it.
  int try_to_attach(const Step& step) {
    const auto fusion = std::dynamic_pointer_cast<const FusionKernel>(step.kernel);
    if (fusion == nullptr) return -1;
    const auto last = std::max_element(step.inputs.begin(), step.inputs.end(),
                                       [&](auto a, auto b) { return writer_of(a) < writer_of(b); });
    const int index = writer_of(*last);
    const auto routine = Routine::of(module_[*last]);
    const auto shares_writer = [&](ir::ValueId input) { return writer_of(input) == index; };
    if (routine == nullptr || steps_[index].kernel != routine ||
        std::count_if(step.inputs.begin(), step.inputs.end(), shares_writer) > 1) {
      return -1;
    }
    const auto position = static_cast<int>(last - step.inputs.begin());
    const int64_t width = fusion->program().input_widths[position];
    if (width == 0 || !can_follow(*routine, fusion->program(), width) ||
        may_update_parameter(step)) {
      return -1;
    }
    merge(steps_[index], step, position, width);
    return index;
  }

  // Such a fusion stays late, so that it comes after the other readers of the parameter.
  bool may_update_parameter(const Step& step) const {
    return std::any_of(step.reuses.begin(), step.reuses.end(), [&](Step::Reuse reuse) {
      return module_[step.inputs[reuse.input]].opcode == ir::Opcode::parameter;
    });
  }

  void merge(Step& step, const Step& follower, int position, int64_t row_width) const {
    const ir::ValueId result = step.outputs[0];
    const auto first_input = static_cast<int>(step.inputs.size());
    // The result needs no memory of its own if an output of the fusion may overwrite it.
    const auto overwrites =
        std::find_if(follower.reuses.begin(), follower.reuses.end(),
                     [&](Step::Reuse reuse) { return reuse.input == position; });
    const bool is_private = reads_[result] == 1 && overwrites != follower.reuses.end();
    const int output = is_private ? overwrites->output : static_cast<int>(follower.outputs.size());
    step.outputs = follower.outputs;
    if (!is_private) step.outputs.push_back(result);
    for (int i = 0; i < std::ssize(follower.inputs); ++i) {
      if (i != position) step.inputs.push_back(follower.inputs[i]);
    }
    for (Step::Reuse& reuse : step.reuses) reuse.output = output;
    for (const Step::Reuse reuse : follower.reuses) {
      if (reuse.input == position || reuse.output == output) continue;
      step.reuses.push_back(
          {reuse.output, first_input + reuse.input - (reuse.input > position ? 1 : 0)});
    }

    auto routine = Routine::of(module_[result]);
    auto fusion = std::static_pointer_cast<const FusionKernel>(follower.kernel);
    ScratchLayout scratch;
    scratch.reserve(static_cast<int64_t>(step.scratch_bytes));
    const FollowedRoutine::Wiring wiring{
        .routine_inputs = static_cast<size_t>(first_input),
        .fusion_input = static_cast<size_t>(position),
        .output = static_cast<size_t>(output),
        .row_width = row_width,
        .addresses = scratch.reserve(std::ssize(follower.inputs) * int64_t{sizeof(void*)}),
        .threads = scratch.reserve(threads_ * fusion->program().thread_bytes),
        .partials = scratch.reserve(routine->fixed_parts() * fusion->program().partial_bytes)};
    step.scratch_bytes = scratch.bytes();
    step.name += "+" + follower.name;
    step.kernel = std::make_shared<FollowedRoutine>(std::move(routine), std::move(fusion), wiring);
  }

  const ir::Module& module_;
  int threads_;
  std::vector<Step> steps_;
  std::vector<int> writers_;
  std::vector<int> reads_;
};

}  // namespace

std::vector<Step> attach_fusions(const ir::Module& module, std::vector<Step> steps, int threads) {
  Attacher attacher(module, steps, threads);
  for (Step& step : steps) attacher.add(std::move(step));
  return std::move(attacher).finish();
}

}  // namespace rillet::cpu
