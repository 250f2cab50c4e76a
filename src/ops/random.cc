// Random ops. Each distribution comes in three forms, which differ in where its stream starts.
#include <random>

#include "ops/common.h"
#include "ops/distributions.h"

namespace rillet::ops {
namespace {

using ir::Value;

// The values of `alg`.
constexpr int64_t kPhilox = 1;
constexpr int64_t kAnyAlgorithm = 3;

/// A generator moves on by this many blocks for each number, however many it really used.
constexpr int64_t kBlocksPerDraw = 256;

RandomStream stream_at(Value key, Value counter) {
  return {bitcast(key, {DType::uint32, {2}}), bitcast(counter, {DType::uint32, {4}})};
}

// A generator's state is uint64[3]: the counter's low and high half, and the key.

RandomStream stream_of(Value state) {
  return stream_at(slice_axis(state, 0, 2, 1), slice_axis(state, 0, 0, 2));
}

Value advanced(Value state, Value blocks) {
  const Value low = slice_axis(state, 0, 0, 1) + blocks;
  const Value high = slice_axis(state, 0, 1, 1) + convert(low < blocks, DType::uint64);
  return ir::concat({low, high, slice_axis(state, 0, 2, 1)}, 0);
}

/// Takes the next `blocks` of the node's own stream.
RandomStream own_stream(Lowering& op, int64_t blocks) {
  const auto generator = op.own_variable([&] {
    Ints state = {0, op.attr("seed2").as_int(), op.attr("seed").as_int()};
    if (state[1] == 0 && state[2] == 0) {
      std::random_device entropy;
      for (const int i : {1, 2}) state[i] = std::uniform_int_distribution<int64_t>()(entropy);
    }
    return Array::from_ints(DType::uint64, state);
  });
  const Value state = op.read(generator);
  op.write(generator, advanced(state, op.builder().constant(Array::scalar<uint64_t>(blocks))));
  return stream_of(state);
}

void check_seed(const Inference& op, int input) {
  require(op.shape(input).is_compatible_with({2}), "seed must have the shape [2], got {}",
          op.type(input));
}

/// One round of Philox under a fixed key spreads a seed, so that similar seeds give unrelated
/// streams. The result is uint64[2]: the key, and the counter's high half.
Value scrambled(Value seed) {
  const Value key =
      seed.builder().constant(Array::from_ints(DType::uint32, {0x3ec8f720, 0x02461e29}));
  const Value counter = bitcast(convert(seed, DType::uint64), {DType::uint32, {4}});
  return bitcast(random_bits(key, counter, 1), {DType::uint64, {2}});
}

Value key_for_seed(Value seed) { return slice_axis(scrambled(seed), 0, 0, 1); }
Value counter_for_seed(Value seed) {
  return pad(slice_axis(scrambled(seed), 0, 1, 1), 0, {{1, 0}});
}

void check_algorithm(Value algorithm) {
  algorithm.builder().check({algorithm}, [](std::span<const Array> operands) {
    const int64_t id = operands[0].to_int();
    if (id == kPhilox || id == kAnyAlgorithm) return;
    fail(ErrorCode::unimplemented, "the only random algorithm is Philox (1), got {}", id);
  });
}

/// What an op draws, whatever its source of bits.
struct Distribution {
  const char* doc;
  ShapeRule shape;
  std::function<Value(Lowering& op, const RandomStream& stream)> draw;
  /// How many blocks a run takes from a node's own stream.
  std::function<int64_t(Lowering& op)> blocks = [](Lowering& op) {
    return checked_multiply(op.output_shape().num_elements(), kBlocksPerDraw);
  };
  Attrs attrs = {};
};

OpDef random_op(const char* name, const char* source, std::string signature,
                const Distribution& distribution, ShapeRule check,
                std::function<RandomStream(Lowering&)> stream) {
  return {.name = name,
          .doc = fmt::format("{}, {}.", distribution.doc, source),
          .signature = std::move(signature),
          .attrs = distribution.attrs,
          .shape =
              [check = std::move(check), shape = distribution.shape](Inference& op) {
                if (check) check(op);
                shape(op);
              },
          .lower = [stream = std::move(stream), draw = distribution.draw](
                       Lowering& op) { op.set_output(0, draw(op, stream(op))); },
          .gradient = no_gradient};
}

OpDef stateful_op(const char* name, std::string signature, const Distribution& distribution) {
  OpDef def = random_op(
      name, "anew on each run", std::move(signature), distribution, {},
      [blocks = distribution.blocks](Lowering& op) { return own_stream(op, blocks(op)); });
  def.attrs.set("seed", 0).set("seed2", 0);
  def.stateful = true;
  return def;
}

OpDef seeded_op(const char* name, std::string signature, const Distribution& distribution,
                int seed = 1) {
  return random_op(
      name, "from a seed", std::move(signature), distribution,
      [seed](Inference& op) { check_seed(op, seed); },
      [seed](Lowering& op) {
        return stream_at(key_for_seed(op.input(seed)), counter_for_seed(op.input(seed)));
      });
}

/// Inputs 1 to 3 are the key, the counter and the algorithm.
OpDef keyed_op(const char* name, std::string signature, const Distribution& distribution) {
  return random_op(
      name, "from a key and a counter", std::move(signature), distribution,
      [](Inference& op) {
        require(op.shape(1).is_compatible_with({1}), "key must have the shape [1], got {}",
                op.type(1));
        const int64_t length = op.with_rank(2, 1)[0];
        require(!is_known(length) || length >= 2, "counter must have two elements, got {}",
                op.type(2));
        op.with_rank(3, 0);
      },
      [](Lowering& op) {
        check_algorithm(op.input(3));
        return stream_at(op.input(1), slice_axis(op.input(2), 0, 0, 2));
      });
}

void given_shape(Inference& op) {
  op.with_rank(0, 1);
  op.set_shape(0, op.as_shape(0));
}

/// The distributions that take nothing but a shape. `stateful` may be null.
void add_plain(OpRegistry& ops, const char* stateful, const std::string& seeded, const char* doc,
               Value (*draw)(const RandomStream&, const Type&), DType dtype = DType::float32) {
  const Distribution distribution = {
      .doc = doc,
      .shape = given_shape,
      .draw = [draw](Lowering& op,
                     const RandomStream& stream) { return draw(stream, op.output_type()); },
      .attrs = {{"dtype", dtype}}};
  const std::string output = fmt::format("-> output: dtype where dtype: {}",
                                         is_floating(dtype) ? "float" : "index|uint32|uint64");
  if (stateful != nullptr) {
    ops.add(stateful_op(stateful, fmt::format("shape: T {}, T: index", output), distribution));
  }
  ops.add(seeded_op(
      seeded.c_str(),
      fmt::format("shape: T, seed: Tseed {}, T: index, Tseed: index|uint32|uint64", output),
      distribution));
  ops.add(keyed_op(
      (seeded + "V2").c_str(),
      fmt::format("shape: Tshape, key: uint64, counter: uint64, alg: int32 {}, Tshape: index",
                  output),
      distribution));
}

void add_uniform_integers(OpRegistry& ops) {
  const Distribution distribution = {
      .doc = "Uniform integers in [minval, maxval)",
      .shape =
          [](Inference& op) {
            op.with_rank(op.num_inputs() - 2, 0);
            op.with_rank(op.num_inputs() - 1, 0);
            given_shape(op);
          },
      .draw =
          [](Lowering& op, const RandomStream& stream) {
            const std::vector<Value> bounds = op.inputs(op.num_inputs() - 2);
            return uniform_integers(stream, op.output_shape(), bounds[0], bounds[1]);
          }};
  ops.add(stateful_op(
      "RandomUniformInt",
      "shape: T, minval: Tout, maxval: Tout -> output: Tout where Tout: index, T: index",
      distribution));
  ops.add(seeded_op("StatelessRandomUniformInt",
                    "shape: T, seed: Tseed, minval: dtype, maxval: dtype -> output: dtype "
                    "where dtype: index, T: index, Tseed: index",
                    distribution));
  ops.add(keyed_op("StatelessRandomUniformIntV2",
                   "shape: Tshape, key: uint64, counter: uint64, alg: int32, minval: dtype, "
                   "maxval: dtype -> output: dtype where dtype: index|uint32|uint64, Tshape: index",
                   distribution));
}

void add_shuffles(OpRegistry& ops) {
  const auto rows = [](Lowering& op) { return op.input(0).size() <= 1 ? 1 : op.shape(0)[0]; };
  const Distribution distribution = {
      .doc = "The slices along the first axis in random order",
      .shape = same_shape,
      .draw =
          [rows](Lowering& op, const RandomStream& stream) {
            return rows(op) == 1 ? op.input(0) : gather(op.input(0), permutation(stream, rows(op)));
          },
      .blocks = [rows](Lowering& op) { return (rows(op) + 2) / 4; }};
  for (OpDef def : {stateful_op("RandomShuffle", "value: T -> output: T", distribution),
                    keyed_op("StatelessShuffle",
                             "value: T, key: uint64, counter: uint64, alg: int32 -> output: T",
                             distribution)}) {
    def.gradient = nullptr;  // The order is not kept, and a zero gradient would be wrong.
    ops.add(std::move(def));
  }
}

void multinomial_shape(Inference& op) {
  const Shape logits = op.with_rank(0, 2);
  require(logits[1] != 0, "there must be at least one class, but the logits are {}", op.type(0));
  op.with_rank(1, 0);
  const std::optional<int64_t> count = op.integer(1);
  require(count.value_or(0) >= 0, "num_samples cannot be negative, got {}", count.value_or(0));
  op.set_shape(0, {logits[0], count.value_or(kUnknownDim)});
}

void add_multinomials(OpRegistry& ops) {
  const Distribution distribution = {
      .doc = "Class numbers drawn from the softmax of each row",
      .shape = multinomial_shape,
      .draw =
          [](Lowering& op, const RandomStream& stream) {
            return convert(categorical(stream, op.input(0), op.output_shape()[1]),
                           op.output_dtype());
          },
      .blocks =
          [](Lowering& op) {
            const Shape& shape = op.output_shape();
            const int64_t words = (shape[1] + 3) / 4 * 8;  // Two a draw, in whole blocks.
            return checked_multiply(shape[0], words * kBlocksPerDraw);
          },
      .attrs = {{"output_dtype", DType::int64}}};
  ops.add(stateful_op("Multinomial",
                      "logits: T, num_samples: int32 -> output: output_dtype "
                      "where T: real, output_dtype: index",
                      distribution));
  ops.add(seeded_op("StatelessMultinomial",
                    "logits: T, num_samples: int32, seed: Tseed -> output: output_dtype "
                    "where T: real, Tseed: index, output_dtype: index",
                    distribution, 2));
}

void key_and_counter_shape(Inference& op) {
  check_seed(op, 0);
  op.set_shape(0, {1});
  op.set_shape(1, {2});
  if (op.num_outputs() > 2) op.set_shape(2, {});
}

void lower_key_and_counter(Lowering& op) {
  op.set_output(0, key_for_seed(op.input(0)));
  op.set_output(1, counter_for_seed(op.input(0)));
  if (op.num_outputs() > 2) op.set_output(2, op.builder().scalar(DType::int32, kPhilox));
}

void skip_shape(Inference& op) {
  for (int input = 0; input < 3; ++input) op.with_rank(input, 0);
  if (op.num_outputs() > 0) op.set_shape(0, {3});
}

void lower_skip(Lowering& op) {
  const auto generator = op.variable(0);
  check_algorithm(op.input(1));
  const Value state = op.read(generator);
  require(state.type() == Type{DType::int64, {3}}, "a generator's state must be int64[3], got {}",
          state.type());
  const Value blocks = convert(op.input(2), DType::uint64) * kBlocksPerDraw;
  op.write(generator,
           bitcast(advanced(bitcast(state, {DType::uint64, {3}}), blocks), state.type()));
  if (op.num_outputs() > 0) op.set_output(0, state);
}

void add_generator_ops(OpRegistry& ops) {
  ops.add({.name = "StatelessRandomGetKeyCounter",
           .doc = "The key and the counter at which a seed's stream starts.",
           .signature = "seed: Tseed -> key: uint64, counter: uint64 where Tseed: index",
           .shape = key_and_counter_shape,
           .lower = lower_key_and_counter});
  ops.add(
      {.name = "StatelessRandomGetKeyCounterAlg",
       .doc = "The key, the counter and the algorithm of a seed's stream.",
       .signature = "seed: Tseed -> key: uint64, counter: uint64, alg: int32 where Tseed: index",
       .shape = key_and_counter_shape,
       .lower = lower_key_and_counter});
  ops.add({.name = "StatelessRandomGetAlg",
           .doc = "The number of the random algorithm, which is Philox.",
           .signature = "-> alg: int32",
           .shape = scalar_shape,
           .lower = [](Lowering& op) {
             op.set_output(0, op.builder().scalar(DType::int32, kPhilox));
           }});
  ops.add({.name = "RngReadAndSkip",
           .doc = "Returns the state in a generator's variable, and moves it on.",
           .signature = "resource: resource, alg: int32, delta: uint64 -> value: int64",
           .shape = skip_shape,
           .lower = lower_skip,
           .gradient = no_gradient,
           .stateful = true});
  ops.add({.name = "RngSkip",
           .doc = "Moves on the state in a generator's variable.",
           .signature = "resource: resource, algorithm: int64, delta: int64 ->",
           .shape = skip_shape,
           .lower = lower_skip,
           .stateful = true});
}

void register_random_ops(OpRegistry& ops) {
  add_plain(ops, "RandomUniform", "StatelessRandomUniform", "Uniform numbers in [0, 1)", uniform);
  add_plain(ops, "RandomStandardNormal", "StatelessRandomNormal", "Standard normal numbers",
            normal);
  add_plain(ops, "TruncatedNormal", "StatelessTruncatedNormal",
            "Standard normal numbers between -2 and 2", truncated_normal);
  add_plain(ops, nullptr, "StatelessRandomUniformFullInt", "Integers with uniform bits",
            uniform_bits, DType::uint64);
  add_uniform_integers(ops);
  add_shuffles(ops);
  add_multinomials(ops);
  add_generator_ops(ops);
}

const OpFamily kFamily("Random numbers", register_random_ops);

}  // namespace
}  // namespace rillet::ops
