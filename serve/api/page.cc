#include "api/page.h"

#include <absl/strings/numbers.h>

#include "../../cli/graphviz.h"
#include "rillet/drawing.h"
#include "rillet/inputs.h"
#include "wire/json_output.h"

namespace rillet::serve {
namespace {

const Method& method_in(const Query& query, const Servable& servable) {
  return servable.method(query.contains("signature") ? query.at("signature") : "");
}

double number_in(const Query& query, const std::string& key, double otherwise) {
  double number = otherwise;
  if (query.contains(key))
    require(absl::SimpleAtod(query.at(key), &number), "'{}' must be a number", key);
  return number;
}

void write_traffic(JsonWriter& json, const Metrics::OfModel& metrics) {
  Histogram latencies;
  for (const auto& [way, histogram] : metrics.latencies) latencies.merge(histogram);
  int64_t requests = 0;
  for (const auto& [code, count] : metrics.requests) requests += count;
  json.text("requests");
  json.Int64(requests);
  json.text("total_microseconds");
  json.real(latencies.sum);
  json.text("latencies");
  json.StartArray();
  for (int bucket = 0; bucket <= Histogram::kBounds; ++bucket) {
    json.StartArray();
    json.real(Histogram::bound(bucket));
    json.Int64(latencies.counts.at(bucket));
    json.EndArray();
  }
  json.EndArray();
}

void write_task(JsonWriter& json, const Task& task) {
  json.text("classes");
  json.StartArray();
  for (const std::string& name : task.classes) json.text(name);
  json.EndArray();
}

void write_labels(JsonWriter& json, const pb::ModelConfig& config) {
  json.text("labels");
  json.StartObject();
  for (const auto& [label, version] : config.version_labels()) {
    json.text(label);
    json.text(std::to_string(version));
  }
  json.EndObject();
}

}  // namespace

std::string overview_json(Engine& engine) {
  const auto catalog = engine.models().catalog();
  auto metrics = engine.metrics().snapshot();
  JsonWriter json;
  json.StartArray();
  for (const auto& [name, versions] : *catalog) {
    const auto latest = versions.latest();
    json.StartObject();
    json.text("name");
    json.text(name);
    write_labels(json, versions.config);
    write_task(json, latest ? latest->model().task() : Task());
    write_traffic(json, metrics[name]);
    json.EndObject();
  }
  json.EndArray();
  return json.finish();
}

std::string graph_svg(const Servable& servable, const Query& query) {
  // Graphviz cannot be stopped, and takes minutes for thousands of boxes.
  constexpr int64_t kMostLines = 3000;
  const double depth = number_in(query, "depth", 0);
  require(depth >= 0 && depth <= 100, "'depth' must be from 0 to 100, not {}", depth);
  const std::string dot = to_dot(servable.model(), {.depth = static_cast<int>(depth),
                                                    .signature = method_in(query, servable).key});
  require(std::ranges::count(dot, '\n') <= kMostLines,
          "the drawing would have over {} boxes and arrows: choose a lower depth", kMostLines);
  return cli::render(dot, "svg");
}

Job picture_job(const std::shared_ptr<const Servable>& servable, const std::string& picture,
                const Query& query) {
  const Method& method = method_in(query, *servable);
  const Signature::Entries& inputs = method.signature->inputs;
  require(inputs.size() == 1, "a picture needs a signature with one input, not {}", inputs.size());
  const auto& [key, entry] = *inputs.begin();
  const PixelRange own = servable->model().task().pixel_range.value_or(PixelRange{0, 1});
  const PixelRange range = {number_in(query, "black", own.first),
                            number_in(query, "white", own.second)};
  const Tensor value =
      entry.spec.dtype == DType::string
          ? Tensor::of({picture}, entry.spec.shape.rank() == 0 ? Shape{} : Shape{1})
          : picture_as_input(picture, entry.spec, range);
  return {servable, Call(*servable, method, {{key, value}}),
          [](const NamedTensors& outputs) { return outputs_json(outputs, JsonLayout::columns); }};
}

}  // namespace rillet::serve
