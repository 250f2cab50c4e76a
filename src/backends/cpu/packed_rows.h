// Packed weights whose rows stay apart, such as an embedding that is a last layer's weight too.
#pragma once

#include "backends/cpu/matrices.h"
#include "backends/cpu/routine.h"

namespace rillet::cpu {

/// A routine that lays a right operand out in panels.
class PanelPacker : public Routine {
 public:
  /// The operand, where it is a table whose rows are the lines. Otherwise `row_bytes` is 0.
  struct Table {
    int64_t rows = 0;
    int64_t row_bytes = 0;
    int64_t panel_rows = 0;
  };

  virtual Table table() const = 0;
  /// Only for a table.
  virtual void unpack_row(const std::byte* packed, int64_t row, std::byte* to) const = 0;

  bool can_consume() const final;
  void consume(void* operand, void* result, ThreadPool& pool) const final;

 protected:
  virtual void pack_panel(const std::byte* operand, std::byte* packed, int64_t panel) const = 0;
};

/// The length of a row, if `x` is one matrix whose lines are the rows of its base. Otherwise 0.
int64_t row_length(const Matrices& x);

/// Has each gather of a few rows read the packed copy of its table, if the module makes one.
ir::Module gather_from_packed(ir::Module module);

}  // namespace rillet::cpu
