// The ops that TensorFlow's optimiser fuses others into. Each stands for those others again, so
// that Rillet's own fusion and gradients apply.
#include <numbers>
#include <set>

#include "ops/control/calls.h"
#include "rillet/math.h"

namespace rillet::ops {
namespace {

using Tensors = std::vector<Tensor>;

Attrs picked_attrs(const Node& node, std::initializer_list<const char*> names) {
  Attrs attrs;
  for (const char* name : names) {
    if (const Attr* value = node.find_attr(name)) attrs.set(name, *value);
  }
  return attrs;
}

Tensor activated(const Node& node, const std::string& name, const Tensor& x) {
  using std::numbers::pi;
  if (name == "LeakyRelu") return call(name, {x}, {{"alpha", node.attr("leakyrelu_alpha")}});
  if (name == "GeluExact") return x * 0.5 * call("Erfc", {x * -std::sqrt(0.5)});
  if (name == "GeluApproximate")
    return x * 0.5 * (tanh((x + x * x * x * 0.044715) * std::sqrt(2 / pi)) + 1);
  if (name == "_MklSwish") return x * sigmoid(x);
  if (name == "_FusedHardSwish") return x * call("Relu6", {x + 3}) / 6;
  if (name == "_MklFusedMish") return x * tanh(call("Softplus", {x}));
  static const std::set<std::string> plain = {"Elu",     "Identity", "Relu", "Relu6",
                                              "Sigmoid", "Softplus", "Tanh"};
  if (!plain.contains(name)) fail(ErrorCode::unimplemented, "Rillet lacks the fused op '{}'", name);
  return call(name, {x});
}

/// Applies `fused_ops`, which take their arguments from the third input on.
Tensor with_epilogue(const Node& node, Tensor x, const Tensors& inputs) {
  size_t next = 2;
  const auto argument = [&] {
    require(next < inputs.size(), "there are too few arguments for {}",
            join(node.attr("fused_ops").as_strings()));
    return inputs[next++];
  };
  const Attr* format = node.find_attr("data_format");
  const bool is_channels_first = format != nullptr && format->as_string().starts_with("NC");
  const auto add_bias = [&](const Tensor& y) {
    return call("BiasAdd", {y, argument()}, {{"data_format", is_channels_first ? "NCHW" : "NHWC"}});
  };
  for (const std::string& name : node.attr("fused_ops").as_strings()) {
    if (name == "BiasAdd") {
      x = add_bias(x);
    } else if (name == "Add" || name == "AddV2") {
      x = x + argument();
    } else if (name == "FusedBatchNorm") {
      const Attrs attrs = picked_attrs(node, {"epsilon", "data_format"}).set("is_training", false);
      x = operation("FusedBatchNormV3", Tensors{x, argument(), argument(), argument(), argument()},
                    attrs)
              .outputs()[0];
    } else {
      x = activated(node, name, x);
    }
  }
  return x;
}

Tensors unfuse_batch_norm(const Node& node, const Tensors& inputs) {
  constexpr int kNormalizationInputs = 5;
  Tensors results =
      operation(
          "FusedBatchNormV3", Tensors(inputs.begin(), inputs.begin() + kNormalizationInputs),
          picked_attrs(node, {"epsilon", "exponential_avg_factor", "data_format", "is_training"}))
          .outputs();
  for (size_t i = kNormalizationInputs; i < inputs.size(); ++i) results[0] = results[0] + inputs[i];
  results[0] = activated(node, node.attr("activation_mode").as_string(), results[0]);
  return results;
}

Tensors unfuse_unary(const Node& node, const Tensors& inputs) {
  Tensor x = inputs[0];
  for (const std::string& name : node.attr("op_names").as_strings()) {
    require(!get_op(name).stateful, "'{}' is no elementwise function", name);
    x = call(name, {x});
  }
  return {x};
}

void register_grappler_fusions(OpRegistry& ops) {
  const auto add = [&](const char* name, const char* doc, const char* signature,
                       const Expansion& unfuse, Attrs attrs) {
    ops.add(expanded_op(
        {.name = name, .doc = doc, .signature = signature, .attrs = std::move(attrs)}, unfuse));
  };
  const auto add_product = [&](const char* name, const char* product, const char* signature) {
    add(name, "A product or convolution, then a bias, a normalisation or an activation.", signature,
        [product](const Node& node, const Tensors& inputs) {
          const Attrs attrs =
              picked_attrs(node, {"strides", "padding", "explicit_paddings", "data_format",
                                  "dilations", "transpose_a", "transpose_b"});
          return Tensors{with_epilogue(node, call(product, {inputs[0], inputs[1]}, attrs), inputs)};
        },
        {{"fused_ops", std::vector<std::string>()}, {"epsilon", 0.0001}, {"leakyrelu_alpha", 0.2}});
  };
  // Newer files give _FusedConv2D the attributes TArgs and num_host_args too, which say no more.
  const char* convolution = "input: T, filter: T, args: num_args*T -> output: T where T: float";
  add_product("_FusedConv2D", "Conv2D", convolution);
  add_product("_FusedConv3D", "Conv3D", convolution);
  add_product("_FusedDepthwiseConv2dNative", "DepthwiseConv2dNative", convolution);
  add_product("_FusedMatMul", "MatMul",
              "a: T, b: T, args: num_args*T -> product: T where T: float");
  add("_FusedBatchNormEx", "Batch normalisation, then an addition and an activation.",
      "x: T, scale: U, offset: U, mean: U, variance: U, side_input: num_side_inputs*T -> y: T, "
      "batch_mean: U, "
      "batch_variance: U, reserve_space_1: U, reserve_space_2: U, reserve_space_3: U where T: "
      "float, U: float",
      unfuse_batch_norm, {{"activation_mode", "Identity"}});
  add("_UnaryOpsComposition", "Several elementwise functions, one after another.",
      "x: T -> y: T where T: float", unfuse_unary, {});
}

}  // namespace

extern const OpFamily kGrapplerFusionsFamily = {"Convolution", register_grappler_fusions};

}  // namespace rillet::ops
