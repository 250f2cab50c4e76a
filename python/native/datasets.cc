// Datasets and their readers.
#include <nanobind/stl/function.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/tuple.h>

#include <mutex>

#include "binding.h"
#include "rillet/dataset.h"

namespace rillet::python {
namespace {

using Position = std::tuple<int64_t, int64_t, uint64_t>;

/// A reader's thread may be waiting for the GIL, so the reader must end without it.
class Reader {
 public:
  Reader(const Dataset& dataset, Position start)
      : reader_(std::make_unique<DatasetReader>(dataset,
                                                std::make_from_tuple<DatasetPosition>(start))) {}
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;
  ~Reader() {
    const ReleasedGil released;
    reader_.reset();
  }

  std::optional<TensorMap> next() {
    const std::scoped_lock lock(mutex_);
    return reader_->next();
  }

  Position position() {
    const std::scoped_lock lock(mutex_);
    const auto& [epoch, index, seed] = reader_->position();
    return {epoch, index, seed};
  }

 private:
  std::unique_ptr<DatasetReader> reader_;
  std::mutex mutex_;
};

}  // namespace

void bind_datasets(nb::module_& module) {
  using Transform = std::function<TensorMap(const TensorMap&)>;
  nb::class_<Dataset>(module, "Dataset")
      .def_static(
          "from_tensors", [](const TensorMap& all) { return Dataset::from_tensors(as_named(all)); },
          kWithoutGil)
      .def_static("from_npy", Dataset::from_npy, kWithoutGil)
      .def_static("from_npz", Dataset::from_npz, kWithoutGil)
      .def_static("from_idx", Dataset::from_idx, kWithoutGil)
      .def_static("from_tfrecord", Dataset::from_tfrecord, kWithoutGil)
      .def_static("from_examples", Dataset::from_examples, kWithoutGil)
      .def_static(
          "from_image_folder",
          [](const std::string& path, int channels, int64_t height, int64_t width, DType dtype) {
            return Dataset::from_image_folder(path, {channels, height, width, dtype});
          },
          kWithoutGil)
      .def("map",
           [](const Dataset& self, const Transform& transform) {
             return self.map(
                 [transform](const NamedTensors& element) { return as_named(transform(element)); });
           })
      .def("batch",
           [](const Dataset& self, int64_t size, bool pads, bool drops) {
             return pads ? self.padded_batch(size, {drops}) : self.batch(size, {drops});
           })
      .def("shard", [](const Dataset& self, int64_t count, int64_t index,
                       bool drops) { return self.shard(count, index, {drops}); })
      .def("shuffle", &Dataset::shuffle)
      .def("prefetch", &Dataset::prefetch)
      .def("size", &Dataset::size);
  nb::class_<Reader>(module, "DatasetReader")
      .def(nb::init<const Dataset&, Position>())
      .def("next", &Reader::next, kWithoutGil)
      .def("position", &Reader::position, kWithoutGil);
  module.def("image_folder_classes", image_folder_classes, kWithoutGil);
}

}  // namespace rillet::python
