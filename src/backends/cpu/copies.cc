// Stored views, pads and concatenations, as lists of strided copies.
#include <algorithm>
#include <cstdlib>

#include "backends/cpu/kernels.h"
#include "backends/cpu/routine.h"
#include "backends/cpu/sizes.h"
#include "backends/cpu/vector/copy.h"
#include "compiler/view.h"

namespace rillet::cpu {
namespace {

using compiler::Extent;
using compiler::IndexMap;
using compiler::ShapedView;

constexpr int64_t kTaskBytes = int64_t{64} << 10U;
// A fill of this size would only push everything else out of the last cache.
constexpr int64_t kStreamingBytes = int64_t{24} << 20U;
// The widest element that the vector functions move.
constexpr int64_t kWidestElement = 8;

// Copies a view into a box of the result, which has one stride for each axis.
class StridedCopy {
 public:
  StridedCopy(int input, const ShapedView& from, int64_t to_offset, const Ints& to_strides,
              int64_t size)
      : input_(input),
        size_(std::min(size, kWidestElement)),
        functions_(find_copy_functions(size_)),
        from_offset_(from.offset * size),
        to_offset_(to_offset * size) {
    std::vector<Axis> axes(2, Axis{1, 0, 0});
    for (size_t i = 0; i < from.axes.size(); ++i) {
      int64_t inner = from.axes[i].size();
      for (const Extent extent : from.axes[i].extents()) {
        inner /= extent.size;
        append(axes, {extent.size, extent.stride * size, inner * to_strides[i] * size});
      }
    }
    if (size > size_) append(axes, {size / size_, size_, size_});
    choose_matrix(std::move(axes));
  }

  void run(const KernelArguments& arguments) const {
    const int64_t blocks = row_blocks_.count * column_blocks_.count;
    arguments.pool.run_ranges(from_.size() * blocks, grain_, [&](int64_t begin, int64_t end, int) {
      for (int64_t task = begin; task < end; ++task) {
        const Range rows = row_blocks_[task % blocks / column_blocks_.count];
        const Range columns = column_blocks_[task % column_blocks_.count];
        const std::byte* from = input(arguments, input_) + from_offset_ +
                                from_.offset_of(task / blocks) + rows.begin * rows_.from +
                                columns.begin * columns_.from;
        std::byte* to = output(arguments) + to_offset_ + to_.offset_of(task / blocks) +
                        rows.begin * rows_.to + columns.begin * columns_.to;
        if (streams_) {
          functions_.stream_fill(from, to, columns.size());
        } else {
          functions_.copy({from, to, rows.size(), columns.size(), rows_.from, columns_.from,
                           rows_.to, columns_.to});
        }
      }
    });
  }

 private:
  // Strides are in bytes.
  struct Axis {
    int64_t size;
    int64_t from;
    int64_t to;
  };

  static void append(std::vector<Axis>& axes, Axis axis) {
    Axis& last = axes.back();
    if (last.from == axis.size * axis.from && last.to == axis.size * axis.to) {
      last = {last.size * axis.size, axis.from, axis.to};
    } else {
      axes.push_back(axis);
    }
  }

  // The columns are the last axis. The rows are the one before, or in a transpose the dense one.
  void choose_matrix(std::vector<Axis> axes) {
    columns_ = axes.back();
    axes.pop_back();
    auto rows = std::find_if(axes.begin(), axes.end(), [&](Axis a) { return a.from == size_; });
    const bool transposes = std::abs(columns_.from) > size_ && rows != axes.end();
    if (!transposes) rows = axes.end() - 1;
    rows_ = *rows;
    axes.erase(rows);
    for (const Axis axis : axes) {
      from_.append(Extent{axis.size, axis.from});
      to_.append(Extent{axis.size, axis.to});
    }
    const int64_t task_size = kTaskBytes / size_;
    column_blocks_ = Pieces::at_most(transposes ? 128 : task_size, columns_.size, 16);
    const int64_t columns = std::min(columns_.size, column_blocks_.longest());
    const int64_t unit = transposes ? 16 : 1;
    row_blocks_ = Pieces::at_most(round_up(task_size / columns, unit), rows_.size, unit);
    grain_ = divide_up(task_size, columns * std::min(rows_.size, row_blocks_.longest()));
    streams_ = rows_.size == 1 && columns_.from == 0 && columns_.to == size_ &&
               columns_.size * size_ >= kStreamingBytes;
  }

  int input_;
  int64_t size_;
  CopyFunctions functions_;
  int64_t from_offset_;
  int64_t to_offset_;
  Axis rows_{};
  Axis columns_{};
  // Of the remaining axes.
  IndexMap from_;
  IndexMap to_;
  Pieces row_blocks_;
  Pieces column_blocks_;
  int64_t grain_ = 1;
  bool streams_ = false;
};

class CopyKernel final : public compiler::Kernel {
 public:
  explicit CopyKernel(std::vector<StridedCopy> copies) : copies_(std::move(copies)) {}

  void run(const KernelArguments& arguments) const override {
    for (const StridedCopy& copy : copies_) copy.run(arguments);
  }

 private:
  std::vector<StridedCopy> copies_;
};

class CopyList {
 public:
  CopyList(const ir::Module& module, ir::ValueId id)
      : module_(module),
        instruction_(module[id]),
        strides_(row_major_strides(instruction_.type.shape)),
        step_{.outputs = {id}, .name = std::string(to_string(instruction_.opcode))} {}

  void store_view() {
    const compiler::View view = compiler::view_of(module_, step_.outputs[0]);
    add({view.base, view.offset, {view.map}}, 0, {1});
  }

  void concatenate() {
    const int64_t axis = instruction_.as<ir::Axes>().axes[0];
    int64_t offset = 0;
    for (const ir::ValueId part : instruction_.operands) {
      add(compiler::shaped_view_of(module_, part), offset, strides_);
      offset += module_[part].type.shape[axis] * strides_[axis];
    }
  }

  // Fills only the edges, axis by axis, unless there are gaps between the elements.
  void pad() {
    const auto& padding = instruction_.as<ir::Padding>();
    const Shape& inside = module_[instruction_.operands[0]].type.shape;
    const bool has_gaps = std::any_of(padding.begin(), padding.end(),
                                      [](const ir::PadDim& dim) { return dim.interior > 0; });
    Shape box = instruction_.type.shape;
    if (has_gaps) fill(box, 0);
    int64_t offset = 0;
    Ints strides = strides_;
    for (int axis = 0; axis < box.rank(); ++axis) {
      const auto [low, high, interior] = padding[axis];
      if (!has_gaps) {
        box[axis] = low;
        fill(box, offset);
        box[axis] = high;
        fill(box, offset + (low + inside[axis]) * strides_[axis]);
        box[axis] = inside[axis];
      }
      offset += low * strides_[axis];
      if (inside[axis] > 1) strides[axis] *= interior + 1;
    }
    add(compiler::shaped_view_of(module_, instruction_.operands[0]), offset, strides);
  }

  compiler::Step finish() && {
    step_.kernel = std::make_shared<CopyKernel>(std::move(copies_));
    return std::move(step_);
  }

 private:
  void add(const ShapedView& from, int64_t offset, const Ints& strides) {
    copies_.emplace_back(static_cast<int>(step_.inputs.size()), from, offset, strides,
                         element_bytes(instruction_.type.dtype));
    step_.inputs.push_back(from.base);
  }

  void fill(const Shape& box, int64_t offset) {
    if (box.num_elements() == 0) return;
    ShapedView filler{instruction_.operands[1], 0, {}};
    for (const int64_t size : box) filler.axes.push_back({{size, 0}});
    add(filler, offset, strides_);
  }

  const ir::Module& module_;
  const ir::Instruction& instruction_;
  Ints strides_;
  compiler::Step step_;
  std::vector<StridedCopy> copies_;
};

}  // namespace

std::optional<compiler::Step> copy_step(const ir::Module& module, ir::ValueId id) {
  CopyList list(module, id);
  if (module[id].opcode == ir::Opcode::pad) {
    const auto& padding = module[id].as<ir::Padding>();
    const auto cuts = [](const ir::PadDim& dim) { return dim.low < 0 || dim.high < 0; };
    if (std::any_of(padding.begin(), padding.end(), cuts)) return std::nullopt;
    list.pad();
  } else if (module[id].opcode == ir::Opcode::concat) {
    list.concatenate();
  } else {
    list.store_view();
  }
  return std::move(list).finish();
}

}  // namespace rillet::cpu
