#pragma once

#include <sys/wait.h>
#include <unistd.h>

#include <functional>

namespace rillet::testing {

/// Whether a forked child finds `condition` true, without throwing or hanging.
inline bool holds_in_child(const std::function<bool()>& condition) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(30);
    try {
      _exit(condition() ? 0 : 1);
    } catch (...) {
      _exit(2);
    }
  }
  int status = -1;
  waitpid(child, &status, 0);
  return status == 0;
}

}  // namespace rillet::testing
