#include "rillet/distributed.h"

#include <utility>

#include "graph/handles.h"
#include "rillet/array.h"
#include "rillet/graph.h"
#include "rillet/math.h"
#include "runtime/gradient_walk.h"
#include "train/collectives.h"

namespace rillet::distributed {
namespace {

void require_summable(DType dtype) {
  require(dtype == DType::float32 || dtype == DType::float64 || dtype == DType::bfloat16 ||
              dtype == DType::int32 || dtype == DType::int64,
          "a sum over ranks takes float32, float64, bfloat16, int32 or int64, not {}", dtype);
}

const Array& rows_of(const Tensor& tensor) {
  const Array& array = to_array(tensor);
  require(array.rank() > 0, "a scalar has no rows to share among ranks");
  return array;
}

Shape with_rows(Shape shape, int64_t rows) {
  shape[0] = rows;
  return shape;
}

/// The array of rank `root`, whose sizes may differ from those of `own`.
Array broadcast_numbers(const Array& own, int root = 0) {
  Array dims = Array::from_ints(DType::int64, own.shape().to_vector());
  broadcast_array(root, dims);
  Array value = root == rank() ? own.clone() : Array(own.dtype(), dims.to_ints());
  broadcast_array(root, value);
  return value;
}

/// Rank 0's strings, which travel as their lengths and their bytes.
Array broadcast_strings(const Array& own) {
  Ints lengths;
  std::vector<uint8_t> bytes;
  for (const std::string& text : own.data<std::string>()) {
    lengths.push_back(std::ssize(text));
    bytes.insert(bytes.end(), text.begin(), text.end());
  }
  const Array sizes = broadcast_numbers(Array::from_ints(DType::int64, lengths, own.shape()));
  const Array all = broadcast_numbers(to_array(Tensor::of(bytes)));
  Array result(DType::string, sizes.shape());
  auto next = all.data<uint8_t>().begin();
  for (int64_t i = 0; i < result.size(); ++i) {
    const int64_t length = sizes.data<int64_t>()[i];
    result.mutable_data<std::string>()[i].assign(next, next + length);
    next += length;
  }
  return result;
}

/// Collects gradients as the backward pass finishes them, and sends them in buckets.
class Exchange {
 public:
  Exchange(const std::vector<Variable>& variables, const ExchangeOptions& options)
      : variables_(variables), options_(options) {}

  /// Returns the op that starts to send a bucket, if this gradient led to one.
  std::optional<Operation> add(size_t source, const Gradient& gradient) {
    if (!gradient.connected()) return std::nullopt;
    const Variable& variable = variables_[source];
    require(variable.shape().is_fully_known(), "the shape of '{}' must be known, but it is {}",
            variable.name(), variable.shape());
    const DType dtype = wire_dtype(variable.dtype());
    std::optional<Operation> started;
    if (!parts_.empty() && parts_[0].dtype() != dtype) started = send();
    parts_.push_back(cast(reshape(gradient.dense(), {-1}) / num_ranks(), dtype));
    sources_.push_back(source);
    bytes_ += static_cast<int64_t>(Type{dtype, variable.shape()}.bytes());
    if (bytes_ >= options_.bucket_bytes) started = send();
    return started;
  }

  std::vector<Gradient> finish() {
    if (!parts_.empty()) send();
    std::vector<Gradient> means(variables_.size());
    for (const auto& [start, sources] : sent_) {
      const Tensor bucket = finish_sum(start);
      int64_t offset = 0;
      for (const size_t source : sources) {
        const Variable& variable = variables_[source];
        const int64_t count = variable.shape().num_elements();
        const Tensor part = slice(bucket, Shape{offset}, Shape{count});
        means[source] = reshape(cast(part, variable.dtype()), variable.shape());
        offset += count;
      }
    }
    return means;
  }

 private:
  DType wire_dtype(DType dtype) const {
    require_summable(dtype == DType::float16 ? DType::float32 : dtype);
    if (options_.bfloat16) return DType::bfloat16;
    return dtype == DType::float16 ? DType::float32 : dtype;
  }

  Operation send() {
    sent_.emplace_back(start_sum(concat(parts_, 0)), std::exchange(sources_, {}));
    parts_.clear();
    bytes_ = 0;
    return sent_.back().first;
  }

  const std::vector<Variable>& variables_;
  ExchangeOptions options_;
  // The bucket that is being filled.
  std::vector<Tensor> parts_;
  std::vector<size_t> sources_;
  int64_t bytes_ = 0;

  std::vector<std::pair<Operation, std::vector<size_t>>> sent_;
};

}  // namespace

Array broadcast_value(const Array& own) {
  if (num_ranks() == 1) return own;
  return own.dtype() == DType::string ? broadcast_strings(own) : broadcast_numbers(own);
}

Dataset shard(const Dataset& dataset) {
  return dataset.shard(num_ranks(), rank(), {.drop_remainder = true});
}

Tensor shard_rows(const Tensor& batch) {
  const Array& all = rows_of(batch);
  const int64_t first = all.shape()[0] * rank() / num_ranks();
  const int64_t end = all.shape()[0] * (rank() + 1) / num_ranks();
  const int64_t row_size = with_rows(all.shape(), 1).num_elements();
  return to_tensor(all.view(first * row_size, with_rows(all.shape(), end - first)));
}

Tensor gather_rows(const Tensor& rows) {
  const Array& own = rows_of(rows);
  require(!holds_objects(own.dtype()), "ranks exchange numbers, not {}", own.dtype());
  if (num_ranks() == 1) return rows;
  const EagerScope now;
  std::vector<Tensor> parts;
  for (int root = 0; root < num_ranks(); ++root) {
    parts.push_back(to_tensor(broadcast_numbers(own, root)));
  }
  return concat(parts, 0);
}

std::vector<Tensor> predict(const Function& function, const std::vector<Tensor>& inputs) {
  std::vector<Tensor> shares;
  for (const Tensor& input : inputs) shares.push_back(shard_rows(input));
  // Anything else would be cut up, or repeated for each rank.
  const auto check_rows = [&](const Tensor& value, const char* role) {
    require(num_ranks() == 1 || (!inputs.empty() && value.shape()[0] == inputs[0].shape()[0]),
            "ranks can share a call only if each input and result has one row for each example, "
            "but {} is {}",
            role, value.shape());
  };
  for (const Tensor& input : inputs) check_rows(input, "an input");
  std::vector<Tensor> results = function(shares);
  for (Tensor& result : results) {
    result = gather_rows(result);
    check_rows(result, "a joined result");
  }
  return results;
}

void broadcast(const std::vector<Variable>& variables) {
  if (num_ranks() == 1) return;
  const EagerScope now;
  for (const Variable& variable : variables) {
    if (holds_objects(variable.dtype()) && variable.dtype() != DType::string) continue;
    variable.assign(to_tensor(broadcast_value(to_array(variable.read()))));
  }
}

Tensor all_reduce(const Operand& x) {
  const Tensor value = stop_gradient(x);
  require_summable(value.dtype());
  return num_ranks() == 1 ? value : finish_sum(start_sum(value));
}

std::vector<Gradient> mean_gradients(const GradientTape& tape, const Tensor& loss,
                                     const std::vector<Variable>& variables,
                                     const ExchangeOptions& options) {
  require(options.bucket_bytes > 0, "bucket_bytes must be positive, got {}", options.bucket_bytes);
  if (num_ranks() == 1) return tape.gradients({loss}, variables);
  Exchange exchange(variables, options);
  const WalkListener listener(std::bind_front(&Exchange::add, &exchange));
  tape.gradients({loss}, variables);
  return exchange.finish();
}

}  // namespace rillet::distributed
