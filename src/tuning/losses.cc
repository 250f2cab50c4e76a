#include "tuning/losses.h"

#include "core/names.h"
#include "rillet/evaluate.h"
#include "rillet/math.h"
#include "rillet/nn.h"
#include "tuning/cells.h"

namespace rillet {
namespace tuning {
namespace {

using Target = Loss::Target;

Tensor squared_errors(const Operand& outputs, const Operand& labels) {
  return squared_difference(outputs, labels);
}
Tensor absolute_errors(const Operand& outputs, const Operand& labels) {
  return abs(outputs - labels);
}

const std::map<std::string, Loss, std::less<>>& all_losses() {
  static const std::map<std::string, Loss, std::less<>> kAll = {
      {"sparse_softmax_cross_entropy",
       {Target::class_number, Squashing::none, sparse_softmax_cross_entropy}},
      {"sparse_cross_entropy",
       {Target::class_number, Squashing::softmax, sparse_softmax_cross_entropy}},
      {"softmax_cross_entropy", {Target::distribution, Squashing::none, softmax_cross_entropy}},
      {"cross_entropy", {Target::distribution, Squashing::softmax, softmax_cross_entropy}},
      {"sigmoid_cross_entropy", {Target::flags, Squashing::none, sigmoid_cross_entropy}},
      {"binary_cross_entropy", {Target::flags, Squashing::sigmoid, sigmoid_cross_entropy}},
      {"mean_squared_error", {Target::values, Squashing::none, squared_errors}},
      {"mean_absolute_error", {Target::values, Squashing::none, absolute_errors}},
  };
  return kAll;
}

[[noreturn]] void fail_ambiguous(const std::string& what, const char* first, const char* second) {
  fail("{}. Choose with --loss: {}, or {}", what, first, second);
}

/// A stray word in a column of numbers must not turn them all into classes.
void refuse_stray_text(const LabelSurvey& labels) {
  require(
      labels.texts == 0 || labels.are_folders || 5 * labels.texts > labels.total,
      "nearly all labels are numbers, but {}. Correct it, or if it is a class, say so with --loss",
      labels.first_text);
}

/// Letters of the alphabet may well differ by their case alone, but words hardly do.
void refuse_two_spellings(const LabelSurvey& labels) {
  std::map<std::string, std::string> spellings;
  for (const auto& [name, count] : labels.counts) {
    const auto [first, is_new] = spellings.emplace(folded_name(name), name);
    require(is_new || name.size() <= 2,
            "the labels '{}' and '{}' differ only by case. Correct one, or if they are two "
            "classes, say so with --loss",
            first->second, name);
  }
}

std::string loss_for_new_head(const LabelSurvey& labels) {
  constexpr size_t kFewClasses = 20;
  if (!labels.are_single()) {
    if (!labels.are_shares()) return "mean_squared_error";
    if (labels.sum_to_one) return "cross_entropy";
    return labels.are_whole ? "binary_cross_entropy" : "mean_squared_error";
  }
  refuse_stray_text(labels);
  refuse_two_spellings(labels);
  if (labels.texts > 0 || labels.are_folders) return "sparse_cross_entropy";
  if (!labels.are_whole) return "mean_squared_error";
  const bool are_numbered =
      labels.least == 0 && labels.greatest + 1 == static_cast<double>(labels.counts.size());
  if (labels.counts.size() <= kFewClasses || are_numbered) return "sparse_cross_entropy";
  fail_ambiguous(fmt::format("the labels are {} different whole numbers, from {} to {}",
                             labels.counts.size(), labels.least, labels.greatest),
                 "sparse_cross_entropy for classes", "mean_squared_error for amounts");
}

std::string loss_for_one_output(const LabelSurvey& labels, Squashing squashing) {
  const bool is_binary = labels.counts.size() <= 2 && (labels.texts > 0 || labels.are_folders);
  if (squashing == Squashing::sigmoid) return "binary_cross_entropy";
  if (is_binary) return "sigmoid_cross_entropy";
  if (!labels.are_shares() || !labels.are_whole) return "mean_squared_error";
  fail_ambiguous("the labels are 0 and 1, and the output is no probability",
                 "sigmoid_cross_entropy for logits", "mean_squared_error for amounts");
}

}  // namespace

const Loss& loss_named(const std::string& name) { return find_named(all_losses(), name, "loss"); }

HeadPlan plan_head(const LabelSurvey& labels, Task& task) {
  require(!labels.shapes_vary && labels.shape.rank() <= 1,
          "a new head needs one label or one vector for each example, but they are {}",
          labels.shape);
  if (task.loss.empty()) task.loss = loss_for_new_head(labels);
  const Loss& loss = loss_named(task.loss);
  HeadPlan plan = {labels.are_single() ? 1 : labels.shape[0],
                   loss.squashing == Squashing::softmax   ? "softmax"
                   : loss.squashing == Squashing::sigmoid ? "sigmoid"
                                                          : "linear"};
  if (loss.target == Target::class_number) {
    require(labels.are_whole || labels.are_folders,
            "the loss {} needs classes, but some labels are fractions", task.loss);
    if (task.classes.empty() && labels.are_names) task.classes = labels.sorted_names();
    plan.units = task.classes.empty() ? static_cast<int64_t>(std::min(labels.greatest, 1e9)) + 1
                                      : std::ssize(task.classes);
    require(plan.units >= 2,
            "a classifier needs at least two classes, but all labels are the same");
    require(plan.units < std::max<int64_t>(labels.total, 1 << 16) &&
                (labels.texts < 100 || plan.units < labels.total),
            "{} classes are too many for {} examples. Check --label", plan.units, labels.total);
  }
  return plan;
}

std::string choose_loss(const LabelSurvey& labels, const OutputFacts& output) {
  refuse_stray_text(labels);
  const bool is_softmax = output.squashing == Squashing::softmax;
  const bool is_sparse =
      labels.are_single() || labels.shapes_vary ||
      labels.shape.num_elements() * output.width() == output.shape.num_elements();
  if (output.width() == 1) return loss_for_one_output(labels, output.squashing);
  if (is_sparse) {
    require(output.squashing != Squashing::sigmoid,
            "the output has {} sigmoids, which need as many labels for each example",
            output.width());
    return is_softmax ? "sparse_cross_entropy" : "sparse_softmax_cross_entropy";
  }
  if (!labels.are_shares()) return "mean_squared_error";
  if (output.squashing != Squashing::none)
    return is_softmax ? "cross_entropy" : "binary_cross_entropy";
  if (!labels.are_whole) return "mean_squared_error";
  if (labels.sum_to_one) return "softmax_cross_entropy";
  fail_ambiguous("the labels are 0 and 1, and the outputs are no probabilities",
                 "sigmoid_cross_entropy for logits", "mean_squared_error for amounts");
}

std::vector<std::string> choose_classes(const LabelSurvey& labels, const Loss& loss,
                                        int64_t width) {
  const bool is_binary = loss.target == Target::flags && width == 1;
  if (loss.target != Target::class_number && !is_binary) return {};
  const int64_t classes = is_binary ? 2 : width;
  const bool are_numbers = labels.texts == 0 && labels.least >= 0 &&
                           labels.greatest < static_cast<double>(classes) &&
                           (labels.are_whole || is_binary);
  const bool name_all = labels.are_names && std::ssize(labels.counts) == classes;
  if (name_all && (labels.are_folders || !are_numbers)) return labels.sorted_names();
  if (are_numbers) return {};
  fail("the model has {} classes, but the labels are {}. Give it a --new-head", classes,
       labels.are_names && labels.are_whole
           ? fmt::format("these {}: {}", labels.counts.size(), join(labels.sorted_names(), 10))
           : fmt::format("numbers from {} to {}", labels.least, labels.greatest));
}

}  // namespace tuning

std::vector<std::string> loss_names() { return keys_of(tuning::all_losses()); }

}  // namespace rillet
