#include "rillet/model.h"

#include <algorithm>
#include <atomic>
#include <optional>

#include "core/mutex.h"
#include "core/names.h"
#include "graph/rewrite.h"
#include "models/derived_model.h"
#include "models/importers.h"
#include "models/keras/keras_model.h"
#include "models/new_saved_model.h"
#include "models/resave.h"
#include "models/saved_task.h"
#include "models/training_mode.h"

namespace rillet {
namespace {

using formats::kDefaultSignature;

void check_input(std::string_view key, const TensorSpec& spec, const Tensor& value) {
  require(value.dtype() == spec.dtype && spec.shape.is_compatible_with(value.shape()),
          "the input '{}' must be {}{}, but it is {}{}", key, spec.dtype, spec.shape, value.dtype(),
          value.shape());
}

std::vector<std::string> tensor_names(const Signature::Entries& entries) {
  std::vector<std::string> names;
  for (const auto& [key, entry] : entries) names.push_back(entry.tensor);
  return names;
}

formats::SavedModelContents contents_of(const formats::LoadedModel& model) {
  formats::SavedModelContents contents =
      model.source != nullptr ? model.source->contents() : formats::new_saved_model(model);
  contents.files.erase(formats::kTaskFile);
  if (model.task != Task()) contents.files[formats::kTaskFile] = formats::task_to_json(model.task);
  return contents;
}

/// Throws if the path asks for Keras's format, and the model has left that behind.
bool saves_as_keras(const formats::LoadedModel& model, const std::string& path) {
  require(model.beyond_keras.empty() || !keras::is_keras_path(path),
          "{} cannot be written, since {}. Save a SavedModel instead, to a folder", path,
          model.beyond_keras);
  return model.keras && model.keras->saves_as(path);
}

}  // namespace

class Model::Impl {
 public:
  explicit Impl(formats::LoadedModel loaded) : loaded_(std::move(loaded)) {
    for (const auto& [key, signature] : loaded_.signatures) {
      const std::vector<std::string> inputs = tensor_names(signature.inputs);
      if (std::set(inputs.begin(), inputs.end()).size() == inputs.size()) {
        functions_.try_emplace(&signature);
      }
    }
  }

  const formats::LoadedModel& loaded() const { return loaded_; }

  /// The signature as a function of all its inputs, made when it is first asked for.
  /// Null if several of its keys name one tensor.
  const Function* function(const Signature& signature) {
    const auto found = functions_.find(&signature);
    if (found == functions_.end()) return nullptr;
    LazyFunction& lazy = found->second;
    if (const Function* ready = lazy.ready.load(std::memory_order_acquire)) return ready;

    const std::scoped_lock lock(mutex_);
    if (!lazy.function) {
      const std::vector<std::string> outputs = tensor_names(signature.outputs);
      const std::vector<std::string> inputs = tensor_names(signature.inputs);
      lazy.function = loaded_.session.callable({outputs.begin(), outputs.end()},
                                               {inputs.begin(), inputs.end()});
      lazy.ready.store(&*lazy.function, std::memory_order_release);
    }
    return &*lazy.function;
  }

 private:
  struct LazyFunction {
    std::optional<Function> function;
    std::atomic<const Function*> ready = nullptr;
  };

  formats::LoadedModel loaded_;
  std::map<const Signature*, LazyFunction> functions_;
  Mutex mutex_;
};

Model formats::as_model(LoadedModel loaded) {
  return Model(std::make_shared<Model::Impl>(std::move(loaded)));
}

const formats::LoadedModel& formats::loaded_of(const Model& model) { return model.impl().loaded(); }

NamedTensors Model::call(std::string_view signature_key, const NamedTensors& inputs) const {
  const Signature& called = signature(signature_key);
  std::vector<Tensor> arguments;
  arguments.reserve(inputs.size());
  for (const auto& [key, value] : inputs) {
    check_input(key, find_named(called.inputs, key, "input").spec, value);
    arguments.push_back(value);
  }

  std::vector<Tensor> results;
  const bool is_complete = inputs.size() == called.inputs.size();
  if (const Function* function = is_complete ? impl_->function(called) : nullptr) {
    results = (*function)(arguments);
  } else {
    NamedTensors feeds;
    for (const auto& [key, value] : inputs) feeds[called.inputs.at(key).tensor] = value;
    results = run(tensor_names(called.outputs), feeds);
  }

  NamedTensors outputs;
  auto result = results.begin();
  for (const auto& [key, entry] : called.outputs) outputs.emplace(key, std::move(*result++));
  return outputs;
}

std::vector<Tensor> Model::run(const std::vector<std::string>& fetches, const NamedTensors& feeds,
                               const std::vector<std::string>& targets) const {
  std::vector<Endpoint> names;
  std::vector<Tensor> values;
  for (const auto& [name, value] : feeds) {
    names.emplace_back(name);
    values.push_back(value);
  }
  return session().callable({fetches.begin(), fetches.end()}, names,
                            {targets.begin(), targets.end()})(values);
}

const Signatures& Model::signatures() const { return impl_->loaded().signatures; }

const Signature& Model::signature(std::string_view key) const {
  if (key.empty() && signatures().size() == 1) return signatures().begin()->second;
  return find_named(signatures(), key.empty() ? kDefaultSignature : key, "signature");
}

const std::vector<Variable>& Model::variables() const { return impl_->loaded().variables; }

std::vector<Variable> Model::trainable_variables() const {
  std::vector<Variable> trainable;
  std::copy_if(variables().begin(), variables().end(), std::back_inserter(trainable),
               [](const Variable& variable) { return variable.trainable(); });
  return trainable;
}

Variable Model::variable(std::string_view name) const {
  std::vector<std::string> valid;
  for (const Variable& variable : variables()) {
    if (variable.name() == name) return variable;
    valid.push_back(variable.name());
  }
  fail_unknown("variable", name, valid);
}

void Model::freeze(std::string_view prefix) const {
  std::vector<std::string> others;
  for (const Variable& variable : variables()) {
    if (variable.name().starts_with(prefix)) {
      variable.set_trainable(false);
    } else {
      others.push_back(variable.name());
    }
  }
  if (others.size() == variables().size()) fail_unknown("variable starting with", prefix, others);
}

Model Model::submodel(const std::vector<std::string>& outputs,
                      std::string_view signature_key) const {
  const bool has_none = signatures().empty() && signature_key.empty();
  const Signature whole =
      has_none ? formats::likely_outputs(impl_->loaded()) : signature(signature_key);
  formats::FlatSignatures flat;
  flat.emplace(kDefaultSignature, formats::flatten_signature(session(), whole, outputs));
  return formats::as_model(formats::model_of(flat, session()));
}

Model Model::variables_to_constants() const {
  formats::FlatSignatures flat = formats::flatten_signatures(impl_->loaded());
  for (auto& [key, part] : flat) part.body = rillet::variables_to_constants(part.body);
  return formats::as_model(formats::model_of(flat, session())).with_task(task());
}

Model Model::constants_to_variables() const {
  formats::FlatSignatures flat = formats::flatten_signatures(impl_->loaded());
  MadeVariables made;
  for (auto& [key, part] : flat) part.body = rillet::constants_to_variables(part.body, made);
  return formats::as_model(formats::model_of(flat, session())).with_task(task());
}

Function Model::function(std::string_view path, const SavedFunctionOptions& options) const {
  return formats::find_saved_function(impl_->loaded().objects, session(), path, options);
}

std::optional<Model> Model::in_training_mode(const TrainingModeOptions& options) const {
  const formats::LoadedModel& loaded = impl_->loaded();
  const Signature& called = signature(options.signature);
  if (loaded.training_mode) return loaded.training_mode(options);
  std::optional<formats::LoadedModel> training =
      loaded.keras ? loaded.keras->in_training_mode(session(), options)
                   : formats::in_training_mode(loaded, called, options);
  if (!training) return std::nullopt;
  return formats::as_model(std::move(*training));
}

std::vector<Variable> Model::assigned_variables(std::string_view signature_key) const {
  return formats::assigned_variables(session(), signature(signature_key));
}

void Model::save(const std::string& folder) const {
  const formats::LoadedModel& loaded = impl_->loaded();
  if (saves_as_keras(loaded, folder)) return loaded.keras->save(folder, loaded.task);
  formats::write_saved_model_folder(folder, contents_of(loaded));
}

void Model::check_savable(const std::string& folder) const {
  const formats::LoadedModel& loaded = impl_->loaded();
  if (saves_as_keras(loaded, folder)) {
    formats::task_to_json(loaded.task);
    require(!formats::FileSystem().is_folder(folder), "{} is a folder", folder);
    return formats::check_writable(formats::parent_path(formats::join_paths(".", folder)));
  }
  formats::check_saved_model_folder(folder);
  if (loaded.source != nullptr) loaded.source->check_tunable();
  contents_of(loaded);
}

const Task& Model::task() const { return impl_->loaded().task; }

Model Model::with_task(const Task& task) const {
  if (task == this->task()) return *this;
  formats::LoadedModel loaded = impl_->loaded();
  loaded.task = task;
  return formats::as_model(std::move(loaded));
}

ModelSummary Model::summary() const { return formats::summarize(impl_->loaded()); }

const Graph& Model::graph() const { return session().graph(); }

const Session& Model::session() const { return impl_->loaded().session; }

Model load(const std::string& path, const LoadOptions& options) {
  return formats::as_model(formats::import_model({}, path, options));
}

Model load_from_memory(const MemoryFiles& files, const std::string& path,
                       const LoadOptions& options) {
  return formats::as_model(formats::import_model(formats::FileSystem(files), path, options));
}

Model load_from_memory(std::string_view contents, const LoadOptions& options) {
  const std::string name = "the model in memory";
  return load_from_memory({{name, contents}}, name, options);
}

}  // namespace rillet
