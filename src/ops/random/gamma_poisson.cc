// Gamma and Poisson numbers, by rejection. Each result has its own stretch of the stream.
#include "ops/random/random_draws.h"
#include "ops/random/random_sources.h"
#include "rillet/math.h"

namespace rillet::ops {
namespace {

using ir::Value;

/// Converts a whole block of the stream at a time, and hands out its last number first.
template <class T>
class BlockBuffer {
 public:
  explicit BlockBuffer(RandomDraws& draws) : draws_(draws) {}

  T uniform() {
    if (uniforms_left_ == 0) {
      for (T& value : uniforms_) value = draws_.uniform<T>();
      uniforms_left_ = uniforms_.size();
    }
    return uniforms_[--uniforms_left_];
  }

  double normal() {
    if (normals_left_ == 0) {
      normals_ = draws_.normal_pair<double>();
      normals_left_ = normals_.size();
    }
    return normals_[--normals_left_];
  }

 private:
  RandomDraws& draws_;
  std::array<T, 4 * sizeof(uint32_t) / sizeof(T)> uniforms_{};
  std::array<double, 2> normals_{};
  size_t uniforms_left_ = 0;
  size_t normals_left_ = 0;
};

/// Marsaglia and Tsang, "A simple method for generating gamma variables", 2000.
double draw_gamma(RandomDraws& draws, double alpha) {
  BlockBuffer<double> next(draws);
  if (!(alpha >= 0)) return std::numeric_limits<double>::quiet_NaN();
  if (std::isinf(alpha)) return alpha;
  if (alpha == 1) return -std::log(1 - next.uniform());
  // A small alpha is raised by one, and the result scaled down to match.
  const double d = alpha + (alpha < 1 ? 2.0 : -1.0) / 3;
  while (true) {
    const double x = next.normal();
    const double v = std::pow(1 + x / (3 * std::sqrt(d)), 3);
    if (v <= 0 || std::log(next.uniform()) >= x * x / 2 + d * (1 - v + std::log(v))) continue;
    return alpha < 1 ? d * v * std::pow(next.uniform(), 1 / alpha) : d * v;
  }
}

/// Hörmann, "The transformed rejection method for generating Poisson random variables", 1993.
template <class T>
T draw_large_poisson(BlockBuffer<T>& next, T rate) {
  const T b = T(0.931) + T(2.53) * std::sqrt(rate);
  const T a = T(-0.059) + T(0.02483) * b;
  const T scale = T(1.1239) + T(1.1328) / (b - T(3.4));
  while (true) {
    const T u = next.uniform() - T(0.5);
    const T v = next.uniform();
    const T margin = T(0.5) - std::abs(u);
    const T k = std::floor((2 * a / margin + b) * u + rate + T(0.43));
    if (margin >= T(0.07) && v <= T(0.9277) - T(3.6224) / (b - 2)) return k;
    if (k < 0 || (margin < T(0.013) && v > margin)) continue;
    int sign = 0;  // std::lgamma would write it to a global.
    const T log_mass = k * std::log(rate) - rate - static_cast<T>(lgamma_r(k + 1, &sign));
    if (std::log(v * scale / (a / (margin * margin) + b)) <= log_mass) return k;
  }
}

template <class T>
T draw_poisson(RandomDraws& draws, T rate) {
  BlockBuffer<T> next(draws);
  if (std::isnan(rate) || rate == std::numeric_limits<T>::infinity()) return rate;
  if (rate >= 10) return draw_large_poisson(next, rate);
  // The number of exponential waits that fit into the interval.
  T count = 0;
  for (T product = next.uniform(); product > std::exp(-rate); product *= next.uniform()) ++count;
  return count;
}

/// Draws one result for each element of the output, whose last axes are those of `parameters`.
template <class T>
Value draw_each(Lowering& op, const RandomStream& stream, Value parameters,
                T (*draw)(RandomDraws&, T)) {
  const auto fill = [draw](std::span<const Array> operands, std::span<Array> results) {
    const std::span<const T> given = operands[2].data<T>();
    const std::span<T> drawn = results[0].mutable_data<T>();
    for (size_t i = 0; i < drawn.size(); ++i) {
      const size_t column = i % given.size();
      const size_t place = column * (drawn.size() / given.size()) + i / given.size();
      RandomDraws draws(operands, place * kBlocksPerDraw);
      drawn[i] = draw(draws, given[column]);
    }
  };
  return op.builder().host_call({op.node().op, fill, {{dtype_of<T>, op.output_shape()}}},
                                {stream.key, stream.counter, convert(parameters, dtype_of<T>)})[0];
}

Value draw_gammas(Lowering& op, const RandomStream& stream) {
  return convert(draw_each(op, stream, op.input(op.num_inputs() - 1), draw_gamma),
                 op.output_dtype());
}

Value draw_poissons(Lowering& op, const RandomStream& stream) {
  const Value rates = op.input(op.num_inputs() - 1);
  return convert(is_half(rates.dtype()) ? draw_each(op, stream, rates, draw_poisson<float>)
                                        : draw_each(op, stream, rates, draw_poisson<double>),
                 op.output_dtype());
}

/// The stateful ops take the shape of one parameter's samples.
void samples_then_parameters(Inference& op) {
  op.with_rank(0, 1);
  op.set_shape(0, op.as_shape(0).concat(op.shape(1)));
}

/// The stateless ones take the whole shape.
void ending_in_parameters(Inference& op) {
  op.with_rank(0, 1);
  const Shape shape = op.as_shape(0);
  const Shape& parameters = op.shape(op.num_inputs() - 1);
  if (shape.has_rank() && parameters.has_rank()) {
    const int leading = shape.rank() - parameters.rank();
    require(leading >= 0 && shape.slice(leading, shape.rank()).is_compatible_with(parameters),
            "shape must end with the shape of {}, got {} and {}",
            op.input_name(op.num_inputs() - 1), shape, parameters);
  }
  op.set_shape(0, shape);
}

/// A sample moves with alpha so that its quantile stays the same.
void gamma_gradient(Backprop& op) {
  const int last = op.num_inputs() - 1;
  const Tensor slope = call("RandomGammaGrad", {op.input(last), op.output()});
  op.set(last, unbroadcast(op.upstream() * slope, op.input(last)));
}

void register_gamma_ops(OpRegistry& ops) {
  const Distribution stateless = {"Gamma numbers", ending_in_parameters, draw_gammas};
  for (OpDef def :
       {stateful_op("RandomGamma", "shape: S, alpha: T -> output: T where S: index, T: float",
                    {stateless.doc, samples_then_parameters, draw_gammas}),
        seeded_op("StatelessRandomGammaV2",
                  "shape: T, seed: Tseed, alpha: dtype -> output: dtype "
                  "where dtype: float, T: index, Tseed: index",
                  stateless),
        keyed_op("StatelessRandomGammaV3",
                 "shape: shape_dtype, key: uint64, counter: uint64, alg: int32, alpha: dtype -> "
                 "output: dtype where dtype: float, shape_dtype: index",
                 stateless)}) {
    def.gradient = gamma_gradient;
    ops.add(std::move(def));
  }
}

void register_poisson_ops(OpRegistry& ops) {
  Distribution poisson = {"Poisson counts", samples_then_parameters, draw_poissons};
  ops.add(stateful_op("RandomPoisson",
                      "shape: S, rate: dtype -> output: dtype where S: index, dtype: float",
                      poisson));
  poisson.attrs = {{"dtype", DType::int64}};
  ops.add(stateful_op(
      "RandomPoissonV2",
      "shape: S, rate: R -> output: dtype where S: index, R: float|index, dtype: float|index",
      poisson));
  poisson.shape = ending_in_parameters;
  ops.add(seeded_op("StatelessRandomPoisson",
                    "shape: T, seed: Tseed, lam: Rtype -> output: dtype "
                    "where Rtype: float|index, dtype: float|index, T: index, Tseed: index",
                    poisson));
}

}  // namespace

extern const OpFamily kGammaPoissonFamily = {"Random numbers", [](OpRegistry& ops) {
                                               register_gamma_ops(ops);
                                               register_poisson_ops(ops);
                                             }};

}  // namespace rillet::ops
