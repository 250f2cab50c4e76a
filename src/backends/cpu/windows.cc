#include "backends/cpu/windows.h"

#include <algorithm>
#include <cstring>

#include "backends/cpu/routine.h"
#include "backends/cpu/sizes.h"
#include "backends/cpu/vector/window.h"

namespace rillet::cpu {
namespace {

// Taps of one channel that take a few microseconds.
constexpr int64_t kWindowTaskWork = 50'000;

// The taps of the window at `position` that lie inside an axis of this size.
Range taps_inside(const ir::WindowDim& dim, int64_t position, int64_t size) {
  const int64_t start = position * dim.stride - dim.pad_low;
  const auto taps_before = [&](int64_t bound) {
    return bound <= start ? 0 : std::min(dim.size, divide_up(bound - start, dim.dilation));
  };
  return {taps_before(0), taps_before(size)};
}

// Cuts the output into rows along its last spatial axis, and those into runs with equal taps.
class Sweep {
 public:
  Sweep(const Shape& image, const Shape& output, ir::Window window)
      : image_(image), output_(output), window_(std::move(window)) {
    if (window_.empty()) {
      window_.emplace_back();
      image_ = output_ = {image[0], 1, image[1]};
    }
    last_ = static_cast<int>(window_.size());
    strides_ = row_major_strides(image_);
    for (int axis = 1; axis <= last_; ++axis) {
      most_taps_ *= std::min(window_[axis - 1].size, image_[axis]);
    }
    for (int64_t position = 0; position < output_[last_]; ++position) {
      const Range taps = taps_inside(window_.back(), position, image_[last_]);
      if (runs_.empty() || runs_.back().taps.begin != taps.begin ||
          runs_.back().taps.end != taps.end) {
        runs_.push_back({{position, position}, taps});
      }
      ++runs_.back().positions.end;
    }
  }

  /// Makes each row one run, with only the first tap along it.
  void join_runs() { runs_ = {{{0, output_[last_]}, {0, 1}}}; }

  /// Whether each pixel lies in exactly one window.
  bool tiles_image() const {
    for (int axis = 1; axis <= last_; ++axis) {
      const ir::WindowDim& dim = window_[axis - 1];
      if (dim.size != dim.stride || dim.dilation != 1 || dim.pad_low < 0 ||
          output_[axis] * dim.size - dim.pad_low < image_[axis]) {
        return false;
      }
    }
    return true;
  }

  const ir::WindowDim& along_rows() const { return window_.back(); }
  int64_t images() const { return image_[0]; }
  int64_t image_size() const { return strides_[0]; }
  int64_t channels() const { return image_[last_ + 1]; }
  int64_t row_size() const { return output_[last_] * channels(); }
  int64_t rows() const { return output_.num_elements() / row_size(); }
  int64_t row_work() const { return row_size() * most_taps_; }
  int64_t scratch_bytes() const {
    return round_up(most_taps_ * static_cast<int64_t>(sizeof(Tap)), kBufferAlignment);
  }

  /// The elements of the image between which all that these rows read lies.
  Range reads(Range rows) const {
    const int64_t per_image = this->rows() / images();
    const auto edge = [&](int64_t row, int64_t past_last_tap) {
      const int64_t start = row / per_image * image_size();
      if (last_ == 1) return start + past_last_tap * image_size();
      const ir::WindowDim& dim = window_[0];
      const int64_t position = row % per_image / (per_image / output_[1]);
      const int64_t pixel =
          position * dim.stride - dim.pad_low + past_last_tap * ((dim.size - 1) * dim.dilation + 1);
      return start + std::clamp<int64_t>(pixel, 0, image_[1]) * strides_[1];
    };
    return {edge(rows.begin, 0), edge(rows.end - 1, 1)};
  }

  std::string name() const {
    Ints sizes;
    for (const ir::WindowDim& dim : window_) sizes.push_back(dim.size);
    return fmt::format("{} of {}", rillet::to_string(sizes), image_);
  }
  std::string details() const {
    std::string text = to_string(output_);
    for (const ir::WindowDim& dim : window_) {
      text += rillet::to_string(Ints{dim.stride, dim.dilation, dim.pad_low});
    }
    return text;
  }

  /// Calls `body(run, the element of the output at which it starts)`.
  template <class Body>
  void for_each_run(Range rows, const KernelArguments& arguments, int thread,
                    const Body& body) const {
    auto* taps = reinterpret_cast<Tap*>(arguments.scratch + thread * scratch_bytes());
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      for (const Run& run : runs_) {
        const int64_t count = list_taps(row, run, taps);
        body(WindowRun{run.positions.size(), channels(), taps, count,
                       along_rows().stride * channels(), along_rows().pad_low,
                       along_rows().pad_low + image_[last_]},
             row * row_size() + run.positions.begin * channels());
      }
    }
  }

 private:
  struct Run {
    Range positions;
    Range taps;
  };

  // Lists them in row-major order, by repeating those of the later axes for each tap of an axis.
  int64_t list_taps(int64_t row, const Run& run, Tap* taps) const {
    taps[0] = {0, 0};
    int64_t count = 1;
    int64_t filter_stride = channels();
    for (int axis = last_; axis >= 1; --axis) {
      const ir::WindowDim& dim = window_[axis - 1];
      const int64_t position = axis == last_ ? run.positions.begin : row % output_[axis];
      const Range inside = axis == last_ ? run.taps : taps_inside(dim, position, image_[axis]);
      if (axis != last_) row /= output_[axis];
      for (int64_t tap = inside.end - 1; tap >= inside.begin; --tap) {
        const int64_t pixel = position * dim.stride + tap * dim.dilation - dim.pad_low;
        for (int64_t i = 0; i < count; ++i) {
          taps[(tap - inside.begin) * count + i] = {taps[i].image + pixel * strides_[axis],
                                                    taps[i].filter + tap * filter_stride};
        }
      }
      count *= inside.size();
      filter_stride *= dim.size;
    }
    for (int64_t i = 0; i < count; ++i) taps[i].image += row * strides_[0];
    return count;
  }

  Shape image_;
  Shape output_;
  ir::Window window_;
  int last_ = 0;
  Ints strides_;
  int64_t most_taps_ = 1;
  std::vector<Run> runs_;
};

template <class Derived>
class WindowRoutine : public RoutineOf<Derived> {
 public:
  WindowRoutine(std::string name, DType dtype, Sweep sweep, int threads)
      : name_(std::move(name)),
        threads_(threads),
        size_(element_bytes(dtype)),
        sweep_(std::move(sweep)) {}

 protected:
  const Sweep& sweep() const { return sweep_; }
  int64_t bytes(int64_t elements) const { return elements * size_; }

 private:
  std::string name() const override { return name_ + " " + sweep_.name(); }
  std::string details() const override { return sweep_.details(); }
  int64_t flops() const override { return flops_per_tap() * sweep_.rows() * sweep_.row_work(); }
  virtual int64_t flops_per_tap() const { return 1; }
  int64_t scratch_bytes() const override { return threads_ * sweep_.scratch_bytes(); }

  std::string name_;
  int threads_;
  int64_t size_;
  Sweep sweep_;
};

class Forward final : public WindowRoutine<Forward> {
 public:
  Forward(std::string name, DType dtype, Sweep sweep, int threads,
          WindowFunctions::Forward function, bool has_filter)
      : WindowRoutine(std::move(name), dtype, std::move(sweep), threads),
        function_(function),
        has_filter_(has_filter) {}

  int64_t channels() const override { return has_filter_ ? sweep().channels() : 0; }
  int64_t part_unit() const override { return sweep().row_size(); }
  int64_t fixed_parts() const override { return divide_up(sweep().rows(), grain()); }

  int64_t parts() const override { return fixed_parts(); }
  Range part(int64_t index) const override {
    const int64_t end = std::min(sweep().rows(), (index + 1) * grain());
    return {index * grain() * part_unit(), end * part_unit()};
  }
  bool reads_in_order() const override { return true; }
  Range reads(Range elements) const override { return sweep().reads(rows_of(elements)); }

  void compute(const KernelArguments& arguments, const Follower* follower) const override {
    arguments.pool.run(parts(), [&](int64_t index, int thread) {
      const Range elements = part(index);
      run_part(arguments, index, elements, thread);
      if (follower != nullptr) follower->follow(index, elements, thread);
    });
  }

  void run_part(const KernelArguments& arguments, int64_t /*part*/, Range elements,
                int thread) const override {
    const Finish finish = epilogue().bind(arguments);
    const std::byte* filter = has_filter_ ? input(arguments, 1) : nullptr;
    const auto slide = [&](const WindowRun& run, int64_t start) {
      function_(run, input(arguments, 0), filter, finish.at(0, bytes(start)),
                output(arguments) + bytes(start));
    };
    sweep().for_each_run(rows_of(elements), arguments, thread, slide);
  }

 private:
  Range rows_of(Range elements) const {
    return {elements.begin / part_unit(), elements.end / part_unit()};
  }
  int64_t flops_per_tap() const override { return has_filter_ ? 2 : 1; }
  int64_t grain() const { return divide_up(kWindowTaskWork, sweep().row_work()); }

  WindowFunctions::Forward function_;
  bool has_filter_;
};

// Windows overlap, so each task takes whole images.
class ScatterToMaxima final : public WindowRoutine<ScatterToMaxima> {
 public:
  ScatterToMaxima(DType dtype, Sweep sweep, int threads)
      : WindowRoutine("scatter to maxima", dtype, std::move(sweep), threads),
        overwrites_(this->sweep().tiles_image()),
        function_(overwrites_ ? find_window_functions(dtype).place_at_maximum
                              : find_window_functions(dtype).scatter_to_maximum) {}

  int64_t part_unit() const override { return sweep().image_size(); }
  int64_t fixed_parts() const override { return divide_up(sweep().images(), grain()); }

  void compute(const KernelArguments& arguments, const Follower* follower) const override {
    const auto scatter = [&](const WindowRun& run, int64_t start) {
      function_(run, input(arguments, 0), input(arguments, 1) + bytes(start), output(arguments));
    };
    const int64_t rows = image_rows();
    const int64_t size = sweep().image_size();
    arguments.pool.run_ranges(
        sweep().images(), grain(), [&](int64_t begin, int64_t end, int thread) {
          if (!overwrites_) {
            std::memset(output(arguments) + bytes(begin * size), 0, bytes((end - begin) * size));
          }
          sweep().for_each_run({begin * rows, end * rows}, arguments, thread, scatter);
          if (follower != nullptr)
            follower->follow(begin / grain(), {begin * size, end * size}, thread);
        });
  }

 private:
  int64_t image_rows() const { return sweep().rows() / sweep().images(); }
  int64_t grain() const { return divide_up(kWindowTaskWork, image_rows() * sweep().row_work()); }

  bool overwrites_;
  WindowFunctions::Backward function_;
};

// Gives one gradient for each part of the rows.
class FilterGradientParts final : public WindowRoutine<FilterGradientParts> {
 public:
  FilterGradientParts(DType dtype, Sweep sweep, int threads, Pieces parts, int64_t filter_size)
      : WindowRoutine("depthwise filter gradient", dtype, std::move(sweep), threads),
        function_(find_window_functions(dtype).filter_gradient),
        parts_(parts),
        filter_size_(filter_size) {}

  void compute(const KernelArguments& arguments, const Follower* /*follower*/) const override {
    arguments.pool.run(parts_.count, [&](int64_t part, int thread) {
      std::byte* sums = output(arguments) + bytes(part * filter_size_);
      std::memset(sums, 0, bytes(filter_size_));
      sweep().for_each_run(parts_[part], arguments, thread, [&](const WindowRun& run, int64_t at) {
        function_(run, input(arguments, 0), input(arguments, 1) + bytes(at), sums);
      });
    });
  }

 private:
  int64_t flops_per_tap() const override { return 2; }

  WindowFunctions::Backward function_;
  Pieces parts_;
  int64_t filter_size_;
};

}  // namespace

ir::Value pool(ir::Value x, const ir::Pooling& pooling, const Shape& shape, int threads) {
  const bool sums = pooling.combiner == ir::ScalarOp::add;
  const WindowFunctions functions = find_window_functions(x.dtype());
  return Routine::add(std::make_shared<Forward>(sums ? "sum pool" : "max pool", x.dtype(),
                                                Sweep(x.shape(), shape, pooling.window), threads,
                                                sums ? functions.sum : functions.maximum, false),
                      {x.dtype(), shape}, {x});
}

ir::Value scatter_to_maxima(ir::Value x, ir::Value source, const ir::Window& window, int threads) {
  Sweep sweep(x.shape(), source.shape(), window);
  return Routine::add(std::make_shared<ScatterToMaxima>(x.dtype(), std::move(sweep), threads),
                      x.type(), {x, source});
}

ir::Value depthwise(ir::Value x, ir::Value filter, const ir::Window& window, const Shape& shape,
                    int threads) {
  const WindowFunctions functions = find_window_functions(x.dtype());
  Sweep sweep(x.shape(), shape, window);
  const ir::WindowDim dim = sweep.along_rows();
  const bool may_go_by_rows =
      dim.dilation == 1 && filter.size() / x.dim(-1) / dim.size <= kMostWindowRows;
  const auto by_rows =
      may_go_by_rows ? functions.find_convolve_row(dim.size, dim.stride, x.dim(-1)) : nullptr;
  if (by_rows != nullptr) sweep.join_runs();
  return Routine::add(
      std::make_shared<Forward>("depthwise", x.dtype(), std::move(sweep), threads,
                                by_rows != nullptr ? by_rows : functions.convolve, true),
      {x.dtype(), shape}, {x, filter});
}

ir::Value depthwise_filter_gradient(ir::Value x, ir::Value gradient, const ir::Window& window,
                                    int threads) {
  constexpr int64_t kMostParts = 32;
  Sweep sweep(x.shape(), gradient.shape(), window);
  int64_t filter_size = x.dim(-1);
  for (const ir::WindowDim& dim : window) filter_size *= dim.size;
  const int64_t rows_per_part = divide_up(4 * kWindowTaskWork, sweep.row_work());
  const Pieces parts{sweep.rows(), 1, std::min(kMostParts, divide_up(sweep.rows(), rows_per_part))};
  const ir::Value sums = Routine::add(std::make_shared<FilterGradientParts>(
                                          x.dtype(), std::move(sweep), threads, parts, filter_size),
                                      {x.dtype(), {parts.count, filter_size}}, {x, gradient});
  return reduce(ir::ScalarOp::add, sums, {0});
}

}  // namespace rillet::cpu
