// The ways in which a .tflite file stores elements: plainly, packed, sparsely, or as strings.
#include <algorithm>
#include <cstring>

#include "core/limits.h"
#include "formats/litert/litert_file.h"

namespace rillet::formats::litert {
namespace {

void require_stored(bool holds, const TensorRecord& tensor) {
  if (!holds)
    fail(ErrorCode::data_loss, "the {} bytes of '{}' do not hold {}", tensor.bytes.size(),
         tensor.name, tensor.type);
}

/// A count, that many offsets and one more, and the letters.
Array read_strings(const TensorRecord& tensor) {
  const auto word = [&](size_t index) {
    require_stored(4 * index + 4 <= tensor.bytes.size(), tensor);
    uint32_t value = 0;
    std::memcpy(&value, &tensor.bytes[4 * index], sizeof(value));
    return value;
  };
  require_stored(word(0) == tensor.type.shape.num_elements() &&
                     word(word(0) + size_t{1}) <= tensor.bytes.size(),
                 tensor);
  Array strings(tensor.type);
  for (size_t i = 0; i < word(0); ++i) {
    require_stored(word(i + 1) <= word(i + 2) && word(i + 2) <= tensor.bytes.size(), tensor);
    strings.mutable_data<std::string>()[i].assign(tensor.bytes.begin() + word(i + 1),
                                                  tensor.bytes.begin() + word(i + 2));
  }
  return strings;
}

/// The lowest bits of a byte come first.
Array read_packed(const TensorRecord& tensor) {
  const int bits = tensor.packed_bits;
  const int64_t per_byte = 8 / bits;
  require_stored((tensor.type.shape.num_elements() - 1) / per_byte < std::ssize(tensor.bytes),
                 tensor);
  Array numbers(tensor.type);
  auto* to = static_cast<uint8_t*>(numbers.mutable_raw());
  const int sign = tensor.type.dtype == DType::int8 ? 1 << (bits - 1) : 0;
  for (int64_t i = 0; i < numbers.size(); ++i) {
    const int field = (tensor.bytes[i / per_byte] >> (i % per_byte * bits)) & ((1 << bits) - 1);
    to[i] = static_cast<uint8_t>((field ^ sign) - sign);
  }
  return numbers;
}

/// The stored elements are the leaves of a tree with a level for each axis, and then for each axis
/// within a block. A level is dense, or lists the places that it has.
class Densifier {
 public:
  explicit Densifier(const TensorRecord& tensor)
      : tensor_(tensor), size_(size_of(tensor.type.dtype)) {
    const Shape& shape = tensor.type.shape;
    const std::vector<int32_t> order = tensor.sparsity.copied<int32_t>(0);
    const std::vector<int32_t> blocked = tensor.sparsity.copied<int32_t>(1);
    const std::vector<FlatTable> levels = tensor.sparsity.tables(2);
    require_stored(order.size() == levels.size() && order.size() == shape.rank() + blocked.size() &&
                       blocked.size() <= order.size() / 2,
                   tensor);
    Ints strides = row_major_strides(shape);
    for (size_t i = 0; i < blocked.size(); ++i) {
      const size_t level = std::ranges::find(order, shape.rank() + i) - order.begin();
      require_stored(blocked[i] >= 0 && blocked[i] < shape.rank() && level < order.size(), tensor);
      strides.push_back(strides[blocked[i]]);
      strides[blocked[i]] = checked_multiply(strides[blocked[i]], levels[level].number<int32_t>(1));
    }
    for (size_t i = 0; i < levels.size(); ++i) {
      require_stored(order[i] >= 0 && order[i] < std::ssize(strides), tensor);
      const bool is_dense = levels[i].number<uint8_t>(0) == 0;
      levels_.push_back({strides[order[i]], is_dense ? levels[i].number<int32_t>(1) : -1,
                         indices(levels[i], 2), indices(levels[i], 4)});
    }
    check_decompressed(checked_multiply(shape.num_elements(), static_cast<int64_t>(size_)),
                       tensor.name);
    dense_ = Array::zeros(tensor.type.dtype, shape);
    visits_left_ = (dense_.size() + 1) * std::ssize(levels_);
  }

  Array take() {
    visit(0, 0, 0);
    return std::move(dense_);
  }

 private:
  struct Level {
    int64_t stride;
    int64_t dense_size;
    Ints segments;
    Ints places;
  };

  static Ints indices(const FlatTable& level, int field) {
    const auto widened = [](const auto& numbers) { return Ints(numbers.begin(), numbers.end()); };
    const FlatTable list = level.table(field + 1);
    const int kind = level.number<uint8_t>(field);
    return kind == 1   ? widened(list.copied<int32_t>(0))
           : kind == 2 ? widened(list.copied<uint16_t>(0))
                       : widened(list.copied<uint8_t>(0));
  }

  void visit(size_t depth, int64_t node, int64_t offset) {
    require_stored(offset >= 0 && offset < dense_.size() && visits_left_-- >= 0, tensor_);
    if (depth == levels_.size()) {
      require_stored(taken_ + size_ <= tensor_.bytes.size(), tensor_);
      std::memcpy(static_cast<uint8_t*>(dense_.mutable_raw()) + offset * size_,
                  &tensor_.bytes[taken_], size_);
      taken_ += size_;
      return;
    }
    const Level& level = levels_[depth];
    const auto descend = [&](int64_t child, int64_t place) {
      visit(depth + 1, child, checked_add(offset, checked_multiply(place, level.stride)));
    };
    for (int64_t i = 0; i < level.dense_size; ++i)
      descend(checked_add(checked_multiply(node, level.dense_size), i), i);
    if (level.dense_size >= 0) return;
    require_stored(node + 1 < std::ssize(level.segments) && level.segments[node] >= 0 &&
                       level.segments[node + 1] <= std::ssize(level.places),
                   tensor_);
    for (int64_t i = level.segments[node]; i < level.segments[node + 1]; ++i)
      descend(i, level.places[i]);
  }

  const TensorRecord& tensor_;
  size_t size_;
  std::vector<Level> levels_;
  Array dense_;
  size_t taken_ = 0;
  int64_t visits_left_ = 0;
};

}  // namespace

Array value_of(const TensorRecord& tensor) {
  const DType dtype = tensor.type.dtype;
  require_stored(
      tensor.type.shape.is_fully_known() && dtype != DType::resource && dtype != DType::variant,
      tensor);
  if (tensor.type.shape.num_elements() == 0) return Array(tensor.type);
  if (dtype == DType::string) return read_strings(tensor);
  if (tensor.packed_bits != 0) return read_packed(tensor);
  if (tensor.sparsity.exists()) return Densifier(tensor).take();
  require_stored(
      std::cmp_less_equal(tensor.type.shape.num_elements(), tensor.bytes.size() / size_of(dtype)),
      tensor);
  Array plain(tensor.type);
  auto* to = static_cast<uint8_t*>(plain.mutable_raw());
  std::memcpy(to, tensor.bytes.data(), plain.bytes());
  if (dtype == DType::boolean)
    std::transform(to, to + plain.bytes(), to, [](uint8_t byte) { return byte != 0; });
  return plain;
}

}  // namespace rillet::formats::litert
