// Describing and running one eager call.
#include <list>

#include "eager.h"
#include "graph/handles.h"
#include "rillet/graph.h"

using namespace rillet;
using namespace rillet::capi;

struct TFE_Op {
  TFE_Context* context;
  /// Null for a function.
  const OpDef* def;
  NodeDef node = {};
  std::list<TFE_TensorHandle> inputs = {};
  /// The argument that the next input is for. Past the end once that is unclear.
  size_t next_argument = 0;
};

namespace {

AttrValue& attr(TFE_Op* op, const char* name) { return reset_attr(op->node, name); }

TFE_Op described_op(TFE_Context* context, const char* name) {
  require(context != nullptr, "the context is null");
  const bool is_function = find_op(name) == nullptr && TFE_ContextHasFunction(context, name) != 0;
  TFE_Op op{context, is_function ? nullptr : &op_named(name)};
  op.node.set_op(name);
  return op;
}

void add_inputs(TFE_Op& op, std::span<TFE_TensorHandle*> handles, bool is_list) {
  Types types;
  for (const TFE_TensorHandle* handle : handles) {
    require(handle != nullptr, "the tensor handle is null");
    types.push_back(op.inputs.emplace_back(handle->value(), handle->dtype).dtype);
  }
  if (op.def == nullptr || op.next_argument >= op.def->inputs.size()) return;
  const ArgDef& arg = op.def->inputs[op.next_argument++];
  if (is_list == (arg.is_type_list || !arg.count.empty())) {
    derive_attrs(op.node, arg, types);  // A run goes by the inputs if they contradict it.
  } else {
    op.next_argument = SIZE_MAX;
  }
}

Attrs attrs_of(const TFE_Op& op) {
  // What asks for a resource that shares nothing. In an eager call, no name does that.
  constexpr std::string_view kAnonymous = "cd2c89b7-88b7-44c8-ad83-06c2a9158347";
  Attrs attrs;
  for (const NodeDef::Attr& entry : op.node.attr()) {
    if (entry.value().s() != kAnonymous)
      attrs.set(entry.key(), op.context->functions.importer().attr(entry.value()));
  }
  return attrs;
}

Attrs call_attrs(const TFE_Op& op) {
  Functions& functions = op.context->functions;
  const auto* signature = functions.signature(op.node.op());
  if (signature == nullptr)
    fail(ErrorCode::not_found, "the function '{}' has been removed", op.node.op());
  std::vector<DType> results;
  for (const auto& arg : signature->output_arg()) results.push_back(formats::to_dtype(arg.type()));
  return {{"f", functions.importer().function(op.node.op())}, {"Tout", results}};
}

std::vector<Array> execute(TFE_Op& op) {
  std::vector<Tensor> inputs;
  for (const TFE_TensorHandle& input : std::exchange(op.inputs, {}))
    inputs.push_back(to_tensor(input.value()));
  op.next_argument = 0;
  const std::shared_lock lock(op.context->mutex);
  const EagerCacheScope scope(*op.context->cache);
  // The context has chosen its one GPU, so only a wish for the CPU changes anything.
  std::optional<DeviceScope> on_cpu;
  if (op.node.device().find("CPU") != std::string::npos) on_cpu.emplace("cpu:0");
  const Operation done = op.def == nullptr
                             ? operation("StatefulPartitionedCall", inputs, call_attrs(op))
                             : operation(op.def->name, inputs, attrs_of(op));
  std::vector<Array> results;
  for (const Tensor& output : done.impl().outputs) results.push_back(to_array(output));
  return results;
}

int argument_length(TFE_Op* op, const char* argument, bool is_input, TF_Status* status) {
  return guarded_count(status, [&] {
    if (op->def == nullptr) return 1;
    const std::shared_lock lock(op->context->mutex);
    return length_of(is_input ? op->def->inputs : op->def->outputs, argument,
                     {.op = op->def->name, .attrs = attrs_of(*op), .def = op->def});
  });
}

}  // namespace

TFE_Op* TFE_NewOp(TFE_Context* context, const char* name, TF_Status* status) {
  return guarded(status, [&] { return new TFE_Op(described_op(context, name)); });
}

void TFE_OpReset(TFE_Op* op, const char* name, const char* device, TF_Status* status) {
  guarded(status, [&] {
    *op = described_op(op->context, name);
    TFE_OpSetDevice(op, device, status);
  });
}

void TFE_DeleteOp(TFE_Op* op) { delete op; }

void TFE_Execute(TFE_Op* op, TFE_TensorHandle** results, int* count, TF_Status* status) {
  guarded(status, [&] {
    std::vector<Array> values = execute(*op);
    require(std::ssize(values) <= *count, "{} has {} outputs, but there is room for {}",
            op->node.op(), values.size(), *count);
    *count = static_cast<int>(values.size());
    for (int i = 0; i < *count; ++i) {
      const TF_DataType dtype = stated_type(op->node, values[i].dtype());
      results[i] = new TFE_TensorHandle(std::move(values[i]), dtype);
    }
  });
}

const char* TFE_OpGetName(const TFE_Op* op, TF_Status* status) {
  return guarded(status, [&] { return op->node.op().c_str(); });
}

TFE_Context* TFE_OpGetContext(const TFE_Op* op, TF_Status* status) {
  return guarded(status, [&] { return op->context; });
}

void TFE_OpSetDevice(TFE_Op* op, const char* device, TF_Status* status) {
  guarded(status, [&] { op->node.set_device(device == nullptr ? "" : device); });
}

const char* TFE_OpGetDevice(const TFE_Op* op, TF_Status* status) {
  return guarded(status, [&] { return op->node.device().c_str(); });
}

void TFE_OpAddInput(TFE_Op* op, TFE_TensorHandle* input, TF_Status* status) {
  guarded(status, [&] { add_inputs(*op, {&input, 1}, false); });
}

void TFE_OpAddInputList(TFE_Op* op, TFE_TensorHandle** inputs, int count, TF_Status* status) {
  guarded(status, [&] { add_inputs(*op, items(inputs, count), true); });
}

int TFE_OpGetFlatInputCount(const TFE_Op* op, TF_Status* status) {
  return guarded(status, [&] { return static_cast<int>(op->inputs.size()); });
}

TFE_TensorHandle* TFE_OpGetFlatInput(const TFE_Op* op, int index, TF_Status* status) {
  return guarded(status, [&] {
    require(index >= 0 && index < std::ssize(op->inputs), "{} has no input {}", op->node.op(),
            index);
    return const_cast<TFE_TensorHandle*>(&*std::next(op->inputs.begin(), index));
  });
}

int TFE_OpGetInputLength(TFE_Op* op, const char* argument, TF_Status* status) {
  return argument_length(op, argument, true, status);
}
int TFE_OpGetOutputLength(TFE_Op* op, const char* argument, TF_Status* status) {
  return argument_length(op, argument, false, status);
}

TF_AttrType TFE_OpGetAttrType(TFE_Op* op, const char* name, unsigned char* is_list,
                              TF_Status* status) {
  return TFE_OpNameGetAttrType(op->context, op->node.op().c_str(), name, is_list, status);
}

TF_AttrType TFE_OpNameGetAttrType(TFE_Context* context, const char* op, const char* name,
                                  unsigned char* is_list, TF_Status* status) {
  return guarded(status, [&] {
    const OpDef* def = described_op(context, op).def;
    const std::string type =
        attr_type(def == nullptr ? op_named("StatefulPartitionedCall") : *def, name);
    require(!type.empty(), "{} has no attribute '{}'", op, name);
    *is_list = attr_kind(type).second;
    return attr_kind(type).first;
  });
}

void TFE_OpSetAttrInt(TFE_Op* op, const char* name, int64_t value) { attr(op, name).set_i(value); }
void TFE_OpSetAttrFloat(TFE_Op* op, const char* name, float value) { attr(op, name).set_f(value); }
void TFE_OpSetAttrBool(TFE_Op* op, const char* name, unsigned char value) {
  attr(op, name).set_b(value != 0);
}
void TFE_OpSetAttrType(TFE_Op* op, const char* name, TF_DataType value) {
  attr(op, name).set_type(static_cast<proto::DataType>(value));
}
void TFE_OpSetAttrString(TFE_Op* op, const char* name, const void* text, size_t length) {
  attr(op, name).set_s(text, length);
}
void TFE_OpSetAttrFunction(TFE_Op* op, const char* name, const TFE_Op* function) {
  attr(op, name).mutable_func()->set_name(function->node.op());
}
void TFE_OpSetAttrFunctionName(TFE_Op* op, const char* name, const char* function, size_t length) {
  attr(op, name).mutable_func()->set_name(function, length);
}
void TFE_OpSetAttrIntList(TFE_Op* op, const char* name, const int64_t* values, int count) {
  set_list(attr(op, name), items(values, count));
}
void TFE_OpSetAttrFloatList(TFE_Op* op, const char* name, const float* values, int count) {
  set_list(attr(op, name), items(values, count));
}
void TFE_OpSetAttrBoolList(TFE_Op* op, const char* name, const unsigned char* values, int count) {
  set_list(attr(op, name), items(values, count));
}
void TFE_OpSetAttrTypeList(TFE_Op* op, const char* name, const TF_DataType* values, int count) {
  set_list(attr(op, name), items(values, count));
}
void TFE_OpSetAttrStringList(TFE_Op* op, const char* name, const void* const* texts,
                             const size_t* lengths, int count) {
  set_strings(attr(op, name), texts, lengths, count);
}

void TFE_OpSetAttrShape(TFE_Op* op, const char* name, const int64_t* dims, int num_dims,
                        TF_Status* status) {
  guarded(status, [&] { set_shape(*attr(op, name).mutable_shape(), dims, num_dims); });
}

void TFE_OpSetAttrShapeList(TFE_Op* op, const char* name, const int64_t** dims, const int* num_dims,
                            int count, TF_Status* status) {
  guarded(status, [&] { set_shapes(attr(op, name), dims, num_dims, count); });
}

void TFE_OpSetAttrTensor(TFE_Op* op, const char* name, TF_Tensor* value, TF_Status* status) {
  guarded(status, [&] { set_tensor(*attr(op, name).mutable_tensor(), value); });
}

void TFE_OpSetAttrFunctionList(TFE_Op* op, const char* name, const TFE_Op** functions, int count) {
  AttrValue::List& list = *attr(op, name).mutable_list();
  for (const TFE_Op* function : items(functions, count))
    list.add_func()->set_name(function->node.op());
}

void TFE_OpSetAttrValueProto(const TFE_Op* op, const char* name, const void* message, size_t length,
                             TF_Status* status) {
  guarded(status,
          [&] { attr(const_cast<TFE_Op*>(op), name) = parsed<AttrValue>(message, length); });
}
