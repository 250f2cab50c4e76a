// Turns a group of instructions into a program for the interpreter.
#include <algorithm>
#include <numeric>
#include <unordered_map>
#include <utility>

#include "cpu/loop.h"

namespace rillet::cpu {
namespace {

using compiler::Loop;
using compiler::View;
using Kind = LoopInstruction::Kind;

// Long enough to hide the cost of an instruction, and short enough for a dozen to stay cached.
constexpr int64_t kTileBytes = 2048;
// Elements times instructions that take a few microseconds.
constexpr int64_t kTaskWork = 65536;
// Bounds the memory of partial results.
constexpr int64_t kMostTasks = 128;

TileFunction function_of(const ir::Module& module, const ir::Instruction& instruction) {
  const DType operand = module[instruction.operands.back()].type.dtype;
  return find_tile_function(instruction.as<ir::ScalarOp>(), operand, instruction.type.dtype);
}

ReduceFunctions reduction_of(const ir::Instruction& instruction) {
  return find_reduce_functions(instruction.as<ir::Reduction>().combiner, instruction.type.dtype);
}

bool is_costly(const ir::Instruction& instruction) {
  return instruction.opcode == ir::Opcode::elementwise &&
         cpu::is_costly(instruction.as<ir::ScalarOp>());
}

class LoopCompiler {
 public:
  LoopCompiler(const ir::Module& module, const Loop& loop) : module_(module), loop_(loop) {
    program_.rows = loop.rows;
    for (const Loop::Member& member : loop.members) {
      for (const View& view : member.operands) {
        if (const auto found = members_.find(view.base); found != members_.end()) {
          ++found->second.readers;
        }
      }
      members_.emplace(member.id, MemberState{&member});
    }
  }

  compiler::Step compile(int threads) && {
    // Backwards, since a member that its reader computes cannot take in another itself.
    for (auto member = loop_.members.rbegin(); member != loop_.members.rend(); ++member) {
      if (!members_.at(member->id).is_taken_in) combine(*member);
    }
    for (const Loop::Member& member : loop_.members) {
      if (!members_.at(member.id).is_taken_in) emit(member);
    }
    find_last_reads();
    choose_tile();
    choose_tasks();
    assign_slots();
    assign_fetches();
    find_reuses();
    name_step();
    const auto kernel = std::make_shared<const LoopKernel>(std::move(program_));
    step_.scratch_bytes = kernel->scratch_bytes(threads);
    step_.kernel = kernel;
    return std::move(step_);
  }

 private:
  struct MemberState {
    const Loop::Member* member;
    int readers = 0;
    int result = -1;  // Its register.
    bool is_taken_in = false;
    // Computes it together with the operand at `position`.
    TileFunction combined = nullptr;
    int position = -1;
  };

  std::vector<LoopInstruction>& instructions() { return program_.instructions; }

  int add(LoopInstruction instruction, const Type& type) {
    instruction.element_size = element_bytes(type.dtype);
    instructions().push_back(std::move(instruction));
    return static_cast<int>(instructions().size()) - 1;
  }

  void combine(const Loop::Member& member) {
    const ir::Instruction& outer = module_[member.id];
    if (outer.opcode != ir::Opcode::elementwise) return;
    for (int position = 0; position < std::ssize(member.operands); ++position) {
      const View& view = member.operands[position];
      const ir::Instruction& inner = module_[view.base];
      const auto found = members_.find(view.base);
      if (found == members_.end() || found->second.readers > 1 || found->second.member->is_stored ||
          inner.opcode != ir::Opcode::elementwise || !view.is_whole(module_) ||
          module_[inner.operands.back()].type.dtype != outer.type.dtype) {
        continue;
      }
      const TileFunction function = find_combined_function(
          inner.as<ir::ScalarOp>(), outer.as<ir::ScalarOp>(), position, outer.type.dtype);
      if (function == nullptr) continue;
      found->second.is_taken_in = true;
      members_.at(member.id).combined = function;
      members_.at(member.id).position = position;
      return;
    }
  }

  // The register that holds a view.
  int read(const View& view) {
    const auto member = members_.find(view.base);
    if (member != members_.end() && view.is_whole(module_)) return member->second.result;
    for (const auto& [known, result] : views_) {
      if (known == view) return result;
    }
    const Type& type = module_[view.base].type;
    const int64_t size = element_bytes(type.dtype);
    LoopInstruction load{.kind = Kind::load,
                         .width = view.map.size() / loop_.rows,
                         .offset = view.offset * size,
                         .map = view.map.scaled(size),
                         .copy = find_copy_functions(size)};
    if (view.map.size() == 1) load.map = {{2, size}};  // So that the element counts as dense.
    if (member != members_.end()) {
      load.kind = Kind::rearrange;
      load.operands[load.operand_count++] = member->second.result;
    } else {
      load.input = static_cast<int>(step_.inputs.size());
      step_.inputs.push_back(view.base);
    }
    views_.emplace_back(view, add(std::move(load), type));
    return views_.back().second;
  }

  void emit(const Loop::Member& member) {
    const ir::Instruction& source = module_[member.id];
    MemberState& state = members_.at(member.id);
    LoopInstruction op{.kind = Kind::compute,
                       .width = source.type.shape.num_elements() / loop_.rows};
    op.is_costly = is_costly(source);
    if (state.combined != nullptr) {
      const ir::ValueId inner = member.operands[state.position].base;
      op.is_costly = is_costly(module_[inner]);
      for (const View& view : members_.at(inner).member->operands) {
        op.operands[op.operand_count++] = read(view);
      }
    }
    for (int i = 0; i < std::ssize(member.operands); ++i) {
      if (i != state.position) op.operands[op.operand_count++] = read(member.operands[i]);
    }
    if (source.opcode == ir::Opcode::elementwise) {
      op.function = state.combined != nullptr ? state.combined : function_of(module_, source);
    } else {
      LoopInstruction& operand = instructions()[op.operands[0]];
      operand.must_be_dense = true;
      op.reduce = reduction_of(source);
      op.sizes = compiler::reduction_sizes(module_, member.id).value_or(op.sizes);
      op.kind = op.sizes.outer % loop_.rows == 0 ? Kind::reduce : Kind::reduce_across;
      if (op.kind == Kind::reduce_across) op.width = operand.width;
    }
    if (member.is_stored) {
      op.output = static_cast<int>(step_.outputs.size());
      step_.outputs.push_back(member.id);
    }
    state.result = add(std::move(op), source.type);
  }

  void find_last_reads() {
    last_reads_.resize(instructions().size());
    for (int i = 0; i < std::ssize(instructions()); ++i) {
      last_reads_[i] = i;
      const LoopInstruction& op = instructions()[i];
      for (int k = 0; k < op.operand_count; ++k) last_reads_[op.operands[k]] = i;
    }
  }

  // The fewest rows after which a load repeats itself, or 0 if it does not.
  static int64_t period_in_rows(const LoopInstruction& op) {
    if (op.kind != Kind::load || op.map.outermost().stride != 0) return 0;
    const int64_t period = op.map.size() / op.map.outermost().size;
    return period / std::gcd(period, op.width);
  }

  // Prefers a tile of whole blocks, and of whole periods of the loads that repeat.
  void choose_tile() {
    const LoopInstruction& widest = *std::max_element(
        instructions().begin(), instructions().end(), [](const auto& a, const auto& b) {
          return a.width * a.element_size < b.width * b.element_size;
        });
    const int64_t wanted = divide_up(kTileBytes, widest.width * widest.element_size);
    int64_t unit = 1;
    const auto prefer_multiple_of = [&](int64_t rows) {
      if (rows > 0 && rows <= 4 * wanted && std::lcm(unit, rows) <= 4 * wanted) {
        unit = std::lcm(unit, rows);
      }
    };
    prefer_multiple_of(kBlock / std::gcd(kBlock, widest.width));
    for (const LoopInstruction& op : instructions()) prefer_multiple_of(period_in_rows(op));
    program_.tile_rows = std::min(loop_.rows, round_up(wanted, unit));
    for (LoopInstruction& op : instructions()) {
      const int64_t period = period_in_rows(op);
      op.is_invariant = period > 0 && program_.tile_rows % period == 0;
    }
  }

  void choose_tasks() {
    int64_t work = 0;
    for (const Loop::Member& member : loop_.members) {
      work += member.operands[0].map.size() * (is_costly(module_[member.id]) ? 6 : 1);
    }
    const int64_t tasks = std::clamp<int64_t>(work / kTaskWork / 2 * 2, 1, kMostTasks);
    program_.task_rows = round_up(divide_up(loop_.rows, tasks), program_.tile_rows);
    program_.tasks = divide_up(loop_.rows, program_.task_rows);
  }

  // Gives a value the slot of one that is no longer read, if that has the same size.
  void assign_slots() {
    ScratchLayout thread;
    ScratchLayout partials;
    thread.reserve(std::ssize(instructions()) * static_cast<int64_t>(sizeof(TileOperand)));
    std::vector<int> owners;
    const auto slot_bytes = [&](const LoopInstruction& op) {
      const bool is_number = op.map.is_linear() && op.map.repeats() && !op.must_be_dense;
      return round_up(is_number ? 1 : program_.tile_rows * op.width, kBlock) * op.element_size;
    };
    for (int i = 0; i < std::ssize(instructions()); ++i) {
      LoopInstruction& op = instructions()[i];
      if (op.kind == Kind::reduce_across) {
        op.slot = partials.reserve(op.sizes.inner * op.element_size);
        continue;
      }
      const auto is_free = [&](int owner) {
        return last_reads_[owner] < i && slot_bytes(instructions()[owner]) == slot_bytes(op);
      };
      const auto found = std::find_if(owners.rbegin(), owners.rend(), is_free);
      if (op.is_invariant || found == owners.rend()) {
        op.slot = thread.reserve(slot_bytes(op));
        if (!op.is_invariant) owners.push_back(i);
      } else {
        op.slot = instructions()[std::exchange(*found, i)].slot;
      }
    }
    program_.thread_bytes = thread.bytes();
    program_.partial_bytes = partials.bytes();
  }

  // Shares the streams to and from memory among the costly instructions of their size.
  void assign_fetches() {
    if (program_.tasks == 1) return;
    std::vector<int> streams;
    for (int i = 0; i < std::ssize(instructions()); ++i) {
      const LoopInstruction& op = instructions()[i];
      const bool is_dense = op.map.is_linear() && op.map.innermost().stride == op.element_size;
      if (op.kind == Kind::load ? is_dense : op.kind == Kind::compute && op.output >= 0)
        streams.push_back(i);
    }
    for (LoopInstruction& op : instructions()) {
      const auto fits = [&](int stream) {
        const LoopInstruction& other = instructions()[stream];
        return other.width * other.element_size == op.width * op.element_size;
      };
      for (int taken = 0; op.is_costly && taken < 2; ++taken) {
        const auto stream = std::find_if(streams.begin(), streams.end(), fits);
        if (stream == streams.end()) break;
        op.fetches = {op.fetches ? op.fetches->front() : *stream, *stream};
        streams.erase(stream);
      }
    }
  }

  // An output may replace an input that is read in order, and for the last time before the store.
  void find_reuses() {
    for (int i = 0; i < std::ssize(instructions()); ++i) {
      const LoopInstruction& store = instructions()[i];
      if (store.output < 0 || store.kind != Kind::compute) continue;
      for (const auto& [view, result] : views_) {
        const LoopInstruction& load = instructions()[result];
        if (load.kind == Kind::load && last_reads_[result] <= i && load.width == store.width &&
            load.element_size == store.element_size && view.is_whole(module_)) {
          step_.reuses.push_back({store.output, load.input});
        }
      }
    }
  }

  void name_step() {
    constexpr size_t kLongestName = 60;
    const ir::Instruction& last = module_[loop_.members.back().id];
    step_.origin = last.origin;
    for (const Loop::Member& member : loop_.members) {
      const ir::Instruction& instruction = module_[member.id];
      if (!step_.name.empty()) step_.name += "+";
      if (step_.name.size() > kLongestName) {
        step_.name += "...";
        break;
      }
      step_.name += instruction.opcode == ir::Opcode::reduce
                        ? "reduce"
                        : to_string(instruction.as<ir::ScalarOp>());
    }
  }

  const ir::Module& module_;
  const Loop& loop_;
  std::unordered_map<ir::ValueId, MemberState> members_;
  std::vector<std::pair<View, int>> views_;  // With their registers.
  std::vector<int> last_reads_;
  LoopProgram program_;
  compiler::Step step_;
};

}  // namespace

bool loops_can_compute(const ir::Module& module, ir::ValueId id) {
  const ir::Instruction& instruction = module[id];
  if (instruction.opcode == ir::Opcode::reduce) return static_cast<bool>(reduction_of(instruction));
  return function_of(module, instruction) != nullptr;
}

compiler::Step compile_loop(const ir::Module& module, const Loop& loop, int threads) {
  return LoopCompiler(module, loop).compile(threads);
}

}  // namespace rillet::cpu
