#include "system.h"

#include <dlfcn.h>

#include "rillet/error.h"

namespace rillet::cuda {

void* load_function(const char* library, const char* name) {
  void* const handle = dlopen(library, RTLD_NOW | RTLD_LOCAL);
  void* const address = handle != nullptr ? dlsym(handle, name) : nullptr;
  if (address != nullptr) return address;
  const char* reason = dlerror();
  throw Error(ErrorCode::failed_precondition, reason != nullptr ? reason : name);
}

}  // namespace rillet::cuda
