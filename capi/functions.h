#pragma once

#include <map>

#include "formats/tensorflow/graph_def.h"
#include "node_def.h"

struct TF_Function {
  rillet::proto::FunctionDef definition;
};

namespace rillet::capi {

/// The functions of a graph or of an eager context.
class Functions {
 public:
  /// Throws, adding none, if one differs from an earlier function of its name.
  void add(const std::shared_ptr<proto::GraphDef>& definition);
  void add(const proto::FunctionLibrary& library);
  void add(const proto::FunctionDef& function);
  void remove(const std::string& name);

  /// Null if there is no such function.
  const proto::FunctionDef::Signature* signature(std::string_view name) const;
  int size() const { return static_cast<int>(definitions_.size()); }
  /// Copies, with the constants that the importer has taken over put back.
  proto::FunctionDef definition(std::string_view name) const;
  proto::FunctionLibrary library() const;

  formats::GraphImporter& importer() { return importer_; }

 private:
  std::map<std::string, std::shared_ptr<const proto::FunctionDef>, std::less<>> definitions_;
  proto::FunctionLibrary gradients_;  // All of a library but its functions.
  formats::GraphImporter importer_;
};

}  // namespace rillet::capi
