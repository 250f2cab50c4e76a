// The transformations of tf.data that choose, repeat and reorder elements.
#include <Random123/philox.h>

#include <set>

#include "core/limits.h"
#include "core/mutex.h"
#include "formats/tensorflow/tensor_proto.h"
#include "ops/data/datasets.h"
#include "runtime/random_seeds.h"

namespace rillet::ops {
namespace {

constexpr int64_t kEndless = Dataset::Impl::kEndless;
using Size = std::optional<int64_t>;

Size shorter(Size first, Size second) {
  if (!first || !second) return std::nullopt;
  if (*first == kEndless || *second == kEndless) return std::max(*first, *second);
  return std::min(*first, *second);
}

Dataset::Impl make_take(Execution& op) {
  const int64_t count = std::max(op.input(1).to_int(), kEndless);
  Dataset::Impl result = transformed(op, true, [count](ElementStream source) -> ElementStream {
    return [source = std::move(source), left = count]() mutable -> LazyElement {
      if (left == 0) return nullptr;
      if (left > 0) --left;
      return source();
    };
  });
  result.size = shorter(result.size, count);
  return result;
}

Dataset::Impl make_skip(Execution& op) {
  const int64_t count = op.input(1).to_int() < 0 ? INT64_MAX : op.input(1).to_int();
  Dataset::Impl result = transformed(op, true, [count](ElementStream source) {
    return chained([count, source = std::move(source)]() mutable {
      return source && count != INT64_MAX ? skipping(count, std::exchange(source, nullptr))
                                          : nullptr;
    });
  });
  if (result.size > 0) result.size = std::max<int64_t>(*result.size - count, 0);
  return result;
}

Dataset::Impl repeated(const Dataset::Impl& source, int64_t count) {
  Size size = count == 0 ? 0 : source.size;
  if (size > 0 && (count < 0 || __builtin_mul_overflow(*size, count, &*size))) size = kEndless;
  return dataset_of(size, [source, count] {
    // An empty dataset ends, however often it is repeated.
    return chained([source, left = count,
                    was_empty = std::make_shared<bool>(false)]() mutable -> ElementStream {
      if (left == 0 || std::exchange(*was_empty, true)) return nullptr;
      if (left > 0) --left;
      return [was_empty, stream = pass_over(source)] {
        LazyElement element = stream();
        if (element) *was_empty = false;
        return element;
      };
    });
  });
}

Dataset::Impl make_concatenation(Execution& op) {
  const std::array parts = {dataset_in(op.input(0)), dataset_in(op.input(1))};
  Size size;
  if (parts[0].size >= 0 && parts[1].size >= 0) size = checked_add(*parts[0].size, *parts[1].size);
  if (parts[0].size == kEndless || parts[1].size == kEndless) size = kEndless;
  return dataset_of(size, [parts] {
    return chained([parts, next = size_t{0}]() mutable {
      return next < parts.size() ? pass_over(parts[next++]) : nullptr;
    });
  });
}

Dataset::Impl make_zip(Execution& op) {
  require(op.num_inputs() > 0, "there must be at least one dataset");
  std::vector<Dataset::Impl> parts;
  Size size = kEndless;
  for (int i = 0; i < op.num_inputs(); ++i)
    size = shorter(size, parts.emplace_back(dataset_in(op.input(i))).size);
  return dataset_of(size, [parts]() -> ElementStream {
    std::vector<ElementStream> streams;
    std::ranges::transform(parts, std::back_inserter(streams), pass_over);
    return [streams = std::move(streams)]() -> LazyElement {
      Components all;
      for (const ElementStream& stream : streams) {
        const LazyElement element = stream();
        if (!element) return nullptr;
        std::ranges::move(components_of(element), std::back_inserter(all));
      }
      return element_of(all);
    };
  });
}

/// The words that TensorFlow draws for a pair of seeds.
class PhiloxWords {
 public:
  PhiloxWords(uint64_t seed, uint64_t seed2)
      : key_{{static_cast<uint32_t>(seed), static_cast<uint32_t>(seed >> 32)}},
        counter_{{0, 0, static_cast<uint32_t>(seed2), static_cast<uint32_t>(seed2 >> 32)}} {}

  uint32_t operator()() {
    if (used_ == block_.size()) {
      block_ = Philox()(counter_, key_);
      counter_.incr();
      used_ = 0;
    }
    return block_[used_++];
  }

 private:
  using Philox = r123::Philox4x32_R<10>;

  Philox::key_type key_;
  Philox::ctr_type counter_;
  Philox::ctr_type block_{};
  size_t used_ = block_.size();
};

Dataset::Impl make_shuffle(Execution& op) {
  constexpr int64_t kWholeDataset = -2;
  const int64_t buffer_size =
      op.input(1).to_int() == kWholeDataset ? INT64_MAX : op.input(1).to_int();
  require(buffer_size > 0, "a shuffle's buffer size must be positive, got {}", buffer_size);
  std::array<uint64_t, 2> seeds{};
  if (op.dtype(2) == DType::int64)
    seeds = {static_cast<uint64_t>(op.input(2).to_int()),
             static_cast<uint64_t>(op.input(3).to_int())};
  if (seeds[0] == 0 && seeds[1] == 0) seeds = {fresh_bits(), fresh_bits()};
  const bool reshuffles =
      !op.has_attr("reshuffle_each_iteration") || op.attr("reshuffle_each_iteration").as_bool();
  const auto mutex = std::make_shared<Mutex>();
  const auto later_seeds = std::make_shared<PhiloxWords>(seeds[0], seeds[1]);
  return transformed(op, true, [=](ElementStream source) {
    const std::lock_guard lock(*mutex);
    const auto own =
        reshuffles ? std::array<uint64_t, 2>{(*later_seeds)(), (*later_seeds)()} : seeds;
    return shuffled(
        std::move(source), buffer_size,
        [random = PhiloxWords(own[0], own[1])](std::deque<LazyElement>& buffer) mutable {
          std::swap(buffer[random() % buffer.size()], buffer.front());
          LazyElement chosen = std::move(buffer.front());
          buffer.pop_front();
          return chosen;
        });
  });
}

// A file name is ignored, since a model writes no files: the elements stay in memory.
Dataset::Impl make_cache(Execution& op) {
  struct Cache {
    Mutex mutex;
    std::optional<Dataset::Impl> whole;
  };
  const Dataset::Impl& source = dataset_in(op.input(0));
  return dataset_of(source.size, [source, cache = std::make_shared<Cache>()]() -> ElementStream {
    if (const std::lock_guard lock(cache->mutex); cache->whole) return pass_over(*cache->whole);
    return [cache, stream = pass_over(source),
            seen = std::vector<LazyElement>()]() mutable -> LazyElement {
      if (const LazyElement element = stream()) return seen.emplace_back(ready(element()));
      const std::lock_guard lock(cache->mutex);
      if (!cache->whole) cache->whole = dataset_of(std::exchange(seen, {}));
      return nullptr;
    };
  });
}

Dataset::Impl make_unique(Execution& op) {
  return transformed(op, false, [](ElementStream source) -> ElementStream {
    return [source = std::move(source), seen = std::set<std::string>()]() mutable -> LazyElement {
      while (const LazyElement element = source()) {
        const Components components = components_of(element);
        require(components.size() == 1, "the elements must have one component, got {}",
                components.size());
        if (seen.insert(formats::serialize_tensor(components[0])).second)
          return element_of(components);
      }
      return nullptr;
    };
  });
}

Dataset::Impl make_ignore_errors(Execution& op) {
  return transformed(op, false, [](ElementStream source) -> ElementStream {
    return [source = std::move(source)]() -> LazyElement {
      while (true) {
        check_stop();
        try {
          const LazyElement element = source();
          return element ? ready(element()) : nullptr;
        } catch (const Error& error) {
          // These come from the user's limits, or would recur for ever, as a damaged file's do.
          if (error.code() != ErrorCode::invalid_argument && error.code() != ErrorCode::not_found)
            throw;
        }
      }
    };
  });
}

Dataset::Impl make_assert_size(Execution& op) {
  const int64_t size = op.input(1).to_int();
  Dataset::Impl result = transformed(op, false, [size](ElementStream source) -> ElementStream {
    return [size, source = std::move(source), count = int64_t{0}]() mutable {
      LazyElement element = source();
      if (element ? count++ == size : count != size) {
        fail(ErrorCode::failed_precondition, "the dataset must have {} elements, but has {}{}",
             size, element ? "at least " : "", count);
      }
      return element;
    };
  });
  result.size = size;
  return result;
}

void register_hints(OpRegistry& ops) {
  const auto add = [&](const char* name, const std::string& parameters) {
    add_dataset_op(ops, {name, "Its input. Only TensorFlow's scheduling would differ.",
                         "input_dataset: variant" + parameters,
                         [](Execution& op) { return dataset_in(op.input(0)); }});
  };
  add("FinalizeDataset", "");
  add("MaxIntraOpParallelismDataset", ", max_intra_op_parallelism: int64");
  add("ModelDataset", "");
  add("OptimizeDataset", ", optimizations: string");
  add("OptimizeDatasetV2",
      ", optimizations_enabled: string, optimizations_disabled: string, optimizations_default: "
      "string");
  add("OptionsDataset", "");
  add("PrefetchDataset", ", buffer_size: int64");
  add("PrivateThreadPoolDataset", ", num_threads: int64");
  add("RewriteDataset", ", rewrite_name: string");
  for (const char* name : {"DummyMemoryCache", "DummySeedGenerator"}) {
    ops.add({.name = name,
             .doc = "A handle to nothing, for a dataset that keeps its own state.",
             .signature = "-> handle: resource",
             .shape = scalar_shape,
             .run =
                 [](Execution& op) {
                   op.set_output(0,
                                 Array::holding(DType::resource, std::make_shared<HostObject>()));
                 },
             .stateful = true,
             .only_reads = true});
  }
}

void register_dataset_orders(OpRegistry& ops) {
  const auto add = [&](const char* name, const char* doc, const std::string& parameters,
                       Dataset::Impl (*make)(Execution&), const Attrs& attrs = {}) {
    add_dataset_op(ops, {name, doc, "input_dataset: variant" + parameters, make, attrs});
  };
  add("TakeDataset", "The first elements.", ", count: int64", make_take);
  add("SkipDataset", "All but the first elements.", ", count: int64", make_skip);
  add("RepeatDataset", "Several passes, or endlessly many.", ", count: int64",
      [](Execution& op) { return repeated(dataset_in(op.input(0)), op.input(1).to_int()); });
  add("ConcatenateDataset", "One dataset after another.", ", another_dataset: variant",
      make_concatenation);
  add_dataset_op(ops, {"ZipDataset", "The elements of several datasets, side by side.",
                       "input_datasets: N*variant", make_zip});
  add("ShardDataset", "One element of every few.", ", num_shards: int64, index: int64",
      [](Execution& op) {
        return sharded(dataset_in(op.input(0)), op.input(1).to_int(), op.input(2).to_int(), false);
      });
  const char* shuffle = "Each element drawn at random from the next few.";
  const std::string seeded = ", buffer_size: int64, seed: int64, seed2: int64";
  const Attrs reshuffles = {{"reshuffle_each_iteration", true}};
  add("ShuffleDataset", shuffle, seeded, make_shuffle, reshuffles);
  add("ShuffleDatasetV2", shuffle, ", buffer_size: int64, seed_generator: resource", make_shuffle);
  add("ShuffleDatasetV3", shuffle, seeded + ", seed_generator: resource", make_shuffle, reshuffles);
  add(
      "ShuffleAndRepeatDataset", "Several shuffled passes.", seeded + ", count: int64",
      [](Execution& op) { return repeated(make_shuffle(op), op.input(4).to_int()); }, reshuffles);
  const char* cache = "The elements of the first whole pass, kept in memory.";
  add("CacheDataset", cache, ", filename: string", make_cache);
  add("CacheDatasetV2", cache, ", filename: string, cache: resource", make_cache);
  add("UniqueDataset", "The elements without repeats.", "", make_unique);
  add("IgnoreErrorsDataset", "The elements that can be computed.", "", make_ignore_errors);
  add("AssertCardinalityDataset", "Its input, which must have so many elements.",
      ", cardinality: int64", make_assert_size);
  register_hints(ops);
}

}  // namespace

extern const OpFamily kDatasetOrdersFamily = {"Datasets", register_dataset_orders};

}  // namespace rillet::ops
