#include "compiler/program.h"

#include <algorithm>
#include <unordered_map>

#include "compiler/hoist.h"
#include "compiler/loops/optimize.h"
#include "compiler/passes.h"
#include "compiler/rearrangement.h"

namespace rillet::compiler {
namespace {

using Values = HoistedValues::Part;

// The results of hoisted work that some program still holds, by a full description of that work.
class SharedValues {
 public:
  Values find(const std::string& key) {
    const std::lock_guard lock(mutex_);
    const auto found = entries_.find(key);
    return found == entries_.end() ? nullptr : found->second.lock();
  }

  void insert(std::string key, const Values& values) {
    const std::lock_guard lock(mutex_);
    if (entries_.size() >= sweep_at_) {
      std::erase_if(entries_, [](const auto& entry) { return entry.second.expired(); });
      sweep_at_ = 2 * entries_.size() + kSmallestSweep;
    }
    entries_.insert_or_assign(std::move(key), values);
  }

 private:
  static constexpr size_t kSmallestSweep = 64;

  Mutex mutex_;
  std::unordered_map<std::string, std::weak_ptr<const std::vector<Array>>> entries_;
  size_t sweep_at_ = kSmallestSweep;
};

SharedValues& shared_values() {
  static auto* const instance = new SharedValues;
  return *instance;
}

// Text that is equal only for runs that compute the same, or empty if there is none.
std::string fingerprint(const ir::Module& module, std::span<const Array> arguments,
                        const Target& target) {
  constexpr size_t kLargestQuoted = 4096;
  std::string text = fmt::format("{}\n{}", static_cast<const void*>(&target), to_string(module));
  for (const Array& argument : arguments) {
    if (argument.stamp() == 0) return "";
    text += fmt::format("argument {}\n", argument.stamp());
  }
  for (const ir::Instruction& instruction : module.instructions) {
    if (instruction.is_call()) return "";
    if (instruction.opcode != ir::Opcode::constant) continue;
    const Array& value = instruction.as<Array>();
    if (value.stamp() != 0) {
      text += fmt::format("stamp {}\n", value.stamp());
    } else if (value.bytes() <= kLargestQuoted && !holds_objects(value.dtype())) {
      text.append("bytes ").append(static_cast<const char*>(value.raw()), value.bytes());
    } else {
      return "";
    }
  }
  return text;
}

// The only result, if it is a custom instruction on the only parameter. Otherwise null.
const ir::Instruction* sole_custom_instruction(const ir::Module& module) {
  if (module.results.size() != 1) return nullptr;
  const ir::Instruction& result = module[module.results[0]];
  const bool is_sole =
      result.opcode == ir::Opcode::custom && result.operands.size() == 1 &&
      module[module.storage_of(result.operands[0])].opcode == ir::Opcode::parameter;
  return is_sole ? &result : nullptr;
}

std::function<Array()> recovery(std::shared_ptr<const ir::Module> module, size_t argument,
                                Values results) {
  return [module = std::move(module), argument, results = std::move(results)] {
    return recover_argument(*module, static_cast<int>(argument), *results);
  };
}

}  // namespace

class Program::Part {
 public:
  explicit Part(HoistedPart part) : part_(std::move(part)) {}

  // The part's results for these arguments of the program. Calls must not overlap.
  Values values(std::span<const Array* const> parameters, const Device& device,
                bool may_evict) const {
    std::vector<Array> arguments;
    for (const HoistedPart::Argument& argument : part_.arguments) {
      arguments.push_back(argument.parameter < 0 ? argument.constant
                                                 : *parameters[argument.parameter]);
    }
    std::string key = fingerprint(part_.module, arguments, *device.target);
    if (Values known = shared_values().find(key)) return known;
    Values values = may_evict ? consume(arguments, *device.pool) : nullptr;
    if (values == nullptr) {
      values = compute(arguments, device);
      if (may_evict) evict(arguments, values);
    }
    if (!key.empty()) shared_values().insert(std::move(key), values);
    return values;
  }

 private:
  Values compute(std::vector<Array> arguments, const Device& device) const {
    if (plan_ == nullptr) plan_ = std::make_unique<const Plan>(part_.module, *device.target);
    if (device.target->accelerator() == nullptr) {
      for (Array& argument : arguments) argument = argument.borrow();
    }
    std::vector<Array> results = plan_->run(arguments, *device.pool);
    for (Array& result : results) result.restamp();
    return std::make_shared<const std::vector<Array>>(std::move(results));
  }

  // Makes the results the only copy of the weights that they hold in full.
  void evict(const std::vector<Array>& arguments, const Values& results) const {
    if (!only_rearranges(part_.module)) return;
    const auto module = std::make_shared<const ir::Module>(part_.module);
    for (size_t i = 0; i < arguments.size(); ++i) {
      if (part_.arguments[i].is_private) arguments[i].evict(recovery(module, i, results));
    }
  }

  // Packs and evicts a weight in one go, so that it never exists twice. Null if it cannot.
  Values consume(const std::vector<Array>& arguments, ThreadPool& pool) const {
    const ir::Instruction* packing = sole_custom_instruction(part_.module);
    if (packing == nullptr || !packing->custom().can_consume() || !part_.arguments[0].is_private)
      return nullptr;
    const auto results = std::make_shared<std::vector<Array>>();
    void* const packed = results->emplace_back(packing->type).mutable_raw();
    results->back().restamp();
    const bool is_done =
        arguments[0].evict(recovery(std::make_shared<const ir::Module>(part_.module), 0, results),
                           [&](void* weight) { packing->custom().consume(weight, packed, pool); });
    return is_done ? results : nullptr;
  }

  HoistedPart part_;
  mutable std::unique_ptr<const Plan> plan_;
};

Program::Program(ir::Module module, int parameter_count, const Device& device,
                 std::span<const Donation> donations)
    : device_(device) {
  module = remove_dead_code(std::move(module));
  if (device.optimizes) module = simplify(optimize_regions(std::move(module), *device.target));
  Hoisted hoisted = hoist_stable_work(remove_dead_code(device.target->prepare(std::move(module))),
                                      parameter_count);
  hoisted_ = std::make_shared<HoistedValues>(hoisted.parts.size());
  for (HoistedPart& part : hoisted.parts) {
    for (const HoistedPart::Argument& argument : part.arguments) {
      if (argument.parameter >= 0) hoisted_->add_source(parts_.size(), argument.parameter);
    }
    parts_.emplace_back(std::move(part));
  }
  plan_ = std::make_unique<const Plan>(hoisted.rest, *device.target, donations);
}

Program::~Program() = default;

void Program::run(std::vector<const Array*>& parameters, std::span<Array> results) const {
  const auto hoisted = parts_.empty() ? nullptr : hoisted_for(parameters);
  for (size_t part = 0; part < parts_.size(); ++part) {
    for (const Array& value : *(*hoisted)[part]) parameters.push_back(&value);
  }
  plan_->run(parameters, results, *device_.pool);
}

std::unique_ptr<BoundPlan> Program::bind(std::vector<Array> parameters) const {
  std::vector<const Array*> addresses;
  addresses.reserve(parameters.size());
  for (const Array& parameter : parameters) addresses.push_back(&parameter);
  const auto hoisted = hoisted_for(addresses);
  for (const Values& values : *hoisted)
    parameters.insert(parameters.end(), values->begin(), values->end());
  return std::make_unique<BoundPlan>(*plan_, std::move(parameters));
}

std::shared_ptr<const HoistedValues::Parts> Program::hoisted_for(
    std::span<const Array* const> parameters) const {
  // Weights that have changed once will change again, and whatever changes them has to read them.
  return hoisted_->current(parameters, [this, &parameters](size_t part, bool is_first) {
    return parts_[part].values(parameters, device_, /*may_evict=*/is_first);
  });
}

}  // namespace rillet::compiler
