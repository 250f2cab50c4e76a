#include "models/resave.h"

#include <utility>

#include "core/names.h"
#include "formats/tensorflow/tensor_proto.h"
#include "graph/handles.h"
#include "graph/resources.h"

namespace rillet::formats {
namespace {

[[noreturn]] void fail_overwritten(const std::string& key) {
  fail(ErrorCode::failed_precondition,
       "the model's init op overwrites '{}' whenever it loads, so a save cannot keep a new value. "
       "Save a submodel, which has no such op, or export the model with another init op",
       key);
}

/// The strings that a node's input holds. Empty unless they are constant.
std::span<const std::string> constant_strings(const Node& node, size_t input) {
  if (input >= node.inputs.size()) return {};
  const Array& value = node.inputs[input].info().constant;
  return value.dtype() == DType::string ? value.data<std::string>() : std::span<std::string>();
}

}  // namespace

SavedModelSource::SavedModelSource(Session session, GraphFile graph,
                                   std::shared_ptr<const ModelFiles> files, RestorePlan plan,
                                   InitConflicts init, Saver saver)
    : session_(std::move(session)),
      graph_(std::move(graph)),
      files_(std::move(files)),
      plan_(std::move(plan)),
      init_(std::move(init)),
      saver_(std::move(saver)) {}

void SavedModelSource::keep_entries(const Checkpoint::Impl& checkpoint,
                                    const std::vector<std::string>& keys) {
  const std::map<std::string, TensorSpec> specs = checkpoint.specs();
  std::set<std::string> in_session;
  for (const SavedTable& table : plan_.tables) in_session.insert({table.keys, table.values});
  std::map<std::string, int64_t> sliced_elements;
  for (const SavedVariable& saved : plan_.variables) {
    if (!specs.contains(saved.key)) continue;
    if (!saved.shape_and_slice.empty()) {
      const TensorSpec& whole = partitioned_[saved.key] = specs.at(saved.key);
      sliced_elements[saved.key] += session_.variable(saved.node->name).shape().num_elements();
      if (sliced_elements[saved.key] != whole.shape.num_elements()) continue;
    }
    in_session.insert(saved.key);
  }
  for (const std::string& key : keys) {
    if (!specs.contains(key)) continue;
    if (is_quantized(checkpoint.stored_dtype(key))) as_loaded_.quantized.insert(key);
    if (!in_session.contains(key) || init_.overwritten_keys.contains(key)) {
      checkpoint.copy_to(key, as_loaded_);
    }
  }
  if (init_.overwritten_keys.empty()) return;
  const NamedTensors present = present_entries().tensors;
  for (const std::string& key : init_.overwritten_keys) after_init_[key] = present.at(key);
}

SavedModelContents SavedModelSource::contents() const {
  if (refusal_) throw Error(*refusal_);
  SavedModelContents contents{files_->companions(), present_entries()};
  // What the init op made of an entry once, it will make of it again.
  for (const auto& [key, initialized] : after_init_) {
    Tensor& entry = contents.checkpoint.tensors[key];
    if (!identical(to_array(entry).borrow(), to_array(initialized).borrow())) fail_overwritten(key);
    entry = as_loaded_.tensors.at(key);
  }
  std::string graph = graph_.bytes();
  if (init_.harmless_steps) graph = with_init_steps(graph, *init_.harmless_steps);
  contents.files[graph_.is_text() ? "saved_model.pbtxt" : "saved_model.pb"] = std::move(graph);
  return contents;
}

void SavedModelSource::check_tunable() const {
  for (const SavedVariable& saved : plan_.variables) {
    if (init_.overwritten_keys.contains(saved.key) &&
        session_.variable(saved.node->name).trainable())
      fail_overwritten(saved.key);
  }
}

CheckpointContents SavedModelSource::present_entries() const {
  CheckpointContents entries = as_loaded_;
  if (plan_.has_other_effects) add_other_state(entries.tensors);
  add_variables(entries.tensors);
  for (const SavedTable& table : plan_.tables) export_table(table, session_, entries.tensors);
  return entries;
}

void SavedModelSource::add_variables(NamedTensors& tensors) const {
  std::map<std::string, Array> wholes;
  // The two nodes of a Keras 3 weight share their state, so both keys get its value.
  for (const SavedVariable& saved : plan_.variables) {
    const Array value = variable_in(to_array(handle_of(session_, *saved.node)))->read();
    if (saved.shape_and_slice.empty()) {
      tensors[saved.key] = to_tensor(value);
      continue;
    }
    Array& whole = wholes[saved.key];
    if (!whole.defined()) {
      const TensorSpec& spec = find_named(partitioned_, saved.key, "checkpoint key");
      whole = tensors.contains(saved.key) ? to_array(tensors.at(saved.key)).clone()
                                          : Array::zeros(spec.dtype, spec.shape);
    }
    Checkpoint::Impl::overwrite_slice(whole, saved.shape_and_slice, value.borrow());
  }
  for (const auto& [key, whole] : wholes) tensors[key] = to_tensor(whole);
}

/// Where the restore op computes state from the entries, the saver knows the way back.
void SavedModelSource::add_other_state(NamedTensors& tensors) const {
  if (session_.graph().impl().find(saver_.target) == nullptr) return;
  const SupportedRun saver(session_, {saver_.target},
                           {{saver_.filename, Tensor::scalar<std::string>("")}});
  constexpr size_t kFirstTensor = 3;  // After the prefix, the keys and the slices.
  std::vector<std::pair<std::string, std::string>> places;
  std::vector<Output> outputs;
  for (const Node& node : saver.flat_graph().nodes) {
    if (node.op != "SaveV2" && node.op != "SaveSlices") continue;
    const std::span keys = constant_strings(node, 1);
    const std::span slices = constant_strings(node, 2);
    if (keys.size() != slices.size() || kFirstTensor + keys.size() != node.inputs.size()) continue;
    for (size_t i = 0; i < keys.size(); ++i) {
      const Output value = node.inputs[kFirstTensor + i];
      // A constant is the object graph, which must go on describing the loaded checkpoint.
      if (!tensors.contains(keys[i]) || !saver.can_compute(value) || value.node->inputs.empty())
        continue;
      places.emplace_back(keys[i], slices[i]);
      outputs.push_back(value);
    }
  }
  const std::vector<Tensor> values = saver.compute(outputs);
  for (size_t i = 0; i < values.size(); ++i) {
    const auto& [key, slice] = places[i];
    Array whole = to_array(values[i]);
    if (!slice.empty()) {
      whole = to_array(tensors.at(key)).clone();
      Checkpoint::Impl::overwrite_slice(whole, slice, to_array(values[i]));
    }
    tensors[key] = to_tensor(whole);
  }
}

}  // namespace rillet::formats
