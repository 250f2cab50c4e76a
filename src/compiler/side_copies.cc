#include "compiler/side_copies.h"

#include <optional>

#include "compiler/accelerator.h"

namespace rillet::compiler {
namespace {

class SideCopy final : public Kernel {
 public:
  SideCopy(Accelerator& accelerator, Side to, size_t bytes)
      : accelerator_(accelerator), to_(to), bytes_(bytes) {}

  void run(const KernelArguments& arguments) const override {
    if (bytes_ == 0) return;
    if (to_ == Side::device) {
      accelerator_.upload(arguments.inputs[0], arguments.outputs[0], bytes_);
    } else {
      accelerator_.download(arguments.inputs[0], arguments.outputs[0], bytes_);
    }
  }

 private:
  Accelerator& accelerator_;
  Side to_;
  size_t bytes_;
};

}  // namespace

std::vector<Step> insert_side_copies(const ir::Module& module, std::vector<Step> steps,
                                     Accelerator& accelerator, bool is_region) {
  std::vector<std::optional<Side>> only_on(module.size());
  std::vector<Step> result;
  const auto bring = [&](ir::ValueId value, Side side, int origin) {
    const ir::ValueId id = module.storage_of(value);
    const Side source = only_on[id].value_or(side);
    if (source == side) return;
    result.push_back(
        {.kernel = std::make_shared<SideCopy>(accelerator, side, module[id].type.bytes()),
         .inputs = {id},
         .outputs = {id},
         .name = source == Side::host ? "upload" : "download",
         .origin = origin,
         .reads = source,
         .writes = side});
    only_on[id].reset();
  };
  for (ir::ValueId id = 0; is_region && id < module.size(); ++id) {
    if (module[id].opcode == ir::Opcode::parameter) only_on[id] = Side::device;
  }
  for (Step& step : steps) {
    for (const ir::ValueId input : step.inputs) bring(input, step.reads, step.origin);
    for (const ir::ValueId output : step.outputs) only_on[module.storage_of(output)] = step.writes;
    result.push_back(std::move(step));
  }
  for (const ir::ValueId id : module.results) {
    if (is_region) bring(id, Side::device, module[id].origin);
  }
  return result;
}

}  // namespace rillet::compiler
