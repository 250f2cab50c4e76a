// From a Keras file to a model, and back.
#pragma once

#include <memory>
#include <optional>

#include "formats/keras/keras_file.h"
#include "models/keras/new_head.h"
#include "models/keras/regularizers.h"
#include "models/loader.h"

namespace rillet::keras {

/// What a model keeps of its Keras file.
class Source {
 public:
  virtual ~Source() = default;

  /// See `Model::in_training_mode`.
  virtual std::optional<formats::LoadedModel> in_training_mode(
      const Session& session, const TrainingModeOptions& options) = 0;
  virtual Constraints constraints() const = 0;
  /// Whether saving to this path means Keras's format. Throws if it means the other one of those.
  virtual bool saves_as(const std::string& path) const = 0;
  virtual void save(const std::string& path, const Task& task) const = 0;

  /// The name of the outermost model's last one.
  virtual std::string last_layer() const = 0;

  // These two load a changed copy of the file, which has variables of its own.

  /// None if the description has no place for the head.
  virtual std::optional<formats::LoadedModel> with_head(const Session& session,
                                                        const Head& head) const = 0;
  /// None unless layers multiply by integers. The copy's multiply by their dequantised kernels.
  virtual std::optional<formats::LoadedModel> with_float_products(const Session& session) const = 0;
};

/// Whether it ends as a Keras file does.
bool is_keras_path(const std::string& path);

/// The model shares the options and the resources of `parent`.
formats::LoadedModel load(formats::KerasFile file, const LoadOptions& options,
                          const Session& parent);

}  // namespace rillet::keras
