// Arithmetic on partly known dimensions and shapes. An unknown operand gives an unknown result.
#pragma once

#include <string_view>

#include "rillet/shape.h"

namespace rillet {

inline bool is_known(int64_t dim) { return dim != kUnknownDim; }
inline bool compatible(int64_t a, int64_t b) { return a == b || !is_known(a) || !is_known(b); }
int64_t add_dims(int64_t a, int64_t b);
int64_t multiply_dims(int64_t a, int64_t b);

/// All that is known from either. Throws "`what` differ: ..." if they contradict each other.
int64_t merge_dims(int64_t a, int64_t b, std::string_view what);
Shape merge_shapes(const Shape& a, const Shape& b, std::string_view what);
/// The most that is true of both.
Shape common_shape(const Shape& a, const Shape& b);
/// By NumPy's rules. Throws if the shapes do not broadcast.
Shape broadcast_shapes(const Shape& a, const Shape& b);

}  // namespace rillet
