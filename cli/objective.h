// What `rillet train` minimises, and the examples that it takes.
#pragma once

#include <map>
#include <string>

#include "options.h"
#include "rillet/dataset.h"

namespace rillet::cli {

class Objective {
 public:
  Objective(Model model, const Options& options);

  /// The examples in an .npz or TFRecord file: the signature's inputs, and "label".
  Dataset examples(const std::string& path) const;
  /// The mean loss over a batch.
  Tensor loss(NamedTensors batch) const;

 private:
  Dataset examples_in_records(const std::string& path) const;

  Model model_;
  const Options& options_;
  const Signature& signature_;
  std::string output_;
};

}  // namespace rillet::cli
