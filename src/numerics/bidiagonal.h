#pragma once

#include "numerics/eigen_arrays.h"

namespace rillet::numerics {

/// Makes an upper bidiagonal matrix diagonal, by the shifted QR steps of Golub and Kahan, and
/// applies the same rotations to the columns of `u` and `v`, which may have no rows. The singular
/// values end in `diagonal`, in descending order.
void diagonalize(Eigen::VectorXd& diagonal, Eigen::VectorXd above, Matrix<double>& u,
                 Matrix<double>& v);

}  // namespace rillet::numerics
