#include "tuning/scoring.h"

#include <algorithm>

#include "graph/handles.h"
#include "rillet/rillet.h"
#include "runtime/call_sites.h"
#include "runtime/random_seeds.h"
#include "tuning/cells.h"
#include "tuning/inputs.h"

namespace rillet {
namespace tuning {
namespace {

/// Labels may lack axes of size 1 or have more, and an example's may be flat, as a tf.Example's
/// are. They are never broadcast, nor read in another layout.
Tensor shaped_as(const Tensor& labels, const Tensor& like) {
  const Shape& wanted = like.shape();
  const Shape& given = labels.shape();
  if (wanted.is_fully_known() && given.is_fully_known()) {
    require(given.rank() <= 2 ? wanted.num_elements() == given.num_elements()
                              : sizes_but_ones(wanted) == sizes_but_ones(given),
            "the loss needs labels of the shape {}, but a batch has {}", wanted, given);
  }
  return reshape(labels, shape_of(like));
}

/// What a softmax or a sigmoid would make these of.
Tensor unsquashed(const Tensor& probabilities, Squashing squashing, const std::string& loss) {
  constexpr double kEpsilon = 1e-7;  // As in Keras.
  constexpr double kSlack = 1e-2;
  const std::string other = squashing == Squashing::sigmoid ? "sigmoid_cross_entropy"
                            : loss.starts_with("sparse")    ? "sparse_softmax_cross_entropy"
                                                            : "softmax_cross_entropy";
  // Clipping would hide that they are logits, and leave most of them without a gradient.
  const ControlDependencies checked(std::vector{assert_true(
      !any(probabilities < -kSlack || probabilities > 1 + kSlack),
      fmt::format(
          "{} takes probabilities, but the output is not between 0 and 1. For logits, use {}", loss,
          other))});
  const Tensor inside = clip(probabilities, kEpsilon, 1 - kEpsilon);
  return squashing == Squashing::softmax ? log(inside) : log(inside) - log1p(-inside);
}

/// The examples with the greatest losses, by their places.
class Worst {
 public:
  void offer(int64_t place, ScoredExample example) {
    constexpr size_t kKept = 24;
    if (std::isnan(example.loss)) example.loss = INFINITY;
    if (kept_.size() == kKept && example.loss <= kept_.back().second.loss) return;
    const auto after = std::ranges::find_if(
        kept_, [&](const auto& other) { return other.second.loss < example.loss; });
    kept_.emplace(after, place, std::move(example));
    if (kept_.size() > kKept) kept_.pop_back();
  }

  /// Calls `show` with each of them, and gives them in their order.
  std::vector<ScoredExample> shown(
      const ExampleStream& all, const std::function<void(const Example&, ScoredExample&)>& show) {
    std::map<int64_t, ScoredExample*> by_place;
    for (auto& [place, example] : kept_) by_place[place] = &example;
    for (int64_t place = 0; !by_place.empty(); ++place) {
      const std::optional<Example> example = all();
      if (place == by_place.begin()->first)
        show(example.value(),
             *by_place.extract(place).mapped());  // NOLINT(bugprone-unchecked-optional-access)
    }
    std::vector<ScoredExample> examples;
    for (auto& [place, example] : kept_) examples.push_back(std::move(example));
    return examples;
  }

 private:
  std::vector<std::pair<int64_t, ScoredExample>> kept_;
};

std::string thumbnail(const Tensor& picture) {
  constexpr double kLongestSide = 128;
  const Shape& shape = picture.shape();
  const double factor =
      std::min(1.0, kLongestSide / static_cast<double>(std::max(shape[0], shape[1])));
  const auto side = [&](int axis) {
    return std::max<int64_t>(std::llround(factor * static_cast<double>(shape[axis])), 1);
  };
  return encode_png(picture, {.size = std::array{side(0), side(1)}}).item<std::string>();
}

}  // namespace

Scorer::Scorer(const Problem& problem, const Model& model, const std::string& signature)
    : problem_(problem), model_(model), signature_(signature) {
  if (problem.loss().squashing == Squashing::none) return;
  // From the logits, even an example that is far off has a gradient.
  formats::FlatSignature flat = flat_signature(model, signature);
  const std::string& key = problem.task().output;
  const auto [squashing, logits] = last_squashing(output_named(flat, key));
  is_cut_ = squashing == problem.loss().squashing;
  if (!is_cut_) return;
  flat.body.outputs[std::ranges::find(flat.outputs, key) - flat.outputs.begin()] = logits;
  formats::FlatSignatures cut;
  cut.emplace(formats::kDefaultSignature, std::move(flat));
  model_ = formats::as_model(formats::model_of(cut, model.session()));
  signature_.clear();
}

Tensor Scorer::unsquashed_output(Tensor output) const {
  if (is_half(output.dtype())) output = cast(output, DType::float32);
  const Squashing squashing = problem_.loss().squashing;
  return is_cut_ || squashing == Squashing::none
             ? output
             : unsquashed(output, squashing, problem_.task().loss);
}

Scored Scorer::operator()(NamedTensors batch) const {
  const Tensor given = batch.extract(kLabelKey).mapped();
  NamedTensors outputs = model_.call(signature_, batch);
  Scored scored =
      compare(unsquashed_output(outputs.extract(problem_.task().output).mapped()), given);
  scored.regularization_loss = outputs[kRegularizationLoss];
  return scored;
}

Scored Scorer::compare(const Tensor& output, const Tensor& given) const {
  const auto by_example = [&](const Tensor& x) {
    return reshape(x, stack({dim_of(given, 0), constant(-1)}));
  };
  const auto wide = [](const Tensor& x) { return cast(x, DType::float64); };
  const auto mean_of = [&](const Tensor& x) {
    return wide(mean(by_example(cast(x, output.dtype())), 1));
  };
  const auto first_of = [&](const Tensor& x) { return wide(by_example(x)[{Slice{}, 0}]); };
  const Loss& loss = problem_.loss();
  if (loss.target == Loss::Target::class_number) {
    const Tensor best = argmax(output, -1);
    const Tensor labels = shaped_as(given, best);
    if (!problem_.labels().shapes_vary)
      return {mean_of(loss.compute(output, labels)), mean_of(best == labels), first_of(labels),
              first_of(best)};
    const Tensor counts = cast(labels >= 0, output.dtype());
    const auto counted = [&](const Tensor& x) {
      return divide_no_nan(mean_of(cast(x, output.dtype()) * counts), mean_of(counts));
    };
    return {counted(loss.compute(output, maximum(labels, 0))), counted(best == labels),
            first_of(labels), first_of(best)};
  }
  const Tensor labels = shaped_as(cast(given, output.dtype()), output);
  const Tensor losses = mean_of(loss.compute(output, labels));
  if (loss.target == Loss::Target::values)
    return {losses, mean_of(abs(output - labels)), first_of(labels), first_of(output)};
  const Tensor truth = loss.takes_softmax() ? argmax(labels, -1) : labels > 0.5;
  const Tensor best = loss.takes_softmax() ? argmax(output, -1) : output > 0;
  return {losses, mean_of(truth == best), first_of(truth), first_of(best)};
}

Scores scores_of(const Loss& loss, double mean_loss, double mean_metric) {
  Scores scores = {mean_loss};
  (loss.target == Loss::Target::values ? scores.mean_absolute_error : scores.accuracy) =
      mean_metric;
  return scores;
}

Evaluator::Evaluator(const Problem& problem, int64_t batch)
    : problem_(problem),
      batch_(batch),
      function_(
          problem.compiled([scorer = Scorer(problem, problem.model(), problem.task().signature)](
                               const NamedTensors& rows, const std::vector<Tensor>& /*more*/) {
            const Scored scored = scorer(rows);
            return std::vector{
                stack({scored.loss, scored.metric, scored.label, scored.prediction}, 1)};
          })) {}

NamedTensors Evaluator::score(const NamedTensors& batch) const {
  if (problem_.feeder().fixed_batch() ||
      batch.begin()->second.shape()[0] < distributed::num_ranks())
    return {{"scores", function_(batch, {})[0]}};
  NamedTensors share;
  for (const auto& [key, value] : batch) share[key] = distributed::shard_rows(value);
  return {{"scores", distributed::gather_rows(function_(share, {})[0])}};
}

Evaluation Evaluator::run(const std::function<void()>& between) const {
  const StateKeeper keeper(problem_.model(), problem_.task().signature);
  Evaluation result = {problem_.task()};
  const bool has_single_labels = problem_.classifies() || problem_.labels().are_single();
  const auto text = [&](double number) {
    if (!has_single_labels) return std::string();
    return problem_.classifies() ? problem_.class_name(static_cast<int64_t>(number))
                                 : fmt::format("{:.6g}", number);
  };
  double losses = 0;
  double metrics = 0;
  Worst worst;
  for (const NamedTensors& batch :
       DatasetReader(problem_.batched(problem_.dataset(), batch_).prefetch(2), {.seed = 1})) {
    // A signature's random draws leave those of training as they would be without.
    const ElementScope scope({static_cast<uint64_t>(result.examples)});
    const Tensor scores =
        problem_.on_batch(batch, std::bind_front(&Evaluator::score, this)).at("scores");
    for (std::span row = scores.values<double>(); !row.empty(); row = row.subspan(4)) {
      losses += row[0];
      metrics += row[1];
      if (problem_.classifies())
        ++result.confusion[{static_cast<int64_t>(row[2]), static_cast<int64_t>(row[3])}];
      worst.offer(result.examples++, {"", "", "", text(row[2]), text(row[3]), row[0]});
    }
    if (between) between();
  }
  const auto count = static_cast<double>(result.examples);
  result.scores = scores_of(problem_.loss(), losses / count, metrics / count);
  result.worst =
      worst.shown(problem_.examples().impl().stream(), std::bind_front(&Evaluator::show, this));
  return result;
}

void Evaluator::show(const Example& example, ScoredExample& shown) const {
  constexpr size_t kLongestText = 400;
  constexpr int64_t kMostNumbers = 16;
  shown.source = example.where();
  const std::vector<std::string> pictures = problem_.feeder().pictures();
  for (const auto& [key, value] : problem_.feeder().inputs(*example.file, example.row.fields())) {
    if (shown.picture.empty() && std::ranges::count(pictures, key) > 0) {
      shown.picture = thumbnail(problem_.feeder().to_picture(key, expand_dims(value, 0))[0]);
      continue;
    }
    std::string text = cell_text(to_array(value), kMostNumbers);
    if (text.size() > kLongestText)
      text = text.substr(0, std::min(text.rfind(' ', kLongestText), kLongestText)) + " ...";
    shown.text += (shown.text.empty() ? "" : "\n") + text;
  }
}

}  // namespace tuning

Evaluation evaluate(const Model& model, const Examples& examples, const EvaluateOptions& options) {
  const EagerScope eager;
  const WithoutCallSites unattributed;
  const Model called = tuning::with_signature(model, options.task.output);
  const Task task = tuning::with_saved(options.task, model.task(), examples);
  const tuning::Problem problem(called, examples, task, model.task().columns,
                                tuning::Labels(examples, task.label).survey(), options.notes);
  return tuning::Evaluator(problem, problem.batch_size(options.batch)).run();
}

}  // namespace rillet
