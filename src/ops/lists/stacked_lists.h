// The lowerings of all ops on lists and tensor arrays. A list whose items have one type is a tensor
// with a row for each, so a read is a gather and a write is a scatter. The rest is left to the host
// kernels, which also explain every fault but an index out of range.
#pragma once

#include "ops/support/common.h"

namespace rillet::ops {

/// Which of an op's inputs are the list, the indices and the values.
struct ListAccess {
  int list = 0;
  /// -1 for all items.
  int indices = -1;
  int values = 2;
  /// The rank that the indices must have, or -1.
  int rank = -1;
  /// Unchecked, an index out of range reads zeros, or is dropped.
  bool is_checked = true;
};

LoweringRule lower_read(ListAccess access);
/// Without values, it writes zeros. An op that `grows` the list adds the items that it lacks.
void lower_write(Lowering& op, ListAccess access, bool grows,
                 ir::ScalarOp combiner = ir::ScalarOp::select);
LoweringRule lower_list_length(int list);
void lower_push_back(Lowering& op);
void lower_pop_back(Lowering& op);
void lower_list_sum(Lowering& op);
void lower_element_shape(Lowering& op);
void lower_list_from_tensor(Lowering& op);
void lower_zero_list(Lowering& op);
/// The flow stands for the array, and the handle for nothing.
void lower_new_tensor_array(Lowering& op);

}  // namespace rillet::ops
