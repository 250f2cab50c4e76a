// Between arrays and Eigen's matrices. Eigen is slow to compile, so only this folder includes it.
#pragma once

#include <Eigen/Core>

#include "core/dispatch.h"
#include "numerics/matrices.h"

namespace rillet::numerics {

inline constexpr TypeList<double, std::complex<double>> kMatrixTypes;

template <class T>
using Matrix = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic>;

/// In blocks, since the columns of a large matrix would evict each other from the cache.
template <class From, class To>
void copy_transposed(const From& from, To&& to) {
  constexpr Eigen::Index kBlock = 8;
  for (Eigen::Index first = 0; first < from.cols(); first += kBlock) {
    const Eigen::Index last = std::min(first + kBlock, from.cols());
    for (Eigen::Index row = 0; row < from.rows(); ++row) {
      for (Eigen::Index column = first; column < last; ++column)
        to(column, row) = from(row, column);
    }
  }
}

template <class T>
Matrix<T> read_matrix(const Array& x) {
  Matrix<T> matrix(x.shape()[0], x.shape()[1]);
  // Eigen is column-major, so it sees the transpose.
  copy_transposed(Eigen::Map<const Matrix<T>>(x.data<T>().data(), matrix.cols(), matrix.rows()),
                  matrix);
  return matrix;
}

/// Also for a column, if `result` is a vector.
template <class T>
void write_matrix(const Matrix<T>& matrix, Array& result) {
  copy_transposed(
      matrix, Eigen::Map<Matrix<T>>(result.mutable_data<T>().data(), matrix.cols(), matrix.rows()));
}

}  // namespace rillet::numerics
