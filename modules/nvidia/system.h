// The module's own system calls.
#pragma once

namespace rillet::cuda {

/// Loads the library for good. Throws `failed_precondition` with the loader's reason.
void* load_function(const char* library, const char* name);

}  // namespace rillet::cuda
