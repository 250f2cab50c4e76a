// The kernels for bytes and for narrow weights, against the reference, on operands at their
// extremes.
#include <gmock/gmock.h>

#include "backends/cpu/instruction_sets.h"
#include "backends/cpu/target.h"
#include "compiler/hoist.h"
#include "compiler/passes.h"
#include "compiler/plan.h"
#include "compiler/rearrangement.h"
#include "cpu/harness.h"
#include "cpu/modelled_units.h"
#include "evaluator/evaluate.h"

namespace rillet::cpu::testing {
namespace {

using ir::ScalarOp;
using ir::Value;

/// Builds a module and its arguments together.
class NarrowCase {
 public:
  explicit NarrowCase(unsigned seed) : random(seed), is_extreme_(seed % 3 == 0) {}

  DType byte_dtype() { return random.chance(2) ? DType::int8 : DType::uint8; }
  int64_t lowest(DType byte) const { return byte == DType::int8 ? -128 : 0; }

  Array numbers(DType dtype, const Shape& shape, int64_t low, int64_t high) {
    Ints values(shape.num_elements());
    for (int64_t& value : values)
      value = is_extreme_ ? (random.chance(2) ? low : high) : random.between(low, high);
    ir::Instruction conversion(ir::Opcode::elementwise, {dtype, shape}, {0}, ScalarOp::convert);
    return reference::evaluate(conversion,
                               std::vector{Array::from_ints(DType::int64, values, shape)})[0];
  }

  Value parameter(DType dtype, const Shape& shape, int64_t low, int64_t high,
                  ir::Variability variability = ir::Variability::varying) {
    arguments.push_back(numbers(dtype, shape, low, high));
    return builder.parameter({dtype, shape}, variability);
  }

  Value bytes(DType dtype, const Shape& shape) {
    return parameter(dtype, shape, lowest(dtype), lowest(dtype) + 255, random.variability());
  }

  Value centred(const Shape& shape, DType wide = DType::int32) {
    const DType dtype = byte_dtype();
    const Value x = convert(bytes(dtype, shape), wide);
    return random.chance(3)
               ? x
               : x - static_cast<double>(lowest(dtype) + random.size({0, 1, 77, 128, 255}));
  }

  /// As a LiteRT file's operators spell it.
  Value rescaled(Value x, int64_t channels, int64_t least_shift, int64_t most_shift) {
    const Array shifts = numbers(DType::int64, {channels}, least_shift, most_shift);
    const Value half = binary(ScalarOp::shift_left, 1, builder.constant(shifts) - 1);
    const auto folded = [&](Value value) {
      ir::Module module = builder.module();
      module.results = {value.id()};
      return builder.constant(
          reference::evaluate(compiler::remove_dead_code(module), arguments)[0]);
    };
    const Value nudge =
        select(x < 0, folded(half - (random.chance(2) ? 1 : 1 << 30)), folded(half));
    const Value factors = builder.constant(numbers(DType::int64, {channels}, 1 << 30, INT32_MAX));
    return convert(binary(ScalarOp::shift_right, convert(x, DType::int64) * factors + nudge,
                          builder.constant(shifts)),
                   DType::int32);
  }

  Value narrowed(Value y) {
    const DType dtype = byte_dtype();
    const auto zero = static_cast<double>(lowest(dtype) + random.between(0, 200));
    const auto least = static_cast<double>(lowest(dtype));
    return convert(minimum(maximum(y + zero, random.chance(2) ? zero : least), least + 255), dtype);
  }

  /// As `quantize` spells it. Small powers of 2 give ties.
  Value scaled(Value sums) {
    const auto row = [&](int64_t most, double unit) {
      Array all = numbers(DType::float32, {random.chance(4) ? 1 : sums.dim(-1)}, -most, most);
      for (float& number : all.mutable_data<float>())
        number = static_cast<float>((number + 0.5) * unit);
      return builder.constant(all);
    };
    Value y = convert(sums, DType::float32) * row(9, random.pick<double>({0x1p-8, 1.7e-4, 1e6})) +
              row(200, 0.7);
    step_suffix = "+rescale";
    if (random.chance(2)) {
      y = y + convert(parameter(DType::uint8, y.shape(), 0, 255), DType::float32) * 0.37;
      step_suffix = "+add+rescale";
    }
    if (random.chance(2))
      return convert(maximum(minimum(ir::unary(ScalarOp::round, y), 255), 0), DType::uint8);
    const DType dtype = byte_dtype();
    const auto least = static_cast<double>(lowest(dtype));
    return convert(maximum(minimum(ir::unary(ScalarOp::round, y), least + random.size({200, 255})),
                           least + random.size({0, 31})),
                   dtype);
  }

  /// A product as it is, or with a bias and rescaled.
  Value finished(Value sums) {
    if (random.chance(4)) return sums;
    if (random.chance(3)) return scaled(sums);
    Value y = convert(sums, DType::int32);
    if (!random.chance(4))
      y = y + parameter(DType::int32, {y.dim(-1)}, -50'000, 50'000, ir::Variability::stable);
    step_suffix = "+rescale";
    return narrowed(rescaled(y, random.chance(2) ? 1 : y.dim(-1), random.chance(4) ? 31 : 36, 45));
  }

  void expect_exact(Value result, const std::string& step, bool needs_vectors = false) {
    const ir::Module module = builder.finish({result});
    const Array expected = reference::evaluate(module, arguments)[0];
    for_each_vector_target([&] {
      if (!needs_vectors || instruction_set() > InstructionSet::portable) {
        EXPECT_THAT(step_names(module),
                    ::testing::Contains(::testing::AllOf(::testing::HasSubstr(step),
                                                         ::testing::HasSubstr(step_suffix))));
      }
      for (const int threads : {1, 3})
        expect_close(run_on_cpu(module, arguments, threads)[0], expected, 0);
    });
    if (step == "byte dot" || step == "byte convolution") {
      const WithMatrixUnit amx(UnitOperands::bytes, modelled_units(UnitOperands::bytes)[0]);
      expect_close(run_on_cpu(module, arguments, 3)[0], expected, 0);
    }
    if (::testing::Test::HasFailure()) FAIL() << to_string(module);
  }

  Random random;
  ir::Builder builder;
  std::vector<Array> arguments;
  std::string step_suffix;

 private:
  bool is_extreme_;
};

void for_each_narrow_case(unsigned count, const std::function<void(NarrowCase&)>& body) {
  for (unsigned seed = 0; seed < count && !::testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    NarrowCase one(seed);
    body(one);
  }
}

TEST(CpuBytes, DotsAreExact) {
  for_each_narrow_case(80, [](NarrowCase& c) {
    const int64_t batch = c.random.size({1, 1, 3});
    const int64_t m = c.random.size({1, 2, 7, 13, 31, 230});
    const int64_t k = c.random.size({1, 3, 9, 18, 67, m > 31 ? 20 : 300});
    const int64_t n = c.random.size({1, 5, 16, 24, 47, m > 31 ? 20 : 133});
    const ir::Dot layout = {c.random.chance(4), c.random.chance(2)};
    const Value a = c.centred(layout.transpose_a ? Shape{batch, k, m} : Shape{batch, m, k});
    const int64_t matrices = c.random.chance(2) ? 1 : batch;
    c.expect_exact(
        c.finished(
            dot(a, c.centred(layout.transpose_b ? Shape{matrices, n, k} : Shape{matrices, k, n}),
                layout)),
        "byte dot");
  });
}

TEST(CpuBytes, EachRowMayHaveItsOwnZeroPoint) {
  for_each_narrow_case(12, [](NarrowCase& c) {
    const Value x = convert(c.bytes(DType::int8, {2, 5, 40}), DType::int32);
    const Value zeros = convert(c.bytes(DType::int8, {2, c.random.size({1, 5}), 1}), DType::int32);
    c.expect_exact(dot(x - zeros, c.centred({40, 70})), "byte dot");
  });
}

TEST(CpuBytes, ConvolutionsAreExact) {
  for_each_narrow_case(120, [](NarrowCase& c) {
    const bool is_depthwise = c.random.chance(2);
    const int64_t channels = c.random.size({2, 3, 8, 16, 21, 40, is_depthwise ? 300 : 5});
    const int64_t filters =
        is_depthwise ? channels * c.random.size({1, 1, 2}) : c.random.size({4, 16, 70});
    const DType wide = is_depthwise && c.random.chance(2) ? DType::float32 : DType::int32;
    ir::Convolution geometry = {{}, is_depthwise ? channels : 1};
    Shape image = {c.random.between(1, 2)};
    Shape filter;
    for (int64_t axes = c.random.size({1, 2, 2, channels < 20 ? 3 : 2}); axes > 0; --axes) {
      const int64_t size = c.random.size({1, 2, 3, 3, is_depthwise ? 5 : 1});
      geometry.window.push_back({size, c.random.between(1, 2), c.random.between(1, 2),
                                 c.random.size({0, 1, 2, size > 3 ? 11 : -1}),
                                 c.random.between(0, 1)});
      image.push_back(c.random.size({9, 10, axes == 1 ? 43 : 9}));
      filter.push_back(size);
    }
    const Value x = c.centred(image.concat({channels}), wide);
    const Value y = convolution(
        x, c.centred(filter.concat({is_depthwise ? 1 : channels, filters}), wide), geometry);
    c.expect_exact(c.finished(y), is_depthwise ? "byte depthwise" : "byte convolution");
  });
}

TEST(CpuBytes, SumsAndProductsOfTwoAreExact) {
  for_each_narrow_case(60, [](NarrowCase& c) {
    const Shape shape = {c.random.size({1, 3, 100, 1'333}), c.random.size({1, 7, 45})};
    const auto op =
        c.random.pick<ScalarOp>({ScalarOp::add, ScalarOp::subtract, ScalarOp::multiply});
    const auto term = [&](const Shape& own) {
      return op == ScalarOp::multiply ? c.centred(own)
                                      : c.rescaled(c.centred(own) * (1 << 20), 1, 31, 34);
    };
    const Value a = term(shape);
    const Value folded = c.builder.constant(c.numbers(DType::int32, {shape[1]}, -255, 255));
    const Value b = c.random.chance(5) && shape[0] > 1
                        ? folded
                        : term(c.random.chance(3) ? Shape{1, shape[1]} : shape);
    const Value x = c.random.chance(2) ? binary(op, a, b) : binary(op, b, a);
    c.expect_exact(
        c.narrowed(op == ScalarOp::multiply ? c.rescaled(x, 1, 36, 40) : c.rescaled(x, 1, 49, 51)),
        "byte ");
  });
}

TEST(CpuBytes, AFunctionOfOneIsATable) {
  for_each_narrow_case(10, [](NarrowCase& c) {
    const Value x = c.bytes(c.byte_dtype(), {c.random.size({512, 777, 40'001})});
    const Value gate =
        convert(floor(logistic(convert(x, DType::float32) * 0.03) * 255), DType::uint8);
    c.expect_exact(
        c.narrowed(c.rescaled(convert(gate, DType::int32) * convert(x, DType::int32), 1, 38, 39)),
        "byte table");
  });
}

TEST(CpuBytes, MaximaOfWindowsAreExact) {
  for_each_narrow_case(10, [](NarrowCase& c) {
    const ir::WindowDim dim = {c.random.between(1, 3), 2, 1, 1, 1};
    c.expect_exact(
        reduce_window(ScalarOp::maximum, c.bytes(c.byte_dtype(), {2, 7, 6, 19}), {dim, dim}),
        "max pool");
  });
}

TEST(CpuBytes, SumsOverRowsAreExact) {
  for_each_narrow_case(30, [](NarrowCase& c) {
    const Value x = c.centred({c.random.size({1, 3}), c.random.size({2, 7, 32}),
                               c.random.size({3, 8, 19}), c.random.size({16, 21, 48})});
    c.expect_exact(reduce(ScalarOp::add, x, c.random.pick<Ints>({{1, 2}, {0, 1}, {2}})),
                   "byte sum");
  });
  NarrowCase c(0);
  const Value brightest = c.parameter(DType::uint8, {512, 16}, 255, 255);
  c.expect_exact(reduce(ScalarOp::add, convert(brightest, DType::int32), {0}), "byte sum");
}

/// Scales are whole numbers, so that sums are exact in any order.
Value narrow_weights(NarrowCase& c, const std::string& kind, int64_t k, int64_t n) {
  const auto stable = [&](DType dtype, const Shape& shape, int64_t low, int64_t high) {
    return c.parameter(dtype, shape, low, high, ir::Variability::stable);
  };
  if (kind == "float16" || kind == "bfloat16")
    return convert(stable(dtype_from_name(kind), {k, n}, -256, 256), DType::float32);
  Value codes = stable(DType::int8, {k, kind == "int4" ? n / 2 : n}, -128, 127);
  if (kind == "int4") {
    const Value pairs =
        c.random.chance(2) ? reshape(codes, {k, n / 2, 1}) : reshape(codes, {k, 1, n / 2});
    codes = reshape(ir::concat({((pairs & 15) ^ 8) - 8, binary(ScalarOp::shift_right, pairs, 4)},
                               pairs.dim(1) == 1 ? 1 : 2),
                    {k, n});
  }
  Value weights = convert(codes, DType::float32);
  const int64_t groups = k % 7 == 0 ? c.random.size({1, 7}) : 1;
  const bool is_gathered = c.random.chance(3);
  const Value rows = stable(DType::int32, {k}, -1, groups);
  const auto spread = [&](Value table) {
    return is_gathered
               ? gather(table, rows)
               : reshape(broadcast_to(reshape(table, {groups, 1, n}), {groups, k / groups, n}),
                         {k, n});
  };
  if (!is_gathered && c.random.chance(3)) {
    const auto halves = [&](int64_t low, int64_t high) {
      return spread(convert(stable(DType::float16, {groups, n}, low, high), DType::float32));
    };
    return (weights - halves(-8, 7)) * halves(0, 5);
  }
  if (c.random.chance(2))
    weights = weights - convert(spread(stable(DType::int8, {groups, n}, -8, 7)), DType::float32);
  if (c.random.chance(4)) return weights;
  const Value scales = spread(convert(
      binary(ScalarOp::shift_left, 1, stable(DType::int32, {groups, n}, 0, 2)), DType::float32));
  return !is_gathered && c.random.chance(3) ? weights / scales
         : c.random.chance(2)               ? scales * weights
                                            : weights * scales;
}

TEST(CpuNarrowWeights, GiveWhatWideOnesDo) {
  for_each_narrow_case(40, [](NarrowCase& c) {
    const auto kind =
        c.random.pick<std::string>({"int4", "int4", "int8", "int8", "float16", "bfloat16"});
    const int64_t k = c.random.size({259, 602});
    const int64_t n = k > 300 ? 110 : 256;
    Value weights = narrow_weights(c, kind, k, n);
    Value y =
        dot(c.parameter(DType::float32, {c.random.size({1, 2, 3, 4, 9, 50}), k}, -3, 3), weights);
    if (c.random.chance(2))
      y = maximum(y + c.parameter(DType::float32, {n}, -9, 9, ir::Variability::stable), 0);
    if (c.random.chance(3)) y = y + c.parameter(DType::float32, y.shape(), -9, 9) * 2;
    c.expect_exact(y, "dot by " + kind, true);
  });
}

TEST(CpuPackedTables, GiveTheirRows) {
  for_each_narrow_case(20, [](NarrowCase& c) {
    const auto kind = c.random.pick<std::string>({"float32", "float16", "int8", "int4", "uint8"});
    const int64_t rows = c.random.size({257, 320, 333});
    const int64_t columns = c.random.size({258, 300});
    const DType dtype = dtype_from_name(kind == "int4" ? "int8" : kind);
    const int64_t least = c.lowest(dtype);
    const Value table = c.parameter(dtype, {rows, kind == "int4" ? columns / 2 : columns}, least,
                                    least + 255, ir::Variability::stable);
    const DType wide = kind == "uint8" ? DType::int32 : DType::float32;
    const auto widened = [&](Value codes) {
      if (kind != "int4") return convert(codes, wide);
      const Value pairs = reshape(codes, {codes.dim(0), columns / 2, 1});
      const Value halves =
          ir::concat({((pairs & 15) ^ 8) - 8, binary(ScalarOp::shift_right, pairs, 4)}, 2);
      return convert(reshape(halves, {codes.dim(0), columns}), wide);
    };
    const Value words = c.parameter(c.random.chance(2) ? DType::int32 : DType::int64,
                                    {c.random.size({1, 16})}, -1, rows - c.random.size({0, 1}));
    const Value x =
        convert(c.parameter(kind == "uint8" ? DType::int8 : wide, {1, columns}, -3, 3), wide);
    const Value looked_up = reshape(widened(gather(table, words)), {words.size() * columns});
    const Value scores = reshape(dot(x, widened(table), {.transpose_b = true}), {rows});
    c.expect_exact(ir::concat({looked_up, scores}, 0), "packed rows", true);
  });
}

TEST(CpuHalfFloats, ChainsRoundAfterEachStep) {
  for (const DType half : {DType::float16, DType::bfloat16}) {
    // Every float16 and bfloat16, the ties between neighbours, and the floats on both their sides.
    Array x(DType::float32, {3 << 20});
    for (uint32_t i = 0; i < x.size(); ++i) {
      const auto number = std::bit_cast<float>((i / 3 << 12U) + i % 3 - 1);
      x.mutable_data<float>()[i] =
          std::fpclassify(number) == FP_SUBNORMAL ? 0 : number;  // A run flushes these.
    }
    NarrowCase c(0);
    const Value given = c.parameter(DType::float32, x.shape(), 0, 0);
    c.arguments[0] = x;
    const auto rounded = [&](Value y) { return convert(convert(y, half), DType::float32); };
    c.expect_exact(rounded(rounded(given) * 1.7), "convert");
  }
}

TEST(CpuHalfFloats, OnlyRoundingsThatChangeNothingAreDropped) {
  for_each_narrow_case(60, [](NarrowCase& c) {
    const DType half = c.random.chance(2) ? DType::float16 : DType::bfloat16;
    const DType other = half == DType::float16 ? DType::bfloat16 : DType::float16;
    const auto fractions = [&] { return c.parameter(DType::float32, {2, 6, 6, 6}, -999, 999) / 7; };
    const ir::WindowDim dim = {2, 1, 1, 0, 1};
    Value x = widen(convert(fractions(), half));
    for (int step = 0; step < 5; ++step) {
      const std::vector<Value> choices = {
          maximum(x, c.random.pick<double>({0, 6, 0.1, -257, 2049})),
          minimum(x, widen(convert(fractions(), c.random.chance(2) ? half : other))),
          maximum(x, fractions()),
          -abs(x),
          x * 3,
          reduce_window(c.random.chance(2) ? ScalarOp::maximum : ScalarOp::add,
                        widen(convert(floor(x), half)), {dim, dim})};
      x = convert(c.random.pick(choices), half);
      x = widen(c.random.chance(2) ? move_axis(x, 1, 3) : x);
    }
    c.expect_exact(x, "convert");
  });
}

TEST(CpuHalfFloats, ARectifierAndMaxPoolingNeedNoRounding) {
  NarrowCase c(1);
  const ir::WindowDim dim = {2, 2};
  const Value x = convert(c.parameter(DType::float32, {1, 8, 8, 16}, -9, 9), DType::float16);
  const Value y = widen(reduce_window(ScalarOp::maximum, maximum(x, 0), {dim, dim}));
  EXPECT_THAT(step_names(compiler::simplify(c.builder.finish({y}))),
              ::testing::ElementsAre("convert+convert+maximum", "max pool [2,2] of [1,8,8,16]"));
}

/// Expects that the first argument is only kept packed, and can be recovered.
void expect_held_once(NarrowCase& c, Value result) {
  const auto target = make_target({}, 1);
  const compiler::Hoisted hoisted = compiler::hoist_stable_work(
      target->prepare(c.builder.finish({result})), static_cast<int>(c.arguments.size()));
  ASSERT_EQ(hoisted.parts.size(), 1);
  const ir::Module& packing = hoisted.parts[0].module;
  ASSERT_TRUE(compiler::only_rearranges(packing));
  const std::vector<Array> packed =
      compiler::Plan(packing, *target).run(std::vector{c.arguments[0]}, ThreadPool::shared(1));
  EXPECT_TRUE(identical(compiler::recover_argument(packing, 0, packed), c.arguments[0]));
}

TEST(CpuNarrowWeights, TheirPackedFormIsTheOnlyCopy) {
  const WithMatrixUnit amx(UnitOperands::bfloat16, modelled_units(UnitOperands::bfloat16)[0]);
  for (const std::string kind : {"bytes", "bfloat16", "int8", "int4"}) {
    SCOPED_TRACE(kind);
    if (kind.starts_with("int") && instruction_set() == InstructionSet::portable) continue;
    NarrowCase c(1);
    const DType wide = kind == "bytes" ? DType::int32 : DType::float32;
    const DType narrow = kind == "bfloat16" ? DType::bfloat16 : DType::int8;
    Value codes = c.parameter(narrow, {333, 201}, -128, 127, ir::Variability::stable);
    if (kind == "int4")
      codes = ir::concat({((codes & 15) ^ 8) - 8, binary(ScalarOp::shift_right, codes, 4)}, 0);
    const Value x = c.parameter(kind.starts_with("int") ? wide : narrow, {2, 201}, 0, 9);
    expect_held_once(c, dot(convert(x, wide), convert(codes, wide), {.transpose_b = true}));
  }
}

}  // namespace
}  // namespace rillet::cpu::testing
