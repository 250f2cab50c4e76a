#include "backends/cpu/strips.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "backends/cpu/routine.h"

namespace rillet::cpu {
namespace {

using compiler::Step;
using Divisible = std::shared_ptr<const DivisibleKernel>;

// A smaller result stays in the threads' second caches anyway.
constexpr int64_t kSmallestResult = int64_t{1} << 20U;
// The strips of all the links of a chain share one such cache.
constexpr int64_t kMostStripBytes = int64_t{768} << 10U;
// The writer reads its weights for each strip, so they must be cached or the strip worth it.
constexpr int64_t kCachedWeightBytes = int64_t{128} << 10U;
constexpr int64_t kRowsWorthReadingWeights = 72;

Range rounded_out(Range range, int64_t unit) {
  return {range.begin / unit * unit, round_up(range.end, unit)};
}

// How a reader takes in a writer's result.
struct Link {
  Link(const Routine& writer, const Routine& reader, DType dtype)
      : element_size(element_bytes(dtype)) {
    bool overlaps = false;
    int64_t last_end = 0;
    for (int64_t part = 0; part < reader.parts(); ++part) {
      const Range read = rounded_out(reader.reads(reader.part(part)), writer.part_unit());
      overlaps = overlaps || read.begin < last_end;
      last_end = read.end;
      longest_read = std::max(longest_read, read.size());
      part_ends.push_back(reader.part(part).end);
    }
    // What two parts share must be moved whenever the strip is full.
    capacity = overlaps ? longest_read * 3 / 2 : longest_read;
  }

  int64_t bytes() const { return capacity * element_size; }

  int64_t element_size;
  int64_t longest_read = 0;
  int64_t capacity = 0;
  Ints part_ends;
};

// The inputs are the writer's, and then the reader's without its first.
class Strips final : public DivisibleKernel {
 public:
  Strips(const Step& writer, const Step& reader, Link link, int threads)
      : writer_(std::dynamic_pointer_cast<const DivisibleKernel>(writer.kernel)),
        reader_(std::dynamic_pointer_cast<const DivisibleKernel>(reader.kernel)),
        link_(std::move(link)),
        writer_inputs_(writer.inputs.size()),
        threads_(threads),
        thread_bytes_(kHeader + round_up(link_.bytes(), kHeader)) {
    scratch_.reserve(static_cast<int64_t>(writer.scratch_bytes));
    reader_scratch_ = scratch_.reserve(static_cast<int64_t>(reader.scratch_bytes));
    strips_ = scratch_.reserve(threads * thread_bytes_);
  }

  size_t scratch_bytes() const { return scratch_.bytes(); }
  const Routine& routine() const override { return reader_->routine(); }

  void run(const KernelArguments& arguments) const override {
    begin_parts(arguments);
    arguments.pool.run(routine().parts(), [&](int64_t part, int thread) {
      run_part(arguments, part, routine().part(part), thread);
    });
    reader_->join_parts(
        {{}, arguments.outputs, arguments.scratch + reader_scratch_, arguments.pool});
  }

  void begin_parts(const KernelArguments& arguments) const override {
    writer_->begin_parts(arguments);
    for (int thread = 0; thread < threads_; ++thread) held(arguments, thread) = {0, 0};
  }

  // A later link asks for any range, but a strip holds only what one of the reader's parts needs.
  void run_part(const KernelArguments& arguments, int64_t part, Range elements,
                int thread) const override {
    std::array<const void*, kMostInputs> inputs;
    const auto others = arguments.inputs.subspan(writer_inputs_);
    std::copy(others.begin(), others.end(), inputs.begin() + 1);
    auto end = std::upper_bound(link_.part_ends.begin(), link_.part_ends.end(), elements.begin);
    for (int64_t begin = elements.begin; begin < elements.end; begin = *end++) {
      const Range piece{begin, std::min(elements.end, *end)};
      const Range needed = rounded_out(routine().reads(piece), writer_->routine().part_unit());
      inputs[0] = provide(arguments, needed, thread);
      reader_->run_part({std::span(inputs).first(others.size() + 1), arguments.outputs,
                         arguments.scratch + reader_scratch_, arguments.pool},
                        part, piece, thread);
    }
  }

 private:
  // A strip begins with the range of the writer's result that it holds.
  static constexpr int64_t kHeader = kBufferAlignment;

  std::byte* strip(const KernelArguments& arguments, int thread) const {
    return arguments.scratch + strips_ + thread * thread_bytes_;
  }
  Range& held(const KernelArguments& arguments, int thread) const {
    return *reinterpret_cast<Range*>(strip(arguments, thread));
  }

  // Makes the strip hold these elements, and gives the address at which element 0 would be.
  void* provide(const KernelArguments& arguments, Range needed, int thread) const {
    Range& has = held(arguments, thread);
    std::byte* data = strip(arguments, thread) + kHeader;
    const int64_t size = link_.element_size;
    if (needed.begin < has.begin || needed.begin >= has.end) has = {needed.begin, needed.begin};
    if (needed.end - has.begin > link_.capacity) {
      std::memmove(data, data + (needed.begin - has.begin) * size, (has.end - needed.begin) * size);
      has.begin = needed.begin;
    }
    void* const origin =
        reinterpret_cast<void*>(reinterpret_cast<intptr_t>(data) - has.begin * size);
    if (needed.end > has.end) {
      writer_->run_part(
          {arguments.inputs.first(writer_inputs_), {&origin, 1}, arguments.scratch, arguments.pool},
          0, {has.end, needed.end}, thread);
      has.end = needed.end;
    }
    return origin;
  }

  Divisible writer_;
  Divisible reader_;
  Link link_;
  size_t writer_inputs_;
  int threads_;
  int64_t thread_bytes_;
  ScratchLayout scratch_;  // The writer's comes first.
  int64_t reader_scratch_;
  int64_t strips_;
};

class Chainer {
 public:
  Chainer(const ir::Module& module, std::vector<Step> steps, int threads)
      : module_(module),
        steps_(std::move(steps)),
        threads_(threads),
        writers_(module.size(), -1),
        reads_(count_reads(module, steps_)),
        strip_bytes_(steps_.size()) {}

  std::vector<Step> chain() && {
    for (int index = 0; index < std::ssize(steps_); ++index) {
      const Step& step = steps_[index];
      if (step.outputs.size() == 1) writers_[step.outputs[0]] = index;
      if (step.inputs.empty()) continue;
      const ir::ValueId source = module_.storage_of(step.inputs[0]);
      if (writers_[source] >= 0 && reads_[source] == 1) try_to_link(writers_[source], index);
    }
    std::erase_if(steps_, [](const Step& step) { return step.kernel == nullptr; });
    return std::move(steps_);
  }

 private:
  static const Routine* divisible_routine(const Step& step) {
    const auto* kernel = dynamic_cast<const DivisibleKernel*>(step.kernel.get());
    const bool is_divisible = kernel != nullptr && kernel->routine().parts() > 0;
    return is_divisible ? &kernel->routine() : nullptr;
  }

  void try_to_link(int writer_index, int reader_index) {
    Step& writer = steps_[writer_index];
    Step& reader = steps_[reader_index];
    const Type& type = module_[writer.outputs[0]].type;
    const auto bytes = static_cast<int64_t>(type.bytes());
    if (bytes < kSmallestResult || type.dtype != module_[reader.inputs[0]].type.dtype) return;
    const Routine* writing = divisible_routine(writer);
    const Routine* reading = divisible_routine(reader);
    if (writing == nullptr || reading == nullptr || !reading->reads_in_order() ||
        std::max(writer.inputs.size(), reader.inputs.size()) > DivisibleKernel::kMostInputs) {
      return;
    }
    Link link(*writing, *reading, type.dtype);
    const int64_t total = strip_bytes_[writer_index] + link.bytes();
    const bool rereads_much = writing->weight_bytes() > kCachedWeightBytes &&
                              link.longest_read < kRowsWorthReadingWeights * writing->part_unit();
    if (total > kMostStripBytes || 2 * threads_ * link.bytes() > bytes || rereads_much) return;
    strip_bytes_[reader_index] = total;
    merge(writer, reader, std::move(link));
  }

  // The reader becomes the merged step, and the writer is left empty.
  void merge(Step& writer, Step& reader, Link link) const {
    const auto kernel = std::make_shared<const Strips>(writer, reader, std::move(link), threads_);
    std::erase_if(reader.reuses, [](Step::Reuse reuse) { return reuse.input == 0; });
    for (Step::Reuse& reuse : reader.reuses)
      reuse.input += static_cast<int>(writer.inputs.size()) - 1;
    writer.inputs.insert(writer.inputs.end(), reader.inputs.begin() + 1, reader.inputs.end());
    reader.inputs = std::move(writer.inputs);
    reader.custom_flops += writer.custom_flops;
    reader.name = writer.name + " > " + reader.name;
    reader.scratch_bytes = kernel->scratch_bytes();
    reader.kernel = kernel;
    writer = {};
  }

  const ir::Module& module_;
  std::vector<Step> steps_;
  int threads_;
  // The step that writes a value and nothing else.
  std::vector<int> writers_;
  std::vector<int> reads_;
  std::vector<int64_t> strip_bytes_;
};

}  // namespace

std::vector<Step> run_by_strips(const ir::Module& module, std::vector<Step> steps, int threads) {
  return Chainer(module, std::move(steps), threads).chain();
}

}  // namespace rillet::cpu
