#include "formats/data/example.h"

#include <algorithm>

#include "formats/tensorflow/proto/example.pb.h"
#include "formats/tensorflow/protobuf.h"

namespace rillet::formats {
namespace {

template <class List>
Array to_vector(const List& list) {
  using T = typename List::value_type;
  Array values(dtype_of<T>, {list.size()});
  std::copy(list.begin(), list.end(), values.mutable_data<T>().begin());
  return values;
}

Array values_of(const proto::Feature& feature) {
  if (feature.has_float_list()) return to_vector(feature.float_list().value());
  if (feature.has_int64_list()) return to_vector(feature.int64_list().value());
  return feature.has_bytes_list() ? to_vector(feature.bytes_list().value()) : Array();
}

}  // namespace

Example::Example(std::string_view serialized) : message_(std::make_shared<proto::Example>()) {
  parse(serialized, "an example", *message_);
  for (int i = 0; i < message_->features().feature_size(); ++i) {
    features_[message_->features().feature(i).key()] = i;
  }
  for (int i = 0; i < message_->feature_lists().feature_list_size(); ++i) {
    feature_lists_[message_->feature_lists().feature_list(i).key()] = i;
  }
}

std::vector<std::string> Example::keys() const {
  std::vector<std::string> keys;
  for (const auto& entry : message_->features().feature()) keys.push_back(entry.key());
  return keys;
}

Array Example::feature(std::string_view key) const {
  const auto found = features_.find(key);
  if (found == features_.end()) return {};
  return values_of(message_->features().feature(found->second).value());
}

std::optional<std::vector<Array>> Example::feature_list(std::string_view key) const {
  const auto found = feature_lists_.find(key);
  if (found == feature_lists_.end()) return std::nullopt;
  const auto& steps = message_->feature_lists().feature_list(found->second).value().feature();
  std::vector<Array> values(steps.size());
  std::transform(steps.begin(), steps.end(), values.begin(), values_of);
  return values;
}

}  // namespace rillet::formats
