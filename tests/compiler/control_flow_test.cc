// Loops and branches in the compiler, against the reference evaluator.
#include <gtest/gtest.h>

#include "compiler/loops/open_loop.h"
#include "compiler/loops/reorder.h"
#include "compiler/program.h"
#include "cpu/harness.h"
#include "evaluator/evaluate.h"
#include "runtime/devices.h"

namespace rillet::compiler {
namespace {

using cpu::testing::Random;
using ir::Value;
using Role = RegionInput::Role;

// A recurrent cell with a counter, two states and a cache, put together at random.
class RandomLoop {
 public:
  explicit RandomLoop(Random& random)
      : random_(random),
        turns_(random.between(1, 6)),
        state_{DType::float64, {random.size({1, 2, 30}), random.size({1, 3, 16})}} {}

  ir::Module build() {
    const bool counts_down = random_.chance(3);
    const auto last = static_cast<double>(turns_ - 1);
    input(Role::carried, outer_.scalar(DType::boolean, 1));
    const Value turn = input(Role::carried, outer_.scalar(DType::int32, counts_down ? last : 0));
    const Value next_turn = counts_down ? turn - 1 : turn + 1;
    Value goes_on = counts_down ? next_turn >= 0 : next_turn <= last;
    const Type list{state_.dtype, Shape{turns_}.concat(state_.shape)};
    Value cache = input(Role::carried, parameter(list));
    for (const Role role : {Role::carried, Role::carried, Role::invariant})
      values_.push_back(input(role, parameter(state_)));
    values_.push_back(gather(input(Role::invariant, parameter(list)), turn));
    if (random_.chance(3)) values_.push_back(gather(cache, turn));
    const Type square{state_.dtype, {state_.shape[1], state_.shape[1]}};
    const Value gradient = input(Role::carried, parameter(square));
    weights_ = input(Role::invariant, parameter(square));
    if (random_.chance(4)) values_.push_back(dot(pick(), gradient));
    for (int step = 0; step < 8; ++step) values_.push_back(compute(turn));
    const Value before = std::exchange(cache, update(cache, turn));
    if (random_.chance(3)) values_.push_back(gather(before, next_turn - 1));
    if (random_.chance(3)) values_.push_back(gather(cache, next_turn));

    const bool exits_early = random_.chance(3);
    if (exits_early) goes_on = goes_on & is_positive(values_.back());
    std::vector<Value> results = {goes_on, next_turn, cache, pick(), pick()};
    results.push_back(gradient + dot(pick(), pick(), {.transpose_a = true}));
    if (!exits_early && random_.chance(2)) results.insert(results.end(), {pick(), pick()});
    OpenLoop loop{body_.finish(results), inputs_};
    count_turns(loop);
    EXPECT_EQ(loop.turns, exits_early && turns_ > 1 ? std::nullopt : std::optional(turns_));
    std::vector<bool> wanted = {false, true};
    while (wanted.size() < results.size()) wanted.push_back(!random_.chance(4));
    const std::vector<Value> all = add_while(outer_, std::move(loop), wanted).value();
    results.clear();
    for (size_t i = 0; i < all.size(); ++i) {
      if (wanted[i]) results.push_back(all[i]);
    }
    return outer_.finish(results);
  }

 private:
  Value parameter(const Type& type) { return outer_.parameter(type, random_.variability()); }
  Value pick() { return random_.pick(values_); }
  static Value is_positive(Value x) { return reduce(ir::ScalarOp::add, x, {0, 1}) > 0; }

  Value input(Role role, Value value) {
    inputs_.push_back({role, value, role == Role::carried ? carried_++ : -1});
    return body_.parameter(value.type());
  }

  // Runs `change` on copies of the values if the first of the others is positive.
  Value maybe(const std::vector<Value>& values,
              const std::function<Value(std::vector<Value>)>& change) {
    std::vector<RegionInput> inputs;
    inputs.reserve(values.size());
    for (const Value value : values) inputs.push_back({Role::invariant, value});
    std::vector<ir::Module> branches;
    for (const bool changes : {false, true}) {
      ir::Builder branch;
      std::vector<Value> inner;
      inner.reserve(values.size());
      for (const Value value : values) inner.push_back(branch.parameter(value.type()));
      branches.push_back(branch.finish({changes ? change(inner) : inner[0]}));
    }
    const Value index = convert(is_positive(pick()), DType::int32);
    return add_case(index, branches, {inputs, inputs}).value()[0];
  }

  Value compute(Value turn) {
    const Value a = pick();
    if (random_.chance(8)) return maybe({a, weights_}, [](auto x) { return dot(x[0], x[1]); });
    return random_.pick<Value>({a + pick(), tanh(a), a * convert(turn, a.dtype()), reverse(a, {1}),
                                dot(a, weights_, {.transpose_b = random_.chance(2)}),
                                dot(a, weights_ * 0.5), a * slice_axis(weights_, 0, 0, 1)});
  }

  Value update(Value cache, Value turn) {
    const auto write = [](std::vector<Value> x) {
      return dynamic_update(x[0], reshape(x[1], Shape{1}.concat(x[1].shape())), x[2] - 1, 0);
    };
    return random_.pick<Value>({scatter(ir::ScalarOp::select, cache, turn, pick()),
                                scatter(ir::ScalarOp::add, cache, turn, pick()),
                                write({write({cache, pick(), turn + 2}), pick(), turn}),
                                maybe({cache, pick(), turn}, write)});
  }

  Random& random_;
  int64_t turns_;
  Type state_;
  ir::Builder outer_;
  ir::Builder body_;
  std::vector<RegionInput> inputs_;
  int carried_ = 0;
  std::vector<Value> values_;
  Value weights_;
};

std::vector<Array> random_arguments(const ir::Module& module, Random& random) {
  std::vector<Array> arguments;
  for (const ir::Instruction& instruction : module.instructions) {
    if (instruction.opcode != ir::Opcode::parameter) continue;
    Array& argument = arguments.emplace_back(instruction.type);
    for (double& element : argument.mutable_data<double>())
      element = static_cast<double>(random.between(-800, 800)) / 3201;
    if (instruction.variability == ir::Variability::stable) argument.restamp();
  }
  return arguments;
}

TEST(ControlFlow, CompiledGivesWhatTheReferenceDoes) {
  for (unsigned seed = 0; seed < 400; ++seed) {
    Random random(seed);
    const ir::Module module = RandomLoop(random).build();
    const std::vector<Array> arguments = random_arguments(module, random);
    const std::vector<Array> expected = reference::evaluate(module, arguments);
    std::vector<const Array*> parameters;
    std::vector<Donation> donations;
    for (const Array& argument : arguments) {
      if (argument.stamp() == 0) donations.push_back({static_cast<int>(parameters.size())});
      parameters.push_back(&argument);
    }
    const Backend backend = seed % 4 == 0 ? Backend::reference : Backend::cpu;
    const Program program(module, static_cast<int>(arguments.size()), device_for({backend}),
                          donations);
    std::vector<Array> actual(expected.size());
    program.run(parameters, actual);
    for (size_t i = 0; i < expected.size(); ++i) {
      ASSERT_EQ(actual[i].type(), expected[i].type());
      for (int64_t at = 0; at < expected[i].size(); ++at) {
        ASSERT_NEAR(actual[i].view(at, {}).to_double(), expected[i].view(at, {}).to_double(), 1e-8)
            << "seed " << seed << ", result " << i << "\n"
            << to_string(module);
      }
    }
  }
}

TEST(ControlFlow, ReadersOfTheOldValueGoAheadOfAnUpdateThatTheyDoNotNeed) {
  ir::Builder builder;
  const Value cache = builder.parameter({DType::float32, {100, 4}});
  const Value row = builder.parameter({DType::float32, {1, 4}});
  const Value start = builder.parameter({DType::int32, {}});
  const Value updated = dynamic_update(cache, row, start, 0);
  const Value change = updated - cache;
  const ir::Module module =
      read_before_updating(builder.finish({updated, change, gather(cache, start + 1)}));
  const auto place = [&](int result) { return module.storage_of(module.results[result]); };
  EXPECT_LT(place(2), place(0));
  EXPECT_LT(place(0), place(1));
}

TEST(ControlFlow, AChainOfUpdatesStaysInTheMemoryOfADonatedInput) {
  ir::Builder builder;
  Value cache = builder.parameter({DType::float32, {100, 4}});
  const Value row = builder.parameter({DType::float32, {1, 4}});
  for (const double start : {3, 500})
    cache = dynamic_update(cache, row, builder.scalar(DType::int32, start), 0);
  const std::vector<Donation> donations = {{0}};
  const Program program(builder.finish({cache}), 2, device_for({}), donations);
  const Array given = Array::zeros(DType::float32, {100, 4});
  const Array values = Array::from_ints(DType::float32, {1, 2, 3, 4}, {1, 4});
  std::vector<const Array*> parameters = {&given, &values};
  std::vector<Array> results(1);
  program.run(parameters, results);
  EXPECT_EQ(results[0].raw(), given.raw());
  EXPECT_EQ(results[0].data<float>()[13], 2);
  EXPECT_EQ(results[0].data<float>()[399], 4);
  const Array first = results[0];  // The input is now shared, so it must be left alone.
  program.run(parameters, results);
  EXPECT_NE(results[0].raw(), given.raw());
}

}  // namespace
}  // namespace rillet::compiler
