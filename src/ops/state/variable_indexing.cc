// Reading and writing parts of a variable.
#include "ops/array/gathering.h"
#include "ops/array/strided_slice.h"
#include "ops/lists/items.h"
#include "ops/state/variables.h"
#include "rillet/array.h"

namespace rillet::ops {
namespace {

using ir::ScalarOp;
using ir::Value;

Tensor shape_of_variable(const Tensor& handle, DType dtype) {
  const std::optional<Type> held = info_of(handle).held;
  if (held && held->shape.is_fully_known())
    return to_tensor(Array::from_ints(dtype, held->shape.to_vector()));
  return call("VariableShape", {handle}, {{"out_type", dtype}});
}

void register_gathers(OpRegistry& ops) {
  const char* const signature =
      "resource: resource, indices: Tindices -> output: dtype where Tindices: index";
  ops.add(
      {.name = "ResourceGather",
       .doc = "Rows of a variable.",
       .signature = signature,
       .attrs = {{"batch_dims", 0}},
       .shape =
           [](Inference& op) {
             const int64_t batch_dims = op.attr("batch_dims").as_int();
             op.set_shape(0, gather_shape(variable_shape(op), op.shape(1), batch_dims, batch_dims));
           },
       .lower =
           [](Lowering& op) {
             const int64_t batch_dims = op.attr("batch_dims").as_int();
             op.set_output(
                 0, checked_gather(op.read(op.variable(0)), op.input(1), batch_dims, batch_dims));
           },
       .gradient =
           [](Backprop& op) {
             const int64_t batch_dims = op.attr("batch_dims").as_int();
             op.set(0, gather_gradient(op.upstream(), shape_of_variable(op.input(0), DType::int64),
                                       op.input(1), Tensor::scalar(batch_dims), batch_dims));
           },
       .stateful = true,
       .only_reads = true});
  ops.add(
      {.name = "ResourceGatherNd",
       .doc = "The parts of a variable at positions.",
       .signature = signature,
       .shape =
           [](Inference& op) { op.set_shape(0, gather_nd_shape(variable_shape(op), op.shape(1))); },
       .lower =
           [](Lowering& op) {
             op.set_output(0, checked_gather_nd(op, op.read(op.variable(0)), op.input(1)));
           },
       .gradient =
           [](Backprop& op) {
             const Tensor& indices = op.input(1);
             op.set(0, scatter_nd(indices, op.upstream(),
                                  shape_of_variable(op.input(0), indices.dtype())));
           },
       .stateful = true,
       .only_reads = true});
}

// What an update of a resource variable calls its handle, and the attribute for its dtype.
struct HandleNames {
  const char* handle = "ref";
  const char* dtype = "T";
};

// Registers an update of a reference variable, and its "Resource" twin. The signature of `def` is
// what follows the variable, with `{0}` for the dtype and `{1}` for the outputs.
void add_update(OpRegistry& ops, OpDef def, HandleNames names, const ShapeRule& check,
                const std::function<Value(Lowering&, Value)>& updated) {
  const std::string operands = def.signature;
  def.signature = "ref: &T, " + fmt::format(fmt::runtime(operands), "T", " output_ref: &T");
  def.shape = [check](Inference& op) {
    check(op);
    if (op.num_outputs() > 0) same_shape(op);
  };
  def.lower = [updated](Lowering& op) {
    update_variable(op, [&](Value x) { return updated(op, x); });
  };
  def.gradient = no_gradient;
  def.stateful = true;
  ops.add(def);
  def.name = "Resource" + def.name;
  def.signature = fmt::format("{}: resource, {}", names.handle,
                              fmt::format(fmt::runtime(operands), names.dtype, ""));
  ops.add(def);
}

void check_row_updates(Inference& op) {
  const Shape shape = variable_shape(op);
  require(shape.rank() != 0, "the variable must have rows, but is a scalar");
  const Shape expected = op.shape(1).concat(shape.slice(1, shape.rank()));
  require(op.shape(2).rank() == 0 || expected.is_compatible_with(op.shape(2)),
          "updates must be a scalar or have the shape {}, got {}", expected, op.type(2));
}

// Division has no combiner, and its order matters for integers, so it goes row by row.
void divide_rows(std::span<const Array> operands, std::span<Array> results) {
  const Array& x = operands[0];
  copy_elements(x, 0, results[0], 0, x.size());
  const Ints rows = operands[1].to_ints();
  const int64_t width = x.shape().slice(1, x.rank()).num_elements();
  for (int64_t i = 0; i < std::ssize(rows); ++i) {
    if (rows[i] < 0 || rows[i] >= x.shape()[0]) continue;  // As `scatter` does.
    const Array quotient =
        combine_arrays(ScalarOp::divide, results[0].view(rows[i] * width, {width}),
                       operands[2].view(i * width, {width}));
    copy_elements(quotient, 0, results[0], rows[i] * width, width);
  }
}

Value scatter_rows(ScalarOp combiner, Value x, Value indices, Value updates) {
  check_indices(indices, x.dim(0));
  updates = broadcast_to(updates, indices.shape().concat(x.shape().slice(1, x.rank())));
  if (combiner == ScalarOp::subtract) return scatter(ScalarOp::add, x, indices, -updates);
  if (combiner != ScalarOp::divide) return scatter(combiner, x, indices, updates);
  return x.builder().host_call({"divide rows", divide_rows, {x.type()}}, {x, indices, updates})[0];
}

void add_scatters(OpRegistry& ops, const std::string& suffix, const char* verb, ScalarOp combiner) {
  std::string operands = "indices: Tindices, updates: {0} ->{1} where Tindices: index";
  if (combiner != ScalarOp::select) operands += ", {0}: number";
  add_update(ops,
             {.name = "Scatter" + suffix,
              .doc = fmt::format("{} rows of a variable.", verb),
              .signature = operands},
             {"resource", "dtype"}, check_row_updates, [combiner](Lowering& op, Value x) {
               return scatter_rows(combiner, x, op.input(1), op.input(2));
             });
  if (combiner == ScalarOp::multiply || combiner == ScalarOp::divide) return;
  add_update(
      ops,
      {.name = "ScatterNd" + suffix,
       .doc = fmt::format("{} the parts of a variable at positions.", verb),
       .signature = operands,
       .attrs = {{"bad_indices_policy", ""}}},
      {},
      [](Inference& op) { check_scatter_nd_shapes(variable_shape(op), op.shape(1), op.shape(2)); },
      [combiner](Lowering& op, Value x) {
        return checked_scatter_nd(op, combiner, x, op.input(1), op.input(2));
      });
}

void register_variable_indexing_ops(OpRegistry& ops) {
  register_gathers(ops);
  add_scatters(ops, "Update", "Replaces", ScalarOp::select);
  add_scatters(ops, "Add", "Adds to", ScalarOp::add);
  add_scatters(ops, "Sub", "Subtracts from", ScalarOp::subtract);
  add_scatters(ops, "Mul", "Multiplies", ScalarOp::multiply);
  add_scatters(ops, "Div", "Divides", ScalarOp::divide);
  add_scatters(ops, "Min", "Lowers", ScalarOp::minimum);
  add_scatters(ops, "Max", "Raises", ScalarOp::maximum);
  add_update(
      ops,
      {.name = "StridedSliceAssign",
       .doc = "Replaces a slice of a variable.",
       .signature = "begin: Index, end: Index, strides: Index, value: {0} ->{1} where Index: index",
       .attrs = strided_slice_attrs()},
      {}, [](Inference& op) { check_strided_slice_update(op, variable_shape(op), 1); },
      [](Lowering& op, Value x) { return update_strided_slice(op, x, 1); });
}

}  // namespace

extern const OpFamily kVariableIndexingFamily = {"Variables", register_variable_indexing_ops};

}  // namespace rillet::ops
