// What TensorFlow 2 records about variables and tables in a SavedModel's object graph.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "models/restore.h"

namespace rillet::proto {
class SavedObjectGraph;
}

namespace rillet::formats {

/// The entry in which a checkpoint describes its objects.
inline constexpr const char* kObjectGraphKey = "_CHECKPOINTABLE_OBJECT_GRAPH";

/// The place among the objects of the one that each checkpoint key belongs to.
using ObjectIds = std::map<std::string, int>;
ObjectIds find_objects(const proto::SavedObjectGraph& objects, const Checkpoint::Impl& checkpoint);

struct VariableObject {
  std::string name;
  bool trainable = false;
  int id = 0;  ///< Its place among the objects.
};
/// By checkpoint key.
using VariableObjects = std::map<std::string, VariableObject>;

/// A variable is trainable if the object that owns it lists it under `trainable_variables`, as
/// Keras and TensorFlow Hub do. Only without such a list does its own flag count, which stays set
/// in a layer that was frozen.
VariableObjects read_variable_objects(const proto::SavedObjectGraph& objects, const ObjectIds& ids);

/// For a model that was saved without a saver: pairs the objects with the graph's nodes. `others`
/// are variable nodes that are known to stand for no object.
RestorePlan restore_by_objects(const proto::SavedObjectGraph& objects, const ObjectIds& ids,
                               const Checkpoint::Impl& checkpoint, Graph::Impl& graph,
                               std::set<const Node*> others);

/// A Keras 3 export can store a weight twice, as two variables of which each of TensorFlow's
/// loaders reads one. This gives each such pair of nodes one state. Both keep their keys.
void merge_twins(const std::vector<SavedVariable>& variables, const VariableObjects& objects,
                 const Checkpoint::Impl& checkpoint);

/// `tf.saved_model.save` stores a copy of each Keras 3 weight, while the signatures read the
/// original. This gives each variable that nothing restores the state of the copy made from it.
void merge_originals(const std::vector<SavedVariable>& variables, const Graph::Impl& graph);

}  // namespace rillet::formats
