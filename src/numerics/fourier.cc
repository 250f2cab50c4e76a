#include "numerics/fourier.h"

#include <ducc0/fft/fft1d_impl.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "core/memory.h"
#include "core/memory_budget.h"
#include "core/parallel.h"

namespace rillet::numerics {
namespace {

using ducc0::Cmplx;
using Problem = FourierTransform::Problem;

/// Moves numbers between `count` neighbouring rows and the lanes of `V`, which may be a scalar.
template <class T, class V>
struct RowGroup {
  static constexpr int64_t kLanes = sizeof(V) / sizeof(T);

  /// Lanes without a row repeat the last.
  void load(int64_t from, int64_t to, V* values) const {
    std::array<const T*, kLanes> rows;
    for (int64_t lane = 0; lane < kLanes; ++lane)
      rows[lane] = first + std::min(lane, count - 1) * width;
    for (int64_t i = from; i < to; ++i, ++values) {
      std::array<T, kLanes> lanes;
#pragma GCC unroll 16
      for (int64_t lane = 0; lane < kLanes; ++lane) lanes[lane] = rows[lane][i];
      std::memcpy(static_cast<void*>(values), lanes.data(), sizeof(V));
    }
  }

  void store(const V* values, int64_t from, int64_t to) const {
    const T* const lanes = reinterpret_cast<const T*>(values);
    for (int64_t lane = 0; lane < count; ++lane) {
      T* const row = first + lane * width;
      for (int64_t i = from; i < to; ++i) row[i] = lanes[(i - from) * kLanes + lane];
    }
  }

  T* first;
  /// The real numbers in a row.
  int64_t width;
  int64_t count;
};

/// Transforms as many rows at once as `V` has lanes.
template <class T, class V>
class RowTransform final : public FourierTransform {
 public:
  explicit RowTransform(const Problem& problem) : problem_(problem) {
    // Without lanes for rows, the plan spreads one row over them.
    if (problem.kind == Transform::forward || problem.kind == Transform::inverse) {
      buffer_size_ = 2 * (problem.length + complex_.emplace(problem.length, kLanes == 1).bufsize());
    } else {
      buffer_size_ = problem.length + real_.emplace(problem.length, kLanes == 1).bufsize();
    }
    buffer_size_ += kBufferAlignment / sizeof(V);  // So that no two pieces share a cache line.
    const int64_t groups = (problem.rows + kLanes - 1) / kLanes;
    const ItemCost group_cost(problem.length *
                              std::bit_width(static_cast<uint64_t>(problem.length)));
    rows_per_piece_ =
        kLanes * std::max(items_per_piece(group_cost), (groups + kMostPieces - 1) / kMostPieces);
    pieces_ = (problem.rows + rows_per_piece_ - 1) / rows_per_piece_;
  }

  int64_t workspace_bytes() const override { return pieces_ * buffer_size_ * int64_t{sizeof(V)}; }

  void apply(const Array& x, Array& result, void* workspace) const override {
    const auto rows_of = [&](const Array& array, int64_t first, int64_t count) {
      const auto width = static_cast<int64_t>(array.bytes() / sizeof(T)) / problem_.rows;
      return Rows{static_cast<T*>(const_cast<void*>(array.raw())) + first * width, width, count};
    };
    parallel_for(pieces_, ItemCost::max(), [&](int64_t piece) {
      V* const buffer = static_cast<V*>(workspace) + piece * buffer_size_;
      const int64_t end = std::min((piece + 1) * rows_per_piece_, problem_.rows);
      for (int64_t row = piece * rows_per_piece_; row < end; row += kLanes) {
        const int64_t count = std::min(kLanes, end - row);
        transform(rows_of(x, row, count), rows_of(result, row, count), buffer);
      }
    });
  }

 private:
  using Rows = RowGroup<T, V>;
  static constexpr int64_t kLanes = Rows::kLanes;
  static constexpr int64_t kMostPieces = 64;

  /// Reads the numbers in [from, to) of the rows, which are zeros past their end.
  static void load_padded(const Rows& rows, int64_t from, int64_t to, V* values) {
    const int64_t end = std::clamp(rows.width, from, to);
    rows.load(from, end, values);
    std::fill(values + (end - from), values + (to - from), V(0));
  }

  // A real plan's spectrum lacks the imaginary parts that are always zero: the first, and for an
  // even length the last.
  void transform(const Rows& input, const Rows& output, V* values) const {
    const int64_t n = problem_.length;
    const bool is_forward =
        problem_.kind == Transform::forward || problem_.kind == Transform::from_real;
    const T scale = is_forward ? 1 : T(1) / static_cast<T>(n);
    if (complex_) {
      load_padded(input, 0, 2 * n, values);
      auto* const pairs = reinterpret_cast<Cmplx<V>*>(values);
      output.store(&complex_->exec(pairs, pairs + n, scale, is_forward)->r, 0, 2 * n);
    } else if (is_forward) {
      load_padded(input, 0, n, values);
      const V* const spectrum = real_->exec(values, values + n, scale, true);
      const V zero = 0;
      output.store(&zero, output.width - 1, output.width);
      output.store(&zero, 1, 2);
      output.store(spectrum, 0, 1);
      output.store(spectrum + 1, 2, n + 1);
    } else {
      load_padded(input, 0, 1, values);
      load_padded(input, 2, n + 1, values + 1);
      output.store(real_->exec(values, values + n, scale, false), 0, n);
    }
  }

  Problem problem_;
  std::optional<ducc0::detail_fft::pocketfft_c<T>> complex_;
  std::optional<ducc0::detail_fft::pocketfft_r<T>> real_;
  int64_t buffer_size_ = 0;
  int64_t rows_per_piece_ = 0;
  int64_t pieces_ = 0;
};

template <class T>
std::shared_ptr<const FourierTransform> make_transform(const Problem& problem) {
  using Vector = ducc0::native_simd<T>;
  // Long rows would leave the cache together.
  constexpr int64_t kLongestInLanes = 8192;
  if (problem.rows < int64_t{Vector::size()} || problem.length > kLongestInLanes)
    return std::make_shared<RowTransform<T, T>>(problem);
  return std::make_shared<RowTransform<T, Vector>>(problem);
}

}  // namespace

std::shared_ptr<const FourierTransform> FourierTransform::make(const Problem& problem) {
  constexpr int64_t kLongest = int64_t{1} << 28;
  require(problem.length <= kLongest, "a Fourier transform needs 1 to {} points, got {}", kLongest,
          problem.length);
  require_room(problem.length, 8 * size_of(problem.precision));
  return problem.precision == DType::float64 ? make_transform<double>(problem)
                                             : make_transform<float>(problem);
}

}  // namespace rillet::numerics
