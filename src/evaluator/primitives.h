// One function for each primitive. See ir/module.h for what they compute. Each fills `result`,
// which is allocated and not empty.
#pragma once

#include <span>
#include <utility>

#include "ir/module.h"
#include "rillet/detail/index_walks.h"

namespace rillet::reference {

// elementwise.cc
void elementwise(ir::ScalarOp op, std::span<const Array> operands, Array& result);
void iota(int64_t axis, Array& result);
void random_bits(const Array& key, const Array& counter, Array& result);

// layout.cc
void broadcast(const Array& x, Array& result);
void transpose(const Array& x, const Ints& permutation, Array& result);
void slice(const Array& x, const ir::Slice& slice, Array& result);
void pad(const Array& x, const Array& filler, const ir::Padding& padding, Array& result);
void concat(std::span<const Array> parts, int64_t axis, Array& result);
void select(const Array& condition, const Array& if_true, const Array& if_false, Array& result);
void gather(const Array& x, const Array& indices, Array& result);
void scatter_overwrite(const Array& x, const Array& indices, const Array& updates, Array& result);

// reductions.cc
void scatter(ir::ScalarOp combiner, const Array& x, const Array& indices, const Array& updates,
             Array& result);
void reduce(ir::ScalarOp combiner, const Array& x, Array& result);
void arg_reduce(const Array& x, const ir::Reduction& reduction, Array& result);
void scan(const Array& x, const ir::Scan& scan, Array& result);
void reduce_window(const Array& x, const ir::Pooling& pooling, Array& result);
void select_and_scatter(const Array& x, const Array& source, const ir::Pooling& pooling,
                        Array& result);
void argsort(const Array& x, ir::Sort sort, Array& result);

// control_flow.cc
void dynamic_update(const Array& x, const Array& update, const Array& start, Array& result);
/// These two fill all of `results`, which may be empty.
void while_loop(const ir::While& loop, std::span<const Array> operands, std::span<Array> results);
void case_of(const ir::Case& choice, std::span<const Array> operands, std::span<Array> results);

// contractions.cc
void dot(const Array& a, const Array& b, ir::Dot layout, Array& result);
/// For a convolution and for both of its gradients.
void convolve(ir::Opcode opcode, const Array& a, const Array& b, const ir::Convolution& geometry,
              Array& result);

// loops.cc
/// The range of i in [0, count) for which `origin + i * step` lies in [0, length).
std::pair<int64_t, int64_t> steps_inside(int64_t origin, int64_t step, int64_t count,
                                         int64_t length);
detail::Windows windows_between(Shape input, Shape output, const ir::Window& window);

}  // namespace rillet::reference
