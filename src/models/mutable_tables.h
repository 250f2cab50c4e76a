// The tables that a model's calls may change.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "ops/state/lookup_table.h"
#include "rillet/model.h"

namespace rillet {

/// By the names of their nodes.
using MutableTables = std::map<std::string, std::shared_ptr<ops::LookupTable>>;
MutableTables mutable_tables_of(const Model& model);

}  // namespace rillet
