#include "backends/cpu/narrow/byte_products.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "backends/cpu/matrices.h"
#include "backends/cpu/narrow/byte_depthwise.h"
#include "backends/cpu/narrow/byte_sums.h"
#include "backends/cpu/packed_rows.h"

namespace rillet::cpu {
namespace {

using compiler::IndexMap;
using ir::Value;

/// Whether any sum of this many products is exact in int32 and in `dtype`.
bool fits(int64_t depth, DType dtype) {
  return depth <= (dtype == DType::float32 ? 1 << 24 : INT32_MAX) / (255 * 255);
}

Ints all_offsets(const IndexMap& map) {
  Ints offsets(map.size());
  map.list_offsets(0, offsets);
  return offsets;
}

std::string describe_matrices(const Matrices& x) {
  return fmt::format("{} {}+{}{}{}", x.base.dtype(), x.offset, to_string(x.batch),
                     to_string(x.lines), to_string(x.depth));
}

/// Lays a right operand out as the panels of `ByteBlock`. A uint8 becomes an int8 that is 128 less.
class BytePack final : public RoutineOf<BytePack, PanelPacker> {
 public:
  explicit BytePack(const Matrices& from)
      : functions_(find_byte_functions()),
        description_(describe_matrices(from)),
        offset_(from.offset),
        batch_(from.batch),
        lines_(all_offsets(from.lines)),
        depth_(all_offsets(from.depth)),
        flip_(from.base.dtype() == DType::uint8 ? 0x80 : 0),
        reads_all_(from.cover_base()),
        row_bytes_(row_length(from)) {}

  int64_t matrix_bytes() const {
    return round_up(std::ssize(lines_), functions_.lanes) * column_bytes();
  }
  Type type() const { return {DType::int8, {batch_.size(), matrix_bytes()}}; }
  bool only_rearranges() const override { return reads_all_; }

  void compute(const KernelArguments& arguments, const Follower* /*follower*/) const override {
    const int64_t grain = divide_up(kByteTaskWork / 64, functions_.panel_width * column_bytes());
    arguments.pool.run_ranges(batch_.size() * panels(), grain,
                              [&](int64_t begin, int64_t end, int /*thread*/) {
                                for (int64_t index = begin; index < end; ++index)
                                  pack_panel(input(arguments, 0), output(arguments), index);
                              });
  }

  void undo(const Array& packed, Array& operand) const override {
    for (int64_t index = 0; index < batch_.size() * panels(); ++index) {
      const Panel panel = panel_at(index);
      const auto* from = static_cast<const uint8_t*>(packed.raw()) + panel.place;
      auto* to = static_cast<uint8_t*>(operand.mutable_raw()) + panel.matrix;
      for (int64_t k = 0; k < std::ssize(depth_); ++k) {
        for (int64_t i = 0; i < panel.columns.size(); ++i)
          to[lines_[panel.columns.begin + i] + depth_[k]] =
              from[row_of(panel, k) + i * functions_.group] ^ flip_;
      }
    }
  }

  Table table() const override { return {std::ssize(lines_), row_bytes_, functions_.panel_width}; }
  void unpack_row(const std::byte* packed, int64_t row, std::byte* to) const override {
    const Panel panel = panel_at(row / functions_.panel_width);
    const std::byte* from = packed + panel.place + (row - panel.columns.begin) * functions_.group;
    for (int64_t k = 0; k < row_bytes_; ++k) to[k] = from[row_of(panel, k)] ^ std::byte{flip_};
  }

 private:
  struct Panel {
    int64_t matrix;
    int64_t place;
    Range columns;
    int64_t width;
  };

  std::string name() const override {
    return fmt::format("pack bytes {}x{}", depth_.size(), lines_.size());
  }
  std::string details() const override {
    return fmt::format("{} {}", description_, functions_.name);
  }

  int64_t padded_depth() const { return round_up(std::ssize(depth_), functions_.depth_unit); }
  int64_t column_bytes() const { return padded_depth() + int64_t{sizeof(int32_t)}; }
  int64_t panels() const { return divide_up(std::ssize(lines_), functions_.panel_width); }
  int64_t row_of(const Panel& panel, int64_t k) const {
    return k / functions_.group * functions_.group * panel.width + k % functions_.group;
  }

  Panel panel_at(int64_t index) const {
    const int64_t first = index % panels() * functions_.panel_width;
    const Range columns = {first, std::min(first + functions_.panel_width, std::ssize(lines_))};
    return {offset_ + batch_.offset_of(index / panels()),
            index / panels() * matrix_bytes() + first * column_bytes(), columns,
            round_up(columns.size(), functions_.lanes)};
  }

  void pack_panel(const std::byte* operand, std::byte* packed, int64_t index) const override {
    const Panel panel = panel_at(index);
    const auto* from = reinterpret_cast<const uint8_t*>(operand) + panel.matrix;
    auto* to = reinterpret_cast<int8_t*>(packed) + panel.place;
    std::memset(to, 0, panel.width * column_bytes());
    std::array<uint32_t, 4 * kMostByteLanes> sums{};
    const int64_t* lines = &lines_[panel.columns.begin];
    const int64_t group = functions_.group;
    const uint8_t flip = flip_;
    for (int64_t k = 0; k < std::ssize(depth_); ++k) {
      int8_t* row = to + row_of(panel, k);
      const uint8_t* given = from + depth_[k];
      for (int64_t i = 0, count = panel.columns.size(); i < count; ++i) {
        const auto weight = static_cast<int8_t>(given[lines[i]] ^ flip);
        row[i * group] = weight;
        sums[i] += weight;
      }
    }
    std::memcpy(to + padded_depth() * panel.width, sums.data(), panel.width * sizeof(int32_t));
  }

  const ByteFunctions& functions_;
  std::string description_;
  int64_t offset_;
  IndexMap batch_;
  Ints lines_;
  Ints depth_;
  uint8_t flip_;
  bool reads_all_;
  int64_t row_bytes_;
};

/// Its operands are the left bytes, the packed right ones, and any zero points that a run computes.
class ByteContraction final : public ByteSums {
 public:
  ByteContraction(std::string_view name, const Matrices& left, const CentredBytes& centring,
                  const Matrices& right, int32_t right_zero, int threads)
      : ByteSums(right.lines.size()),
        functions_(find_byte_functions()),
        name_(name),
        description_(describe_matrices(left)),
        left_(left),
        is_signed_(left.base.dtype() == DType::int8),
        zero_(centring.zero),
        right_zero_(right_zero - (right.base.dtype() == DType::uint8 ? 128 : 0)),
        rows_per_zero_(centring.zeros.defined()
                           ? left.batch.size() * left.lines.size() / centring.zeros.size()
                           : 0),
        matrix_bytes_(round_up(columns(), functions_.lanes) * (padded_depth() + 4)),
        threads_(threads) {
    IndexMap runs;
    const auto extents = left.depth.extents();
    run_length_ = left.depth.innermost().stride == 1 ? left.depth.innermost().size : 1;
    for (const compiler::Extent extent : extents.first(extents.size() - (run_length_ > 1 ? 1 : 0)))
      runs.append(extent);
    run_offsets_ = all_offsets(runs);
    choose_tasks();
  }

  void compute(const KernelArguments& arguments, const Follower* /*follower*/) const override {
    arguments.pool.run_ranges(tasks(), grain_, [&](int64_t begin, int64_t end, int thread) {
      Staged staged{.data = arguments.scratch + thread * thread_bytes()};
      for (int64_t index = begin; index < end; ++index) {
        const int64_t batch = index / columns_.count / rows_.count;
        const Range rows = rows_[index / columns_.count % rows_.count];
        if (index == begin || index % columns_.count == 0) stage(arguments, batch, rows, staged);
        const Range columns = columns_[index % columns_.count];
        functions_.multiply({staged.first, staged.stride, rows.size(),
                             padded_depth() / functions_.group,
                             input(arguments, 1) + batch * matrix_bytes_, columns.begin,
                             columns.end, rows_per_zero_ > 0 ? 0 : staged.zeros[0],
                             rows_per_zero_ > 0 ? staged.zeros.data() : nullptr,
                             right_zero_ != 0 ? staged.terms.data() : nullptr,
                             result_from(arguments, batch * rows_.size + rows.begin)});
      }
    });
  }

 private:
  static constexpr int64_t kMostRows = 216;

  struct Staged {
    std::byte* data;
    /// Where the rows are: in `data`, or in the operand.
    const std::byte* first;
    int64_t stride;
    std::array<int32_t, kMostRows> zeros;
    std::array<int32_t, kMostRows> terms;
  };

  std::string name() const override {
    const std::string batch =
        left_.batch.size() > 1 ? fmt::format("{} of ", left_.batch.size()) : "";
    return fmt::format("byte {} {}{}x{}x{}{}", name_, batch, rows_.size, depth(), columns(),
                       suffix());
  }
  std::string details() const override {
    return fmt::format("{} {} {} {} {}", description_, zero_, right_zero_, rows_per_zero_,
                       describe_result());
  }
  int64_t flops() const override {
    return 2 * left_.batch.size() * rows_.size * depth() * columns();
  }
  int64_t scratch_bytes() const override { return threads_ * thread_bytes(); }
  std::shared_ptr<Routine> clone() const override {
    return std::make_shared<ByteContraction>(*this);
  }

  int64_t depth() const override { return left_.depth.size(); }
  int64_t padded_depth() const { return round_up(depth(), functions_.depth_unit); }
  /// An odd number of cache lines keeps long rows from evicting each other.
  int64_t stride() const {
    const int64_t bytes = padded_depth() * functions_.staged_size;
    return bytes < 256 ? bytes : (divide_up(bytes, 64) | 1) * 64;
  }
  int64_t thread_bytes() const { return round_up(rows_.longest() * stride(), 64); }
  int64_t tasks() const { return left_.batch.size() * rows_.count * columns_.count; }

  /// Cutting the rows reads the weights again, and cutting the columns stages the rows again.
  void choose_tasks() {
    constexpr int64_t kMostStagedBytes = 384 << 10;
    const int64_t unit = functions_.row_unit;
    const int64_t rows = left_.lines.size();
    rows_ = Pieces::at_most(std::clamp(kMostStagedBytes / stride(), unit, kMostRows) / unit * unit,
                            rows, unit);
    columns_ = {columns(), functions_.panel_width, 1};
    const int64_t work =
        left_.batch.size() * std::max<int64_t>(rows, 8) * (depth() + kFinishingDepth) * columns();
    const int64_t wanted = std::min(threads_ == 1 ? 1 : 2 * threads_, work / kByteTaskWork);
    while (tasks() < wanted || (wanted > 1 && tasks() < 8 * threads_ && tasks() % threads_ != 0)) {
      const bool rows_divide = rows_.count < rows_.units();
      const bool columns_divide = columns_.count < columns_.units();
      if (!rows_divide && !columns_divide) break;
      ++(rows_divide && (!columns_divide || 2 * rows_.longest() > columns_.longest()) ? rows_
                                                                                      : columns_)
            .count;
    }
    grain_ = wanted > 1 && tasks() < 8 * threads_
                 ? 1
                 : divide_up(tasks(), std::max<int64_t>(work / kByteTaskWork, 1));
  }

  /// Whether the rows can be read where they are. Only kernels for single groups of four read no
  /// others.
  bool is_as_staged() const {
    return functions_.depth_unit == 4 && functions_.stages_signed == is_signed_ &&
           right_zero_ == 0 && run_length_ == padded_depth() && left_.lines.is_linear() &&
           run_length_ % 1024 != 0;
  }

  void stage(const KernelArguments& arguments, int64_t batch, Range rows, Staged& staged) const {
    const std::byte* matrix = input(arguments, 0) + left_.offset + left_.batch.offset_of(batch);
    if (is_as_staged()) {
      staged.first = matrix + left_.lines.offset_of(rows.begin);
      staged.stride = left_.lines.innermost().stride;
    } else {
      std::array<int64_t, kMostRows> offsets;
      left_.lines.list_offsets(rows.begin, std::span(offsets).first(rows.size()));
      functions_.stage({matrix, offsets.data(), rows.size(), run_offsets_.data(),
                        std::ssize(run_offsets_), run_length_, is_signed_, staged.data, stride(),
                        right_zero_ != 0 ? staged.terms.data() : nullptr});
      staged.first = staged.data;
      staged.stride = stride();
    }
    for (int64_t i = 0; i < (rows_per_zero_ > 0 || right_zero_ != 0 ? rows.size() : 1); ++i) {
      const int64_t row = batch * rows_.size + rows.begin + i;
      const int32_t zero =
          rows_per_zero_ > 0
              ? static_cast<const int32_t*>(arguments.inputs[2])[row / rows_per_zero_]
              : zero_;
      staged.zeros[i] = zero + (is_signed_ ? 128 : 0) - (functions_.stages_signed ? 128 : 0);
      if (right_zero_ != 0)
        staged.terms[i] =
            static_cast<int32_t>(right_zero_ * (staged.zeros[i] * depth() - staged.terms[i]));
    }
  }

  const ByteFunctions& functions_;
  std::string name_;
  std::string description_;
  Matrices left_;  // Its `base` is of no use once the module is built.
  bool is_signed_;
  int32_t zero_;
  int32_t right_zero_;
  int64_t rows_per_zero_;
  int64_t matrix_bytes_;
  int64_t threads_;
  int64_t run_length_ = 1;
  Ints run_offsets_;
  Pieces rows_;
  Pieces columns_;
  int64_t grain_ = 1;
};

Value contract_bytes(std::string_view name, Matrices left, const CentredBytes& centring,
                     Matrices right, int32_t right_zero, const Shape& shape, int threads) {
  if (right.batch.is_linear() && right.batch.repeats()) {
    left.batch.append(left.lines);  // One right operand for all makes one tall product.
    left.lines = std::exchange(left.batch, {});
    right.batch = {};
  }
  const auto pack = std::make_shared<const BytePack>(right);
  std::vector<Value> operands = {left.base, Routine::add(pack, pack->type(), {right.base})};
  if (centring.zeros.defined()) operands.push_back(centring.zeros);
  return Routine::add(
      std::make_shared<const ByteContraction>(name, left, centring, right, right_zero, threads),
      {DType::int32, shape}, operands);
}

Value convolve_bytes(const CentredBytes& x, const CentredBytes& filter,
                     const ir::Convolution& geometry, const Shape& shape, int threads) {
  const bool pads = std::ranges::any_of(geometry.window, [](const ir::WindowDim& dim) {
    return dim.pad_low > 0 || dim.pad_high > 0;
  });
  if (x.zeros.defined()) {
    const bool is_per_image = x.zeros.size() == 1 || (!pads && x.zeros.size() == x.bytes.dim(0));
    if (!is_per_image || geometry.groups > 1) return {};
  }
  if (geometry.window.empty() || (geometry.groups > 1 && !is_depthwise(x.bytes, geometry)))
    return {};
  if (geometry.groups > 1) return depthwise_bytes(x, filter, geometry.window, shape, threads);
  const ir::Term filler = x.zeros.defined() && pads
                              ? ir::Term(convert(reshape(x.zeros, {}), x.bytes.dtype()))
                              : ir::Term(x.zero);
  const Value whole = padded(x.bytes, geometry.window, filler);
  return contract_bytes("convolution", windows_of(whole, geometry, shape), x,
                        groups_of(filter.bytes, 1), filter.zero, shape, threads);
}

std::vector<Value> operands_of(Value x) {
  std::vector<Value> operands;
  for (size_t i = 0; i < x.instruction().operands.size(); ++i) operands.push_back(operand_of(x, i));
  return operands;
}

}  // namespace

Value byte_product(ir::Builder& builder, const ir::Instruction& instruction, int threads) {
  const bool is_dot = instruction.opcode == ir::Opcode::dot;
  if (!is_dot && instruction.opcode != ir::Opcode::convolution) return {};
  const Value wide_right(builder, instruction.operands[1]);
  const std::optional<CentredBytes> left = as_centred_bytes({builder, instruction.operands[0]});
  const std::optional<CentredBytes> right = left ? as_centred_bytes(wide_right) : std::nullopt;
  if (!left || !right || right->zeros.defined()) return {};

  const auto& [dtype, shape] = instruction.type;
  const int64_t depth = is_dot ? wide_right.dim(instruction.as<ir::Dot>().transpose_b ? -1 : -2)
                               : wide_right.size() / shape.dim(-1);
  if (dtype != DType::int32 && !fits(depth, dtype)) return {};

  Value sums;
  if (!is_dot) {
    sums = convolve_bytes(*left, *right, instruction.as<ir::Convolution>(), shape, threads);
  } else if (const auto layout = instruction.as<ir::Dot>();
             !layout.transpose_a || !left->zeros.defined()) {
    sums =
        contract_bytes("dot", matrices_of(left->bytes, !layout.transpose_a), *left,
                       matrices_of(right->bytes, layout.transpose_b), right->zero, shape, threads);
  }
  return sums.defined() ? convert(sums, dtype) : sums;
}

Value rescaled_byte_product(const Rescaling::Match& match, const Type& type) {
  Value sums = match.source;
  Value bias;
  if (sums.instruction().is(ir::ScalarOp::add)) {
    bias = operand_of(sums, 1);
    sums = operand_of(sums, 0);
  }
  bool passes_float32 = false;
  while (sums.instruction().opcode == ir::Opcode::reshape ||
         (sums.instruction().is(ir::ScalarOp::convert) &&
          (sums.dtype() == DType::int32 || sums.dtype() == DType::float32))) {
    passes_float32 |= sums.dtype() == DType::float32;
    sums = operand_of(sums, 0);
  }
  const auto routine = std::dynamic_pointer_cast<const ByteSums>(Routine::of(sums.instruction()));
  if (routine == nullptr || routine->is_rescaled() ||
      (passes_float32 && !fits(routine->depth(), DType::float32)))
    return {};
  const int64_t columns = routine->columns();
  if (match.rescaling.channels() != 1 && match.rescaling.channels() != columns) return {};

  std::vector<Value> operands = operands_of(sums);
  if (bias.defined()) {
    const compiler::View view = compiler::view_of(bias.builder().module(), bias.id());
    bias = {bias.builder(), view.base};
    if (bias.type().dtype != DType::int32 || bias.size() != columns ||
        view.map != IndexMap{{sums.size() / columns, 0}, {columns, 1}})
      return {};
    bias = reshape(bias, {columns});
    if (routine->has_bias()) operands.back() = operands.back() + bias;
    if (!routine->has_bias()) operands.push_back(bias);
  }
  return Routine::add(routine->rescaled(match.rescaling, routine->has_bias() || bias.defined()),
                      type, operands);
}

Value scaled_byte_product(const Scaling::Match& match, const Type& type) {
  const auto unshaped = [](Value x) {
    while (x.instruction().opcode == ir::Opcode::reshape) x = operand_of(x, 0);
    return x;
  };
  const Value reals = unshaped(match.source);
  if (!reals.instruction().is(ir::ScalarOp::convert)) return {};
  const Value sums = unshaped(operand_of(reals, 0));
  const auto routine = std::dynamic_pointer_cast<const ByteSums>(Routine::of(sums.instruction()));
  if (routine == nullptr || routine->is_rescaled() ||
      routine->columns() != match.scaling.channels())
    return {};
  std::vector<Value> operands = operands_of(sums);
  if (match.addend.defined()) operands.push_back(match.addend);
  return Routine::add(routine->scaled(match.scaling, match.addend.defined()), type, operands);
}

}  // namespace rillet::cpu
