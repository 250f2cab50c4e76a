// A layer of a Keras file, with its variables and the layers inside it.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/unique_names.h"
#include "models/keras/call.h"
#include "rillet/layers.h"
#include "rillet/model.h"

namespace rillet::keras {

class Part;
class WeightStore;

/// What all the parts of a model share.
struct Import {
  WeightStore& store;
  std::map<std::string, CustomLayer> custom_layers;
  bool is_keras3;
  /// By Keras's `shared_object_id`.
  std::map<int64_t, std::weak_ptr<Part>> shared = {};
  UniqueNames variable_names = {};
  /// Whether quantised layers multiply by dequantised kernels, and whether any would not have.
  bool keeps_inputs_wide = false;
  bool has_integer_products = false;

  // Of the trace in progress.
  std::vector<Variable> frozen = {};
  int64_t calls = 0;
  /// What activity regularisers add to the loss, if that is wanted.
  std::optional<std::vector<Tensor>> penalties = {};
};

struct Weight {
  Variable variable;
  /// The attribute of the layer that holds it in a .keras file, such as "cell", or empty.
  std::string holder;
  /// Whether no layer would train it.
  bool is_state;
  /// Such as "kernel". Empty for a custom layer's.
  std::string role = {};
};

class Part {
 public:
  /// `entry` has the class and the config. `path` is the layer's place in a .keras file.
  Part(Import& import, const Config& entry, const Part* parent, std::string path);

  Values operator()(Call call);

  /// The class, such as "Conv2D".
  const std::string& kind() const { return kind_; }
  const std::string& name() const { return name_; }
  const std::string& path() const { return path_; }
  const Config& entry() const { return entry_; }
  Config config() const { return entry_["config"]; }
  Config operator[](std::string_view key) const { return config()[key]; }
  Import& import() const { return import_; }
  bool is_keras3() const { return import_.is_keras3; }
  /// Whether it is an op, such as Keras 3's `x + y`, and no layer.
  bool is_op() const;
  bool is_trainable() const { return (*this)["trainable"].flag(true); }
  /// The name of the outermost model's layer that holds it.
  const std::string& outer_name() const;
  /// The 2 of "Conv2D".
  int spatial_rank() const;
  bool channels_first() const { return (*this)["data_format"].text("") == "channels_first"; }

  // The dtype policy.
  DType compute_dtype() const { return compute_dtype_; }
  DType variable_dtype() const { return variable_dtype_; }
  /// Such as "int8", or empty.
  const std::string& quantization() const { return quantization_; }
  /// Leaves the dtypes of its inputs alone.
  void disable_autocast() { autocasts_ = false; }

  /// Makes the layer that this one holds as `attribute`.
  Part& add_child(const Config& entry, const std::string& attribute);
  /// The same for a list of them.
  std::vector<Part*> add_children(const std::vector<Config>& entries, const std::string& attribute);
  const std::vector<std::shared_ptr<Part>>& children() const { return children_; }

  /// A variable that gets its value from the file once the model is traced.
  Variable add_weight(std::string_view role, const Shape& shape);
  Variable add_state(std::string_view role, DType dtype, const Shape& shape);
  /// One that has its value, or that another part has too.
  void adopt(Weight weight) { weights_.push_back(std::move(weight)); }
  std::vector<Weight>& weights() { return weights_; }
  const std::vector<Weight>& weights() const { return weights_; }
  std::string variable_name(std::string_view role) const;
  /// Whether this layer and all around it are trainable.
  bool is_trained() const {
    return is_trainable() && (parent_ == nullptr || parent_->is_trained());
  }
  /// Takes whatever the file has for the layer as its variables, in the place of `add_weight`.
  std::vector<Variable> adopt_stored(bool are_state);
  /// Whether it has done so.
  bool is_bound() const { return is_bound_; }

  /// The layer's "activation" or the like. Empty for the identity.
  Activation activation(const std::string& key = "activation");

 private:
  void read_policy();
  Rule make_rule();
  Rule custom_rule(const CustomLayer& layer);
  const CustomLayer* find_custom(const std::vector<std::string>& names) const;
  Variable add_variable(std::string_view role, DType dtype, const Shape& shape, bool is_state);
  Part& add_child_at(const Config& entry, const std::string& path);
  void autocast(Value& value) const;
  [[noreturn]] void rethrow() const;

  Import& import_;
  Config entry_;
  const Part* parent_;
  std::string path_;
  std::string kind_;
  std::string name_;
  DType compute_dtype_ = DType::float32;
  DType variable_dtype_ = DType::float32;
  std::string quantization_;
  bool autocasts_ = true;
  bool is_bound_ = false;
  std::vector<Weight> weights_;
  std::vector<std::shared_ptr<Part>> children_;
  Rule rule_;
};

/// The weights of a part and of all inside it, each once, in Keras's order.
std::vector<std::pair<const Part*, Weight>> weights_within(const Part& part);

}  // namespace rillet::keras
