#include "runtime/random_seeds.h"

#include <atomic>
#include <map>
#include <random>
#include <utility>

#include "core/fingerprints.h"
#include "core/mutex.h"
#include "core/system.h"
#include "runtime/build_state.h"

namespace rillet {
namespace {

constexpr int64_t kSeedLimit = INT32_MAX;
constexpr int64_t kDefaultGlobalSeed = 87654321;

/// Seeds `std::mt19937` as Python's `random.Random(seed)` does, by the generator's own
/// `init_by_array`. TensorFlow takes the seeds of eager ops from there.
struct PythonSeed {
  using result_type = uint32_t;

  template <class Words>
  void generate(Words state, Words end) const {
    const auto size = static_cast<uint32_t>(end - state);
    const auto mixed = [&](uint32_t i) {
      return static_cast<uint32_t>(state[i] ^ (state[i] >> 30));
    };
    state[0] = 19650218;
    for (uint32_t i = 1; i < size; ++i) state[i] = 1812433253 * mixed(i - 1) + i;

    uint32_t i = 1;
    const auto update = [&](uint32_t factor, uint32_t addend) {
      state[i] = static_cast<uint32_t>((state[i] ^ (mixed(i - 1) * factor)) + addend);
      if (++i < size) return;
      state[0] = state[size - 1];
      i = 1;
    };
    for (uint32_t step = 0; step < size; ++step) {
      const uint32_t word = magnitude >> 32 == 0 ? 0 : step % 2;
      update(1664525, static_cast<uint32_t>(magnitude >> (32 * word)) + word);
    }
    for (uint32_t step = 1; step < size; ++step) update(1566083941, -i);
    state[0] = 0x80000000;
  }

  uint64_t magnitude;
};

/// SplitMix64's output for the `count`th step from `origin`.
uint64_t split_mix(uint64_t origin, uint64_t count) {
  uint64_t bits = origin + (count + 1) * 0x9E3779B97F4A7C15U;
  bits = (bits ^ (bits >> 30U)) * 0xBF58476D1CE4E5B9U;
  bits = (bits ^ (bits >> 27U)) * 0x94D049BB133111EBU;
  return bits ^ (bits >> 31U);
}

uint64_t entropy() {
  std::random_device device;
  return std::uniform_int_distribution<uint64_t>()(device);
}

int64_t truncated_seed(int64_t seed) { return (seed % kSeedLimit + kSeedLimit) % kSeedLimit; }

/// Tells apart the places where a program adds random nodes: by the types of a trace's arguments,
/// and by how far it has come.
uint64_t site_in(const Graph::Impl& graph) {
  uint64_t site = graph.nodes.size();
  for (const Node& node : graph.nodes) {
    if (!node.inputs.empty() || node.outputs.empty()) break;
    site = combine_fingerprints(site, fingerprint(to_string(node.outputs[0].type)));
  }
  return site;
}

/// Numbers random nodes in the order in which they are made. A resumed program may trace in
/// another order, such as an epoch's smaller last batch first, so a site gets its old number back.
class NodeNumbers {
 public:
  NodeNumbers() = default;
  NodeNumbers(int64_t count, Ints sites) : count_(count), sites_(std::move(sites)) {
    for (int64_t number = 0; number < std::ssize(sites_); ++number)
      restored_.emplace(sites_[number], number);
  }

  int64_t next(int64_t site) {
    if (const auto old = restored_.lower_bound(site); old != restored_.end() && old->first == site)
      return restored_.extract(old).mapped();
    if (sites_.size() < kMostSites) sites_.push_back(site);
    return count_++;
  }

  int64_t count() const { return count_; }
  const Ints& sites() const { return sites_; }

 private:
  static constexpr size_t kMostSites = size_t{1} << 16U;  // For a program that traces for ever.

  int64_t count_ = 0;
  Ints sites_;  // By number.
  std::multimap<int64_t, int64_t> restored_;
};

/// TensorFlow's seeds for eager ops that have none of their own.
class EagerSeeds {
 public:
  explicit EagerSeeds(int64_t seed = 0, int64_t words_used = 0) : words_used_(words_used) {
    const auto bits = static_cast<uint64_t>(seed);
    PythonSeed sequence = {seed < 0 ? -bits : bits};
    words_.seed(sequence);
    words_.discard(words_used);
  }

  int64_t next() {
    while (true) {
      ++words_used_;
      const auto word = static_cast<int64_t>(words_());
      if (word <= kSeedLimit) return word;
    }
  }

  int64_t words_used() const { return words_used_; }

 private:
  std::mt19937 words_;
  int64_t words_used_;
};

struct ProcessSeeds {
  ProcessSeeds();

  // A run reads these without the lock.
  std::atomic<uint64_t> origin = entropy();
  std::atomic<uint64_t> draws = 0;
  std::atomic<uint64_t> readers = 0;
  std::atomic<int64_t> epoch = 0;

  Mutex mutex = {};
  std::atomic<uint64_t> forks = 0;
  std::optional<int64_t> global = {};
  EagerSeeds eager = EagerSeeds();
  NodeNumbers nodes = {};
};

ProcessSeeds& process_seeds() {
  static ProcessSeeds seeds;
  return seeds;
}

// Without a global seed, each child gets a sequence of its own.
ProcessSeeds::ProcessSeeds() {
  const auto in_child = [] {
    ProcessSeeds& seeds = process_seeds();
    if (!seeds.global) seeds.origin = split_mix(~seeds.origin, seeds.forks);
  };
  system::at_fork({.before = [] { ++process_seeds().forks; }, .in_child = in_child});
}

thread_local ElementScope* current_element = nullptr;

}  // namespace

void reset_seeds(std::optional<int64_t> global) {
  ProcessSeeds& seeds = process_seeds();
  const std::lock_guard lock(seeds.mutex);
  seeds.origin = global ? split_mix(*global, 0) : entropy();
  seeds.draws = 0;
  seeds.readers = 0;
  ++seeds.epoch;
  seeds.global = global;
  seeds.eager = EagerSeeds(global.value_or(0));
  seeds.nodes = {};
}

int64_t seed_epoch() { return process_seeds().epoch; }

Seeds next_seeds(std::optional<int64_t> own) {
  ProcessSeeds& seeds = process_seeds();
  const std::lock_guard lock(seeds.mutex);
  // An element's draws need no seed, and take none, since another thread may compute it early.
  if (!own && (!seeds.global || is_in_element())) return {};
  const bool single_use = !own && !building_graph();
  if (!own) {
    own = single_use ? seeds.eager.next()
                     : seeds.nodes.next(static_cast<int64_t>(site_in(*build_state().graph)));
  }
  const int64_t seed = truncated_seed(seeds.global.value_or(kDefaultGlobalSeed));
  const int64_t seed2 = truncated_seed(*own);
  return {seed, seed == 0 && seed2 == 0 ? kSeedLimit : seed2, single_use};
}

uint64_t fresh_bits() {
  ProcessSeeds& seeds = process_seeds();
  return is_in_element() ? element_bits(seeds.origin) : split_mix(seeds.origin, seeds.draws++);
}

uint64_t element_bits(uint64_t seed) {
  return split_mix(split_mix(seed, current_element->place_), current_element->draws_++);
}

uint64_t next_reader_seed() { return is_in_element() ? fresh_bits() : ++process_seeds().readers; }

ElementScope::ElementScope(std::initializer_list<uint64_t> place)
    : outer_(std::exchange(current_element, this)) {
  for (const uint64_t part : place) place_ = split_mix(place_, part);
}

ElementScope::~ElementScope() { current_element = outer_; }

bool is_in_element() { return current_element != nullptr; }

Ints save_seeds() {
  ProcessSeeds& seeds = process_seeds();
  const std::lock_guard lock(seeds.mutex);
  Ints words = {static_cast<int64_t>(seeds.origin.load()),
                static_cast<int64_t>(seeds.draws.load()),
                static_cast<int64_t>(seeds.readers.load()),
                seeds.global ? 1 : 0,
                seeds.global.value_or(0),
                seeds.eager.words_used(),
                seeds.nodes.count()};
  words.insert(words.end(), seeds.nodes.sites().begin(), seeds.nodes.sites().end());
  return words;
}

void restore_seeds(const Ints& words) {
  enum Word : uint8_t { kOrigin, kDraws, kReaders, kHasGlobal, kGlobal, kEager, kNodes, kSites };
  if (words.size() < kSites || words[kEager] < 0)
    fail(ErrorCode::data_loss, "the saved state of the random seeds is damaged");
  ProcessSeeds& seeds = process_seeds();
  const std::lock_guard lock(seeds.mutex);
  seeds.origin = words[kOrigin];
  seeds.draws = words[kDraws];
  seeds.readers = words[kReaders];
  seeds.global = words[kHasGlobal] != 0 ? std::optional(words[kGlobal]) : std::nullopt;
  seeds.eager = EagerSeeds(words[kGlobal], words[kEager]);
  seeds.nodes = NodeNumbers(words[kNodes], Ints(words.begin() + kSites, words.end()));
}

}  // namespace rillet
