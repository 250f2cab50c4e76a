// The transformations of tf.data that call a function. Parallel ones run in order, on one element
// at a time, and each call uses the run's threads.
#include <map>

#include "core/limits.h"
#include "ops/data/datasets.h"

namespace rillet::ops {
namespace {

/// The function of an op whose captures follow the dataset.
Closure closure_of(const Execution& op, std::string_view attr) {
  return {op, attr, 1, count_of(op, "Targuments")};
}

/// Input number `index` after those captures.
const Array& parameter(const Execution& op, int index) {
  return op.input(1 + count_of(op, "Targuments") + index);
}

// Unless its size is promised, a dataset ends when its function reads past the end of another.
std::optional<Components> call_unless_ended(const Closure& function, Components arguments,
                                            bool keeps_size) {
  try {
    return function(std::move(arguments));
  } catch (const Error& error) {
    if (error.code() != ErrorCode::out_of_range) throw;
    require(!keeps_size, "{}", error.what());
    return std::nullopt;
  }
}

Dataset::Impl make_map(Execution& op) {
  const bool keeps_size = op.attr("preserve_cardinality").as_bool();
  return transformed(
      op, keeps_size,
      [keeps_size, function = closure_of(op, "f")](ElementStream source) -> ElementStream {
        return [=, source = std::move(source)]() -> LazyElement {
          const LazyElement element = source();
          if (!element) return nullptr;
          const std::optional<Components> results =
              call_unless_ended(function, components_of(element), keeps_size);
          return results ? element_of(*results) : nullptr;
        };
      });
}

Dataset::Impl make_map_and_batch(Execution& op) {
  return batched(make_map(op), parameter(op, 0).to_int(), parameter(op, 2).item<bool>());
}

Dataset::Impl make_filter(Execution& op) {
  return transformed(op, false,
                     [keeps = closure_of(op, "predicate")](ElementStream source) -> ElementStream {
                       return [keeps, source = std::move(source)]() -> LazyElement {
                         while (const LazyElement element = source()) {
                           const Components components = components_of(element);
                           if (keeps.result(components).item<bool>()) return element_of(components);
                         }
                         return nullptr;
                       };
                     });
}

Dataset::Impl make_take_while(Execution& op) {
  return transformed(op, false,
                     [keeps = closure_of(op, "predicate")](ElementStream source) -> ElementStream {
                       return [keeps, source = std::move(source)]() mutable -> LazyElement {
                         if (const LazyElement element = source ? source() : nullptr) {
                           const Components components = components_of(element);
                           if (keeps.result(components).item<bool>()) return element_of(components);
                         }
                         source = nullptr;
                         return nullptr;
                       };
                     });
}

/// A pass over the dataset that `function` makes of the next element, or null.
ElementStream next_inner(const ElementStream& source, const Closure& function) {
  const LazyElement element = source();
  return element ? pass_over(dataset_in(function.result(components_of(element)))) : nullptr;
}

Dataset::Impl make_flat_map(Execution& op) {
  return transformed(op, false, [function = closure_of(op, "f")](ElementStream source) {
    return chained([function, source = std::move(source)] { return next_inner(source, function); });
  });
}

/// Takes `block` elements in turn from each of `cycle` open datasets.
class Interleaver {
 public:
  Interleaver(ElementStream source, Closure function, int64_t cycle, int64_t block)
      : source_(std::move(source)), function_(std::move(function)), cycle_(cycle), block_(block) {}

  LazyElement operator()() {
    while (source_ || !open_.empty()) {
      check_stop();
      if (!open_.contains(place_)) refill();
      const auto inner = open_.find(place_);
      if (inner == open_.end()) continue;
      LazyElement element = inner->second();
      if (!element) open_.erase(inner);
      if (!element || ++taken_ == block_) move_to((place_ + 1) % cycle_);
      if (element) return element;
    }
    return nullptr;
  }

 private:
  void move_to(int64_t place) {
    place_ = place;
    taken_ = 0;
  }

  void refill() {
    if (ElementStream inner = source_ ? next_inner(source_, function_) : nullptr) {
      open_[place_] = std::move(inner);
      return;
    }
    source_ = nullptr;
    const auto later = open_.lower_bound(place_);
    if (!open_.empty()) move_to((later == open_.end() ? open_.begin() : later)->first);
  }

  ElementStream source_;
  Closure function_;
  int64_t cycle_;
  int64_t block_;
  std::map<int64_t, ElementStream> open_;
  int64_t place_ = 0;
  int64_t taken_ = 0;
};

Dataset::Impl make_interleave(Execution& op) {
  // TensorFlow takes -1 for the number of cores, which would make the order depend on the machine.
  constexpr int64_t kAutomaticCycle = 16;
  const int64_t cycle =
      parameter(op, 0).to_int() == -1 ? kAutomaticCycle : parameter(op, 0).to_int();
  const int64_t block = parameter(op, 1).to_int();
  require(cycle > 0 && block > 0, "cycle_length and block_length must be positive, got {} and {}",
          cycle, block);
  return transformed(op, false, [=, function = closure_of(op, "f")](ElementStream source) {
    return Interleaver(std::move(source), function, cycle, block);
  });
}

Dataset::Impl make_scan(Execution& op) {
  const int carried = count_of(op, "Tstate");
  const Closure function(op, "f", 1 + carried, count_of(op, "Targuments"));
  const bool keeps_size = op.attr("preserve_cardinality").as_bool();
  return transformed(
      op, keeps_size,
      [=, initial = inputs_of(op, 1, carried)](ElementStream source) -> ElementStream {
        return [=, source = std::move(source), state = initial]() mutable -> LazyElement {
          const LazyElement element = source();
          if (!element) return nullptr;
          Components arguments = state;
          std::ranges::move(components_of(element), std::back_inserter(arguments));
          const std::optional<Components> results =
              call_unless_ended(function, std::move(arguments), keeps_size);
          if (!results) return nullptr;
          require(std::ssize(*results) > carried,
                  "the function must give {} states and an element, got {} tensors", carried,
                  results->size());
          state.assign(results->begin(), results->begin() + carried);
          return element_of({results->begin() + carried, results->end()});
        };
      });
}

/// Collects elements by key, and gives a pass over what `reduce` makes of each full window.
class WindowGrouper {
 public:
  struct Functions {
    Closure key;
    Closure reduce;
    Closure window_size;
  };

  WindowGrouper(ElementStream source, Functions functions)
      : source_(std::move(source)), functions_(std::move(functions)) {}

  ElementStream operator()() {
    while (const LazyElement element = source_()) {
      const Components components = components_of(element);
      const int64_t key = functions_.key.result(components).item<int64_t>();
      windows_[key].push_back(element_of(components));
      if (std::ssize(windows_[key]) == window_size(key)) return flush(key);
    }
    return windows_.empty() ? nullptr : flush(windows_.begin()->first);
  }

 private:
  int64_t window_size(int64_t key) {
    int64_t& size = sizes_[key];
    if (size == 0) size = functions_.window_size.result({Array::scalar(key)}).item<int64_t>();
    require(size > 0, "the size of a window must be positive, got {}", size);
    return size;
  }

  ElementStream flush(int64_t key) {
    const Array window = to_variant(dataset_of(std::move(windows_.extract(key).mapped())));
    return pass_over(dataset_in(functions_.reduce.result({Array::scalar(key), window})));
  }

  ElementStream source_;
  Functions functions_;
  std::map<int64_t, std::vector<LazyElement>> windows_;
  std::map<int64_t, int64_t> sizes_;
};

Dataset::Impl make_group_by_window(Execution& op) {
  int next = 1;
  const auto closure = [&](const std::string& name) {
    const int count = count_of(op, "T" + name + "_other_arguments");
    return Closure(op, name, std::exchange(next, next + count), count);
  };
  const WindowGrouper::Functions functions{closure("key_func"), closure("reduce_func"),
                                           closure("window_size_func")};
  return transformed(op, false, [functions](ElementStream source) {
    return chained(WindowGrouper(std::move(source), functions));
  });
}

void register_dataset_functions(OpRegistry& ops) {
  const auto add = [&](const char* name, const char* doc, const std::string& parameters,
                       Dataset::Impl (*make)(Execution&), const Attrs& attrs = {}) {
    add_dataset_op(
        ops, {name, doc, "input_dataset: variant, other_arguments: *Targuments" + parameters, make,
              attrs});
  };
  const Attrs sized = {{"preserve_cardinality", false}};
  const std::string calls = ", num_parallel_calls: int64";
  const std::string cycles = ", cycle_length: int64, block_length: int64";
  const char* map = "A function of each element.";
  const char* filter = "The elements for which a function is true.";
  const char* interleave = "Blocks of elements, in turn, from the datasets that a function makes.";
  add("MapDataset", map, "", make_map, sized);
  add("ParallelMapDataset", map, ", num_parallel_calls: int32", make_map, sized);
  add("ParallelMapDatasetV2", map, calls, make_map, sized);
  add("MapAndBatchDataset", "Batches of a function of each element.",
      ", batch_size: int64" + calls + ", drop_remainder: bool", make_map_and_batch, sized);
  add("FilterDataset", filter, "", make_filter);
  add("ParallelFilterDataset", filter, calls, make_filter);
  add("TakeWhileDataset", "The elements up to the first for which a function is false.", "",
      make_take_while);
  add("FlatMapDataset", "The elements of the datasets that a function makes.", "", make_flat_map);
  add("InterleaveDataset", interleave, cycles, make_interleave);
  add("ParallelInterleaveDatasetV2", interleave, cycles + calls, make_interleave);
  add("ParallelInterleaveDatasetV3", interleave, cycles + calls, make_interleave);
  add("ParallelInterleaveDatasetV4", interleave,
      cycles + ", buffer_output_elements: int64, prefetch_input_elements: int64" + calls,
      make_interleave);
  add_dataset_op(ops,
                 {"ScanDataset", "A function of each element and of a state that it passes on.",
                  "input_dataset: variant, initial_state: *Tstate, other_arguments: *Targuments",
                  make_scan, sized});
  add_dataset_op(
      ops, {"GroupByWindowDataset", "What a function makes of windows of elements with one key.",
            "input_dataset: variant, key_func_other_arguments: *Tkey_func_other_arguments, "
            "reduce_func_other_arguments: *Treduce_func_other_arguments, "
            "window_size_func_other_arguments: *Twindow_size_func_other_arguments",
            make_group_by_window});
}

}  // namespace

extern const OpFamily kDatasetFunctionsFamily = {"Datasets", register_dataset_functions};

}  // namespace rillet::ops
