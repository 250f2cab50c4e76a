// Between arrays and Eigen's matrices. Eigen is slow to compile, so only this folder includes it.
#pragma once

#include <Eigen/Core>

#include "core/dispatch.h"
#include "numerics/matrices.h"

namespace rillet::numerics {

inline constexpr TypeList<double, std::complex<double>> kMatrixTypes;

template <class T>
using Matrix = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic>;

template <class T>
Matrix<T> read_matrix(const Array& x) {
  // Eigen is column-major, so it sees the transpose.
  return Eigen::Map<const Matrix<T>>(x.data<T>().data(), x.shape()[1], x.shape()[0]).transpose();
}

/// Also for a column, if `result` is a vector.
template <class T>
void write_matrix(const Matrix<T>& matrix, Array& result) {
  Eigen::Map<Matrix<T>>(result.mutable_data<T>().data(), matrix.cols(), matrix.rows()) =
      matrix.transpose();
}

}  // namespace rillet::numerics
