#pragma once

#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "rillet/attr.h"
#include "rillet/operand.h"

namespace rillet {

/// One use of an op: a node of a graph, or an eager call that has finished.
class RILLET_API Operation {
 public:
  struct Impl;

  explicit Operation(std::shared_ptr<const Impl> impl) : impl_(std::move(impl)) {}

  /// The op's name, such as "MatMul".
  const std::string& op() const;
  /// The node's name. Empty for an eager call.
  std::string name() const;
  /// The node's device annotation. Empty if it has none.
  std::string device() const;
  const Attrs& attrs() const;

  std::vector<Tensor> inputs() const;
  std::vector<Tensor> outputs() const;
  Tensor output(int index) const;

  /// For Rillet's own use.
  const Impl& impl() const { return *impl_; }

 private:
  std::shared_ptr<const Impl> impl_;
};

/// Applies any registered op, by its TensorFlow name. It runs now, or becomes a node if a graph is
/// being built. Attributes that follow from the inputs, such as `T` and `N`, can be left out.
///
///     Tensor product = call("MatMul", {a, b}, {{"transpose_b", true}});
///
/// `call` returns the first output. `operation` is for ops with several outputs or none.
RILLET_API Tensor call(std::string_view op, std::initializer_list<Operand> inputs,
                       const Attrs& attrs = {});
RILLET_API Tensor call(std::string_view op, const std::vector<Tensor>& inputs,
                       const Attrs& attrs = {});
RILLET_API Operation operation(std::string_view op, std::initializer_list<Operand> inputs,
                               const Attrs& attrs = {});
RILLET_API Operation operation(std::string_view op, const std::vector<Tensor>& inputs,
                               const Attrs& attrs = {});

/// The names of all registered ops, sorted.
RILLET_API std::vector<std::string> registered_ops();

}  // namespace rillet
