// The transformations of tf.data that join elements, or split them.
#include "ops/data/datasets.h"
#include "ops/support/host_arrays.h"

namespace rillet::ops {
namespace {

Dataset::Impl make_batch(Execution& op) {
  const int last = op.num_inputs() - 1;
  return batched(dataset_in(op.input(0)), op.input(1).to_int(),
                 last > 1 && op.input(last).item<bool>());
}

Dataset::Impl make_padded_batch(Execution& op) {
  const int count = count_of(op, "Toutput_types");
  require(op.attr("N").as_int() == count, "there are {} padded shapes for {} padding values",
          op.attr("N").as_int(), count);
  std::map<std::string, RowPadding> paddings;
  for (int i = 0; i < count; ++i) {
    const Array& value = op.input(2 + count + i);
    require(value.rank() == 0, "a padding value must be a scalar, got {}", value.type());
    paddings[component_name(i)] = {op.input(2 + i).to_ints(), value};
  }
  const bool drops = op.num_inputs() > 2 + 2 * count && op.input(op.num_inputs() - 1).item<bool>();
  return batched(dataset_in(op.input(0)), op.input(1).to_int(), drops,
                 [paddings](const std::string& name, const std::vector<Array>& rows) {
                   require(paddings.contains(name), "'{}' has no padding value", name);
                   return stack_padded(name, rows, paddings.at(name));
                 });
}

Dataset::Impl make_unbatch(Execution& op) {
  return transformed(op, false, [](ElementStream source) {
    return chained([source = std::move(source)] {
      const LazyElement batch = source();
      return batch ? pass_over(from_rows(batch())) : nullptr;
    });
  });
}

/// Gives an element with a dataset for each component of a window.
struct SlidingWindow {
  LazyElement operator()() {
    const int64_t span = checked_add(checked_multiply(size - 1, stride), 1);
    for (const LazyElement& element : take(source, span - std::ssize(buffer)))
      buffer.push_back(components_of(element));
    if (buffer.empty() || (drops_remainder && std::ssize(buffer) < span)) return nullptr;
    Components windows;
    for (size_t component = 0; component < buffer[0].size(); ++component) {
      std::vector<LazyElement> elements;
      for (size_t i = 0; i < buffer.size(); i += stride)
        elements.push_back(element_of({buffer[i].at(component)}));
      windows.push_back(to_variant(dataset_of(std::move(elements))));
    }
    const int64_t dropped = std::min(shift, std::ssize(buffer));
    buffer.erase(buffer.begin(), buffer.begin() + dropped);
    source = skipping(shift - dropped, std::move(source));
    return element_of(windows);
  }

  int64_t size;
  int64_t shift;
  int64_t stride;
  bool drops_remainder;
  ElementStream source = {};
  std::deque<Components> buffer = {};
};

Dataset::Impl make_window(Execution& op) {
  const SlidingWindow window{op.input(1).to_int(), op.input(2).to_int(), op.input(3).to_int(),
                             op.input(4).item<bool>()};
  require(window.size > 0 && window.shift > 0 && window.stride > 0,
          "size, shift and stride must be positive, got {}, {} and {}", window.size, window.shift,
          window.stride);
  Dataset::Impl result = transformed(op, true, [window](ElementStream source) {
    SlidingWindow opened = window;
    opened.source = std::move(source);
    return opened;
  });
  if (result.size > 0) {
    const int64_t starts =
        *result.size -
        (window.drops_remainder ? checked_multiply(window.size - 1, window.stride) : 0);
    result.size = starts <= 0 ? 0 : (starts - 1) / window.shift + 1;
  }
  return result;
}

void register_dataset_batches(OpRegistry& ops) {
  const auto add = [&](const char* name, const char* doc, const std::string& parameters,
                       Dataset::Impl (*make)(Execution&)) {
    add_dataset_op(ops, {name, doc, "input_dataset: variant" + parameters, make});
  };
  const char* batch = "Each few elements, stacked.";
  const char* padded_batch = "Each few elements, padded to one shape and stacked.";
  const std::string padded =
      ", batch_size: int64, padded_shapes: N*int64, padding_values: *Toutput_types";
  add("BatchDataset", batch, ", batch_size: int64", make_batch);
  add("BatchDatasetV2", batch, ", batch_size: int64, drop_remainder: bool", make_batch);
  add("ParallelBatchDataset", batch,
      ", batch_size: int64, num_parallel_calls: int64, drop_remainder: bool", make_batch);
  add("PaddedBatchDataset", padded_batch, padded, make_padded_batch);
  add("PaddedBatchDatasetV2", padded_batch, padded + ", drop_remainder: bool", make_padded_batch);
  add("UnbatchDataset", "The rows of each element.", "", make_unbatch);
  add("WindowDataset", "Sliding windows of elements, as datasets.",
      ", size: int64, shift: int64, stride: int64, drop_remainder: bool", make_window);
}

}  // namespace

extern const OpFamily kDatasetBatchesFamily = {"Datasets", register_dataset_batches};

}  // namespace rillet::ops
