// The subgraphs of a .tflite file as functions of tensors, and the state that they share.
#pragma once

#include <map>
#include <set>
#include <tuple>

#include "core/unique_names.h"
#include "models/litert/step.h"

namespace rillet::litert {

class Program {
 public:
  /// Throws, listing them, if operators are missing.
  Program(const formats::litert::File& file, bool dequantizes);

  const SubgraphRecord& subgraph(int64_t index) const;
  /// Applies a subgraph's operators, and gives the tensors with these numbers, or else its outputs.
  Tensors call(int64_t index, const Tensors& arguments);
  Tensors call(int64_t index, const Tensors& arguments, const std::vector<int>& wanted);

  /// Whether quantised tensors become float32 ones.
  bool dequantizes() const { return dequantizes_; }
  /// Whether a tensor holds integers that stand for reals, in the file and in the graph.
  static bool is_quantized(const TensorRecord& tensor);
  bool stays_quantized(const TensorRecord& tensor) const {
    return is_quantized(tensor) && !dequantizes_;
  }
  DType dtype_in_graph(const TensorRecord& tensor) const;
  bool has_state() const { return !states_.empty() || !resources_.empty(); }

  Tensor constant(const TensorRecord& tensor);
  /// One variable for all constants with the same bytes, scales, order of axes and partner.
  Variable variable(const TensorRecord& tensor, uint32_t partner, const Ints& order,
                    const std::function<Tensor()>& value);
  Variable state(const TensorRecord& tensor);
  /// What `make` gives, eagerly, the first time that a key is asked for.
  Tensor resource(const std::string& key, const std::function<Tensor()>& make);
  std::string variable_name(const std::string& wanted);
  const std::vector<SubgraphRecord>& subgraphs() const { return file_.subgraphs; }

 private:
  const formats::litert::File& file_;
  bool dequantizes_;
  int depth_ = 0;
  int64_t steps_left_;
  UniqueNames names_;
  std::map<std::tuple<uint32_t, DType, Ints>, Tensor> constants_;
  std::map<std::tuple<uint32_t, uint32_t, DType, Ints, Ints, std::vector<float>>, Variable>
      variables_;
  std::map<const TensorRecord*, Variable> states_;
  std::map<std::string, Tensor> resources_;
};

/// The tensors of one call of a subgraph.
class Frame {
 public:
  Frame(Program& program, const SubgraphRecord& subgraph)
      : program_(program), subgraph_(subgraph) {}

  Program& program() const { return program_; }
  const TensorRecord& record(int tensor) const { return subgraph_.tensors[tensor]; }
  void set(int tensor, Tensor value) { values_[tensor] = std::move(value); }
  Tensor get(int tensor);
  Weight weight(int tensor, uint32_t partner, const Ints& order);
  void apply(const Operator& op);

 private:
  /// A constant as the graph holds it.
  Tensor stored(const TensorRecord& constant);
  Tensor by_blocks(const Tensor& codes, const Quantization& quantization);
  bool takes_reals(const Operator& op, const OperatorRule& rule) const;
  Tensor as_declared(Tensor result, const TensorRecord& declared, const OperatorRule& rule,
                     bool is_real) const;

  Program& program_;
  const SubgraphRecord& subgraph_;
  std::map<int, Tensor> values_;
  /// The constants that some tensors are only a wider or a dense form of.
  std::map<int, int> origins_;
};

/// A tensor's name as that of a node, which has no colon.
std::string node_name_of(const TensorRecord& tensor);

}  // namespace rillet::litert
