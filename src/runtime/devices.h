#pragma once

#include "compiler/program.h"
#include "rillet/options.h"

namespace rillet {

/// The process-wide device for these options. Throws if its back end is not available.
const compiler::Device& device_for(const RuntimeOptions& options);

/// The device for `default_options()`, without a lookup.
const compiler::Device& default_device();

}  // namespace rillet
