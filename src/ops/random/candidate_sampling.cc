// Draws the few wrong classes that a sampled loss compares with the right ones.
#include <map>
#include <unordered_set>

#include "core/limits.h"
#include "ops/random/random_draws.h"
#include "ops/random/random_sources.h"
#include "ops/support/host_arrays.h"

namespace rillet::ops {
namespace {

/// A distribution over the classes in [0, range).
struct Classes {
  int64_t range;
  /// How many of them can be drawn.
  int64_t possible;
  std::function<int64_t(RandomDraws&)> draw;
  std::function<double(int64_t)> probability;
};

int64_t range_of(const OpContext& op) {
  const int64_t range = op.attr("range_max").as_int();
  require(range > 0 && range <= int64_t{1} << 62,
          "range_max must be positive and at most 2^62, got {}", range);
  return range;
}

Classes uniform_classes(const OpContext& op) {
  const int64_t range = range_of(op);
  return {
      range, range,
      [range](RandomDraws& draws) { return static_cast<int64_t>(draws.below<uint64_t>(range)); },
      [range](int64_t /*id*/) { return 1 / static_cast<double>(range); }};
}

/// Zipf's law, for a vocabulary that is sorted by frequency.
Classes log_uniform_classes(const OpContext& op) {
  const int64_t range = range_of(op);
  const double span = std::log1p(range);
  return {range, range,
          [=](RandomDraws& draws) {
            return static_cast<int64_t>(std::expm1(draws.uniform<double>() * span)) % range;
          },
          [span](int64_t id) { return std::log1p(1 / static_cast<double>(id + 1)) / span; }};
}

Classes unigram_classes(const OpContext& op) {
  if (!op.attr("vocab_file").as_string().empty() || op.attr("num_shards").as_int() != 1) {
    fail(ErrorCode::unimplemented, "the counts must be in unigrams, and in one shard");
  }
  const std::vector<float>& counts = op.attr("unigrams").as_floats();
  const int64_t range = range_of(op);
  const int64_t reserved = op.attr("num_reserved_ids").as_int();
  require(reserved >= 0 && reserved == range - std::ssize(counts),
          "range_max is {}, but there are {} reserved ids and {} unigrams", range, reserved,
          counts.size());
  std::vector<double> totals = {0};
  int64_t possible = 0;
  for (const float count : counts) {
    const double weight = std::pow(count, op.attr("distortion").as_float());
    require(weight >= 0 && std::isfinite(weight), "a count of {} gives no weight", count);
    totals.push_back(totals.back() + weight);
    possible += totals.back() > totals[totals.size() - 2] ? 1 : 0;
  }
  return {range, possible,
          [=](RandomDraws& draws) {
            const double place = draws.uniform<double>() * totals.back();
            return reserved +
                   (std::upper_bound(totals.begin(), totals.end(), place) - totals.begin() - 1);
          },
          [=](int64_t id) {
            const int64_t i = id - reserved;
            return i < 0 ? 0 : (totals[i + 1] - totals[i]) / totals.back();
          }};
}

/// The operands are a stream and the true classes.
void sample(const Classes& classes, bool is_unique, std::span<const Array> operands,
            std::span<Array> results) {
  RandomDraws draws(operands);
  std::unordered_set<int64_t> seen;
  double tries = 0;
  for (int64_t& id : results[0].mutable_data<int64_t>()) {
    do {
      check_stop();  // The last unique class may be very unlikely.
      id = classes.draw(draws);
      ++tries;
    } while (is_unique && !seen.insert(id).second);
  }
  const auto expect = [&](const Array& ids, Array& counts) {
    auto count = counts.mutable_data<float>().begin();
    for (const int64_t id : ids.data<int64_t>()) {
      require(id >= 0 && id < classes.range, "true_classes must be in [0, {}), got {}",
              classes.range, id);
      const double p = classes.probability(id);
      const bool had_repeats = tries > static_cast<double>(results[0].size());
      *count++ = static_cast<float>(had_repeats ? -std::expm1(tries * std::log1p(-p)) : tries * p);
    }
  };
  expect(operands[2], results[1]);
  expect(results[0], results[2]);
}

Shape true_classes_shape(const Inference& op) {
  return merge_shapes(op.shape(0), {kUnknownDim, op.attr("num_true").as_int()},
                      "the shape of true_classes and num_true");
}

void sampled_shapes(Inference& op) {
  const int64_t count = op.attr("num_sampled").as_int();
  require(count > 0, "num_sampled must be positive, got {}", count);
  op.set_shape(0, {count});
  op.set_shape(1, true_classes_shape(op));
  op.set_shape(2, {count});
}

LoweringRule lower_sampler(Classes (*classes_of)(const OpContext&)) {
  return [classes_of](Lowering& op) {
    const Classes classes = classes_of(op);
    const bool is_unique = op.attr("unique").as_bool();
    const int64_t count = op.output_shape(0)[0];
    require(classes.possible >= (is_unique ? count : 1), "{} classes cannot be drawn from {}",
            count, classes.possible);
    draw_on_host(op, own_stream(op, checked_multiply(count, 2 * kBlocksPerDraw)),
                 [=](std::span<const Array> operands, std::span<Array> results) {
                   sample(classes, is_unique, operands, results);
                 });
  };
}

void lower_all_candidates(Lowering& op) {
  check_indices(op.input(0), op.output_shape(0)[0], "true_classes");
  op.set_output(0, op.builder().iota(DType::int64, op.output_shape(0)));
  for (const int i : {1, 2})
    op.set_output(i, op.builder().fill(DType::float32, op.output_shape(i), 1));
}

void accidental_hits_shape(Inference& op) {
  true_classes_shape(op);
  op.with_rank(1, 1);
  for (int i = 0; i < 3; ++i) op.set_shape(i, {kUnknownDim});
}

void run_accidental_hits(Execution& op) {
  std::map<int64_t, int64_t> places;
  int64_t place = 0;
  for (const int64_t id : op.input(1).data<int64_t>()) places[id] = place++;
  const std::span<const int64_t> true_classes = op.input(0).data<int64_t>();
  Ints rows;
  Ints columns;
  for (int64_t i = 0; i < std::ssize(true_classes); ++i) {
    const auto hit = places.find(true_classes[i]);
    if (hit == places.end()) continue;
    rows.push_back(i / op.shape(0)[1]);
    columns.push_back(hit->second);
  }
  set_int_output(op, 0, rows);
  set_int_output(op, 1, columns);
  fill_with(Array::scalar(std::numeric_limits<float>::lowest()),
            op.allocate_output(2, {std::ssize(rows)}));
}

void register_samplers(OpRegistry& ops) {
  const auto add = [&](const char* name, const char* doc, LoweringRule lower, Attrs attrs = {}) {
    ops.add({.name = name,
             .doc = doc,
             .signature = "true_classes: int64 -> sampled_candidates: int64, "
                          "true_expected_count: float32, sampled_expected_count: float32",
             .attrs = attrs.set("seed", 0).set("seed2", 0),
             .shape = sampled_shapes,
             .lower = std::move(lower),
             .stateful = true});
  };
  add("UniformCandidateSampler", "Classes that are all as likely, and their expected counts.",
      lower_sampler(uniform_classes));
  add("LogUniformCandidateSampler", "Classes by Zipf's law, and their expected counts.",
      lower_sampler(log_uniform_classes));
  add("FixedUnigramCandidateSampler",
      "Classes with given frequencies, and their expected counts. A seed gives other classes than "
      "in TensorFlow.",
      lower_sampler(unigram_classes),
      {{"vocab_file", ""},
       {"distortion", 1.0},
       {"num_reserved_ids", 0},
       {"num_shards", 1},
       {"unigrams", std::vector<float>()}});
  add("AllCandidateSampler", "Every class, once.", lower_all_candidates);
  ops.add({.name = "ComputeAccidentalHits",
           .doc = "Where sampled classes are true ones, and the logit that rules them out.",
           .signature = "true_classes: int64, sampled_candidates: int64 -> indices: int32, "
                        "ids: int64, weights: float32",
           .shape = accidental_hits_shape,
           .run = run_accidental_hits});
}

}  // namespace

extern const OpFamily kCandidateSamplingFamily = {"Random numbers", register_samplers};

}  // namespace rillet::ops
