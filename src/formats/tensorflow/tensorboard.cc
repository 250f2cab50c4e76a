#include "rillet/tensorboard.h"

#include <algorithm>
#include <cmath>

#include "formats/tensorflow/event_file.h"
#include "formats/tensorflow/graph_writer.h"
#include "formats/tensorflow/proto/event.pb.h"
#include "rillet/image_io.h"
#include "rillet/math.h"

namespace rillet {
namespace {

constexpr int kBuckets = 30;

proto::Summary::Value& add_value(proto::Event& event, std::string_view tag, int64_t step) {
  event.set_step(step);
  proto::Summary::Value& value = *event.mutable_summary()->add_value();
  value.set_tag(std::string(tag));
  return value;
}

void count(std::span<const double> values, proto::Summary::Histogram& histogram) {
  if (values.empty()) return;
  const auto [low, high] = std::minmax_element(values.begin(), values.end());
  const int buckets = *low < *high ? kBuckets : 1;
  std::vector<double> limits;
  for (int i = 1; i <= buckets; ++i) limits.push_back(std::lerp(*low, *high, 1.0 * i / buckets));
  std::vector<double> counts(buckets);
  for (const double value : values) {
    ++counts[std::upper_bound(limits.begin(), limits.end() - 1, value) - limits.begin()];
    histogram.set_sum(histogram.sum() + value);
    histogram.set_sum_squares(histogram.sum_squares() + value * value);
  }
  histogram.set_min(*low);
  histogram.set_max(*high);
  histogram.set_num(static_cast<double>(values.size()));
  histogram.mutable_bucket_limit()->Add(limits.begin(), limits.end());
  histogram.mutable_bucket()->Add(counts.begin(), counts.end());
}

}  // namespace

struct EventWriter::Impl : formats::EventFile {
  using EventFile::EventFile;
};

EventWriter::EventWriter(const std::string& folder) : impl_(std::make_shared<Impl>(folder)) {}

void EventWriter::scalar(std::string_view tag, double value, int64_t step) const {
  proto::Event event;
  add_value(event, tag, step).set_simple_value(static_cast<float>(value));
  impl_->write(event);
}

void EventWriter::histogram(std::string_view tag, const Tensor& values, int64_t step) const {
  require(is_floating(values.dtype()) || is_integer(values.dtype()),
          "the histogram '{}' takes real numbers, not {}", tag, values.dtype());
  const EagerScope now;
  const Tensor wide = cast(values, DType::float64);
  for (const double value : wide.values<double>()) {
    require(std::isfinite(value), "the histogram '{}' cannot hold {}", tag, value);
  }
  proto::Event event;
  count(wide.values<double>(), *add_value(event, tag, step).mutable_histo());
  impl_->write(event);
}

void EventWriter::image(std::string_view tag, const Tensor& pixels, int64_t step) const {
  require(pixels.rank() == 3, "the image '{}' must be [height,width,channels], not {}", tag,
          pixels.shape());
  const EagerScope now;
  proto::Event event;
  proto::Summary::Image& image = *add_value(event, tag, step).mutable_image();
  image.set_encoded_image_string(encode_png(pixels).item<std::string>());
  image.set_height(static_cast<int32_t>(pixels.shape()[0]));
  image.set_width(static_cast<int32_t>(pixels.shape()[1]));
  image.set_colorspace(static_cast<int32_t>(pixels.shape()[2]));
  impl_->write(event);
}

void EventWriter::graph(const Graph& graph) const {
  proto::Event event;
  event.set_graph_def(formats::serialize_for_viewing(graph));
  impl_->write(event);
}

const std::string& EventWriter::path() const { return impl_->path(); }

}  // namespace rillet
