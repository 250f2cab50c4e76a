#include "ops/state/updates.h"

#include <set>
#include <unordered_map>

#include "core/mutex.h"
#include "evaluator/evaluate.h"
#include "ops/state/variables.h"
#include "ops/support/host_arrays.h"

namespace rillet::ops {
namespace {

using Apply = void (*)(UpdateStep&);

bool is_gradient(std::string_view argument) { return argument == "grad" || argument == "delta"; }

/// Where things are among an op's inputs. The variables come first.
struct Places {
  int variables;
  int gradient;
  bool sparse;

  int indices() const { return gradient + 1; }
};

/// The shape that all the variables and, but for a sparse one's first axis, the gradient share.
Shape common_variable_shape(const OpContext& op, const Places& places,
                            const std::function<Shape(int)>& shape_of) {
  Shape shape = op.shape(places.gradient);
  if (places.sparse) shape = Shape{kUnknownDim}.concat(shape.slice(1, shape.rank()));
  for (int i = 0; i < places.variables; ++i) {
    shape = merge_shapes(shape, shape_of(i), "the shapes of the gradient and the variables");
  }
  return shape;
}

void update_shape(Inference& op, const Places& places) {
  for (int i = places.variables; i < op.num_inputs(); ++i) {
    if (i != places.gradient && !(places.sparse && i == places.indices())) op.with_rank(i, 0);
  }
  if (places.sparse) {
    merge_dims(op.with_min_rank(places.gradient, 1).dim(0), op.with_rank(places.indices(), 1)[0],
               "the numbers of the gradient's rows and of the indices");
  }
  const Shape shape =
      common_variable_shape(op, places, [&](int i) { return variable_shape(op, i); });
  if (op.num_outputs() > 0) op.set_shape(0, shape);
}

/// A variable's real type is only known when it is read.
void check_variables(const OpContext& op, const Places& places,
                     const std::function<Type(int)>& type_of) {
  common_variable_shape(op, places, [&](int i) {
    const Type type = type_of(i);
    require(type.dtype == op.dtype(places.gradient), "{} is {}, but the gradient is {}",
            op.input_name(i), type, op.type(places.gradient));
    return type.shape;
  });
}

void lower_dense(Lowering& op, const Places& places, Apply apply) {
  std::vector<ir::Value> values;
  values.reserve(op.num_inputs());
  for (int i = 0; i < op.num_inputs(); ++i) {
    values.push_back(i < places.variables ? op.read(op.variable(i)) : op.input(i));
  }
  check_variables(op, places, [&](int i) { return values[i].type(); });
  UpdateStep step(op, values);
  apply(step);
  for (int i = 0; i < places.variables; ++i) op.write(op.variable(i), step.values()[i]);
  if (op.num_outputs() > 0) op.set_output(0, op.input(0));
}

/// A row that is named several times is updated once for each, in order. So the updates are split
/// into rounds, of which the nth has every nth mention. Each holds places in `indices`.
std::vector<Ints> rounds_of(const Ints& indices, int64_t rows) {
  std::vector<Ints> rounds;
  std::unordered_map<int64_t, size_t> mentions;
  for (int64_t place = 0; place < std::ssize(indices); ++place) {
    require(indices[place] >= 0 && indices[place] < rows, "indices[{}] = {} is not in [0, {})",
            place, indices[place], rows);
    const size_t round = mentions[indices[place]]++;
    if (round == rounds.size()) rounds.emplace_back();
    rounds[round].push_back(place);
  }
  return rounds;
}

void put_rows(const Array& from, const Ints& rows, VariableState& variable) {
  const Array& current = variable.locked_value();
  Array value = current.is_exclusive() ? current : current.clone();
  const int64_t width = from.size() / std::ssize(rows);
  for (int64_t i = 0; i < std::ssize(rows); ++i) {
    copy_elements(from, i * width, value, rows[i] * width, width);
  }
  variable.locked_assign(std::move(value));
}

/// The new values of the variables, for one array for each of the op's inputs.
std::vector<Array> evaluate_rule(const OpContext& op, Apply apply, int variables,
                                 const std::vector<Array>& arguments) {
  ir::Builder builder;
  std::vector<ir::Value> values;
  values.reserve(arguments.size());
  for (const Array& argument : arguments) values.push_back(builder.parameter(argument.type()));
  UpdateStep step(op, values);
  apply(step);
  const auto results = step.values().begin();
  return reference::evaluate(builder.finish({results, results + variables}), arguments);
}

/// Runs on the host, since how often rows repeat depends on the data. It touches only those rows.
void run_sparse(Execution& op, const Places& places, Apply apply) {
  std::vector<VariableState*> variables;
  variables.reserve(places.variables);
  for (int i = 0; i < places.variables; ++i) {
    variables.push_back(op.input(i).object<VariableState>().get());
  }
  std::vector<std::unique_lock<Mutex>> locks;
  for (VariableState* variable : std::set(variables.begin(), variables.end())) {
    locks.emplace_back(variable->mutex());
    if (!variable->locked_value().defined()) variable->fail_uninitialized();
  }
  check_variables(op, places, [&](int i) { return variables[i]->locked_value().type(); });

  const Ints indices = op.input(places.indices()).to_ints();
  for (const Ints& round : rounds_of(indices, variables[0]->locked_value().shape()[0])) {
    Ints rows;
    for (const int64_t place : round) rows.push_back(indices[place]);
    std::vector<Array> arguments;
    arguments.reserve(op.num_inputs());
    for (int i = 0; i < op.num_inputs(); ++i) {
      arguments.push_back(i < places.variables ? take_rows(variables[i]->locked_value(), rows)
                                               : op.input(i));
    }
    arguments[places.gradient] = take_rows(op.input(places.gradient), round);
    const std::vector<Array> results = evaluate_rule(op, apply, places.variables, arguments);
    for (int i = 0; i < places.variables; ++i) put_rows(results[i], rows, *variables[i]);
  }
  if (op.num_outputs() > 0) op.set_output(0, op.input(0));
}

std::string signature_of(const UpdateRule& rule, bool sparse, bool resource) {
  std::vector<std::string> inputs;
  inputs.reserve(rule.variables.size() + rule.arguments.size());
  for (const std::string& name : rule.variables) {
    inputs.push_back(name + (resource ? ": resource" : ": &T"));
  }
  for (const std::string& name : rule.arguments) {
    if (sparse && is_gradient(name)) {
      inputs.emplace_back("grad: T, indices: Tindices");
    } else {
      inputs.push_back(name + (name == "global_step" ? ": int64" : ": T"));
    }
  }
  return fmt::format("{} ->{} where T: float|complex{}", join(inputs), resource ? "" : " out: &T",
                     sparse ? ", Tindices: index" : "");
}

OpDef update_op(const UpdateRule& rule, bool sparse, bool resource) {
  const auto gradient = std::find_if(rule.arguments.begin(), rule.arguments.end(), is_gradient);
  const auto variables = static_cast<int>(rule.variables.size());
  const Places places = {variables, variables + static_cast<int>(gradient - rule.arguments.begin()),
                         sparse};
  OpDef def = {.name = fmt::format("{}{}Apply{}", resource ? "Resource" : "",
                                   sparse ? "Sparse" : "", rule.name),
               .doc = fmt::format("Updates {} by {}.", sparse ? "rows of a variable" : "a variable",
                                  rule.doc),
               .signature = signature_of(rule, sparse, resource),
               .attrs = rule.attrs,
               .shape = [places](Inference& op) { update_shape(op, places); },
               .stateful = true};
  if (sparse) {
    def.run = [places, apply = rule.apply](Execution& op) { run_sparse(op, places, apply); };
  } else {
    def.lower = [places, apply = rule.apply](Lowering& op) { lower_dense(op, places, apply); };
  }
  return def;
}

/// The input's place, or -1. The gradient answers to "grad" in every op.
int find_input(const OpContext& op, std::string_view name) {
  const std::vector<ArgDef>& inputs = op.node().def->inputs;
  for (int i = 0; i < std::ssize(inputs); ++i) {
    if (inputs[i].name == name || (name == "grad" && is_gradient(inputs[i].name))) return i;
  }
  return -1;
}

}  // namespace

UpdateStep::UpdateStep(const OpContext& op, std::vector<ir::Value> values)
    : op_(op), values_(std::move(values)) {}

ir::Value& UpdateStep::operator[](std::string_view name) {
  return values_.at(find_input(op_, name));
}

bool UpdateStep::has(std::string_view name) const { return find_input(op_, name) >= 0; }

void add_update_ops(OpRegistry& ops, const UpdateRule& rule) {
  for (const bool resource : {false, true}) {
    if (!resource && !rule.reference) continue;
    ops.add(update_op(rule, false, resource));
    if (rule.sparse) ops.add(update_op(rule, true, resource));
  }
}

}  // namespace rillet::ops
