#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "rillet/attr.h"
#include "rillet/checkpoint.h"
#include "rillet/named_tensors.h"
#include "rillet/session.h"
#include "rillet/task.h"

namespace rillet {

/// One way to call a model: its inputs and outputs, by key.
struct Signature {
  /// A tensor of the model's graph.
  struct Entry {
    std::string tensor;  ///< Its name there, such as "serving_default_x:0".
    TensorSpec spec;
  };
  using Entries = std::map<std::string, Entry, std::less<>>;

  Entries inputs;
  Entries outputs;
};
using Signatures = std::map<std::string, Signature, std::less<>>;

/// An overview of a model, for someone who meets it for the first time.
struct ModelSummary {
  /// For a model without signatures: its placeholders, and the results that no node uses.
  Signature likely_signature;
  /// The elements of all variables, or of the floating constants if there are no variables.
  int64_t parameters = 0;
  /// How many nodes use each op, among those that the signatures and the init op need, functions
  /// included. For a model without signatures, among all nodes.
  std::map<std::string, int64_t> ops;
  /// Those of `ops` that Rillet lacks.
  std::set<std::string> missing_ops;
};

struct SavedFunctionOptions {
  /// The value of the function's Python argument `training`. A Keras 3 export has only false.
  bool training = false;
  /// Values for its other Python arguments, such as `{{"batch_norm_momentum", 0.9}}`. Those that
  /// are left out have their defaults.
  Attrs arguments = {};
};

struct TrainingModeOptions {
  /// The signature's key, or empty for the default.
  std::string signature = {};
  /// Variables that a call must not change. A batch normalisation whose averages are among them
  /// stays in inference mode, as a frozen one does in Keras.
  std::vector<Variable> frozen = {};
  /// Adds the float32 output `kRegularizationLoss` if the file has regularisers: the sum of Keras's
  /// `model.losses`.
  bool regularization_loss = false;
};
inline constexpr const char* kRegularizationLoss = "regularization_loss";

/// A loaded graph with its variables. Copies share them, and many threads may call at once.
/// A call can be differentiated by a tape and traced by `function`, like any other op.
class RILLET_API Model {
 public:
  class Impl;

  explicit Model(std::shared_ptr<Impl> impl) : impl_(std::move(impl)) {}

  /// Calls the default signature.
  ///
  ///     Tensor scores = model({{"image", image}}).at("scores");
  NamedTensors operator()(const NamedTensors& inputs) const { return call({}, inputs); }
  /// Calls a signature. An input that has a default or is not needed may be left out.
  NamedTensors call(std::string_view signature_key, const NamedTensors& inputs) const;
  /// Computes any tensors of the graph and runs any nodes, named "node" or "node:index", using only
  /// what they need. Any tensor can be fed.
  std::vector<Tensor> run(const std::vector<std::string>& fetches, const NamedTensors& feeds = {},
                          const std::vector<std::string>& targets = {}) const;

  /// A GraphDef has none. A SavedModel that has none but a `__call__` gets "serving_default".
  const Signatures& signatures() const;
  /// An empty key means the default: "serving_default", or else the only signature.
  const Signature& signature(std::string_view key = {}) const;

  /// The variables that the checkpoint restored, in its saver's order. Without a checkpoint, all
  /// those of the graph, which have no values until their initialisers run.
  const std::vector<Variable>& variables() const;
  std::vector<Variable> trainable_variables() const;
  /// One of `variables`, by its name.
  Variable variable(std::string_view name) const;

  /// Stops training the variables whose names start with `prefix`. Throws if there are none.
  void freeze(std::string_view prefix = {}) const;

  /// A model of one signature's inputs that gives `outputs`, and shares the variables that those
  /// need. An output is a key of the signature, a tensor of the graph, or the end of the name of
  /// one inside a function, such as "dense_1/Relu". No outputs means all those of the signature. If
  /// there is no signature, the inputs are the placeholders.
  Model submodel(const std::vector<std::string>& outputs,
                 std::string_view signature_key = {}) const;

  /// A frozen copy, with the variables' present values as constants. Throws if a signature changes
  /// a variable. A model without signatures gets one with the outputs that `summary` guesses.
  Model variables_to_constants() const;
  /// The reverse, to train a frozen graph: a copy in which each floating constant that is no scalar
  /// and lies in no loop's body is a new variable, named after its node.
  Model constants_to_variables() const;

  /// A `tf.function` of a TensorFlow 2 SavedModel, by its attribute path from the saved object,
  /// such as "__call__" or "encoder/embed". Arguments and results are flattened as `tf.nest` does
  /// it. Tensor arguments that have defaults may be left out.
  Function function(std::string_view path, const SavedFunctionOptions& options = {}) const;

  /// A model of one signature, with the same variables, in which each saved function that the
  /// signature is made of runs as it was traced with `training=True`: dropout is on, and batch
  /// normalisation moves its averages. A Keras file's layers run in their training mode. There is
  /// none if the file has no such trace, or if it would make no difference.
  std::optional<Model> in_training_mode(const TrainingModeOptions& options = {}) const;
  /// The variables that a call of a signature may assign.
  std::vector<Variable> assigned_variables(std::string_view signature_key = {}) const;

  /// Writes a SavedModel with the present contents of the variables and tables. A model that was
  /// loaded from one keeps its graph and its assets, and does not need their files. Any other is
  /// written anew from its signatures. A failure or a kill leaves a whole model in the folder if
  /// there was one. For a model from a Keras file, a path that ends as such a file does, in .keras
  /// or .h5, gets that format.
  void save(const std::string& folder) const;
  /// Throws what `save` would throw once the trainable variables have changed, and writes nothing.
  /// Call it before a long training.
  void check_savable(const std::string& folder) const;

  /// What `fit` saved with the model, such as the names of its classes.
  const Task& task() const;
  /// The same model, with the same variables, that is saved with another task.
  Model with_task(const Task& task) const;

  ModelSummary summary() const;
  const Graph& graph() const;
  const Session& session() const;
  const Impl& impl() const { return *impl_; }

 private:
  std::shared_ptr<Impl> impl_;
};

/// One call of a Keras layer that the user implements.
struct CustomLayerCall {
  std::string name;
  /// The layer's config, as JSON.
  std::string config = {};
  std::vector<Tensor> inputs = {};
  /// One for each input, which is undefined if that has no mask.
  std::vector<Tensor> masks = {};
  /// The arrays that the file has for the layer: its own, and then those of layers inside it.
  std::vector<Variable> weights = {};
  bool training = false;
};
/// It is traced when the model loads, and again for its training mode.
using CustomLayer = std::function<std::vector<Tensor>(const CustomLayerCall&)>;

struct LoadOptions {
  /// Chooses among the graphs of a SavedModel. By default the one tagged "serve", or the only one.
  std::vector<std::string> tags = {};
  /// The checkpoint for a MetaGraph or GraphDef, or one to use instead of a SavedModel's own. For a
  /// Keras model, a file of its `save_weights`.
  std::string checkpoint = {};
  /// If false, no weights are read and no init op runs, which is enough to look at a model.
  bool initialize = true;
  RuntimeOptions runtime = default_options();
  /// The most bytes that the model may take: its weights, tables and plans, the work of all its
  /// calls, and the results that are still held. Past it comes a `resource_exhausted` error.
  std::optional<size_t> max_memory = {};
  /// The files and folders that its ops may read, besides its own assets and variables.
  std::vector<std::string> readable = {};
  /// For the Lambda layers, custom layers and custom activations of a Keras file, by the name of
  /// the layer, of its class or of the function.
  std::map<std::string, CustomLayer> custom_layers = {};
  /// Makes a quantised LiteRT model one of float32 weights and arithmetic, which can be
  /// differentiated and tuned. Its integer inputs and outputs become the numbers that they stand
  /// for.
  bool dequantize = false;
};

/// Loads a SavedModel from TensorFlow 1 or 2, a MetaGraph or a GraphDef, each binary or text, a
/// .keras, .h5 or .tflite file, or a .zip or .tar.gz of one model. The contents tell which it is.
/// Ops that Rillet lacks are an error only for a run that needs them.
RILLET_API Model load(const std::string& path, const LoadOptions& options = {});

/// The same for files that a program has embedded or decrypted. `path` and `options.checkpoint`
/// are looked up in `files`, which are not needed after the call.
///
///     load_from_memory({{"m/saved_model.pb", graph},
///                       {"m/variables/variables.index", index},
///                       {"m/variables/variables.data-00000-of-00001", data}}, "m");
RILLET_API Model load_from_memory(const MemoryFiles& files, const std::string& path,
                                  const LoadOptions& options = {});
/// The same for the contents of a single file.
RILLET_API Model load_from_memory(std::string_view contents, const LoadOptions& options = {});

}  // namespace rillet
