#include "rillet/training_checkpoint.h"

#include <algorithm>
#include <array>
#include <set>

#include "core/array.h"
#include "core/exceptions.h"
#include "core/unique_names.h"
#include "graph/handles.h"
#include "graph/op_def.h"
#include "models/mutable_tables.h"
#include "rillet/checkpoint.h"
#include "rillet/distributed.h"
#include "rillet/graph.h"
#include "rillet/math.h"
#include "rillet/model.h"
#include "rillet/reductions.h"
#include "runtime/random_seeds.h"
#include "runtime/random_streams.h"
#include "runtime/session_impl.h"
#include "train/collectives.h"
#include "train/variables.h"

namespace rillet {
namespace {

/// The epoch and the index.
constexpr const char* kPositionKey = "data/position";
/// Followed by a variable's key: what its slots' keys start with, or nothing if it has none.
constexpr const char* kSlotsPrefix = "slots_of/";
/// Rows of a rank, a `RandomPart` and a word of that.
constexpr const char* kRandomKey = "random/state";
/// Followed by the name of a table's node.
constexpr const char* kTableKeysPrefix = "table_keys/";
constexpr const char* kTableValuesPrefix = "table_values/";
constexpr std::string_view kModelPrefix = "model/";
constexpr std::string_view kOptimizerPrefix = "optimizer/";
constexpr std::string_view kExtrasPrefix = "extras/";
constexpr std::string_view kSettingsPrefix = "settings/";

enum RandomPart : uint8_t { kReaderSeed, kSeeds, kStreams, kRandomParts };

Tensor own_random_rows(const DatasetPosition& position, int64_t run_start) {
  const std::array<Ints, kRandomParts> parts = {Ints{static_cast<int64_t>(position.seed)},
                                                save_seeds(), save_streams(run_start)};
  Ints rows;
  for (int64_t part = 0; part < kRandomParts; ++part) {
    for (const int64_t word : parts[part])
      rows.insert(rows.end(), {distributed::rank(), part, word});
  }
  return Tensor::of(rows, {std::ssize(rows) / 3, 3});
}

/// Returns the reader's seed. A rank that has no rows keeps the state that it has.
uint64_t restore_random_rows(const Ints& rows) {
  std::array<Ints, kRandomParts> parts;
  for (size_t i = 0; i < rows.size(); i += 3) {
    if (rows[i] == distributed::rank() && rows[i + 1] >= 0 && rows[i + 1] < kRandomParts)
      parts[rows[i + 1]].push_back(rows[i + 2]);
  }
  if (parts[kReaderSeed].empty()) return 0;
  restore_seeds(parts[kSeeds]);
  restore_streams(parts[kStreams]);
  return parts[kReaderSeed][0];
}

/// Rank 0 does `work` while the others wait. If it fails, all throw its error.
void on_first_rank(const std::function<void()>& work) {
  if (distributed::num_ranks() == 1) return work();
  Ints failure;  // Its code, and the bytes of its message.
  try {
    if (distributed::rank() == 0) work();
  } catch (...) {
    const Error error = current_error();
    const std::string_view message = error.what();
    failure = {static_cast<int64_t>(error.code())};
    failure.insert(failure.end(), message.begin(), message.end());
  }
  failure = distributed::gather_rows(Tensor::of(failure)).to_vector<int64_t>();
  if (failure.empty()) return;
  throw Error(static_cast<ErrorCode>(failure[0]), std::string(failure.begin() + 1, failure.end()));
}

Ints first_ranks(const Ints& values) {
  const Tensor own = Tensor::of(distributed::rank() == 0 ? values : Ints());
  return distributed::gather_rows(own).to_vector<int64_t>();
}

Tensor read_like(const Checkpoint& checkpoint, const std::string& key, const Type& wanted) {
  Tensor value = checkpoint.read(key);
  require(value.dtype() == wanted.dtype && value.shape().is_compatible_with(wanted.shape),
          "the checkpoint's '{}' is {}, but {} is needed", key, Type{value.dtype(), value.shape()},
          wanted);
  return value;
}

std::string key_of_state(const Variable& state) {
  return fmt::format("{}{}", kOptimizerPrefix, state.name());
}

std::string last_part(const std::string& key) { return key.substr(key.rfind('/') + 1); }

std::string listed_or_none(const std::set<std::string>& names) {
  constexpr size_t kMostListed = 5;
  return names.empty() ? "none" : join({names.begin(), names.end()}, kMostListed);
}

/// By the names of their nodes.

/// What `restore` has read and checked, and not yet assigned.
struct SavedRun {
  Ints position;
  Ints random_rows;
  /// The places of the variables that have slots.
  Ints with_slots;
  std::vector<std::pair<Variable, Tensor>> values;
  /// The keys and the values of each table.
  std::map<std::string, std::pair<Array, Array>> tables;
};

}  // namespace

class TrainingCheckpoint::Impl {
 public:
  Impl(std::string prefix, const std::vector<Variable>& variables, Optimizer optimizer,
       Settings settings, MutableTables tables = {})
      : prefix_(std::move(prefix)),
        variables_(variables),
        optimizer_(std::move(optimizer)),
        settings_(std::move(settings)),
        tables_(std::move(tables)) {
    require(!variables.empty(),
            "there are no variables to save: a layer makes them on its first call");
    optimizer_.build(variables);
    UniqueNames keys;
    for (const Variable& variable : variables)
      keys_.push_back(keys.claim(fmt::format("{}{}", kModelPrefix, variable.name())));
  }

  void save(const DatasetPosition& position, const NamedTensors& extras) const {
    const Tensor random = distributed::gather_rows(own_random_rows(position, run_start_));
    on_first_rank([&] {
      NamedTensors tensors = variables_and_slots();
      tensors[kPositionKey] = Tensor::of({position.epoch, position.index});
      tensors[kRandomKey] = random;
      for (const auto& [name, value] : extras)
        tensors[fmt::format("{}{}", kExtrasPrefix, name)] = value;
      for (const auto& [name, value] : settings_)
        tensors[fmt::format("{}{}", kSettingsPrefix, name)] = Tensor::scalar(value);
      for (const auto& [name, table] : tables_) {
        const auto [keys, values] = table->contents();
        tensors[kTableKeysPrefix + name] = to_tensor(keys);
        tensors[kTableValuesPrefix + name] = to_tensor(values);
      }
      save_checkpoint(prefix_, tensors);
    });
  }

  std::optional<DatasetPosition> restore() const {
    SavedRun saved;
    on_first_rank([&] {
      if (Checkpoint::exists(prefix_)) saved = read();
    });
    const Ints position = first_ranks(saved.position);
    if (position.empty()) return std::nullopt;
    const uint64_t seed = restore_random_rows(first_ranks(saved.random_rows));
    for (const auto& [variable, value] : saved.values) variable.assign(value);
    distributed::broadcast(variables_);
    distributed::broadcast({optimizer_.step()});
    for (const int64_t place : first_ranks(saved.with_slots))
      distributed::broadcast(optimizer_.slots(variables_[place]));
    for (const auto& [name, table] : tables_) {
      const auto [keys, values] =
          saved.tables.contains(name) ? saved.tables[name] : table->contents();
      const Array shared_keys = distributed::broadcast_value(keys);
      table->assign(shared_keys, distributed::broadcast_value(values));
    }
    return DatasetPosition{position[0], position[1], seed};
  }

  NamedTensors extras() const {
    NamedTensors found;
    on_first_rank([&] {
      if (!Checkpoint::exists(prefix_)) return;
      const Checkpoint checkpoint(prefix_);
      for (const auto& [key, spec] : checkpoint.specs()) {
        if (key.starts_with(kExtrasPrefix))
          found[key.substr(kExtrasPrefix.size())] = checkpoint.read(key);
      }
    });
    return found;
  }

 private:
  /// The slots are looked up now, since a variable that was frozen at first has got some since.
  NamedTensors variables_and_slots() const {
    NamedTensors tensors;
    const auto add = [&](const std::string& key, const Variable& variable, bool must_be_finite) {
      const Tensor& value = tensors[key] = variable.read();
      if (must_be_finite && is_floating(value.dtype()) && !all(is_finite(value)).item<bool>()) {
        fail(ErrorCode::failed_precondition, "'{}' is not finite, so {} was left as it was", key,
             prefix_);
      }
    };
    for (size_t i = 0; i < variables_.size(); ++i) {
      add(keys_[i], variables_[i], variables_[i].trainable());
      tensors[kSlotsPrefix + keys_[i]] = Tensor::scalar(slot_prefix(variables_[i]));
    }
    for (const Variable& state : optimizer_.variables()) add(key_of_state(state), state, true);
    return tensors;
  }

  std::string slot_prefix(const Variable& variable) const {
    if (!optimizer_.has_slots(variable)) return "";
    const std::string key = key_of_state(optimizer_.slots(variable)[0]);
    return key.substr(0, key.rfind('/') + 1);
  }

  SavedRun read() const try {
    const Checkpoint checkpoint(prefix_);
    const std::map<std::string, TensorSpec> specs = checkpoint.specs();
    check_settings(checkpoint, specs);
    check_variables(specs);
    check_optimizer(specs);

    SavedRun saved;
    saved.position = read_like(checkpoint, kPositionKey, {DType::int64, {2}}).to_vector<int64_t>();
    if (specs.contains(kRandomKey)) {
      saved.random_rows =
          read_like(checkpoint, kRandomKey, {DType::int64, {kUnknownDim, 3}}).to_vector<int64_t>();
    }
    const auto add = [&](const std::string& key, const Variable& variable) {
      saved.values.emplace_back(variable,
                                read_like(checkpoint, key, {variable.dtype(), variable.shape()}));
    };
    for (size_t i = 0; i < variables_.size(); ++i) add(keys_[i], variables_[i]);
    add(key_of_state(optimizer_.step()), optimizer_.step());
    for (size_t i = 0; i < variables_.size(); ++i) {
      const std::string key = kSlotsPrefix + keys_[i];
      const std::string prefix = specs.contains(key) ? checkpoint.read(key).item<std::string>()
                                                     : slot_prefix(variables_[i]);
      if (prefix.empty()) continue;
      saved.with_slots.push_back(static_cast<int64_t>(i));
      const bool has_master_copy = specs.contains(prefix + kMasterCopySlot);
      for (const Variable& slot : optimizer_.slots(variables_[i])) {
        const std::string name = last_part(slot.name());
        // Without a master copy, the slots have the variable's dtype, and the next step makes one.
        if (name == kMasterCopySlot && !has_master_copy) continue;
        const Type stored = {has_master_copy ? slot.dtype() : variables_[i].dtype(), slot.shape()};
        saved.values.emplace_back(slot,
                                  cast(read_like(checkpoint, prefix + name, stored), slot.dtype()));
      }
    }
    for (const auto& [name, table] : tables_) {
      if (!specs.contains(kTableKeysPrefix + name)) continue;
      const auto rows_of = [&](const std::string& key, const Type& row) {
        return to_array(
            read_like(checkpoint, key, {row.dtype, Shape{kUnknownDim}.concat(row.shape)}));
      };
      saved.tables[name] = {rows_of(kTableKeysPrefix + name, table->key_type()),
                            rows_of(kTableValuesPrefix + name, table->value_type())};
    }
    return saved;
  } catch (const Error& error) {
    fail(error.code(), "cannot resume from {}: {}", prefix_, error.what());
  }

  void check_settings(const Checkpoint& checkpoint,
                      const std::map<std::string, TensorSpec>& specs) const {
    std::string differences;
    for (const auto& [name, value] : settings_) {
      const std::string key = fmt::format("{}{}", kSettingsPrefix, name);
      if (!specs.contains(key)) continue;
      const auto saved = checkpoint.read(key).item<std::string>();
      if (saved != value) differences += fmt::format("\n  {}: was {}, is {}", name, saved, value);
    }
    if (differences.empty()) return;
    fail(ErrorCode::failed_precondition, "it is of another run:{}", differences);
  }

  void check_variables(const std::map<std::string, TensorSpec>& specs) const {
    std::set<std::string> only_saved;
    for (const auto& [key, spec] : specs) {
      if (key.starts_with(kModelPrefix)) only_saved.insert(key.substr(kModelPrefix.size()));
    }
    std::set<std::string> only_here;
    for (const std::string& key : keys_) {
      const std::string name = key.substr(kModelPrefix.size());
      if (only_saved.erase(name) == 0) only_here.insert(name);
    }
    if (only_saved.empty() && only_here.empty()) return;
    fail(ErrorCode::failed_precondition,
         "it is of another model. Variables that only it has: {}. Variables that it lacks: {}",
         listed_or_none(only_saved), listed_or_none(only_here));
  }

  void check_optimizer(const std::map<std::string, TensorSpec>& specs) const {
    std::set<std::string> saved;
    for (const auto& [key, spec] : specs) {
      if (key.starts_with(kOptimizerPrefix) && key != key_of_state(optimizer_.step()))
        saved.insert(last_part(key));
    }
    std::set<std::string> own;
    for (const Variable& state : optimizer_.variables()) {
      if (!state.is_same(optimizer_.step())) own.insert(last_part(state.name()));
    }
    saved.erase(kMasterCopySlot);
    own.erase(kMasterCopySlot);
    const bool is_all_frozen = std::ranges::none_of(variables_, &Variable::trainable);
    if (saved == own || is_all_frozen) return;
    fail(ErrorCode::failed_precondition,
         "it is of another optimiser, whose state for each variable was {} and now is {}",
         listed_or_none(saved), listed_or_none(own));
  }

  std::string prefix_;
  std::vector<Variable> variables_;
  std::vector<std::string> keys_;
  Optimizer optimizer_;
  Settings settings_;
  MutableTables tables_;
  int64_t run_start_ = stream_clock();
};

TrainingCheckpoint::TrainingCheckpoint(std::string prefix, const std::vector<Variable>& variables,
                                       const Optimizer& optimizer, Settings settings)
    : impl_(std::make_shared<Impl>(std::move(prefix), variables, optimizer, std::move(settings))) {}

TrainingCheckpoint::TrainingCheckpoint(std::string prefix, const Model& model,
                                       const Optimizer& optimizer, Settings settings)
    : impl_(std::make_shared<Impl>(std::move(prefix), model.variables(), optimizer,
                                   std::move(settings), mutable_tables_of(model))) {}

void TrainingCheckpoint::save(const DatasetPosition& position, const NamedTensors& extras) const {
  const EagerScope now;
  impl_->save(position, extras);
}

NamedTensors TrainingCheckpoint::extras() const {
  const EagerScope now;
  return impl_->extras();
}

std::optional<DatasetPosition> TrainingCheckpoint::restore() const {
  const EagerScope now;
  return impl_->restore();
}

}  // namespace rillet
