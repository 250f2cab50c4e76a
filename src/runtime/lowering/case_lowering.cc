#include <algorithm>
#include <deque>

#include "runtime/lowering/region_scope.h"

namespace rillet {
namespace {

using ir::Value;

class CaseLowering {
 public:
  CaseLowering(LoweringScope& outer, LoweredTensors& tensors, int start)
      : outer_(outer),
        tensors_(tensors),
        schedule_(tensors.schedule),
        switch_(schedule_.nodes[start]),
        selector_(outer.tensor(tensors, switch_.inputs.at(1))),
        start_(start),
        end_(start + 1) {
    for (int taken = 0; taken < switch_.num_outputs(); ++taken)
      branches_.emplace_back(*this, taken);
  }

  int lower() {
    while (std::ranges::any_of(branches_, [&](const Branch& it) { return it.position < end_; }))
      std::ranges::for_each(branches_, std::bind_front(&CaseLowering::advance, this));
    for (const TensorId id : tensors_made(start_, end_)) {
      if (schedule_.tensors[id].last_use >= end_) join_tensor(id);
    }
    join_variables();

    std::vector<ir::Module> regions;
    std::vector<std::vector<compiler::RegionInput>> inputs;
    for (Branch& branch : branches_) {
      regions.push_back(branch.scope.builder.finish(branch.results));
      inputs.push_back(branch.scope.inputs);
    }
    const Value index = convert(reshape(selector_, {}), DType::int32);
    const auto results = compiler::add_case(index, std::move(regions), inputs);
    expect(results.has_value());
    for (size_t i = 0; i < users_.size(); ++i) users_[i](results.value()[i]);
    return end_;
  }

 private:
  struct Branch {
    Branch(CaseLowering& all, int taken)
        : scope(all.outer_, *all.switch_.node,
                {all.selector_, all.switch_.num_outputs(), Array::scalar(taken)}),
          tensors{all.schedule_, all.start_,
                  [&](TensorId id) { return scope.local(all.outer_.tensor(all.tensors_, id)); },
                  all.tensors_.origin},
          position(all.start_) {}

    Value operator[](TensorId id) { return scope.tensor(tensors, id); }

    RegionScope scope;
    LoweredTensors tensors;
    int position;
    std::vector<Value> results;
  };

  void expect(bool condition) const {
    if (!condition) throw CannotLower{switch_.node};
  }

  std::vector<TensorId> tensors_made(int first, int last) const {
    std::vector<TensorId> ids;
    for (const ScheduledNode& entry : std::span(schedule_.nodes).subspan(first, last - first)) {
      for (int i = 0; i < entry.num_outputs(); ++i) ids.push_back(entry.first_output + i);
      if (entry.token >= 0) ids.push_back(entry.token);
    }
    return ids;
  }

  // No tensor that is dead in a branch may outlive the case.
  void advance(Branch& branch) {
    while (branch.position < end_) {
      const int first = branch.position;
      end_ = std::max(end_, branch.position = branch.scope.lower(branch.tensors, first));
      for (const TensorId id : tensors_made(first, branch.position)) {
        if (!branch[id].defined()) end_ = std::max(end_, schedule_.tensors[id].last_use + 1);
      }
      expect(end_ <= schedule_.size());
    }
  }

  // Gives `use` the value that `of` has in the branch that is taken. A shape that all branches
  // agree on stays a constant.
  void join(const std::function<Value(Branch&)>& of, std::function<void(Value)> use) {
    std::vector<Value> values;
    for (Branch& branch : branches_) {
      values.push_back(of(branch));
      expect(values.back().type() == values[0].type());
    }
    const Value source = branches_[0].scope.outside(values[0]);
    const Array* known = branches_[0].scope.constant(values[0]);
    bool is_same = true;
    for (size_t i = 0; i < values.size(); ++i) {
      const Value own_source = branches_[i].scope.outside(values[i]);
      const Array* own = branches_[i].scope.constant(values[i]);
      is_same =
          is_same && (source.defined() ? own_source.defined() && own_source.id() == source.id()
                                       : known && own && identical(*known, *own));
    }
    if (is_same) return use(source.defined() ? source : outer_.builder.constant(*known));
    for (size_t i = 0; i < values.size(); ++i) branches_[i].results.push_back(values[i]);
    users_.push_back(std::move(use));
  }

  void join_tensor(TensorId id) {
    std::optional<StackedList> list;
    for (Branch& branch : branches_) {
      if (!list || !list->rows.defined()) list = branch.scope.list_behind(branch[id]);
    }
    const DType dtype = branches_[0][id].dtype();
    auto define = [this, id, list, dtype](Value value) mutable {
      if (list) list->rows = value;
      tensors_.values[id] = list ? outer_.list_value(*list, dtype) : value;
    };
    if (!list) return join([&](Branch& branch) { return branch[id]; }, define);
    const auto rows_in = [&](Branch& branch) {
      const std::optional<StackedList> own = branch.scope.list_behind(branch[id]);
      expect(own && own->size == list->size && own->is_open_ended == list->is_open_ended);
      if (!list->rows.defined()) return Value();
      const auto [item_dtype, shape] = list->item_type();
      return own.value().rows.defined()
                 ? branch.scope.rows_of(own.value())
                 : branch.scope.builder.fill(item_dtype, Shape{list->size}.concat(shape), 0);
    };
    if (list->rows.defined()) return join(rows_in, define);
    std::ranges::for_each(branches_, rows_in);
    define({});
  }

  void join_variables() {
    std::vector<std::shared_ptr<VariableState>> written;
    for (const Branch& branch : branches_) {
      for (const RegionScope::VariableUse& use : branch.scope.variables) {
        if (use.is_written && std::ranges::count(written, use.state) == 0)
          written.push_back(use.state);
      }
    }
    for (const std::shared_ptr<VariableState>& variable : written) {
      join([&](Branch& branch) { return branch.scope.read(variable); },
           [this, variable](Value value) { outer_.write(variable, value); });
    }
  }

  LoweringScope& outer_;
  LoweredTensors& tensors_;
  const Schedule& schedule_;
  const ScheduledNode& switch_;
  Value selector_;
  int start_;
  int end_;
  std::deque<Branch> branches_;
  std::vector<std::function<void(Value)>> users_;  // Of the case's results.
};

}  // namespace

int lower_case(LoweringScope& scope, LoweredTensors& tensors, int start) {
  return CaseLowering(scope, tensors, start).lower();
}

}  // namespace rillet
