// Activations, arithmetic, reductions and products, under the names of keras.ops and of TensorFlow.
#include <numbers>

#include "models/keras/layers.h"
#include "models/keras/op_arguments.h"
#include "rillet/array.h"
#include "rillet/fills.h"
#include "rillet/gradients.h"
#include "rillet/graph.h"
#include "rillet/reductions.h"
#include "rillet/special.h"
#include "train/layer_parts.h"

namespace rillet::keras {
namespace {

using Given = const OpArguments&;
using Unary = Tensor (*)(const Operand&);
using Binary = Tensor (*)(const Operand&, const Operand&);
using Reduction = Tensor (*)(const Operand&, const Operand&, const ReduceOptions&);

Tensor rectified(const Tensor& x, double slope, const Config& limit, double threshold) {
  if (threshold == 0 && limit.is_none()) return slope == 0 ? relu(x) : leaky_relu(x, slope);
  Tensor y = threshold != 0 ? where(x > threshold, x, 0) : limit.number() == 6 ? relu6(x) : relu(x);
  if (!limit.is_none() && (threshold != 0 || limit.number() != 6)) y = clip(y, 0, limit.number());
  return slope == 0 ? y : y - slope * relu(threshold - x);
}

Tensor hard_sigmoid(const Tensor& x) { return relu6(x + 3) / 6; }

/// The projection onto the simplex.
Tensor sparsemax(const Tensor& logits, int64_t axis) {
  const Tensor x = swap_axes(logits, static_cast<int>(axis), -1);
  const Tensor sorted = top_k(x, dim_of(x, -1)).values;
  const Tensor in_support =
      cast(sorted * cast(range(dim_of(x, -1)) + 1, x.dtype()) > cumsum(sorted, -1) - 1, x.dtype());
  const Tensor level = (sum(sorted * in_support, -1, {.keep_dims = true}) - 1) /
                       sum(in_support, -1, {.keep_dims = true});
  return swap_axes(relu(x - level), static_cast<int>(axis), -1);
}

void add_smooth_activations(OpTable& ops) {
  const std::initializer_list<std::pair<const char*, Unary>> simple = {
      {"relu6", relu6},     {"selu", selu}, {"softplus", softplus}, {"softsign", softsign},
      {"sigmoid", sigmoid}, {"tanh", tanh}, {"silu swish", swish},  {"exp exponential", exp}};
  for (const auto& [names, function] : simple)
    ops.add(names, [f = function](Given in) { return f(in.real()); });
  ops.add("gelu", [](Given in) {
    return in["approximate"].flag() ? gelu_tanh(in.real()) : gelu(in.real());
  });
  ops.add("elu", [](Given in) {
    const double alpha = in["alpha"].number(1);
    return alpha == 1 ? elu(in.real()) : where(in.real() > 0, in.real(), alpha * elu(in.real()));
  });
  ops.add("celu", [](Given in) {
    const double alpha = in["alpha"].number(1);
    return relu(in.real()) + alpha * expm1(minimum(in.real(), 0) / alpha);
  });
  ops.add("mish", [](Given in) { return in.real() * tanh(softplus(in.real())); });
  ops.add("logsigmoid", [](Given in) { return -softplus(-in.real()); });
  ops.add("tanhshrink", [](Given in) { return in.real() - tanh(in.real()); });
  ops.add("squareplus",
          [](Given in) { return (in.real() + sqrt(square(in.real()) + in["b"].number(4))) / 2; });
  ops.add("softmax", [](Given in) { return softmax(in.real(), in["axis"].integer(-1)); });
  ops.add("logsoftmax", [](Given in) { return log_softmax(in.real(), in["axis"].integer(-1)); });
  ops.add("glu", [](Given in) {
    const std::vector<Tensor> halves = split(in.real(), 2, in["axis"].integer(-1));
    return halves[0] * sigmoid(halves[1]);
  });
}

void add_functions_of_one(OpTable& ops) {
  const std::initializer_list<std::pair<const char*, Unary>> exact = {
      {"abs absolute", abs},
      {"negative neg", negative},
      {"sign", sign},
      {"square", square},
      {"real", real},
      {"imag", imag},
      {"conj conjugate", conj},
      {"angle", angle},
      {"stopgradient", stop_gradient},
      {"identity copy linear", identity},
      {"bitwisenot bitwiseinvert invert", bitwise_not}};
  for (const auto& [names, function] : exact)
    ops.add(names, [f = function](Given in) { return f(in.x()); });
  const std::initializer_list<std::pair<const char*, Unary>> of_reals = {{"sqrt", sqrt},
                                                                         {"rsqrt", rsqrt},
                                                                         {"reciprocal", reciprocal},
                                                                         {"floor", floor},
                                                                         {"ceil", ceil},
                                                                         {"expm1", expm1},
                                                                         {"log", log},
                                                                         {"log1p", log1p},
                                                                         {"erf", erf},
                                                                         {"erfc", erfc},
                                                                         {"erfinv", erfinv},
                                                                         {"lgamma", lgamma},
                                                                         {"sin", sin},
                                                                         {"cos", cos},
                                                                         {"tan", tan},
                                                                         {"asin arcsin", asin},
                                                                         {"acos arccos", acos},
                                                                         {"atan arctan", atan},
                                                                         {"sinh", sinh},
                                                                         {"cosh", cosh},
                                                                         {"asinh arcsinh", asinh},
                                                                         {"acosh arccosh", acosh},
                                                                         {"atanh arctanh", atanh},
                                                                         {"isnan", is_nan},
                                                                         {"isinf", is_inf},
                                                                         {"isfinite", is_finite}};
  for (const auto& [names, function] : of_reals)
    ops.add(names, [f = function](Given in) { return f(in.real()); });
  ops.add("log2", [](Given in) { return log(in.real()) / std::numbers::ln2; });
  ops.add("log10", [](Given in) { return log(in.real()) / std::numbers::ln10; });
  ops.add("exp2", [](Given in) { return pow(2, in.real()); });
  ops.add("logicalnot", [](Given in) { return !as_dtype(in.x(), DType::boolean); });
  ops.add("round rint", [](Given in) {
    const double factor = std::pow(10, in["decimals"].number(0));
    return factor == 1 ? round(in.x()) : round(in.real() * factor) / factor;
  });
  ops.add("cast converttotensor array", [](Given in) {
    return in["dtype"].is_none() ? in.x() : as_dtype(in.x(), dtype_named(in["dtype"]));
  });
  ops.add("clip clipbyvalue", [](Given in) {
    const auto all = in_common_dtype({in.value(0, {"t"}), in.value(1, {"x_min", "clip_value_min"}),
                                      in.value(2, {"x_max", "clip_value_max"})});
    return clip(all[0], all[1], all[2]);
  });
}

void add_functions_of_two(OpTable& ops) {
  const std::initializer_list<std::pair<const char*, Binary>> exact = {
      {"add", add},
      {"subtract", subtract},
      {"multiply", multiply},
      {"pow power", pow},
      {"maximum", maximum},
      {"minimum", minimum},
      {"mod floormod", floor_mod},
      {"floordiv floordivide", floor_divide},
      {"squareddifference", squared_difference},
      {"equal eq", equal},
      {"notequal ne", not_equal},
      {"less", less},
      {"lessequal", less_equal},
      {"greater", greater},
      {"greaterequal", greater_equal},
      {"bitwiseand", bitwise_and},
      {"bitwiseor", bitwise_or},
      {"bitwisexor", bitwise_xor},
      {"leftshift bitwiseleftshift", left_shift},
      {"rightshift bitwiserightshift", right_shift},
      {"complex", complex}};
  const std::initializer_list<std::pair<const char*, Binary>> of_reals = {
      {"divide truediv truedivide realdiv", divide},
      {"dividenonan", divide_no_nan},
      {"multiplynonan", multiply_no_nan},
      {"arctan2", atan2}};
  const std::initializer_list<std::pair<const char*, Binary>> of_truths = {
      {"logicaland", logical_and}, {"logicalor", logical_or}, {"logicalxor", logical_xor}};
  const auto add_all = [&](const auto& functions, DType (*dtype_for)(DType, bool)) {
    for (const auto& [names, function] : functions) {
      ops.add(names, [f = function, dtype_for](Given in) {
        const std::vector<Tensor> pair = in.pair();
        const DType dtype = dtype_for(pair[0].dtype(), in.is_keras3());
        return f(as_dtype(pair[0], dtype), as_dtype(pair[1], dtype));
      });
    }
  };
  add_all(exact, [](DType dtype, bool /*is_keras3*/) { return dtype; });
  add_all(of_reals, [](DType dtype, bool is_keras3) {
    return !is_integer(dtype)                ? dtype
           : is_keras3 || size_of(dtype) < 4 ? DType::float32
                                             : DType::float64;
  });
  add_all(of_truths, [](DType /*dtype*/, bool /*is_keras3*/) { return DType::boolean; });
  ops.add("atan2",
          [](Given in) { return atan2(in.x(), in.value(1, {"x"}).as_tensor(in.x().dtype())); });
  ops.add("addn", [](Given in) { return add_n(in.list()); });
  ops.add("biasadd", [](Given in) {
    const bool is_first = in["data_format"].text("").starts_with("NC");
    return bias_add(in.pair()[0], in.pair()[1],
                    is_first ? DataFormat::channels_first : DataFormat::channels_last);
  });
  ops.add("where", [](Given in) {
    const Tensor condition = as_dtype(in.x(), DType::boolean);
    const auto both = in_common_dtype({in.value(1, {"x1", "x"}), in.value(2, {"x2", "y"})});
    return where(condition, both[0], both[1]);
  });
}

ReduceOptions keeping(Given in) {
  return {.keep_dims = in.setting({"keepdims", "keep_dims"}).flag()};
}

Tensor arg_extreme(Given in, bool largest) {
  const bool is_flat = in.is_keras3() && in["axis"].is_none();
  const Tensor x = is_flat ? reshape(in.x(), {-1}) : in.x();
  const int64_t axis = in["axis"].integer(0);
  const ArgOptions options = {in.is_keras3()                ? DType::int32
                              : in["output_type"].is_none() ? DType::int64
                                                            : dtype_named(in["output_type"])};
  const Tensor y = largest ? argmax(x, axis, options) : argmin(x, axis, options);
  if (!in["keepdims"].flag()) return y;
  return is_flat ? reshape(y, Ints(in.x().rank(), 1)) : expand_dims(y, axis);
}

void add_reductions(OpTable& ops) {
  const std::initializer_list<std::pair<const char*, Reduction>> exact = {
      {"sum reducesum", sum},
      {"prod reduceprod", prod},
      {"max amax reducemax", max},
      {"min amin reducemin", min},
      {"reducemean", mean}};
  for (const auto& [names, function] : exact) {
    ops.add(names, [f = function](Given in) {
      return f(in.x().dtype() == DType::boolean ? cast(in.x(), DType::int32) : in.x(), in.axes(),
               keeping(in));
    });
  }
  const std::initializer_list<std::pair<const char*, Reduction>> of_reals = {
      {"mean", mean},
      {"var reducevariance", variance},
      {"std reducestd", stddev},
      {"logsumexp reducelogsumexp", logsumexp}};
  for (const auto& [names, function] : of_reals)
    ops.add(names, [f = function](Given in) { return f(in.real(), in.axes(), keeping(in)); });
  ops.add("any reduceany",
          [](Given in) { return any(as_dtype(in.x(), DType::boolean), in.axes(), keeping(in)); });
  ops.add("all reduceall",
          [](Given in) { return all(as_dtype(in.x(), DType::boolean), in.axes(), keeping(in)); });
  ops.add("average", [](Given in) {
    const Value weights = in.value(1, {"weights"});
    if (!weights.is_none()) fail(ErrorCode::unimplemented, "its weights are not supported");
    return mean(in.real(), in.axes());
  });
  ops.add("argmax", [](Given in) { return arg_extreme(in, true); });
  ops.add("argmin", [](Given in) { return arg_extreme(in, false); });
  ops.add("moments", [](Given in) {
    const Moments both = moments(in.real(), in.axes(), keeping(in));
    return std::vector{both.mean, both.variance};
  });
  for (const auto& [name, function] :
       {std::pair{"cumsum", &cumsum}, std::pair{"cumprod", &cumprod}}) {
    ops.add(name, [f = function](Given in) {
      const bool is_flat = in.is_keras3() && in["axis"].is_none();
      return f(is_flat ? reshape(in.x(), {-1}) : in.x(), in["axis"].integer(0),
               {in["exclusive"].flag(), in["reverse"].flag()});
    });
  }
  ops.add("norm", [](Given in) {
    const Config order = in["ord"];
    if (order.is_number() && in["axis"].items().size() == 2)
      fail(ErrorCode::unimplemented, "only Frobenius's norm of matrices is supported");
    return norm(in.real(), in.axes(),
                {order.is_number() ? order.number() : 2, keeping(in).keep_dims});
  });
  ops.add("l2normalize", [](Given in) {
    return l2_normalize(in.real(), in.axes(), {in["epsilon"].number(1e-12)});
  });
  ops.add("normalize", [](Given in) {
    const Tensor length = norm(in.real(), in.axes(), {in["order"].number(2), true});
    return in.real() / maximum(length, in["epsilon"].number(1e-7));
  });
  ops.add("topk", [](Given in) {
    const TopKResult top = top_k(in.x(), in["k"].integer(1));
    return std::vector{top.values, top.indices};
  });
}

Tensor matrix_product(Given in) {
  const std::vector<Tensor> pair = in.pair();
  if (pair[0].rank() == 1 || pair[1].rank() == 1)
    return tensordot(pair[0], pair[1], {-1}, {pair[1].rank() == 1 ? 0 : -2});
  return matmul(pair[0], pair[1],
                {in["transpose_a"].flag(), in["transpose_b"].flag(), in["adjoint_a"].flag(),
                 in["adjoint_b"].flag()});
}

void add_products(OpTable& ops) {
  ops.add("matmul", matrix_product);
  ops.add("dot", [](Given in) {
    const std::vector<Tensor> pair = in.pair();
    return tensordot(pair[0], pair[1], {-1}, {pair[1].rank() == 1 ? 0 : -2});
  });
  ops.add("tensordot", [](Given in) {
    const std::vector<Tensor> pair = in.pair();
    const Config axes = in["axes"];
    if (!axes.is_list()) return tensordot(pair[0], pair[1], static_cast<int>(axes.integer(2)));
    return tensordot(pair[0], pair[1], axes.at(0).integers(), axes.at(1).integers());
  });
  ops.add("einsum", [](Given in) {
    return einsum(in.setting({"subscripts", "equation"}).text(),
                  in.is_keras3() ? in_common_dtype(in.call().args) : in.list());
  });
}

}  // namespace

Tensor general_relu(const Tensor& x, const Config& options) {
  return rectified(x, options["negative_slope"].number(0), options["max_value"],
                   options["threshold"].number(0));
}

void add_activations(OpTable& ops) {
  add_smooth_activations(ops);
  ops.add("relu", [](Given in) {
    return rectified(in.x(), in.setting({"negative_slope", "alpha"}).number(0), in["max_value"],
                     in["threshold"].number(0));
  });
  ops.add("leakyrelu", [](Given in) {
    return leaky_relu(in.real(), in.setting({"negative_slope", "alpha"}).number(0.2));
  });
  ops.add("hardsigmoid", [](Given in) {
    return in.is_keras3() ? hard_sigmoid(in.real()) : clip(in.real() * 0.2 + 0.5, 0, 1);
  });
  ops.add("hardsilu hardswish", [](Given in) { return in.real() * hard_sigmoid(in.real()); });
  ops.add("hardtanh", [](Given in) { return clip(in.real(), -1, 1); });
  ops.add("sparsesigmoid", [](Given in) { return clip((in.real() + 1) / 2, 0, 1); });
  ops.add("sparseplus", [](Given in) {
    return where(in.real() < 1, square(relu(in.real() + 1)) / 4, in.real());
  });
  ops.add("hardshrink", [](Given in) {
    return where(abs(in.real()) > in["threshold"].number(0.5), in.real(), 0);
  });
  ops.add("softshrink", [](Given in) {
    return sign(in.real()) * relu(abs(in.real()) - in["threshold"].number(0.5));
  });
  ops.add("threshold", [](Given in) {
    return where(in.real() > in["threshold"].number(), in.real(), in["default_value"].number());
  });
  ops.add("sparsemax", [](Given in) { return sparsemax(in.real(), in["axis"].integer(-1)); });
}

void add_arithmetic(OpTable& ops) {
  add_functions_of_one(ops);
  add_functions_of_two(ops);
  add_reductions(ops);
  add_products(ops);
}

}  // namespace rillet::keras
