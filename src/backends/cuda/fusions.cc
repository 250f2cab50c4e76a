// A fusion as one kernel. A group of threads, its lanes, takes a row. The row's members are
// computed in phases, each a sweep over values of one size. Within a phase they pass in registers,
// and between phases through shared memory. A value with one element per row stays in a register
// of every lane.
#include <algorithm>
#include <unordered_map>

#include "backends/cuda/kernels.h"

namespace rillet::cuda {
namespace {

using compiler::Fusion;
using compiler::View;

// Of the 48 KiB that any GPU gives a block, the rest is for `combine_lanes`.
constexpr size_t kBufferBytes = size_t{30} << 10U;
// Enough to fill a GPU several times. It bounds the memory that each block needs for itself.
constexpr int64_t kMostBlocksWithState = 1024;
// From this many elements on, a lane takes several of them, which makes its reductions cheaper.
constexpr int64_t kElementsThatFillAGpu = int64_t{1} << 20;
constexpr int64_t kElementsPerLane = 4;

// All counts are those of one row.
struct Member {
  const Fusion::Member& source;
  const ir::Instruction& instruction;
  int64_t size;
  /// The operand of a reduction is [size / inner, terms, inner].
  int64_t terms = 1;
  int64_t inner = 1;
  /// Whether its values for all rows are combined, rather than stored.
  bool is_total = false;
  int phase = 0;
  bool has_buffer = false;

  bool is_reduction() const { return instruction.opcode == ir::Opcode::reduce; }
  ir::ScalarOp combiner() const { return instruction.as<ir::Reduction>().combiner; }
  DType dtype() const { return instruction.type.dtype; }
  /// Whether the lanes share the terms of one result, or else each adds up its own results.
  bool is_cooperative() const { return terms > 1 && size == 1; }
  bool is_serial() const { return terms > 1 && size > 1; }
  int64_t sweep() const { return is_cooperative() ? terms : size; }
};

Member describe_member(const ir::Module& module, const Fusion::Member& source, int64_t rows) {
  const ir::Instruction& instruction = module[source.id];
  Member member{source, instruction, instruction.type.shape.num_elements() / rows};
  if (!member.is_reduction()) return member;
  const auto [outer, reduced, inner] = compiler::reduction_sizes(module, source.id).value();
  member.is_total = outer == 1 && rows > 1;
  member.terms = member.is_total ? reduced / rows : reduced;
  member.inner = inner;
  if (member.is_total) member.size = inner;
  return member;
}

class FusionWriter {
 public:
  FusionWriter(const ir::Module& module, const Fusion& fusion, std::shared_ptr<Source> source)
      : writer_(module, fusion.members.back().id, std::move(source)), rows_(fusion.rows) {
    for (const Fusion::Member& member : fusion.members) {
      members_.push_back(describe_member(module, member, rows_));
      choose_phase(members_.back());
      numbers_[member.id] = members_.size() - 1;
    }
    choose_threads();
  }

  compiler::Step write() && {
    Text body =
        fmt::format("const int lane = threadIdx.x % {0}, group = threadIdx.x / {0};\n", lanes_);
    for (size_t number = 0; number < members_.size(); ++number) body += set_up(number);
    // Groups past the last row repeat it and store nothing, so that all meet at every barrier.
    body += fmt::format(R"(
        for (Index first = Index(blockIdx.x) * {0}; first < {1}; first += {2}) {{
          const bool is_real = first + group < {1};
          const Index row = is_real ? first + group : {1} - 1;
        )",
                        groups_, rows_, blocks_ * groups_);
    for (int phase = 0; phase < std::ssize(sweeps_); ++phase) body += phase_text(phase);
    body += has_any(&Member::has_buffer) ? "__syncthreads();\n}\n" : "}\n";
    add_kernels(std::move(body));
    return std::move(writer_).finish(name());
  }

 private:
  // What decides whether an output may overwrite an input.
  struct Reading {
    int last_phase = 0;
    int64_t sweep = 0;
    bool is_in_step = true;
  };

  bool has_any(bool Member::* flag) const {
    return std::any_of(members_.begin(), members_.end(), std::mem_fn(flag));
  }

  Member* member_behind(const View& view) {
    const auto found = numbers_.find(view.base);
    return found == numbers_.end() ? nullptr : &members_[found->second];
  }

  // Whether turn j of the reader's sweep needs just element j of the view's base.
  bool is_in_step(const Member& reader, const View& view) const {
    return !reader.is_serial() && view.is_whole(writer_.module());
  }

  void choose_phase(Member& member) {
    int earliest = 0;
    for (const View& view : member.source.operands) {
      const Member* operand = member_behind(view);
      if (operand == nullptr) continue;
      const bool can_share = is_in_step(member, view) && !operand->is_cooperative();
      earliest = std::max(earliest, operand->phase + (can_share ? 0 : 1));
    }
    const auto last = std::find(sweeps_.rbegin(), sweeps_.rend(), member.sweep());
    member.phase = static_cast<int>(sweeps_.rend() - last) - 1;
    if (member.phase < earliest) {
      member.phase = static_cast<int>(sweeps_.size());
      sweeps_.push_back(member.sweep());
    }
    for (const View& view : member.source.operands) {
      Member* operand = member_behind(view);
      if (operand != nullptr && operand->phase != member.phase && operand->size > 1)
        operand->has_buffer = true;
    }
  }

  void choose_threads() {
    const int64_t longest = *std::max_element(sweeps_.begin(), sweeps_.end());
    lanes_ = lanes_for(
        divide_up(longest, longest * rows_ >= kElementsThatFillAGpu ? kElementsPerLane : 1));
    groups_ = kBlockThreads / lanes_;
    blocks_ = divide_up(rows_, groups_);
    if (has_any(&Member::is_total) || buffer_bytes() > kBufferBytes)
      blocks_ = std::min(blocks_, kMostBlocksWithState);
  }

  size_t buffer_bytes() const {
    size_t bytes = 0;
    for (const Member& member : members_) {
      if (member.has_buffer) bytes += groups_ * member.size * size_of(member.dtype());
    }
    return bytes;
  }

  // Declares the member's row for this group, in shared memory for as long as that lasts.
  Text set_up(size_t number) {
    const Member& member = members_[number];
    if (!member.has_buffer && !member.is_total) return "";
    const int64_t count = groups_ * member.size;
    const size_t element_bytes = size_of(member.dtype());
    Text lines;
    if (shared_bytes_ + count * element_bytes <= kBufferBytes) {
      shared_bytes_ += count * element_bytes;
      lines = fmt::format("__shared__ {} rows{}[{}];\n", member.dtype(), number, count);
    } else {
      lines = fmt::format(
          "{}* const rows{} = {} + Index(blockIdx.x) * {};\n", member.dtype(), number,
          writer_.scratch(type_name(member.dtype()), blocks_ * count, element_bytes), count);
    }
    lines += fmt::format("{0}* const row{1} = rows{1} + group * {2};\n", member.dtype(), number,
                         member.size);
    if (!member.is_total) return lines;
    return lines + fmt::format("for (int j = lane; j < {}; j += {}) row{}[j] = {};\n", member.size,
                               lanes_, number, identity_text(member.combiner(), member.dtype()));
  }

  // Element `index` of the row of an operand.
  Text operand_text(const Member& reader, const View& view, Text index = "j") {
    if (reader.sweep() == 1) index = "0";
    if (const Member* operand = member_behind(view)) {
      const size_t number = numbers_[view.base];
      if (operand->size == 1 || operand->phase == reader.phase) return fmt::format("v{}", number);
      return fmt::format("row{}[{} + {}]", number, view.offset, offset_text(view.map, index));
    }
    Reading& reading = readings_.try_emplace(view.base, reader.phase, reader.sweep()).first->second;
    reading.last_phase = std::max(reading.last_phase, reader.phase);
    reading.is_in_step = reading.is_in_step && reading.sweep == reader.sweep() &&
                         is_in_step(reader, view) &&
                         writer_.module()[view.base].opcode != ir::Opcode::constant;
    return writer_.read(view, flat_index(view.map.size() / rows_, index));
  }

  static Text flat_index(int64_t row_size, const Text& index) {
    return row_size == 1 ? "row" : fmt::format("row * {} + {}", row_size, index);
  }

  Text elementwise_text(const Member& member) {
    std::vector<Text> operands;
    for (const View& view : member.source.operands) operands.push_back(operand_text(member, view));
    const auto op = member.instruction.as<ir::ScalarOp>();
    return fmt::format("op::{}{}({})", to_string(op),
                       op == ir::ScalarOp::convert ? fmt::format("<{}>", member.dtype()) : "",
                       join(operands));
  }

  // The lines that turn j of its sweep runs for a member.
  Text computation(size_t number) {
    const Member& member = members_[number];
    const View& view = member.source.operands[0];
    if (member.terms == 1) {
      return fmt::format(
          "const {} v{} = {};\n", member.dtype(), number,
          member.is_reduction() ? operand_text(member, view) : elementwise_text(member));
    }
    const Text index = member.is_cooperative() ? "j"
                                               : fmt::format("(j / {0} * {1} + t) * {0} + j % {0}",
                                                             member.inner, member.terms);
    Text step = fmt::format("v{0} = op::{1}(v{0}, {2});\n", number, to_string(member.combiner()),
                            operand_text(member, view, index));
    if (member.is_cooperative()) return step;
    return fmt::format("{}for (int t = 0; t < {}; ++t) {}", start_of_sum(number), member.terms,
                       step);
  }

  Text start_of_sum(size_t number) const {
    const Member& member = members_[number];
    return fmt::format("{} v{} = {};\n", member.dtype(), number,
                       identity_text(member.combiner(), member.dtype()));
  }

  // The lines that put a computed element wherever it is needed.
  Text keeping(size_t number) {
    const Member& member = members_[number];
    const Text place = member.size == 1 ? "0" : "j";
    const Text guard =
        member.size == 1 && lanes_ > 1 ? "if (is_real && lane == 0)" : "if (is_real)";
    if (member.is_total) {
      return fmt::format("{0} row{1}[{2}] = op::{3}(row{1}[{2}], v{1});\n", guard, number, place,
                         to_string(member.combiner()));
    }
    Text lines = member.has_buffer ? fmt::format("row{0}[j] = v{0};\n", number) : "";
    if (!member.source.is_stored) return lines;
    const Text& output = outputs_.emplace_back(writer_.output(member.source.id), &member).first;
    return lines +
           fmt::format("{} {}[{}] = v{};\n", guard, output, flat_index(member.size, "j"), number);
  }

  // All loads of a turn come before its stores, which may then overwrite them.
  Text phase_text(int phase) {
    Text before, loads, stores, after;
    bool fills_buffer = false;
    for (size_t number = 0; number < members_.size(); ++number) {
      const Member& member = members_[number];
      if (member.phase != phase) continue;
      loads += computation(number);
      fills_buffer = fills_buffer || member.has_buffer;
      if (member.is_cooperative()) {
        before += start_of_sum(number);
        after += fmt::format("v{0} = combine_lanes<{1}, 1>(v{0}, {2});\n", number, lanes_,
                             combiner_text(member.combiner()));
      }
      (member.is_cooperative() ? after : stores) += keeping(number);
    }
    if (sweeps_[phase] == 1) return loads + stores;
    return fmt::format("{}for (int j = lane; j < {}; j += {}) {{\n{}{}}}\n{}{}", before,
                       sweeps_[phase], lanes_, loads, stores,
                       fills_buffer ? "__syncthreads();\n" : "", after);
  }

  // An element may be overwritten by the one thread that reads it, once that has done so.
  void allow_reuses() {
    for (const auto& [output, member] : outputs_) {
      if (member->is_cooperative() || (member->size == 1 && lanes_ > 1)) continue;
      for (const auto& [id, reading] : readings_) {
        if (reading.is_in_step && reading.sweep == member->size &&
            reading.last_phase <= member->phase &&
            size_of(writer_.module()[id].type.dtype) == size_of(member->dtype())) {
          writer_.allow_reuse(output, writer_.input(id));
        }
      }
    }
  }

  // Each block leaves one row of a total, and a second kernel combines those.
  void add_kernels(Text body) {
    std::vector<std::pair<Text, const Member*>> partials;
    if (has_any(&Member::is_total)) body += "__syncthreads();\n";
    for (size_t number = 0; number < members_.size(); ++number) {
      const Member& member = members_[number];
      if (!member.is_total) continue;
      partials.emplace_back(writer_.scratch(type_name(member.dtype()), blocks_ * member.size,
                                            size_of(member.dtype())),
                            &member);
      body += fmt::format(R"(
          for (int j = threadIdx.x; j < {size}; j += kBlockThreads) {{
            {type} total = rows{number}[j];
            for (int g = 1; g < {groups}; ++g)
              total = op::{op}(total, rows{number}[g * {size} + j]);
            {partials}[Index(blockIdx.x) * {size} + j] = total;
          }}
          )",
                          fmt::arg("size", member.size), fmt::arg("type", member.dtype()),
                          fmt::arg("number", number), fmt::arg("groups", groups_),
                          fmt::arg("op", to_string(member.combiner())),
                          fmt::arg("partials", partials.back().first));
    }
    allow_reuses();
    writer_.add_kernel(blocks_, body);
    for (const auto& [rows, member] : partials) {
      write_column_totals(writer_, member->combiner(), member->dtype(), rows, blocks_, member->size,
                          writer_.output(member->source.id));
    }
  }

  std::string name() const {
    constexpr size_t kMostNamed = 6;
    std::string text;
    for (const Member& member : std::span(members_).first(std::min(members_.size(), kMostNamed))) {
      text += text.empty() ? "" : "+";
      text += member.is_reduction() ? "reduce" : to_string(member.instruction.as<ir::ScalarOp>());
    }
    return members_.size() > kMostNamed
               ? fmt::format("{}+{} more", text, members_.size() - kMostNamed)
               : text;
  }

  StepWriter writer_;
  int64_t rows_;
  std::vector<Member> members_;
  std::unordered_map<ir::ValueId, size_t> numbers_;
  std::vector<int64_t> sweeps_;  // The size of each phase.
  int64_t lanes_ = 1;
  int64_t groups_ = 1;
  int64_t blocks_ = 1;
  size_t shared_bytes_ = 0;
  std::map<ir::ValueId, Reading> readings_;
  std::vector<std::pair<Text, const Member*>> outputs_;
};

}  // namespace

compiler::Step fusion_step(const ir::Module& module, const Fusion& fusion,
                           std::shared_ptr<Source> source) {
  return FusionWriter(module, fusion, std::move(source)).write();
}

}  // namespace rillet::cuda
