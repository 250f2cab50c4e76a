// From the names that a user types to tensors of a model's graph.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "options.h"

namespace rillet::cli {

/// A name is a key of the signature, or else "node" or "node:index".
class Names {
 public:
  Names(const Model& model, const Options& options);

  const Model& model() const { return model_; }

  /// Null if the model has no signature, or has several and none is the default.
  const Signature* signature() const { return signature_; }

  /// The tensor to feed. A key of another signature means that signature's input, for `--before`.
  Signature::Entry input(const std::string& name) const;
  /// The graph's name for the tensor to fetch.
  std::string output(const std::string& name) const;

 private:
  /// Throws, listing the keys, if there is no such node.
  Signature::Entry in_graph(const std::string& name, const std::string& role,
                            const Signature::Entries& keys) const;

  const Model& model_;
  const Signature* signature_ = nullptr;
};

/// "node" for "node:index".
std::string node_name(const std::string& tensor);

}  // namespace rillet::cli
