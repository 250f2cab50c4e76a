// Summaries for TensorBoard: as strings in TensorFlow 1, and through a writer in TensorFlow 2.
#include <algorithm>
#include <cfloat>
#include <cmath>
#include <set>

#include "formats/tensorflow/event_file.h"
#include "formats/tensorflow/model_files.h"
#include "formats/tensorflow/proto/event.pb.h"
#include "formats/tensorflow/protobuf.h"
#include "formats/tensorflow/tensor_proto.h"
#include "ops/support/common.h"
#include "rillet/rillet.h"

namespace rillet::ops {
namespace {

using proto::Summary;

Summary::Value& add_value(Summary& summary, const std::string& tag) {
  Summary::Value& value = *summary.add_value();
  value.set_tag(tag);
  return value;
}

Tensor as_doubles(const Array& values) {
  const EagerScope now;
  return cast(to_tensor(values), DType::float64);
}

Summary scalars(const Array& tags, const Array& values) {
  require(tags.shape() == values.shape(), "the tags and values must have one shape, got {} and {}",
          tags.shape(), values.shape());
  Summary summary;
  const Tensor numbers = as_doubles(values);
  for (int64_t i = 0; i < tags.size(); ++i)
    add_value(summary, tags.data<std::string>()[i])
        .set_simple_value(static_cast<float>(numbers.values<double>()[i]));
  return summary;
}

/// TensorFlow's: each a tenth further from zero than the last.
std::vector<double> bucket_limits() {
  std::vector<double> limits = {0, DBL_MAX, -DBL_MAX};
  for (double limit = 1e-12; limit < 1e20; limit *= 1.1)
    limits.insert(
        limits.end(),
        {limit, -limit});  // NOLINT(cert-flp30-c,clang-analyzer-security.FloatLoopCounter)
  std::ranges::sort(limits);
  return limits;
}

Summary histogram(const std::string& tag, const Array& values) {
  static const std::vector<double> limits = bucket_limits();
  Summary summary;
  Summary::Histogram& result = *add_value(summary, tag).mutable_histo();
  result.set_min(DBL_MAX);
  result.set_max(-DBL_MAX);
  result.set_num(static_cast<double>(values.size()));
  std::vector<double> counts(limits.size());
  const Tensor numbers = as_doubles(values);
  for (const double value : numbers.values<double>()) {
    require(std::isfinite(value), "the histogram '{}' cannot hold {}", tag, value);
    ++counts[std::upper_bound(limits.begin(), limits.end() - 1, value) - limits.begin()];
    result.set_min(std::min(result.min(), value));
    result.set_max(std::max(result.max(), value));
    result.set_sum(result.sum() + value);
    result.set_sum_squares(result.sum_squares() + value * value);
  }
  for (size_t i = 0; i < limits.size(); ++i) {
    if (counts[i] == 0 && i + 1 < limits.size() && counts[i + 1] == 0)
      continue;  // Empty ones merge.
    result.add_bucket_limit(limits[i]);
    result.add_bucket(counts[i]);
  }
  return summary;
}

/// Scales floats to fill the bytes, with zero at 128 if some are negative.
Tensor as_pixels(const Tensor& image, const Array& bad_color) {
  if (image.dtype() == DType::uint8) return image;
  const int64_t channels = image.shape()[2];
  require(bad_color.rank() == 1 && bad_color.size() >= channels,
          "bad_color must have {} channels, got {}", channels, bad_color.type());
  const Tensor is_good = all(is_finite(image), 2, {.keep_dims = true});
  const Tensor good = where(is_good, cast(image, DType::float32), Tensor::scalar(0.F));
  const bool is_signed = min(good).item<float>() < 0;
  const float largest = max(abs(good)).item<float>();
  const float scale = largest < 1e-6F ? 0 : (is_signed ? 127.F : 255.F) / largest;
  return where(is_good, cast(good * scale + (is_signed ? 128.F : 0.F), DType::uint8),
               to_tensor(bad_color.view(0, {channels})));
}

/// Calls `fill` for the first rows of `batch`, each with a value of its own.
Summary media(const std::string& tag, const Array& batch, int64_t limit,
              const std::function<void(const Tensor&, Summary::Value&)>& fill) {
  const EagerScope now;
  Summary summary;
  const Shape shape = batch.shape().slice(1, batch.rank());
  for (int64_t i = 0; i < std::min(limit, batch.shape()[0]); ++i) {
    fill(to_tensor(batch.view(i * shape.num_elements(), shape)),
         add_value(summary, limit > 1 ? fmt::format("{}/{}", tag, i) : tag));
  }
  return summary;
}

Summary images(const std::string& tag, const Array& batch, int64_t limit, const Array& bad_color) {
  require(batch.rank() == 4, "the images must be [batch,height,width,channels], got {}",
          batch.type());
  return media(tag + "/image", batch, limit, [&](const Tensor& image, Summary::Value& value) {
    Summary::Image& result = *value.mutable_image();
    result.set_encoded_image_string(encode_png(as_pixels(image, bad_color)).item<std::string>());
    result.set_height(static_cast<int32_t>(image.shape()[0]));
    result.set_width(static_cast<int32_t>(image.shape()[1]));
    result.set_colorspace(static_cast<int32_t>(image.shape()[2]));
  });
}

Summary sounds(const std::string& tag, const Array& batch, int64_t limit, float sample_rate) {
  require(batch.rank() == 2 || batch.rank() == 3,
          "the sounds must be [batch,frames] or [batch,frames,channels], got {}", batch.type());
  require(sample_rate >= 1 && sample_rate < 1e9F, "the sample rate must be positive, got {}",
          sample_rate);
  const int64_t channels = batch.rank() == 3 ? batch.shape()[2] : 1;
  const Array frames = batch.reshaped({batch.shape()[0], batch.shape()[1], channels});
  return media(tag + "/audio", frames, limit, [&](const Tensor& sound, Summary::Value& value) {
    Summary::Audio& result = *value.mutable_audio();
    result.set_sample_rate(sample_rate);
    result.set_num_channels(channels);
    result.set_length_frames(sound.shape()[0]);
    result.set_content_type("audio/wav");
    result.set_encoded_audio_string(
        call("EncodeWav", {sound, Tensor::scalar(static_cast<int32_t>(sample_rate))})
            .item<std::string>());
  });
}

Summary whole_tensor(const std::string& tag, const Array& tensor, const std::string& metadata) {
  Summary summary;
  Summary::Value& value = add_value(summary, tag);
  formats::to_proto(tensor, *value.mutable_tensor());
  value.set_metadata(metadata);
  return summary;
}

Summary merged(const Execution& op, int first) {
  Summary all;
  for (int i = first; i < op.num_inputs(); ++i) {
    for (const std::string& bytes : op.input(i).data<std::string>()) {
      Summary part;
      formats::parse(bytes, "a summary", part);
      all.MergeFrom(part);
    }
  }
  return all;
}

Summary merged_once(const Execution& op) {
  Summary all = merged(op, 0);
  std::set<std::string_view> tags;
  for (const Summary::Value& value : all.value())
    require(value.tag().empty() || tags.insert(value.tag()).second, "the tag '{}' occurs twice",
            value.tag());
  return all;
}

const std::string& text_of(const Execution& op, int input) {
  return op.input(input).item<std::string>();
}

using Summarize = Summary (*)(const Execution&);

void register_summary_strings(OpRegistry& ops) {
  const auto add = [&](const char* name, const char* doc, const std::string& inputs,
                       Summarize summarize, const std::string& rule = "", Attrs attrs = {}) {
    ops.add({.name = name,
             .doc = doc,
             .signature = inputs + " -> summary: string" + rule,
             .attrs = std::move(attrs),
             .shape = scalar_shape,
             .run =
                 [summarize](Execution& op) {
                   op.set_output(0, Array::scalar(summarize(op).SerializeAsString()));
                 },
             .gradient = no_gradient});
  };
  add(
      "ScalarSummary", "A summary of numbers.", "tags: string, values: T",
      [](const Execution& op) { return scalars(op.input(0), op.input(1)); }, " where T: real");
  add(
      "HistogramSummary", "A summary of how values are distributed.", "tag: string, values: T",
      [](const Execution& op) { return histogram(text_of(op, 0), op.input(1)); }, " where T: real");
  add("ImageSummary", "A summary of the first images of a batch.", "tag: string, tensor: T",
      [](const Execution& op) {
        return images(text_of(op, 0), op.input(1), op.attr("max_images").as_int(),
                      to_array(op.attr("bad_color").as_tensor()));
      },
      " where T: uint8|float",
      {{"max_images", 3},
       {"bad_color", to_tensor(Array::from_ints(DType::uint8, {255, 0, 0, 255}))}});
  add("AudioSummaryV2", "A summary of the first sounds of a batch.",
      "tag: string, tensor: float32, sample_rate: float32",
      [](const Execution& op) {
        return sounds(text_of(op, 0), op.input(1), op.attr("max_outputs").as_int(),
                      op.input(2).item<float>());
      },
      "", {{"max_outputs", 3}});
  add("TensorSummaryV2", "A summary that holds a tensor.",
      "tag: string, tensor: T, serialized_summary_metadata: string", [](const Execution& op) {
        return whole_tensor(text_of(op, 0), op.input(1), text_of(op, 2));
      });
  add("MergeSummary", "Summaries with different tags, as one.", "inputs: N*string", merged_once);
}

class SummaryWriter : public HostObject {
 public:
  static constexpr const char* kDescription = "a summary writer";

  void set_file(std::shared_ptr<formats::EventFile> file) {
    const std::lock_guard lock(mutex_);
    file_ = std::move(file);
  }
  std::shared_ptr<formats::EventFile> file() {
    const std::lock_guard lock(mutex_);
    return file_;
  }

 private:
  Mutex mutex_;
  std::shared_ptr<formats::EventFile> file_;
};

// A loaded model writes no files, so its writers stay without one, and drop what they get.
void run_create_writer(Execution& op) {
  const auto writer = op.input(0).object<SummaryWriter>();
  if (formats::bound_files(op.node()) != nullptr || writer->file()) return;
  writer->set_file(std::make_shared<formats::EventFile>(text_of(op, 1), text_of(op, 4)));
}

void write_event(const Execution& op, const std::function<void(proto::Event&)>& fill) {
  const auto file = op.input(0).object<SummaryWriter>()->file();
  if (!file) return;
  proto::Event event;
  event.set_step(op.input(1).item<int64_t>());
  fill(event);
  file->write(event);
}

void register_summary_writers(OpRegistry& ops) {
  ops.add({.name = "SummaryWriter",
           .doc = "A writer of summaries.",
           .signature = "-> writer: resource",
           .attrs = {{"container", ""}, {"shared_name", ""}},
           .shape = scalar_shape,
           .resource = [](const Node& /*node*/) { return std::make_shared<SummaryWriter>(); },
           .stateful = true});
  const auto add = [&](const char* name, const char* doc, const std::string& inputs, HostKernel run,
                       Attrs attrs = {}) {
    ops.add({.name = name,
             .doc = doc,
             .signature = "writer: resource" + inputs + " -> ",
             .attrs = std::move(attrs),
             .run = std::move(run),
             .stateful = true});
  };
  ops.add({.name = "CreateSummaryFileWriter",
           .doc = "Gives a writer a new event file, unless it is a loaded model's.",
           .signature = "writer: resource, logdir: string, max_queue: int32, flush_millis: int32, "
                        "filename_suffix: string -> ",
           .run = run_create_writer,
           .stateful = true,
           .reads_files = true});
  add("FlushSummaryWriter", "Nothing, since each event reaches its file at once.", "",
      [](Execution& /*op*/) {});
  add("CloseSummaryWriter", "Closes a writer's file.", "",
      [](Execution& op) { op.input(0).object<SummaryWriter>()->set_file(nullptr); });
  add("WriteGraphSummary", "Writes a GraphDef.", ", step: int64, tensor: string",
      [](Execution& op) {
        write_event(op, [&](proto::Event& event) { event.set_graph_def(text_of(op, 2)); });
      });
  const auto add_summary = [&](const char* name, const char* doc, const std::string& inputs,
                               Summarize summarize, const Attrs& attrs = {}) {
    add(
        name, doc, ", step: int64, " + inputs,
        [summarize](Execution& op) {
          write_event(op, [&](proto::Event& event) { *event.mutable_summary() = summarize(op); });
        },
        attrs);
  };
  add_summary("WriteSummary", "Writes a tensor.",
              "tensor: T, tag: string, summary_metadata: string", [](const Execution& op) {
                return whole_tensor(text_of(op, 3), op.input(2), text_of(op, 4));
              });
  add_summary("WriteRawProtoSummary", "Writes serialised summaries.", "tensor: string",
              [](const Execution& op) { return merged(op, 2); });
  add_summary("WriteScalarSummary", "Writes a number.", "tag: string, value: T",
              [](const Execution& op) { return scalars(op.input(2), op.input(3)); });
  add_summary("WriteHistogramSummary", "Writes a histogram.", "tag: string, values: T",
              [](const Execution& op) { return histogram(text_of(op, 2), op.input(3)); });
  add_summary("WriteImageSummary", "Writes the first images of a batch.",
              "tag: string, tensor: T, bad_color: uint8",
              [](const Execution& op) {
                return images(text_of(op, 2), op.input(3), op.attr("max_images").as_int(),
                              op.input(4));
              },
              {{"max_images", 3}});
  add_summary("WriteAudioSummary", "Writes the first sounds of a batch.",
              "tag: string, tensor: float32, sample_rate: float32",
              [](const Execution& op) {
                return sounds(text_of(op, 2), op.input(3), op.attr("max_outputs").as_int(),
                              op.input(4).item<float>());
              },
              {{"max_outputs", 3}});
}

void register_summary_ops(OpRegistry& ops) {
  register_summary_strings(ops);
  register_summary_writers(ops);
  ops.add(
      {.name = "Timestamp",
       .doc = "The seconds since 1970.",
       .signature = "-> ts: float64",
       .shape = scalar_shape,
       .run = [](Execution& op) { op.set_output(0, Array::scalar(formats::seconds_since_1970())); },
       .stateful = true});
}

}  // namespace

extern const OpFamily kSummariesFamily = {"Summaries", register_summary_ops};

}  // namespace rillet::ops
