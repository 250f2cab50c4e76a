#pragma once

#include <string>

#include "rillet/operation.h"

namespace rillet {

struct VariableOptions {
  std::string name = "Variable";
  /// Whether tapes watch it and optimisers update it.
  bool trainable = true;
};

/// A tensor that can change. Copies refer to the same variable. It works alike in eager code,
/// traced functions and graphs, and needs no initialising run.
class RILLET_API Variable {
 public:
  /// While a graph is being built, `initial` is computed once, now, so it must not depend on an
  /// input.
  explicit Variable(const Operand& initial, const VariableOptions& options = {});
  /// The variable behind a resource handle.
  static Variable from_handle(Tensor handle);

  const std::string& name() const;
  DType dtype() const;
  Shape shape() const;
  bool trainable() const;
  void set_trainable(bool trainable) const;

  /// A snapshot, which later assignments do not change. In a graph, a node that reads.
  Tensor read() const;
  operator Tensor() const { return read(); }

  /// In a graph, these take effect when the returned operation runs.
  Operation assign(const Operand& value) const;
  Operation assign_add(const Operand& delta) const;
  Operation assign_sub(const Operand& delta) const;

  /// The scalar of dtype resource that ops such as ResourceGather take.
  const Tensor& handle() const { return handle_; }
  bool is_same(const Variable& other) const;

 private:
  Variable() = default;

  Tensor handle_;
};

}  // namespace rillet
