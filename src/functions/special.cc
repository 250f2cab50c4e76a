#include "rillet/special.h"

namespace rillet {

Tensor lgamma(const Operand& x) { return call("Lgamma", {x}); }
Tensor digamma(const Operand& x) { return call("Digamma", {x}); }
Tensor polygamma(const Operand& order, const Operand& x) { return call("Polygamma", {order, x}); }
Tensor zeta(const Operand& x, const Operand& q) { return call("Zeta", {x, q}); }
Tensor igamma(const Operand& a, const Operand& x) { return call("Igamma", {a, x}); }
Tensor igammac(const Operand& a, const Operand& x) { return call("Igammac", {a, x}); }
Tensor betainc(const Operand& a, const Operand& b, const Operand& x) {
  return call("Betainc", {a, b, x});
}
Tensor erfinv(const Operand& x) { return call("Erfinv", {x}); }
Tensor ndtri(const Operand& p) { return call("Ndtri", {p}); }
Tensor bessel_j0(const Operand& x) { return call("BesselJ0", {x}); }
Tensor bessel_j1(const Operand& x) { return call("BesselJ1", {x}); }
Tensor bessel_y0(const Operand& x) { return call("BesselY0", {x}); }
Tensor bessel_y1(const Operand& x) { return call("BesselY1", {x}); }
Tensor bessel_i0(const Operand& x) { return call("BesselI0", {x}); }
Tensor bessel_i1(const Operand& x) { return call("BesselI1", {x}); }
Tensor bessel_k0(const Operand& x) { return call("BesselK0", {x}); }
Tensor bessel_k1(const Operand& x) { return call("BesselK1", {x}); }
Tensor bessel_i0e(const Operand& x) { return call("BesselI0e", {x}); }
Tensor bessel_i1e(const Operand& x) { return call("BesselI1e", {x}); }
Tensor bessel_k0e(const Operand& x) { return call("BesselK0e", {x}); }
Tensor bessel_k1e(const Operand& x) { return call("BesselK1e", {x}); }

}  // namespace rillet
