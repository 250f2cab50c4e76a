// Concrete values, as everything below the public `Tensor` handle sees them.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string>

#include "core/check.h"

namespace rillet {

class DeviceMemory;
class Evictable;

/// What an element of dtype resource or variant points to.
class HostObject {
 public:
  virtual ~HostObject() = default;
};
using Handle = std::shared_ptr<HostObject>;

/// Whether elements are C++ objects (`std::string` or `Handle`), which `memcpy` cannot move.
constexpr bool holds_objects(DType dtype) {
  return dtype == DType::string || dtype == DType::resource || dtype == DType::variant;
}
constexpr bool is_half(DType dtype) { return dtype == DType::float16 || dtype == DType::bfloat16; }
/// The dtype of a complex number's parts. Any other dtype is returned as it is.
constexpr DType real_dtype(DType dtype) {
  if (dtype == DType::complex64) return DType::float32;
  return dtype == DType::complex128 ? DType::float64 : dtype;
}

/// A dtype and a shape, which print as "float32[32,10]".
struct Type {
  DType dtype = DType::invalid;
  Shape shape;

  /// The shape must be fully known. Throws if the size overflows.
  size_t bytes() const;
  bool operator==(const Type& other) const = default;
};
std::string to_string(const Type& type);

/// A dense row-major array. Copies share the elements, so only the code that made an array, or
/// that finds it `is_exclusive`, may write to it. Nothing is promised beyond its last element, and
/// a wrapped one is only aligned to its element size.
class Array {
 public:
  Array() = default;
  /// Numbers are left uninitialised; strings and handles are empty.
  explicit Array(Type type);
  Array(DType dtype, Shape shape) : Array(Type{dtype, std::move(shape)}) {}

  static Array zeros(DType dtype, Shape shape);
  /// Memory that belongs to someone else, who is kept alive through `owner` if there is one.
  static Array wrap(Type type, const void* data, std::shared_ptr<const void> owner = {});
  template <Element T>
  static Array scalar(T value) {
    Array result(dtype_of<T>, {});
    result.mutable_data<T>()[0] = std::move(value);
    return result;
  }
  /// A scalar of any numeric or boolean dtype.
  static Array number(DType dtype, double value);
  /// `values` converted to any numeric dtype: as a vector, or with the given shape.
  static Array from_ints(DType dtype, const Ints& values);
  static Array from_ints(DType dtype, const Ints& values, Shape shape);
  /// A scalar of dtype resource or variant.
  static Array holding(DType dtype, Handle object);

  bool defined() const { return type_.dtype != DType::invalid; }
  const Type& type() const { return type_; }
  DType dtype() const { return type_.dtype; }
  const Shape& shape() const { return type_.shape; }
  int rank() const { return type_.shape.rank(); }
  int64_t size() const { return size_; }
  size_t bytes() const { return size_ * size_of(dtype()); }

  const void* raw() const { return elements().get(); }
  void* mutable_raw() { return elements().get(); }
  /// Equal for arrays that are copies of each other. It is no address to read from.
  const void* identity() const { return data_.get(); }
  /// The elements. Throws unless `T` is their type; it is `Handle` for resource and variant.
  template <class T>
  std::span<const T> data() const {
    expect_elements(dtype_of<T>);
    return {static_cast<const T*>(raw()), static_cast<size_t>(size_)};
  }
  template <class T>
  std::span<T> mutable_data() {
    expect_elements(dtype_of<T>);
    return {static_cast<T*>(mutable_raw()), static_cast<size_t>(size_)};
  }
  /// The only element. Throws if there are more or none.
  template <class T>
  const T& item() const {
    require(size_ == 1, "expected one element, got the shape {}", shape());
    return data<T>()[0];
  }
  /// The object that a resource or variant scalar points to. Throws unless it is a `T`, which
  /// names itself in `T::kDescription`.
  template <class T>
  std::shared_ptr<T> object() const {
    auto result = std::dynamic_pointer_cast<T>(item<Handle>());
    require(result != nullptr, "expected a handle to {}", T::kDescription);
    return result;
  }

  /// The elements of an integer or boolean array, widened.
  Ints to_ints() const;
  /// The only element of an integer or boolean array, or of any real array.
  int64_t to_int() const;
  double to_double() const;

  /// The same elements under another shape, or the same bytes under another type.
  Array reshaped(Shape shape) const;
  Array reinterpreted(Type type) const;
  /// The elements from `offset` on, as many as `shape` holds, without a copy.
  Array view(int64_t offset, Shape shape) const;
  Array clone() const;

  /// Whether the memory is Rillet's own, rather than wrapped.
  bool is_owned() const { return owned_; }
  /// Whether the memory is Rillet's own and no other array shares it.
  bool is_exclusive() const {
    return owned_ && data_.use_count() == 1 && !(evictable_ && is_shared());
  }

  /// Marks long-lived contents, such as a weight, so that work derived from them can be cached.
  /// Arrays with one type and one stamp are equal. It is 0 for everything else.
  uint64_t stamp() const { return stamp_; }
  /// Gives a stamp that has never been used, and makes a large array of numbers evictable.
  /// Addresses that were taken from this array before must not be used again.
  void restamp();
  void clear_stamp() { stamp_ = 0; }

  /// Whether `evict` can have an effect.
  bool is_evictable() const { return evictable_; }
  /// Frees the elements, for all copies of the array, unless somebody may know their address.
  /// Whoever asks for them later gets them back, for good, from `recover`. Says whether it did,
  /// and then has first called any `last_use`, which may destroy them and must not throw.
  bool evict(std::function<Array()> recover, const std::function<void(void*)>& last_use = {}) const;
  /// An equal array, to read without bringing evicted elements back for good or ruling out their
  /// eviction.
  Array borrow() const;

  /// Uninitialised numbers on a device. They come to the host when it first reads them.
  static Array on_device(Type type, DeviceMemory& memory);
  /// The device that computed the elements, or null.
  DeviceMemory* home() const;
  /// The elements on a device, or null if there are none. An evictable array keeps that copy.
  std::shared_ptr<void> device_elements(DeviceMemory& memory) const;
  /// Whether the caller may overwrite `device_elements`, which then are the only copy.
  bool claim_on(DeviceMemory& memory) const;

 private:
  const std::shared_ptr<void>& elements() const { return evictable_ ? pin() : data_; }
  Evictable& evictable() const;
  const std::shared_ptr<void>& pin() const;
  bool is_shared() const;
  void expect_elements(DType expected) const;

  Type type_;
  int64_t size_ = 0;
  std::shared_ptr<void> data_;  // The elements, or their `Evictable`.
  uint64_t stamp_ = 0;
  bool owned_ = false;
  bool evictable_ = false;
};

/// Copies `count` elements of any dtype between places that do not overlap.
void copy_elements(DType dtype, const void* from, void* to, int64_t count);
/// The same between arrays of one dtype, at element offsets. Throws if either range is outside.
void copy_elements(const Array& from, int64_t from_offset, Array& to, int64_t to_offset,
                   int64_t count);
/// Whether the types and all bits are equal. Handles are equal if they point to one object.
bool identical(const Array& a, const Array& b);
/// How many elements apart the neighbours along each axis are.
Ints row_major_strides(const Shape& shape);

}  // namespace rillet

template <>
struct fmt::formatter<rillet::Type> : rillet::ToStringFormatter<rillet::Type> {};
