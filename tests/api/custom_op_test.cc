#include "rillet/custom_op.h"

#include "api/tensor_checks.h"
#include "core/allocations.h"
#include "rillet/rillet.h"

namespace rillet::testing {
namespace {

using Tensors = std::vector<Tensor>;

// The steps of a call, and whether a prepared one gives the same without allocating.
size_t steps_of(const std::function<Tensor(const Tensor&)>& body, const Tensor& x) {
  const auto compiled = function(body);
  PreparedCall prepared = prepare(compiled.untyped(), {{x.dtype(), x.shape()}});
  std::vector<float> output(x.shape().num_elements());
  const int64_t before = allocations();
  prepared({x.values<float>()}, {output});
  EXPECT_EQ(allocations(), before);
  EXPECT_EQ(output, compiled(x).to_vector<float>());
  const Profiler profiler;
  compiled(x);
  return profiler.profile().steps.size();
}

TEST(CustomOp, AnExpansionFusesAndGivesShapesAndGradients) {
  register_op({.name = "TestPolynomial",
               .signature = "x: T -> y: T",
               .attrs = {{"slope", 2.0}},
               .expand = [](const Tensors& x, const Attrs& attrs) {
                 return Tensors{x[0] * x[0] + x[0] * attrs.find("slope")->as_float()};
               }});
  const auto body = [](const Tensor& x) {
    const Tensor y = call("TestPolynomial", {x + 1});
    EXPECT_TRUE(!x.shape().is_fully_known() || y.shape() == x.shape());
    return y * 2;
  };
  EXPECT_TENSOR(body(ones({2})), "float32[2] [16. 16.]");
  EXPECT_TENSOR(grad(body)(ones({2})), "float32[2] [12. 12.]");
  EXPECT_TENSOR(run_in_graph(grad(body), ones({2})), "float32[2] [12. 12.]");
  EXPECT_EQ(steps_of(body, ones({100})), 1);
}

TEST(CustomOp, AnExpansionMayNeedTheHost) {
  register_op({.name = "TestDistinct",
               .signature = "x: T -> y: T",
               .expand = [](const Tensors& x, const Attrs& /*attrs*/) {
                 return Tensors{call("Unique", {x[0] * 2})};
               }});
  EXPECT_TENSOR(call("TestDistinct", {Tensor::of({1, 1, 2})}), "int32[2] [2 4]");
}

TEST(CustomOp, AKernelRunsInsideAPlan) {
  register_op(
      {.name = "TestReverse",
       .signature = "x: T -> y: T",
       .shapes = [](const std::vector<Shape>& shapes, const Attrs& /*attrs*/) { return shapes; },
       .kernel =
           [](const KernelBuffers& buffers) {
             std::ranges::reverse_copy(buffers.input<float>(0), buffers.output<float>(0).begin());
           }});
  const auto body = [](const Tensor& x) { return call("TestReverse", {x}); };
  EXPECT_TENSOR(body(Tensor::of({1.0F, 2.0F})), "float32[2] [2. 1.]");
  EXPECT_EQ(steps_of(body, Tensor::of({1.0F, 2.0F})), 1);
  EXPECT_FAILS(body(range(2)), "the kernel takes int32[2] for float32");
}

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
