// What datasets are made of: both the public `Dataset` and the ops of tf.data.
#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <random>

#include "formats/data/records.h"
#include "formats/data/rows.h"
#include "rillet/dataset.h"

namespace rillet {

/// Computes an element. Passing these on, rather than elements, means that a shuffle's buffer holds
/// no decoded image, and that nothing is computed for what a shard or a resumed reader leaves out.
using LazyElement = std::function<NamedTensors()>;

/// Gives the next element of an epoch. From the end on, it gives null.
using ElementStream = std::function<LazyElement()>;

struct Dataset::Impl {
  /// The size of one that never ends.
  static constexpr int64_t kEndless = -1;

  std::optional<int64_t> size;
  std::function<ElementStream(const DatasetPosition& start)> open;
  /// How many transformations lie between it and its source.
  int depth = 0;
};

inline LazyElement ready(NamedTensors element) {
  return [element = std::move(element)] { return element; };
}

ElementStream skipping(int64_t count, ElementStream stream);
/// The next `count` elements, or fewer at the end.
std::vector<LazyElement> take(const ElementStream& stream, int64_t count);
/// The elements of each stream that `next` gives, until it gives null.
ElementStream chained(std::function<ElementStream()> next);
/// The records as scalar strings of this name.
ElementStream record_stream(formats::RecordSource records, std::string name);

/// Takes one element out of a buffer that is not empty.
using Draw = std::function<LazyElement(std::deque<LazyElement>& buffer)>;
ElementStream shuffled(ElementStream source, int64_t buffer_size, Draw draw);

/// The standard fixes this algorithm and that of its seeding, unlike its distributions.
inline std::mt19937_64 shuffle_engine(uint64_t seed, uint64_t epoch) {
  std::seed_seq seeds{seed, seed >> 32U, epoch};
  return std::mt19937_64(seeds);
}

/// The draw of `Dataset::shuffle`.
template <class Buffer>
auto draw_from(Buffer& buffer, std::mt19937_64& random) {
  std::swap(buffer[random() % buffer.size()], buffer.back());
  auto chosen = std::move(buffer.back());
  buffer.pop_back();
  return chosen;
}

/// Element i holds row i of each array. `open_readers` is called now, and for each pass.
Dataset::Impl from_rows(const std::function<formats::RowReaders()>& open_readers);
Dataset::Impl from_rows(const NamedTensors& tensors);

/// Joins the tensors of one name.
using Stack = std::function<Array(const std::string& name, const std::vector<Array>& rows)>;
/// Along a new first axis. Throws unless they have one type.
Array stack_equal(const std::string& name, const std::vector<Array>& rows);
struct RowPadding {
  /// With -1 for the longest in the batch, which is the default.
  std::optional<Ints> sizes = {};
  /// A scalar. By default zero.
  Array value = {};
};
Array stack_padded(const std::string& name, const std::vector<Array>& rows, RowPadding padding);
NamedTensors stacked(const std::vector<LazyElement>& parts, const Stack& stack);

Dataset::Impl batched(const Dataset::Impl& source, int64_t size, bool drop_remainder,
                      const Stack& stack = stack_equal);
Dataset::Impl sharded(const Dataset::Impl& source, int64_t count, int64_t index,
                      bool drop_remainder);

}  // namespace rillet
