#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <span>
#include <string>
#include <vector>

#include "rillet/export.h"

namespace rillet {

/// A dimension whose size is only known when the graph runs.
inline constexpr int64_t kUnknownDim = -1;

/// The dimensions of a tensor. In a graph, some of them or even their number may be unknown.
class RILLET_API Shape {
 public:
  using value_type = int64_t;
  using const_iterator = const int64_t*;

  /// The shape of a scalar.
  Shape() = default;
  Shape(std::initializer_list<int64_t> dims) : Shape(std::span(dims.begin(), dims.size())) {}
  Shape(const std::vector<int64_t>& dims) : Shape(std::span(dims)) {}
  explicit Shape(std::span<const int64_t> dims);

  /// A shape of which only the rank is known, or nothing if `rank` is negative.
  static Shape unknown(int64_t rank = -1);

  bool has_rank() const { return rank_ >= 0; }
  /// The number of dimensions, or -1 if that is unknown.
  int rank() const { return rank_; }
  bool is_fully_known() const;
  /// The product of the dimensions, or `kUnknownDim`. Throws if it overflows.
  int64_t num_elements() const;

  /// The size along `axis`, which may count from the end. Unknown if the rank is.
  /// Throws if there is no such axis.
  int64_t dim(int64_t axis) const;
  /// The size along `axis`, which must be in [0, rank).
  int64_t operator[](int64_t axis) const { return begin()[axis]; }
  int64_t& operator[](int64_t axis) { return (rank_ > kInline ? many_.data() : few_.data())[axis]; }
  const int64_t* begin() const { return rank_ > kInline ? many_.data() : few_.data(); }
  const int64_t* end() const { return begin() + (has_rank() ? rank_ : 0); }
  std::vector<int64_t> to_vector() const { return {begin(), end()}; }

  /// The dimensions in [first, last). Unknown if the rank is.
  Shape slice(int64_t first, int64_t last) const;
  /// These dimensions followed by those of `other`. Unknown if either rank is.
  Shape concat(const Shape& other) const;
  /// Adds a last dimension. A shape of unknown rank stays as it is.
  void push_back(int64_t size);

  /// Whether one tensor could have both shapes.
  bool is_compatible_with(const Shape& other) const;
  bool operator==(const Shape& other) const;

 private:
  static constexpr int kInline = 6;  // Common ranks need no allocation.

  int rank_ = 0;
  std::array<int64_t, kInline> few_{};
  std::vector<int64_t> many_;
};

/// "[32,?,3]", or "[...]" if the rank is unknown.
RILLET_API std::string to_string(const Shape& shape);
RILLET_API std::ostream& operator<<(std::ostream& out, const Shape& shape);

}  // namespace rillet
