// Walks the registry, and checks every op's rules on the rows of tests/ops/samples.
#include <gtest/gtest.h>

#include <algorithm>
#include <set>

#include "graph/handles.h"
#include "ops/op_samples.h"
#include "ops/support/common.h"
#include "rillet/rillet.h"

namespace rillet::testing {
namespace {

using Tensors = std::vector<Tensor>;

// How much a graph knows about its inputs.
enum class Knowledge : uint8_t { values, shapes, alternate_dims, ranks, nothing };

const std::vector<OpSample>& samples() {
  static const std::vector<OpSample> kSamples = all_samples();
  return kSamples;
}

bool is_continuous(const Tensor& x) { return is_floating(x.dtype()) || is_complex(x.dtype()); }

bool has_gradient_rule(const OpDef& def) {
  const auto* function = def.gradient.target<void (*)(Backprop&)>();
  return def.gradient && (function == nullptr || *function != ops::no_gradient);
}

Function::Body body_of(const OpSample& row) {
  return row.body ? row.body : [row](const Tensors& inputs) {
    return operation(row.op, inputs, row.attrs).outputs();
  };
}

std::vector<int> differentiated_inputs(const OpSample& row) {
  if (!has_gradient_rule(get_op(row.op))) return {};
  if (row.wrt) return *row.wrt;
  std::vector<int> inputs;
  for (int i = 0; i < std::ssize(row.inputs); ++i) {
    if (is_continuous(row.inputs[i])) inputs.push_back(i);
  }
  return inputs;
}

Shape blurred(const Shape& shape, Knowledge knowledge) {
  if (knowledge == Knowledge::nothing) return Shape::unknown();
  if (knowledge == Knowledge::ranks) return Shape::unknown(shape.rank());
  Shape result = shape;
  for (int axis = 0; knowledge == Knowledge::alternate_dims && axis < shape.rank(); axis += 2)
    result[axis] = kUnknownDim;
  return result;
}

struct GraphRun {
  Tensors symbolic;
  Tensors values;
};

// Builds `body` in a graph that knows only so much, and runs it. Integers stay constants unless
// nothing is known, since they are what shape rules read.
GraphRun run_in_graph(const Function::Body& body, const Tensors& arguments, Knowledge knowledge) {
  const Graph graph;
  const GraphScope scope(graph);
  Tensors inputs;
  std::vector<Feed> feeds;
  for (const Tensor& x : arguments) {
    const bool is_constant = knowledge == Knowledge::values || x.dtype() == DType::resource ||
                             (is_integer(x.dtype()) && knowledge == Knowledge::alternate_dims);
    inputs.push_back(is_constant ? constant(x)
                                 : placeholder(x.dtype(), blurred(x.shape(), knowledge)));
    if (!is_constant) feeds.push_back({inputs.back(), x});
  }
  GraphRun run{body(inputs)};
  for (Tensor& result : run.symbolic) result = constant(result);
  run.values = Session(graph, {.backend = Backend::reference})
                   .run({run.symbolic.begin(), run.symbolic.end()}, feeds);
  return run;
}

// The gradients of the sum of the squares of the results.
Function::Body derivative_of(const Function::Body& body, const std::vector<int>& inputs) {
  return [=](Tensors arguments) {
    GradientTape tape;
    Sources sources;
    for (const int i : inputs)
      tape.watch(sources.emplace_back(arguments[i] = identity(arguments[i])));
    Tensors squares;
    for (const Tensor& result : body(arguments)) {
      if (is_continuous(result)) squares.push_back(result * result);
    }
    const auto gradients = tape.gradients(squares, sources, {.zeros_if_unconnected = true});
    return Tensors(gradients.begin(), gradients.end());
  };
}

void expect_close(const Tensor& actual, const Tensor& expected) {
  ASSERT_EQ(to_string(to_array(actual).type()), to_string(to_array(expected).type()));
  const auto widened = [](const Tensor& x) {
    return cast(x, DType::complex128).to_vector<std::complex<double>>();
  };
  const auto a = widened(actual);
  const auto b = widened(expected);
  for (size_t i = 0; i < a.size(); ++i)
    ASSERT_LE(std::abs(a[i] - b[i]), 1e-3 * (1 + std::abs(b[i]))) << "element " << i;
}

void for_each_sample(const std::function<void(const OpSample&)>& check) {
  for (const OpSample& row : samples()) {
    SCOPED_TRACE(fmt::format("{}, row {}", row.op, &row - samples().data()));
    try {
      check(row);
    } catch (const Error& error) {
      ADD_FAILURE() << error.what();
    }
  }
}

void check_static_info(const Tensor& symbolic, const Tensor& value) {
  const TensorInfo info = info_of(symbolic);
  EXPECT_EQ(to_string(info.type.dtype), to_string(value.dtype()));
  EXPECT_TRUE(info.type.shape.is_compatible_with(value.shape()))
      << info.type.shape << " was inferred, but the run gives " << value.shape();
  if (!info.ints) return;
  const Ints elements = to_array(value).to_ints();
  ASSERT_EQ(info.ints->size(), elements.size());
  for (size_t i = 0; i < elements.size(); ++i)
    EXPECT_EQ((*info.ints)[i].value_or(elements[i]), elements[i]);
}

TEST(Registry, ShapeRulesAgreeWithRuns) {
  for_each_sample([](const OpSample& row) {
    for (const Knowledge knowledge :
         {Knowledge::values, Knowledge::shapes, Knowledge::alternate_dims, Knowledge::ranks,
          Knowledge::nothing}) {
      const GraphRun run = run_in_graph(body_of(row), row.inputs, knowledge);
      for (size_t i = 0; i < run.values.size(); ++i)
        check_static_info(run.symbolic[i], run.values[i]);
    }
  });
}

TEST(Registry, GradientsAgreeWithFiniteDifferencesToSecondOrder) {
  for_each_sample([](const OpSample& row) {
    const std::vector<int> inputs = differentiated_inputs(row);
    if (inputs.empty()) return;
    const GradientCheckOptions options{.order = row.order, .inputs = inputs, .max_elements = 12};
    EXPECT_EQ(check_gradients(body_of(row), row.inputs, options).mismatch, "");
  });
}

TEST(Registry, GradientsAreTheSameAtUnknownRank) {
  for_each_sample([](const OpSample& row) {
    const std::vector<int> inputs = differentiated_inputs(row);
    Function::Body body = body_of(row);
    for (int order = 1; order <= row.order && !inputs.empty(); ++order) {
      body = derivative_of(body, inputs);
      const Tensors expected = body(row.inputs);
      const Tensors actual = run_in_graph(body, row.inputs, Knowledge::nothing).values;
      for (size_t i = 0; i < expected.size(); ++i) expect_close(actual[i], expected[i]);
    }
  });
}

TEST(Registry, EveryOpHasASample) {
  std::set<std::string> sampled;
  for (const OpSample& row : samples()) {
    sampled.insert(row.op);
    sampled.insert(row.also_covers.begin(), row.also_covers.end());
  }
  std::vector<std::string> missing;
  for (const OpDef* def : all_ops()) {
    // The ops that name or change state have tests of their own.
    if (def->outputs.empty() || def->resource || def->outputs[0].is_reference) continue;
    // These take programs and tables that only their own libraries make: see tests/tensorflow.
    if (def->family == "StableHLO" || def->family == "TensorFlow Text") continue;
    const bool has_rules = has_gradient_rule(*def) || (def->shape && !def->stateful);
    if (has_rules && def->family != kCustomFamily && !sampled.contains(def->name))
      missing.push_back(def->name);
  }
  EXPECT_EQ(join(missing), "");
}

TEST(Registry, EveryOpIsDocumented) {
  for (const OpDef* def : all_ops()) {
    EXPECT_TRUE(def->doc.ends_with('.') || def->family == kCustomFamily) << def->name;
  }
}

}  // namespace
}  // namespace rillet::testing
