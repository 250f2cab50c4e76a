// Stands in for the numerical parts that a build leaves out: see cmake/optional_parts.cmake.
#include "numerics/fourier.h"
#include "numerics/matrices.h"

// NOLINTBEGIN(readability-named-parameter)
namespace rillet::numerics {

#ifdef RILLET_WITHOUT_FFT
std::shared_ptr<const FourierTransform> FourierTransform::make(const Problem&) {
  fail_for_left_out("Fourier transforms", "RILLET_WITH_FFT");
}
#endif

#ifdef RILLET_WITHOUT_DECOMPOSITIONS
[[noreturn]] static void no_decompositions() {
  fail_for_left_out("decompositions of matrices", "RILLET_WITH_DECOMPOSITIONS");
}
void cholesky(Operands, Results) { no_decompositions(); }
void lu(Operands, Results) { no_decompositions(); }
void solve(Operands, Results) { no_decompositions(); }
void solve_lower(Operands, Results) { no_decompositions(); }
void solve_upper(Operands, Results) { no_decompositions(); }
void log_determinant(Operands, Results) { no_decompositions(); }
void qr(Operands, Results) { no_decompositions(); }
void svd(Operands, Results) { no_decompositions(); }
void self_adjoint_eigen(Operands, Results) { no_decompositions(); }
void eigen(Operands, Results) { no_decompositions(); }
#endif

}  // namespace rillet::numerics
// NOLINTEND(readability-named-parameter)
