// All that the server needs of the operating system, apart from sockets, for ports to replace.
#pragma once

#include <cstdint>

namespace rillet::serve {

/// The first SIGTERM or SIGINT from now on ends `wait_for_stop_signal`. A second ends the process.
void catch_stop_signals();
void wait_for_stop_signal();

int usable_cores();
/// The machine's memory in bytes, or the container's limit if that is less.
uint64_t usable_memory();
uint64_t resident_memory();
/// Has the heap keep the pages of one request for the next, which would otherwise fault them in.
void keep_free_memory();
/// Hands the heap's free pages back to the system.
void release_free_memory();

/// Raises the limit on open files as far as is allowed, and returns it.
int64_t raise_open_file_limit();

}  // namespace rillet::serve
