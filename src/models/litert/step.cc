#include "models/litert/step.h"

#include <algorithm>
#include <cmath>

#include "models/litert/program.h"
#include "rillet/math.h"
#include "rillet/nn.h"

namespace rillet::litert {
namespace {

/// The schema's `ActivationFunctionType`.
enum Fused : uint8_t { kNone, kRelu, kMinusOneToOne, kRelu6, kTanh };

}  // namespace

Program& Step::program() const { return frame_.program(); }

bool Step::has_input(size_t index) const {
  return index < op_.inputs.size() && op_.inputs[index] != formats::litert::kNoTensor;
}

const TensorRecord& Step::input(size_t index) const {
  require(has_input(index), "it lacks its input {}", index);
  return frame_.record(op_.inputs[index]);
}

const TensorRecord& Step::output(size_t index) const {
  require(index < op_.outputs.size(), "it lacks its output {}", index);
  return frame_.record(op_.outputs[index]);
}

Tensor Step::operator[](size_t index) const {
  const TensorRecord& record = input(index);
  const Tensor value = frame_.get(op_.inputs[index]);
  return takes_reals_ && program().stays_quantized(record) ? dequantize(value, record.quantization)
                                                           : value;
}

Tensors Step::inputs() const {
  Tensors all;
  for (size_t i = 0; i < op_.inputs.size(); ++i) all.push_back((*this)[i]);
  return all;
}

Weight Step::weight(size_t index, const Ints& order) const {
  input(index);
  return frame_.weight(op_.inputs[index], 0, order);
}

Weight Step::bias(size_t index, size_t kernel) const {
  input(index);
  // The converter stores equal constants once, such as the zeros of layers without a bias.
  const uint32_t partner = input(kernel).is_constant() ? input(kernel).buffer : op_.inputs[kernel];
  return frame_.weight(op_.inputs[index], partner, {});
}

Variable Step::state(size_t index) const { return program().state(input(index)); }

Tensor Step::activated(const Tensor& y, int field) const {
  switch (option<uint8_t>(field)) {
    case kNone:
      return y;
    case kRelu:
      return relu(y);
    case kMinusOneToOne:
      return clip(y, -1, 1);
    case kRelu6:
      return relu6(y);
    case kTanh:
      return tanh(y);
    default:
      fail(ErrorCode::unimplemented, "the fused activation {} is not supported",
           option<uint8_t>(field));
  }
}

Tensor Step::narrowed(const Tensor& y, int field) const {
  switch (field < 0 ? uint8_t{kNone} : option<uint8_t>(field)) {
    case kNone:
      return narrowed(y, -INFINITY, INFINITY);
    case kRelu:
      return narrowed(y, 0, INFINITY);
    case kMinusOneToOne:
      return narrowed(y, -1, 1);
    case kRelu6:
      return narrowed(y, 0, 6);
    default:
      fail(ErrorCode::unimplemented, "the fused activation {} cannot be quantised",
           option<uint8_t>(field));
  }
}

Tensor Step::narrowed(const Tensor& y, double low, double high) const {
  const TensorRecord& result = output();
  const int64_t zero = result.quantization.zero_points.at(0);
  const std::pair<int64_t, int64_t> range = range_of(result.type.dtype);
  const auto bound = [&](double real) {
    const double steps = std::round(static_cast<float>(real) / result.quantization.scales[0]) +
                         static_cast<double>(zero);
    return static_cast<int32_t>(std::clamp<double>(steps, static_cast<double>(range.first),
                                                   static_cast<double>(range.second)));
  };
  return cast(clip(y + zero, bound(low), bound(high)), result.type.dtype);
}

}  // namespace rillet::litert
