#include "api/grpc_api.h"

#include <set>

#include "api/metadata.h"
#include "wire/examples.h"
#include "wire/json_output.h"

namespace rillet::serve {
namespace {

/// Such requests are parsed on a transport's thread.
constexpr int64_t kLongestQuery = 64 << 10;

template <class Message>
Message request_of(Exchange& exchange, int64_t max_bytes) {
  Message message;
  parse_into(message, *exchange.message, max_bytes);
  return message;
}

template <class Message>
Message request_of(Exchange& exchange, const Engine& engine) {
  return request_of<Message>(exchange, engine.options().limits.request_bytes);
}

Job predict_job(Engine& engine, Exchange& exchange) {
  auto request = request_of<pb::PredictRequest>(exchange, engine);
  const auto servable = engine.servable_for(request.model_spec(), exchange);
  const Method& method = servable->method(request.model_spec().signature_name());
  Call call(*servable, method, take_inputs(request, engine.options().limits.tensor_bytes),
            {request.output_filter().begin(), request.output_filter().end()});
  const bool as_content = engine.options().network.answers_with_tensor_content;
  return {servable, std::move(call), [servable, &method, as_content](const NamedTensors& outputs) {
            pb::PredictResponse response;
            *response.mutable_model_spec() = spec_of(*servable, method.key);
            for (const auto& [key, value] : outputs)
              write_tensor(value, as_content, (*response.mutable_outputs())[as_utf8(key)]);
            return response.SerializeAsString();
          }};
}

template <class Response, auto result_of>
Job examples_job(Engine& engine, Exchange& exchange) {
  const auto request = request_of<pb::ExamplesRequest>(exchange, engine);
  const auto servable = engine.servable_for(request.model_spec(), exchange);
  const Method& method = servable->method(request.model_spec().signature_name());
  const NamedTensors inputs = example_inputs(request.input(), engine.options().limits.tensor_bytes);
  return {servable, Call(*servable, method, inputs),
          [servable, &method, count = example_count(inputs)](const NamedTensors& outputs) {
            Response response;
            *response.mutable_model_spec() = spec_of(*servable, method.key);
            *response.mutable_result() = result_of(outputs, count);
            return response.SerializeAsString();
          }};
}

void check_tasks(const pb::MultiInferenceRequest& request, const Servable& servable) {
  std::set<const Method*> methods;
  for (const auto& task : request.tasks()) {
    require(task.model_spec().name() == servable.name(),
            "all tasks must name the same model, not '{}' and '{}'", servable.name(),
            task.model_spec().name());
    const Method& method = servable.method(task.model_spec().signature_name());
    require(methods.insert(&method).second, "two tasks name the signature '{}'", method.key);
    if (task.method_name() != kClassifyMethod && task.method_name() != kRegressMethod) {
      fail(ErrorCode::unimplemented, "a task's method_name must be {} or {}, not '{}'",
           kClassifyMethod, kRegressMethod, task.method_name());
    }
  }
}

std::string run_tasks(const pb::MultiInferenceRequest& request, const Servable& servable,
                      const NamedTensors& inputs) {
  pb::MultiInferenceResponse response;
  for (const auto& task : request.tasks()) {
    const Method& method = servable.method(task.model_spec().signature_name());
    const NamedTensors outputs = Call(servable, method, inputs).run();
    auto& result = *response.add_results();
    *result.mutable_model_spec() = spec_of(servable, method.key);
    if (task.method_name() == kClassifyMethod) {
      *result.mutable_classification_result() = classification_of(outputs, example_count(inputs));
    } else {
      *result.mutable_regression_result() = regression_of(outputs, example_count(inputs));
    }
  }
  return response.SerializeAsString();
}

Job multi_inference_job(Engine& engine, Exchange& exchange) {
  auto request = request_of<pb::MultiInferenceRequest>(exchange, engine);
  require(request.tasks_size() > 0, "the request has no tasks");
  const auto servable = engine.servable_for(request.tasks(0).model_spec(), exchange);
  check_tasks(request, *servable);
  const NamedTensors inputs = example_inputs(request.input(), engine.options().limits.tensor_bytes);
  return {servable, {}, [servable, inputs, request = std::move(request)](const NamedTensors&) {
            return run_tasks(request, *servable, inputs);
          }};
}

std::string model_metadata(Engine& engine, Exchange& exchange) {
  const auto request = request_of<pb::ModelRequest>(exchange, kLongestQuery);
  require(request.metadata_field_size() > 0, "the request must name a metadata_field");
  for (const std::string& field : request.metadata_field())
    require(field == "signature_def", "the only metadata_field is signature_def, not '{}'", field);
  const auto servable = engine.models().find(request.model_spec());
  pb::GetModelMetadataResponse response;
  *response.mutable_model_spec() = spec_of(*servable);
  (*response.mutable_metadata())["signature_def"].PackFrom(signatures_of(*servable));
  return response.SerializeAsString();
}

std::string model_status(Engine& engine, Exchange& exchange) {
  const auto request = request_of<pb::ModelRequest>(exchange, kLongestQuery);
  return engine.models().status(request.model_spec()).SerializeAsString();
}

std::string check_health(Engine& engine, Exchange& exchange) {
  const std::string service = request_of<pb::HealthCheckRequest>(exchange, kLongestQuery).service();
  const std::set<std::string_view> services = {"", "ModelService", "PredictionService",
                                               "tensorflow.serving.ModelService",
                                               "tensorflow.serving.PredictionService"};
  if (!services.contains(service)) fail(ErrorCode::not_found, "there is no service '{}'", service);
  pb::HealthCheckResponse response;
  response.set_status(engine.is_ready() ? response.SERVING : response.NOT_SERVING);
  return response.SerializeAsString();
}

std::string reload_config(Engine& engine, Exchange& exchange) {
  if (!engine.options().network.allows_reload)
    fail(ErrorCode::permission_denied, "reloading over the network needs --allow_config_reload");
  engine.models().reconfigure(request_of<pb::ReloadConfigRequest>(exchange, engine).config());
  pb::ReloadConfigResponse response;
  response.mutable_status()->set_error_code(pb::StatusProto::OK);
  return response.SerializeAsString();
}

struct Inference {
  std::string_view api;
  Job (*decode)(Engine&, Exchange&);
};

const std::map<std::string_view, Inference> kInferences = {
    {"/tensorflow.serving.PredictionService/Predict", {"Predict", predict_job}},
    {"/tensorflow.serving.PredictionService/Classify",
     {"Classify", examples_job<pb::ClassificationResponse, classification_of>}},
    {"/tensorflow.serving.PredictionService/Regress",
     {"Regress", examples_job<pb::RegressionResponse, regression_of>}},
    {"/tensorflow.serving.PredictionService/MultiInference",
     {"MultiInference", multi_inference_job}}};

const std::map<std::string_view, std::string (*)(Engine&, Exchange&)> kQueries = {
    {"/tensorflow.serving.PredictionService/GetModelMetadata", model_metadata},
    {"/tensorflow.serving.ModelService/GetModelStatus", model_status},
    {"/grpc.health.v1.Health/Check", check_health}};

std::string answer_query(Engine& engine, std::string_view method, Exchange& exchange) {
  const auto query = kQueries.find(method);
  if (query == kQueries.end()) fail(ErrorCode::unimplemented, "there is no method {}", method);
  return query->second(engine, exchange);
}

}  // namespace

void handle_grpc(Engine& engine, std::string_view method, const ExchangePtr& exchange) {
  if (const auto inference = kInferences.find(method); inference != kInferences.end()) {
    exchange->api = inference->second.api;
    engine.submit(exchange, std::bind_front(inference->second.decode, std::ref(engine)));
  } else if (method == "/tensorflow.serving.ModelService/HandleReloadConfigRequest") {
    engine.submit_chore(exchange, std::bind_front(reload_config, std::ref(engine)));
  } else {
    Engine::answer_now(exchange, std::bind_front(answer_query, std::ref(engine), method));
  }
}

}  // namespace rillet::serve
