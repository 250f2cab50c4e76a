// Ops on queues and readers come in two versions, which differ only in the type of the handle.
#pragma once

#include <string>

#include "graph/op_def.h"

namespace rillet::ops {

/// Registers `def` as NAME with handles that are string references, and as NAMEV2 with resources.
/// In its signature, `{0}` stands for the type of a handle. Only NAMEV2 has `newer_attrs`.
inline void add_both_versions(OpRegistry& ops, OpDef def, const Attrs& newer_attrs = {}) {
  def.stateful = true;
  OpDef old = def;
  old.doc = def.name + "V2, with a reference as the handle.";
  old.signature = fmt::format(fmt::runtime(def.signature), "&string");
  ops.add(std::move(old));
  def.name += "V2";
  for (const auto& [name, value] : newer_attrs) def.attrs.set(name, value);
  def.signature = fmt::format(fmt::runtime(def.signature), "resource");
  ops.add(std::move(def));
}

}  // namespace rillet::ops
