// Reading tf.Example and tf.SequenceExample records.
#pragma once

#include <memory>
#include <optional>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "core/array.h"

namespace rillet::proto {
class Example;
}

namespace rillet::formats {

/// A feature is a vector of float32, int64 or strings. One that is absent, or holds no list at all,
/// is an undefined array.
class Example {
 public:
  explicit Example(std::string_view serialized);

  /// Of those that `feature` gives, in the record's order.
  std::vector<std::string> keys() const;
  /// A feature of an Example, or of a SequenceExample's context.
  Array feature(std::string_view key) const;
  /// One feature for each step of a SequenceExample.
  std::optional<std::vector<Array>> feature_list(std::string_view key) const;

 private:
  std::shared_ptr<proto::Example> message_;
  // Places in the message's lists. Of equal keys the last counts.
  std::unordered_map<std::string_view, int> features_;
  std::unordered_map<std::string_view, int> feature_lists_;
};

}  // namespace rillet::formats
