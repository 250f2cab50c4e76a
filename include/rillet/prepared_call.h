// Calls for threads that must not wait, such as an audio callback.
#pragma once

#include <initializer_list>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "rillet/function.h"

namespace rillet {

class Model;

/// The caller's memory for one input or output: a vector, array or span of elements.
template <class Void>
struct BufferView {
  template <class Range>
    requires requires(Range& range) { static_cast<Void*>(std::data(range)); }
  BufferView(Range&& range)
      : dtype(dtype_of<std::remove_cvref_t<decltype(*std::data(range))>>),
        data(std::data(range)),
        size(std::size(range)) {}

  /// For the input or output of this name, wherever it stands in the list.
  template <class Range>
    requires requires(Range& range) { static_cast<Void*>(std::data(range)); }
  BufferView(std::string_view name, Range&& range) : BufferView(std::forward<Range>(range)) {
    this->name = name;
  }

  DType dtype;
  Void* data;
  size_t size;
  std::string_view name;
};
using InputBuffer = BufferView<const void>;
using OutputBuffer = BufferView<void>;

/// A function compiled in advance for fixed shapes. Calling it neither allocates nor locks.
///
/// It is cut off from the function's variables: it keeps the weights that they had when it was
/// prepared, and updates a state of its own. So each stream needs its own clone, and only one
/// thread may call it at a time.
class RILLET_API PreparedCall {
 public:
  class Impl;

  explicit PreparedCall(std::unique_ptr<Impl> impl);
  PreparedCall(PreparedCall&& other) noexcept;
  PreparedCall& operator=(PreparedCall&& other) noexcept;
  ~PreparedCall();

  const std::vector<TensorSpec>& inputs() const;
  const std::vector<TensorSpec>& outputs() const;
  /// A signature's keys, or those in `PrepareOptions`.
  const std::vector<std::string>& input_names() const;
  const std::vector<std::string>& output_names() const;

  /// The buffers of each list are all named, or all in order. Throws, which does allocate, if one
  /// has the wrong name, dtype or size, or if a check fails.
  void operator()(std::span<const InputBuffer> inputs, std::span<const OutputBuffer> outputs);
  void operator()(std::initializer_list<InputBuffer> inputs,
                  std::initializer_list<OutputBuffer> outputs) {
    (*this)(std::span(inputs), std::span(outputs));
  }

  /// Puts the state back to what it was when the call was prepared.
  void reset();
  /// A call for another stream. It shares the plan and the weights, and copies the present state.
  PreparedCall clone() const;

 private:
  std::unique_ptr<Impl> impl_;
};

struct PrepareOptions {
  /// One thread by default, because a worker that the system holds up would hold up the call.
  RuntimeOptions runtime = {.threads = 1};
  /// Accepts steps that take working memory from the heap, instead of refusing them.
  bool allow_allocation = false;
  /// Optional names for a function's inputs and outputs. A signature's are its keys.
  std::vector<std::string> input_names = {};
  std::vector<std::string> output_names = {};
};

/// Branches and the lengths of loops may depend on data. Throws, naming the node, if a shape does,
/// or if an op needs strings, a table or the heap.
RILLET_API PreparedCall prepare(const Function& function, const std::vector<TensorSpec>& inputs,
                                const PrepareOptions& options = {});

/// The same for a signature, by default the model's usual one. Buffers without names are in the
/// order of its keys. `shapes` is only needed for inputs whose shape the signature leaves open.
RILLET_API PreparedCall prepare(const Model& model, const std::map<std::string, Shape>& shapes = {},
                                std::string_view signature_key = {},
                                const PrepareOptions& options = {});

}  // namespace rillet
