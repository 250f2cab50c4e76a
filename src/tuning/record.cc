#include "tuning/record.h"

#include "rillet/distributed.h"
#include "tuning/scoring.h"

namespace rillet::tuning {
namespace {

/// A checkpoint has rows of five numbers. The first holds the sums, the best epoch and its loss.
/// Each further one is an epoch's number, loss and metric, and then those of validation, or NaN.
constexpr const char* kScoresKey = "scores";
constexpr int64_t kRowLength = 5;

std::string best_key(size_t place) { return fmt::format("best/{}", place); }

}  // namespace

void Record::add_batch(double loss, double metric, int64_t rows) {
  const auto count = static_cast<double>(rows);
  losses_ += loss * count;
  metrics_ += metric * count;
  rows_ += count;
}

const Epoch& Record::end_epoch(int64_t number, const std::optional<Scores>& validation) {
  history_.push_back({number, scores_of(loss_, losses_ / rows_, metrics_ / rows_), validation});
  losses_ = metrics_ = rows_ = 0;
  if (!kept_.empty() && validation && (best_epoch_ == 0 || validation->loss < best_loss_)) {
    best_epoch_ = number;
    best_loss_ = validation->loss;
    best_values_ = {kept_.begin(), kept_.end()};
  }
  return history_.back();
}

void Record::go_back_to_best() const {
  for (size_t i = 0; i < best_values_.size(); ++i) kept_[i].assign(best_values_[i]);
  distributed::broadcast(kept_);
}

NamedTensors Record::to_tensors() const {
  std::vector<double> rows = {losses_, metrics_, rows_, static_cast<double>(best_epoch_),
                              best_loss_};
  for (const Epoch& epoch : history_) {
    const Scores validation = epoch.validation.value_or(Scores{NAN});
    rows.insert(rows.end(), {static_cast<double>(epoch.number), epoch.training.loss,
                             metric_of(epoch.training), validation.loss, metric_of(validation)});
  }
  NamedTensors tensors = {{kScoresKey, Tensor::of(rows)}};
  for (size_t i = 0; i < best_values_.size(); ++i) tensors[best_key(i)] = best_values_[i];
  return tensors;
}

void Record::restore(const NamedTensors& tensors) {
  const Tensor all = distributed::gather_rows(
      tensors.contains(kScoresKey) ? tensors.at(kScoresKey) : Tensor::of(std::vector<double>()));
  std::span row = all.values<double>();
  if (std::ssize(row) < kRowLength) return;
  std::tie(losses_, metrics_, rows_) = std::tuple(row[0], row[1], row[2]);
  if (!kept_.empty())
    std::tie(best_epoch_, best_loss_) = std::pair(static_cast<int64_t>(row[3]), row[4]);
  while (std::ssize(row = row.subspan(kRowLength)) >= kRowLength) {
    history_.push_back({static_cast<int64_t>(row[0]), scores_of(loss_, row[1], row[2])});
    if (!std::isnan(row[4])) history_.back().validation = scores_of(loss_, row[3], row[4]);
  }
  for (size_t i = 0; i < kept_.size() && tensors.contains(best_key(i)); ++i)
    best_values_.push_back(tensors.at(best_key(i)));
}

}  // namespace rillet::tuning
