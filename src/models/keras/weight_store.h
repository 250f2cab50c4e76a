// Which array of a Keras file belongs to which variable.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "formats/keras/keras_file.h"
#include "models/keras/part.h"

namespace rillet::keras {

/// Keras has renamed attributes, and has written backslashes on Windows.
std::string modern_path(std::string path);
/// Keras splits a long list among numbered attributes.
std::vector<std::string> list_attribute(const formats::Hdf5Object& group, const std::string& name);

/// A .keras file has each layer's arrays at a path that follows the attributes and classes of the
/// layers around it. An .h5 file has a list for each layer of the outermost model.
class WeightStore {
 public:
  explicit WeightStore(formats::KerasFile file);

  const formats::KerasFile& file() const { return file_; }

  /// The path of the layer in a list that comes after `earlier` others of its class.
  std::string path_of(const std::string& list, const std::string& kind, size_t earlier) const;
  const std::string* asset(const Part& part, const std::string& name) const;

  /// For a layer whose variables only the file knows: the role and the place of each.
  std::vector<std::pair<std::string, std::string>> claim_all(const Part& part);
  Variable bind_new(const std::string& name, const std::string& place);

  /// Gives the variables of a model that has been traced their values.
  void bind_all(const Part& model);
  /// The file with the variables' present values.
  formats::KerasFile current() const;

 private:
  struct Binding {
    Variable variable;
    Type stored;
  };

  void index(const std::string& place);
  std::vector<std::string> listed_for(const std::string& layer) const;
  void bind_by_path(const Part& part, std::set<const Part*>& seen);
  void bind_by_order(const Part& layer, const std::string& name);
  void bind(const Part& part, const std::vector<Variable>& variables,
            const std::vector<std::string>& places);

  formats::KerasFile file_;
  /// The places of arrays, by their paths as today's Keras writes them.
  std::map<std::string, std::string> arrays_;
  /// By a list's path and a class, and then by number.
  std::map<std::pair<std::string, std::string>, std::map<int64_t, std::string>> layers_;
  std::map<std::string, Binding> bindings_;
};

}  // namespace rillet::keras
