#include "backends/cuda/source.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <optional>
#include <sstream>

#include "backends/cuda/prelude.h"
#include "compiler/step_facts.h"
#include "core/spare.h"

namespace rillet::cuda {
namespace {

using compiler::KernelArguments;

// Leaves room for the last block's idle threads, and for a stride past the end.
constexpr int64_t kMostElementsForInt = int64_t{1} << 30;

class DeviceKernel final : public compiler::Kernel {
 public:
  DeviceKernel(Gpu& gpu, std::function<void(const KernelArguments&)> enqueue)
      : gpu_(gpu), enqueue_(std::move(enqueue)) {}

  void run(const KernelArguments& arguments) const override {
    enqueue_(arguments);
    // A profile should time the work, and not the queueing.
    if (compiler::StepObserver::current() != nullptr) gpu_.wait();
  }

 private:
  Gpu& gpu_;
  std::function<void(const KernelArguments&)> enqueue_;
};

// Empty for a number that is better read from memory.
std::optional<Text> literal(const Array& scalar) {
  const DType dtype = scalar.dtype();
  if (is_half(dtype) || is_complex(dtype)) return std::nullopt;
  if (!is_floating(dtype))
    return fmt::format("{}({}ULL)", dtype, static_cast<uint64_t>(scalar.to_int()));
  const double value = scalar.to_double();
  if (std::isinf(value)) return fmt::format("{}({}infinity())", dtype, value < 0 ? "-" : "");
  const uint64_t smallest =
      dtype == DType::float32 ? 0x38100000 : 0x00100000;  // Normal, upper half.
  const uint64_t magnitude = std::bit_cast<uint64_t>(std::abs(value));
  if (std::isnan(value) || (magnitude != 0 && magnitude < smallest << 32U)) return std::nullopt;
  return fmt::format("{}({:#})", dtype, value);
}

Text indented(const Text& lines) {
  Text result;
  std::istringstream stream(lines);
  size_t depth = 1;
  for (Text line; std::getline(stream, line);) {
    line.erase(0, line.find_first_not_of(' '));
    if (line.empty()) continue;
    if (line.starts_with('}')) --depth;
    result += Text(2 * depth, ' ') + line + '\n';
    if (line.ends_with('{')) ++depth;
  }
  return result;
}

}  // namespace

size_t Source::add(std::string_view kind, Text definition) {
  const auto [entry, is_new] = numbers_.try_emplace(std::move(definition), names_.size());
  if (is_new) {
    names_.push_back(fmt::format("{}_{}", kind, names_.size()));
    kernels_ += fmt::format("\nextern \"C\" __global__ void __launch_bounds__({}) {}{}",
                            kBlockThreads, names_.back(), entry->first);
  }
  return entry->second;
}

void Source::compile() {
  if (names_.empty()) return;
  const bool has_complex = kernels_.find("complex") != Text::npos;
  code_ = gpu_.compile(fmt::format("constexpr int kBlockThreads = {};\n{}{}{}", kBlockThreads,
                                   kPrelude, has_complex ? kComplexPrelude : "", kernels_),
                       names_);
  numbers_.clear();
  kernels_ = Text();
}

compiler::Step device_step(Gpu& gpu, compiler::Step step,
                           std::function<void(const KernelArguments&)> enqueue) {
  step.kernel = std::make_shared<DeviceKernel>(gpu, std::move(enqueue));
  step.reads = step.writes = compiler::Side::device;
  return step;
}

StepWriter::StepWriter(const ir::Module& module, ir::ValueId id, std::shared_ptr<Source> source)
    : module_(module), id_(id), source_(std::move(source)) {
  step_.origin = module[id].origin;
}

const Type& StepWriter::operand_type(int operand) const {
  return module_[instruction().operands[operand]].type;
}

Text StepWriter::declare(Pointer::Kind kind, Text type, size_t position, int64_t byte_offset) {
  constexpr std::array kPrefixes = {"in", "out", "scratch"};
  Text name = fmt::format("{}{}", kPrefixes[static_cast<int>(kind)], pointers_.size());
  pointers_.push_back({kind, std::move(type), name, static_cast<int>(position), byte_offset});
  return name;
}

Text StepWriter::input(ir::ValueId id, int64_t offset) {
  Text& name = inputs_[{id, offset}];
  if (!name.empty()) return name;
  const auto& [dtype, shape] = module_[id].type;
  most_elements_ = std::max(most_elements_, shape.num_elements());
  step_.inputs.push_back(id);
  return name = declare(Pointer::Kind::input, "const " + type_name(dtype), step_.inputs.size() - 1,
                        offset * static_cast<int64_t>(size_of(dtype)));
}

Text StepWriter::output(ir::ValueId id) {
  const auto& [dtype, shape] = module_[id].type;
  most_elements_ = std::max(most_elements_, shape.num_elements());
  step_.outputs.push_back(id);
  return declare(Pointer::Kind::output, type_name(dtype), step_.outputs.size() - 1, 0);
}

Text StepWriter::scratch(const Text& type, int64_t count, size_t element_bytes) {
  most_elements_ = std::max(most_elements_, count);
  const auto start = static_cast<int64_t>(step_.scratch_bytes);
  step_.scratch_bytes += DeviceMemory::aligned(count * element_bytes);
  return declare(Pointer::Kind::scratch, type, 0, start);
}

void StepWriter::allow_reuse(const Text& output, const Text& input) {
  const auto position_of = [&](const Text& name) {
    const auto is_it = [&](const Pointer& pointer) { return pointer.name == name; };
    return std::find_if(pointers_.begin(), pointers_.end(), is_it)->position;
  };
  step_.reuses.push_back({position_of(output), position_of(input)});
}

Text StepWriter::read(const compiler::View& view, const Text& index) {
  most_elements_ = std::max(most_elements_, view.map.size());
  const ir::Instruction& base = module_[view.base];
  if (base.opcode == ir::Opcode::constant && base.as<Array>().size() == 1) {
    if (std::optional<Text> text = literal(base.as<Array>())) return *text;
  }
  return fmt::format("{}[{}]", input(view.base, view.offset), offset_text(view.map, index));
}

Text StepWriter::read(int operand, const Text& index) {
  const ir::ValueId id = instruction().operands[operand];
  if (module_[id].type.bytes() == 0) return type_name(module_[id].type.dtype) + "{}";  // Unreached.
  return read(compiler::view_of(module_, id), index);
}

void StepWriter::add_kernel(int64_t blocks, const Text& body) {
  if (blocks > INT32_MAX) fail(ErrorCode::resource_exhausted, "a GPU cannot run {} blocks", blocks);
  most_elements_ = std::max(most_elements_, blocks * kBlockThreads);
  kernels_.push_back({blocks, pointers_.size(), body});
}

void StepWriter::add_map(int64_t count, const Text& body) {
  add_kernel(divide_up(count, kBlockThreads), fmt::format(R"(
      const Index i = Index(blockIdx.x) * kBlockThreads + threadIdx.x;
      if (i >= {}) return;
      {})",
                                                          count, body));
}

Text StepWriter::definition_of(const Pending& kernel) const {
  std::vector<Text> parameters;
  for (const Pointer& pointer : std::span(pointers_).first(kernel.pointers)) {
    // Threads may share scratch, and a restricted pointer's loads may move across a barrier.
    const bool is_restricted = step_.reuses.empty() && pointer.kind != Pointer::Kind::scratch;
    parameters.push_back(
        fmt::format("{}*{} {}", pointer.type, is_restricted ? " __restrict__" : "", pointer.name));
  }
  return fmt::format("({}) {{\n  using Index = {};\n{}}}\n", join(parameters),
                     most_elements_ <= kMostElementsForInt ? "int32" : "int64",
                     indented(kernel.body));
}

void* StepWriter::address_of(const Pointer& pointer, const KernelArguments& arguments) {
  const void* base = pointer.kind == Pointer::Kind::input    ? arguments.inputs[pointer.position]
                     : pointer.kind == Pointer::Kind::output ? arguments.outputs[pointer.position]
                                                             : arguments.scratch;
  return static_cast<std::byte*>(const_cast<void*>(base)) + pointer.byte_offset;
}

compiler::Step StepWriter::finish(std::string name) && {
  std::vector<std::pair<size_t, int64_t>> launches;
  launches.reserve(kernels_.size());
  for (const Pending& kernel : kernels_) {
    launches.emplace_back(source_->add(to_string(instruction().opcode), definition_of(kernel)),
                          kernel.blocks);
  }
  step_.name = name.empty() ? describe(instruction()) : std::move(name);
  // A kernel takes as many of the pointers as it has parameters.
  auto enqueue = [source = source_, launches,
                  pointers = std::move(pointers_)](const KernelArguments& arguments) {
    const Spare<std::vector<void*>> addresses;
    addresses->clear();
    for (const Pointer& pointer : pointers) addresses->push_back(address_of(pointer, arguments));
    for (const auto& [kernel, blocks] : launches) source->launch(kernel, blocks, *addresses);
  };
  return device_step(source_->gpu(), std::move(step_), std::move(enqueue));
}

Text identity_text(ir::ScalarOp combiner, DType dtype) {
  const Text real = literal(ir::identity_of(combiner, real_dtype(dtype))).value();
  return is_complex(dtype) ? fmt::format("op::convert<{}>({})", dtype, real) : real;
}

Text combiner_text(ir::ScalarOp combiner) {
  return fmt::format("[](auto a, auto b) {{ return op::{}(a, b); }}", to_string(combiner));
}

Text offset_text(const compiler::IndexMap& map, const Text& index) {
  if (map.is_dense()) return map.size() == 1 ? "0" : index;
  Text sum;
  int64_t below = map.size();
  for (const auto [size, stride] : map.extents()) {
    const bool is_outermost = below == map.size();
    below /= size;
    if (stride == 0) continue;
    sum += fmt::format("{}({})", sum.empty() ? "" : " + ", index);
    if (below > 1) sum += fmt::format(" / {}", below);
    if (!is_outermost) sum += fmt::format(" % {}", size);
    if (stride != 1) sum += fmt::format(" * {}", stride);
  }
  return sum.empty() ? "0" : sum;
}

Text coordinates_of(const Shape& shape) {
  const Ints strides = row_major_strides(shape);
  Text lines;
  for (int axis = 0; axis < shape.rank(); ++axis)
    lines += fmt::format("const Index c{} = i / {} % {};\n", axis, strides[axis], shape[axis]);
  return lines;
}

int64_t lanes_for(int64_t count) {
  return static_cast<int64_t>(
      std::bit_ceil<uint64_t>(std::clamp<int64_t>(count, 1, kBlockThreads)));
}

}  // namespace rillet::cuda
