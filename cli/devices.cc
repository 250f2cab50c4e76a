// `rillet devices`.
#include "rillet/devices.h"

#include <fmt/core.h>

#include "devices_check.h"
#include "options.h"

namespace rillet::cli {

void devices(const Options& options) {
  for (const auto& [name, description, bytes] : list_devices()) {
    fmt::print("{}  {}{}\n", name, description,
               bytes == 0 ? "" : fmt::format(", {} MB", bytes >> 20U));
  }
  if (options.checks_devices) check_gpus();
}

}  // namespace rillet::cli
