#include "rillet/training_checkpoint.h"

#include <algorithm>

#include "core/array.h"
#include "rillet/checkpoint.h"
#include "rillet/distributed.h"
#include "rillet/graph.h"
#include "rillet/math.h"
#include "rillet/reductions.h"

namespace rillet {
namespace {

/// The epoch and the index.
constexpr const char* kPositionKey = "data/position";

Tensor read_like(const Checkpoint& checkpoint, const std::string& key, const Type& wanted) {
  Tensor value = checkpoint.read(key);
  require(value.dtype() == wanted.dtype && value.shape().is_compatible_with(wanted.shape),
          "the checkpoint's '{}' is {}, but {} is needed", key, Type{value.dtype(), value.shape()},
          wanted);
  return value;
}

}  // namespace

TrainingCheckpoint::TrainingCheckpoint(std::string prefix, const std::vector<Variable>& variables,
                                       const Optimizer& optimizer)
    : prefix_(std::move(prefix)) {
  require(!variables.empty(),
          "there are no variables to save: a layer makes them on its first call");
  optimizer.build(variables);
  for (const Variable& variable : variables) {
    add("model/" + variable.name(), variable, variable.trainable());
  }
  for (const Variable& state : optimizer.variables()) add("optimizer/" + state.name(), state, true);
}

void TrainingCheckpoint::add(const std::string& name, const Variable& variable,
                             bool must_be_finite) {
  std::string key = name;
  const auto has_key = [&](const Entry& entry) { return entry.key == key; };
  for (int copy = 1; std::any_of(entries_.begin(), entries_.end(), has_key); ++copy) {
    key = fmt::format("{}_{}", name, copy);
  }
  entries_.push_back({key, variable, must_be_finite && is_floating(variable.dtype())});
}

void TrainingCheckpoint::save(const DatasetPosition& position) const {
  const EagerScope now;
  NamedTensors tensors = {{kPositionKey, Tensor::of({position.epoch, position.index})}};
  for (const auto& [key, variable, must_be_finite] : entries_) {
    const Tensor& value = tensors[key] = variable.read();
    if (must_be_finite && !all(is_finite(value)).item<bool>()) {
      fail(ErrorCode::failed_precondition, "'{}' is not finite, so {} was left as it was", key,
           prefix_);
    }
  }
  if (distributed::rank() == 0) save_checkpoint(prefix_, tensors);
  // The others wait, since a rank that went on to exit with an error would end the job mid-save.
  distributed::all_reduce(0);
}

/// Returns the position, or -1s if there is no save.
Tensor TrainingCheckpoint::read_files() const {
  if (distributed::rank() != 0 || !Checkpoint::exists(prefix_))
    return Tensor::of<int64_t>({-1, -1});
  const Checkpoint checkpoint(prefix_);
  Tensor position = read_like(checkpoint, kPositionKey, {DType::int64, {2}});
  std::vector<Tensor> values;
  for (const Entry& entry : entries_) {
    values.push_back(
        read_like(checkpoint, entry.key, {entry.variable.dtype(), entry.variable.shape()}));
  }
  for (size_t i = 0; i < values.size(); ++i) entries_[i].variable.assign(values[i]);
  return position;
}

std::optional<DatasetPosition> TrainingCheckpoint::restore() const {
  const EagerScope now;
  // Rank 0's numbers come first.
  const auto position = distributed::gather_rows(read_files()).to_vector<int64_t>();
  if (position[0] < 0) return std::nullopt;
  for (const Entry& entry : entries_) distributed::broadcast({entry.variable});
  return DatasetPosition{position[0], position[1]};
}

}  // namespace rillet
