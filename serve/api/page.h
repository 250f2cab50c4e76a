// What the page at / asks of the server, beyond TensorFlow Serving's API.
#pragma once

#include "api/route.h"
#include "running/engine.h"

namespace rillet::serve {

/// Each model's name, labels, classes and counts of requests and latencies.
std::string overview_json(Engine& engine);

/// The query may give a "signature" and a "depth".
std::string graph_svg(const Servable& servable, const Query& query);

/// Calls a signature's one input on a picture file. The query may give the "signature", and the
/// values of "black" and "white".
Job picture_job(const std::shared_ptr<const Servable>& servable, const std::string& picture,
                const Query& query);

}  // namespace rillet::serve
