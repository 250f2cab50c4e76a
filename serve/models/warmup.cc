#include "models/warmup.h"

#include "files.pb.h"
#include "rillet/dataset.h"
#include "rillet/limits.h"
#include "running/call.h"
#include "wire/examples.h"

namespace rillet::serve {
namespace {

void replay(const Servable& servable, const pb::PredictionLog& entry, int64_t max_bytes) {
  const auto call = [&](const pb::ModelSpec& spec, NamedTensors inputs) {
    Call(servable, servable.method(spec.signature_name()), std::move(inputs)).run();
  };
  if (entry.has_predict_log()) {
    const auto request = parse_message<pb::PredictRequest>(entry.predict_log().request());
    call(request.model_spec(), inputs_of(request, max_bytes));
  } else if (entry.has_multi_inference_log()) {
    const auto request =
        parse_message<pb::MultiInferenceRequest>(entry.multi_inference_log().request());
    for (const auto& task : request.tasks())
      call(task.model_spec(), example_inputs(request.input(), max_bytes));
  } else {
    require(entry.has_classify_log() || entry.has_regress_log(), "its kind is not supported");
    const auto request = parse_message<pb::ExamplesRequest>(
        (entry.has_classify_log() ? entry.classify_log() : entry.regress_log()).request());
    call(request.model_spec(), example_inputs(request.input(), max_bytes));
  }
}

void replay_file(const Servable& servable, const std::filesystem::path& path,
                 const Options& options) try {
  DatasetReader records(Dataset::from_tfrecord({path.string()}));
  for (const NamedTensors& record : records) {
    const auto entry = parse_message<pb::PredictionLog>(record.at("record").item<std::string>());
    for (int repeat = 0; repeat < options.models.warmup_repeats; ++repeat)
      replay(servable, entry, options.limits.tensor_bytes);
  }
} catch (const Error& error) {
  fail(error.code(), "a request in {} failed: {}", path.string(), error.what());
}

NamedTensors blank_inputs(const Signature& signature, int64_t rows) {
  NamedTensors inputs;
  for (const auto& [key, entry] : signature.inputs) {
    Shape shape = entry.spec.shape.has_rank() ? entry.spec.shape : Shape{kUnknownDim};
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (shape[axis] == kUnknownDim) shape[axis] = axis == 0 ? rows : 1;
    }
    inputs[key] = blank_tensor(entry.spec.dtype, shape);
  }
  return inputs;
}

void call_on_zeros(const Servable& servable, const Method& method, int64_t rows) try {
  const StopScope scope({.timeout = std::chrono::seconds(30)});
  servable.model().call(method.key, blank_inputs(*method.signature, rows));
} catch (const Error& error) {
  // A sound model may refuse zeros, but what is missing for them is missing for every request.
  const bool is_broken =
      error.code() == ErrorCode::failed_precondition || error.code() == ErrorCode::unimplemented;
  if (is_broken && &method == servable.default_method()) throw;
}

}  // namespace

void warm_up(const Servable& servable, const std::filesystem::path& folder,
             const Options& options) {
  if (!options.models.warms_up) return;
  const std::filesystem::path recorded = folder / "assets.extra" / "tf_serving_warmup_requests";
  if (std::filesystem::exists(recorded)) return replay_file(servable, recorded, options);

  std::vector<int64_t> sizes = {1};
  if (options.batching && !options.batching->allowed_sizes.empty())
    sizes = options.batching->allowed_sizes;
  for (const auto& [key, method] : servable.methods()) {
    if (method.changes_state) continue;
    for (const int64_t rows : sizes) call_on_zeros(servable, method, rows);
  }
}

}  // namespace rillet::serve
