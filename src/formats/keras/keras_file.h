// The containers in which Keras keeps a model: .keras, .h5, and a JSON file beside its weights.
#pragma once

#include <string>

#include "formats/keras/hdf5.h"
#include "formats/packed.h"

namespace rillet::formats {

struct KerasFile {
  /// For errors.
  std::string name;
  /// The model's description, as JSON.
  std::string config;
  /// Such as "3.16.0", or empty.
  std::string version = {};
  /// Without the optimiser's.
  Hdf5Tree weights = {};
  /// The other files of a .keras archive.
  UnpackedFiles members = {};
  /// Rillet's own JSON, or empty. It is an attribute of the weights' file, which Keras ignores.
  std::string task = {};

  /// Whether the weights are listed for each layer, as in an .h5 file, and not found by their path.
  bool lists_weights() const { return weights.contains(kListedWeights); }
  static constexpr const char* kListedWeights = "model_weights";
};

/// Whether it is HDF5, or a model's description in JSON.
bool is_keras_file(InputFile& file);
/// A description has no weights until `replace_weights` gives it some.
KerasFile read_keras_file(InputFile& file);

/// Whether it holds what a .keras archive does.
bool is_keras_folder(const FileSystem& files, const std::string& folder);
KerasFile read_keras_folder(const FileSystem& files, const std::string& folder,
                            const std::string& name);

/// From a file of Keras's `save_weights`, or a whole .h5 model.
void replace_weights(KerasFile& model, InputFile weights);

/// ".h5" or ".keras", whichever has this layout of weights.
std::string_view extension_of(const KerasFile& model);
/// Replaces the file in one step.
void write_keras_file(const std::string& path, KerasFile model);

}  // namespace rillet::formats
