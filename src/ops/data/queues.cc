// TensorFlow 1's queues.
#include <Random123/philox.h>

#include <algorithm>

#include "core/memory_budget.h"
#include "core/overlap.h"
#include "ops/data/old_handles.h"
#include "ops/data/queue.h"
#include "ops/support/common.h"
#include "runtime/random_seeds.h"

namespace rillet::ops {
namespace {

using Element = Queue::Element;

Queue::Options options_of(const Node& node, bool pads) {
  const std::vector<DType>& dtypes = node.attr("component_types").as_dtypes();
  const std::vector<Shape>& shapes = node.attr("shapes").as_shapes();
  require(shapes.size() == dtypes.size() || (shapes.empty() && !pads),
          "the queue has {} dtypes but {} shapes", dtypes.size(), shapes.size());
  Queue::Options options;
  for (size_t i = 0; i < dtypes.size(); ++i) {
    const Shape shape = shapes.empty() ? Shape::unknown() : shapes[i];
    require(shapes.empty() || (pads ? shape.has_rank() : shape.is_fully_known()),
            "a component of this queue cannot have the shape {}", shape);
    options.components.push_back({dtypes[i], shape});
  }
  if (node.attr("capacity").as_int() >= 0) options.capacity = node.attr("capacity").as_int();
  return options;
}

/// TensorFlow's stream for these seeds. Two zeros mean the process's own.
std::function<uint32_t()> random_numbers(uint64_t seed, uint64_t seed2) {
  if (seed == 0 && seed2 == 0) return [] { return static_cast<uint32_t>(fresh_bits()); };
  return [seed, seed2, drawn = uint64_t{0}]() mutable {
    const auto low = [](uint64_t bits) { return static_cast<uint32_t>(bits); };
    const uint64_t block = drawn / 4;
    const philox4x32_ctr_t counter = {{low(block), low(block >> 32), low(seed2), low(seed2 >> 32)}};
    const philox4x32_key_t key = {{low(seed), low(seed >> 32)}};
    return philox4x32(counter, key).v[drawn++ % 4];
  };
}

Handle make_shuffle_queue(const Node& node) {
  Queue::Options options = options_of(node, false);
  const int64_t reserve = node.attr("min_after_dequeue").as_int();
  require(reserve >= 0 && std::cmp_less(reserve, options.capacity),
          "min_after_dequeue must be at least 0 and below the capacity, got {}", reserve);
  options.reserve = reserve;
  options.random = random_numbers(node.attr("seed").as_int(), node.attr("seed2").as_int());
  return std::make_shared<Queue>(std::move(options));
}

std::shared_ptr<Queue> queue_of(const Execution& op) { return op.input(0).object<Queue>(); }

std::chrono::milliseconds patience_of(const Execution& op) {
  const int64_t timeout = std::min<int64_t>(op.attr("timeout_ms").as_int(), INT32_MAX);
  return timeout < 0 ? Queue::kDefaultPatience : std::chrono::milliseconds(timeout);
}

// Elements are copies, since the caller may go on to change memory that it wrapped.
void run_enqueue(Execution& op) {
  Element element;
  for (int i = 1; i < op.num_inputs(); ++i) element.push_back(op.input(i).clone());
  queue_of(op)->push({std::move(element)}, patience_of(op));
}

void enqueue_many_shape(Inference& op) {
  require(op.num_inputs() > 1, "there is nothing to enqueue");
  int64_t count = kUnknownDim;
  for (int i = 1; i < op.num_inputs(); ++i) {
    count = merge_dims(count, op.with_min_rank(i, 1).dim(0), "the components' first sizes");
  }
}

void run_enqueue_many(Execution& op) {
  require_room(op.shape(1)[0], sizeof(Array));
  std::vector<Element> elements(op.shape(1)[0]);
  for (int i = 1; i < op.num_inputs(); ++i) {
    const Shape row = op.shape(i).slice(1, op.shape(i).rank());
    for (int64_t at = 0; at < std::ssize(elements); ++at) {
      elements[at].push_back(op.input(i).view(at * row.num_elements(), row).clone());
    }
  }
  queue_of(op)->push(std::move(elements), patience_of(op));
}

std::shared_ptr<Queue> queue_for_outputs(const Execution& op) {
  std::shared_ptr<Queue> queue = queue_of(op);
  bool fits = std::ssize(queue->components()) == op.num_outputs();
  for (int i = 0; fits && i < op.num_outputs(); ++i) {
    fits = queue->components()[i].dtype == op.output_type(i).dtype;
  }
  require(fits, "component_types differs from the dtypes that the queue holds");
  return queue;
}

void run_dequeue(Execution& op) {
  const Element element = queue_for_outputs(op)->pop(1, false, patience_of(op))[0];
  for (int i = 0; i < op.num_outputs(); ++i) op.set_output(i, element[i]);
}

/// Stacks one component of the elements, padded with zeros to the largest.
Array stack_component(const std::vector<Element>& elements, int component, const Type& type) {
  Shape shape = type.shape;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    shape[axis] = std::max<int64_t>(shape[axis], 0);
    for (const Element& element : elements) {
      shape[axis] = std::max(shape[axis], element[component].shape()[axis]);
    }
  }
  Array result = Array::zeros(type.dtype, Shape{std::ssize(elements)}.concat(shape));
  for (int64_t at = 0; at < std::ssize(elements); ++at) {
    const Array& part = elements[at][component];
    Array place = result.view(at * shape.num_elements(), shape);
    const Ints origin(shape.rank());
    copy_overlap(part, origin, place, origin);
  }
  return result;
}

void run_dequeue_many(Execution& op, bool allow_fewer) {
  const std::shared_ptr<Queue> queue = queue_for_outputs(op);
  const int64_t count = op.input(1).to_int();
  require(count >= 0, "n cannot be negative, got {}", count);
  for (const Type& component : queue->components()) {
    require(component.shape.has_rank(), "only a queue that was given shapes makes batches");
  }
  const std::vector<Element> elements = queue->pop(count, allow_fewer, patience_of(op));
  for (int i = 0; i < op.num_outputs(); ++i) {
    op.set_output(i, stack_component(elements, i, queue->components()[i]));
  }
}

void register_queue_kinds(OpRegistry& ops) {
  Attrs attrs = {{"shapes", Ints()}, {"capacity", -1}, {"container", ""}, {"shared_name", ""}};
  const auto add = [&](const char* name, const char* doc, Handle (*make)(const Node&)) {
    add_both_versions(ops, {.name = name,
                            .doc = doc,
                            .signature = " -> handle: {0}",
                            .attrs = attrs,
                            .shape = scalar_shape,
                            .resource = make});
  };
  add("FIFOQueue", "A queue whose elements leave in the order in which they came.",
      [](const Node& node) -> Handle { return std::make_shared<Queue>(options_of(node, false)); });
  add("PaddingFIFOQueue", "A FIFO queue whose batches are padded to their largest element.",
      [](const Node& node) -> Handle { return std::make_shared<Queue>(options_of(node, true)); });
  attrs.set("min_after_dequeue", 0).set("seed", 0).set("seed2", 0);
  add("RandomShuffleQueue", "A queue whose elements leave in random order.", make_shuffle_queue);
}

void register_queue_ops(OpRegistry& ops) {
  register_queue_kinds(ops);
  const auto add = [&](const char* name, const char* doc, const char* signature, Attrs attrs,
                       ShapeRule shape, HostKernel run) {
    add_both_versions(ops, {.name = name,
                            .doc = doc,
                            .signature = signature,
                            .attrs = std::move(attrs),
                            .shape = std::move(shape),
                            .run = std::move(run),
                            .gradient = no_gradient});
  };
  const Attrs timeout = {{"timeout_ms", -1}};
  const char* enqueue = "handle: {0}, components: *Tcomponents -> ";
  const char* dequeue_many = "handle: {0}, n: int32 -> components: *component_types";
  add("QueueEnqueue", "Adds an element to a queue.", enqueue, timeout, {}, run_enqueue);
  add("QueueEnqueueMany", "Adds an element for each row of the components.", enqueue, timeout,
      enqueue_many_shape, run_enqueue_many);
  add("QueueDequeue", "Takes an element from a queue.",
      "handle: {0} -> components: *component_types", timeout, {}, run_dequeue);
  add("QueueDequeueMany", "Takes n elements as a batch.", dequeue_many, timeout, {},
      [](Execution& op) { run_dequeue_many(op, false); });
  add("QueueDequeueUpTo", "Takes n elements as a batch, or what a closed queue has left.",
      dequeue_many, timeout, {}, [](Execution& op) { run_dequeue_many(op, true); });
  add("QueueClose", "Makes a queue refuse new elements.", "handle: {0} -> ",
      {{"cancel_pending_enqueues", false}}, {},
      [](Execution& op) { queue_of(op)->close(op.attr("cancel_pending_enqueues").as_bool()); });
  add("QueueIsClosed", "Whether a queue is closed.", "handle: {0} -> is_closed: bool", {},
      scalar_shape,
      [](Execution& op) { op.set_output(0, Array::scalar(queue_of(op)->is_closed())); });
  add("QueueSize", "The number of elements in a queue.", "handle: {0} -> size: int32", {},
      scalar_shape, [](Execution& op) {
        op.set_output(0, Array::scalar(static_cast<int32_t>(queue_of(op)->size())));
      });
}

}  // namespace

extern const OpFamily kQueuesFamily = {"Queues", register_queue_ops};

}  // namespace rillet::ops
