// Triangular solves and LU factors, by halves, so that nearly all of the work is in large products.
#pragma once

#include <span>

#include "numerics/eigen_arrays.h"

namespace rillet::numerics {

template <class T>
using Block = Eigen::Ref<Matrix<T>>;

/// Replaces x by the solution of `triangle` y = x. `kMode` is `Eigen::Lower`, `UnitLower` or
/// `Upper`.
template <class T, unsigned kMode>
void solve_in_place(Block<T> triangle, Block<T> x);

/// Replaces a matrix that is not wide by its two factors. Row i was swapped with row `swaps[i]`, in
/// that order. A pivot may be zero.
template <class T>
void factorize_in_place(Block<T> a, std::span<Eigen::Index> swaps);

template <class T>
void swap_rows(Block<T> a, std::span<const Eigen::Index> swaps) {
  for (Eigen::Index column = 0; column < a.cols(); ++column) {
    for (Eigen::Index i = 0; i < std::ssize(swaps); ++i)
      std::swap(a(i, column), a(swaps[i], column));
  }
}

}  // namespace rillet::numerics
