#include "backends/cpu/contraction.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <map>
#include <numeric>
#include <utility>

#include "backends/cpu/narrow/rounding.h"
#include "backends/cpu/packing.h"
#include "backends/cpu/routine.h"
#include "backends/cpu/sizes.h"
#include "backends/cpu/vector/gemm.h"
#include "core/mutex.h"

namespace rillet::cpu {
namespace {

using compiler::IndexMap;

// Six rows of A, this long, take 12 KiB: they stay in the first cache while B streams past.
constexpr int64_t kDepthBytes = 2048;
// A block of B, and the rows of A that a task multiplies by it, share the second cache.
constexpr int64_t kBlockBytes = int64_t{64} << 10U;
constexpr int64_t kBriefBlockBytes = int64_t{32} << 10U;
constexpr int64_t kTaskRows = 32 * kTileRows;
constexpr int64_t kMostTaskBytes = int64_t{512} << 10U;
// Packed rows are half as long, and more of them share the packing of B.
constexpr int64_t kPackedTaskRows = 44 * kTileRows;
// So many that the threads share them well without having a say in them.
constexpr int64_t kPlentyOfTasks = 64;
// Two tiles, whose packed rows are a whole number of 16-byte vectors.
constexpr int64_t kLeftPanelWidth = 2 * kTileRows;

// Most products have the same few strides, and tables of their own would be half of a plan's
// memory.
std::shared_ptr<const Ints> multiples_of(int64_t stride) {
  static Mutex mutex;
  static auto* const tables = new std::map<int64_t, std::weak_ptr<const Ints>>;
  const std::lock_guard lock(mutex);
  if (auto shared = (*tables)[stride].lock()) return shared;
  std::erase_if(*tables, [](const auto& entry) { return entry.second.expired(); });
  auto table = std::make_shared<Ints>(kLongestTable);
  for (int64_t i = 0; i < kLongestTable; ++i) (*table)[i] = i * stride;
  (*tables)[stride] = table;
  return table;
}

// Lists the offsets of ranges of a map. A small product would spend much of its time on that, so
// the first ones are kept, and they serve for any range of a linear map.
class Offsets {
 public:
  struct Listed {
    int64_t origin;
    const int64_t* table;
  };

  explicit Offsets(IndexMap map) : map_(std::move(map)) {
    if (map_.is_linear()) {
      first_ = multiples_of(map_.innermost().stride);
      return;
    }
    auto first = std::make_shared<Ints>(std::min(map_.size(), kLongestTable));
    map_.list_offsets(0, *first);
    first_ = std::move(first);
  }

  Listed of(Range range, OffsetTable& room) const {
    if (map_.is_linear()) return {range.begin * map_.innermost().stride, first_->data()};
    const bool is_kept = range.end <= std::ssize(*first_);
    return {0, is_kept ? first_->data() + range.begin : list_offsets(map_, range, room)};
  }

 private:
  IndexMap map_;
  std::shared_ptr<const Ints> first_;
};

// Where the kernel finds the right operand.
enum class RightSource : uint8_t {
  packed_before,
  packed_by_task,
  in_place,
  widened_by_task,
  rounded_before
};

struct Problem {
  int64_t batch;
  int64_t rows;
  int64_t columns;
  int64_t depth;
  // Parts of the depth that get results of their own, which a reduction then adds.
  int64_t splits = 1;
};

// A small result of long sums has too few tiles to share out, or only at the cost of packing the
// operands many times. Since splitting changes the order of the additions, the number of threads
// has no say in it.
int64_t depth_splits(const Problem& problem) {
  constexpr int64_t kEnoughTasks = 32;
  constexpr int64_t kShortestSplit = 512;
  const int64_t tasks =
      problem.batch * divide_up(problem.rows, kTaskRows) * divide_up(problem.columns, 128);
  const int64_t splits = std::min(kEnoughTasks / tasks, problem.depth / kShortestSplit);
  return splits < 4 ? 1 : static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(splits)));
}

RightSource choose_source(const Matrices& right, const Problem& problem) {
  const bool repeats = right.batch.repeats() || right.lines.repeats() || right.depth.repeats();
  const bool varies = right.base.instruction().variability == ir::Variability::varying;
  if (!varies && !repeats) return RightSource::packed_before;
  const DType dtype = right.base.dtype();
  const bool is_readable = right.lines.is_dense() && right.depth.is_linear() &&
                           problem.columns % find_gemm_functions(dtype).lanes == 0;
  const bool is_compact = std::abs(right.depth.innermost().stride) * element_bytes(dtype) <= 256;
  if (is_readable && (is_compact || problem.rows <= 2 * kTileRows)) return RightSource::in_place;
  const bool is_shared = problem.rows > 2 * kTaskRows && !repeats;
  return is_shared ? RightSource::packed_before : RightSource::packed_by_task;
}

class Contraction final : public RoutineOf<Contraction> {
 public:
  Contraction(std::string_view name, const Matrices& left, const Matrices& right,
              const Problem& problem, RightSource source, BatchOrder order, int threads,
              const NarrowLayout& narrow, const MatrixUnit* unit)
      : name_(name),
        functions_(find_gemm_functions(left.base.dtype())),
        left_(left),
        right_(right),
        row_offsets_(left_.lines),
        depth_offsets_(left_.depth),
        problem_(problem),
        source_(source),
        narrow_(narrow),
        unit_(unit),
        side_by_side_(order == BatchOrder::side_by_side && problem.batch > 1),
        threads_(threads),
        width_(unit != nullptr ? kUnitColumns : panel_width(left.base.dtype(), problem.columns)),
        splits_{problem.depth, unit != nullptr ? kStepDepth : 1, problem.splits} {
    choose_blocks();
    choose_tasks();
    if (packs_left_) packed_left_ = scratch_.reserve(kPackedTaskRows * depth_bytes());
    if (unit_ != nullptr)
      packed_left_ = scratch_.reserve(round_up(kPackedTaskRows, kUnitRows) * depth_bytes() / 2);
    if (is_made_by_task()) {
      packed_right_ = scratch_.reserve(block_columns_ * depth_bytes());
    }
  }

  int64_t channels() const override { return problem_.splits == 1 ? row_length() : 0; }
  int64_t part_unit() const override {
    return problem_.splits == 1 && keeps_rows_whole_ && !side_by_side_ ? problem_.columns : 0;
  }
  int64_t fixed_parts() const override { return has_fixed_tasks_ ? tasks() : 0; }

  void compute(const KernelArguments& arguments, const Follower* follower) const override {
    const Finish finish = epilogue().bind(arguments);
    arguments.pool.run_ranges(tasks(), grain_, [&](int64_t begin, int64_t end, int thread) {
      for (int64_t index = begin; index < end; ++index) {
        const Task task = task_at(index);
        multiply(arguments, task, finish, arguments.scratch + thread * scratch_.bytes());
        if (follower != nullptr) follower->follow(index, part(index), thread);
      }
    });
  }

  int64_t parts() const override { return part_unit() > 0 ? tasks() : 0; }
  Range part(int64_t index) const override {
    const Task task = task_at(index);
    return {task.corner, task.corner + task.rows.size() * problem_.columns};
  }
  bool reads_in_order() const override {
    IndexMap all = left_.batch;
    all.append(left_.lines);
    all.append(left_.depth);
    return left_.offset == 0 && all == IndexMap{{all.size(), left_.size}};
  }
  Range reads(Range elements) const override {
    return {elements.begin / problem_.columns * problem_.depth,
            elements.end / problem_.columns * problem_.depth};
  }
  int64_t weight_bytes() const override { return problem_.depth * problem_.columns * right_.size; }

  void run_part(const KernelArguments& arguments, int64_t /*part*/, Range elements,
                int thread) const override {
    const Finish finish = epilogue().bind(arguments);
    const int64_t end = elements.end / problem_.columns;
    for (int64_t row = elements.begin / problem_.columns; row < end;) {
      const int64_t first = row % problem_.rows;
      const int64_t count = std::min({end - row, problem_.rows - first, kPackedTaskRows});
      const Task task{row / problem_.rows, {first, first + count}, {0, problem_.columns},
                      {0, problem_.depth}, row * problem_.columns, 0};
      multiply(arguments, task, finish, arguments.scratch + thread * scratch_.bytes());
      row += count;
    }
  }

 private:
  struct Task {
    int64_t batch;
    Range rows;
    Range columns;
    Range depth;
    // The result's element, and the bias's, for column 0 of the first row.
    int64_t corner;
    int64_t channel;
  };

  std::string name() const override {
    const std::string batch = problem_.batch > 1 ? fmt::format("{} of ", problem_.batch) : "";
    return fmt::format("{} {}{}x{}x{}", name_, batch, problem_.rows, problem_.depth,
                       problem_.columns);
  }
  std::string details() const override {
    if (source_ == RightSource::widened_by_task)
      return fmt::format("{} {}", left_.describe(), narrow_.describe());
    const bool is_packed = source_ == RightSource::packed_before || unit_ != nullptr;
    return fmt::format("{} {} {}", left_.describe(), is_packed ? "packed" : right_.describe(),
                       side_by_side_);
  }
  int64_t flops() const override {
    return 2 * problem_.batch * problem_.rows * problem_.depth * problem_.columns;
  }
  int64_t scratch_bytes() const override { return threads_ * scratch_.bytes(); }
  bool stores_partial_sums() const override { return block_depth_ < problem_.depth; }

  bool is_made_by_task() const {
    return source_ == RightSource::packed_by_task || source_ == RightSource::widened_by_task;
  }
  bool widens_in_registers() const {
    return source_ == RightSource::widened_by_task && problem_.rows <= kFewRows &&
           left_.depth == IndexMap{{problem_.depth, left_.size}};
  }

  int64_t row_length() const { return problem_.columns * (side_by_side_ ? problem_.batch : 1); }
  int64_t depth_bytes() const { return block_depth_ * left_.size; }
  int64_t tasks() const { return splits_.count * problem_.batch * rows_.count * columns_.count; }

  void choose_blocks() {
    if (unit_ != nullptr) {
      block_depth_ = Pieces::at_most(kLongestTable, splits_.longest(), kStepDepth).longest();
      return;
    }
    // A left operand that is dense along its rows takes a cache line for each k, and those lines
    // evict each other if they are far apart.
    const int64_t depth_stride = std::abs(left_.depth.innermost().stride);
    packs_left_ = depth_stride >= 512 && problem_.columns >= 64 && problem_.rows > kTileRows;
    const int64_t longest = kDepthBytes / left_.size / (depth_stride > left_.size ? 2 : 1);
    // Widened weights that few rows use must not leave the first cache.
    const bool is_brief = source_ == RightSource::widened_by_task && problem_.rows <= 8 * kTileRows;
    block_depth_ = Pieces::at_most(is_brief ? kBriefBlockBytes / left_.size / width_ : longest,
                                   splits_.longest(), 16)
                       .longest();
    // One row of tiles reads each panel only once, and a low one needs several at a time.
    const bool streams = problem_.rows <= kTileRows && !is_made_by_task();
    const int64_t columns = is_brief  ? width_
                            : streams ? kLongestTable
                                      : std::min(kLongestTable, kBlockBytes / depth_bytes());
    block_columns_ =
        std::clamp(columns / width_ * width_, width_, round_up(problem_.columns, width_));
  }

  // Cuts the result until every thread has a few tasks, and all have equally many. Cutting the
  // rows reads B again, and cutting the columns A.
  void choose_tasks() {
    // Of very long rows, such as attention's weights, fewer make a strip that fits the cache.
    const bool has_long_rows = problem_.depth * left_.size * kTaskRows > kMostTaskBytes;
    const int64_t most_rows =
        packs_left_ ? kPackedTaskRows : kTaskRows / (has_long_rows && problem_.batch > 1 ? 2 : 1);
    rows_ = Pieces::at_most(most_rows, problem_.rows, unit_ != nullptr ? kUnitRows : kTileRows);
    columns_ = {problem_.columns, width_, 1};
    // With few rows, reading B takes as long as this many would.
    const int64_t work = problem_.batch * std::max<int64_t>(problem_.rows, 4) * problem_.depth *
                         round_up(problem_.columns, functions_.lanes);
    const int64_t per_thread = is_made_by_task() || unit_ != nullptr ? 2 : 4;
    const int64_t wanted = std::min(threads_ == 1 ? 1 : per_thread * threads_, work / kTaskWork);
    keeps_rows_whole_ = work < 2 * kTaskWork || columns_.units() == 1 ||
                        problem_.batch * problem_.rows >= std::max(kTaskRows, 2 * problem_.columns);
    has_fixed_tasks_ = keeps_rows_whole_ && tasks() >= kPlentyOfTasks;
    if (has_fixed_tasks_ && tasks() < 4 * kPlentyOfTasks) even_out_fixed_tasks();
    const int64_t right_cost = is_made_by_task() ? 8 : 4;
    const int64_t left_cost = packs_left_ || unit_ != nullptr ? 8 : 2;
    const auto is_uneven = [&] {
      return tasks() > threads_ && tasks() < 12 * threads_ && tasks() % threads_ != 0;
    };
    while (!has_fixed_tasks_ && (tasks() < wanted || (wanted > 1 && is_uneven()))) {
      const bool rows_divide = rows_.count < rows_.units();
      const bool columns_divide = !keeps_rows_whole_ && columns_.count < columns_.units();
      if (!rows_divide && !columns_divide) break;
      const bool prefers_rows = rows_.longest() * left_cost > columns_.longest() * right_cost;
      ++(rows_divide && (prefers_rows || !columns_divide) ? rows_ : columns_).count;
    }
    grain_ = divide_up(tasks(), std::max<int64_t>(work / kTaskWork, 1));
    if (tasks() < 12 * threads_ && wanted > 1) grain_ = 1;
  }

  // Makes them a multiple of `kPlentyOfTasks`, so that any power of two of threads shares them
  // evenly.
  void even_out_fixed_tasks() {
    const int64_t unit = kPlentyOfTasks / std::gcd(kPlentyOfTasks, tasks() / rows_.count);
    // Packed rows cannot be more.
    const int64_t shortfall = packs_left_ || unit_ != nullptr ? 0 : unit / 2;
    const int64_t count = round_up(rows_.count - shortfall, unit);
    if (count > 0 && count <= rows_.units()) rows_.count = count;
  }

  Task task_at(int64_t index) const {
    if (index == 0) return {0, rows_[0], columns_[0], splits_[0], 0, 0};  // Spares the divisions.
    const Range columns = columns_[index % columns_.count];
    index /= columns_.count;
    const Range rows = rows_[index % rows_.count];
    index /= rows_.count;
    const int64_t batch = index % problem_.batch;
    const int64_t split = index / problem_.batch;
    const int64_t matrix = problem_.rows * problem_.columns;
    const int64_t channel = side_by_side_ ? batch * problem_.columns : 0;
    const int64_t first =
        split * problem_.batch * matrix + (side_by_side_ ? channel : batch * matrix);
    return {batch, rows, columns, splits_[split], first + rows.begin * row_length(), channel};
  }

  void multiply(const KernelArguments& arguments, const Task& task, const Finish& finish,
                std::byte* scratch) const {
    if (widens_in_registers()) return multiply_few_rows(arguments, task, finish);
    if (unit_ != nullptr) return multiply_rounded(arguments, task, finish, scratch + packed_left_);
    const int64_t size = left_.size;
    OffsetTable row_offsets;
    OffsetTable depth_offsets;
    for (int64_t k = task.depth.begin; k < task.depth.end; k += block_depth_) {
      const Range depth{k, std::min(task.depth.end, k + block_depth_)};
      const IndexedMatrix a =
          left_block(input(arguments, 0), task, depth, row_offsets, depth_offsets, scratch);
      for (int64_t n = task.columns.begin; n < task.columns.end; n += block_columns_) {
        const Range columns{n, std::min(task.columns.end, n + block_columns_)};
        const int64_t corner = (task.corner + n) * size;
        BlockProduct block{.rows = task.rows.size(),
                           .columns = columns.size(),
                           .depth = depth.size(),
                           .a = a,
                           .c = output(arguments) + corner,
                           .c_row_stride = row_length() * size,
                           .accumulates = k != task.depth.begin};
        if (depth.end == task.depth.end)
          block.finish = finish.at((task.channel + n) * size, corner);
        find_right_block(arguments, task.batch, columns, depth, scratch, block);
        block.next_b = distance_to_next_block(task, columns, depth);
        functions_.multiply(block);
      }
    }
  }

  IndexedMatrix left_block(const std::byte* base, const Task& task, Range depth,
                           OffsetTable& row_offsets, OffsetTable& depth_offsets,
                           std::byte* scratch) const {
    const std::byte* matrix = left_.matrix(base, task.batch);
    if (!packs_left_) {
      const Offsets::Listed rows = row_offsets_.of(task.rows, row_offsets);
      const Offsets::Listed steps = depth_offsets_.of(depth, depth_offsets);
      return {matrix + rows.origin + steps.origin, rows.table, steps.table};
    }
    const int64_t row_bytes = kLeftPanelWidth * left_.size;
    const int64_t panel_bytes = depth.size() * row_bytes;
    pack_block(functions_, left_, matrix, task.rows, depth, kLeftPanelWidth, scratch + packed_left_,
               panel_bytes);
    for (int64_t row = 0; row < task.rows.size(); ++row) {
      row_offsets[row] = row / kLeftPanelWidth * panel_bytes + row % kLeftPanelWidth * left_.size;
    }
    for (int64_t k = 0; k < depth.size(); ++k) depth_offsets[k] = k * row_bytes;
    return {scratch + packed_left_, row_offsets.data(), depth_offsets.data()};
  }

  void multiply_few_rows(const KernelArguments& arguments, const Task& task,
                         const Finish& finish) const {
    std::array<const float*, kFewRows> rows{};
    for (int64_t i = 0; i < task.rows.size(); ++i)
      rows[i] = reinterpret_cast<const float*>(left_.matrix(input(arguments, 0), 0) +
                                               left_.lines.offset_of(task.rows.begin + i));
    std::array<float, kFewRows * 64> sums;
    for (int64_t n = task.columns.begin; n < task.columns.end; n += width_) {
      narrow_.functions.multiply(narrow_.panel(arguments, n / width_, task.depth), rows.data(),
                                 task.rows.size(), sums.data());
      store_panel(arguments, task, task.rows, n, task.depth, sums.data(), finish);
    }
  }

  void multiply_rounded(const KernelArguments& arguments, const Task& task, const Finish& finish,
                        std::byte* rounded_rows) const {
    const RoundedLayout right = {problem_.columns, problem_.depth};
    OffsetTable row_offsets;
    OffsetTable depth_offsets;
    alignas(kTileRowBytes) std::array<float, kUnitRows * kUnitColumns> sums;
    unit_->begin();
    for (int64_t k = task.depth.begin; k < task.depth.end; k += block_depth_) {
      const Range depth{k, std::min(task.depth.end, k + block_depth_)};
      round_rows(functions_,
                 left_block(input(arguments, 0), task, depth, row_offsets, depth_offsets, nullptr),
                 task.rows.size(), depth.size(), rounded_rows);
      for (int64_t n = task.columns.begin; n < task.columns.end; n += width_) {
        for (int64_t row = task.rows.begin; row < task.rows.end; row += kUnitRows) {
          const Range rows = {row, std::min(task.rows.end, row + kUnitRows)};
          unit_->multiply(right.product(rounded_rows, row - task.rows.begin, rows.size(),
                                        input(arguments, 1) + task.batch * right.matrix_bytes(), n,
                                        depth, sums.data()));
          store_panel(arguments, task, rows, n, depth, sums.data(), finish);
        }
      }
    }
    unit_->end();
  }

  /// `sums` are those of one panel, over a stretch of the depth.
  void store_panel(const KernelArguments& arguments, const Task& task, Range rows, int64_t column,
                   Range depth, const float* sums, const Finish& finish) const {
    const int64_t size = left_.size;
    const int64_t corner =
        (task.corner + (rows.begin - task.rows.begin) * row_length() + column) * size;
    functions_.store({reinterpret_cast<const std::byte*>(sums), width_ * size, rows.size(),
                      std::min(width_, task.columns.end - column), output(arguments) + corner,
                      row_length() * size, depth.begin != task.depth.begin,
                      depth.end == task.depth.end
                          ? finish.at((task.channel + column) * size, corner)
                          : Finish()});
  }

  void find_right_block(const KernelArguments& arguments, int64_t batch, Range columns, Range depth,
                        std::byte* scratch, BlockProduct& block) const {
    const std::byte* const base = input(arguments, 1);
    block.b_row_stride = width_ * right_.size;
    if (source_ == RightSource::packed_before) {
      const int64_t panel = batch * columns_.units() + columns.begin / width_;
      block.b_panel_stride = problem_.depth * block.b_row_stride;
      block.b = base + panel * block.b_panel_stride + depth.begin * block.b_row_stride;
    } else if (source_ == RightSource::widened_by_task) {
      block.b_panel_stride = depth.size() * block.b_row_stride;
      block.b = scratch + packed_right_;
      auto* to = reinterpret_cast<float*>(scratch + packed_right_);
      for (int64_t n = columns.begin; n < columns.end; n += width_, to += depth.size() * width_)
        narrow_.functions.widen(narrow_.panel(arguments, n / width_, depth), to);
    } else if (source_ == RightSource::packed_by_task) {
      block.b_panel_stride = depth.size() * block.b_row_stride;
      block.b = scratch + packed_right_;
      pack_block(functions_, right_, right_.matrix(base, batch), columns, depth, width_,
                 scratch + packed_right_, block.b_panel_stride);
    } else {
      block.b_panel_stride = width_ * right_.size;
      block.b_row_stride = right_.depth.innermost().stride;
      block.b = right_.matrix(base, batch) + depth.begin * block.b_row_stride +
                columns.begin * right_.size;
    }
  }

  // Weights often come from main memory, and are used too few times to hide that.
  int64_t distance_to_next_block(const Task& task, Range columns, Range depth) const {
    if (source_ != RightSource::packed_before) return 0;
    const auto place = [&](int64_t n, int64_t k) {
      return (n * problem_.depth + k * width_) * right_.size;
    };
    const int64_t here = place(columns.begin, depth.begin);
    if (columns.end < task.columns.end) return place(columns.end, depth.begin) - here;
    if (depth.end < task.depth.end) return place(task.columns.begin, depth.end) - here;
    return columns.end < problem_.columns ? place(columns.end, task.depth.begin) - here : 0;
  }

  std::string name_;
  GemmFunctions functions_;
  Addressing left_;
  Addressing right_;
  Offsets row_offsets_;
  Offsets depth_offsets_;
  Problem problem_;
  RightSource source_;
  NarrowLayout narrow_;
  const MatrixUnit* unit_;
  bool side_by_side_;
  int64_t threads_;
  int64_t width_;
  bool packs_left_ = false;
  bool keeps_rows_whole_ = false;
  bool has_fixed_tasks_ = false;
  int64_t block_depth_ = 0;
  int64_t block_columns_ = 0;
  Pieces splits_;
  Pieces rows_;
  Pieces columns_;
  int64_t grain_ = 1;
  ScratchLayout scratch_;  // Of one thread.
  int64_t packed_left_ = 0;
  int64_t packed_right_ = 0;
};

}  // namespace

ir::Value contract(Matrices left, const NarrowWeights& right, int64_t columns, int threads) {
  left.batch.append(left.lines);
  left.lines = std::exchange(left.batch, {});
  const Problem problem{1, left.lines.size(), columns, left.depth.size()};
  std::vector<ir::Value> operands = {left.base};
  operands.insert(operands.end(), right.operands.begin(), right.operands.end());
  const std::string name = fmt::format("dot by {}", right.layout.name());
  return Routine::add(std::make_shared<const Contraction>(
                          name, left, Matrices{left.base}, problem, RightSource::widened_by_task,
                          BatchOrder::stacked, threads, right.layout, nullptr),
                      {DType::float32, {problem.rows * columns}}, operands);
}

ir::Value contract(std::string_view name, Matrices left, Matrices right, BatchOrder order,
                   int threads, const MatrixUnit* unit) {
  if (order == BatchOrder::stacked && right.batch.is_linear() && right.batch.repeats()) {
    left.batch.append(left.lines);  // One right operand for all makes one tall product.
    left.lines = std::exchange(left.batch, {});
    right.batch = {};
  }
  Problem problem{left.batch.size(), left.lines.size(), right.lines.size(), left.depth.size()};
  const RightSource source =
      unit != nullptr ? RightSource::rounded_before : choose_source(right, problem);
  // Wide weights that are packed already divide well by columns, which keeps the epilogue.
  const bool is_packed = source == RightSource::packed_before || unit != nullptr;
  if (!is_packed || problem.columns < 256) problem.splits = depth_splits(problem);
  const int64_t size = problem.batch * problem.rows * problem.columns;
  const ir::Value parts =
      Routine::add(std::make_shared<const Contraction>(
                       unit != nullptr ? fmt::format("bfloat16 {}", name) : name, left, right,
                       problem, source, order, threads, NarrowLayout{}, unit),
                   {left.base.dtype(), {problem.splits, size}},
                   {left.base, unit != nullptr ? pack_rounded(right)
                               : is_packed     ? pack(right)
                                               : right.base});
  return problem.splits == 1 ? reshape(parts, {size}) : reduce(ir::ScalarOp::add, parts, {0});
}

}  // namespace rillet::cpu
