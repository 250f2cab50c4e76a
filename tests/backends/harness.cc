#include "backends/harness.h"

#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "evaluator/evaluate.h"

namespace rillet::backends {
namespace {

Array converted(const Array& array, DType dtype) {
  const ir::Instruction convert(ir::Opcode::elementwise, {dtype, array.shape()}, {0},
                                ir::ScalarOp::convert);
  return reference::evaluate(convert, std::span(&array, 1))[0];
}

// A complex number gives two.
Array as_doubles(const Array& array) {
  if (!is_complex(array.dtype())) return converted(array, DType::float64);
  return converted(array, DType::complex128).reinterpreted({DType::float64, {2 * array.size()}});
}

// A copy that is followed by a page which cannot be read.
Array guarded(const Array& array) {
  const auto page = static_cast<size_t>(getpagesize());
  const size_t bytes = (array.bytes() + page - 1) / page * page;
  auto* block = static_cast<std::byte*>(
      mmap(nullptr, bytes + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  mprotect(block + bytes, page, PROT_NONE);
  std::byte* data = block + bytes - array.bytes();
  if (array.size() > 0) std::memcpy(data, array.raw(), array.bytes());
  return Array::wrap(array.type(), data,
                     {block, [=](void* pages) { munmap(pages, bytes + page); }});
}

}  // namespace

std::vector<Array> random_parameters(const ir::Module& module, double scale) {
  std::vector<Array> parameters;
  uint32_t state = 1;
  for (const ir::Instruction& instruction : module.instructions) {
    if (instruction.opcode != ir::Opcode::parameter) continue;
    const DType dtype = instruction.type.dtype;
    Array numbers(DType::float64, instruction.type.shape);
    auto* number = static_cast<double*>(numbers.mutable_raw());
    const double factor = is_floating(dtype) ? scale : 1;
    const int lowest = is_unsigned_integer(dtype) ? 0 : -3;
    for (const double* end = number + numbers.size(); number != end; ++number) {
      state = state * 1664525U + 1013904223U;
      *number = factor * (lowest + static_cast<int>((state >> 16U) % 7));
    }
    parameters.push_back(guarded(converted(numbers, dtype)));
  }
  return parameters;
}

std::vector<Array> awkward_parameters(const ir::Module& module) {
  std::vector<Array> parameters = random_parameters(module, 1);
  Random random(1);
  for (Array& parameter : parameters) {
    if (!is_floating(parameter.dtype()) || parameter.size() == 0) continue;
    Array numbers = converted(parameter, DType::float64);
    auto* number = static_cast<double*>(numbers.mutable_raw());
    for (int64_t i = 0, size = numbers.size(); i < size;) {
      const int64_t length = std::min(size - i, random.between(1, 1 + size / 8));
      if (random.chance(2)) std::fill_n(number + i, length, random.chance(3) ? -0.0 : number[i]);
      i += length;
    }
    if (&parameter == parameters.data()) {
      for (const double infinity : {HUGE_VAL, -HUGE_VAL}) {
        number[random.between(0, numbers.size() - 1)] = infinity;
      }
    }
    parameter = guarded(converted(numbers, parameter.dtype()));
  }
  return parameters;
}

void expect_close(const Array& actual, const Array& expected, double tolerance) {
  ASSERT_EQ(to_string(actual.type()), to_string(expected.type()));
  if (identical(actual, expected)) return;
  ASSERT_TRUE(is_floating(real_dtype(actual.dtype()))) << "the elements differ";
  const Array wide_actual = as_doubles(actual);
  const Array wide_expected = as_doubles(expected);
  const double* a = wide_actual.data<double>().data();
  const double* e = wide_expected.data<double>().data();
  for (int64_t i = 0, size = wide_actual.size(); i < size; ++i) {
    if (a[i] != e[i] && !(std::isnan(a[i]) && std::isnan(e[i]))) {
      ASSERT_NEAR(a[i], e[i], tolerance) << "at element " << i;
    }
  }
}

Ints Random::permutation(int rank) {
  Ints axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  std::shuffle(axes.begin(), axes.end(), engine_);
  return axes;
}

void expect_random_modules_match(
    int count, const std::function<std::vector<ir::Value>(ir::Builder&, Random&)>& build,
    double tolerance) {
  // --gtest_shuffle with --gtest_repeat tries other seeds.
  const int first = GTEST_FLAG_GET(shuffle) ? ::testing::UnitTest::GetInstance()->random_seed() : 0;
  for (int i = 0; i < count && !::testing::Test::HasFailure(); ++i) {
    SCOPED_TRACE(fmt::format("module {}", i));
    Random random(first * count + i);
    ir::Builder builder;
    const std::vector<ir::Value> results = build(builder, random);
    expect_matches_reference(builder.finish(results), tolerance);
  }
}

}  // namespace rillet::backends
