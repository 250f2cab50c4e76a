#include "graphviz.h"

#include <system_error>

#include "rillet/error.h"
#include "system.h"

namespace rillet::cli {

std::string render(const std::string& dot, const std::string& format) try {
  Outcome outcome = run_program({"dot", "-T" + format}, dot);
  if (!outcome.has_succeeded)
    throw Error(ErrorCode::failed_precondition, "Graphviz's dot failed: " + outcome.messages);
  return std::move(outcome.output);
} catch (const std::system_error& error) {
  throw Error(ErrorCode::failed_precondition, "cannot start dot: " + error.code().message() +
                                                  ". Install Graphviz, or write a .dot file");
}

}  // namespace rillet::cli
