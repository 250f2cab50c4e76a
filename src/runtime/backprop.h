#pragma once

#include <string_view>
#include <vector>

#include "rillet/gradients.h"

namespace rillet {

/// Marks an elementwise node whose result a selection may pass over. Where its gradient is zero,
/// so are those of its inputs, even if its derivative there is not finite.
inline constexpr const char* kMayBeUnselectedAttr = "_may_be_unselected";

/// A gradient rule's view. The rule uses ordinary ops, so it works eagerly and in graphs, where
/// even ranks may be unknown, and can be differentiated again.
class Backprop {
 public:
  Backprop(Operation operation, std::vector<Gradient> upstream, std::vector<bool> needed,
           int64_t walk);

  const Operation& operation() const { return operation_; }
  /// Tells one request for gradients from every other.
  int64_t walk() const { return walk_; }
  const Attr& attr(std::string_view name) const;
  /// The named attributes with their values or defaults, to pass on to a gradient op.
  Attrs attrs(std::initializer_list<std::string_view> names) const;

  int num_inputs() const;
  int num_outputs() const;
  const Tensor& input(int index) const;
  const Tensor& output(int index = 0) const;

  /// The dense gradient of an output: zeros if none arrived.
  Tensor upstream(int index = 0) const;
  /// The same as it arrived, which may be sparse or unconnected.
  const Gradient& raw_upstream(int index = 0) const { return upstream_[index]; }

  /// Whether anyone wants this input's gradient. For at least one input, someone does.
  bool needs(int input) const { return needed_[input]; }
  /// An input whose gradient is not set is unconnected.
  void set(int input, Gradient gradient) { results_.at(input) = std::move(gradient); }
  std::vector<Gradient>& results() { return results_; }

 private:
  Operation operation_;
  std::vector<Gradient> upstream_;
  std::vector<bool> needed_;
  std::vector<Gradient> results_;
  int64_t walk_;
};

}  // namespace rillet
