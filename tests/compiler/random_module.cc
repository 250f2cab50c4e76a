#include "compiler/random_module.h"

#include <cmath>

#include "backends/harness.h"

namespace rillet::testing {
namespace {

using ir::ScalarOp;
using ir::Value;

class Generator {
 public:
  Generator(unsigned seed, bool is_awkward) : random_(seed), is_awkward_(is_awkward) {}

  RandomModule generate() {
    values_ = {source(random_shape(), 2), source(random_shape(), 2), source(random_shape(), 1)};
    for (int64_t i = random_.between(5, 40); i > 0; --i) {
      const Value x = random_.chance(3) ? random_.pick(values_) : values_.back();
      const Value next = step(x);
      if (next.size() <= 2000) values_.push_back(next);
    }
    const std::vector<Value> results = {values_.back(), random_.pick(values_),
                                        random_.pick(values_)};
    return {builder_.finish(results), arguments_};
  }

 private:
  Shape random_shape() {
    Shape shape;
    for (int64_t rank = random_.between(1, 4); rank > 0; --rank)
      shape.push_back(random_.size({1, 2, 3, 4, 6}));
    return shape;
  }

  // A constant for kind 0, a stable parameter for 1, and a varying one for 2.
  Value source(const Shape& shape, int64_t kind) {
    Array value(DType::float64, shape);
    for (double& element : value.mutable_data<double>()) {
      element = is_awkward_ && kind == 2 && random_.chance(2)
                    ? random_.pick<double>({0.0, -0.0, -0.0, 1e17, -1e17, HUGE_VAL, NAN})
                    : static_cast<double>(random_.between(1, 8)) / 4;
    }
    if (kind == 0) return builder_.constant(value);
    if (kind == 1) value.restamp();
    arguments_.push_back(value);
    return builder_.parameter(value.type(),
                              kind == 1 ? ir::Variability::stable : ir::Variability::varying);
  }

  Value weights(const Shape& shape) { return source(shape, random_.between(0, 1)); }

  Value partner(Value x) {
    if (random_.chance(4))
      return builder_.fill(x.dtype(), x.shape(), static_cast<double>(random_.between(1, 2)));
    Shape shape = x.shape();
    for (int axis = 0; axis < shape.rank(); ++axis)
      shape[axis] = random_.chance(2) ? 1 : shape[axis];
    return broadcast_to(source(shape, random_.between(0, 2)), x.shape());
  }

  Value regrouped(Value x) {
    Shape shape;
    for (int64_t rest = x.size(); rest > 1 || shape.rank() == 0;) {
      const int64_t size = shape.rank() == 3 ? rest : random_.between(1, 6);
      if (rest % size != 0) continue;
      shape.push_back(size);
      rest /= size;
    }
    return reshape(x, shape);
  }

  Value sliced(Value x) {
    const auto axis = static_cast<int>(random_.between(0, x.rank() - 1));
    const int64_t start = random_.between(0, x.dim(axis) - 1);
    const Value part = slice_axis(x, axis, start, random_.between(1, x.dim(axis) - start));
    return random_.chance(2) ? reverse(part, {axis}) : part;
  }

  Value product(Value x) {
    const int64_t in = x.dim(-1);
    const int64_t out = random_.between(1, 4);
    if (x.rank() == 4) {
      const Value padded = pad(x, static_cast<double>(random_.between(0, 1)),
                               {{}, {1, random_.between(0, 2)}, {2, 0}, {}});
      const ir::Window window = {{.size = 2, .pad_high = 1}, {.size = 3, .stride = 2}};
      return convolution(padded, weights({2, 3, in, out}), {window});
    }
    const Value rows = x.rank() == 1 ? reshape(x, {1, in}) : x;
    if (random_.chance(2)) return dot(rows, weights({in, out}));
    return random_.chance(2) ? dot(rows, weights({out, in}), {.transpose_b = true})
                             : dot(rows, transpose(weights({out, in}), {1, 0}));
  }

  Value scaled(Value x) {
    for (int64_t i = random_.between(1, 4); i > 0; --i) {
      const auto op = random_.pick<ScalarOp>(
          {ScalarOp::add, ScalarOp::subtract, ScalarOp::multiply, ScalarOp::divide});
      const Value vector = weights({random_.chance(4) ? 1 : x.dim(-1)});
      x = op != ScalarOp::divide && random_.chance(3) ? binary(op, vector, x)
                                                      : binary(op, x, vector);
    }
    return x;
  }

  Value split_by_host(Value x) {
    const auto copy_twice = [](std::span<const Array> operands, std::span<Array> results) {
      for (Array& result : results) copy_elements(operands[0], 0, result, 0, result.size());
    };
    return random_.pick(builder_.host_call({"copy", copy_twice, {x.type(), x.type()}}, {x}));
  }

  Value step(Value x) {
    // clang-format off
    switch (random_.between(0, 12)) {
      case 0: return tanh(x) * tanh(x);
      case 1: return x * partner(x) + 0;
      case 2: return partner(x) - partner(x);
      case 3: return select(x < partner(x), x, power(partner(x), 2));
      case 4: return regrouped(x);
      case 5: return transpose(x, random_.permutation(x.rank()));
      case 6: return sliced(x);
      case 7: return x.rank() < 4 ? broadcast_to(x, Shape{3}.concat(x.shape())) : -x;
      case 8: return reduce(ScalarOp::add, x, {random_.between(0, x.rank() - 1)}, true);
      case 9: return split_by_host(x);
      case 10: return x + builder_.iota(x.dtype(), x.shape());
      default: return scaled(product(x));
    }
    // clang-format on
  }

  backends::Random random_;
  bool is_awkward_;
  ir::Builder builder_;
  std::vector<Value> values_;
  std::vector<Array> arguments_;
};

}  // namespace

RandomModule random_module(unsigned seed, bool is_awkward) {
  return Generator(seed, is_awkward).generate();
}

}  // namespace rillet::testing
