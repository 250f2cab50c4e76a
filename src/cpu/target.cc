#include "cpu/target.h"

namespace rillet::cpu {

std::unique_ptr<compiler::Target> make_target(const RuntimeOptions& /*options*/, int /*threads*/) {
  return compiler::make_reference_target();
}

}  // namespace rillet::cpu
