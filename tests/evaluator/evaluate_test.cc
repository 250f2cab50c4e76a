// The corners of the primitives that no op reaches, because ops refuse such operands first.
#include "evaluator/evaluate.h"

#include <gmock/gmock.h>

#include <cmath>
#include <limits>

#include "ir/builder.h"

namespace rillet::reference {
namespace {

using ir::ScalarOp;
using ir::Value;
using ::testing::ElementsAre;

constexpr int64_t kLowest = std::numeric_limits<int64_t>::min();

class Evaluate : public ::testing::Test {
 protected:
  Value ints(const Ints& values, DType dtype = DType::int64) {
    return builder_.constant(Array::from_ints(dtype, values));
  }
  Value doubles(const std::vector<double>& values) {
    return builder_.constant(
        Array::wrap({DType::float64, {std::ssize(values)}}, values.data()).clone());
  }
  Ints run(Value result) {
    ir::Module module = builder_.module();
    module.results = {result.id()};
    return evaluate(module, {})[0].to_ints();
  }

  ir::Builder builder_;
};

TEST_F(Evaluate, DefinesEveryIntegerOperation) {
  const Value a = ints({7, kLowest, -7});
  const Value b = ints({0, -1, 2});
  EXPECT_THAT(run(a / b), ElementsAre(0, kLowest, -3));
  EXPECT_THAT(run(a % b), ElementsAre(0, 0, -1));
  EXPECT_THAT(run(ir::power(a, b)), ElementsAre(1, 0, 49));
  EXPECT_THAT(run(ir::abs(a)), ElementsAre(7, kLowest, 7));
  const Value bytes = ints({1, 1, 100}, DType::int8);
  EXPECT_THAT(run(bytes * 3), ElementsAre(3, 3, 44));
  EXPECT_THAT(run(ir::binary(ScalarOp::shift_left, bytes, ints({-1, 99, 1}, DType::int8))),
              ElementsAre(1, -128, -56));
}

TEST_F(Evaluate, DropsIndicesOutOfRange) {
  const Value x = ints({10, 20, 30});
  const Value indices = ints({2, -1, 3, 2});
  EXPECT_THAT(run(ir::gather(x, indices)), ElementsAre(30, 0, 0, 30));
  EXPECT_THAT(run(ir::scatter(ScalarOp::add, x, indices, ints({1, 2, 3, 4}))),
              ElementsAre(10, 20, 35));
  EXPECT_THAT(run(ir::scatter(ScalarOp::select, x, indices, ints({1, 2, 3, 4}))),
              ElementsAre(10, 20, 4));
}

TEST_F(Evaluate, OrdersNanAsSpecified) {
  const Value x = doubles({NAN, 1, 3, 3});
  EXPECT_THAT(run(ir::arg_reduce(ScalarOp::maximum, x, 0)), ElementsAre(2));
  EXPECT_THAT(run(ir::argsort(x, false)), ElementsAre(1, 2, 3, 0));
  EXPECT_THAT(run(ir::argsort(x, true)), ElementsAre(0, 2, 3, 1));
  const Value least = ir::reduce(ScalarOp::minimum, x, {0});
  EXPECT_THAT(run(ir::equal(least, least)), ElementsAre(false));
}

TEST_F(Evaluate, CarriesThePhiloxCounter) {
  const Value key = ints({0, 0}, DType::uint32);
  const Ints blocks = run(ir::random_bits(key, ints({-1, -1, -1, -1}, DType::uint32), 2));
  // The counter wraps around to zero, whose block is the generator's published test vector.
  EXPECT_THAT(Ints(blocks.begin() + 4, blocks.end()),
              ElementsAre(0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8));
}

TEST_F(Evaluate, RefusesArgumentsOfAnotherType) {
  const ir::Module module = builder_.finish({builder_.parameter({DType::int32, {2}})});
  const std::vector<Array> arguments = {Array::zeros(DType::int32, {3})};
  EXPECT_THROW(evaluate(module, arguments), Error);
}

}  // namespace
}  // namespace rillet::reference
