// The losses, and how one follows from the labels and from a model's output.
#pragma once

#include "rillet/inputs.h"
#include "tuning/graph_ends.h"
#include "tuning/labels.h"

namespace rillet::tuning {

struct Loss {
  enum class Target : uint8_t {
    class_number,
    distribution,  ///< Shares along the last axis that sum to 1.
    flags,         ///< A share for each element.
    values,
  };

  Target target;
  /// What the output has gone through.
  Squashing squashing;
  /// For each label, from what went into that.
  Tensor (*compute)(const Operand& unsquashed, const Operand& labels);

  bool takes_softmax() const {
    return target == Target::class_number || target == Target::distribution;
  }
};

const Loss& loss_named(const std::string& name);

struct HeadPlan {
  int64_t units;
  std::string activation;
};

/// Sets the task's loss and classes, where those are empty.
HeadPlan plan_head(const LabelSurvey& labels, Task& task);

struct OutputFacts {
  Squashing squashing;
  /// Of one example.
  Shape shape;

  int64_t width() const { return shape.rank() > 0 ? shape.dim(-1) : 1; }
};

/// The name of the loss. Throws if it is ambiguous.
std::string choose_loss(const LabelSurvey& labels, const OutputFacts& output);
/// The names of the classes, which are empty if the labels are numbers. Throws unless they fit.
std::vector<std::string> choose_classes(const LabelSurvey& labels, const Loss& loss, int64_t width);

}  // namespace rillet::tuning
