#include "runtime/host_execution.h"

#include <algorithm>
#include <new>

#include "core/characters.h"
#include "core/exceptions.h"
#include "core/system.h"
#include "graph/op_def.h"

namespace rillet {
namespace {

std::vector<TensorInfo> infer_outputs(const Node& node, const std::vector<Array>& inputs) {
  std::vector<TensorInfo> infos(inputs.size());
  std::vector<const TensorInfo*> pointers;
  pointers.reserve(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    infos[i].type = inputs[i].type();
    if (const auto variable = variable_in(inputs[i])) infos[i].held = variable->type();
    pointers.push_back(&infos[i]);
  }
  return Inference(node, pointers,
                   [&](int input, bool /*decides_shape*/) { return &inputs[input]; })
      .infer();
}

class HostExecution final : public Execution {
 public:
  HostExecution(const Node& node, std::vector<Array> inputs, const HostEnvironment& environment)
      : Execution(node),
        environment_(environment),
        inputs_(std::move(inputs)),
        inferred_(infer_outputs(node, inputs_)),
        outputs_(inferred_.size()) {
    check_sizes(inferred_);
    if (std::any_of(inferred_.begin(), inferred_.end(), is_variant)) own_inputs();
  }

  int num_inputs() const override { return static_cast<int>(inputs_.size()); }
  const Array& input(int index) const override { return inputs_.at(index); }
  Array take_input(int index) override {
    Array value = std::move(inputs_.at(index));
    if (value.is_exclusive()) value.clear_stamp();  // The kernel may change it.
    return value;
  }

  int num_outputs() const override { return static_cast<int>(outputs_.size()); }
  const Type& output_type(int index) const override { return inferred_.at(index).type; }
  void set_output(int index, Array value) override { outputs_.at(index) = std::move(value); }
  Array& allocate_output(int index, Shape shape) override {
    return outputs_.at(index) = Array(output_type(index).dtype, std::move(shape));
  }

  std::vector<Array> call(const FunctionRef& function, std::vector<Array> arguments) override {
    return environment_.call(function, std::move(arguments));
  }
  ResourceStore& resources() override { return environment_.resources(); }

  std::vector<Array> finish() {
    for (size_t i = 0; i < outputs_.size(); ++i) {
      if (!outputs_[i].defined() && node().def->flow != Flow::branches) {
        fail(ErrorCode::internal, "the kernel did not set output {}", i);
      }
      count_characters(outputs_[i]);
    }
    return std::move(outputs_);
  }

 private:
  static bool is_variant(const TensorInfo& info) { return info.type.dtype == DType::variant; }

  // A list keeps its items, where the owner of wrapped memory cannot see that it is still in use.
  void own_inputs() {
    for (Array& input : inputs_) {
      if (input.defined() && !input.is_owned()) input = input.clone();
    }
  }

  const HostEnvironment& environment_;
  std::vector<Array> inputs_;
  std::vector<TensorInfo> inferred_;
  std::vector<Array> outputs_;
};

}  // namespace

std::vector<Array> run_host_kernel(const Node& node, std::vector<Array> inputs,
                                   const HostEnvironment& environment) {
  if (node.def == &missing_op()) get_op(node.op);  // Throws.
  if (!node.def->run) fail(ErrorCode::unimplemented, "the op cannot run here");
  const system::FlushDenormals flush;
  HostExecution execution(node, std::move(inputs), environment);
  node.def->run(execution);
  return execution.finish();
}

void rethrow_current_at(const Node& node) { rethrow_at(node, current_error()); }

void check_sizes(std::span<const TensorInfo> outputs) {
  for (const TensorInfo& output : outputs) {
    if (output.type.shape.is_fully_known()) static_cast<void>(output.type.bytes());
  }
}

}  // namespace rillet
