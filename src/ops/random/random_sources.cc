#include "ops/random/random_sources.h"

#include "runtime/random_streams.h"

namespace rillet::ops {
namespace {

using ir::Value;

// The values of `alg`.
constexpr int64_t kPhilox = 1;
constexpr int64_t kAnyAlgorithm = 3;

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

void register_generator_ops(OpRegistry& ops) {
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

}  // namespace

extern const OpFamily kRandomSourcesFamily = {"Random numbers", register_generator_ops};

RandomStream own_stream(Lowering& op, int64_t blocks) {
  const auto generator = op.own_variable([&] {
    const Ints state = {0, op.attr("seed2").as_int(), op.attr("seed").as_int()};
    return Array::from_ints(DType::uint64, state);
  });
  const std::vector<Value> states =
      op.builder().host_call(take_from_stream(op.node(), generator, blocks), {op.read(generator)});
  op.write(generator, states[1]);
  return stream_of(states[0]);
}

void check_seed(const Inference& op, int input) {
  require(op.shape(input).is_compatible_with({2}), "seed must have the shape [2], got {}",
          op.type(input));
}

RandomStream seeded_stream(Value seed) {
  return stream_at(key_for_seed(seed), counter_for_seed(seed));
}

void draw_on_host(Lowering& op, const RandomStream& stream, ir::HostFunction function) {
  std::vector<Value> operands = op.inputs();
  operands.insert(operands.begin(), {stream.key, stream.counter});
  ir::HostCall call = {op.node().op, std::move(function), {}};
  for (int i = 0; i < op.num_outputs(); ++i) call.results.push_back(op.output_type(i));
  const std::vector<Value> results = op.builder().host_call(std::move(call), operands);
  for (int i = 0; i < op.num_outputs(); ++i) op.set_output(i, results[i]);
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
                int seed) {
  return random_op(
      name, "from a seed", std::move(signature), distribution,
      [seed](Inference& op) { check_seed(op, seed); },
      [seed](Lowering& op) { return seeded_stream(op.input(seed)); });
}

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

}  // namespace rillet::ops
