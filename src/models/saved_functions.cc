#include "models/saved_functions.h"

#include <algorithm>
#include <set>

#include "core/mutex.h"
#include "models/derived_model.h"
#include "models/saved_traces.h"
#include "runtime/devices.h"
#include "runtime/function_impl.h"
#include "runtime/session_impl.h"

namespace rillet::formats {
namespace {

/// How many of the trace's optional parameters are among `arguments`, if it takes them.
std::optional<size_t> optional_among(const SavedTrace& trace,
                                     const std::vector<Tensor>& arguments) {
  const size_t required = trace.required_types().size();
  if (arguments.size() < required || arguments.size() > trace.parameters.size())
    return std::nullopt;
  size_t optional = arguments.size() - required;
  auto argument = arguments.begin();
  for (const auto& [key, type, fallback] : trace.parameters) {
    if (fallback.defined() && optional == 0) continue;
    if (fallback.defined()) --optional;
    if (type.dtype != argument->dtype() || !type.shape.is_compatible_with(argument->shape()))
      return std::nullopt;
    ++argument;
  }
  return arguments.size() - required;
}

/// The first Python argument on which two equally good traces differ.
std::optional<std::string> open_choice(const SavedTrace& a, const SavedTrace& b) {
  if (a.departures != b.departures) return std::nullopt;
  for (const auto& [name, value] : a.python_values) {
    const auto other = b.python_values.find(name);
    if (other != b.python_values.end() && other->second != value)
      return fmt::format("{}={} and {}={}", name, value, name, other->second);
  }
  return std::nullopt;
}

std::string describe_types(const std::vector<Type>& types) {
  std::vector<std::string> parts;
  parts.reserve(types.size());
  for (const Type& type : types) parts.push_back(to_string(type));
  return "(" + join(parts) + ")";
}

class SavedFunction final : public Function::Impl {
 public:
  SavedFunction(std::string_view path, std::vector<SavedTrace> traces, Session session)
      : path_(path), traces_(std::move(traces)), session_(std::move(session)) {}

  std::shared_ptr<const ConcreteFunction> for_arguments(
      const std::vector<Tensor>& arguments) override {
    const Choice choice = choose(arguments);
    const std::scoped_lock lock(mutex_);
    std::shared_ptr<const ConcreteFunction>& compiled = compiled_[choice];
    if (compiled == nullptr) {
      const Session::Impl& session = session_.impl();
      compiled = std::make_shared<ConcreteFunction>(
          add_call(std::make_shared<Graph::Impl>(), *choice.first, path_, choice.second),
          session.resources, device_for(session.options));
    }
    return compiled;
  }

 private:
  /// A trace, and how many of its optional arguments are given.
  using Choice = std::pair<const SavedTrace*, size_t>;

  Choice choose(const std::vector<Tensor>& arguments) const {
    std::optional<Choice> chosen;
    for (const SavedTrace& trace : traces_) {
      const std::optional<size_t> optional = optional_among(trace, arguments);
      if (!optional) continue;
      if (!chosen) chosen.emplace(&trace, *optional);
      if (const auto values = open_choice(*chosen->first, trace)) {
        fail("'{}' was saved for several Python values, such as {}: choose with `arguments`", path_,
             *values);
      }
    }
    if (!chosen) fail_mismatch(arguments);
    return *chosen;
  }

  [[noreturn]] void fail_mismatch(const std::vector<Tensor>& arguments) const {
    std::vector<Type> given;
    given.reserve(arguments.size());
    for (const Tensor& argument : arguments) given.push_back({argument.dtype(), argument.shape()});
    std::set<std::string> valid;
    for (const SavedTrace& trace : traces_) valid.insert(describe_types(trace.required_types()));
    fail("'{}' was not saved for {}, but for {}", path_, describe_types(given),
         join({valid.begin(), valid.end()}));
  }

  std::string path_;
  std::vector<SavedTrace> traces_;
  Session session_;
  Mutex mutex_;
  std::map<Choice, std::shared_ptr<const ConcreteFunction>> compiled_;
};

Signature add_call_signature(const Graph& graph, const SavedTrace& trace, const std::string& name) {
  const Subgraph call = add_call(graph.impl().shared_from_this(), trace, name);
  Signature signature;
  auto input = call.inputs.begin();
  for (const auto& [key, type, fallback] : trace.parameters) {
    if (!fallback.defined()) signature.inputs[key] = {input++->name(), {type.dtype, type.shape}};
  }
  for (size_t i = 0; i < std::min(call.outputs.size(), trace.results.size()); ++i) {
    const auto& [key, type, fallback] = trace.results[i];
    signature.outputs[key] = {call.outputs[i].name(), {type.dtype, type.shape}};
  }
  return signature;
}

}  // namespace

Function find_saved_function(const SavedObjects& objects, const Session& session,
                             std::string_view path, const SavedFunctionOptions& options) {
  if (objects.graph == nullptr) {
    fail(ErrorCode::not_found,
         "there is no function '{}': only a SavedModel from TensorFlow 2 lists functions", path);
  }
  const SavedTraces saved(objects, session.graph());
  const int object = saved.find(path);
  require(saved.is_traced_function(object),
          "'{}' is no function, or was saved without being traced", path);
  std::vector<SavedTrace> traces = saved.traces(object, options);
  if (traces.empty()) {
    std::vector<std::string> asked = {fmt::format("training={}", options.training)};
    for (const auto& [name, value] : options.arguments)
      asked.push_back(fmt::format("{}={}", name, to_string(value)));
    const bool lacks_training = options.training && asked.size() == 1;
    fail(ErrorCode::not_found, "'{}' was not saved with {}{}", path, join(asked),
         lacks_training ? "; a Keras 3 export holds only its inference mode" : "");
  }
  return Function(std::make_shared<SavedFunction>(path, std::move(traces), session));
}

Signatures add_call_signatures(const SavedObjects& objects, const Graph& graph) {
  constexpr const char* kCall = "__call__";
  if (objects.graph == nullptr) return {};
  const SavedTraces saved(objects, graph);
  if (!saved.root_has(kCall)) return {};
  Signatures signatures;
  std::set<std::string> seen;
  for (const SavedTrace& trace : saved.traces(saved.find(kCall), {})) {
    const bool is_callable = std::ranges::count(trace.captures, nullptr) == 0;
    if (!is_callable || !seen.insert(describe_types(trace.required_types())).second) continue;
    const std::string key = signatures.empty() ? std::string(kDefaultSignature)
                                               : fmt::format("call_{}", signatures.size());
    signatures[key] = add_call_signature(graph, trace, key);
  }
  return signatures;
}

}  // namespace rillet::formats
