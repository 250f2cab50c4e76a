#include "rillet/tfrecord.h"

#include <zlib.h>

#include <cerrno>
#include <cstdio>
#include <system_error>
#include <utility>

#include "formats/data/example.h"
#include "formats/data/records.h"
#include "formats/tensorflow/proto/example.pb.h"
#include "graph/handles.h"
#include "rillet/array.h"
#include "rillet/graph.h"
#include "rillet/math.h"

namespace rillet {
namespace {

/// The dtype in which a tf.Example holds values of `dtype`.
DType stored_dtype(DType dtype, const std::string& key) {
  require(
      dtype == DType::string || dtype == DType::boolean || is_floating(dtype) || is_integer(dtype),
      "the feature '{}' must hold real numbers or strings, not {}", key, dtype);
  if (dtype == DType::string) return dtype;
  return is_floating(dtype) ? DType::float32 : DType::int64;
}

Tensor with_dtype(const Tensor& values, DType dtype) {
  return values.dtype() == dtype ? values : cast(values, dtype);
}

template <class T, class List>
void fill(List& list, const Tensor& values) {
  for (const T& value : values.values<T>()) list.add_value(value);
}

/// `shape` with its unknown dimension chosen so that it holds `count` elements, if one can be.
Shape fitted(Shape shape, int64_t count) {
  if (!shape.has_rank()) return {count};
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] != kUnknownDim) continue;
    shape[axis] = 1;
    if (shape.num_elements() > 0) shape[axis] = count / shape.num_elements();
    break;
  }
  return shape;
}

}  // namespace

class TFRecordWriter::Impl {
 public:
  Impl(std::string path, bool gzip)
      : path_(std::move(path)),
        temporary_(formats::partial_path(path_)),
        file_(gzopen(temporary_.c_str(), gzip ? "wb" : "wbT")) {
    check(file_ != nullptr);
  }
  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;
  ~Impl() {
    gzclose(file_);
    std::remove(temporary_.c_str());
  }

  void write(std::string_view bytes) {
    require(file_ != nullptr, "{} has been closed", path_);
    check(gzfwrite(bytes.data(), 1, bytes.size(), file_) == bytes.size());
  }

  void close() {
    if (file_ == nullptr) return;
    check(gzclose(std::exchange(file_, nullptr)) == Z_OK && !failed_);
    formats::replace_with_copy(path_, temporary_);
    std::remove(temporary_.c_str());
  }

 private:
  void check(bool succeeded) {
    if (succeeded) return;
    failed_ = true;
    fail(ErrorCode::failed_precondition, "cannot write {}: {}", path_,
         std::generic_category().message(errno));
  }

  std::string path_;
  std::string temporary_;
  gzFile file_;
  bool failed_ = false;
};

TFRecordWriter::TFRecordWriter(const std::string& path, const TFRecordOptions& options)
    : impl_(std::make_unique<Impl>(path, options.gzip)) {}

TFRecordWriter::~TFRecordWriter() = default;

void TFRecordWriter::write(std::string_view record) {
  impl_->write(formats::framed_record(record));
}

void TFRecordWriter::close() { impl_->close(); }

std::string serialize_example(const NamedTensors& features) {
  const EagerScope now;
  proto::Example example;
  for (const auto& [key, tensor] : features) {
    auto& entry = *example.mutable_features()->add_feature();
    entry.set_key(key);
    proto::Feature& feature = *entry.mutable_value();
    const Tensor values = with_dtype(tensor, stored_dtype(tensor.dtype(), key));
    if (values.dtype() == DType::string) fill<std::string>(*feature.mutable_bytes_list(), values);
    if (values.dtype() == DType::float32) fill<float>(*feature.mutable_float_list(), values);
    if (values.dtype() == DType::int64) fill<int64_t>(*feature.mutable_int64_list(), values);
  }
  return example.SerializeAsString();
}

NamedTensors parse_example(std::string_view serialized,
                           const std::map<std::string, TensorSpec>& features) {
  const EagerScope now;
  const formats::Example example(serialized);
  NamedTensors tensors;
  for (const auto& [key, spec] : features) {
    const Array values = example.feature(key);
    require(values.defined(), "the example has no feature '{}'", key);
    const Shape shape = fitted(spec.shape, values.size());
    require(
        values.dtype() == stored_dtype(spec.dtype, key) && shape.num_elements() == values.size(),
        "the feature '{}' is {}, which does not fit {}", key, values.type(),
        Type{spec.dtype, spec.shape});
    tensors[key] = with_dtype(to_tensor(values.reshaped(shape)), spec.dtype);
  }
  return tensors;
}

}  // namespace rillet
