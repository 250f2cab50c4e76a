#include "models/warmup.h"

#include "files.pb.h"
#include "rillet/dataset.h"
#include "rillet/limits.h"
#include "running/call.h"
#include "wire/examples.h"

namespace rillet::serve {
namespace {

template <class Message>
Message parse_message(const std::string& bytes) {
  Message message;
  require(message.ParseFromString(bytes), "it is not a valid protocol buffer");
  return message;
}

void replay(const Servable& servable, const pb::PredictionLog& entry, int64_t max_bytes) {
  const auto call = [&](const pb::ModelSpec& spec, NamedTensors inputs) {
    Call(servable, servable.method(spec.signature_name()), std::move(inputs)).run();
  };
  if (entry.has_predict_log()) {
    auto request = parse_message<pb::PredictRequest>(entry.predict_log().request());
    call(request.model_spec(), take_inputs(request, max_bytes));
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

NamedTensors blank_inputs(const Signature& signature, int64_t rows, int64_t length,
                          TensorAllowance allowance) {
  NamedTensors inputs;
  for (const auto& [key, entry] : signature.inputs) {
    Shape shape = entry.spec.shape.has_rank() ? entry.spec.shape : Shape{kUnknownDim};
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (shape[axis] == kUnknownDim) shape[axis] = axis == 0 ? rows : length;
    }
    allowance.take({shape.begin(), shape.end()}, size_of(entry.spec.dtype));
    inputs[key] = blank_tensor(entry.spec.dtype, shape);
  }
  return inputs;
}

/// Returns the failure, if there is one.
Status call_on_zeros(const Servable& servable, const Method& method, int64_t rows,
                     int64_t max_bytes) {
  const StopScope scope({.timeout = std::chrono::seconds(30)});
  Status status;
  // A picture of one pixel is too small for some networks.
  for (const int64_t length : {1, 128}) {
    try {
      servable.model().call(
          method.key, blank_inputs(*method.signature, rows, length, TensorAllowance(max_bytes)));
      return {};
    } catch (const Error&) {
      if (status.ok()) status = current_failure();
    }
  }
  return status;
}

/// A sound model may refuse zeros. This throws if it looks as though it would refuse every request.
void check_refusal(const Servable& servable, const Method& method, const Status& refusal) {
  if (refusal.code == ErrorCode::failed_precondition || refusal.code == ErrorCode::unimplemented)
    throw Error(refusal.code, refusal.message);
  if (servable.model().summary().missing_ops.empty()) return;
  const auto missing = servable.model().submodel({}, method.key).summary().missing_ops;
  if (!missing.empty())
    fail(ErrorCode::unimplemented, "Rillet lacks the op {}, which '{}' needs", *missing.begin(),
         method.key);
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
    for (const int64_t rows : sizes) {
      const Status status = call_on_zeros(servable, method, rows, options.limits.tensor_bytes);
      if (!status.ok() && &method == servable.default_method())
        check_refusal(servable, method, status);
    }
  }
}

}  // namespace rillet::serve
