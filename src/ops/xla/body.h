// The regions of reductions, windows, scatters and sorts, which are written for scalars.
#pragma once

#include <functional>
#include <string>

#include "ops/xla/importer.h"

namespace rillet::xla {

/// Takes two lists of tensors of one shape to one such list.
using Combine = std::function<Tensors(const Tensors& first, const Tensors& second)>;

/// What a body does, if it is one op on its two arguments. For bools, `maximum` is "or", and
/// `minimum` is "and".
enum class Combiner : uint8_t { other, add, multiply, maximum, minimum, second };

class Body {
 public:
  /// A region of the site's operation.
  Body(const Site& site, size_t index);
  /// The function that the site's custom call names.
  explicit Body(const Site& site);

  /// Applies it to all elements. Arguments are converted to the dtypes that it takes.
  Tensors apply(const Tensors& arguments) const;
  /// The same, but gives these values from inside it.
  Tensors apply(const Tensors& arguments, const Ints& ids) const;
  Tensors operator()(const Tensors& first, const Tensors& second) const {
    return apply(joined(first, second));
  }
  /// Converts tensors as `apply` does its first arguments.
  Tensors promoted(Tensors tensors) const;

  Combiner combiner() const;
  const Ints& result_ids() const { return region_.operations.back().operands; }
  /// The operation inside it that makes a value, or null.
  const stablehlo::Operation* source_of(int64_t id) const;
  /// A value as a formula, such as "add(0,1)", in which `name` gives the arguments. It is empty if
  /// the formula is long, or holds more than constants, arithmetic and comparisons.
  std::string spell(int64_t id, const std::function<std::string(size_t)>& name) const;
  /// All results, with numbered arguments.
  std::string spelling() const;

 private:
  Body(const Frame& frame, const stablehlo::Region& region);

  const Frame& frame_;
  const stablehlo::Region& region_;
  std::unordered_map<int64_t, const stablehlo::Operation*> sources_;
};

/// "EQ", "LT" and so on, for a comparison.
std::string_view direction_of(const stablehlo::Operation& compare);

}  // namespace rillet::xla
