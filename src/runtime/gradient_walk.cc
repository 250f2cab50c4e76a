#include "runtime/gradient_walk.h"

#include <algorithm>
#include <atomic>
#include <map>
#include <set>

#include "core/exceptions.h"
#include "graph/handles.h"
#include "graph/op_def.h"
#include "graph/subgraph.h"
#include "runtime/backprop.h"

namespace rillet {
namespace {

// Only NaNs are replaced, so that the next derivative is right wherever there is one.
void keep_zeros(Backprop& op) {
  for (int i = 0; i < op.num_inputs(); ++i) {
    Gradient& result = op.results()[i];
    if (!result.connected() || !is_floating(op.input(i).dtype()) ||
        op.input(i).shape() != op.output().shape())
      continue;
    const Tensor dense = result.dense();
    const Tensor is_lost =
        call("LogicalAnd", {call("IsNan", {dense}), call("Equal", {op.upstream(), 0})});
    result = call("SelectV2", {is_lost, 0, dense});
  }
}

bool belongs_to_list(const Gradient& part) {
  return (part.is_sparse() ? part.dense_shape() : part.values()).dtype() == DType::variant;
}

// The items are added one by one, so that a turn of a loop costs no time for the rest of the list.
Tensor sum_of_lists(const std::vector<Gradient>& parts) {
  std::vector<Tensor> lists;
  for (const Gradient& part : parts) {
    if (!part.is_sparse()) lists.push_back(part.values());
  }
  if (lists.empty()) lists.push_back(parts[0].dense_shape());
  Tensor sum = lists.size() == 1 ? lists[0] : call("AddN", lists);
  for (const Gradient& part : parts) {
    if (part.is_sparse()) sum = Gradient::sparse(part.indices(), part.values(), sum).dense();
  }
  return sum;
}

Gradient sum_of(const std::vector<Gradient>& parts) {
  if (belongs_to_list(parts[0])) return sum_of_lists(parts);
  if (parts.size() == 1) return parts[0];
  std::vector<Tensor> values;
  if (!std::all_of(parts.begin(), parts.end(), std::mem_fn(&Gradient::is_sparse))) {
    for (const Gradient& part : parts) values.push_back(part.dense());
    return call("AddN", values);
  }
  std::vector<Tensor> indices;
  for (const Gradient& part : parts) {
    indices.push_back(call("Cast", {part.indices()}, {{"DstT", DType::int64}}));
    values.push_back(part.values());
  }
  const Tensor axis = Tensor::scalar(0);
  indices.push_back(axis);
  values.push_back(axis);
  return Gradient::sparse(call("ConcatV2", indices), call("ConcatV2", values),
                          parts[0].dense_shape());
}

class Walk {
 public:
  Walk(const Sources& sources, const GradientOptions& options, int64_t id) : id_(id) {
    for (const Source& source : sources) sources_.insert(key_of(source.tensor()));
    reached_ = sources_;
    for (const Tensor& tensor : options.stop_at) stops_.insert(key_of(tensor));
  }

  // Marks what depends on a source, and says whether this operation does.
  bool follow(const Operation::Impl& operation) {
    const auto is_reached = [&](const Tensor& input) { return needs(input); };
    if (std::none_of(operation.inputs.begin(), operation.inputs.end(), is_reached)) return false;
    for (const Tensor& output : operation.outputs) {
      if (output.defined() && !stops_.contains(key_of(output))) reached_.insert(key_of(output));
    }
    return true;
  }

  void add(const Tensor& tensor, Gradient gradient) {
    if (gradient.connected() && needs(tensor))
      parts_[key_of(tensor)].push_back(std::move(gradient));
  }

  Gradient total(const Tensor& tensor) {
    const auto found = tensor.defined() ? parts_.find(key_of(tensor)) : parts_.end();
    if (found == parts_.end()) return {};
    Gradient sum = sum_of(found->second);
    if (sources_.contains(found->first)) {
      found->second = {sum};
    } else {
      parts_.erase(found);
    }
    return sum;
  }

  void differentiate(const Operation& operation) {
    const Operation::Impl& impl = operation.impl();
    std::vector<Gradient> upstream;
    for (const Tensor& output : impl.outputs) {
      // An op may pass a variable's handle on. Its gradient then goes straight to the variable.
      const bool is_cut = !output.defined() || stops_.contains(key_of(output)) ||
                          (!output.is_symbolic() && output.dtype() == DType::resource);
      upstream.push_back(is_cut ? Gradient() : total(output));
    }
    if (std::none_of(upstream.begin(), upstream.end(), std::mem_fn(&Gradient::connected))) return;

    std::vector<bool> needed;
    for (const Tensor& input : impl.inputs) needed.push_back(needs(input));
    Backprop backprop(operation, std::move(upstream), std::move(needed), id_);
    try {
      if (impl.def == nullptr || !impl.def->gradient)
        fail(ErrorCode::unimplemented, "the op has no gradient rule");
      require(impl.node == nullptr || !impl.node->has_open_outputs,
              "the inputs and attributes do not fit the signature '{}'", impl.def->signature);
      const NameScope scope("gradients");
      impl.def->gradient(backprop);
      if (impl.attrs.find(kMayBeUnselectedAttr) != nullptr) keep_zeros(backprop);
    } catch (...) {
      rethrow_at(impl.node != nullptr ? *impl.node : Node{.op = impl.op}, current_error());
    }
    for (size_t i = 0; i < impl.inputs.size(); ++i)
      add(impl.inputs[i], std::move(backprop.results()[i]));
  }

 private:
  bool needs(const Tensor& tensor) const {
    // The dtype of an op that Rillet lacks is invalid. It is followed, so that it gets reported.
    return (has_gradients(tensor.dtype()) || tensor.dtype() == DType::invalid) &&
           reached_.contains(key_of(tensor));
  }

  int64_t id_;
  std::set<TensorKey> sources_;
  std::set<TensorKey> stops_;
  std::set<TensorKey> reached_;
  std::map<TensorKey, std::vector<Gradient>> parts_;
};

Tensor upstream_of(const Tensor& target, const GradientOptions& options, size_t index) {
  if (options.upstream.empty() || !options.upstream[index].defined())
    return call("OnesLike", {target});
  const Tensor& given = options.upstream[index];
  require(target.dtype() == DType::resource ||
              (given.dtype() == target.dtype() && given.shape().is_compatible_with(target.shape())),
          "upstream gradient {} is {}, but its target is {}", index,
          Type{given.dtype(), given.shape()}, Type{target.dtype(), target.shape()});
  return given;
}

thread_local WalkListener::Callback next_listener;

// The sources by the place of the first operation that uses them, after which they get no more.
std::multimap<size_t, size_t> first_uses(const std::vector<Operation>& path,
                                         const Sources& sources) {
  std::map<TensorKey, size_t> first_use;
  for (size_t place = 0; place < path.size(); ++place) {
    for (const Tensor& input : path[place].impl().inputs) first_use.emplace(key_of(input), place);
  }
  std::multimap<size_t, size_t> places;
  for (size_t i = 0; i < sources.size(); ++i) {
    const auto found = first_use.find(key_of(sources[i].tensor()));
    if (found != first_use.end()) places.emplace(found->second, i);
  }
  return places;
}

void walk_back(Walk& walk, std::vector<Operation> path, const Sources& sources,
               const WalkListener::Callback& listener) {
  const auto finished = listener ? first_uses(path, sources) : std::multimap<size_t, size_t>();
  std::optional<ControlDependencies> after;
  for (; !path.empty(); path.pop_back()) {
    walk.differentiate(path.back());
    for (auto [entry, end] = finished.equal_range(path.size() - 1); entry != end; ++entry) {
      const size_t source = entry->second;
      if (const auto node = listener(source, walk.total(sources[source].tensor())))
        after.emplace(std::vector{*node});
    }
  }
}

}  // namespace

WalkListener::WalkListener(Callback callback) { next_listener = std::move(callback); }
WalkListener::~WalkListener() { next_listener = nullptr; }

std::vector<Gradient> backpropagate(const std::vector<Operation>& operations,
                                    const std::vector<Tensor>& targets, const Sources& sources,
                                    const GradientOptions& options, int64_t enclosing_walk) {
  static std::atomic<int64_t> last_walk = 0;
  const WalkListener::Callback listener = std::exchange(next_listener, nullptr);
  require(options.upstream.empty() || options.upstream.size() == targets.size(),
          "there are {} upstream gradients for {} targets", options.upstream.size(),
          targets.size());
  Walk walk(sources, options, enclosing_walk != 0 ? enclosing_walk : ++last_walk);
  std::vector<Operation> on_path;
  for (const Operation& operation : operations) {
    if (walk.follow(operation.impl())) on_path.push_back(operation);
  }
  for (size_t i = 0; i < targets.size(); ++i) {
    if (has_gradients(targets[i].dtype()))
      walk.add(targets[i], upstream_of(targets[i], options, i));
  }
  walk_back(walk, std::move(on_path), sources, listener);

  std::vector<Gradient> results;
  for (const Source& source : sources) {
    Gradient& gradient = results.emplace_back(walk.total(source.tensor()));
    if (!gradient.connected() && options.zeros_if_unconnected)
      gradient = zero_gradient(source.tensor());
  }
  return results;
}

std::vector<Gradient> gradients(const std::vector<Tensor>& targets, const Sources& sources,
                                const GradientOptions& options) {
  Subgraph cone;
  for (const Tensor& target : targets) {
    require(target.is_symbolic(),
            "gradients works on a graph: for eager tensors, use a GradientTape");
    require(cone.graph == nullptr || cone.graph == target.impl().graph,
            "the targets belong to different graphs");
    cone.graph = target.impl().graph;
    cone.outputs.push_back(target.impl().output);
  }
  require(cone.graph != nullptr, "gradients needs a target");
  const std::vector<bool> needed = needed_nodes(cone);
  std::vector<Operation> operations;
  for (Node& node : cone.graph->nodes) {
    if (needed[node.id]) operations.push_back(to_operation(*cone.graph, node));
  }
  const GraphScope scope{Graph(cone.graph)};
  return backpropagate(operations, targets, sources, options);
}

Gradient Gradient::sparse(Tensor indices, Tensor rows, Tensor dense_shape) {
  Gradient gradient(std::move(rows));
  gradient.indices_ = std::move(indices);
  gradient.dense_shape_ = std::move(dense_shape);
  return gradient;
}

Tensor Gradient::dense() const {
  require(connected(), "there is no gradient: the result does not depend on this input");
  if (!is_sparse()) return values_;
  // In place of a shape, the gradient of a list has the list to which its items are added.
  if (belongs_to_list(*this)) return call("_ListAdd", {dense_shape_, indices_, values_});
  const Tensor rows =
      call("StridedSlice", {dense_shape_, {0}, {1}, {1}}, {{"shrink_axis_mask", 1}});
  return call("UnsortedSegmentSum", {values_, indices_, rows});
}

}  // namespace rillet
