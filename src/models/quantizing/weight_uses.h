// Which variables of a model are the weights of products, and how those read them.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <vector>

#include "graph/resources.h"
#include "graph/subgraph.h"

namespace rillet::quantizing {

using VariableRef = std::shared_ptr<VariableState>;

/// A weight as a matrix: its first `leading_axes` make the rows.
struct MatrixForm {
  int leading_axes;
  /// Whether a product sums over the rows. Otherwise it does over the columns.
  bool sums_rows;
  bool operator==(const MatrixForm&) const = default;
};

inline constexpr MatrixForm kDepthwiseForm = {2, true};

struct WeightUse {
  VariableRef variable;
  MatrixForm form;
  bool is_transposed = false;
};

/// For the tensors of a flat subgraph, the variables behind them.
class Provenance {
 public:
  /// `arguments` are the variables whose handles its inputs are, or null.
  Provenance(const Subgraph& flat, const std::vector<VariableRef>& arguments);

  /// Null unless the tensor is a handle.
  VariableRef handle(Output output) const { return find(handles_, output); }
  /// Null unless it is a variable's value, perhaps passed on unchanged.
  VariableRef value(Output output) const { return find(values_, output); }
  /// For a product whose input 1 is a variable's value, perhaps reshaped or transposed.
  std::optional<WeightUse> weight_of(const Node& product) const;
  std::vector<VariableRef> handles(const std::vector<Output>& outputs) const;

 private:
  using Map = std::map<std::pair<int, int>, VariableRef>;
  static VariableRef find(const Map& map, Output output);

  Map handles_;
  Map values_;
};

/// A copy whose inputs are like `inputs`. An inlined function does not know its variables' shapes.
Subgraph inferred_anew(const Subgraph& flat, const std::vector<Output>& inputs);
/// A loop's "cond" or "body", flattened.
Subgraph loop_function(const Node& loop, const char* attr);
bool is_gather_of_rows(const Node& node);
/// How a product reads its input 1. Null for any other node.
std::optional<MatrixForm> form_in_product(const Node& node);
/// Of two axes and one group, with the channels last.
bool is_plain_convolution(const Node& node);
/// For a product whose result is its input's leading axes and then its weight's channels, how many
/// last axes of the input it sums over. Otherwise 0.
int summed_axes(const Node& node, const MatrixForm& form);
/// Without those that follow from the dtypes of the inputs.
Attrs attrs_but_dtypes(const Node& node);
/// The node's op on other operands.
Tensor product_like(const Node& node, const Tensor& x, const Tensor& weight);
/// For each node of a flat graph, whether a placeholder or a random draw reaches it.
std::vector<bool> depend_on_inputs(const Graph::Impl& flat);

class WeightUses {
 public:
  void add(const Subgraph& flat, const std::vector<VariableRef>& arguments = {});

  bool only_reads(const VariableRef& variable) const {
    return variable != nullptr && !ruled_out_.contains(variable);
  }
  /// The float32 variables that are worth quantising and are only read, in the order of their uses.
  /// Small ones and depthwise filters are worth it only if they are among the `wanted`.
  std::vector<std::pair<VariableRef, MatrixForm>> weights(
      const std::set<VariableRef>& wanted) const;

 private:
  void add_loop(const Node& loop, const Provenance& outer);
  void note(const VariableRef& variable, MatrixForm form);

  std::vector<std::pair<VariableRef, MatrixForm>> weights_;
  std::set<VariableRef> ruled_out_;
  std::set<VariableRef> depthwise_filters_;
};

}  // namespace rillet::quantizing
