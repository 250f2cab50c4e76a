// Which fields of a file make which input of a model.
#pragma once

#include "rillet/model.h"
#include "tuning/example_file.h"

namespace rillet::tuning {

/// For each input's key, the names of its fields.
using Columns = std::map<std::string, std::vector<std::string>>;

/// `given` must hold. `saved` does where the file has those columns. Other inputs take the field of
/// their own name, or else those that are left, if they fit in only one way.
Columns choose_columns(const ExampleFile& file, const Signature& signature,
                       const std::string& label, const Columns& given, const Columns& saved);

/// Throws `not_found`, with the names that there are and `advice`.
[[noreturn]] void fail_for_missing_field(const ExampleFile& file, const std::string& name,
                                         std::string_view advice);

}  // namespace rillet::tuning
