#include "rillet/custom_op.h"

#include "api/tensor_checks.h"
#include "rillet/rillet.h"

namespace rillet::testing {
namespace {

using Tensors = std::vector<Tensor>;

TEST(CustomOp, WorksEagerlyTracedAndUnderATape) {
  register_op(
      {.name = "TestScale",
       .signature = "x: T -> y: T where T: float",
       .attrs = {{"factor", 2.0}},
       .compute =
           [](const Tensors& x, const Attrs& attrs) {
             return Tensors{x[0] * attrs.find("factor")->as_float()};
           },
       .shapes = [](const std::vector<Shape>& shapes, const Attrs& /*attrs*/) { return shapes; },
       .gradient =
           [](const Operation& op, const Tensors& upstream) {
             return std::vector<Gradient>{call("TestScale", upstream, op.attrs())};
           }});
  const auto triple = [](const Tensor& x) { return call("TestScale", {x}, {{"factor", 3.0}}); };
  EXPECT_TENSOR(call("TestScale", {ones({2})}), "float32[2] [2. 2.]");
  EXPECT_TENSOR(run_in_graph(grad(triple), ones({2})), "float32[2] [3. 3.]");
  EXPECT_FAILS(triple(range(2)), "x must have one of the dtypes");
}

TEST(CustomOp, ItsFaultsNameIt) {
  const auto wrong_dtype = [](const Tensors& /*x*/, const Attrs& /*attrs*/) {
    return Tensors{constant(1)};
  };
  register_op(
      {.name = "TestFaulty", .signature = "x: float32 -> y: float32", .compute = wrong_dtype});
  EXPECT_FAILS(call("TestFaulty", {1}), "TestFaulty: output 0 must be float32[...], got int32[]");
  EXPECT_FAILS(register_op({.name = "MatMul", .signature = "->", .compute = wrong_dtype}),
               "registered already");
  EXPECT_FAILS(register_op({.name = "TestBad", .signature = "x", .compute = wrong_dtype}),
               "needs '->'");
  EXPECT_FAILS(load_plugin("missing.so"), "missing.so");
}

TEST(CustomOp, AMissingGradientIsAnErrorNotAZero) {
  register_op({.name = "TestOpaque",
               .signature = "x: T -> y: T",
               .compute = [](const Tensors& x, const Attrs& /*attrs*/) { return x; }});
  const auto opaque = [](const Tensor& x) { return call("TestOpaque", {x}) + x; };
  EXPECT_FAILS(grad(opaque)(1.0), "TestOpaque: the op has no gradient rule");
}

}  // namespace
}  // namespace rillet::testing
