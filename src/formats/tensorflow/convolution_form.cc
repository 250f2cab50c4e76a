#include "formats/tensorflow/convolution_form.h"

#include <algorithm>
#include <numeric>

#include "graph/handles.h"
#include "graph/rewrite.h"
#include "rillet/array.h"
#include "rillet/fills.h"
#include "rillet/math.h"
#include "rillet/operation.h"

namespace rillet::formats {
namespace {

/// TensorFlow's own depthwise kernel takes no dilation.
void turn_into_groups(Node& depthwise, Graph::Impl& graph) {
  const Shape& filter = depthwise.inputs.at(1).info().type.shape;
  if (std::ranges::max(depthwise.attr("dilations").as_ints()) == 1 || !filter.is_fully_known())
    return;
  const Output shape = add_constant(
      graph, depthwise.name + "/shape",
      Array::from_ints(DType::int32, {filter[0], filter[1], 1, filter[2] * filter[3]}));
  const Output grouped =
      graph.add({depthwise.name + "/filter", "Reshape", {depthwise.inputs[1], shape}}).output();
  become(depthwise, "Conv2D", {depthwise.inputs[0], grouped}, depthwise.attrs);
}

bool is_all_ones(const Node& node, const char* attr) {
  return std::ranges::max(node.attr(attr).as_ints()) == 1;
}

int64_t groups_of(const Shape& x, const Shape& filter) {
  return x.rank() == 5 && filter.rank() == 5 && x[4] > 0 && filter[3] > 0 ? x[4] / filter[3] : 1;
}

/// TensorFlow's kernel for three axes takes no groups.
Tensor convolve_groups(const Tensor& x, const Tensor& filter, int64_t groups, const Attrs& attrs) {
  if (groups == 1) return call("Conv3D", {x, filter}, attrs);
  std::vector<Tensor> parts = split(x, groups, 4);
  const std::vector<Tensor> filters = split(filter, groups, 4);
  for (int64_t i = 0; i < groups; ++i) parts[i] = call("Conv3D", {parts[i], filters[i]}, attrs);
  return concat(parts, 4);
}

/// Nor does it take a dilation, so each phase of the input becomes an example of its own.
Tensor convolve_phases(const Tensor& x, const Tensor& filter, const Tensor& rates,
                       const Tensor& before, const Tensor& after) {
  const Tensor extra =
      call("FloorMod", {-(gather(shape_of(x), {1, 2, 3}) + before + after), rates});
  const Tensor phases = call("SpaceToBatchND", {x, rates, stack({before, after + extra}, 1)});
  const Tensor y = convolve_groups(phases, filter, groups_of(x.shape(), filter.shape()),
                                   {{"strides", Ints(5, 1)}, {"padding", "VALID"}});
  return call("BatchToSpaceND", {y, rates, stack({zeros_like(extra), extra}, 1)});
}

/// For strides of 1. The kernels of transposed convolutions take no dilation either, but such a one
/// is a plain one with a mirrored filter.
Tensor convolve_dilated(const Node& node, const Tensor& x, Tensor filter, bool is_transposed) {
  const Ints dilations = node.attr("dilations").as_ints();
  const auto count = std::ssize(dilations) - 2;
  Ints axes(count);
  std::iota(axes.begin(), axes.end(), 0);
  const Tensor rates =
      cast(Tensor::of(Ints(dilations.begin() + 1, dilations.end() - 1)), DType::int32);
  const Tensor reach = (gather(shape_of(filter), axes) - 1) * rates;
  const Tensor margins = reach * (node.attr("padding").as_string() == "SAME" ? 1 : 0);
  Tensor before = call("FloorDiv", {margins, 2});
  Tensor after = margins - before;
  if (is_transposed) {
    Ints order = axes;
    order.insert(order.end(), {count + 1, count});
    filter = transpose(reverse(filter, axes), order);
    before = reach - before;
    after = reach - after;
  }
  if (count == 3) return convolve_phases(x, filter, rates, before, after);
  return call("Conv2D", {pad(x, pad(stack({before, after}, 1), {1, 1, 0, 0})), filter},
              {{"strides", Ints(4, 1)}, {"padding", "VALID"}, {"dilations", dilations}});
}

void replace_unsupported(Node& node, Graph::Impl& graph) {
  const bool is_transposed = node.op != "Conv3D";
  const std::string padding = node.attr("padding").as_string();
  const Output x = node.inputs.at(is_transposed ? 2 : 0);
  const int64_t groups =
      is_transposed ? 1 : groups_of(x.info().type.shape, node.inputs.at(1).info().type.shape);
  const bool is_dilated = !is_all_ones(node, "dilations");
  const bool needs_another =
      is_dilated ? is_all_ones(node, "strides") && padding != "EXPLICIT" : groups > 1;
  if (!needs_another || node.attr("data_format").as_string().starts_with("NC")) return;
  const GraphScope scope{Graph(graph.shared_from_this())};
  const NameScope named_after(node.name);
  const Tensor filter = to_tensor(graph, node.inputs[1]);
  const Tensor y = is_dilated
                       ? convolve_dilated(node, to_tensor(graph, x), filter, is_transposed)
                       : convolve_groups(to_tensor(graph, x), filter, groups,
                                         {{"strides", node.attr("strides")}, {"padding", padding}});
  become(node, "Identity", {y.impl().output}, {});
}

/// TensorFlow would fuse a convolution with its bias, into a kernel that takes no groups.
void keep_groups_unfused(Node& convolution) {
  const Shape& x = convolution.inputs.at(0).info().type.shape;
  const Shape& filter = convolution.inputs.at(1).info().type.shape;
  if (x.rank() == 4 && filter.rank() == 4 && filter[2] > 0 && x[3] != filter[2] &&
      convolution.attr("data_format").as_string() == "NHWC")
    convolution.attrs.set("_grappler_do_not_remove", true);
}

}  // namespace

void standardize_convolution(Node& node, Graph::Impl& graph) {
  if (node.op == "DepthwiseConv2dNative") turn_into_groups(node, graph);
  if (node.op == "Conv2D") keep_groups_unfused(node);
  if (node.op == "Conv3D" || node.op == "Conv2DBackpropInput" || node.op == "Conv3DBackpropInputV2")
    replace_unsupported(node, graph);
}

}  // namespace rillet::formats
