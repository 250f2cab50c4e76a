#include "ops/random/random_draws.h"

#include <Random123/philox.h>

namespace rillet::ops {

using Philox = r123::Philox4x32;

RandomDraws::RandomDraws(std::span<const Array> stream, uint64_t skipped_blocks)
    : next_block_(skipped_blocks) {
  std::copy_n(stream[0].data<uint32_t>().begin(), key_.size(), key_.begin());
  std::copy_n(stream[1].data<uint32_t>().begin(), start_.size(), start_.begin());
}

uint32_t RandomDraws::word() {
  if (used_ == block_.size()) {
    auto counter = std::bit_cast<Philox::ctr_type>(start_);
    block_ = std::bit_cast<decltype(block_)>(
        Philox()(counter.incr(next_block_++), std::bit_cast<Philox::key_type>(key_)));
    used_ = 0;
  }
  return block_[used_++];
}

}  // namespace rillet::ops
