// The ops that read a dataset of tf.data: iterators and reductions.
#include <atomic>

#include "core/mutex.h"
#include "graph/tensor_list.h"
#include "ops/data/datasets.h"

namespace rillet::ops {
namespace {

class DatasetIterator : public HostObject {
 public:
  static constexpr const char* kDescription = "an iterator";

  explicit DatasetIterator(ElementStream stream = {}) : stream_(std::move(stream)) {}

  void start(ElementStream stream) {
    const Turn turn(*this);
    stream_ = std::move(stream);
  }

  std::optional<Components> next() {
    const Turn turn(*this);
    if (!stream_) fail(ErrorCode::failed_precondition, "the iterator has not been initialised");
    const LazyElement element = stream_();
    return element ? std::optional(components_of(element)) : std::nullopt;
  }

  const std::string name = fmt::format("iterator {}", made++);

 private:
  /// Holds the iterator, which the functions of its own dataset would wait for in vain.
  struct Turn {
    explicit Turn(const DatasetIterator& iterator) : iterator(iterator), outer(innermost) {
      for (const Turn* turn = outer; turn != nullptr; turn = turn->outer)
        require(&turn->iterator != &iterator, "a dataset cannot use its own iterator");
      iterator.mutex_.lock();
      innermost = this;
    }
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn() {
      innermost = outer;
      iterator.mutex_.unlock();
    }

    static inline thread_local const Turn* innermost = nullptr;
    const DatasetIterator& iterator;
    const Turn* outer;
  };

  static inline std::atomic<uint64_t> made = 0;
  mutable Mutex mutex_;
  ElementStream stream_;
};

Handle make_iterator(const Node& /*node*/) { return std::make_shared<DatasetIterator>(); }

Handle make_one_shot(const Node& node) {
  return std::make_shared<DatasetIterator>(
      chained([factory = node.attr("dataset_factory").as_function()]() mutable {
        return factory ? pass_over(dataset_in(Closure(std::exchange(factory, nullptr)).result({})))
                       : nullptr;
      }));
}

void run_anonymous(Execution& op) {
  op.set_output(0, Array::holding(DType::resource, make_iterator(op.node())));
  if (op.num_outputs() > 1) op.set_output(1, to_variant(TensorList()));
}

void components_shape(Inference& op) {
  if (!op.has_attr("output_shapes")) return;
  const std::vector<Shape>& shapes = op.attr("output_shapes").as_shapes();
  require(std::ssize(shapes) == op.num_outputs(), "output_shapes must hold {} shapes, got {}",
          op.num_outputs(), shapes.size());
  for (int i = 0; i < op.num_outputs(); ++i) op.set_shape(i, shapes[i]);
}

void set_components(Execution& op, const Components& components) {
  require(std::ssize(components) == op.num_outputs(), "the element has {} components, expected {}",
          components.size(), op.num_outputs());
  for (int i = 0; i < op.num_outputs(); ++i) {
    const Type& expected = op.output_type(i);
    require(components[i].dtype() == expected.dtype &&
                components[i].shape().is_compatible_with(expected.shape),
            "component {} is {}, expected {}", i, components[i].type(), expected);
    op.set_output(i, components[i]);
  }
}

std::optional<Components> next_element(Execution& op) {
  const Consumer consumer(op);
  return op.input(0).object<DatasetIterator>()->next();
}

void run_get_next(Execution& op) {
  const std::optional<Components> components = next_element(op);
  if (!components) fail(ErrorCode::out_of_range, "the dataset has no more elements");
  set_components(op, *components);
}

void run_single_element(Execution& op) {
  const Consumer consumer(op);
  const std::vector<LazyElement> elements = take(pass_over(dataset_in(op.input(0))), 2);
  require(elements.size() == 1, "the dataset must have one element, but has {}",
          elements.empty() ? "none" : "more");
  set_components(op, components_of(elements[0]));
}

void run_reduce(Execution& op) {
  const Consumer consumer(op);
  const int carried = count_of(op, "Tstate");
  const Closure function(op, "f", 1 + carried, count_of(op, "Targuments"));
  Components state = inputs_of(op, 1, carried);
  const ElementStream stream = pass_over(dataset_in(op.input(0)));
  while (const LazyElement element = stream()) {
    std::ranges::move(components_of(element), std::back_inserter(state));
    state = function(std::move(state));
    require(std::ssize(state) == carried, "the function must give {} states, got {}", carried,
            state.size());
  }
  set_components(op, state);
}

void run_to_string_handle(Execution& op) {
  const auto iterator = op.input(0).object<DatasetIterator>();
  op.resources().find_or_create(iterator->name, [&] { return iterator; });
  op.set_output(0, Array::scalar(iterator->name));
}

void run_from_string_handle(Execution& op) {
  const std::string& name = op.input(0).item<std::string>();
  const Array handle =
      Array::holding(DType::resource, op.resources().find_or_create(name, [&]() -> Handle {
        fail(ErrorCode::not_found, "'{}' is not the handle of an iterator", name);
      }));
  op.set_output(0, Array::holding(DType::resource, handle.object<DatasetIterator>()));
}

void register_iterator_handles(OpRegistry& ops) {
  const auto add_shared = [&](const char* name, const char* doc, Handle (*make)(const Node&)) {
    ops.add({.name = name,
             .doc = doc,
             .signature = "-> handle: resource",
             .attrs = {{"container", ""}, {"shared_name", ""}},
             .shape = scalar_shape,
             .resource = make,
             .stateful = true});
  };
  add_shared("Iterator", "An iterator of the session.", make_iterator);
  add_shared("IteratorV2", "An iterator of the session.", make_iterator);
  add_shared("OneShotIterator", "An iterator over the dataset that a function makes.",
             make_one_shot);
  const auto add = [&](const char* name, const char* doc, const char* signature, HostKernel run) {
    ops.add({.name = name,
             .doc = doc,
             .signature = signature,
             .shape = scalar_shape,
             .run = std::move(run),
             .stateful = true});
  };
  add("AnonymousIterator", "A new iterator.", "-> handle: resource", run_anonymous);
  add("AnonymousIteratorV2", "A new iterator.", "-> handle: resource, deleter: variant",
      run_anonymous);
  add("AnonymousIteratorV3", "A new iterator.", "-> handle: resource", run_anonymous);
  add("MakeIterator", "Starts an iterator on a dataset.",
      "dataset: variant, iterator: resource -> ", [](Execution& op) {
        op.input(1).object<DatasetIterator>()->start(pass_over(dataset_in(op.input(0))));
      });
  add("DeleteIterator", "Frees what an iterator holds.", "handle: resource, deleter: variant -> ",
      [](Execution& op) { op.input(0).object<DatasetIterator>()->start(nullptr); });
  add("IteratorToStringHandle", "A name for an iterator, which can be fed.",
      "resource_handle: resource -> string_handle: string", run_to_string_handle);
  for (const char* name : {"IteratorFromStringHandle", "IteratorFromStringHandleV2"})
    add(name, "The iterator with such a name.",
        "string_handle: string -> resource_handle: resource", run_from_string_handle);
  add("IteratorGetNextAsOptional", "An iterator's next element, or none at the end.",
      "iterator: resource -> optional: variant", [](Execution& op) {
        op.set_output(0, to_variant(TensorList({}, next_element(op).value_or(Components()))));
      });
}

void register_iterator_ops(OpRegistry& ops) {
  register_iterator_handles(ops);
  const auto add = [&](const char* name, const char* doc, const std::string& inputs,
                       HostKernel run) {
    ops.add({.name = name,
             .doc = doc,
             .signature = inputs + " -> components: *output_types",
             .shape = components_shape,
             .run = std::move(run),
             .stateful = true});
  };
  add("IteratorGetNext", "An iterator's next element. The end is an error.", "iterator: resource",
      run_get_next);
  ops.alias("IteratorGetNextSync", "IteratorGetNext");
  add("DatasetToSingleElement", "A dataset's only element.", "dataset: variant",
      run_single_element);
  add("ReduceDataset", "A state, after a function has updated it with each element.",
      "input_dataset: variant, initial_state: *Tstate, other_arguments: *Targuments", run_reduce);
  ops.add({.name = "DatasetCardinality",
           .doc = "The number of elements: -1 if it is endless, and -2 if it is unknown.",
           .signature = "input_dataset: variant -> cardinality: int64",
           .shape = scalar_shape,
           .run = [](Execution& op) {
             op.set_output(0, Array::scalar(dataset_in(op.input(0)).size.value_or(-2)));
           }});
}

}  // namespace

extern const OpFamily kIteratorsFamily = {"Datasets", register_iterator_ops};

}  // namespace rillet::ops
