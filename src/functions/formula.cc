// Graph expressions as text. Nothing here recurses, since graphs can be very deep.
#include <algorithm>
#include <array>
#include <cctype>
#include <unordered_map>

#include "core/array_text.h"
#include "graph/handles.h"
#include "graph/op_def.h"

namespace rillet {
namespace {

/// How tightly an operator binds, in C++'s order.
enum Precedence : uint8_t {
  kLoosest,
  kOr,
  kAnd,
  kEquality,
  kOrder,
  kSum,
  kProduct,
  kPrefix,
  kAtom
};

struct Operator {
  std::string_view op;
  std::string_view symbol;
  Precedence precedence;
};

constexpr std::array<Operator, 17> kOperators = {{
    {"LogicalOr", "||", kOr},
    {"LogicalAnd", "&&", kAnd},
    {"Equal", "==", kEquality},
    {"NotEqual", "!=", kEquality},
    {"Less", "<", kOrder},
    {"LessEqual", "<=", kOrder},
    {"Greater", ">", kOrder},
    {"GreaterEqual", ">=", kOrder},
    {"Add", "+", kSum},
    {"AddV2", "+", kSum},
    {"Sub", "-", kSum},
    {"Mul", "*", kProduct},
    {"Div", "/", kProduct},
    {"RealDiv", "/", kProduct},
    {"Mod", "%", kProduct},
    {"Neg", "-", kPrefix},
    {"LogicalNot", "!", kPrefix},
}};

/// "BiasAdd" as "bias_add", and "ConcatV2" as "concat".
std::string function_name(std::string_view op) {
  if (op.size() > 2 && op[op.size() - 2] == 'V' && std::isdigit(op.back()) != 0)
    op.remove_suffix(2);
  std::string name;
  for (size_t i = 0; i < op.size(); ++i) {
    const bool starts_word =
        i > 0 && std::isupper(op[i]) != 0 && !name.ends_with("mat") &&
        (std::islower(op[i - 1]) != 0 || (i + 1 < op.size() && std::islower(op[i + 1]) != 0));
    if (starts_word) name += '_';
    name += static_cast<char>(std::tolower(op[i]));
  }
  return name;
}

/// The attributes that differ from the op's defaults and do not follow from its inputs.
std::vector<std::string> notable_attrs(const Node& node) {
  std::vector<std::string> words;
  for (const auto& [name, value] : node.attrs) {
    const auto implies = [&name = name](const ArgDef& arg) {
      return arg.type_attr == name || arg.count == name;
    };
    const OpDef* def = node.def;
    const Attr* usual = def != nullptr ? def->attrs.find(name) : nullptr;
    if (name.starts_with('_') || (usual != nullptr && *usual == value) ||
        (def != nullptr && std::any_of(def->inputs.begin(), def->inputs.end(), implies))) {
      continue;
    }
    words.push_back(name + "=" + to_string(value));
  }
  return words;
}

/// A small constant's elements, or else the name of a node without inputs.
std::string leaf_text(const Output& output) {
  constexpr int64_t kMostElements = 8;
  const Array& value = output.info().constant;
  if (!output.node->is(OpKind::constant) || !value.defined() || value.size() > kMostElements ||
      value.rank() > 1) {
    return output.node->name;
  }
  if (value.rank() == 1) return numpy_text(value);
  return value.dtype() == DType::string ? in_quotes(value.item<std::string>(), '"')
                                        : numpy_text(value);
}

/// Looks through the nodes that only pass a value on.
Output origin_of(Output output) {
  while ((output.node->is(OpKind::identity, OpKind::variable_read)) &&
         output.node->inputs.size() == 1 && output.node->inputs[0].node->id < output.node->id) {
    output = output.node->inputs[0];
  }
  return output;
}

/// Writes each node once: one that is used twice gets a name, which is defined at the end.
class FormulaWriter {
 public:
  std::string write(Output root) {
    count_uses(root);
    push(root, kLoosest);
    drain();
    for (size_t i = 0; i < named_.size(); ++i) {
      text_ += fmt::format("{}t{} = ", i == 0 ? " where " : "; ", i + 1);
      expand(*named_[i], kLoosest);
      drain();
    }
    return std::move(text_);
  }

 private:
  /// Either text, or an operand to write in a place that binds as tightly as `context`.
  struct Piece {
    std::string text;
    Output operand = {};
    Precedence context = kLoosest;
  };
  struct Use {
    int count = 0;
    size_t number = 0;
  };

  void count_uses(Output root) {
    std::vector<Output> pending = {root};
    while (!pending.empty()) {
      const Node* node = origin_of(pending.back()).node;
      pending.pop_back();
      if (++uses_[node].count == 1) {
        pending.insert(pending.end(), node->inputs.begin(), node->inputs.end());
      }
    }
  }

  // Pieces wait on a stack, so they are pushed from right to left.
  void push(std::string text) { pending_.push_back({std::move(text)}); }
  void push(Output operand, Precedence context) {
    pending_.push_back({"", origin_of(operand), context});
  }

  void drain() {
    while (!pending_.empty()) {
      const Piece piece = std::move(pending_.back());
      pending_.pop_back();
      text_ += piece.text;
      if (piece.operand.node != nullptr) write_operand(piece.operand, piece.context);
    }
  }

  void write_operand(const Output& operand, Precedence context) {
    const Node& node = *operand.node;
    if (node.outputs.size() > 1) push(fmt::format("[{}]", operand.index));
    if (node.inputs.empty()) {
      const std::string leaf = leaf_text(operand);
      text_ += context == kAtom && leaf.starts_with('-') ? "(" + leaf + ")" : leaf;
    } else if (Use& use = uses_[&node]; use.count > 1) {
      if (use.number == 0) {
        named_.push_back(&node);
        use.number = named_.size();
      }
      text_ += fmt::format("t{}", use.number);
    } else {
      expand(node, context);
    }
  }

  void expand(const Node& node, Precedence context) {
    const auto* found =
        std::find_if(kOperators.begin(), kOperators.end(), [&](const Operator& each) {
          return each.op == node.op && node.inputs.size() == (each.precedence == kPrefix ? 1U : 2U);
        });
    if (found == kOperators.end()) return expand_call(node);
    if (found->precedence < context) {
      text_ += '(';
      push(")");
    }
    // Operators group from the left, so the right operand must bind more tightly.
    push(node.inputs.back(), static_cast<Precedence>(found->precedence + 1));
    if (found->precedence == kPrefix) {
      text_ += found->symbol;
    } else {
      push(fmt::format(" {} ", found->symbol));
      push(node.inputs[0], found->precedence);
    }
  }

  void expand_call(const Node& node) {
    text_ += function_name(node.op) + '(';
    const std::vector<std::string> attrs = notable_attrs(node);
    push((attrs.empty() ? "" : ", " + join(attrs)) + ")");
    for (size_t i = node.inputs.size(); i-- > 0;) {
      push(node.inputs[i], kLoosest);
      if (i > 0) push(", ");
    }
  }

  std::string text_;
  std::vector<Piece> pending_;
  std::unordered_map<const Node*, Use> uses_;
  std::vector<const Node*> named_;
};

}  // namespace

std::string formula(const Tensor& tensor) {
  return tensor.is_symbolic() ? FormulaWriter().write(tensor.impl().output) : to_string(tensor);
}

}  // namespace rillet
