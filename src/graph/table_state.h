// A lookup table as a save sees it.
#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "core/array.h"
#include "rillet/attr.h"

namespace rillet {

class TableState : public HostObject {
 public:
  /// The node that makes an empty table of the same kind.
  struct Definition {
    std::string name;
    std::string op;
    Attrs attrs;
    /// For a dense table, the keys that mark its empty and its deleted buckets.
    std::vector<Array> inputs = {};
  };

  virtual const Definition& definition() const = 0;
  virtual const Type& key_type() const = 0;
  virtual const Type& value_type() const = 0;
  virtual bool is_mutable() const = 0;
  virtual bool is_initialized() const = 0;
  virtual int64_t size() const = 0;
  /// All keys and all values, as rows.
  virtual std::pair<Array, Array> contents() const = 0;
  /// The same as a checkpoint holds them, which for a dense table is bucket by bucket.
  virtual std::pair<Array, Array> exported() const = 0;
};

/// The table that `value` is a handle to, or null.
inline std::shared_ptr<TableState> table_in(const Array& value) {
  if (value.dtype() != DType::resource || value.size() != 1) return nullptr;
  return std::dynamic_pointer_cast<TableState>(value.item<Handle>());
}

}  // namespace rillet
