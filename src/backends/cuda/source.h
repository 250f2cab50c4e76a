// Printing steps as CUDA C++. Sizes are constants in the text, and addresses are parameters, so
// steps that do the same to different values share a kernel.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "backends/cuda/gpu.h"
#include "compiler/target.h"
#include "compiler/view.h"

namespace rillet::cuda {

/// An expression, a name or some lines.
using Text = std::string;

/// The kernels of one plan, which are compiled together.
class Source {
 public:
  explicit Source(Gpu& gpu) : gpu_(gpu) {}

  /// The number of the kernel with these parameters and this body.
  size_t add(std::string_view kind, Text definition);
  /// After the last `add`, and before the first `launch`.
  void compile();
  void launch(size_t kernel, int64_t blocks, std::span<void*> pointers) const {
    code_->launch(kernel, blocks, pointers);
  }

  Gpu& gpu() const { return gpu_; }

 private:
  Gpu& gpu_;
  std::map<Text, size_t> numbers_;
  std::vector<std::string> names_;
  Text kernels_;
  std::shared_ptr<const Code> code_;
};

/// Makes a step that only queues work on the GPU.
compiler::Step device_step(Gpu& gpu, compiler::Step step,
                           std::function<void(const compiler::KernelArguments&)> enqueue);

/// Writes the kernels of one step. They see the pointers that were asked for before they were
/// added, and `Index`, an integer type that can count the elements of any of them.
class StepWriter {
 public:
  /// The step is named after instruction `id`.
  StepWriter(const ir::Module& module, ir::ValueId id, std::shared_ptr<Source> source);

  const ir::Module& module() const { return module_; }
  const ir::Instruction& instruction() const { return module_[id_]; }
  const Type& operand_type(int operand) const;

  /// A pointer to element `offset` of a value, which is then stored.
  Text input(ir::ValueId id, int64_t offset = 0);
  Text output(ir::ValueId id);
  /// The instruction's own result.
  Text output() { return output(id_); }
  Text scratch(const Text& type, int64_t count, size_t element_bytes);
  /// Lets an output overwrite an input.
  void allow_reuse(const Text& output, const Text& input);

  /// An element of a view.
  Text read(const compiler::View& view, const Text& index);
  /// An element of an operand of the instruction, read through any views that lead to it.
  Text read(int operand, const Text& index);

  void add_kernel(int64_t blocks, const Text& body);
  /// A kernel that runs `body` for each `i` in [0, count), on a thread of its own.
  void add_map(int64_t count, const Text& body);

  compiler::Step finish(std::string name = {}) &&;

 private:
  struct Pointer {
    enum class Kind : uint8_t { input, output, scratch };

    Kind kind;
    Text type;
    Text name;
    /// Among the step's inputs or outputs.
    int position;
    int64_t byte_offset;
  };

  struct Pending {
    int64_t blocks;
    size_t pointers;
    Text body;
  };

  Text declare(Pointer::Kind kind, Text type, size_t position, int64_t byte_offset);
  Text definition_of(const Pending& kernel) const;
  static void* address_of(const Pointer& pointer, const compiler::KernelArguments& arguments);

  const ir::Module& module_;
  ir::ValueId id_;
  std::shared_ptr<Source> source_;
  compiler::Step step_;
  std::vector<Pointer> pointers_;
  std::map<std::pair<ir::ValueId, int64_t>, Text> inputs_;
  std::vector<Pending> kernels_;
  int64_t most_elements_ = 0;
};

/// The type of a dtype's elements in a kernel.
inline Text type_name(DType dtype) { return Text(to_string(dtype)); }
/// The identity of a combiner.
Text identity_text(ir::ScalarOp combiner, DType dtype);
/// A function object that applies a combiner.
Text combiner_text(ir::ScalarOp combiner);
/// The offset to which a map takes an index.
Text offset_text(const compiler::IndexMap& map, const Text& index);
/// Lines that split `i` into the coordinates `c0`, `c1` and so on.
Text coordinates_of(const Shape& shape);

inline int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }
/// The least power of two that is not below `count`, but no more threads than a block has.
int64_t lanes_for(int64_t count);

}  // namespace rillet::cuda
