#include "rillet/math.h"

#include <gmock/gmock.h>

#include <cmath>

#include "rillet/error.h"
#include "rillet/variable.h"

namespace rillet {
namespace {

using ::testing::ElementsAre;
using ::testing::FloatEq;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

template <class A, class B>
concept Subtracts = requires(A a, B b) { a - b; };
static_assert(Subtracts<Tensor, int> && Subtracts<double, Variable> && Subtracts<Operand, Tensor>);
static_assert(!Subtracts<Shape, int> && !Subtracts<std::string, int>);
static_assert(std::same_as<decltype(Float16() - Float16()), float>);

TEST(Math, LiteralsTakeTheDtypeOfTheTensor) {
  Tensor x = Tensor::of({1.0, 2.0});
  x += 0.1;
  EXPECT_THAT((2 * -x).to_vector<double>(), ElementsAre(-2.2, -4.2));
  EXPECT_THROW(x + Tensor::scalar(1.0F), Error);
}

TEST(Math, DividesIntegersLikeCppOrLikePython) {
  const Tensor x = Tensor::of({7, -7});
  EXPECT_THAT((x / 2).to_vector<int32_t>(), ElementsAre(3, -3));
  EXPECT_THAT((x % 2).to_vector<int32_t>(), ElementsAre(1, -1));
  EXPECT_THAT(floor_divide(x, 2).to_vector<int32_t>(), ElementsAre(3, -4));
  EXPECT_THAT(floor_mod(x, 2).to_vector<int32_t>(), ElementsAre(1, 1));
  EXPECT_THAT([&] { x / Tensor::of({1, 0}); }, ThrowsMessage<Error>(HasSubstr("division by zero")));
  EXPECT_THAT([&] { pow(x, -1); }, ThrowsMessage<Error>(HasSubstr("negative power")));
}

TEST(Math, ComparesAndCombinesTruthValues) {
  const Tensor x = Tensor::of({1, 2, 3});
  EXPECT_THAT((x > 1 && !(3 == x)).to_vector<bool>(), ElementsAre(false, true, false));
  EXPECT_THAT(((x < 3) ^ ~(x != 1)).to_vector<bool>(), ElementsAre(false, true, false));
  EXPECT_THAT(((x & 1) | left_shift(x, 2)).to_vector<int32_t>(), ElementsAre(5, 8, 13));
  EXPECT_THAT(where(x >= 2, x, 0).to_vector<int32_t>(), ElementsAre(0, 2, 3));
}

TEST(Math, JoinsAndComparesStrings) {
  const Tensor words = Tensor::of<std::string>({"a", "b"}) + "!";
  EXPECT_THAT((words == "b!").to_vector<bool>(), ElementsAre(false, true));
}

TEST(Math, RoundsTiesToEven) {
  EXPECT_THAT(round(Tensor::of({0.5F, 1.5F, -2.5F})).to_vector<float>(), ElementsAre(0, 2, -2));
}

TEST(Math, ZerosWinInGuardedOps) {
  const Tensor x = Tensor::of({0.0F, 2.0F});
  EXPECT_THAT(divide_no_nan(1, x).to_vector<float>(), ElementsAre(0, 0.5));
  EXPECT_THAT(xlogy(x, x).to_vector<float>(), ElementsAre(0, FloatEq(2 * std::log(2.0F))));
}

TEST(Math, ClipsToLimitsThatBroadcast) {
  const Tensor x = Tensor::of({0, 5, 9, 1}, {2, 2});
  EXPECT_THAT(clip(x, 1, 6).to_vector<int32_t>(), ElementsAre(1, 5, 6, 1));
  EXPECT_THAT(clip(x, Tensor::of({2, 3}), 6).to_vector<int32_t>(), ElementsAre(2, 5, 6, 3));
}

TEST(Math, CastsWithAndWithoutRounding) {
  EXPECT_EQ(cast(0.1, DType::float64).item<double>(), 0.1);
  const Tensor nearly_two = Tensor::scalar(1.999F);
  EXPECT_EQ(cast(nearly_two, DType::int32).item<int32_t>(), 1);
  EXPECT_EQ(cast(nearly_two, DType::bfloat16).item<BFloat16>(), 2.0F);
  const Attrs truncating = {{"DstT", DType::bfloat16}, {"Truncate", true}};
  EXPECT_EQ(call("Cast", {nearly_two}, truncating).item<BFloat16>(), 2 - 0x1p-7F);
}

TEST(Math, TakesComplexNumbersApart) {
  const Tensor z = complex(Tensor::scalar(3.0), -4);
  EXPECT_EQ(abs(z).item<double>(), 5);
  EXPECT_EQ(imag(conj(z)).item<double>(), 4);
  EXPECT_DOUBLE_EQ(angle(z).item<double>(), std::atan2(-4.0, 3.0));
}

TEST(Math, MultipliesMatrices) {
  const Tensor a = Tensor::of({1, 2, 3, 4, 5, 6}, {2, 3});
  EXPECT_THAT(matmul(a, a, {.transpose_b = true}).to_vector<int32_t>(),
              ElementsAre(14, 32, 32, 77));
  EXPECT_THAT(tensordot(a, a, {1}, {-1}).to_vector<int32_t>(), ElementsAre(14, 32, 32, 77));
  EXPECT_EQ(tensordot(a, a, 2).item<int32_t>(), 91);
  EXPECT_THAT([&] { matmul(a, a); }, ThrowsMessage<Error>(HasSubstr("inner dimensions differ")));
  EXPECT_THROW(tensordot(a, a, {0, 0}, {0, 1}), Error);
}

TEST(Math, TransposesBatchesWithoutConjugating) {
  using Complex = std::complex<float>;
  const Tensor i = Tensor::of({Complex(0, 1)}, {1, 1, 1});
  EXPECT_EQ(matmul(i, i, {.transpose_a = true}).item<Complex>(), Complex(-1));
  EXPECT_EQ(matmul(i, i, {.adjoint_a = true}).item<Complex>(), Complex(1));
}

TEST(Math, EinsumTakesImplicitOutputsAndManyOperands) {
  const Tensor m = Tensor::of({1, 2, 3, 4}, {2, 2});
  EXPECT_EQ(einsum("ii", {m}).item<int32_t>(), 5);
  EXPECT_THAT(einsum("ji", {m}).to_vector<int32_t>(), ElementsAre(1, 3, 2, 4));
  EXPECT_THAT(einsum("ij, jk, kl -> il", {m, m, m}).to_vector<int32_t>(),
              ElementsAre(37, 54, 81, 118));
  EXPECT_THROW(einsum("ij,jk", {m}), Error);
  EXPECT_THROW(einsum("ijk->i", {m}), Error);
  EXPECT_THROW(einsum("ij->k", {m}), Error);
}

TEST(Math, CrossesVectors) {
  EXPECT_THAT(cross(Tensor::of({1, 2, 3}), Tensor::of({4, 5, 6})).to_vector<int32_t>(),
              ElementsAre(-3, 6, -3));
}

}  // namespace
}  // namespace rillet
