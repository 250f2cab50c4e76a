// Following attributes from one object of a SavedModel to another.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace rillet::proto {
class SavedObjectGraph;
}

namespace rillet::formats {

/// Objects go by their places in the object graph. The saved object itself is 0.
class ObjectTree {
 public:
  explicit ObjectTree(const proto::SavedObjectGraph& objects);

  std::optional<int> child(int parent, std::string_view name) const;
  std::vector<int> children(int parent) const;
  /// The object that a key such as "layer/kernel/.ATTRIBUTES/VARIABLE_VALUE" belongs to.
  std::optional<int> owner_of_key(std::string_view key) const;

 private:
  std::map<std::pair<int, std::string_view>, int> children_;
};

}  // namespace rillet::formats
