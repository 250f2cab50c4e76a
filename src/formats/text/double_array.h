// A trie of bytes in the layout of Darts-clone, as tokenizers' models store it.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "core/check.h"

namespace rillet::formats {

/// Each step is checked, since the units come from a file.
class DoubleArray {
 public:
  using Node = uint32_t;
  static constexpr Node kRoot = 0;

  explicit DoubleArray(std::span<const uint32_t> units) : units_(units) {}

  std::optional<Node> child(Node node, char letter) const {
    const auto label = static_cast<uint8_t>(letter);
    const Node next = children_of(node) ^ label;
    return (unit(next) & (kIsValue | 0xFFU)) == label ? std::optional(next) : std::nullopt;
  }

  /// That of the key which ends at a node.
  std::optional<uint32_t> value(Node node) const {
    if ((unit(node) & kHasValue) == 0) return std::nullopt;
    return unit(children_of(node)) & ~kIsValue;
  }

  std::optional<uint32_t> find(std::string_view key) const {
    std::optional<Node> node = kRoot;
    for (size_t i = 0; node && i < key.size(); ++i) node = child(*node, key[i]);
    return node ? value(*node) : std::nullopt;
  }

  /// Throws unless no walk can leave the units, and all values are below the limit.
  void check(uint32_t value_limit) const {
    unit(children_of(kRoot) | 0xFFU);
    for (Node node = 0; node < units_.size(); ++node) {
      if ((units_[node] & kIsValue) != 0) continue;
      unit(children_of(node) | 0xFFU);
      require(value(node).value_or(0) < value_limit, "a trie holds a value that is too large");
    }
  }

 private:
  static constexpr uint32_t kIsValue = 1U << 31U;
  static constexpr uint32_t kHasValue = 1U << 8U;
  static constexpr uint32_t kIsFar = 1U << 9U;

  uint32_t unit(Node node) const {
    require(node < units_.size(), "a trie is damaged");
    return units_[node];
  }
  Node children_of(Node node) const {
    const uint32_t bits = unit(node);
    return node ^ (bits >> 10U << ((bits & kIsFar) != 0 ? 8U : 0U));
  }

  std::span<const uint32_t> units_;
};

}  // namespace rillet::formats
