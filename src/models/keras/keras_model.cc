#include "models/keras/keras_model.h"

#include "core/mutex.h"
#include "models/derived_model.h"
#include "models/keras/networks.h"
#include "models/keras/weight_store.h"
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

class Imported : public Source {
 public:
  Imported(formats::KerasFile file, const LoadOptions& options)
      : store_(std::move(file)),
        import_{store_, options.custom_layers,
                !store_.file().version.empty() && !store_.file().version.starts_with("2.")},
        model_(import_, description_of(store_.file()), nullptr, ""),
        ends_(ends_of(model_)) {}

  formats::LoadedModel load(const Session& parent, bool has_weights) {
    const formats::FlatSignatures flat = trace(false, {});
    inference_nodes_ = flat.begin()->second.body.graph->nodes.size();
    if (has_weights) store_.bind_all(model_);
    return with_all_variables(formats::model_of(flat, parent));
  }

  std::optional<formats::LoadedModel> in_training_mode(
      const Session& session, const std::vector<Variable>& frozen) override {
    const formats::FlatSignatures flat = trace(true, frozen);
    // Every layer that training changes adds nodes for it.
    if (flat.begin()->second.body.graph->nodes.size() == inference_nodes_) return std::nullopt;
    return with_all_variables(formats::model_of(flat, session));
  }

  bool saves_as(const std::string& path) const override {
    const bool is_h5 = path.ends_with(".h5") || path.ends_with(".hdf5");
    if (!is_h5 && !path.ends_with(".keras")) return false;
    require(is_h5 == store_.file().lists_weights(),
            "{} can be saved as {} or as a SavedModel, but not as {}", store_.file().name,
            extension_of(store_.file()), path);
    return true;
  }

  void save(const std::string& path) const override { write_keras_file(path, store_.current()); }

 private:
  formats::FlatSignatures trace(bool training, const std::vector<Variable>& frozen) {
    const std::scoped_lock lock(mutex_);
    const WithoutCallSites unattributed;
    import_.frozen = frozen;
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
  const bool has_weights = !file.weights.empty();
  require(has_weights || !options.initialize,
          "{} describes a Keras model but has no weights. Give their file as its checkpoint",
          file.name);
  const auto source = std::make_shared<Imported>(std::move(file), options);
  formats::LoadedModel loaded = source->load(parent, has_weights);
  loaded.keras = source;
  return loaded;
}

}  // namespace rillet::keras
