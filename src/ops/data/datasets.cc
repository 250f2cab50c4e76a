#include "ops/data/datasets.h"

#include <utility>

#include "core/limits.h"
#include "graph/subgraph.h"

namespace rillet::ops {
namespace {

struct DatasetObject : HostObject {
  static constexpr const char* kDescription = "a dataset";

  explicit DatasetObject(Dataset::Impl dataset) : dataset(std::move(dataset)) {}

  Dataset::Impl dataset;
};

thread_local Execution* current_consumer = nullptr;

// Reading and destroying a dataset recurse into all that it was made from.
int depth_after(const Execution& op) {
  int depth = 0;
  for (int i = 0; i < op.num_inputs(); ++i) {
    if (op.dtype(i) != DType::variant) continue;
    for (const Handle& element : op.input(i).data<Handle>()) {
      if (const auto* held = dynamic_cast<const DatasetObject*>(element.get()))
        depth = std::max(depth, held->dataset.depth + 1);
    }
  }
  if (depth > limits().max_nesting) {
    fail(ErrorCode::resource_exhausted,
         "a dataset has more than {} transformations, the limit max_nesting", limits().max_nesting);
  }
  return depth;
}

}  // namespace

std::string component_name(size_t number) { return fmt::format("component {:06}", number); }

LazyElement element_of(const Components& components) {
  check_stop();
  NamedTensors element;
  for (const Array& component : components)
    element.emplace_hint(element.end(), component_name(element.size()), to_tensor(component));
  return ready(std::move(element));
}

Components components_of(const LazyElement& element) {
  check_stop();
  Components components;
  for (const auto& [name, tensor] : element()) components.push_back(to_array(tensor));
  return components;
}

const Dataset::Impl& dataset_in(const Array& variant) {
  return variant.object<DatasetObject>()->dataset;
}

Array to_variant(Dataset::Impl dataset) {
  return Array::holding(DType::variant, std::make_shared<DatasetObject>(std::move(dataset)));
}

Dataset::Impl dataset_of(std::optional<int64_t> size, std::function<ElementStream()> open) {
  return {size, [shared = std::make_shared<decltype(open)>(std::move(open))](
                    const DatasetPosition& /*start*/) { return (*shared)(); }};
}

Dataset::Impl dataset_of(std::vector<LazyElement> elements) {
  const auto shared = std::make_shared<const std::vector<LazyElement>>(std::move(elements));
  return dataset_of(std::ssize(*shared), [shared]() -> ElementStream {
    return [shared, next = size_t{0}]() mutable {
      return next < shared->size() ? (*shared)[next++] : nullptr;
    };
  });
}

Dataset::Impl transformed(const Execution& op, bool keeps_size,
                          std::function<ElementStream(ElementStream)> transform) {
  const Dataset::Impl& source = dataset_in(op.input(0));
  return dataset_of(
      keeps_size ? source.size : std::nullopt,
      [source, transform = std::move(transform)] { return transform(pass_over(source)); });
}

Consumer::Consumer(Execution& op) : outer_(std::exchange(current_consumer, &op)) {}
Consumer::~Consumer() { current_consumer = outer_; }

Closure::Closure(const Execution& op, std::string_view attr, int first, int count)
    : function(op.attr(attr).as_function()), captures(inputs_of(op, first, count)) {}

Components Closure::operator()(Components arguments) const {
  arguments.insert(arguments.end(), captures.begin(), captures.end());
  return current_consumer->call(function, std::move(arguments));
}

Array Closure::result(Components arguments) const {
  Components results = (*this)(std::move(arguments));
  require(results.size() == 1, "the function '{}' must have one result, got {}", function->name(),
          results.size());
  return std::move(results[0]);
}

Components inputs_of(const Execution& op, int first, int count) {
  Components inputs;
  for (int i = first; i < first + count; ++i) inputs.push_back(op.input(i));
  return inputs;
}

int count_of(const OpContext& op, std::string_view dtypes) {
  return static_cast<int>(op.attr(dtypes).as_dtypes().size());
}

void add_dataset_op(OpRegistry& ops, const DatasetOp& op) {
  ops.add({.name = op.name,
           .doc = op.doc,
           .signature = op.inputs + " -> handle: variant",
           .attrs = op.attrs,
           .shape = scalar_shape,
           .run =
               [make = op.make](Execution& execution) {
                 const int depth = depth_after(execution);
                 Dataset::Impl dataset = make(execution);
                 dataset.depth = depth;
                 execution.set_output(0, to_variant(std::move(dataset)));
               },
           // A shuffle or a cache starts afresh each time that it is made.
           .stateful = true,
           .only_reads = true,
           .reads_files = op.reads_files});
}

}  // namespace rillet::ops
