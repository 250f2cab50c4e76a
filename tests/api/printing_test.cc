#include <cmath>
#include <sstream>

#include "api/tensor_checks.h"
#include "rillet/math.h"

namespace rillet {
namespace {

using testing::counting;

TEST(Printing, NestsAndAligns) {
  std::ostringstream out;
  out << counting({2, 2, 3});
  EXPECT_EQ(out.str(), "[[[ 0  1  2]\n  [ 3  4  5]]\n\n [[ 6  7  8]\n  [ 9 10 11]]]");
  EXPECT_EQ(to_string(counting({2, 0})), "[]");
}

TEST(Printing, WrapsLongRowsAndSummarisesLargeTensors) {
  EXPECT_EQ(to_string(counting({26})),
            "[ 0  1  2  3  4  5  6  7  8  9 10 11 12 13 14 15 16 17 18 19 20 21 22 23\n 24 25]");
  EXPECT_EQ(to_string(counting({1001})), "[   0    1    2 ...  998  999 1000]");
  EXPECT_EQ(to_string(counting({1001, 1})),
            "[[   0]\n [   1]\n [   2]\n ...\n [ 998]\n [ 999]\n [1000]]");
}

TEST(Printing, WritesFloatsAsNumpyDoes) {
  EXPECT_EQ(to_string(Tensor::of({1.0F, -0.1F, 12.25F})), "[ 1.   -0.1  12.25]");
  EXPECT_EQ(to_string(Tensor::of({1.0 / 3, 0.5})), "[0.33333333 0.5       ]");
  EXPECT_EQ(to_string(Tensor::of({1e-5, 1.5})), "[1.0e-05 1.5e+00]");
  EXPECT_EQ(to_string(Tensor::of({1e10})), "[1.e+10]");
  EXPECT_EQ(to_string(Tensor::of({1.0F, NAN, -INFINITY})), "[  1.  nan -inf]");
  EXPECT_EQ(to_string(Tensor::of({Float16(0.1F)})), "[0.1]");
  EXPECT_EQ(to_string(Tensor::of<std::complex<float>>({{1, 2.5}, {0, -1}})), "[1.+2.5j 0.-1.j ]");
}

TEST(Printing, WritesScalarsAndOtherTensors) {
  EXPECT_EQ(to_string(Tensor::scalar(2.0F)), "2.0");
  EXPECT_EQ(to_string(Tensor::scalar(1e-7)), "1e-07");
  EXPECT_EQ(to_string(Tensor::scalar(true)), "True");
  EXPECT_EQ(to_string(Tensor::of<std::string>({"it's", "a\n"})), R"(['it\'s' 'a\n'])");
  EXPECT_EQ(to_string(Tensor()), "<undefined>");
  const GraphScope scope((Graph()));
  EXPECT_EQ(to_string(placeholder(DType::int32, {kUnknownDim}, "x")), "<x:0 int32[?]>");
}

class Formula : public ::testing::Test {
 protected:
  const GraphScope scope{Graph()};
  const Tensor x = placeholder(DType::float32, {2, 2}, "x");
  const Tensor y = placeholder(DType::float32, {2, 2}, "y");
};

TEST_F(Formula, UsesParenthesesOnlyWhereNeeded) {
  EXPECT_EQ(formula(tanh(matmul(x, y) + 1)), "tanh(matmul(x, y) + 1.0)");
  EXPECT_EQ(formula(x - y - x * y), "x - y - x * y");
  EXPECT_EQ(formula((x - (y - x)) / (x * y)), "(x - (y - x)) / (x * y)");
  EXPECT_EQ(formula(-(x + y) * -(-x)), "-(x + y) * -(-x)");
  EXPECT_EQ(formula((x < y || x > y) && !(x == y)), "(x < y || x > y) && !(x == y)");
}

TEST_F(Formula, ShowsAttributesAndOutputs) {
  EXPECT_EQ(formula(matmul(x, y, {.transpose_b = true})), "matmul(x, y, transpose_b=true)");
  EXPECT_EQ(formula(unstack(x)[1]), "unpack(x, num=2)[1]");
}

TEST_F(Formula, NamesSharedParts) {
  const Tensor sum = x + y;
  EXPECT_EQ(formula(sum * sum), "t1 * t1 where t1 = x + y");
  Tensor doubled = x;
  for (int i = 0; i < 100; ++i) doubled = doubled + doubled;
  EXPECT_LT(formula(doubled).size(), 2000);
}

TEST_F(Formula, HandlesDeepGraphs) {
  Tensor deep = x;
  for (int i = 0; i < 50000; ++i) deep = sin(deep);
  EXPECT_EQ(formula(deep).size(), 50000 * 5 + 1);
}

}  // namespace
}  // namespace rillet
