#include "models/object_tree.h"

#include "formats/tensorflow/proto/saved_model.pb.h"

namespace rillet::formats {

ObjectTree::ObjectTree(const proto::SavedObjectGraph& objects) {
  for (int parent = 0; parent < objects.nodes_size(); ++parent) {
    for (const auto& child : objects.nodes(parent).children()) {
      if (child.node_id() < 0 || child.node_id() >= objects.nodes_size()) continue;
      children_[{parent, child.local_name()}] = child.node_id();
    }
  }
}

std::optional<int> ObjectTree::child(int parent, std::string_view name) const {
  const auto found = children_.find({parent, name});
  return found == children_.end() ? std::nullopt : std::optional(found->second);
}

std::vector<int> ObjectTree::children(int parent) const {
  std::vector<int> ids;
  for (auto entry = children_.lower_bound({parent, ""});
       entry != children_.end() && entry->first.first == parent; ++entry) {
    ids.push_back(entry->second);
  }
  return ids;
}

std::optional<int> ObjectTree::owner_of_key(std::string_view key) const {
  const size_t end = key.find("/.ATTRIBUTES/");
  if (end == std::string_view::npos) return std::nullopt;
  std::optional<int> id = 0;
  std::string name;
  for (size_t i = 0; id && i <= end; ++i) {
    if (key[i] == '/') {
      id = child(*id, std::exchange(name, {}));
    } else if (key[i] == '.') {  // Within a name, ".S" stands for a slash and ".." for a dot.
      name += key[++i] == 'S' ? '/' : '.';
    } else {
      name += key[i];
    }
  }
  return id;
}

}  // namespace rillet::formats
