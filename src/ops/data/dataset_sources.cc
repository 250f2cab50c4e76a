// The datasets of tf.data that come from tensors and files.
#include "formats/tensorflow/model_files.h"
#include "ops/data/datasets.h"

namespace rillet::ops {
namespace {

using formats::InputFile;
using formats::RecordSource;

Dataset::Impl make_single(Execution& op) {
  return dataset_of({element_of(inputs_of(op, 0, op.num_inputs()))});
}

Dataset::Impl make_slices(Execution& op) {
  return from_rows(element_of(inputs_of(op, 0, op.num_inputs()))());
}

Dataset::Impl make_range(Execution& op) {
  const int64_t start = op.input(0).to_int();
  const int64_t stop = op.input(1).to_int();
  const int64_t step = op.input(2).to_int();
  require(step != 0, "the step must not be 0");
  const DType dtype = op.has_attr("output_types") && count_of(op, "output_types") > 0
                          ? op.attr("output_types").as_dtypes()[0]
                          : DType::int64;
  // Unsigned, since the ends may be further apart than an int64 holds.
  const auto stride = static_cast<uint64_t>(step);
  const uint64_t span =
      static_cast<uint64_t>(std::max(start, stop)) - static_cast<uint64_t>(std::min(start, stop));
  const bool is_empty = start == stop || (start < stop) != (step > 0);
  const uint64_t count = is_empty ? 0 : (span - 1) / (step > 0 ? stride : -stride) + 1;
  const bool is_endless = stop == INT64_MAX || count > INT64_MAX;
  return dataset_of(
      is_endless ? Dataset::Impl::kEndless : static_cast<int64_t>(count), [=]() -> ElementStream {
        return [=, next = uint64_t{0}]() mutable -> LazyElement {
          if (next == count) return nullptr;
          const auto value = static_cast<int64_t>(static_cast<uint64_t>(start) + next++ * stride);
          return element_of({Array::from_ints(dtype, {value}, {})});
        };
      });
}

/// The records that `split` finds in each file, which it gets with its number.
Dataset::Impl from_files(const Execution& op,
                         const std::function<RecordSource(InputFile, size_t)>& split) {
  require(op.input(0).rank() <= 1, "filenames must be a scalar or a vector, got {}", op.type(0));
  const Node node{.name = op.node().name, .op = op.node().op, .attrs = op.node().attrs};
  return dataset_of(std::nullopt, [node, split, names = op.input(0)] {
    return chained([=, opened = size_t{0}]() mutable -> ElementStream {
      if (std::cmp_equal(opened, names.size())) return nullptr;
      const size_t number = opened++;
      const std::string& path = names.data<std::string>()[number];
      return record_stream(split(formats::files_for(node, path).open(path), number),
                           component_name(0));
    });
  });
}

Dataset::Impl make_tf_records(Execution& op) {
  const Ints offsets = op.num_inputs() > 3 ? op.input(3).to_ints() : Ints();
  require(offsets.empty() || std::ssize(offsets) == op.input(0).size(),
          "there are {} byte offsets for {} files", offsets.size(), op.input(0).size());
  return from_files(op,
                    [offsets, compression = op.input(1).item<std::string>()](
                        InputFile file, size_t number) -> RecordSource {
                      const int64_t first = offsets.empty() ? 0 : offsets[number];
                      return [first, records = formats::tf_records(std::move(file), compression)] {
                        std::optional<formats::Record> record = records();
                        while (record && std::cmp_less(record->position, first)) record = records();
                        return record;
                      };
                    });
}

Dataset::Impl make_lines(Execution& op) {
  return from_files(
      op, [compression = op.input(1).item<std::string>()](InputFile file, size_t /*number*/) {
        return formats::text_lines(std::move(file), 0, compression);
      });
}

Dataset::Impl make_fixed_length(Execution& op) {
  const formats::FixedLengthLayout layout = {op.input(1).to_int(), op.input(2).to_int(),
                                             op.input(3).to_int()};
  const std::string compression = op.num_inputs() > 5 ? op.input(5).item<std::string>() : "";
  return from_files(op, [layout, compression](InputFile file, size_t /*number*/) {
    return formats::fixed_length_records(std::move(file), layout, compression);
  });
}

void register_dataset_sources(OpRegistry& ops) {
  add_dataset_op(ops, {"TensorDataset", "A dataset of one element.", "components: *Toutput_types",
                       make_single});
  add_dataset_op(ops, {"TensorSliceDataset",
                       "A dataset of the rows of some tensors.",
                       "components: *Toutput_types",
                       make_slices,
                       {{"is_files", false}, {"replicate_on_split", false}}});
  add_dataset_op(ops, {"RangeDataset",
                       "A dataset of evenly spaced integers.",
                       "start: int64, stop: int64, step: int64",
                       make_range,
                       {{"replicate_on_split", false}}});
  const auto add_files = [&](const char* name, const char* doc, const std::string& inputs,
                             Dataset::Impl (*make)(Execution&)) {
    add_dataset_op(ops, {.name = name,
                         .doc = doc,
                         .inputs = "filenames: string, " + inputs,
                         .make = make,
                         .reads_files = true});
  };
  const std::string compressed = "compression_type: string, buffer_size: int64";
  const std::string layout =
      "header_bytes: int64, record_bytes: int64, footer_bytes: int64, buffer_size: int64";
  add_files("TFRecordDataset", "The records of TFRecord files.", compressed, make_tf_records);
  add_files("TFRecordDatasetV2", "The records of TFRecord files, from given offsets.",
            compressed + ", byte_offsets: int64", make_tf_records);
  add_files("TextLineDataset", "The lines of text files.", compressed, make_lines);
  add_files("FixedLengthRecordDataset", "The records of one length in some files.", layout,
            make_fixed_length);
  add_files("FixedLengthRecordDatasetV2",
            "The records of one length in files that may be compressed.",
            layout + ", compression_type: string", make_fixed_length);
}

}  // namespace

extern const OpFamily kDatasetSourcesFamily = {"Datasets", register_dataset_sources};

}  // namespace rillet::ops
