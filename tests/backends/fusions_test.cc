// Fusions, views and copies, on random graphs.
#include <gtest/gtest.h>

#include "backends/harness.h"

namespace rillet::backends {
namespace {

using ir::ScalarOp;
using ir::Value;

// Grows a graph from one parameter. Values are clamped often enough to stay exact.
class GraphMaker {
 public:
  GraphMaker(ir::Builder& builder, Random& random, const Type& type)
      : builder_(builder), random_(random), values_{builder.parameter(type)} {}

  std::vector<Value> make(int instructions) {
    for (int i = 0; i < instructions; ++i) {
      const Value x = random_.chance(3) ? random_.pick(values_) : values_.back();
      values_.push_back(random_.chance(2) ? compute(x) : rearrange(x));
    }
    return {values_.back(), random_.pick(values_), random_.pick(values_)};
  }

 private:
  static Value bounded(Value x) { return minimum(maximum(x, -5), 7); }

  // An earlier value that broadcasts to x, or else a new parameter that does.
  Value partner(Value x) {
    Shape shape = x.shape();
    for (int attempt = 0; attempt < 4; ++attempt) {
      const Value other = random_.pick(values_);
      bool fits = other.rank() == x.rank();
      for (int i = 0; fits && i < x.rank(); ++i)
        fits = other.dim(i) == 1 || other.dim(i) == shape[i];
      if (fits) return other;
    }
    for (int axis = 0; axis < shape.rank(); ++axis)
      shape[axis] = random_.chance(2) ? 1 : shape[axis];
    return builder_.parameter({x.dtype(), shape});
  }

  Value reduction(Value x) {
    Ints axes = random_.permutation(x.rank());
    axes.resize(random_.between(1, x.rank()));
    const auto combiner =
        random_.pick<ScalarOp>({ScalarOp::add, ScalarOp::maximum, ScalarOp::minimum});
    const Value total = reduce(combiner, x, axes, true);
    return bounded(total - floor_to_multiple(total));
  }

  // So that clamping a large sum does not hide a wrong one.
  static Value floor_to_multiple(Value x) {
    return is_floating(x.dtype()) ? floor(x * 0.125) * 8 : x & -8;
  }

  Value compute(Value x) {
    const Value y = partner(x);
    switch (random_.between(0, 10)) {
        // clang-format off
      case 0: return bounded(x * y + partner(x));
      case 1: return bounded(partner(x) - (x - y));
      case 2: return select(x < y, x, partner(x));
      case 3: return select((x <= y) & ~equal(y, 1), -x, y);
      case 4: return convert(convert(not_equal(x, y), DType::int32) + 1, x.dtype());
      case 5: return bounded(x - reduction(x));
      case 6: return reduction(x);
      case 7: return convert(x < y, x.dtype()) * y;
      case 8: return bounded((x + 1) - y * partner(x)) + x * y;
      case 9: return reduction(x * y);
      default: return maximum(x, y);
        // clang-format on
    }
  }

  Value random_slice(Value x, int axis) {
    Ints starts(x.rank());
    Ints strides(x.rank(), 1);
    Shape sizes = x.shape();
    strides[axis] = random_.size({1, 1, 2, -1, -3});
    const int64_t skipped = random_.between(0, sizes[axis] / 3);
    starts[axis] = strides[axis] > 0 ? skipped : sizes[axis] - 1 - skipped;
    sizes[axis] = (sizes[axis] - skipped - 1) / std::abs(strides[axis]) + 1;
    return slice(x, starts, sizes, strides);
  }

  Value rearrange(Value x) {
    const auto axis = static_cast<int>(random_.between(0, x.rank() - 1));
    Shape shape = x.shape();
    ir::Padding padding(x.rank());
    switch (random_.between(0, x.size() > 50'000 ? 2 : 7)) {
      case 0:
        return transpose(x, random_.permutation(x.rank()));
      case 1:
        std::swap(shape[0], shape[axis]);
        return reshape(x, shape);
      case 2:
        return random_slice(x, axis);
      case 3:
        if (shape[axis] == 1) shape[axis] = random_.size({2, 9, 32});
        return broadcast_to(x, shape);
      case 4:
        return ir::concat({x, random_slice(x, axis)}, axis);
      case 5:
        return ir::concat({ir::concat({x, -x}, axis), random_slice(x, axis)}, axis);
      case 6:
        return gather(x, abs(builder_.parameter({DType::int32, {random_.size({1, 3, 8})}})), axis);
      default:
        padding[0] = {random_.between(0, 1), 1};
        padding[axis] = {random_.between(1 - shape[axis], 2), random_.between(0, 2),
                         random_.size({0, 0, 2})};
        return pad(x, 2, padding);
    }
  }

  ir::Builder& builder_;
  Random& random_;
  std::vector<Value> values_;
};

DType arithmetic_dtype(Random& random) {
  return random.chance(5) ? random.pick<DType>({DType::int32, DType::int64}) : random.float_dtype();
}

TEST(Fusions, SmallRandomGraphsMatchTheReference) {
  expect_random_modules_match(200, [](ir::Builder& builder, Random& random) {
    Shape shape;
    for (int64_t i = random.between(1, 4); i > 0; --i) shape.push_back(random.between(1, 7));
    return GraphMaker(builder, random, {arithmetic_dtype(random), shape}).make(10);
  });
}

TEST(Fusions, LargeRandomGraphsMatchTheReference) {
  expect_random_modules_match(40, [](ir::Builder& builder, Random& random) {
    const auto shape = random.pick<Shape>({{40'001},
                                           {301, 129},
                                           {7, 5003},
                                           {5003, 7},
                                           {64, 32, 16},
                                           {3, 4100, 3},
                                           {2, 33, 17, 24},
                                           {70, 1024}});
    return GraphMaker(builder, random, {arithmetic_dtype(random), shape}).make(6);
  });
}

TEST(Fusions, ElementsOfEverySizeAreMoved) {
  expect_random_modules_match(30, [](ir::Builder& builder, Random& random) {
    const auto dtype = random.pick<DType>(
        {DType::int8, DType::float16, DType::float32, DType::int64, DType::complex128});
    const Shape shape{random.between(1, 5), random.between(1, 150), random.between(1, 150)};
    const Value x = builder.parameter({dtype, shape});
    const Value moved = transpose(x, random.permutation(3));
    return std::vector{moved, pad(moved, 1, {{1, 0}, {0, 2}, {1, 1}}),
                       ir::concat({x, reverse(x, {1})}, 2),
                       select(builder.parameter({DType::boolean, shape}), x, 0.0)};
  });
}

TEST(Fusions, GathersAndScattersMatchTheReference) {
  expect_random_modules_match(40, [](ir::Builder& builder, Random& random) {
    const DType dtype = arithmetic_dtype(random);
    const auto index = random.pick<DType>({DType::int32, DType::int64});
    const int64_t picks = random.size({1, 5, 900});
    const Value x = builder.parameter({dtype, {3, random.between(1, 4), random.size({1, 2, 41})}});
    const Value indices = builder.parameter({index, {3, picks}});
    const auto combiner =
        random.pick<ScalarOp>({ScalarOp::add, ScalarOp::maximum, ScalarOp::select});
    const Value updates = builder.parameter({dtype, {3, picks, x.dim(1), x.dim(2)}});
    return std::vector{gather(x, indices, 1), gather(x, indices, 2, 1),
                       scatter(combiner, random.chance(2) ? x + 1 : x, indices, updates)};
  });
}

TEST(Fusions, DynamicUpdatesMatchTheReference) {
  expect_random_modules_match(20, [](ir::Builder& builder, Random& random) {
    Type type{arithmetic_dtype(random), {random.size({1, 3, 700}), 9, random.size({1, 2, 41})}};
    const Value x = builder.parameter(type);
    const auto axis = static_cast<int>(random.between(0, 2));
    type.shape[axis] = random.between(1, type.shape[axis]);
    const Value start = builder.parameter({DType::int32, {}});
    const Value update = builder.parameter(type);
    return std::vector{
        dynamic_update(dynamic_update(x, update, start, axis), update, start + 2, axis)};
  });
}

TEST(Fusions, SearchesAndRunningSumsMatchTheReference) {
  expect_random_modules_match(30, [](ir::Builder& builder, Random& random) {
    const Shape shape{random.between(1, 9), random.between(1, 99), random.size({1, 2, 70})};
    const Value x = builder.parameter({arithmetic_dtype(random), shape});
    const auto axis = static_cast<int>(random.between(0, 2));
    return std::vector{arg_reduce(ScalarOp::maximum, x / x * x, axis),
                       arg_reduce(ScalarOp::minimum, x, axis),
                       scan(x, {ScalarOp::add, axis, random.chance(2), random.chance(2)})};
  });
}

TEST(Fusions, ProductsAndCountsMatchTheReference) {
  expect_random_modules_match(20, [](ir::Builder& builder, Random& random) {
    const Shape shape{random.between(1, 9), random.between(1, 200), random.size({1, 3, 70})};
    const Value x = builder.parameter({arithmetic_dtype(random), shape});
    const Value signs = select(x < 0, builder.fill(x.dtype(), shape, -1), 1);
    const auto axis = static_cast<int>(random.between(0, 2));
    return std::vector{reduce(ScalarOp::multiply, signs, {axis}),
                       scan(signs, {ScalarOp::multiply, axis, random.chance(2), random.chance(2)}),
                       builder.iota(x.dtype(), {1, random.between(1, 40'000)}, 1)};
  });
}

TEST(Fusions, SortsMatchTheReference) {
  expect_random_modules_match(30, [](ir::Builder& builder, Random& random) {
    const Type type{arithmetic_dtype(random), {random.between(1, 9), random.size({1, 9, 64, 700})}};
    const Value x = builder.parameter(type);
    // For floats this has NaN, infinities and both zeros.
    return std::vector{argsort(x * 1001 / builder.parameter(type), random.chance(2))};
  });
}

TEST(Fusions, IntegerArithmeticAndConversionsMatchTheReference) {
  const std::vector dtypes = {DType::int8,  DType::uint8,  DType::int16, DType::uint16,
                              DType::int32, DType::uint32, DType::int64, DType::uint64};
  expect_random_modules_match(40, [&](ir::Builder& builder, Random& random) {
    const Type type{random.pick(dtypes), {random.between(1, 300)}};
    const Value y = builder.parameter(type);
    const Value x = binary(ScalarOp::shift_left, builder.parameter(type), y * 21);
    return std::vector{x / y,
                       x % y,
                       power(x, y),
                       abs(x),
                       unary(ScalarOp::sign, x),
                       -x * x - y,
                       select(x < y, x, ~y),
                       convert(x, random.pick(dtypes)),
                       convert(convert(y, random.float_dtype()), type.dtype)};
  });
}

TEST(Fusions, IntegersOfEverySizeAreReducedSortedAndMultiplied) {
  expect_random_modules_match(32, [&](ir::Builder& builder, Random& random) {
    const auto dtype =
        random.pick<DType>({DType::int8, DType::uint8, DType::int16, DType::uint16, DType::int32,
                            DType::uint32, DType::int64, DType::uint64});
    const Type type{dtype, {random.between(1, 15), random.size({1, 7, 300})}};
    const Value x = builder.parameter(type) * 101 + builder.parameter(type);
    const auto axis = static_cast<int>(random.between(0, 1));
    const auto combiner =
        random.pick<ScalarOp>({ScalarOp::add, ScalarOp::multiply, ScalarOp::maximum});
    const Value rows = builder.parameter({DType::int32, {x.dim(0)}});
    return std::vector{reduce(combiner, x, {axis}),    scatter(combiner, x, rows, -x),
                       scan(x, {ScalarOp::add, axis}), arg_reduce(ScalarOp::maximum, x, axis),
                       argsort(x, random.chance(2)),   dot(x, x + 1, {axis == 0, axis == 1})};
  });
}

TEST(Fusions, ComplexArithmeticMatchesTheReference) {
  const auto build = [](ir::Builder& builder, Random& random) {
    const Type part{random.float_dtype(), {random.between(1, 20), random.between(1, 70)}};
    const auto number = [&] {
      return binary(ScalarOp::complex, builder.parameter(part), builder.parameter(part));
    };
    const Value x = number();
    const Value y = transpose(reshape(number(), {x.dim(1), x.dim(0)}), {1, 0});
    const bool by_rows = random.chance(2);
    return std::vector{x * ir::conjugate(y) - x + -y,
                       abs(x),
                       equal(x, y),
                       exp(x),
                       convert(x, DType::complex128),
                       convert(convert(x, DType::float64), DType::complex64),
                       reduce(ScalarOp::add, x, {by_rows ? 1 : 0}),
                       dot(x, y, {by_rows, !by_rows})};
  };
  expect_random_modules_match(20, build, 1e-5);
}

TEST(Fusions, RowsOfEveryWidthAreNormalised) {
  expect_random_modules_match(60, [](ir::Builder& builder, Random& random) {
    const int64_t width = random.chance(2) ? random.between(1, 70) : random.size({128, 384, 1000});
    const Shape shape{random.between(1, 3), random.between(1, 20'000 / width), width};
    const Value x = builder.parameter({random.float_dtype(), shape});
    const Value scale = builder.parameter({x.dtype(), {shape[0], 1, width}});
    const Value centred = x - reduce(ScalarOp::minimum, x, {2}, true);
    const Value y = centred * scale + reduce(ScalarOp::add, centred * centred, {2}, true);
    return std::vector{y, reduce(ScalarOp::add, centred * x, {0, 1})};
  });
}

TEST(Fusions, RandomBitsMatchTheReferenceAcrossACarry) {
  ir::Builder builder;
  const Value counter =
      builder.constant(Array::from_ints(DType::uint32, {0xfffffff0, 0xffffffff, 0xffffffff, 7}));
  expect_matches_reference(
      builder.finish({random_bits(builder.parameter({DType::uint32, {2}}), counter, 9001)}));
}

}  // namespace
}  // namespace rillet::backends
