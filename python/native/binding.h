// What the parts of `rillet._core` share. That module is private to the Python package, which
// checks and converts its arguments, and gives its results their Python classes.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <optional>
#include <vector>

#include "rillet/named_tensors.h"

namespace rillet::python {

namespace nb = nanobind;

using Tensors = std::vector<Tensor>;
using TensorMap = std::map<std::string, Tensor, std::less<>>;
using Ints = std::vector<int64_t>;

inline NamedTensors as_named(const TensorMap& tensors) { return {tensors.begin(), tensors.end()}; }

/// Lets other Python threads run while it lives. Every call that computes, or that may wait for a
/// lock of the library, needs one: the lock's holder may be waiting for the GIL.
class ReleasedGil {
 public:
  ReleasedGil() : thread_(PyEval_SaveThread()) {}
  ReleasedGil(const ReleasedGil&) = delete;
  ReleasedGil& operator=(const ReleasedGil&) = delete;
  ~ReleasedGil();

 private:
  PyThreadState* thread_;
};
inline constexpr nb::call_guard<ReleasedGil> kWithoutGil;

void bind_tensors(nb::module_& module);
void bind_ops(nb::module_& module);
void bind_routines(nb::module_& module);
void bind_graphs(nb::module_& module);
void bind_training(nb::module_& module);
void bind_models(nb::module_& module);
void bind_layers(nb::module_& module);
void bind_datasets(nb::module_& module);
void bind_fitting(nb::module_& module);

}  // namespace rillet::python

namespace nanobind::detail {

/// A dtype crosses as its number.
template <>
struct type_caster<rillet::DType> {
  NB_TYPE_CASTER(rillet::DType, const_name("int"))

  bool from_python(handle source, uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    uint8_t number = 0;
    if (!try_cast(source, number)) return false;
    value = static_cast<rillet::DType>(number);
    return true;
  }

  static handle from_cpp(rillet::DType dtype, rv_policy /*policy*/,
                         cleanup_list* /*cleanup*/) noexcept {
    return PyLong_FromLong(static_cast<int>(dtype));
  }
};

/// A shape crosses as a tuple, with None for an unknown size, or as None if its rank is unknown.
template <>
struct type_caster<rillet::Shape> {
  NB_TYPE_CASTER(rillet::Shape, const_name("tuple[int | None, ...] | None"))

  bool from_python(handle source, uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    value = source.is_none() ? rillet::Shape::unknown() : rillet::Shape();
    std::vector<std::optional<int64_t>> sizes;
    if (!source.is_none() && !try_cast(source, sizes)) return false;
    for (const std::optional<int64_t>& size : sizes)
      value.push_back(size.value_or(rillet::kUnknownDim));
    return true;
  }

  static handle from_cpp(const rillet::Shape& shape, rv_policy /*policy*/,
                         cleanup_list* /*cleanup*/) noexcept {
    if (!shape.has_rank()) return none().release();
    list sizes;
    for (const int64_t size : shape) sizes.append(size < 0 ? object(none()) : object(int_(size)));
    return PyList_AsTuple(sizes.ptr());
  }
};

}  // namespace nanobind::detail
