#include "numerics/triangles.h"

#include <array>

#include "backends/cpu/sizes.h"
#include "backends/cpu/vector/gemm.h"

namespace rillet::numerics {
namespace {

using Complex = std::complex<double>;
using Eigen::Index;

// Below this size, halving costs more than it saves.
constexpr Index kSmallestHalved = 12;

Index first_half(Index size) { return cpu::round_up(size / 2, 4); }

/// c -= a b.
void subtract_product(Block<Complex> c, Block<Complex> a, Block<Complex> b) {
  c.noalias() -= a * b;
}

/// The same with the back end's kernel, since Eigen's is built for the oldest processors. The
/// kernel is row-major, so it computes the transpose.
void subtract_product(Block<double> c, Block<double> a, Block<double> b) {
  constexpr int64_t kSize = sizeof(double);
  constexpr Index kBlock = 128;
  const cpu::GemmFunctions gemm = cpu::find_gemm_functions(DType::float64);
  const auto offsets = [](Index count, Index stride) {
    Ints all(count);
    for (Index i = 0; i < count; ++i) all[i] = i * stride * kSize;
    return all;
  };
  const auto bytes = [](double& element) { return reinterpret_cast<std::byte*>(&element); };
  const Ints dense = offsets(kBlock, 1);
  const Ints a_columns = offsets(std::min(kBlock, a.cols()), a.outerStride());
  const Ints b_columns = offsets(b.cols(), b.outerStride());
  Eigen::VectorXd panels(kBlock * std::min(kBlock, a.cols()));
  for (Index k = 0; k < a.cols(); k += kBlock) {
    const int64_t depth = std::min(kBlock, a.cols() - k);
    const int64_t panel_bytes = depth * gemm.panel_width * kSize;
    for (Index row = 0; row < a.rows(); row += kBlock) {
      const int64_t rows = std::min(kBlock, a.rows() - row);
      gemm.pack({{bytes(a(row, k)), dense.data(), a_columns.data()},
                 rows,
                 depth,
                 gemm.panel_width,
                 bytes(panels[0]),
                 panel_bytes});
      panels.head(depth * cpu::round_up(rows, gemm.panel_width)) *= -1;
      gemm.multiply({.rows = b.cols(),
                     .columns = rows,
                     .depth = depth,
                     .a = {bytes(b(k, 0)), b_columns.data(), dense.data()},
                     .b = bytes(panels[0]),
                     .b_row_stride = gemm.panel_width * kSize,
                     .b_panel_stride = panel_bytes,
                     .c = bytes(c(row, 0)),
                     .c_row_stride = c.outerStride() * kSize,
                     .accumulates = true});
    }
  }
}

// A row of x at a time, so that the columns do not wait for each other.
template <class T, unsigned kMode>
void substitute(Block<T> triangle, Block<T> x) {
  const Index size = triangle.rows();
  for (Index step = 0; step < size; ++step) {
    const Index i = kMode == Eigen::Upper ? size - 1 - step : step;
    const Index first = kMode == Eigen::Upper ? i + 1 : 0;
    for (Index column = 0; column < x.cols(); ++column) {
      T rest = x(i, column);
      for (Index k = first; k < first + step; ++k) rest -= triangle(i, k) * x(k, column);
      x(i, column) = kMode == Eigen::UnitLower ? rest : rest / triangle(i, i);
    }
  }
}

template <class T>
void eliminate(Block<T> a, std::span<Index> swaps) {
  for (Index k = 0; k < a.cols(); ++k) {
    const Index below = a.rows() - k - 1;
    const double largest = a.col(k).tail(below + 1).cwiseAbs().maxCoeff(&swaps[k]);
    swaps[k] += k;
    a.row(k).swap(a.row(swaps[k]));
    if (largest != 0) a.col(k).tail(below) /= a(k, k);
    for (Index j = k + 1; j < a.cols(); ++j) a.col(j).tail(below) -= a(k, j) * a.col(k).tail(below);
  }
}

}  // namespace

template <class T, unsigned kMode>
void solve_in_place(Block<T> triangle, Block<T> x) {
  if (triangle.rows() < kSmallestHalved || x.cols() == 0) return substitute<T, kMode>(triangle, x);
  const Index top = first_half(triangle.rows());
  // The start and the size of each half, in the order in which they are solved.
  std::array<std::pair<Index, Index>, 2> halves = {{{0, top}, {top, triangle.rows() - top}}};
  if (kMode == Eigen::Upper) std::swap(halves[0], halves[1]);
  const auto [i, m] = halves[0];
  const auto [j, n] = halves[1];
  solve_in_place<T, kMode>(triangle.block(i, i, m, m), x.middleRows(i, m));
  subtract_product(Block<T>(x.middleRows(j, n)), triangle.block(j, i, n, m), x.middleRows(i, m));
  solve_in_place<T, kMode>(triangle.block(j, j, n, n), x.middleRows(j, n));
}

template <class T>
void factorize_in_place(Block<T> a, std::span<Index> swaps) {
  if (a.cols() < kSmallestHalved) return eliminate<T>(a, swaps);
  const Index left = first_half(a.cols());
  const Index right = a.cols() - left;
  const Index below = a.rows() - left;
  factorize_in_place<T>(a.leftCols(left), swaps.first(left));
  swap_rows<T>(a.rightCols(right), swaps.first(left));
  solve_in_place<T, Eigen::UnitLower>(a.topLeftCorner(left, left), a.topRightCorner(left, right));
  subtract_product(Block<T>(a.bottomRightCorner(below, right)), a.bottomLeftCorner(below, left),
                   a.topRightCorner(left, right));
  factorize_in_place<T>(a.bottomRightCorner(below, right), swaps.subspan(left));
  swap_rows<T>(a.bottomLeftCorner(below, left), swaps.subspan(left));
  for (Index& row : swaps.subspan(left)) row += left;
}

template void solve_in_place<double, Eigen::Lower>(Block<double>, Block<double>);
template void solve_in_place<double, Eigen::UnitLower>(Block<double>, Block<double>);
template void solve_in_place<double, Eigen::Upper>(Block<double>, Block<double>);
template void solve_in_place<Complex, Eigen::Lower>(Block<Complex>, Block<Complex>);
template void solve_in_place<Complex, Eigen::UnitLower>(Block<Complex>, Block<Complex>);
template void solve_in_place<Complex, Eigen::Upper>(Block<Complex>, Block<Complex>);
template void factorize_in_place<double>(Block<double>, std::span<Index>);
template void factorize_in_place<Complex>(Block<Complex>, std::span<Index>);

}  // namespace rillet::numerics
