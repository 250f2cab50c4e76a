// From a Keras file to a model, and back.
#pragma once

#include <memory>
#include <optional>

#include "formats/keras/keras_file.h"
#include "models/loader.h"

namespace rillet::keras {

/// What a model keeps of its Keras file.
class Source {
 public:
  virtual ~Source() = default;

  /// See `Model::in_training_mode`.
  virtual std::optional<formats::LoadedModel> in_training_mode(
      const Session& session, const std::vector<Variable>& frozen) = 0;
  /// Whether saving to this path means Keras's format. Throws if it means the other one of those.
  virtual bool saves_as(const std::string& path) const = 0;
  virtual void save(const std::string& path) const = 0;
};

/// The model shares the options and the resources of `parent`.
formats::LoadedModel load(formats::KerasFile file, const LoadOptions& options,
                          const Session& parent);

}  // namespace rillet::keras
