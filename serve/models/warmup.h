#pragma once

#include "models/servable.h"

namespace rillet::serve {

/// Compiles a new version's plans and packs its weights before it takes traffic. It replays the
/// requests in `folder`/assets.extra/tf_serving_warmup_requests, or else calls each signature on
/// zeros. Throws if the version is unfit to serve.
void warm_up(const Servable& servable, const std::filesystem::path& folder, const Options& options);

}  // namespace rillet::serve
