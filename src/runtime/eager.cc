#include "runtime/eager.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "core/hash.h"
#include "core/mutex.h"
#include "graph/handles.h"
#include "runtime/build_state.h"
#include "runtime/devices.h"
#include "runtime/executable.h"
#include "runtime/replay.h"

namespace rillet {
namespace {

struct CachedOp {
  CachedOp(const OpDef& def, std::span<const Tensor> inputs, const Attrs& attrs,
           const std::shared_ptr<ResourceStore>& resources, const compiler::Device& device)
      : def(&def),
        attrs(attrs),
        device(&device),
        executable(single_op(def.name, inputs, attrs, ""), resources, device) {
    for (const Tensor& input : inputs) dtypes.push_back(input.dtype());
  }

  bool matches(const OpDef& other, std::span<const Tensor> inputs, const Attrs& other_attrs,
               const compiler::Device& other_device) const {
    return def == &other && device == &other_device && attrs == other_attrs &&
           std::equal(dtypes.begin(), dtypes.end(), inputs.begin(), inputs.end(),
                      [](DType dtype, const Tensor& input) { return dtype == input.dtype(); });
  }

  const OpDef* def;
  Attrs attrs;
  const compiler::Device* device;
  std::vector<DType> dtypes;
  Executable executable;
};

}  // namespace

class EagerCache {
 public:
  std::shared_ptr<const CachedOp> find(const OpDef& def, std::span<const Tensor> inputs,
                                       const Attrs& attrs) {
    const compiler::Device& device = chosen_device(build_state().choice, default_device());
    Hasher hasher;
    hasher.add(std::hash<const OpDef*>()(&def));
    for (const Tensor& input : inputs) hasher.add(static_cast<uint64_t>(input.dtype()));
    for (const auto& [name, attr] : attrs) hasher.add(attr.hash());

    const std::lock_guard lock(mutex_);
    for (auto [it, end] = entries_.equal_range(hasher.value()); it != end; ++it) {
      if (it->second->matches(def, inputs, attrs, device)) return it->second;
    }
    if (entries_.size() >= kCapacity) entries_.clear();
    return entries_
        .emplace(hasher.value(),
                 std::make_shared<const CachedOp>(def, inputs, attrs, resources_, device))
        ->second;
  }

 private:
  static constexpr size_t kCapacity = 4096;

  Mutex mutex_;
  std::unordered_multimap<uint64_t, std::shared_ptr<const CachedOp>> entries_;
  std::shared_ptr<ResourceStore> resources_ = std::make_shared<ResourceStore>();
};

namespace {

thread_local EagerCache* scoped_cache = nullptr;

Tensor to_tensor_unless_dead(Array value) {
  return value.defined() ? to_tensor(std::move(value)) : Tensor();
}

// An eager call has no node name to tell its resource by, so without a shared name it is a new one.
bool makes_own_resource(const OpDef& def, const Attrs& attrs) {
  if (!def.resource || !def.inputs.empty()) return false;
  const Attr* shared = attrs.find("shared_name");
  return shared == nullptr || shared->as_string().empty();
}

}  // namespace

std::shared_ptr<EagerCache> make_eager_cache() { return std::make_shared<EagerCache>(); }

EagerCacheScope::EagerCacheScope(EagerCache& cache) : outer_(std::exchange(scoped_cache, &cache)) {}
EagerCacheScope::~EagerCacheScope() { scoped_cache = outer_; }

Tensor run_eagerly(const OpDef& def, std::span<const Tensor> inputs, const Attrs& attrs,
                   std::vector<Tensor>* outputs) {
  if (makes_own_resource(def, attrs)) {
    const Node node{.op = def.name, .attrs = attrs, .def = &def};
    Tensor handle = to_tensor(Array::holding(DType::resource, def.resource(node)));
    if (outputs != nullptr) outputs->push_back(handle);
    return handle;
  }
  static auto* const process_cache = new EagerCache;
  EagerCache* const cache = scoped_cache != nullptr ? scoped_cache : process_cache;
  Frame frame;
  for (Slot slot = 0; slot < std::ssize(inputs); ++slot) frame.set(slot, to_argument(inputs[slot]));
  std::shared_ptr<const CachedOp> entry;
  try {
    entry = cache->find(def, inputs, attrs);
    entry->executable.run(frame);
  } catch (const Error& error) {
    const std::source_location where = build_state().call_site;
    if (where.line() == 0) throw;
    fail(error.code(), "{}\n  called at {}:{}", error.what(), where.file_name(), where.line());
  }
  const Executable& executable = entry->executable;
  if (outputs == nullptr) {
    return executable.num_results() == 0 ? Tensor()
                                         : to_tensor_unless_dead(executable.result(frame, 0));
  }
  for (int i = 0; i < executable.num_results(); ++i) {
    outputs->push_back(to_tensor_unless_dead(executable.result(frame, i)));
  }
  return outputs->empty() ? Tensor() : outputs->front();
}

}  // namespace rillet
