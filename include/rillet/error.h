#pragma once

#include <stdexcept>
#include <string>

#include "rillet/export.h"

namespace rillet {

/// Why something failed. The numbers are TensorFlow's status codes.
enum class ErrorCode {
  cancelled = 1,
  invalid_argument = 3,
  deadline_exceeded = 4,
  not_found = 5,
  already_exists = 6,
  permission_denied = 7,
  resource_exhausted = 8,
  failed_precondition = 9,
  out_of_range = 11,
  unimplemented = 12,  ///< Rillet lacks an op, a dtype or a feature.
  internal = 13,
  data_loss = 15,  ///< A file is truncated or damaged.
};

/// The one exception type that Rillet throws. The message names the node, the rule and the values.
class RILLET_API Error : public std::runtime_error {
 public:
  Error(ErrorCode code, const std::string& message) : std::runtime_error(message), code_(code) {}

  ErrorCode code() const { return code_; }

 private:
  ErrorCode code_;
};

}  // namespace rillet
