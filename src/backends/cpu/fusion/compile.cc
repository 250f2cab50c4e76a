// Turns a group of instructions into a program for the interpreter: its tile, its tasks, and the
// memory of its values.
#include <algorithm>
#include <numeric>
#include <utility>

#include "backends/cpu/fusion/passes.h"

namespace rillet::cpu {
namespace {

using compiler::Extent;
using compiler::Fusion;
using compiler::View;
using Home = FusionValue::Home;
using Use = fusion::Chain::Use;

// Each chain begins with mispredicted jumps, so a long tile in the second cache beats a short one
// in the first.
constexpr int64_t kTileBytes = 16384;
// From here on, a row makes a tile of its own if that saves spreading out a number for each row.
constexpr int64_t kLongRowBytes = 2048;
// Elements times instructions that take a few microseconds.
constexpr int64_t kFusionTaskWork = 131072;
// Bounds the memory of partial results.
constexpr int64_t kMostTasks = 64;

// Calls `body(period, stretch)` for each part of a view that repeats, from the outermost.
template <class Body>
void for_each_repetition(const compiler::IndexMap& map, const Body& body) {
  int64_t period = map.size();
  for (const Extent extent : map.extents()) {
    const int64_t stretch = std::exchange(period, period / extent.size);
    if (extent.stride == 0) body(period, stretch);
  }
}

// The elements that a member passes over.
int64_t elements_of(const ir::Module& module, const Fusion::Member& member) {
  const ir::Instruction& instruction = module[member.id];
  return instruction.opcode == ir::Opcode::reduce ? member.operands[0].map.size()
                                                  : instruction.type.shape.num_elements();
}

// Prefers a tile of whole blocks, and of whole periods of the views that repeat.
int64_t choose_tile_rows(const ir::Module& module, const Fusion& fusion) {
  int64_t width = 1;
  int64_t row_bytes = 1;
  for (const Fusion::Member& member : fusion.members) {
    const int64_t size = std::max(element_bytes(module[member.operands[0].base].type.dtype),
                                  element_bytes(module[member.id].type.dtype));
    width = std::max(width, elements_of(module, member) / fusion.rows);
    row_bytes = std::max(row_bytes, elements_of(module, member) / fusion.rows * size);
  }
  const ChainFunctions& chains = find_chain_functions(DType::float32);
  if (row_bytes > kLongRowBytes && width % chains.lanes != 0) return 1;
  // Work on a row's totals is a series of waits, which several rows share.
  const int64_t wanted = std::max(
      {kTileBytes / row_bytes, std::min<int64_t>(8, 2 * kTileBytes / row_bytes), int64_t{1}});
  int64_t unit = 1;
  const auto prefer_multiple_of = [&](int64_t elements, int64_t row_width, int64_t most_rows) {
    const int64_t rows = elements / std::gcd(elements, row_width);
    if (rows <= most_rows && std::lcm(unit, rows) <= most_rows) unit = std::lcm(unit, rows);
  };
  for (const Fusion::Member& member : fusion.members) {
    if (module[member.id].opcode == ir::Opcode::gather) continue;
    for (const View& view : member.operands) {
      const int64_t row_width = view.map.size() / fusion.rows;
      for_each_repetition(view.map, [&](int64_t period, int64_t stretch) {
        if (stretch >= 4 * wanted * row_width) prefer_multiple_of(period, row_width, 3 * wanted);
      });
    }
  }
  prefer_multiple_of(chains.lanes, width, 2 * wanted);
  prefer_multiple_of(chains.block, width, 2 * wanted);
  prefer_multiple_of(chains.block, 1, wanted);
  return std::min(fusion.rows, std::max(unit, wanted / unit * unit));
}

void choose_tasks(const ir::Module& module, const Fusion& fusion, FusionProgram& program) {
  int64_t work = 0;
  for (const Fusion::Member& member : fusion.members) {
    const int64_t cost = (is_costly(module[member.id]) ? 8 : 1) + (member.is_stored ? 2 : 0);
    work += elements_of(module, member) * cost;
  }
  const int64_t tasks = std::clamp<int64_t>(work / kFusionTaskWork / 2 * 2, 1, kMostTasks);
  program.task_rows = round_up(divide_up(fusion.rows, tasks), program.tile_rows);
  program.tasks = divide_up(fusion.rows, program.task_rows);
}

// When a value is written and last read. The clock ticks with each instruction and each stage.
struct Lifetime {
  int written = -1;
  int last_read = -1;
  // Whether each element is written after the same element of every operand has been read.
  bool is_elementwise = false;
  // Whether the next tile may need it.
  bool is_kept = false;
};

class LifetimeFinder {
 public:
  static std::vector<Lifetime> find(const FusionProgram& program) {
    LifetimeFinder finder;
    finder.lifetimes_.resize(program.values.size());
    for (const fusion::Instruction& instruction : program.instructions) {
      std::visit(finder, instruction);
      ++finder.now_;
    }
    return std::move(finder.lifetimes_);
  }

  void operator()(const fusion::ReadView& op) {
    read(op.base, now_);
    lifetimes_[op.result] = {now_, now_, false, op.stretch > 0};
  }

  void operator()(const fusion::Gather& op) { lifetimes_[op.result] = {now_, now_}; }

  void operator()(const fusion::Chain& chain) {
    const int end = now_ + static_cast<int>(chain.operands.size());
    for (const auto [value, use] : chain.operands) {
      if (use == Use::read) read(value, now_);
      if (use == Use::read_numbers) read(value, end);  // Later blocks read them again.
      if (use == Use::write) lifetimes_[value] = {now_, now_, true};
      ++now_;
    }
  }

  void operator()(const fusion::Compute& op) {
    for (const int operand : op.operands) read(operand, now_);
    lifetimes_[op.result] = {now_, now_, true};
  }

  void operator()(const fusion::Reduce& op) {
    read(op.operand, now_);
    if (op.factor >= 0) read(op.factor, now_);
    lifetimes_[op.result] = {now_, now_};
  }

 private:
  void read(int value, int time) {
    lifetimes_[value].last_read = std::max(lifetimes_[value].last_read, time);
  }

  std::vector<Lifetime> lifetimes_;
  int now_ = 0;
};

// A costly stage leaves the memory idle, so it fetches the next tiles of inputs and outputs.
void add_fetches(FusionProgram& program) {
  std::vector<FusionValue> streams;
  for (const FusionValue& value : program.values) {
    if (value.home == Home::input || value.home == Home::output) streams.push_back(value);
  }
  for (fusion::Instruction& instruction : program.instructions) {
    auto* chain = std::get_if<fusion::Chain>(&instruction);
    for (size_t i = 0; chain != nullptr && i < chain->operands.size(); ++i) {
      if (chain->operands[i].use != Use::costly) continue;
      const auto stream =
          std::find_if(streams.begin(), streams.end(), [&](const FusionValue& value) {
            return value.row_bytes == chain->width * chain->element_size;
          });
      if (stream == streams.end()) break;
      chain->stages.insert(chain->stages.begin() + i, {chain->functions->fetch});
      chain->operands.insert(chain->operands.begin() + i,
                             {static_cast<int>(program.values.size()), Use::none});
      program.values.push_back(*stream);
      program.values.back().offset += program.tile_rows * stream->row_bytes;
      streams.erase(stream);
      ++i;
    }
  }
}

// Gives a value the memory of one that is no longer read, if that has the same layout.
void assign_scratch(FusionProgram& program, const std::vector<Lifetime>& lifetimes) {
  size_t addresses = 0;
  for (const fusion::Instruction& instruction : program.instructions) {
    const auto* chain = std::get_if<fusion::Chain>(&instruction);
    if (chain != nullptr) addresses = std::max(addresses, chain->operands.size());
  }
  ScratchLayout thread;
  ScratchLayout partials;
  thread.reserve(static_cast<int64_t>((program.values.size() + addresses) * sizeof(void*)));
  std::vector<int> owners;
  for (int i = 0; i < std::ssize(program.values); ++i) {
    FusionValue& value = program.values[i];
    if (value.home == Home::partial) value.offset = partials.reserve(value.row_bytes);
    if (value.home != Home::slot && value.home != Home::spill) continue;
    const auto found = std::find_if(owners.rbegin(), owners.rend(), [&](int owner) {
      const FusionValue& other = program.values[owner];
      return lifetimes[owner].last_read < lifetimes[i].written && other.home == value.home &&
             other.row_bytes == value.row_bytes;
    });
    if (lifetimes[i].is_kept || found == owners.rend()) {
      value.offset =
          thread.reserve(value.row_bytes * (value.home == Home::slot ? program.tile_rows : 1));
      if (!lifetimes[i].is_kept) owners.push_back(i);
    } else {
      value.offset = program.values[std::exchange(*found, i)].offset;
    }
  }
  program.thread_bytes = thread.bytes();
  program.partial_bytes = partials.bytes();
}

// An output may replace an input that is read in order, and for the last time before the store.
std::vector<compiler::Step::Reuse> find_reuses(const ir::Module& module, const compiler::Step& step,
                                               const FusionProgram& program,
                                               const std::vector<Lifetime>& lifetimes) {
  std::vector<compiler::Step::Reuse> reuses;
  for (size_t i = 0; i < program.values.size(); ++i) {
    const FusionValue& output = program.values[i];
    if (output.home != Home::output || !lifetimes[i].is_elementwise) continue;
    for (size_t k = 0; k < program.values.size(); ++k) {
      const FusionValue& input = program.values[k];
      if (input.home == Home::input && program.input_widths[input.index] > 0 &&
          lifetimes[k].last_read >= 0 && lifetimes[k].last_read <= lifetimes[i].written &&
          input.row_bytes == output.row_bytes &&
          size_of(module[step.inputs[input.index]].type.dtype) ==
              size_of(module[step.outputs[output.index]].type.dtype)) {
        reuses.push_back({output.index, input.index});
      }
    }
  }
  return reuses;
}

std::string name_of(const ir::Module& module, const Fusion& fusion) {
  constexpr size_t kLongestName = 60;
  std::string name;
  for (const Fusion::Member& member : fusion.members) {
    const ir::Instruction& instruction = module[member.id];
    if (!name.empty()) name += "+";
    if (name.size() > kLongestName) return name + "...";
    name += instruction.opcode == ir::Opcode::elementwise
                ? to_string(instruction.as<ir::ScalarOp>())
                : to_string(instruction.opcode);
  }
  return name;
}

}  // namespace

bool is_costly(const ir::Instruction& instruction) {
  if (instruction.opcode != ir::Opcode::elementwise)
    return instruction.opcode == ir::Opcode::gather;
  const auto op = instruction.as<ir::ScalarOp>();
  return (op >= ir::ScalarOp::sqrt && op <= ir::ScalarOp::erfc) || op == ir::ScalarOp::divide ||
         op == ir::ScalarOp::power || op == ir::ScalarOp::atan2;
}

int64_t repeating_stretch(const compiler::IndexMap& map, int64_t tile) {
  int64_t longest = 0;
  for_each_repetition(map, [&](int64_t period, int64_t stretch) {
    if (tile % period == 0 && stretch > tile) longest = std::max(longest, stretch);
  });
  return longest;
}

bool can_fuse(const ir::Module& module, ir::ValueId id) {
  const ir::Instruction& instruction = module[id];
  const DType dtype = instruction.type.dtype;
  if (instruction.opcode == ir::Opcode::reduce) {
    return static_cast<bool>(
        find_reduce_functions(instruction.as<ir::Reduction>().combiner, dtype));
  }
  const DType operand = module[instruction.operands.back()].type.dtype;
  return chain_dtype(module, id) ||
         find_tile_function(instruction.as<ir::ScalarOp>(), operand, dtype) != nullptr;
}

compiler::Step compile_fusion(const ir::Module& module, const Fusion& fusion, int threads) {
  compiler::Step step{.name = name_of(module, fusion),
                      .origin = module[fusion.members.back().id].origin};
  FusionProgram program{.rows = fusion.rows, .tile_rows = choose_tile_rows(module, fusion)};
  choose_tasks(module, fusion, program);
  translate_fusion(module, fusion, program, step);
  if (program.tasks > 1) add_fetches(program);
  const std::vector<Lifetime> lifetimes = LifetimeFinder::find(program);
  assign_scratch(program, lifetimes);
  step.reuses = find_reuses(module, step, program, lifetimes);
  const auto kernel = std::make_shared<const FusionKernel>(std::move(program));
  step.scratch_bytes = kernel->scratch_bytes(threads);
  step.kernel = kernel;
  return step;
}

}  // namespace rillet::cpu
