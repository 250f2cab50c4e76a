// Orthogonal factors, singular values and eigenvalues.
#include <Eigen/Eigenvalues>
#include <Eigen/QR>
#include <Eigen/SVD>
#include <cmath>

#include "numerics/bidiagonal.h"
#include "numerics/eigen_arrays.h"

namespace rillet::numerics {
namespace {

using Complex = std::complex<double>;

/// The first `columns` columns of q.
template <class T>
Matrix<T> q_columns(const Eigen::HouseholderQR<Matrix<T>>& factors, Eigen::Index columns) {
  Matrix<T> q = Matrix<T>::Identity(factors.rows(), columns);
  q.applyOnTheLeft(factors.householderQ());
  return q;
}

template <class T>
Matrix<T> r_rows(const Eigen::HouseholderQR<Matrix<T>>& factors, Eigen::Index rows) {
  return factors.matrixQR().topRows(rows).template triangularView<Eigen::Upper>();
}

/// Jacobi rotations need a square matrix, which QR makes of a tall one. Eigen could do that itself,
/// but with another QR that doubles the time this file takes to compile.
template <class T>
void jacobi_svd(const Matrix<T>& a, Array& values, Array* u, Array* v) {
  const Eigen::Index n = a.cols();
  const Eigen::HouseholderQR<Matrix<T>> factors(a);
  const Eigen::JacobiSVD<Matrix<T>, Eigen::NoQRPreconditioner> square(
      r_rows(factors, n), u == nullptr ? 0 : Eigen::ComputeFullU | Eigen::ComputeFullV);
  write_matrix<double>(square.singularValues(), values);
  if (u == nullptr) return;
  Matrix<T> left = Matrix<T>::Identity(a.rows(), u->shape()[1]);
  left.topLeftCorner(n, n) = square.matrixU();
  left.applyOnTheLeft(factors.householderQ());
  write_matrix(left, *u);
  write_matrix(square.matrixV(), *v);
}

/// Eigen's own method for large matrices can read outside them, and give wrong results, in 3.4.
template <class T>
void bidiagonal_svd(const Matrix<T>& a, Array& values, Array* u, Array* v) {
  const Eigen::Index n = a.cols();
  const double scale = std::max(a.cwiseAbs().maxCoeff(), std::numeric_limits<double>::min());
  Eigen::internal::UpperBidiagonalization<Matrix<T>> factors(a / scale);
  auto band = factors.bidiagonal();
  Eigen::VectorXd diagonal = band.diagonal();
  Matrix<double> left = Matrix<double>::Identity(u == nullptr ? 0 : n, n);
  Matrix<double> right = left;
  diagonalize(diagonal, band.template diagonal<1>(), left, right);
  write_matrix<double>(diagonal * scale, values);
  if (u == nullptr) return;
  Matrix<T> vectors = Matrix<T>::Identity(a.rows(), u->shape()[1]);
  vectors.topLeftCorner(n, n) = left.cast<T>();
  vectors.applyOnTheLeft(factors.householderU());
  write_matrix(vectors, *u);
  vectors = right.cast<T>();
  vectors.applyOnTheLeft(factors.householderV());
  write_matrix(vectors, *v);
}

void fill_with_nan(Results results) {
  for (Array& result : results) {
    dispatch(kMatrixTypes, result.dtype(), [&]<class T>() {
      std::fill_n(result.mutable_data<T>().begin(), result.size(), T(NAN));
    });
  }
}

}  // namespace

void qr(Operands operands, Results results) {
  dispatch(kMatrixTypes, operands[0].dtype(), [&]<class T>() {
    const Eigen::HouseholderQR<Matrix<T>> factors(read_matrix<T>(operands[0]));
    write_matrix(q_columns(factors, results[0].shape()[1]), results[0]);
    write_matrix(r_rows(factors, results[1].shape()[0]), results[1]);
  });
}

void svd(Operands operands, Results results) {
  dispatch(kMatrixTypes, operands[0].dtype(), [&]<class T>() {
    Matrix<T> a = read_matrix<T>(operands[0]);
    if (!std::isfinite(a.cwiseAbs().sum())) return fill_with_nan(results);
    Array* u = results.size() > 1 ? &results[1] : nullptr;
    Array* v = results.size() > 1 ? &results[2] : nullptr;
    if (a.rows() < a.cols()) {
      a = Matrix<T>(a.adjoint());
      std::swap(u, v);
    }
    // TensorFlow changes its method here too, so the vectors of smaller matrices have its signs.
    constexpr Eigen::Index kLargestForJacobi = 15;
    (a.cols() <= kLargestForJacobi ? jacobi_svd<T> : bidiagonal_svd<T>)(a, results[0], u, v);
  });
}

void self_adjoint_eigen(Operands operands, Results results) {
  dispatch(kMatrixTypes, operands[0].dtype(), [&]<class T>() {
    const Eigen::SelfAdjointEigenSolver<Matrix<T>> solver(
        read_matrix<T>(operands[0]),
        results.size() > 1 ? Eigen::ComputeEigenvectors : Eigen::EigenvaluesOnly);
    require(solver.info() == Eigen::Success, "the eigenvalues did not converge");
    write_matrix<double>(solver.eigenvalues(), results[0]);
    if (results.size() > 1) write_matrix(solver.eigenvectors(), results[1]);
  });
}

// Eigen 3.4 reads before the matrix if the first two rows are slow to converge. So they are given a
// row and a column of zeros to follow, whose eigenvalue stays first as long as nothing overflows.
void eigen(Operands operands, Results results) {
  const Eigen::Index n = operands[0].shape()[0];
  Matrix<Complex> padded = Matrix<Complex>::Zero(n + 1, n + 1);
  padded.bottomRightCorner(n, n) = read_matrix<Complex>(operands[0]);
  require(std::isfinite(padded.squaredNorm()), "the matrix's norm is not finite");
  const Eigen::ComplexEigenSolver<Matrix<Complex>> solver(padded, results.size() > 1);
  require(solver.info() == Eigen::Success, "the eigenvalues did not converge");
  write_matrix<Complex>(solver.eigenvalues().tail(n), results[0]);
  if (results.size() == 1) return;
  write_matrix<Complex>(solver.eigenvectors().bottomRightCorner(n, n), results[1]);
}

}  // namespace rillet::numerics
