#include "models/mutable_tables.h"

#include "graph/handles.h"
#include "graph/op_def.h"
#include "runtime/session_impl.h"

namespace rillet {

MutableTables mutable_tables_of(const Model& model) {
  MutableTables tables;
  for (const Node& node : model.graph().impl().nodes) {
    if (node.def == nullptr) continue;
    if (node.def->resource && node.op.starts_with("Mutable")) {
      const Handle named = model.session().impl().resources->named_by(node);
      if (auto table = std::dynamic_pointer_cast<ops::LookupTable>(named))
        tables[node.name] = std::move(table);
    } else if (node.is(OpKind::constant) && !node.outputs.empty() &&
               node.outputs[0].constant.defined()) {
      // A model that was made from another has handles to that one's.
      auto table = std::dynamic_pointer_cast<ops::LookupTable>(table_in(node.outputs[0].constant));
      if (table != nullptr && table->is_mutable()) tables.emplace(table->definition().name, table);
    }
  }
  return tables;
}

}  // namespace rillet
