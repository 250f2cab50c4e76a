#include "ops/nn/channels.h"

namespace rillet::ops {

bool is_channels_first(const std::string& data_format) {
  if (data_format == "NHWC" || data_format == "NDHWC" || data_format == "CHANNELS_LAST") {
    return false;
  }
  if (data_format == "NCHW_VECT_C") {
    fail(ErrorCode::unimplemented, "the data format NCHW_VECT_C is not supported");
  }
  require(data_format == "NCHW" || data_format == "NCDHW" || data_format == "CHANNELS_FIRST",
          "data_format must put the channels last (NHWC) or first (NCHW), got '{}'", data_format);
  return true;
}

bool is_channels_first(const OpContext& op) {
  return op.has_attr("data_format") && is_channels_first(op.attr("data_format").as_string());
}

ir::Value channels_last_input(Lowering& op, int index) {
  return is_channels_first(op) ? move_axis(op.input(index), 1, -1) : op.input(index);
}

void set_channels_last_output(Lowering& op, ir::Value value) {
  value = convert(value, op.output_dtype());
  op.set_output(0, is_channels_first(op) ? move_axis(value, -1, 1) : value);
}

ir::Value along_channels(ir::Value vector, ir::Value x, int axis) {
  Shape shape(Ints(x.rank(), 1));
  shape[normalize_axis(axis, x.rank())] = vector.size();
  return reshape(vector, shape);
}

ir::Value sum_per_channel(ir::Value x, int axis) {
  Ints others;
  for (int i = 0; i < x.rank(); ++i) {
    if (i != normalize_axis(axis, x.rank())) others.push_back(i);
  }
  return reduce(ir::ScalarOp::add, x, others);
}

Tensor broadcast_along_channels(const Tensor& vector, const Tensor& x, const Attr& data_format) {
  return call("BiasAdd", {call("ZerosLike", {x}), vector}, {{"data_format", data_format}});
}

Tensor sum_per_channel(const Tensor& x, const Attr& data_format) {
  return call("BiasAddGrad", {x}, {{"data_format", data_format}});
}

}  // namespace rillet::ops
