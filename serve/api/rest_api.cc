#include "api/rest_api.h"

#include "api/metadata.h"
#include "api/page.h"
#include "api/route.h"
#include "page_files.h"
#include "wire/examples.h"
#include "wire/json_output.h"
#include "wire/streams.h"

namespace rillet::serve {
namespace {

constexpr std::string_view kJsonType = "application/json";

Job json_predict_job(const std::shared_ptr<const Servable>& servable, const Json& request,
                     int64_t max_bytes) {
  const Method& method = servable->method(signature_name_in(request));
  JsonInputs inputs = inputs_in(request, *method.signature, max_bytes);
  return {servable, Call(*servable, method, std::move(inputs.tensors)),
          [layout = inputs.layout](const NamedTensors& outputs) {
            return outputs_json(outputs, layout);
          }};
}

template <auto result_of>
Job json_examples_job(const std::shared_ptr<const Servable>& servable, const Json& request,
                      int64_t max_bytes) {
  const Method& method = servable->method(signature_name_in(request));
  const NamedTensors inputs = example_inputs(examples_in(request), max_bytes);
  return {servable, Call(*servable, method, inputs),
          [count = example_count(inputs)](const NamedTensors& outputs) {
            return results_json(result_of(outputs, count));
          }};
}

struct Verb {
  std::string_view api;
  Job (*decode)(const std::shared_ptr<const Servable>&, const Json&, int64_t);
};

const std::map<std::string_view, Verb> kVerbs = {
    {":predict", {"Predict", json_predict_job}},
    {":classify", {"Classify", json_examples_job<classification_of>}},
    {":regress", {"Regress", json_examples_job<regression_of>}}};

std::string status_json(const pb::GetModelStatusResponse& status) {
  JsonWriter json;
  json.message(status);
  return json.finish();
}

std::string metadata_json(const Servable& servable) {
  JsonWriter json;
  json.StartObject();
  json.text("model_spec");
  json.message(spec_of(servable));
  json.text("metadata");
  json.StartObject();
  json.text("signature_def");
  json.message(signatures_of(servable));
  json.EndObject();
  json.EndObject();
  return json.finish();
}

/// Finds what a request asks for. Each method throws, or else sees to the reply and returns its
/// type.
class Router {
 public:
  Router(Engine& engine, const RestRequest& request, const ExchangePtr& exchange)
      : engine_(engine),
        request_(request),
        exchange_(exchange),
        path_(request.target.substr(0, request.target.find('?'))),
        query_(request.target.substr(std::min(path_.size() + 1, request.target.size()))) {}

  std::string_view route() {
    const std::optional<ModelRoute> model = model_route(path_);
    if (request_.method == "POST" && model) return post_to_model(*model);
    if (request_.method == "GET" || request_.method == "HEAD")
      return model ? get_from_model(*model) : get_from_server();
    if (request_.method == "OPTIONS" && network().allows_cors) return answer("", "text/plain");
    refuse();
  }

 private:
  const NetworkOptions& network() const { return engine_.options().network; }

  std::string_view answer(std::string body, std::string_view type = kJsonType) {
    Engine::answer_now(exchange_, [&](Exchange&) { return std::move(body); });
    return type;
  }

  [[noreturn]] void refuse() const {
    fail(ErrorCode::invalid_argument, "Malformed request: {} {}", request_.method, request_.target);
  }

  std::string_view post_to_model(const ModelRoute& route) {
    if (const auto verb = kVerbs.find(route.action); verb != kVerbs.end()) {
      submit_json(route.spec, verb->second);
    } else if (route.action == ":picture" && network().has_page) {
      exchange_->api = "Predict";
      engine_.submit(exchange_, [&engine = engine_, spec = route.spec,
                                 query = parse_query(query_)](Exchange& exchange) {
        return picture_job(engine.servable_for(spec, exchange), exchange.body, query);
      });
    } else {
      refuse();
    }
    return kJsonType;
  }

  void submit_json(const pb::ModelSpec& spec, const Verb& verb) {
    const std::string_view encoding = request_.content_encoding;
    const bool is_gzip = encoding == "gzip";
    require(is_gzip || encoding.empty() || encoding == "identity",
            "the Content-Encoding must be gzip or none, not '{}'", encoding);
    exchange_->api = verb.api;
    engine_.submit(exchange_, [&engine = engine_, spec, &verb, is_gzip](Exchange& exchange) {
      const RequestLimits& limits = engine.options().limits;
      const auto servable = engine.servable_for(spec, exchange);
      std::string text = std::move(exchange.body);
      if (is_gzip) text = inflated(text, limits.request_bytes);
      return verb.decode(servable, parse_json_object(text, limits.tensor_bytes),
                         limits.tensor_bytes);
    });
  }

  std::string_view get_from_model(const ModelRoute& route) {
    if (route.action.empty()) return answer(status_json(engine_.models().status(route.spec)));
    if (route.action == "/metadata")
      return answer(metadata_json(*engine_.models().find(route.spec)));
    if (route.action != "/graph" || !network().has_page) refuse();
    engine_.submit_chore(
        exchange_, [servable = engine_.models().find(route.spec), query = parse_query(query_)](
                       Exchange&) { return graph_svg(*servable, query); });
    return "image/svg+xml";
  }

  std::string_view get_from_server() {
    if (path_ == "/healthz") return answer("ok\n", "text/plain");
    if (path_ == "/readyz") {
      if (!engine_.is_ready())
        fail(kUnavailable, "a model has no version, or the server is stopping");
      return answer("ok\n", "text/plain");
    }
    if (!path_.empty() && path_ == network().metrics_path)
      return answer(engine_.metrics_exposition(), "text/plain; version=0.0.4; charset=utf-8");
    if (network().has_page) {
      if (path_ == "/") return answer(kPageHtml, "text/html; charset=utf-8");
      if (path_ == "/page.css") return answer(kPageStyle, "text/css; charset=utf-8");
      if (path_ == "/page.js") return answer(kPageScript, "text/javascript; charset=utf-8");
      if (path_ == "/overview") return answer(overview_json(engine_));
    }
    if (path_.starts_with("/v1/")) refuse();
    fail(ErrorCode::not_found, "there is nothing at {}", path_);
  }

  Engine& engine_;
  const RestRequest& request_;
  const ExchangePtr& exchange_;
  std::string_view path_;
  std::string_view query_;
};

}  // namespace

std::string_view handle_rest(Engine& engine, const RestRequest& request,
                             const ExchangePtr& exchange) try {
  return Router(engine, request, exchange).route();
} catch (const std::exception&) {
  std::exchange(exchange->reply, {})(current_failure(), {});
  return kJsonType;
}

}  // namespace rillet::serve
