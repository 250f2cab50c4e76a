#include "rillet/random.h"

#include "core/check.h"
#include "rillet/graph.h"
#include "rillet/math.h"
#include "runtime/random_seeds.h"
#include "runtime/random_streams.h"

namespace rillet {
namespace {

Seeds seeds_for(const RandomOptions& options) { return next_seeds(options.seed); }

Attrs seed_attrs(const Seeds& seeds) {
  Attrs attrs = {{"seed", seeds.seed}, {"seed2", seeds.seed2}};
  if (!building_graph()) attrs.set(kSeedEpochAttr, seed_epoch());
  return attrs;
}

/// Calls a stateless op, whose first input is followed by the generator and then by `rest`.
Tensor draw_at(const char* op, const Tensor& first, const Tensor& key, const Tensor& counter,
               const Attrs& attrs, const std::vector<Tensor>& rest = {}) {
  constexpr int32_t kPhilox = 1;
  std::vector<Tensor> inputs = {first, key, counter, Tensor::scalar(kPhilox)};
  inputs.insert(inputs.end(), rest.begin(), rest.end());
  return call(op, inputs, attrs);
}

Tensor draw_seeded(const char* op, const Operand& first, const Operand& seed,
                   const Attrs& attrs = {}, const std::vector<Tensor>& rest = {}) {
  const Operation start = operation("StatelessRandomGetKeyCounter", {seed});
  return draw_at(op, first.tensor(), start.output(0), start.output(1), attrs, rest);
}

/// Seeds that are used once go in as data. As attributes, each pair would compile a plan.
Tensor draw(const char* stateful_op, const char* stateless_op, const Operand& first,
            const RandomOptions& options, Attrs attrs = {}, std::vector<Tensor> rest = {}) {
  const Seeds seeds = seeds_for(options);
  if (seeds.single_use) {
    const Tensor key = Tensor::of({static_cast<uint64_t>(seeds.seed)});
    const Tensor counter = Tensor::of({uint64_t{0}, static_cast<uint64_t>(seeds.seed2)});
    return draw_at(stateless_op, first.tensor(), key, counter, attrs, rest);
  }
  for (const auto& [name, value] : seed_attrs(seeds)) attrs.set(name, value);
  rest.insert(rest.begin(), first.tensor());
  return call(stateful_op, rest, attrs);
}

Attrs floating(const RandomOptions& options) {
  return {{"dtype", options.dtype.value_or(DType::float32)}};
}

/// The options, with the dtype of whichever parameter is a tensor if they name none.
RandomOptions typed_by(RandomOptions options, const Operand& a, const Operand& b) {
  if (!options.dtype && !a.is_literal()) options.dtype = a.dtype();
  if (!options.dtype && !b.is_literal()) options.dtype = b.dtype();
  return options;
}

std::vector<Tensor> integer_bounds(const RandomOptions& options, const Operand& low,
                                   const Operand& high) {
  const bool wide = low.dtype() == DType::int64 || high.dtype() == DType::int64;
  const DType dtype =
      typed_by(options, low, high).dtype.value_or(wide ? DType::int64 : DType::int32);
  return {low.tensor_like(dtype), high.tensor_like(dtype)};
}

}  // namespace

void set_random_seed(std::optional<int64_t> seed) {
  reset_seeds(seed);
  forget_restored_streams();
}

Tensor random_uniform(const Operand& shape, const RandomOptions& options) {
  return draw("RandomUniform", "StatelessRandomUniformV2", shape, options, floating(options));
}

Tensor random_uniform(const Operand& shape, const Operand& low, const Operand& high,
                      const RandomOptions& options) {
  const Tensor unit = random_uniform(shape, typed_by(options, low, high));
  return unit * (high.tensor_like(unit.dtype()) - low) + low;
}

Tensor random_integers(const Operand& shape, const Operand& low, const Operand& high,
                       const RandomOptions& options) {
  return draw("RandomUniformInt", "StatelessRandomUniformIntV2", shape, options, {},
              integer_bounds(options, low, high));
}

Tensor random_normal(const Operand& shape, const RandomOptions& options) {
  return draw("RandomStandardNormal", "StatelessRandomNormalV2", shape, options, floating(options));
}

Tensor random_normal(const Operand& shape, const Operand& mean, const Operand& stddev,
                     const RandomOptions& options) {
  return random_normal(shape, typed_by(options, mean, stddev)) * stddev + mean;
}

Tensor truncated_normal(const Operand& shape, const RandomOptions& options) {
  return draw("TruncatedNormal", "StatelessTruncatedNormalV2", shape, options, floating(options));
}

Tensor truncated_normal(const Operand& shape, const Operand& mean, const Operand& stddev,
                        const RandomOptions& options) {
  return truncated_normal(shape, typed_by(options, mean, stddev)) * stddev + mean;
}

Tensor random_shuffle(const Operand& x, const RandomOptions& options) {
  return draw("RandomShuffle", "StatelessShuffle", x, options);
}

Tensor random_categorical(const Operand& logits, const Operand& count,
                          const RandomOptions& options) {
  const DType dtype = options.dtype.value_or(DType::int64);
  const Seeds seeds = seeds_for(options);
  const Tensor samples = cast(count, DType::int32);
  if (seeds.single_use) {
    return call("StatelessMultinomial", {logits, samples, Tensor::of({seeds.seed, seeds.seed2})},
                {{"output_dtype", dtype}});
  }
  return call("Multinomial", {logits, samples}, seed_attrs(seeds).set("output_dtype", dtype));
}

namespace stateless {

Tensor random_uniform(const Operand& shape, const Operand& seed, DType dtype) {
  return draw_seeded("StatelessRandomUniformV2", shape, seed, {{"dtype", dtype}});
}

Tensor random_integers(const Operand& shape, const Operand& low, const Operand& high,
                       const Operand& seed) {
  return draw_seeded("StatelessRandomUniformIntV2", shape, seed, {}, integer_bounds({}, low, high));
}

Tensor random_normal(const Operand& shape, const Operand& seed, DType dtype) {
  return draw_seeded("StatelessRandomNormalV2", shape, seed, {{"dtype", dtype}});
}

Tensor truncated_normal(const Operand& shape, const Operand& seed, DType dtype) {
  return draw_seeded("StatelessTruncatedNormalV2", shape, seed, {{"dtype", dtype}});
}

Tensor random_shuffle(const Operand& x, const Operand& seed) {
  return draw_seeded("StatelessShuffle", x, seed);
}

Tensor random_categorical(const Operand& logits, const Operand& count, const Operand& seed) {
  return call("StatelessMultinomial", {logits, cast(count, DType::int32), seed});
}

}  // namespace stateless
}  // namespace rillet
