#pragma once

#include "running/engine.h"

namespace rillet::serve {

/// Answers a call of `method`, such as "/tensorflow.serving.PredictionService/Predict". The answer
/// is a serialised message.
void handle_grpc(Engine& engine, std::string_view method, const ExchangePtr& exchange);

}  // namespace rillet::serve
