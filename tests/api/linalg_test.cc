#include "rillet/linalg.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>

#include "ops/op_samples.h"
#include "rillet/array.h"
#include "rillet/error.h"
#include "rillet/fills.h"
#include "rillet/gradients.h"
#include "rillet/math.h"
#include "rillet/reductions.h"

namespace rillet::linalg {
namespace {

constexpr double kTolerance = 1e-10;

double distance(const Tensor& a, const Tensor& b) { return max(abs(a - b)).item<double>(); }

class Linalg : public ::testing::TestWithParam<DType> {
 protected:
  static Tensor any(const Shape& shape) { return testing::sample(shape, -1, 1, GetParam()); }
  static Tensor identity(int size) { return eye(size, GetParam()); }
  static Tensor diagonal(const Tensor& values) { return matrix_diag(cast(values, GetParam())); }
  static Tensor positive_definite(const Tensor& root) {
    return matmul(root, adjoint(root)) + identity(3);
  }
};

TEST_P(Linalg, SolvesEquations) {
  const Tensor a = positive_definite(any({2, 3, 3}));
  const Tensor b = any({2, 3, 2});
  EXPECT_LT(distance(matmul(a, solve(a, b)), b), kTolerance);
  EXPECT_LT(distance(matmul(a, inv(a)), identity(3)), kTolerance);
  EXPECT_LT(distance(cholesky_solve(cholesky(a), b), solve(a, b)), kTolerance);
  EXPECT_THROW(inv(ones({2, 2}, GetParam())), Error);
  EXPECT_THROW(solve(a, any({2, 2, 2})), Error);
}

TEST_P(Linalg, FindsTheShortestLeastSquaresSolution) {
  const Tensor b = any({3, 1});
  const Tensor tall = any({3, 2});
  EXPECT_LT(distance(matmul(adjoint(tall), matmul(tall, lstsq(tall, b))), matmul(adjoint(tall), b)),
            kTolerance);
  const Tensor rank_one = ones({3, 2}, GetParam());
  EXPECT_LT(distance(lstsq(rank_one, b, {.fast = false}), mean(b) / 2), kTolerance);
  EXPECT_THROW(lstsq(zeros({3, 2}, GetParam()), b), Error);
}

TEST_P(Linalg, FactorsRebuildTheMatrix) {
  for (const Shape& shape : {Shape{2, 4, 3}, Shape{3, 5}}) {
    const Tensor a = any(shape);
    const auto [q, r] = qr(a, {.full_matrices = true});
    EXPECT_LT(distance(matmul(q, r), a), kTolerance);
    const auto [u, s, v] = svd(a);
    EXPECT_LT(distance(matmul(matmul(u, diagonal(s)), adjoint(v)), a), kTolerance);
    EXPECT_LT(distance(svdvals(a), s), kTolerance);
  }
  const Tensor a = any({4, 4});
  const auto [factors, permutation] = lu(a);
  const Tensor u = matrix_band_part(factors, 0, -1);
  EXPECT_LT(distance(matmul(factors - u + identity(4), u), gather(a, permutation)), kTolerance);
}

// Large enough to be halved, and to fill several blocks of a product.
TEST_P(Linalg, SolvesLargeSystems) {
  for (const int size : {12, 37, 290}) {
    const Tensor a = any({size, size}) + 3 * reverse(identity(size), {0});
    const Tensor b = any({size, 5});
    EXPECT_LT(distance(matmul(a, solve(a, b)), b), 1e-8);
    const auto [factors, permutation] = lu(a);
    const Tensor u = matrix_band_part(factors, 0, -1);
    EXPECT_LT(distance(matmul(factors - u + identity(size), u), gather(a, permutation)), 1e-8);
    for (const bool lower : {false, true}) {
      const Tensor full = a / size + identity(size);
      const Tensor triangle = matrix_band_part(full, lower ? -1 : 0, lower ? 0 : -1);
      EXPECT_LT(distance(matmul(triangle, triangular_solve(full, b, {.lower = lower})), b), 1e-8);
    }
  }
}

TEST_P(Linalg, FindsTheSingularValuesOfLargeMatricesOfAnyRank) {
  const Tensor low_rank = matmul(any({40, 3}), any({3, 33}));
  const Tensor shift = matrix_band_part(ones({20, 20}, GetParam()), 0, 1) - identity(20);
  for (const Tensor& a : {any({50, 50}), any({17, 60}), low_rank, shift, identity(16),
                          zeros({18, 16}, GetParam()), ones({25, 25}, GetParam())}) {
    const auto [u, s, v] = svd(a);
    const auto rank = static_cast<int>(s.shape()[0]);
    EXPECT_LT(distance(matmul(matmul(u, diagonal(s)), adjoint(v)), a), kTolerance);
    EXPECT_LT(distance(matmul(adjoint(u), u), identity(rank)), kTolerance);
    EXPECT_LT(distance(matmul(adjoint(v), v), identity(rank)), kTolerance);
    EXPECT_LT(distance(svdvals(a * 1e200) / 1e200, s), kTolerance);
    const std::vector<double> values = s.to_vector<double>();
    EXPECT_TRUE(std::is_sorted(values.rbegin(), values.rend()) && values.back() >= 0);
  }
}

TEST_P(Linalg, FindsEigenvectors) {
  const Tensor a = positive_definite(any({3, 3}));
  const auto [values, vectors] = eigh(a);
  EXPECT_LT(distance(matmul(a, vectors), matmul(vectors, diagonal(values))), kTolerance);
  EXPECT_LT(distance(sum(eigvalsh(a)), real(trace(a))), kTolerance);
  EXPECT_LT(distance(sum(log(values)), slogdet(a).log_abs), kTolerance);

  const Tensor b = cast(any({3, 3}), DType::complex128);
  const Eigensystem general = eig(b);
  EXPECT_LT(distance(matmul(b, general.vectors), general.vectors * general.values), kTolerance);
  EXPECT_LT(distance(prod(eigvals(b)), det(b)), kTolerance);
}

// Losses that do not depend on the conventions which finite differences of the bare ops trip over.
TEST_P(Linalg, GradientsOfRebuiltMatricesAreThoseOfTheMatrix) {
  const Tensor root = any({3, 3});
  const Tensor weights = any({3, 3});
  const auto expect_transparent = [&](const std::function<Tensor(const Tensor&)>& rebuild) {
    const auto loss = [&](const Tensor& m) { return real(m * weights); };
    const auto through = grad([&](const Tensor& x) { return loss(rebuild(positive_definite(x))); });
    const auto direct = grad([&](const Tensor& x) { return loss(positive_definite(x)); });
    EXPECT_LT(distance(through(root), direct(root)), 1e-8);
  };
  expect_transparent([](const Tensor& a) { return matmul(cholesky(a), adjoint(cholesky(a))); });
  expect_transparent([](const Tensor& a) {
    const auto [u, s, v] = svd(a);
    return matmul(matmul(u, diagonal(s)), adjoint(v));
  });
  expect_transparent([](const Tensor& a) {
    const auto [values, vectors] = eigh(a);
    return matmul(matmul(vectors, diagonal(values)), adjoint(vectors));
  });
  expect_transparent([](const Tensor& a) {
    const auto [values, vectors] = eig(a);
    return cast(matmul(vectors * values, inv(vectors)), a.dtype());
  });
}

TEST_P(Linalg, HandlesDegenerateMatrices) {
  EXPECT_LT(distance(det(zeros({0, 0}, GetParam())), ones({}, GetParam())), kTolerance);
  EXPECT_EQ(slogdet(ones({2, 2}, GetParam())).log_abs.item<double>(), -INFINITY);
  EXPECT_TRUE(std::isnan(real(sum(cholesky(-identity(2)))).item<double>()));
  EXPECT_LT(distance(qr(zeros({2, 0}, GetParam()), {.full_matrices = true}).q, identity(2)),
            kTolerance);
}

INSTANTIATE_TEST_SUITE_P(RealAndComplex, Linalg,
                         ::testing::Values(DType::float64, DType::complex128));

}  // namespace
}  // namespace rillet::linalg
