#include "graph/op_def.h"

#include <algorithm>
#include <memory>
#include <unordered_map>

#include "core/mutex.h"
#include "graph/signature.h"
#include "rillet/operation.h"

namespace rillet {
namespace {

struct Table {
  SharedMutex mutex;
  std::unordered_map<std::string_view, std::unique_ptr<const OpDef>> ops;
};

// The table that this thread is filling with the built-in ops.
thread_local Table* filling = nullptr;

Table* make_table() {
  auto made = std::make_unique<Table>();
  filling = made.get();
  const std::unique_ptr<Table*, void (*)(Table**)> done(&filling,
                                                        [](Table** it) { *it = nullptr; });
  for (const OpFamily* family : builtin_op_families()) {
    OpRegistry registry(family->title);
    family->register_ops(registry);
  }
  return made.release();
}

Table& table() {
  if (filling != nullptr) return *filling;
  const DelayFork until_filled;
  static Table* const instance = make_table();  // Never destroyed: static graphs point into it.
  return *instance;
}

}  // namespace

void OpRegistry::add(OpDef def) {
  def.family = family_;
  try {
    parse_signature(def);
  } catch (const Error& error) {
    fail("the op {}: {}", def.name, error.what());
  }
  auto record = std::make_unique<const OpDef>(std::move(def));
  const std::string_view name = record->name;
  const std::lock_guard lock(table().mutex);
  if (table().ops.contains(name)) {
    fail(ErrorCode::already_exists, "the op {} is registered already", name);
  }
  table().ops.emplace(name, std::move(record));
}

void OpRegistry::alias(std::string name, std::string_view original) {
  OpDef def = get_op(original);
  def.name = std::move(name);
  add(std::move(def));
}

const OpDef* find_op(std::string_view name) {
  const std::shared_lock lock(table().mutex);
  const auto found = table().ops.find(name);
  return found == table().ops.end() ? nullptr : found->second.get();
}

const OpDef& get_op(std::string_view name) {
  const OpDef* def = find_op(name);
  if (def == nullptr) fail(ErrorCode::unimplemented, "Rillet has no op named '{}'", name);
  return *def;
}

OpKind kind_of_op(std::string_view name) {
  const OpDef* def = find_op(name);
  return def != nullptr ? def->kind : OpKind::computation;
}

std::vector<const OpDef*> all_ops() {
  std::vector<const OpDef*> defs;
  const std::shared_lock lock(table().mutex);
  for (const auto& [name, def] : table().ops) defs.push_back(def.get());
  std::sort(defs.begin(), defs.end(),
            [](const OpDef* a, const OpDef* b) { return a->name < b->name; });
  return defs;
}

std::vector<std::string> registered_ops() {
  std::vector<std::string> names;
  for (const OpDef* def : all_ops()) names.push_back(def->name);
  return names;
}

}  // namespace rillet
