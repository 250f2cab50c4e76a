// Ops whose inputs are handles, lists or functions. Each row makes those from plain tensors.
#include "graph/handles.h"
#include "graph/subgraph.h"
#include "ops/op_samples.h"
#include "rillet/rillet.h"
#include "runtime/trace.h"

namespace rillet::testing {
namespace {

using Tensors = std::vector<Tensor>;
using Rows = std::vector<OpSample>;

Attrs doubles(const char* attr = "element_dtype") { return {{attr, DType::float64}}; }

// A row of a matrix and a vector, from which `body` makes one result.
OpSample row(const char* op, std::vector<std::string> also_covers,
             const std::function<Tensor(const Tensor& rows, const Tensor& item)>& body) {
  return {.op = op,
          .inputs = {sample({3, 2}), sample({2})},
          .body = [body](const Tensors& x) { return Tensors{body(x[0], x[1])}; },
          .also_covers = std::move(also_covers)};
}

Tensor list_of(const Tensor& rows) { return call("TensorListFromTensor", {rows, -1}); }
Tensor stacked(const Tensor& list) { return call("TensorListStack", {list, {2}}, doubles()); }

Rows identity_rows() {
  Rows rows;
  for (const char* op : {"Identity", "Snapshot", "GuaranteeConst", "DebugGradientIdentity",
                         "DeepCopy", "PlaceholderWithDefault", "StopGradient", "ToBool"}) {
    rows.push_back({op, {sample({2, 3})}});
  }
  rows.push_back({"PreventGradient", {sample({2})}, {}, std::vector<int>()});
  rows.push_back({"IdentityN", {sample({2, 3}), sample({4})}});
  rows.push_back({.op = "Const",
                  .attrs = {{"value", sample({2})}},
                  .also_covers = {"HostConst", "Placeholder", "PlaceholderV2"}});
  rows.push_back({"FakeParam", {}, {{"dtype", DType::float32}, {"shape", Shape{kUnknownDim, 2}}}});
  rows.push_back({"_CheckedGradient", {sample({2, 3}), Tensor::of<int64_t>({2, 3})}});
  rows.push_back(row("_CustomGradient", {}, [](const Tensor& x, const Tensor& /*item*/) {
    return custom_gradient(sin(x), {x},
                           [&](const Tensor& g) { return std::vector<Gradient>{g * cos(x)}; });
  }));
  return rows;
}

Rows list_rows() {
  return {
      row("TensorListFromTensor", {"TensorListStack", "_ListTake", "_ListAdd"},
          [](const Tensor& x, const Tensor& /*item*/) { return stacked(list_of(x)); }),
      row("TensorListSetItem", {"_ListClear"},
          [](const Tensor& x, const Tensor& item) {
            return stacked(call("TensorListSetItem", {list_of(x), 1, item}));
          }),
      row("TensorListGetItem", {},
          [](const Tensor& x, const Tensor& /*item*/) {
            return call("TensorListGetItem", {list_of(x), 2, {2}}, doubles());
          }),
      row("TensorListGather", {},
          [](const Tensor& x, const Tensor& /*item*/) {
            return call("TensorListGather", {list_of(x), {2, 0, 2}, -1}, doubles());
          }),
      row("TensorListPushBack", {"TensorListLength", "EmptyTensorList"},
          [](const Tensor& /*x*/, const Tensor& item) {
            const Tensor empty = call("EmptyTensorList", {-1, -1}, doubles());
            return stacked(call("TensorListPushBack",
                                {call("TensorListPushBack", {empty, item}), item * item}));
          }),
      row("TensorListPopBack", {},
          [](const Tensor& x, const Tensor& /*item*/) {
            const Operation pop = operation("TensorListPopBack", {list_of(x), -1}, doubles());
            return stacked(pop.output(0)) * pop.output(1);
          }),
      row("TensorListScatter", {},
          [](const Tensor& x, const Tensor& /*item*/) {
            return stacked(call("TensorListScatter", {x, {3, 0, 1}, -1}));
          }),
      row("TensorListScatterV2", {},
          [](const Tensor& x, const Tensor& /*item*/) {
            return stacked(call("TensorListScatterV2", {x, {3, 0, 1}, -1, 5}));
          }),
      row("TensorListScatterIntoExistingList", {"TensorListReserve"},
          [](const Tensor& x, const Tensor& /*item*/) {
            const Tensor reserved = call("TensorListReserve", {{2}, 4}, doubles());
            return stacked(call("TensorListScatterIntoExistingList", {reserved, x, {3, 0, 1}}));
          }),
      row("TensorListResize", {},
          [](const Tensor& x, const Tensor& /*item*/) {
            return stacked(call("TensorListResize", {list_of(x), 2}));
          }),
      row("TensorListSplit", {"TensorListConcat", "TensorListConcatV2"},
          [](const Tensor& x, const Tensor& /*item*/) {
            return call("TensorListConcat", {call("TensorListSplit", {x, -1, {1, 2}})}, doubles());
          }),
      row("TensorListPushBackBatch", {"TensorListConcatLists"},
          [](const Tensor& x, const Tensor& item) {
            const Tensor lists =
                call("TensorListPushBackBatch", {stack({list_of(x)}), stack({item})});
            return stacked(reshape(call("TensorListConcatLists", {lists, lists}), {}));
          }),
      row("OptionalFromValue", {"OptionalGetValue", "OptionalHasValue", "OptionalNone"},
          [](const Tensor& x, const Tensor& item) {
            const Tensor some = call("OptionalFromValue", {x, item});
            const Operation parts = operation("OptionalGetValue", {some},
                                              {{"output_types", std::vector(2, DType::float64)}});
            return where(call("OptionalHasValue", {call("OptionalNone", {})}), x,
                         parts.output(0) * parts.output(1));
          }),
  };
}

Rows tensor_array_rows() {
  const auto make = [](int size) {
    return operation("TensorArrayV3", {size},
                     {{"dtype", DType::float64}, {"clear_after_read", false}});
  };
  return {
      row("TensorArrayWriteV3", {"TensorArrayReadV3"},
          [=](const Tensor& /*x*/, const Tensor& item) {
            const Operation array = make(2);
            const Tensor flow =
                call("TensorArrayWriteV3", {array.output(0), 1, item, array.output(1)});
            const auto read = [&] {
              return call("TensorArrayReadV3", {array.output(0), 1, flow}, doubles("dtype"));
            };
            return read() * read();
          }),
      row("TensorArrayScatterV3", {"TensorArrayGatherV3"},
          [=](const Tensor& x, const Tensor& /*item*/) {
            const Operation array = make(3);
            const Tensor flow =
                call("TensorArrayScatterV3", {array.output(0), {2, 0, 1}, x, array.output(1)});
            return call("TensorArrayGatherV3", {array.output(0), {0, 2}, flow}, doubles("dtype"));
          }),
      row("TensorArraySplitV3", {"TensorArrayConcatV3"},
          [=](const Tensor& x, const Tensor& /*item*/) {
            const Operation array = make(2);
            const Tensor flow =
                call("TensorArraySplitV3", {array.output(0), x, {2, 1}, array.output(1)});
            return call("TensorArrayConcatV3", {array.output(0), flow}, doubles("dtype"));
          }),
  };
}

FunctionRef function_of_two(const std::function<Tensor(const Tensor&, const Tensor&)>& body) {
  Trace trace(Trace::Capture::symbolic);
  const Tensor a = trace.parameter({.type = {DType::float64, Shape::unknown()}});
  const Tensor b = trace.parameter({.type = {DType::float64, Shape::unknown()}});
  return std::make_shared<const FunctionDef>("f", trace.finish({body(a, b)}).body);
}

Rows call_rows() {
  const FunctionRef product =
      function_of_two([](const Tensor& a, const Tensor& b) { return sin(a) * b; });
  const FunctionRef other = function_of_two([](const Tensor& a, const Tensor& b) { return a + b; });
  const Attrs attrs = {{"Tout", std::vector{DType::float64}},
                       {"f", product},
                       {"then_branch", product},
                       {"else_branch", other},
                       {"branches", std::vector{other, product}}};
  const Tensor a = sample({3, 2});
  const Tensor b = sample({2});
  return {
      {"PartitionedCall", {a, b}, attrs},
      {"StatefulPartitionedCall", {a, b}, attrs},
      {"BatchFunction",
       {a, b},
       Attrs(attrs).set("Tin", std::vector{a.dtype()}).set("Tcaptured", std::vector{b.dtype()})},
      {"If", {Tensor::scalar(true), a, b}, attrs},
      {"StatelessIf", {Tensor::scalar(false), a, b}, attrs},
      {"Case", {integer(7), a, b}, attrs},
      {"StatelessCase", {integer(0), a, b}, attrs}};
}

// In eager code these are C++ control flow, so the test at unknown rank compares the rules with
// that.
Rows control_rows() {
  return {
      row("Merge", {"Switch", "_SwitchN"},
          [](const Tensor& x, const Tensor& item) {
            return cond(max(item) > 0, [&] { return sin(x) * item; }, [&] { return x + 1; });
          }),
      row("While", {"StatelessWhile", "_RecordingWhile", "_RecordedValue"},
          [](const Tensor& x, const Tensor& item) {
            const auto turn = [&](const Tensors& now) {
              const Tensor next = cond(
                  now[0] % 2 == 0, [&] { return tanh(now[1] * item); }, [&] { return now[1] * x; });
              return Tensors{now[0] + 1, next};
            };
            return while_loop([](const Tensors& now) { return now[0] < 3; }, turn,
                              {integer(0), x})[1];
          }),
      row("While", {},
          [](const Tensor& x, const Tensor& item) {
            return scan([](const Tensor& state, const Tensor& next) { return tanh(state * next); },
                        x, item);
          }),
  };
}

// The input becomes a variable's value, and takes that variable's gradient as its own.
OpSample variable_row(const char* op, const std::vector<Tensor>& indices) {
  const Variable variable(zeros({3, 2}, DType::float64));
  const auto body = [=](const Tensors& x) {
    variable.assign(x[0]);
    Tensors inputs = indices;
    inputs.insert(inputs.begin(), variable.handle());
    const GradientTape tape;
    const Tensor read = call(op, inputs, doubles("dtype"));
    return Tensors{custom_gradient(read, {x[0]}, [&](const Tensor& upstream) {
      return tape.gradients({read}, {variable}, {.upstream = {upstream}});
    })};
  };
  return {.op = op, .inputs = {sample({3, 2})}, .body = body};
}

Rows variable_rows() {
  return {variable_row("ReadVariableOp", {}), variable_row("ResourceGather", {ints({2, 0, 2})}),
          variable_row("ResourceGatherNd", {ints({2, 1, 0, 0}, {2, 2})})};
}

// TensorFlow 1's form of: while (x < limit) x = exp(x).
constexpr const char* kFrame = R"(
  node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_DOUBLE } } }
  node { name: "limit" op: "Placeholder" attr { key: "dtype" value { type: DT_DOUBLE } } }
  node { name: "enter" op: "Enter" input: "x" attr { key: "frame_name" value { s: "loop" } } }
  node { name: "bound" op: "Enter" input: "limit" attr { key: "frame_name" value { s: "loop" } } }
  node { name: "merge" op: "Merge" input: ["enter", "next"]
         attr { key: "N" value { i: 2 } } attr { key: "T" value { type: DT_DOUBLE } } }
  node { name: "less" op: "Less" input: ["merge", "bound"] }
  node { name: "go" op: "LoopCond" input: "less" }
  node { name: "switch" op: "Switch" input: ["merge", "go"] }
  node { name: "exp" op: "Exp" input: "switch:1" }
  node { name: "next" op: "NextIteration" input: "exp" }
  node { name: "exit" op: "Exit" input: "switch" }
)";

Rows frame_rows() {
  const Model model = load_from_memory(kFrame);
  return {{.op = "Enter",
           .inputs = {Tensor::scalar(0.25), Tensor::scalar(2.0)},
           .body =
               [model](const Tensors& x) {
                 return model.run({"exit"}, {{"x", x[0]}, {"limit", x[1]}});
               },
           .also_covers = {"Exit", "LoopCond", "NextIteration"}}};
}

const SampleTable kVariables(variable_rows);
const SampleTable kFrames(frame_rows);
const SampleTable kIdentities(identity_rows);
const SampleTable kLists(list_rows);
const SampleTable kTensorArrays(tensor_array_rows);
const SampleTable kCalls(call_rows);
const SampleTable kControl(control_rows);

}  // namespace
}  // namespace rillet::testing
