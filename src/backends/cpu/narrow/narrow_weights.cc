#include "backends/cpu/narrow/narrow_weights.h"

#include <algorithm>
#include <cstring>

#include "backends/cpu/narrow/nibbles.h"
#include "backends/cpu/narrow/patterns.h"
#include "backends/cpu/packed_rows.h"
#include "backends/cpu/packing.h"
#include "backends/cpu/vector/gemm.h"

namespace rillet::cpu {
namespace {

using compiler::IndexMap;
using ir::Opcode;
using ir::ScalarOp;
using ir::Value;

/// Smaller weights stay in the cache even as float32, and are faster so.
constexpr int64_t kFewestNarrowWeights = 1 << 16;
constexpr int kDeepestSearch = 12;

/// Each has the shape of the weights. The last two may be undefined.
struct Dequantization {
  Value codes;
  Value scales = {};
  Value zeros = {};
  bool divides = false;
};

std::optional<Dequantization> dequantization_of(Value x, int depth) {
  if (depth == 0) return std::nullopt;
  const bool is_view =
      x.instruction().opcode != Opcode::bitcast && compiler::is_view(x.instruction());
  if (x.instruction().is(ScalarOp::convert)) {
    const Value from = operand_of(x, 0);
    if (from.dtype() == DType::int8 || is_half(from.dtype())) return Dequantization{from};
    return from.dtype() == DType::int32 && from.instruction().is(ScalarOp::convert) &&
                   operand_of(from, 0).dtype() == DType::int8
               ? std::optional(Dequantization{operand_of(from, 0)})
               : std::nullopt;
  }
  const bool scales =
      x.instruction().is(ScalarOp::multiply) || x.instruction().is(ScalarOp::divide);
  if (!is_view && !scales && !x.instruction().is(ScalarOp::subtract)) return std::nullopt;
  std::optional<Dequantization> found = dequantization_of(operand_of(x, 0), depth - 1);
  size_t other = 1;
  // Keras writes the scales first, and those may be half floats that were widened.
  if (x.instruction().is(ScalarOp::multiply) && (!found || is_half(found->codes.dtype()))) {
    found = dequantization_of(operand_of(x, 1), depth - 1);
    other = 0;
  }
  if (!found) return std::nullopt;
  if (is_view) {
    for (Value* part : {&found->codes, &found->scales, &found->zeros}) {
      if (part->defined()) *part = viewed_like(x, *part);
    }
    return found;
  }
  if (found->scales.defined() || (!scales && found->zeros.defined())) return std::nullopt;
  (scales ? found->scales : found->zeros) = operand_of(x, other);
  found->divides = x.instruction().is(ScalarOp::divide);
  return found;
}

/// Lays codes out as the panels of `NarrowPanel`. For int4, its operand is the `Nibbles`' bytes.
class NarrowPack final : public RoutineOf<NarrowPack, PanelPacker> {
 public:
  NarrowPack(const Matrices& from, Codes codes, int64_t nibble_run = 0)
      : codes_(codes),
        nibble_run_(nibble_run),
        size_(element_bytes(from.base.dtype())),
        width_(find_gemm_functions(DType::float32).panel_width),
        offset_(from.offset),
        lines_(from.lines),
        depth_(from.depth),
        reads_all_(Matrices{from.base, from.offset, {}, from.lines, from.depth}.cover_base()),
        row_length_(row_length({from.base, from.offset, {}, from.lines, from.depth})) {}

  Type type() const { return {DType::int8, {panels(), panel_bytes()}}; }
  int64_t panels() const { return divide_up(lines_.size(), width_); }
  int64_t panel_bytes() const {
    return divide_up(depth_.size(), 2) * width_ * (codes_ == Codes::int4 ? 1 : 2 * size_);
  }
  bool only_rearranges() const override { return reads_all_; }

  void compute(const KernelArguments& arguments, const Follower* /*follower*/) const override {
    arguments.pool.run(panels(), [&](int64_t panel, int /*thread*/) {
      pack_panel(input(arguments, 0), output(arguments), panel);
    });
  }

  void undo(const Array& packed, Array& operand) const override {
    auto* to = static_cast<std::byte*>(operand.mutable_raw());
    if (codes_ == Codes::int4) std::memset(to, 0, operand.bytes());
    for (int64_t panel = 0; panel < panels(); ++panel) {
      const std::byte* from = static_cast<const std::byte*>(packed.raw()) + panel * panel_bytes();
      if (codes_ == Codes::int4) {
        for_each_nibble(panel, [=](int64_t place, int packed_shift, int64_t given, int shift) {
          to[given] |= (from[place] >> packed_shift & std::byte{15}) << shift;
        });
        continue;
      }
      for_each_code(panel, [&](int64_t k, int64_t i, int64_t place) {
        std::memcpy(to + size_ * place, from + size_ * (k * width_ + i), size_);
      });
    }
  }

  Table table() const override { return {lines_.size(), row_bytes(), width_}; }
  void unpack_row(const std::byte* packed, int64_t row, std::byte* to) const override {
    const std::byte* from = packed + row / width_ * panel_bytes() + row % width_ * size_;
    for (int64_t at = 0, bytes = row_bytes(); at < bytes; at += size_) {
      to[at] = from[at * width_];
      if (size_ == 2) to[at + 1] = from[at * width_ + 1];
    }
  }

 private:
  void pack_panel(const std::byte* from, std::byte* packed, int64_t panel) const override {
    std::byte* to = packed + panel * panel_bytes();
    std::memset(to, 0, panel_bytes());
    const int64_t width = width_;
    if (codes_ == Codes::int4) {
      for_each_nibble(panel, [=](int64_t packed, int packed_shift, int64_t given, int shift) {
        to[packed] |= (from[given] >> shift & std::byte{15}) << packed_shift;
      });
    } else if (size_ == 1) {
      for_each_code(panel,
                    [=](int64_t k, int64_t i, int64_t place) { to[k * width + i] = from[place]; });
    } else {
      for_each_code(panel, [=](int64_t k, int64_t i, int64_t place) {
        std::memcpy(to + 2 * (k * width + i), from + 2 * place, 2);
      });
    }
  }

  int64_t row_bytes() const {
    if (codes_ != Codes::int4) return row_length_ * size_;
    // Only neighbours that share a byte in the operand do so in the panel.
    return nibble_run_ == 1 && row_length_ % 2 == 0 ? row_length_ / 2 : 0;
  }

  std::string name() const override {
    return fmt::format("pack narrow {}x{}", depth_.size(), lines_.size());
  }
  std::string details() const override {
    return fmt::format("{} {} {} {}+{}{}", static_cast<int>(codes_), nibble_run_, width_, offset_,
                       to_string(lines_), to_string(depth_));
  }

  /// Calls `body(k, column in the panel, place in the operand)`.
  template <class Body>
  void for_each_code(int64_t panel, const Body& body) const {
    std::array<int64_t, 64> lines;
    const int64_t count = std::min(width_, lines_.size() - panel * width_);
    lines_.list_offsets(panel * width_, std::span(lines).first(count));
    for (int64_t k = 0, depth = depth_.size(); k < depth; ++k) {
      const int64_t first = offset_ + depth_.offset_of(k);
      for (int64_t i = 0; i < count; ++i) body(k, i, first + lines[i]);
    }
  }

  /// Calls `body` with each one's byte and shift in the panel, and then in the operand.
  template <class Body>
  void for_each_nibble(int64_t panel, const Body& body) const {
    const int64_t run = nibble_run_;
    const int64_t width = width_;
    for_each_code(panel, [=](int64_t k, int64_t i, int64_t place) {
      const int64_t runs = run == 1 ? place : place / run;
      body(k / 2 * width + i, k % 2 * 4, place - (runs + 1) / 2 * run, runs % 2 * 4);
    });
  }

  Codes codes_;
  int64_t nibble_run_;
  int64_t size_;
  int64_t width_;
  int64_t offset_;
  IndexMap lines_;
  IndexMap depth_;
  bool reads_all_;
  int64_t row_length_;
};

bool is_one_matrix(const Matrices& x) {
  return x.batch.size() == 1 || (x.batch.is_linear() && x.batch.repeats());
}

/// Whether the matrix is whole rows of a table, picked by a `gather`.
bool is_gathered(const Matrices& x, Value source) {
  if (source.instruction().opcode != Opcode::gather) return false;
  const int64_t columns = x.lines.size();
  return x.offset == 0 && x.lines.is_dense() && x.depth == IndexMap{{x.depth.size(), columns}} &&
         source.shape() == Shape{1, 1, x.depth.size(), columns};
}

bool widens_float16(Value x) {
  return x.instruction().is(ScalarOp::convert) && operand_of(x, 0).dtype() == DType::float16;
}

/// Scales or zeros, with a row for each group.
struct GroupTable {
  Matrices table;
  Value rows;
  int64_t group = 0;

  /// Appends the packed table and its row for each k.
  NarrowLayout::Table add(bool as_float16, std::vector<Value>& operands) {
    const int64_t width = find_gemm_functions(DType::float32).panel_width;
    if (!as_float16) {
      table.base = convert(table.base, DType::float32);
      operands.insert(operands.end(), {pack(table), rows});
      return {table.depth.size() * width * 4, group};
    }
    const auto packing = std::make_shared<const NarrowPack>(table, Codes::float16);
    operands.insert(operands.end(), {Routine::add(packing, packing->type(), {table.base}), rows});
    return {packing->panel_bytes(), group};
  }
};

/// Null if it would be no smaller than the codes.
std::optional<GroupTable> group_table(Value numbers, bool depth_is_last) {
  const bool is_converted = numbers.instruction().is(ScalarOp::convert);
  Matrices table = matrices_of(is_converted ? operand_of(numbers, 0) : numbers, depth_is_last);
  if (!is_one_matrix(table)) return std::nullopt;
  if (widens_float16(table.base)) table.base = operand_of(table.base, 0);
  table.batch = {};
  const int64_t depth = table.depth.size();
  const int64_t columns = table.lines.size();
  Value source = table.base;
  if (source.instruction().is(ScalarOp::convert)) source = operand_of(source, 0);
  while (source.instruction().opcode == Opcode::reshape) source = operand_of(source, 0);
  Value rows;
  int64_t group = 0;
  if (is_gathered(table, source)) {
    // An index out of range reads zeros, which a last row has.
    const int64_t count = operand_of(source, 0).dim(2);
    const Value indices = reshape(operand_of(source, 1), {depth});
    const auto last = static_cast<double>(count);
    rows = convert(select((indices >= 0) & (indices < last), indices, last), DType::int32);
    table.base = ir::pad(convert(reshape(operand_of(source, 0), {count, columns}), DType::float32),
                         0.0, {{0, 1}, {}});
    table.depth = {{count + 1, columns}};
  } else {
    group = table.depth.innermost().stride == 0 ? table.depth.innermost().size : 1;
    IndexMap outer;
    for (const compiler::Extent extent :
         table.depth.extents().first(table.depth.extents().size() - (group > 1 ? 1 : 0)))
      outer.append(extent);
    table.depth = outer;
    rows = numbers.builder().iota(DType::int32, {depth}) / static_cast<double>(group);
  }
  if (4 * table.depth.size() > depth) return std::nullopt;
  return GroupTable{table, rows, group};
}

Codes codes_of(DType dtype) {
  if (dtype == DType::int8) return Codes::int8;
  return dtype == DType::float16 ? Codes::float16 : Codes::bfloat16;
}

}  // namespace

NarrowPanel NarrowLayout::panel(const KernelArguments& arguments, int64_t index,
                                Range depth) const {
  const auto table = [&](size_t operand, Table it) -> PanelTable {
    if (it.bytes == 0) return {};
    return {input(arguments, operand) + index * it.bytes,
            static_cast<const int32_t*>(arguments.inputs[operand + 1]), it.group};
  };
  return {input(arguments, 1) + index * panel_bytes, table(2, scales), table(4, zeros), depth.begin,
          depth.end};
}

const char* NarrowLayout::name() const {
  constexpr std::array kNames = {"int4", "int8", "float16", "bfloat16"};
  return kNames[static_cast<size_t>(codes)];
}

std::string NarrowLayout::describe() const {
  return fmt::format("{} {} {} {}", name(), static_cast<int>(tables), scales.bytes, zeros.bytes);
}

std::optional<NarrowWeights> as_narrow_weights(Value b, bool depth_is_last) {
  const int64_t width = find_gemm_functions(DType::float32).panel_width;
  const bool is_large =
      b.dim(-1) * b.dim(-2) >= kFewestNarrowWeights && b.dim(depth_is_last ? -2 : -1) >= width;
  if (b.dtype() != DType::float32 || !is_large ||
      b.instruction().variability == ir::Variability::varying)
    return std::nullopt;
  std::optional<Dequantization> found = dequantization_of(b, kDeepestSearch);
  if (!found) return std::nullopt;
  if (found->zeros.defined() && !found->scales.defined())
    found->scales = b.builder().fill(DType::float32, b.shape(), 1);

  std::optional<GroupTable> scales;
  std::optional<GroupTable> zeros;
  if (found->scales.defined()) scales = group_table(found->scales, depth_is_last);
  if (found->zeros.defined()) zeros = group_table(found->zeros, depth_is_last);
  if (found->scales.defined() != scales.has_value() || found->zeros.defined() != zeros.has_value())
    return std::nullopt;
  if (scales && found->divides)
    scales->table.base = 1.0 / convert(scales->table.base, DType::float32);
  const bool are_halves = scales && zeros && scales->table.base.dtype() == DType::float16 &&
                          zeros->table.base.dtype() == DType::float16;
  const Tables tables = are_halves ? Tables::half_centred
                        : zeros    ? Tables::centred
                        : scales   ? Tables::scales
                                   : Tables::none;

  const Matrices matrix = matrices_of(found->codes, depth_is_last);
  const std::optional<Nibbles> nibbles = as_nibbles(matrix.base);
  const Codes codes = nibbles ? Codes::int4 : codes_of(matrix.base.dtype());
  const WideningFunctions functions = find_widening_functions(codes, tables);
  if (functions.widen == nullptr || !is_one_matrix(matrix)) return std::nullopt;

  const auto packing =
      std::make_shared<const NarrowPack>(matrix, codes, nibbles ? nibbles->run : 0);
  NarrowWeights weights = {
      {functions, codes, packing->panel_bytes(), tables, {}, {}},
      {Routine::add(packing, packing->type(), {nibbles ? nibbles->bytes : matrix.base})}};
  if (scales) weights.layout.scales = scales->add(are_halves, weights.operands);
  if (zeros) weights.layout.zeros = zeros->add(are_halves, weights.operands);
  return weights;
}

}  // namespace rillet::cpu
