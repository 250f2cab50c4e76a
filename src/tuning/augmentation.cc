#include "tuning/augmentation.h"

#include "core/names.h"
#include "rillet/preprocessing.h"

namespace rillet::tuning {
namespace {

/// For pictures from 0 to 1. All are mild enough to keep a photograph's class.
Layer random_change(const std::string& name) {
  using namespace preprocessing;
  const WarpOptions mirrored = {.edges = EdgeMode::reflect};
  const std::map<std::string, Layer, std::less<>> all = {
      {"flip", random_flip(true, false)},
      {"rotate", random_rotation({-15.0 / 360, 15.0 / 360}, mirrored)},
      {"shift", random_translation({-0.1, 0.1}, {-0.1, 0.1}, mirrored)},
      {"zoom", random_zoom({-0.15, 0.15}, {}, mirrored)},
      {"brightness", random_brightness({-0.15, 0.15}, {0, 1})},
      {"contrast", random_contrast({0.8, 1.2}, {0, 1})}};
  return find_named(all, name, "augmentation");
}

}  // namespace

Dataset augmented(const Dataset& batches, const Feeder& feeder,
                  const std::vector<std::string>& changes) {
  if (changes.empty()) return batches;
  require(!feeder.pictures().empty(), "only pictures can be augmented, but no input is one");
  for (const std::string& name : changes) random_change(name);
  return batches.map([&feeder, changes](NamedTensors batch) {
    for (const std::string& key : feeder.pictures()) {
      Tensor pictures = feeder.to_picture(key, batch.at(key));
      // A new layer's seed follows from the batch's place, so a resumed run draws the same.
      for (const std::string& name : changes)
        pictures = random_change(name)(pictures, {.training = true});
      batch[key] = feeder.from_picture(key, pictures);
    }
    return batch;
  });
}

}  // namespace rillet::tuning
