// What TensorFlow 2 records about variables in a SavedModel's object graph.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "formats/restore.h"

namespace rillet::proto {
class SavedObjectGraph;
}

namespace rillet::formats {

struct VariableObject {
  std::string name;
  bool trainable = false;
  int id = 0;  ///< Its place among the objects.
};
/// By checkpoint key.
using VariableObjects = std::map<std::string, VariableObject>;

/// Empty if the checkpoint has no object graph.
VariableObjects read_variable_objects(const proto::SavedObjectGraph& objects,
                                      const Checkpoint::Impl& checkpoint);

/// A Keras 3 export can store a weight twice, as two variables of which each of TensorFlow's
/// loaders reads one. This gives each such pair of nodes one state. Both keep their keys.
void merge_twins(const std::vector<SavedVariable>& variables, const VariableObjects& objects,
                 const Checkpoint::Impl& checkpoint);

/// `tf.saved_model.save` stores a copy of each Keras 3 weight, while the signatures read the
/// original. This gives each variable that nothing restores the state of the copy made from it.
void merge_originals(const std::vector<SavedVariable>& variables, const Graph::Impl& graph);

}  // namespace rillet::formats
