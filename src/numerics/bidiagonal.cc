#include "numerics/bidiagonal.h"

#include <Eigen/Jacobi>
#include <cmath>
#include <limits>
#include <utility>

namespace rillet::numerics {
namespace {

using Eigen::Index;

/// The rotation that takes (a, b) to (length, 0).
struct Rotation {
  Rotation(double a, double b)
      : length(std::hypot(a, b)), c(length > 0 ? a / length : 1), s(length > 0 ? b / length : 0) {}

  void apply(double& a, double& b) const {
    const double first = c * a + s * b;
    b = c * b - s * a;
    a = first;
  }

  void apply_to_columns(Matrix<double>& matrix, Index first, Index second) const {
    if (matrix.rows() > 0) matrix.applyOnTheRight(first, second, Eigen::JacobiRotation(c, -s));
  }

  double length;
  double c;
  double s;
};

/// Its largest element is at most 1.
struct Bidiagonal {
  static constexpr double kNegligible = std::numeric_limits<double>::epsilon();

  void diagonalize() {
    constexpr int kMostStepsPerValue = 100;
    int steps = 0;
    for (Index last = d.size() - 1; last > 0;) {
      Index first = last;
      while (first > 0 && std::abs(e[first - 1]) > kNegligible) --first;
      if (first == last) {
        --last;
        steps = 0;
        continue;
      }
      Index zero = last - 1;
      while (zero >= first && std::abs(d[zero]) > kNegligible) --zero;
      if (zero >= first) {
        clear_row(zero, last);
        continue;
      }
      require(++steps <= kMostStepsPerValue, "the singular values did not converge");
      step(first, last);
    }
  }

  /// A zero on the diagonal would stop a step halfway, but lets the matrix split.
  void clear_row(Index row, Index last) {
    d[row] = 0;
    double bulge = std::exchange(e[row], 0);
    for (Index k = row + 1; k <= last; ++k) {
      const Rotation rotation(d[k], std::exchange(bulge, 0));
      d[k] = rotation.length;
      if (k < last) rotation.apply(e[k], bulge);
      rotation.apply_to_columns(u, k, row);
    }
  }

  /// Wilkinson's: of the last two rows of BᵀB, the eigenvalue nearer to the last element.
  double shift(Index first, Index last) const {
    const double higher = last - 1 > first ? e[last - 2] : 0;
    const double corner = d[last] * d[last] + e[last - 1] * e[last - 1];
    const double coupling = d[last - 1] * e[last - 1];
    const double gap = (d[last - 1] * d[last - 1] + higher * higher - corner) / 2;
    return corner - coupling * coupling / (gap + std::copysign(std::hypot(gap, coupling), gap));
  }

  /// Chases a bulge down the diagonal, with rotations from the right and the left in turn.
  void step(Index first, Index last) {
    double lead = d[first] * d[first] - shift(first, last);
    double bulge = d[first] * e[first];
    for (Index k = first; k < last; ++k) {
      const Rotation right(lead, std::exchange(bulge, 0));
      if (k > first) e[k - 1] = right.length;
      right.apply(d[k], e[k]);
      right.apply(bulge, d[k + 1]);
      right.apply_to_columns(v, k, k + 1);

      const Rotation left(d[k], std::exchange(bulge, 0));
      d[k] = left.length;
      left.apply(e[k], d[k + 1]);
      if (k + 1 < last) left.apply(bulge, e[k + 1]);
      left.apply_to_columns(u, k, k + 1);
      lead = e[k];
    }
  }

  void sort() {
    for (Index i = 0; i < d.size(); ++i) {
      Index largest = 0;
      d.tail(d.size() - i).cwiseAbs().maxCoeff(&largest);
      std::swap(d[i], d[i + largest]);
      u.col(i).swap(u.col(i + largest));
      v.col(i).swap(v.col(i + largest));
      if (d[i] < 0) u.col(i) *= -1;
      d[i] = std::abs(d[i]);
    }
  }

  Eigen::VectorXd& d;
  Eigen::VectorXd& e;
  Matrix<double>& u;
  Matrix<double>& v;
};

}  // namespace

void diagonalize(Eigen::VectorXd& diagonal, Eigen::VectorXd above, Matrix<double>& u,
                 Matrix<double>& v) {
  const double scale =
      std::max(diagonal.lpNorm<Eigen::Infinity>(), above.lpNorm<Eigen::Infinity>());
  if (scale == 0) return;
  diagonal /= scale;
  above /= scale;
  Bidiagonal matrix{diagonal, above, u, v};
  matrix.diagonalize();
  matrix.sort();
  diagonal *= scale;
}

}  // namespace rillet::numerics
