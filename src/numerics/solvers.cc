// Triangular factors, and what follows from them.
#include <Eigen/Cholesky>
#include <Eigen/LU>
#include <cmath>

#include "numerics/eigen_arrays.h"

namespace rillet::numerics {
namespace {

template <class T>
Eigen::PartialPivLU<Matrix<T>> invertible_factors(const Array& a) {
  Eigen::PartialPivLU<Matrix<T>> factors(read_matrix<T>(a));
  for (const T pivot : factors.matrixLU().diagonal()) {
    require(std::abs(pivot) > 0, "the matrix is not invertible");
  }
  return factors;
}

template <Eigen::UpLoType kTriangle>
void solve_triangular(Operands operands, Results results) {
  dispatch(kMatrixTypes, operands[0].dtype(), [&]<class T>() {
    const Matrix<T> a = read_matrix<T>(operands[0]);
    Matrix<T> x = read_matrix<T>(operands[1]);
    if (x.size() > 0) a.template triangularView<kTriangle>().solveInPlace(x);
    write_matrix(x, results[0]);
  });
}

}  // namespace

void cholesky(Operands operands, Results results) {
  dispatch(kMatrixTypes, operands[0].dtype(), [&]<class T>() {
    const Eigen::LLT<Matrix<T>> factor(read_matrix<T>(operands[0]));
    Matrix<T> lower = factor.matrixL();
    if (factor.info() != Eigen::Success) lower.template triangularView<Eigen::Lower>().fill(NAN);
    write_matrix(lower, results[0]);
  });
}

void lu(Operands operands, Results results) {
  dispatch(kMatrixTypes, operands[0].dtype(), [&]<class T>() {
    const auto factors = invertible_factors<T>(operands[0]);
    write_matrix(factors.matrixLU(), results[0]);
    const std::span<int32_t> rows = results[1].mutable_data<int32_t>();
    for (int32_t row = 0; row < std::ssize(rows); ++row)
      rows[factors.permutationP().indices()[row]] = row;
  });
}

void solve(Operands operands, Results results) {
  if (results[0].size() == 0) return;
  dispatch(kMatrixTypes, operands[0].dtype(), [&]<class T>() {
    write_matrix<T>(invertible_factors<T>(operands[0]).solve(read_matrix<T>(operands[1])),
                    results[0]);
  });
}

void solve_lower(Operands operands, Results results) {
  solve_triangular<Eigen::Lower>(operands, results);
}

void solve_upper(Operands operands, Results results) {
  solve_triangular<Eigen::Upper>(operands, results);
}

void log_determinant(Operands operands, Results results) {
  dispatch(kMatrixTypes, operands[0].dtype(), [&]<class T>() {
    const Eigen::PartialPivLU<Matrix<T>> factors(read_matrix<T>(operands[0]));
    T sign = static_cast<double>(factors.permutationP().determinant());
    double logarithm = 0;
    for (const T pivot : factors.matrixLU().diagonal()) {
      sign *= pivot == T{0} ? pivot : pivot / std::abs(pivot);
      logarithm += std::log(std::abs(pivot));
    }
    results[0].mutable_data<T>()[0] = sign;
    results[1].mutable_data<T>()[0] = logarithm;
  });
}

}  // namespace rillet::numerics
