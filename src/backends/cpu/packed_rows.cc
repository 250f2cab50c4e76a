#include "backends/cpu/packed_rows.h"

#include <cstring>
#include <unordered_map>

#include "backends/cpu/picking.h"
#include "compiler/passes.h"
#include "core/system.h"

namespace rillet::cpu {
namespace {

using ir::Instruction;
using ir::Value;
using ir::ValueId;

/// A packed row has an element in each cache line. With so many rows for each one that is looked
/// up, that still costs no more than the product's own pass over the table.
constexpr int64_t kFewestRowsPerPick = 16;

/// How much of a table is packed before its memory is given back.
constexpr int64_t kStretchBytes = system::kHugePage;

/// Its operands are the packed table and the indices.
class PackedGather final : public RoutineOf<PackedGather> {
 public:
  PackedGather(std::shared_ptr<const PanelPacker> packing, const Type& indices)
      : packing_(std::move(packing)),
        table_(packing_->table()),
        picks_(indices.shape.num_elements()),
        indices_(indices.dtype) {}

  void compute(const KernelArguments& arguments, const Follower* /*follower*/) const override {
    constexpr int64_t kTaskBytes = 8 << 10;
    const int64_t bytes = table_.row_bytes;
    arguments.pool.run_ranges(picks_, divide_up(kTaskBytes, bytes), [&](auto begin, auto end, int) {
      for (int64_t pick = begin; pick < end; ++pick) {
        const int64_t row = indices_.at(input(arguments, 1), pick);
        std::byte* to = output(arguments) + pick * bytes;
        if (row >= 0 && row < table_.rows) {
          packing_->unpack_row(input(arguments, 0), row, to);
        } else {
          std::memset(to, 0, bytes);
        }
      }
    });
  }

 private:
  std::string name() const override { return fmt::format("gather {} packed rows", picks_); }
  std::string details() const override {
    return fmt::format("{} {}", table_.rows, table_.row_bytes);
  }

  std::shared_ptr<const PanelPacker> packing_;
  PanelPacker::Table table_;
  int64_t picks_;
  Indices indices_;
};

std::shared_ptr<const PanelPacker> packed_table(const Instruction& instruction) {
  auto packing = std::dynamic_pointer_cast<const PanelPacker>(Routine::of(instruction));
  const bool is_kept = instruction.variability != ir::Variability::varying;
  return packing != nullptr && is_kept && packing->table().row_bytes > 0 ? packing : nullptr;
}

/// Cached work on the packed table would keep other plans from sharing it, so the indices must
/// vary.
bool picks_few_rows(const ir::Module& module, const Instruction& gather, PanelPacker::Table table) {
  const Type& x = module[gather.operands[0]].type;
  const Instruction& indices = module[gather.operands[1]];
  const int64_t picks = indices.type.shape.num_elements();
  return x.shape[0] * x.shape[1] == 1 && x.shape[3] * element_bytes(x.dtype) == table.row_bytes &&
         indices.variability == ir::Variability::varying && picks > 0 &&
         picks * kFewestRowsPerPick <= x.shape[2];
}

/// For each gather that is to change, the instruction that packs its table.
std::unordered_map<ValueId, ValueId> find_packings(const ir::Module& module) {
  std::unordered_map<ValueId, ValueId> of_table;
  for (ValueId id = 0; id < module.size(); ++id) {
    if (packed_table(module[id]) != nullptr)
      of_table.emplace(module.storage_of(module[id].operands[0]), id);
  }
  std::unordered_map<ValueId, ValueId> of_gather;
  for (ValueId id = 0; id < module.size(); ++id) {
    if (module[id].opcode != ir::Opcode::gather) continue;
    const auto found = of_table.find(module.storage_of(module[id].operands[0]));
    if (found != of_table.end() &&
        picks_few_rows(module, module[id], packed_table(module[found->second])->table()))
      of_gather.emplace(id, found->second);
  }
  return of_gather;
}

}  // namespace

bool PanelPacker::can_consume() const {
  return table().rows * table().row_bytes >= 2 * kStretchBytes;
}

void PanelPacker::consume(void* operand, void* result, ThreadPool& pool) const {
  const auto [rows, row_bytes, panel_rows] = table();
  const int64_t panels = divide_up(rows, panel_rows);
  const int64_t stretch =
      std::max<int64_t>(kStretchBytes / (panel_rows * row_bytes), pool.threads());
  for (int64_t first = 0; first < panels; first += stretch) {
    pool.run(std::min(stretch, panels - first), [&](int64_t panel, int /*thread*/) {
      pack_panel(static_cast<const std::byte*>(operand), static_cast<std::byte*>(result),
                 first + panel);
    });
    system::discard_pages(operand, std::min((first + stretch) * panel_rows, rows) * row_bytes);
  }
}

int64_t row_length(const Matrices& x) {
  const int64_t length = x.depth.size();
  const bool is_table = x.offset == 0 && x.batch.size() == 1 && x.depth.is_dense() &&
                        x.lines == compiler::IndexMap{{x.lines.size(), length}} && x.cover_base();
  return is_table ? length : 0;
}

ir::Module gather_from_packed(ir::Module module) {
  const std::unordered_map<ValueId, ValueId> packings = find_packings(module);
  if (packings.empty()) return module;
  return compiler::rewrite(module, [&](ir::Builder& builder, Instruction gather, ValueId id) {
    if (!packings.contains(id)) return builder.add(std::move(gather));
    const Instruction& packing = module[packings.at(id)];
    const Value x(builder, gather.operands[0]);
    const Value indices(builder, gather.operands[1]);
    // The product's own packing may come later. Hoisting merges the two.
    const Value packed = Routine::add(Routine::of(packing), packing.type,
                                      {Value(builder, builder.module().storage_of(x.id()))});
    return Routine::add(std::make_shared<const PackedGather>(packed_table(packing), indices.type()),
                        gather.type, {packed, indices});
  });
}

}  // namespace rillet::cpu
