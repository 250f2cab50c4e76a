// One operator of a .tflite file while it becomes nodes, and the table of rules that do that.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "models/litert/quantized.h"
#include "rillet/variable.h"

namespace rillet::litert {

using formats::litert::Operator;
using formats::litert::SubgraphRecord;
using formats::litert::TensorRecord;
using Tensors = std::vector<Tensor>;

class Program;
class Frame;

/// An operand that training may change, in the layout that an op of TensorFlow takes.
struct Weight {
  Tensor values;
  /// None if the values are real.
  Quantization quantization = {};

  Tensor real() const { return quantization.exists() ? dequantize(values, quantization) : values; }
};

class Step {
 public:
  Step(Frame& frame, const Operator& op, bool takes_reals)
      : frame_(frame), op_(op), takes_reals_(takes_reals) {}

  Program& program() const;
  const Operator& op() const { return op_; }
  template <class T = int32_t>
  T option(int field, T otherwise = 0) const {
    return op_.options.number<T>(field, otherwise);
  }
  bool flag(int field, bool otherwise = false) const {
    return option<uint8_t>(field, otherwise ? 1 : 0) != 0;
  }

  bool has_input(size_t index) const;
  const TensorRecord& input(size_t index) const;
  const TensorRecord& output(size_t index = 0) const;
  /// Whether the rule sees, and gives, the real numbers that quantised tensors stand for.
  bool takes_reals() const { return takes_reals_; }

  /// An input, in the form that the rule takes.
  Tensor operator[](size_t index) const;
  Tensors inputs() const;
  /// An input as it is stored, and the same with its axes in another order. If it is a constant,
  /// it becomes a variable. A bias is shared only by operators that share its `kernel`.
  Weight weight(size_t index, const Ints& order = {}) const;
  Weight bias(size_t index, size_t kernel) const;
  /// The variable behind an input that lasts from one run to the next. It holds reals.
  Variable state(size_t index) const;

  /// The fused activation that the options have at `field`.
  Tensor activated(const Tensor& y, int field) const;
  /// For int32 in the scale of the result: adds its zero point and applies such an activation.
  Tensor narrowed(const Tensor& y, int field) const;
  Tensor narrowed(const Tensor& y, double low, double high) const;

 private:
  Frame& frame_;
  const Operator& op_;
  bool takes_reals_;
};

/// What a rule does with quantised tensors, unless it has an exact form for them.
enum class Treatment : uint8_t {
  /// It gets reals, and its results are quantised again.
  computes,
  /// The same, but it gets the integers themselves if all have one scale and zero point.
  moves,
  /// It gets every tensor as it is.
  passes,
};

struct OperatorRule {
  using Function = std::function<Tensors(const Step&)>;

  std::string name;
  Treatment treatment;
  Function function;
  /// Whether `function` is right for the integers too, when its first input and its result have 8
  /// bits.
  bool is_exact = false;
  /// Whether the range of its result is known, so that no scale can have a fused activation in it.
  bool is_bounded = false;
};

class RuleTable {
 public:
  /// `function` gives a tensor or a list of them.
  template <class Function>
  OperatorRule& add(int code, const std::string& name, Treatment treatment, Function function) {
    OperatorRule& rule = code == formats::litert::kCustomOperator ? custom_[name] : built_in_[code];
    rule = {name, treatment, [function](const Step& step) { return Tensors{function(step)}; }};
    return rule;
  }
  /// Null if there is none.
  const OperatorRule* find(const Operator& op) const;

 private:
  std::map<int, OperatorRule> built_in_;
  std::map<std::string, OperatorRule> custom_;
};

/// The name in the table of the rule for all of TensorFlow's own ops.
inline constexpr const char* kFlexPrefix = "Flex";

void add_arithmetic_rules(RuleTable& rules);
void add_array_rules(RuleTable& rules);
void add_product_rules(RuleTable& rules);
void add_recurrent_rules(RuleTable& rules);
void add_state_rules(RuleTable& rules);
void add_custom_rules(RuleTable& rules);

/// x times the transpose of a matrix, with x quantised by rows if only the matrix is.
Tensor times_matrix(const Tensor& x, const Weight& matrix, bool is_asymmetric);
/// Of a transposed convolution whose result has the shape `sizes`.
Tensor convolve_transposed(const Tensor& x, const Tensor& filter, const Tensor& sizes, bool is_same,
                           const Ints& strides);

}  // namespace rillet::litert
