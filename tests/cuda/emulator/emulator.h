// A stand-in for the parts of NVIDIA's libraries that the module calls. It computes on the host,
// and is strict about the rules that those libraries document:
//
// - The host cannot read a device address, and a block has garbage in it and a guard page behind
// it.
// - Queued work runs as late as it may, so a missing wait or an early free shows.
// - A capture forbids waiting, copying and allocating.
// - Calls need a current context.
// - Threads do not share memory through a restricted pointer.
//
// With RILLET_EMULATOR_SOURCES set to a folder, each source that is loaded is also saved there.
// With RILLET_EMULATOR_DRY set, nothing is compiled or computed, and memory reads as zeros.
// RILLET_EMULATOR_FAULT names one thing that goes wrong: see the calls of `has_fault`.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>

namespace emulator {

/// Ends the process with a message unless the rule holds.
void expect(bool holds, const char* rule);

bool is_dry();
bool has_fault(std::string_view name);
void expect_context();

/// Where the host finds bytes that must lie within one live block.
void* on_host(const void* device_address, size_t bytes);

/// Adds work to the current GPU's stream, or to the graph that it is capturing.
void enqueue(const void* stream, std::function<void()> work);
void finish_queued_work();

/// What the emulator's NVRTC gives: the sizes of a source and of a shared library, and then both.
struct ImageHeader {
  size_t source_bytes;
  size_t library_bytes;
};

/// As in shim.h.
struct Thread {
  unsigned block;
  unsigned thread;
  void (*barrier)();
};

/// Runs `kernel` once for every thread of every block, with `current` saying which.
void run_grid(unsigned blocks, unsigned threads, Thread& current,
              const std::function<void()>& kernel);

}  // namespace emulator
