#include "ops/data/streams.h"

#include "core/limits.h"
#include "graph/handles.h"
#include "ops/support/host_arrays.h"

namespace rillet {
namespace {

using formats::RowReaders;

int64_t count_rows(const RowReaders& readers) {
  require(!readers.empty(), "a dataset needs at least one array");
  const auto& [first_name, first] = *readers.begin();
  for (const auto& [name, reader] : readers) {
    require(reader.shape.rank() > 0, "a dataset's arrays must have rows, but '{}' is a scalar",
            name);
    require(reader.shape[0] == first.shape[0],
            "a dataset's arrays must have equally many rows, but '{}' has {} and '{}' has {}",
            first_name, first.shape[0], name, reader.shape[0]);
  }
  return first.shape[0];
}

/// Copies `from` into the corner of the part of `to` that starts at `offset` and has `shape`.
void copy_into_corner(const Array& from, Array& to, int64_t offset, const Shape& shape) {
  if (from.size() == 0) return;
  const int64_t width = from.rank() == 0 ? 1 : from.shape()[from.rank() - 1];
  const Ints strides = row_major_strides(shape);
  for (int64_t row = 0; row < from.size() / width; ++row) {
    int64_t place = offset;
    int64_t rest = row;
    for (int axis = from.rank() - 2; axis >= 0; rest /= from.shape()[axis--])
      place += rest % from.shape()[axis] * strides[axis];
    copy_elements(from, row * width, to, place, width);
  }
}

/// Cuts `source` into groups of `size`, and makes an element of each that has at least `least`.
Dataset::Impl grouped(const Dataset::Impl& source, int64_t size, int64_t least,
                      const std::function<LazyElement(std::vector<LazyElement>)>& combine) {
  Dataset::Impl result{.size = source.size, .open = {}, .depth = source.depth + 1};
  if (source.size > 0) result.size = *source.size / size + (*source.size % size >= least ? 1 : 0);
  result.open = [=](const DatasetPosition& start) -> ElementStream {
    return
        [=, stream = source.open({start.epoch, checked_multiply(start.index, size), start.seed})] {
          std::vector<LazyElement> group = take(stream, size);
          return std::ssize(group) < least ? nullptr : combine(std::move(group));
        };
  };
  return result;
}

}  // namespace

ElementStream skipping(int64_t count, ElementStream stream) {
  while (count-- > 0 && stream()) check_stop();
  return stream;
}

std::vector<LazyElement> take(const ElementStream& stream, int64_t count) {
  std::vector<LazyElement> elements;
  while (std::ssize(elements) < count) {
    LazyElement element = stream();
    if (!element) break;
    elements.push_back(std::move(element));
  }
  return elements;
}

ElementStream chained(std::function<ElementStream()> next) {
  return [next = std::move(next), current = ElementStream()]() mutable -> LazyElement {
    while (next) {
      if (LazyElement element = current ? current() : nullptr) return element;
      check_stop();
      current = nullptr;  // Stays so if `next` throws.
      current = next();
      if (!current) next = nullptr;
    }
    return nullptr;
  };
}

ElementStream record_stream(formats::RecordSource records, std::string name) {
  return [records = std::move(records), name = std::move(name)]() -> LazyElement {
    std::optional<formats::Record> record = records();
    return record ? ready({{name, to_tensor(Array::scalar(std::move(record->value)))}}) : nullptr;
  };
}

ElementStream shuffled(ElementStream source, int64_t buffer_size, Draw draw) {
  return [source = std::move(source), buffer_size, draw = std::move(draw),
          buffer = std::deque<LazyElement>()]() mutable -> LazyElement {
    while (std::ssize(buffer) < buffer_size) {
      LazyElement arrival = source();
      if (!arrival) break;
      buffer.push_back(std::move(arrival));
    }
    return buffer.empty() ? nullptr : draw(buffer);
  };
}

Dataset::Impl from_rows(const std::function<RowReaders()>& open_readers) {
  const auto open = [open_readers](const DatasetPosition& start) {
    RowReaders opened = open_readers();
    const int64_t rows = count_rows(opened);
    return skipping(start.index,
                    [readers = std::move(opened), left = rows]() mutable -> LazyElement {
                      if (left-- <= 0) return nullptr;
                      NamedTensors element;
                      for (const auto& [name, reader] : readers)
                        element[name] = to_tensor(reader.next());
                      return ready(std::move(element));
                    });
  };
  return {count_rows(open_readers()), open};
}

Dataset::Impl from_rows(const NamedTensors& tensors) {
  return from_rows([tensors] {
    RowReaders readers;
    for (const auto& [name, tensor] : tensors)
      readers[name] = formats::array_rows(to_array(tensor));
    return readers;
  });
}

Array stack_equal(const std::string& name, const std::vector<Array>& rows) {
  const Type& type = rows[0].type();
  Array all(type.dtype, Shape{std::ssize(rows)}.concat(type.shape));
  for (int64_t i = 0; i < std::ssize(rows); ++i) {
    require(rows[i].type() == type,
            "'{}' cannot be batched: it is {} in one element and {} in another", name, type,
            rows[i].type());
    copy_elements(rows[i], 0, all, i * rows[i].size(), rows[i].size());
  }
  return all;
}

Array stack_padded(const std::string& name, const std::vector<Array>& rows, RowPadding padding) {
  if (!padding.value.defined()) padding.value = Array::zeros(rows[0].dtype(), {});
  if (!padding.sizes) padding.sizes = Ints(rows[0].rank(), -1);
  Ints sizes = *padding.sizes;
  for (const Array& row : rows) {
    bool fits = row.rank() == std::ssize(sizes) && row.dtype() == padding.value.dtype();
    for (int axis = 0; fits && axis < row.rank(); ++axis) {
      fits = (*padding.sizes)[axis] < 0 || row.shape()[axis] <= (*padding.sizes)[axis];
      sizes[axis] = std::max(sizes[axis], row.shape()[axis]);
    }
    require(fits, "'{}' is {}, which cannot be padded to {}{}", name, row.type(),
            padding.value.dtype(), to_string(*padding.sizes));
  }
  const Shape shape = sizes;
  Array all(padding.value.dtype(), Shape{std::ssize(rows)}.concat(shape));
  ops::fill_with(padding.value, all);
  for (int64_t i = 0; i < std::ssize(rows); ++i)
    copy_into_corner(rows[i], all, i * shape.num_elements(), shape);
  return all;
}

NamedTensors stacked(const std::vector<LazyElement>& parts, const Stack& stack) {
  std::vector<NamedTensors> elements;
  for (const LazyElement& part : parts) {
    elements.push_back(part());
    require(elements.back().size() == elements[0].size(),
            "the elements of a batch must have the same names, but one has {} tensors and one {}",
            elements[0].size(), elements.back().size());
  }
  NamedTensors batch;
  for (const auto& [name, first] : elements[0]) {
    std::vector<Array> rows;
    for (const NamedTensors& element : elements) rows.push_back(to_array(element.at(name)));
    batch[name] = to_tensor(stack(name, rows));
  }
  return batch;
}

Dataset::Impl batched(const Dataset::Impl& source, int64_t size, bool drop_remainder,
                      const Stack& stack) {
  require(size > 0, "the size of a batch must be positive, got {}", size);
  return grouped(source, size, drop_remainder ? size : 1,
                 [stack](std::vector<LazyElement> group) -> LazyElement {
                   return [stack, group = std::move(group)] { return stacked(group, stack); };
                 });
}

Dataset::Impl sharded(const Dataset::Impl& source, int64_t count, int64_t index,
                      bool drop_remainder) {
  require(index >= 0 && index < count, "there is no shard {} among {}", index, count);
  return grouped(source, count, drop_remainder ? count : index + 1,
                 [index](std::vector<LazyElement> group) { return std::move(group[index]); });
}

}  // namespace rillet
