// Graphs and their scopes, sessions, traced functions and control flow.
#include <nanobind/stl/function.h>
#include <nanobind/stl/string_view.h>

#include "binding.h"
#include "rillet/control_flow.h"
#include "rillet/limits.h"
#include "rillet/session.h"

namespace rillet::python {
namespace {

/// A scope ends by `close` alone. Python may destroy an object late and on any thread, whose state
/// the scope would then overwrite.
struct OpenScope {
  std::function<void()> close;
};

template <class Scope, class... Arguments>
OpenScope open(const Arguments&... arguments) {
  return {[scope = new Scope(arguments...)] { delete scope; }};
}

OpenScope open_stop_scope(std::optional<double> seconds, const std::stop_source& source) {
  StopOptions options{.token = source.get_token()};
  if (seconds) options.timeout = std::chrono::duration<double>(*seconds);
  return open<StopScope>(options);
}

void bind_scopes(nb::module_& module) {
  nb::class_<std::stop_source>(module, "StopSource")
      .def(nb::init<>())
      .def("request_stop", [](const std::stop_source& source) { source.request_stop(); });
  nb::class_<OpenScope>(module, "Scope")
      .def_static("graph", open<GraphScope, Graph>)
      .def_static("eager", open<EagerScope>)
      .def_static("name", open<NameScope, std::string>)
      .def_static("device", open<DeviceScope, std::string>)
      .def_static("after_operations", open<ControlDependencies, std::vector<Operation>>)
      .def_static("after_tensors", open<ControlDependencies, Tensors>)
      .def_static("stop", open_stop_scope, nb::arg("timeout").none(), nb::arg("source"))
      .def("close", [](OpenScope& scope) { std::exchange(scope.close, nullptr)(); });
}

void bind_building(nb::module_& module) {
  nb::class_<Graph>(module, "Graph")
      .def(nb::init<>())
      .def("tensor", &Graph::tensor)
      .def("operation", &Graph::operation)
      .def("contains", &Graph::contains)
      .def("operations", &Graph::operations);
  module.def("building_graph", building_graph);
  module.def(
      "placeholder",
      [](DType dtype, const Shape& shape, std::string_view name) {
        return placeholder(dtype, shape, name);
      },
      nb::arg(), nb::arg().none(), nb::arg());
  module.def("constant", [](const Tensor& value) { return constant(value); });
  module.def("group", group, kWithoutGil);
  module.def("rename", nb::overload_cast<const Tensor&, std::string_view>(named));
  module.def("rename", nb::overload_cast<const Operation&, std::string_view>(named));
}

Function callable_of(const Session& session, const Tensors& fetches, const Tensors& feeds,
                     const std::vector<Operation>& targets) {
  return session.callable({fetches.begin(), fetches.end()}, {feeds.begin(), feeds.end()},
                          {targets.begin(), targets.end()});
}

void bind_running(nb::module_& module) {
  nb::class_<TensorSpec>(module, "TensorSpec")
      .def(nb::init<DType, Shape>(), nb::arg(), nb::arg().none())
      .def_ro("dtype", &TensorSpec::dtype)
      .def_ro("shape", &TensorSpec::shape);
  nb::class_<Function>(module, "Function")
      .def(nb::new_([](const Function::Body& body, const std::vector<TensorSpec>& signature,
                       const RuntimeOptions& options) {
        return Function(body, {.input_signature = signature, .runtime = options});
      }))
      .def("__call__", &Function::operator(), kWithoutGil);
  nb::class_<Session>(module, "Session")
      .def(nb::init<Graph, RuntimeOptions>())
      .def("graph", &Session::graph)
      .def("callable", callable_of, kWithoutGil)
      .def(
          "variable",
          [](const Session& session, const std::string& name) { return session.variable(name); },
          kWithoutGil);
}

void bind_control_flow(nb::module_& module) {
  using Step = std::function<Tensor(const Tensor&, const Tensor&)>;
  using Transform = std::function<Tensor(const Tensor&)>;
  using Condition = std::function<Tensor(const Tensors&)>;
  module.def(
      "cond",
      [](const Tensor& predicate, const MultiBranch& if_true, const MultiBranch& if_false) {
        return cond(predicate, if_true, if_false);
      },
      kWithoutGil);
  module.def(
      "switch_case",
      [](const Tensor& index, const std::vector<MultiBranch>& branches) {
        return switch_case(index, branches);
      },
      kWithoutGil);
  module.def(
      "while_loop",
      [](const Condition& condition, const Function::Body& body, const Tensors& state) {
        return while_loop(condition, body, state);
      },
      kWithoutGil);
  module.def(
      "scan",
      [](const Step& step, const Tensor& rows, const Tensor& initial) {
        return scan(step, rows, initial);
      },
      kWithoutGil);
  module.def(
      "map", [](const Transform& transform, const Tensor& rows) { return map(transform, rows); },
      kWithoutGil);
}

}  // namespace

void bind_graphs(nb::module_& module) {
  bind_building(module);
  bind_scopes(module);
  bind_running(module);
  bind_control_flow(module);
}

}  // namespace rillet::python
