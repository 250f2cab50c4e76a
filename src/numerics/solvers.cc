// Triangular factors, and what follows from them.
#include <Eigen/Cholesky>
#include <cmath>
#include <numeric>
#include <vector>

#include "numerics/triangles.h"

namespace rillet::numerics {
namespace {

template <class T>
struct Factors {
  explicit Factors(const Array& a) : lu(read_matrix<T>(a)), swaps(lu.rows()) {
    factorize_in_place<T>(lu, swaps);
  }

  void require_invertible() const {
    for (const T pivot : lu.diagonal())
      require(std::abs(pivot) > 0, "the matrix is not invertible");
  }

  Matrix<T> lu;
  std::vector<Eigen::Index> swaps;
};

template <unsigned kMode>
void solve_triangular(Operands operands, Results results) {
  dispatch(kMatrixTypes, operands[0].dtype(), [&]<class T>() {
    Matrix<T> a = read_matrix<T>(operands[0]);
    Matrix<T> x = read_matrix<T>(operands[1]);
    solve_in_place<T, kMode>(a, x);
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
    const Factors<T> factors(operands[0]);
    factors.require_invertible();
    write_matrix(factors.lu, results[0]);
    const std::span<int32_t> rows = results[1].mutable_data<int32_t>();
    std::iota(rows.begin(), rows.end(), 0);
    for (size_t i = 0; i < rows.size(); ++i) std::swap(rows[i], rows[factors.swaps[i]]);
  });
}

void solve(Operands operands, Results results) {
  if (results[0].size() == 0) return;
  dispatch(kMatrixTypes, operands[0].dtype(), [&]<class T>() {
    Factors<T> factors(operands[0]);
    factors.require_invertible();
    Matrix<T> x = read_matrix<T>(operands[1]);
    swap_rows<T>(x, factors.swaps);
    solve_in_place<T, Eigen::UnitLower>(factors.lu, x);
    solve_in_place<T, Eigen::Upper>(factors.lu, x);
    write_matrix(x, results[0]);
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
    const Factors<T> factors(operands[0]);
    T sign = 1;
    double logarithm = 0;
    for (Eigen::Index i = 0; i < factors.lu.rows(); ++i) {
      const T pivot = factors.lu(i, i);
      if (factors.swaps[i] != i) sign = -sign;
      sign *= pivot == T{0} ? pivot : pivot / std::abs(pivot);
      logarithm += std::log(std::abs(pivot));
    }
    results[0].mutable_data<T>()[0] = sign;
    results[1].mutable_data<T>()[0] = logarithm;
  });
}

}  // namespace rillet::numerics
