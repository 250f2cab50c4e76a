#include "runtime/random_streams.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <map>

#include "core/fingerprints.h"
#include "core/mutex.h"
#include "runtime/random_seeds.h"

namespace rillet {
namespace {

/// The counter's low and high half, and the key.
using GeneratorState = std::array<uint64_t, 3>;

struct SeededStream {
  std::weak_ptr<VariableState> generator;
  /// Of the node's op, name, seeds and declared type.
  uint64_t identity;
  GeneratorState initial;
  /// Set for an eager op, which a new global seed retires.
  std::optional<int64_t> epoch;

  std::atomic<int64_t> restores_seen = 0;
  // By `stream_clock`. They are 0 until it draws.
  std::atomic<int64_t> first_draw = 0;
  std::atomic<int64_t> last_draw = 0;
  std::atomic<int64_t> last_blocks = 0;
};

struct SavedStream {
  uint64_t identity;
  uint64_t last_blocks;
  GeneratorState state;
};
constexpr size_t kWordsOfStream = 5;

GeneratorState state_in(const Array& array) {
  const std::span<const uint64_t> words = array.data<uint64_t>();
  return {words[0], words[1], words[2]};
}

class SeededStreams {
 public:
  static SeededStreams& instance() {
    // Never destroyed, because compiled plans refer to it.
    static auto* const streams = new SeededStreams;
    return *streams;
  }

  std::shared_ptr<SeededStream> find(const Node& node,
                                     const std::shared_ptr<VariableState>& generator) {
    const std::lock_guard lock(mutex_);
    if (streams_.size() >= prune_at_) {
      std::erase_if(streams_, [](const auto& entry) { return entry.second->generator.expired(); });
      prune_at_ = 2 * streams_.size() + 64;
    }
    std::shared_ptr<SeededStream>& stream = streams_[generator.get()];
    if (stream == nullptr || stream->generator.expired()) {
      const uint64_t seed = node.attr("seed").as_int();
      const uint64_t seed2 = node.attr("seed2").as_int();
      const Attr* epoch = node.attrs.find(kSeedEpochAttr);
      const std::string identity =
          fmt::format("{} {} {} {} {}", node.op, node.name, seed, seed2, node.outputs.at(0).type);
      stream = std::make_shared<SeededStream>(
          generator, fingerprint(identity), GeneratorState{0, seed2, seed},
          epoch != nullptr ? std::optional(epoch->as_int()) : std::nullopt);
    }
    return stream;
  }

  /// Where `stream` draws now, given its generator's `state`.
  GeneratorState start(SeededStream& stream, GeneratorState state, int64_t blocks) {
    if (stream.restores_seen != restores_) state = claim(stream, state, blocks);
    stream.last_draw = ++clock_;
    if (stream.first_draw == 0) stream.first_draw = stream.last_draw.load();
    stream.last_blocks = blocks;
    return state;
  }

  int64_t clock() const { return clock_; }

  std::vector<SavedStream> save(int64_t run_start) {
    std::unique_lock lock(mutex_);
    std::vector<std::pair<std::pair<bool, int64_t>, std::shared_ptr<SeededStream>>> ranked;
    for (const auto& [address, stream] : streams_) {
      if (!is_in_use(*stream)) continue;
      const bool is_idle = stream->last_draw <= run_start;
      ranked.push_back({{is_idle, is_idle ? -stream->last_draw : +stream->first_draw}, stream});
    }
    const std::vector<SavedStream> unclaimed = restored_.value_or(std::vector<SavedStream>());
    lock.unlock();  // A run takes it while it holds its generator's.

    std::sort(ranked.begin(), ranked.end());
    std::vector<SavedStream> saved;
    for (const auto& [rank, stream] : ranked) {
      const std::shared_ptr<VariableState> generator = stream->generator.lock();
      if (generator == nullptr) continue;
      saved.push_back({stream->identity, static_cast<uint64_t>(stream->last_blocks.load()),
                       state_in(generator->read())});
    }
    saved.insert(saved.end(), unclaimed.begin(), unclaimed.end());
    return saved;
  }

  void restore(std::optional<std::vector<SavedStream>> saved) {
    const std::lock_guard lock(mutex_);
    if (saved) ++restores_;
    restored_ = std::move(saved);
  }

 private:
  bool is_in_use(const SeededStream& stream) const {
    const bool awaits_position = restored_ && stream.restores_seen != restores_;
    return stream.last_draw > 0 && !awaits_position &&
           stream.epoch.value_or(seed_epoch()) == seed_epoch();
  }

  /// Equal nodes of several functions are told apart by how much they draw, and then by order.
  GeneratorState claim(SeededStream& stream, const GeneratorState& state, uint64_t blocks) {
    const std::lock_guard lock(mutex_);
    stream.restores_seen = restores_.load();
    if (!restored_) return state;
    auto best = restored_->end();
    for (auto saved = restored_->begin(); saved != restored_->end(); ++saved) {
      if (saved->identity != stream.identity) continue;
      if (best == restored_->end() || (saved->last_blocks == blocks && best->last_blocks != blocks))
        best = saved;
    }
    if (best == restored_->end()) return stream.initial;
    const GeneratorState claimed = best->state;
    restored_->erase(best);
    return claimed;
  }

  std::atomic<int64_t> clock_ = 0;
  std::atomic<int64_t> restores_ = 0;
  Mutex mutex_;
  std::map<const VariableState*, std::shared_ptr<SeededStream>> streams_;
  size_t prune_at_ = 0;
  std::optional<std::vector<SavedStream>> restored_;
};

GeneratorState moved_on(GeneratorState state, uint64_t blocks) {
  state[0] += blocks;
  if (state[0] < blocks) ++state[1];
  return state;
}

}  // namespace

ir::HostCall take_from_stream(const Node& node, const std::shared_ptr<VariableState>& generator,
                              int64_t blocks) {
  const bool is_seeded = node.attr("seed").as_int() != 0 || node.attr("seed2").as_int() != 0;
  const std::shared_ptr<SeededStream> stream =
      is_seeded ? SeededStreams::instance().find(node, generator) : nullptr;
  auto take = [stream, blocks](std::span<const Array> operands, std::span<Array> results) {
    GeneratorState start = state_in(operands[0]);
    GeneratorState next = start;
    if (blocks == 0) {
      // The node asks for the same draws in every run.
    } else if (stream == nullptr) {
      start = {0, fresh_bits(), fresh_bits()};
    } else if (is_in_element()) {
      start = {0, element_bits(stream->initial[1]), element_bits(stream->initial[2])};
    } else {
      start = SeededStreams::instance().start(*stream, start, blocks);
      next = moved_on(start, blocks);
    }
    std::ranges::copy(start, results[0].mutable_data<uint64_t>().begin());
    std::ranges::copy(next, results[1].mutable_data<uint64_t>().begin());
  };
  const Type type = generator->declared();
  return {.name = "random stream",
          .function = std::move(take),
          .results = {type, type},
          .has_effect = true,
          .may_allocate = false};
}

int64_t stream_clock() { return SeededStreams::instance().clock(); }

Ints save_streams(int64_t run_start) {
  Ints words;
  for (const auto& [identity, blocks, state] : SeededStreams::instance().save(run_start)) {
    for (const uint64_t word : {identity, blocks, state[0], state[1], state[2]})
      words.push_back(static_cast<int64_t>(word));
  }
  return words;
}

void restore_streams(const Ints& words) {
  const std::vector<uint64_t> bits(words.begin(), words.end());
  std::vector<SavedStream> saved;
  for (size_t i = 0; i + kWordsOfStream <= bits.size(); i += kWordsOfStream)
    saved.push_back({bits[i], bits[i + 1], {bits[i + 2], bits[i + 3], bits[i + 4]}});
  SeededStreams::instance().restore(std::move(saved));
}

void forget_restored_streams() { SeededStreams::instance().restore(std::nullopt); }

}  // namespace rillet
