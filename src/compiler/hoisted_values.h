// What a program keeps of its hoisted work between runs.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "core/array.h"
#include "core/mutex.h"

namespace rillet::compiler {

/// Says that a variable no longer has the value with this stamp. Programs let go of what they
/// computed from it, since one for a rare shape would otherwise keep that for good.
void retire_stamp(uint64_t stamp);

/// Must be owned by a `shared_ptr`.
class HoistedValues : public std::enable_shared_from_this<HoistedValues> {
 public:
  /// The results of one part, and of all.
  using Part = std::shared_ptr<const std::vector<Array>>;
  using Parts = std::vector<Part>;
  /// Gets a part's place, and whether the program has never run.
  using Compute = std::function<Part(size_t part, bool is_first)>;

  explicit HoistedValues(size_t parts) : latest_(parts) {}
  HoistedValues(const HoistedValues&) = delete;
  HoistedValues& operator=(const HoistedValues&) = delete;
  ~HoistedValues();

  /// Says, ahead of any run, that the part at this place reads this parameter.
  void add_source(size_t part, int parameter) { sources_.push_back({part, parameter}); }

  /// Computes the parts whose parameters have other stamps than in the last call.
  std::shared_ptr<const Parts> current(std::span<const Array* const> parameters,
                                       const Compute& compute);

 private:
  friend void retire_stamp(uint64_t stamp);

  struct Source {
    size_t part;
    int parameter;
    uint64_t stamp = 0;
  };

  /// Has the source follow another stamp, or with 0 none.
  void follow(size_t source, uint64_t stamp);
  void retire(size_t source, uint64_t stamp);

  Mutex mutex_;
  std::vector<Source> sources_;
  /// Null for a part whose source has been retired.
  Parts latest_;
  /// A copy that runs share. Null unless it is whole.
  std::shared_ptr<const Parts> whole_;
  bool has_run_ = false;
};

}  // namespace rillet::compiler
