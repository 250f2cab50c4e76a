// What the ops of tf.data share. A dataset is a variant that holds a `Dataset::Impl`.
#pragma once

#include "ops/data/streams.h"
#include "ops/support/common.h"

namespace rillet::ops {

using Components = std::vector<Array>;

/// Components are named by their numbers, in a way that keeps their order.
std::string component_name(size_t number);
LazyElement element_of(const Components& components);
Components components_of(const LazyElement& element);

const Dataset::Impl& dataset_in(const Array& variant);
Array to_variant(Dataset::Impl dataset);

/// A dataset whose passes all start at its first element, as those of tf.data do.
Dataset::Impl dataset_of(std::optional<int64_t> size, std::function<ElementStream()> open);
Dataset::Impl dataset_of(std::vector<LazyElement> elements);
/// A dataset whose passes are `transform` of those of the op's first input.
Dataset::Impl transformed(const Execution& op, bool keeps_size,
                          std::function<ElementStream(ElementStream)> transform);
inline ElementStream pass_over(const Dataset::Impl& dataset) { return dataset.open({}); }

/// While it lives, this thread's datasets run their functions as part of `op`. A dataset outlives
/// the run that made it, so it borrows the run that reads it.
class Consumer {
 public:
  explicit Consumer(Execution& op);
  Consumer(const Consumer&) = delete;
  Consumer& operator=(const Consumer&) = delete;
  ~Consumer();

 private:
  Execution* outer_;
};

/// A function of a dataset, with the tensors that it captured.
struct Closure {
  /// Captures `count` inputs from `first` on.
  Closure(const Execution& op, std::string_view attr, int first, int count);
  explicit Closure(FunctionRef function) : function(std::move(function)) {}

  Components operator()(Components arguments) const;
  /// For a function with one result.
  Array result(Components arguments) const;

  FunctionRef function;
  Components captures;
};

Components inputs_of(const Execution& op, int first, int count);
/// The number of tensors that the attribute lists dtypes for.
int count_of(const OpContext& op, std::string_view dtypes);

struct DatasetOp {
  const char* name;
  const char* doc;
  /// The part of the signature before the arrow.
  std::string inputs;
  std::function<Dataset::Impl(Execution&)> make;
  Attrs attrs = {};
  bool reads_files = false;
};
void add_dataset_op(OpRegistry& ops, const DatasetOp& op);

}  // namespace rillet::ops
