// The attributes and types of an artifact, which operations refer to by number.
#pragma once

#include <span>

#include "formats/stablehlo/cursor.h"
#include "formats/stablehlo/program.h"

namespace rillet::stablehlo {

/// Decodes each entry when it is first asked for. Most are source locations, and never are.
class AttributeTable {
 public:
  AttributeTable(Cursor sizes, Cursor data, std::span<const std::string_view> strings,
                 std::span<const std::string_view> dialects);

  AttributeRef attribute(uint64_t index) { return attribute(index, 0); }
  TypeRef type(uint64_t index) { return type(index, 0); }

 private:
  template <class Ref>
  struct Entry {
    /// Empty if the entry is spelt out as text.
    std::string_view dialect;
    std::string_view bytes;
    Ref decoded = {};
  };

  AttributeRef attribute(uint64_t index, int depth);
  TypeRef type(uint64_t index, int depth);
  Attribute read_builtin_attribute(Cursor& bytes, int depth);
  Attribute read_attribute(Cursor& bytes, int depth);
  Dictionary read_dictionary(Cursor& bytes, int depth);
  ValueType read_type(Cursor& bytes, int depth);
  ValueType read_tensor_type(Cursor& bytes, int depth);
  ValueType read_tuple_type(Cursor& bytes, int depth);

  std::span<const std::string_view> strings_;
  std::vector<Entry<AttributeRef>> attributes_;
  std::vector<Entry<TypeRef>> types_;
};

}  // namespace rillet::stablehlo
