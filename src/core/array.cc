#include "core/array.h"

#include <algorithm>
#include <atomic>
#include <cstring>

#include "core/characters.h"
#include "core/dispatch.h"
#include "core/evictable.h"
#include "core/limits.h"
#include "core/memory.h"
#include "core/memory_budget.h"
#include "core/truncated.h"

namespace rillet {
namespace {

void destroy(std::string* strings, int64_t count) { std::destroy_n(strings, count); }

// A loop can nest lists a million deep, so the deep ones wait for the outermost call to free them.
void destroy(Handle* handles, int64_t count) {
  constexpr int kDeepest = 64;
  static constinit thread_local int depth = 0;
  static constinit thread_local std::vector<Handle>* waiting = nullptr;
  std::vector<Handle> own;
  if (++depth == 1) waiting = &own;
  if (depth > kDeepest) std::move(handles, handles + count, std::back_inserter(*waiting));
  std::destroy_n(handles, count);
  while (!own.empty()) {
    const Handle last = std::move(own.back());
    own.pop_back();
  }
  --depth;
}

template <class T>
std::shared_ptr<void> allocate_objects(int64_t count) {
  struct Storage {
    std::shared_ptr<void> memory;
    std::shared_ptr<void> account = nullptr;  // It is closed before its address can be used again.
  };
  Storage storage{allocate_buffer(count * sizeof(T))};
  T* first = static_cast<T*>(storage.memory.get());
  std::uninitialized_value_construct_n(first, count);
  if constexpr (std::is_same_v<T, std::string>)
    storage.account = open_character_account({first, first + count});
  return {first, [storage = std::move(storage), count](T* objects) { destroy(objects, count); }};
}

template <class T, class Number>
T from_number(Number number) {
  if constexpr (kIsComplex<T>) {
    return T(static_cast<typename T::value_type>(number));
  } else if constexpr (is_half(dtype_of<T>)) {
    return T(static_cast<float>(number));
  } else if constexpr (is_integer(dtype_of<T>) && std::is_floating_point_v<Number>) {
    return truncated<T>(number);
  } else {
    return static_cast<T>(number);
  }
}

constexpr auto kNumericTypes = kBoolType | kRealTypes | kComplexTypes;

}  // namespace

size_t Type::bytes() const {
  check_rank(shape.rank());
  const int64_t count = shape.num_elements();
  require(count >= 0, "a tensor cannot have the shape {}", shape);
  // An empty tensor's other axes still give strides, and rows to loop over.
  int64_t extent = std::max<int64_t>(count, 1);
  for (int axis = 0; count == 0 && axis < shape.rank(); ++axis)
    extent = checked_multiply(extent, std::max<int64_t>(shape[axis], 1));
  require_room(extent, size_of(dtype));
  return count * size_of(dtype);
}

std::string to_string(const Type& type) { return fmt::format("{}{}", type.dtype, type.shape); }

Array::Array(Type type) : type_(std::move(type)), size_(type_.shape.num_elements()), owned_(true) {
  if (size_of(dtype()) == 0) {
    fail(ErrorCode::unimplemented, "dtype number {} is not supported", static_cast<int>(dtype()));
  }
  const size_t bytes = type_.bytes();
  if (dtype() == DType::string) {
    data_ = allocate_objects<std::string>(size_);
  } else {
    data_ = holds_objects(dtype()) ? allocate_objects<Handle>(size_) : allocate_buffer(bytes);
  }
}

Array Array::zeros(DType dtype, Shape shape) {
  Array result(dtype, std::move(shape));
  if (!holds_objects(dtype)) std::memset(result.mutable_raw(), 0, result.bytes());
  return result;
}

Array Array::wrap(Type type, const void* data, std::shared_ptr<const void> owner) {
  require(type.bytes() == 0 || data != nullptr, "cannot wrap a null pointer as {}", type);
  Array result;
  result.size_ = type.shape.num_elements();
  result.type_ = std::move(type);
  result.data_ = {std::move(owner), const_cast<void*>(data)};
  return result;
}

Array Array::number(DType dtype, double value) {
  Array result(dtype, {});
  dispatch(kNumericTypes, dtype,
           [&]<class T>() { result.mutable_data<T>()[0] = from_number<T>(value); });
  return result;
}

Array Array::from_ints(DType dtype, const Ints& values) {
  return from_ints(dtype, values, {std::ssize(values)});
}

Array Array::from_ints(DType dtype, const Ints& values, Shape shape) {
  Array result(dtype, std::move(shape));
  require(result.size() == std::ssize(values), "{} values do not fill the shape {}", values.size(),
          result.shape());
  dispatch(kNumericTypes, dtype, [&]<class T>() {
    std::transform(values.begin(), values.end(), result.mutable_data<T>().begin(),
                   from_number<T, int64_t>);
  });
  return result;
}

Array Array::holding(DType dtype, Handle object) {
  Array result(dtype, {});
  result.mutable_data<Handle>()[0] = std::move(object);
  return result;
}

Ints Array::to_ints() const {
  require(is_integer(dtype()) || dtype() == DType::boolean, "expected integers, got {}", type_);
  Ints result;
  dispatch(kBoolType | kIntegerTypes, dtype(),
           [&]<class T>() { result.assign(data<T>().begin(), data<T>().end()); });
  return result;
}

int64_t Array::to_int() const {
  require(is_integer(dtype()) || dtype() == DType::boolean, "expected an integer, got {}", type_);
  int64_t result = 0;
  dispatch(kBoolType | kIntegerTypes, dtype(), [&]<class T>() { result = int64_t(item<T>()); });
  return result;
}

double Array::to_double() const {
  double result = 0;
  dispatch(kBoolType | kRealTypes, dtype(), [&]<class T>() { result = double(item<T>()); });
  return result;
}

Array Array::reshaped(Shape shape) const { return reinterpreted({dtype(), std::move(shape)}); }

Array Array::reinterpreted(Type type) const {
  const bool plain = !holds_objects(dtype()) && !holds_objects(type.dtype);
  require(type.bytes() == bytes() && (plain || type.dtype == dtype()), "cannot view {} as {}",
          type_, type);
  Array result = *this;
  result.size_ = type.shape.num_elements();
  result.type_ = std::move(type);
  return result;
}

Array Array::view(int64_t offset, Shape shape) const {
  const int64_t count = shape.num_elements();
  require(offset >= 0 && count >= 0 && count <= size_ - offset,
          "a view of shape {} at element {} lies outside {}", shape, offset, type_);
  Array result = *this;
  result.size_ = count;
  result.type_.shape = std::move(shape);
  result.stamp_ = 0;
  result.evictable_ = false;
  result.data_ = {elements(),
                  static_cast<std::byte*>(elements().get()) + offset * size_of(dtype())};
  return result;
}

Array Array::clone() const {
  Array result(type_);
  copy_elements(dtype(), raw(), result.mutable_raw(), size_);
  return result;
}

void Array::restamp() {
  static std::atomic<uint64_t> last_stamp = 0;
  count_characters(*this);
  stamp_ = ++last_stamp;
  if (evictable_) {
    if (data_.use_count() == 1) evictable().unpin();
  } else if (owned_ && bytes() >= kSmallestEvictable && !holds_objects(dtype())) {
    data_ = std::make_shared<Evictable>(std::move(data_));
    evictable_ = true;
  }
}

bool Array::evict(std::function<Array()> recover,
                  const std::function<void(void*)>& last_use) const {
  return evictable_ &&
         evictable().evict([recover = std::move(recover)] { return recover().elements(); },
                           last_use);
}

Array Array::borrow() const {
  Array result = *this;
  if (evictable_) result.data_ = evictable().borrow();
  result.evictable_ = false;
  return result;
}

Array Array::on_device(Type type, DeviceMemory& memory) {
  if (type.bytes() == 0) return Array(std::move(type));
  Array result;
  result.data_ = std::make_shared<Evictable>(memory, type.bytes());
  result.size_ = type.shape.num_elements();
  result.type_ = std::move(type);
  result.owned_ = result.evictable_ = true;
  return result;
}

DeviceMemory* Array::home() const { return evictable_ ? evictable().home() : nullptr; }

std::shared_ptr<void> Array::device_elements(DeviceMemory& memory) const {
  if (evictable_) return evictable().on_device(memory, bytes());
  if (size_ == 0) return nullptr;
  std::shared_ptr<void> copy = memory.allocate(bytes());
  memory.upload(raw(), copy.get(), bytes());
  return copy;
}

bool Array::claim_on(DeviceMemory& memory) const {
  if (!evictable_ || data_.use_count() != 1) return false;
  evictable().move_to(memory, bytes());
  return true;
}

Evictable& Array::evictable() const { return *static_cast<Evictable*>(data_.get()); }

const std::shared_ptr<void>& Array::pin() const { return evictable().pin(); }

bool Array::is_shared() const { return evictable().is_shared(); }

void Array::expect_elements(DType expected) const {
  if (expected == DType::invalid) {
    require(dtype() == DType::resource || dtype() == DType::variant, "expected a handle, got {}",
            type_);
  } else {
    require(dtype() == expected, "expected elements of dtype {}, got {}", expected, type_);
  }
}

void copy_elements(DType dtype, const void* from, void* to, int64_t count) {
  if (dtype == DType::string) {
    for (int64_t i = 0; i < count; ++i)
      assign_characters(static_cast<std::string*>(to)[i], static_cast<const std::string*>(from)[i]);
  } else if (holds_objects(dtype)) {
    std::copy_n(static_cast<const Handle*>(from), count, static_cast<Handle*>(to));
  } else if (count > 0) {
    std::memcpy(to, from, count * size_of(dtype));
  }
}

void copy_elements(const Array& from, int64_t from_offset, Array& to, int64_t to_offset,
                   int64_t count) {
  require(from.dtype() == to.dtype() && std::min({from_offset, to_offset, count}) >= 0 &&
              count <= from.size() - from_offset && count <= to.size() - to_offset,
          "cannot copy {} elements from {} at {} to {} at {}", count, from.type(), from_offset,
          to.type(), to_offset);
  const size_t size = size_of(from.dtype());
  copy_elements(from.dtype(), static_cast<const std::byte*>(from.raw()) + from_offset * size,
                static_cast<std::byte*>(to.mutable_raw()) + to_offset * size, count);
}

bool identical(const Array& a, const Array& b) {
  if (a.type() != b.type()) return false;
  if (a.size() == 0 || a.identity() == b.identity()) return true;
  const auto equal = [](auto x, auto y) { return std::equal(x.begin(), x.end(), y.begin()); };
  if (a.dtype() == DType::string) return equal(a.data<std::string>(), b.data<std::string>());
  if (holds_objects(a.dtype())) return equal(a.data<Handle>(), b.data<Handle>());
  return std::memcmp(a.raw(), b.raw(), a.bytes()) == 0;
}

Ints row_major_strides(const Shape& shape) {
  Ints strides(shape.rank(), 1);
  for (int axis = shape.rank() - 1; axis > 0; --axis)
    strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

}  // namespace rillet
