#include "job.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "inputs.h"
#include "rillet/error.h"
#include "rillet/gradients.h"

namespace rillet::cli {
namespace {

std::vector<Endpoint> endpoints(const std::vector<std::string>& names) {
  return {names.begin(), names.end()};
}

size_t position(const std::vector<std::string>& names, const std::string& name) {
  return std::find(names.begin(), names.end(), name) - names.begin();
}

bool contains(const std::vector<std::string>& names, const std::string& name) {
  return position(names, name) < names.size();
}

bool is_variable(const Operation& node) {
  return node.op() == "VarHandleOp" || node.op() == "VariableV2" || node.op() == "Variable";
}

/// Sorts tensors so that each comes after those that it is computed from.
void sort_as_in_graph(std::vector<std::string>& tensors, const Graph& graph) {
  if (tensors.size() < 2) return;
  std::map<std::string, size_t> place;
  for (const Operation& node : graph.operations()) place.emplace(node.name(), place.size());
  std::sort(tensors.begin(), tensors.end(), [&](const auto& a, const auto& b) {
    return place.at(node_name(a)) < place.at(node_name(b));
  });
}

/// Those of `tensors` that are computed from one of `sources`.
std::vector<std::string> depending_on(const std::vector<std::string>& sources,
                                      std::vector<std::string> tensors, const Graph& graph) {
  std::set<std::string> reached;
  for (const Operation& node : graph.operations()) {
    for (const Tensor& input : node.inputs()) {
      if (contains(sources, input.name()) || reached.contains(node_name(input.name())))
        reached.insert(node.name());
    }
  }
  std::erase_if(tensors,
                [&](const std::string& name) { return !reached.contains(node_name(name)); });
  return tensors;
}

/// `fed` in place of `computed`, but with the gradient still flowing on to `computed`.
Tensor standing_in(const Tensor& fed, const Tensor& computed) {
  return custom_gradient(fed, {computed},
                         [](const Tensor& upstream) { return std::vector<Gradient>{upstream}; });
}

[[noreturn]] void refuse_unconnected(const std::string& source, bool has_float_results) {
  throw Error(ErrorCode::invalid_argument,
              fmt::format("there is no gradient with respect to '{}': {}", source,
                          has_float_results
                              ? "the results do not depend on it, or only through integers or ops "
                                "without a gradient, such as ArgMax and StopGradient"
                              : "none of the results is floating"));
}

}  // namespace

Job::Job(Model model, const Options& options)
    : model_(std::move(model)),
      options_(options),
      names_(model_, options),
      inputs_(read_inputs(options, names_)),
      result_names_(options.fetches) {
  for (const auto& [name, value] : inputs_) add_feed(names_.input(name), name, value);
  if (result_names_.empty() && !model_.signatures().empty()) {
    for (const auto& [key, entry] : model_.signature(options.signature).outputs) {
      result_names_.push_back(key);
    }
  } else if (result_names_.empty() && options.before.empty()) {
    throw UsageError("the model has no signature, so name its results with --fetch");
  }
  for (const std::string& name : result_names_) fetches_.push_back(names_.output(name));
  for (const std::string& name : options.wrt) {
    sources_.push_back(model_.graph().tensor(names_.input(name).tensor).name());
    result_names_.push_back("grad/" + name);
  }
}

void Job::add_feed(const Signature::Entry& input, const std::string& name, const Tensor& value) {
  const TensorSpec& spec = input.spec;
  const bool is_key = names_.signature() != nullptr && names_.signature()->inputs.contains(name);
  if (is_key && (value.dtype() != spec.dtype || !spec.shape.is_compatible_with(value.shape()))) {
    throw Error(
        ErrorCode::invalid_argument,
        fmt::format("the input '{}' must be {}{}, but it is {}{}", name, to_string(spec.dtype),
                    to_string(spec.shape), to_string(value.dtype()), to_string(value.shape())));
  }
  // Of several names for one tensor, the last counts.
  const std::string tensor = model_.graph().tensor(input.tensor).name();
  if (!contains(feeds_, tensor)) feeds_.push_back(tensor);
  feed_values_.resize(feeds_.size());
  feed_values_[position(feeds_, tensor)] = value;
}

void Job::run_before() const {
  NamedTensors feeds;
  for (size_t i = 0; i < feeds_.size(); ++i) feeds[feeds_[i]] = feed_values_[i];
  for (const std::string& name : options_.before) {
    if (!model_.signatures().contains(name)) {
      model_.run({}, feeds, {node_name(name)});
      continue;
    }
    // Signatures may use one key for different tensors.
    const Signature& signature = model_.signature(name);
    NamedTensors own_feeds = feeds;
    for (const auto& [key, input] : signature.inputs) {
      if (inputs_.contains(key)) own_feeds[input.tensor] = inputs_.at(key);
    }
    std::vector<std::string> outputs;
    for (const auto& [key, output] : signature.outputs) outputs.push_back(output.tensor);
    model_.run(outputs, own_feeds);
  }
}

Function Job::function() const {
  if (sources_.empty()) return model_.session().callable(endpoints(fetches_), endpoints(feeds_));
  return Function([this](const auto& values) { return results_and_gradients(values); },
                  {.runtime = options_.load.runtime});
}

std::vector<Tensor> Job::results_and_gradients(std::vector<Tensor> values) const {
  const Session& session = model_.session();
  std::vector<std::string> feeds = feeds_;
  const std::vector<std::string> on_path = depending_on(sources_, feeds_, model_.graph());
  std::vector<std::string> ordered = sources_;
  for (const std::string& name : on_path) {
    if (!contains(ordered, name)) ordered.push_back(name);
  }
  sort_as_in_graph(ordered, model_.graph());

  // A tensor in the middle of the graph is computed first and then fed, so that it can be watched.
  GradientTape tape;
  std::map<std::string, Source> watched;
  for (const std::string& name : ordered) {
    if (contains(on_path, name)) {  // As in TensorFlow, a feed does not cut the gradient's path.
      const auto place = static_cast<int64_t>(position(feeds, name));
      std::vector<std::string> other_feeds = feeds;
      std::vector<Tensor> other_values = values;
      other_feeds.erase(other_feeds.begin() + place);
      other_values.erase(other_values.begin() + place);
      values[place] = standing_in(
          values[place], session.callable({name}, endpoints(other_feeds))(other_values)[0]);
    }
    if (!contains(feeds, name) && is_variable(model_.graph().operation(node_name(name)))) {
      watched.emplace(name, session.variable(node_name(name)));
    } else {
      if (!contains(feeds, name)) {
        values.push_back(session.callable({name}, endpoints(feeds))(values)[0]);
        feeds.push_back(name);
      }
      watched.emplace(name, values[position(feeds, name)]);
    }
    tape.watch(watched.at(name));
  }

  std::vector<Tensor> results = session.callable(endpoints(fetches_), endpoints(feeds))(values);
  std::vector<Tensor> targets;
  std::copy_if(results.begin(), results.end(), std::back_inserter(targets),
               [](const Tensor& result) { return is_floating(result.dtype()); });
  Sources sources;
  for (const std::string& name : sources_) sources.push_back(watched.at(name));
  const std::vector<Gradient> gradients = tape.gradients(targets, sources);
  for (size_t i = 0; i < gradients.size(); ++i) {
    if (!gradients[i].connected()) refuse_unconnected(options_.wrt[i], !targets.empty());
    results.push_back(gradients[i].dense());
  }
  return results;
}

}  // namespace rillet::cli
