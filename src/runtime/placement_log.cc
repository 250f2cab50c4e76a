#include "runtime/placement_log.h"

#include <cstdio>

#include "backends/cuda/gpu.h"
#include "rillet/text.h"

namespace rillet {
namespace {

void log_line(const Node* node, std::string_view work, std::string_view device) {
  const std::string source = node == nullptr ? "" : fmt::format("{} ({}): ", node->name, node->op);
  std::fprintf(stderr, "%s\n", printable(fmt::format("{}{} on {}", source, work, device)).c_str());
}

}  // namespace

void log_placement(const compiler::Plan& plan, const Schedule& schedule,
                   const compiler::Device& device) {
  for (const compiler::Step& step : plan.steps()) {
    const bool uses_gpu =
        step.reads == compiler::Side::device || step.writes == compiler::Side::device;
    log_line(step.origin < 0 ? nullptr : &schedule.node_at(step.origin), step.name,
             uses_gpu ? fmt::format("gpu:{}", cuda::Gpu::choose(device.options.gpu)) : "cpu:0");
  }
}

void log_host_kernel(const Node& node) { log_line(&node, "host kernel", "cpu:0"); }

}  // namespace rillet
