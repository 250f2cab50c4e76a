// TensorFlow 1's readers, which take file names from a queue and give the files' records.
#include "core/mutex.h"
#include "formats/data/records.h"
#include "formats/tensorflow/model_files.h"
#include "ops/data/old_handles.h"
#include "ops/data/queue.h"
#include "ops/support/common.h"

namespace rillet::ops {
namespace {

using formats::InputFile;
using formats::Record;
using formats::RecordSource;

class Reader : public HostObject {
 public:
  static constexpr const char* kDescription = "a reader";

  using Open = std::function<RecordSource(const formats::FileSystem&, const std::string& path)>;
  struct Batch {
    std::vector<std::string> keys;
    std::vector<std::string> values;
  };
  struct Progress {
    int64_t records = 0;
    int64_t files = 0;
  };

  /// A record's key is its file's path, followed by its position if `many_records`.
  Reader(Open open, bool many_records) : open_(std::move(open)), many_records_(many_records) {}

  /// At least one record, and at most `limit`. A batch ends with its file, and so never waits for
  /// the queue once it has begun.
  Batch read(Queue& paths, int64_t limit, const Node& node) {
    const std::scoped_lock lock(mutex_);
    Batch batch;
    while (std::ssize(batch.keys) < limit && (source_ || batch.keys.empty())) {
      if (!source_) open_next(paths, node);
      std::optional<Record> record = source_();
      if (record) {
        batch.keys.push_back(many_records_ ? fmt::format("{}:{}", path_, record->position) : path_);
        batch.values.push_back(std::move(record->value));
        ++progress_.records;
      }
      if (!record || !many_records_) {
        source_ = nullptr;
        ++progress_.files;
      }
    }
    return batch;
  }

  Progress progress() {
    const std::scoped_lock lock(mutex_);
    return progress_;
  }

  void reset() {
    const std::scoped_lock lock(mutex_);
    source_ = nullptr;
    progress_ = {};
  }

 private:
  void open_next(Queue& paths, const Node& node) {
    require(paths.components().size() == 1, "a reader needs a queue of single file names");
    path_ = paths.pop(1, false, Queue::kDefaultPatience)[0][0].item<std::string>();
    source_ = open_(formats::files_for(node, path_), path_);
  }

  Open open_;
  bool many_records_;
  Mutex mutex_;
  std::string path_;
  RecordSource source_;
  Progress progress_;
};

/// A reader of the records that `split` finds in each file.
Handle record_reader(std::function<RecordSource(InputFile)> split) {
  return std::make_shared<Reader>(
      [split = std::move(split)](const auto& files, const auto& path) {
        return split(files.open(path));
      },
      true);
}

Handle make_tf_record_reader(const Node& node) {
  return record_reader([compression = node.attr("compression_type").as_string()](InputFile file) {
    return formats::tf_records(std::move(file), compression);
  });
}

Handle make_fixed_length_reader(const Node& node) {
  const formats::FixedLengthLayout layout = {
      node.attr("header_bytes").as_int(), node.attr("record_bytes").as_int(),
      node.attr("footer_bytes").as_int(), node.attr("hop_bytes").as_int()};
  const Attr* encoding = node.find_attr("encoding");
  const std::string compression = encoding == nullptr ? "" : encoding->as_string();
  return record_reader([layout, compression](InputFile file) {
    return formats::fixed_length_records(std::move(file), layout, compression);
  });
}

Handle make_line_reader(const Node& node) {
  return record_reader([header = node.attr("skip_header_lines").as_int()](InputFile file) {
    return formats::text_lines(std::move(file), header);
  });
}

RecordSource one_record(std::string value) {
  return [value = std::move(value)] { return Record{.value = value}; };
}

Handle make_whole_file_reader(const Node& /*node*/) {
  return std::make_shared<Reader>(
      [](const auto& files, const auto& path) { return one_record(files.open(path).read_all()); },
      false);
}

Handle make_identity_reader(const Node& /*node*/) {
  return std::make_shared<Reader>(
      [](const auto& /*files*/, const auto& path) { return one_record(path); }, false);
}

std::shared_ptr<Reader> reader_of(const Execution& op) { return op.input(0).object<Reader>(); }

void run_read(Execution& op) {
  const bool is_batch = op.num_inputs() > 2;
  const int64_t limit = is_batch ? op.input(2).to_int() : 1;
  Reader::Batch batch = reader_of(op)->read(*op.input(1).object<Queue>(), limit, op.node());
  const Shape shape = is_batch ? Shape{std::ssize(batch.keys)} : Shape();
  std::move(batch.keys.begin(), batch.keys.end(),
            op.allocate_output(0, shape).mutable_data<std::string>().begin());
  std::move(batch.values.begin(), batch.values.end(),
            op.allocate_output(1, shape).mutable_data<std::string>().begin());
}

void read_up_to_shape(Inference& op) {
  op.with_rank(2, 0);
  op.set_shape(0, {kUnknownDim});
  op.set_shape(1, {kUnknownDim});
}

void register_reader_kinds(OpRegistry& ops) {
  const auto add = [&](const char* name, const char* doc, Handle (*make)(const Node&), Attrs attrs,
                       const Attrs& newer_attrs = {}) {
    add_both_versions(ops,
                      {.name = name,
                       .doc = doc,
                       .signature = " -> reader_handle: {0}",
                       .attrs = attrs.set("container", "").set("shared_name", ""),
                       .shape = scalar_shape,
                       .resource = make},
                      newer_attrs);
  };
  add("TFRecordReader", "A reader of TFRecord files.", make_tf_record_reader,
      {{"compression_type", ""}});
  add("FixedLengthRecordReader", "A reader of records that all have one length.",
      make_fixed_length_reader, {{"header_bytes", 0}, {"footer_bytes", 0}, {"hop_bytes", 0}},
      {{"encoding", ""}});
  add("TextLineReader", "A reader of lines.", make_line_reader, {{"skip_header_lines", 0}});
  add("WholeFileReader", "A reader that gives each file as one record.", make_whole_file_reader,
      {});
  add("IdentityReader", "A reader that gives each name as its record.", make_identity_reader, {});
}

void register_reader_ops(OpRegistry& ops) {
  register_reader_kinds(ops);
  const auto add = [&](const char* name, const char* doc, const char* signature, ShapeRule shape,
                       HostKernel run, bool reads_files = false) {
    add_both_versions(ops, {.name = name,
                            .doc = doc,
                            .signature = signature,
                            .shape = std::move(shape),
                            .run = std::move(run),
                            .reads_files = reads_files});
  };
  add("ReaderRead", "A reader's next record, and its key.",
      "reader_handle: {0}, queue_handle: {0} -> key: string, value: string", scalar_shape, run_read,
      true);
  add("ReaderReadUpTo", "Up to a number of records from one file, and their keys.",
      "reader_handle: {0}, queue_handle: {0}, num_records: int64 -> keys: string, values: string",
      read_up_to_shape, run_read, true);
  add("ReaderNumRecordsProduced", "How many records a reader has given.",
      "reader_handle: {0} -> records_produced: int64", scalar_shape,
      [](Execution& op) { op.set_output(0, Array::scalar(reader_of(op)->progress().records)); });
  add("ReaderNumWorkUnitsCompleted", "How many files a reader has finished.",
      "reader_handle: {0} -> units_completed: int64", scalar_shape,
      [](Execution& op) { op.set_output(0, Array::scalar(reader_of(op)->progress().files)); });
  add("ReaderReset", "Returns a reader to its first state.", "reader_handle: {0} -> ", {},
      [](Execution& op) { reader_of(op)->reset(); });
}

}  // namespace

extern const OpFamily kReadersFamily = {"Readers", register_reader_ops};

}  // namespace rillet::ops
