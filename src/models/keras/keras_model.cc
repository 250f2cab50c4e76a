#include "models/keras/keras_model.h"

#include "core/mutex.h"
#include "models/derived_model.h"
#include "models/keras/networks.h"
#include "models/keras/weight_store.h"
#include "models/saved_task.h"
#include "models/training_mode.h"
#include "rillet/graph.h"
#include "runtime/call_sites.h"
#include "train/variables.h"

namespace rillet::keras {
namespace {

Config description_of(const formats::KerasFile& file) {
  const Config root = Config::parse(file.config, file.name);
  // Theano flips its kernels, and Keras 1 has other names for nearly everything.
  if (file.version.starts_with("1.") || file.version.starts_with("0.") ||
      root["backend"].text("") == "theano") {
    fail(ErrorCode::unimplemented,
         "{} is from Keras 1 or Theano. Load it with Keras 2 and TensorFlow, and save it again",
         file.name);
  }
  return root;
}

class Imported : public Source, public std::enable_shared_from_this<Imported> {
 public:
  Imported(formats::KerasFile file, std::map<std::string, CustomLayer> custom_layers,
           bool keeps_inputs_wide = false)
      : store_(std::move(file)),
        import_{store_, std::move(custom_layers),
                !store_.file().version.empty() && !store_.file().version.starts_with("2.")},
        model_(import_, description_of(store_.file()), nullptr, ""),
        ends_(ends_of(model_)) {
    import_.keeps_inputs_wide = keeps_inputs_wide;
  }

  formats::LoadedModel load(const Session& parent) {
    const bool has_weights = !store_.file().weights.empty();
    const formats::FlatSignatures flat = trace(false, {});
    inference_nodes_ = flat.begin()->second.body.graph->nodes.size();
    if (has_weights) store_.bind_all(model_);
    formats::LoadedModel loaded = with_all_variables(formats::model_of(flat, parent));
    loaded.keras = shared_from_this();
    loaded.task = formats::task_from_json(store_.file().task, store_.file().name);
    return loaded;
  }

  std::optional<formats::LoadedModel> in_training_mode(
      const Session& session, const TrainingModeOptions& options) override {
    const formats::FlatSignatures flat = trace(true, options);
    // Every layer that training changes adds nodes for it.
    if (flat.begin()->second.body.graph->nodes.size() == inference_nodes_) return std::nullopt;
    return with_all_variables(formats::model_of(flat, session));
  }

  Constraints constraints() const override { return constraints_within(model_); }

  bool saves_as(const std::string& path) const override {
    if (!is_keras_path(path)) return false;
    require(path.ends_with(".keras") != store_.file().lists_weights(),
            "{} can be saved as {} or as a SavedModel, but not as {}", store_.file().name,
            extension_of(store_.file()), path);
    return true;
  }

  void save(const std::string& path, const Task& task) const override {
    formats::KerasFile file = store_.current();
    file.task = task == Task() ? "" : formats::task_to_json(task);
    write_keras_file(path, std::move(file));
  }

  std::string last_layer() const override { return model_.children().back()->name(); }

  std::optional<formats::LoadedModel> with_head(const Session& session,
                                                const Head& head) const override {
    formats::KerasFile file = store_.current();
    if (!add_head(file, model_, head)) return std::nullopt;
    return load_copy(std::move(file), session, import_.keeps_inputs_wide);
  }

  std::optional<formats::LoadedModel> with_float_products(const Session& session) const override {
    if (!import_.has_integer_products || import_.keeps_inputs_wide) return std::nullopt;
    return load_copy(store_.current(), session, true);
  }

 private:
  formats::LoadedModel load_copy(formats::KerasFile file, const Session& session,
                                 bool keeps_inputs_wide) const {
    formats::LoadedModel copy =
        std::make_shared<Imported>(std::move(file), import_.custom_layers, keeps_inputs_wide)
            ->load(session);
    std::map<std::string, bool> was_trainable;
    for (const auto& [part, weight] : weights_within(model_))
      was_trainable[weight.variable.name()] = weight.variable.trainable();
    for (const Variable& variable : copy.variables) {
      if (was_trainable.contains(variable.name()))
        variable.set_trainable(was_trainable[variable.name()]);
    }
    return copy;
  }

  formats::FlatSignatures trace(bool training, const TrainingModeOptions& options) {
    const std::scoped_lock lock(mutex_);
    const WithoutCallSites unattributed;
    import_.frozen = options.frozen;
    import_.penalties.reset();
    if (options.regularization_loss) import_.penalties.emplace();
    import_.calls = 0;
    UniqueNames keys;
    std::vector<std::string> inputs;
    for (const std::string& name : ends_.inputs) inputs.push_back(keys.claim(name));
    const auto body = [&](const std::vector<Tensor>& given) {
      const Values results = model_({.args = {{.items = values_of(given)}}, .training = training});
      require(!results.empty() && !ends_.outputs.empty(), "the model has no outputs");
      NamedTensors outputs;
      UniqueNames output_keys;
      for (size_t i = 0; i < results.size(); ++i)
        outputs[output_keys.claim(ends_.outputs[std::min(i, ends_.outputs.size() - 1)])] =
            results[i].tensor;
      if (import_.penalties) {
        std::vector<Tensor> penalties = std::exchange(*import_.penalties, {});
        std::ranges::move(weight_penalties(model_), std::back_inserter(penalties));
        formats::add_regularization_loss(outputs, penalties);
      }
      return outputs;
    };
    formats::FlatSignatures flat;
    flat.emplace(formats::kDefaultSignature,
                 formats::trace_signature(inputs, ends_.input_types, body));
    return flat;
  }

  formats::LoadedModel with_all_variables(formats::LoadedModel loaded) const {
    VariableSet all;
    for (const auto& [part, weight] : weights_within(model_)) all.insert(weight.variable);
    for (const Variable& variable : loaded.variables) all.insert(variable);
    loaded.variables = all.in_order();
    return loaded;
  }

  WeightStore store_;
  Import import_;
  Part model_;
  Ends ends_;
  size_t inference_nodes_ = 0;
  Mutex mutex_;
};

}  // namespace

formats::LoadedModel load(formats::KerasFile file, const LoadOptions& options,
                          const Session& parent) {
  require(!file.weights.empty() || !options.initialize,
          "{} describes a Keras model but has no weights. Give their file as its checkpoint",
          file.name);
  return std::make_shared<Imported>(std::move(file), options.custom_layers)->load(parent);
}

bool is_keras_path(const std::string& path) {
  return path.ends_with(".keras") || path.ends_with(".h5") || path.ends_with(".hdf5");
}

}  // namespace rillet::keras
