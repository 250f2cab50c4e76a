// Random ops. Each distribution comes in three forms, which differ in where its stream starts.
#include "ops/random/random_sources.h"

namespace rillet::ops {
namespace {

using ir::Value;

void requested_shape(Inference& op) {
  op.with_rank(0, 1);
  op.set_shape(0, op.as_shape(0));
}

/// The distributions that take nothing but a shape. `stateful` may be null.
void add_plain(OpRegistry& ops, const char* stateful, const std::string& seeded, const char* doc,
               Value (*draw)(const RandomStream&, const Type&), DType dtype = DType::float32) {
  const Distribution distribution = {
      .doc = doc,
      .shape = requested_shape,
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
            requested_shape(op);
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
}

}  // namespace

extern const OpFamily kRandomFamily = {"Random numbers", register_random_ops};

}  // namespace rillet::ops
