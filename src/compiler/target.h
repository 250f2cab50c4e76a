// What a back end gives the compiler.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/thread_pool.h"
#include "ir/module.h"
#include "rillet/options.h"

namespace rillet::compiler {

class Accelerator;

/// Whose memory a value is in: the host's, or that of the target's accelerator.
enum class Side : uint8_t { host, device };

struct KernelArguments {
  /// One address for each of `Step::inputs` and `Step::outputs`.
  std::span<const void* const> inputs;
  std::span<void* const> outputs;
  /// `Step::scratch_bytes` of uninitialised memory beside the outputs, aligned to 64 bytes.
  std::byte* scratch;
  ThreadPool& pool;
};

/// Compiled code for one step. Many threads may run it at once.
class Kernel {
 public:
  virtual ~Kernel() = default;
  virtual void run(const KernelArguments& arguments) const = 0;
};

/// A kernel with the values that it reads and writes. A value may be named through any reshape or
/// bitcast of it. Values that no step writes, being fused into their users, get no memory.
struct Step {
  /// An output that may take an input's memory if this step is the last to read that input.
  struct Reuse {
    int output;
    int input;
  };

  std::shared_ptr<const Kernel> kernel;
  std::vector<ir::ValueId> inputs;
  std::vector<ir::ValueId> outputs;
  size_t scratch_bytes = 0;
  /// The kernel must be right whether or not these are taken up.
  std::vector<Reuse> reuses = {};
  /// A short description, such as "convolution+bias+clamp".
  std::string name = {};
  /// The node to blame if the kernel throws.
  int origin = -1;
  /// Whether the kernel may use the heap, which rules it out of a prepared call.
  bool may_allocate = false;
  /// Whether it gives its first input, or those that it may reuse, with a part changed. Then taking
  /// up a reuse spares it a copy.
  bool updates = false;
  /// Whether it holds a long loop, which must stay open to a stop.
  bool may_take_long = false;
  /// On a device: whether it waits for results, so that it cannot be recorded.
  bool waits = false;
  /// The arithmetic of the custom instructions in it. A profile works out that of the others.
  double custom_flops = 0;
  /// Where the inputs and the outputs are. They differ only in a copy, which the plan adds itself.
  Side reads = Side::host;
  Side writes = Side::host;

  bool is_on_device() const { return reads == Side::device && writes == Side::device; }
  bool only_queues() const { return is_on_device() && !waits; }
};

/// A back end. The compiler simplifies a module, lets the target `prepare` it, moves out the work
/// that is not `varying`, has the target `schedule` each part, and then plans their memory.
class Target {
 public:
  virtual ~Target() = default;

  /// May rewrite instructions into custom ones. This is the place to split off the packing of a
  /// stable operand as an instruction of its own, so that it is cached.
  virtual ir::Module prepare(ir::Module module) const { return module; }

  /// Steps in running order that compute the module's results and keep its effects in order.
  /// Parameters, constants, reshapes and bitcasts need none. The module has no dead code.
  virtual std::vector<Step> schedule(const ir::Module& module) const = 0;

  /// What runs the steps that are on a device, or null if there are none.
  virtual Accelerator* accelerator() const { return nullptr; }
};

}  // namespace rillet::compiler
