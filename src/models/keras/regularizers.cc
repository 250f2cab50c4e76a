#include "models/keras/regularizers.h"

#include "rillet/array.h"
#include "rillet/fills.h"
#include "rillet/linalg.h"
#include "rillet/math.h"
#include "rillet/reductions.h"
#include "rillet/text.h"

namespace rillet::keras {
namespace {

constexpr double kEpsilon = 1e-7;  // As in Keras.

/// A layer's entry such as "kernel_regularizer", where `kind` is the last word.
Config entry_for(const Part& layer, const Weight& weight, const std::string& kind) {
  if (weight.is_state || !weight.variable.trainable()) return {};
  std::string role = weight.role.substr(weight.role.rfind('/') + 1);
  if (role.ends_with("_kernel")) role.erase(role.rfind('_'));
  if (role == "kernel" && layer.kind().starts_with("Depthwise")) role = "depthwise";
  return layer[role + "_" + kind];
}

[[noreturn]] void fail_for_class(const Part& layer, const Config& entry) {
  fail(ErrorCode::unimplemented,
       "{} '{}' has the regulariser or constraint '{}', which is Python code that Rillet never "
       "runs. "
       "To train without any, give --no-regularizers",
       printable(layer.kind()), printable(layer.name()),
       printable((entry.is_dict() ? entry["class_name"] : entry).text()));
}

Tensor widened(const Tensor& x) {
  return x.dtype() == DType::float64 ? x : as_dtype(x, DType::float32);
}

Tensor l1_l2(const Tensor& x, const Config& config) {
  const double l1 = config["l1"].number(0);
  const double l2 = config["l2"].number(0);
  if (l1 == 0 && l2 == 0) return {};
  if (l1 == 0 || l2 == 0) return l1 == 0 ? l2 * sum(square(x)) : l1 * sum(abs(x));
  return l1 * sum(abs(x)) + l2 * sum(square(x));
}

/// The factor times the mean absolute cosine between two rows, or two columns.
Tensor lack_of_orthogonality(const Tensor& matrix, const Config& config) {
  require(matrix.rank() == 2, "an orthogonal regulariser needs a matrix, got {}", matrix.shape());
  const Tensor rows = config["mode"].text("rows") == "rows" ? matrix : transpose(matrix);
  const Tensor units = rows * rsqrt(maximum(sum(square(rows), 1, {.keep_dims = true}), 1e-12));
  const Tensor above = abs(matmul(units, transpose(units)));
  const Tensor count = cast(dim_of(rows, 0), rows.dtype());
  return config["factor"].number() * sum(above - matrix_band_part(above, -1, 0)) /
         (count * (count - 1) / 2);
}

Tensor penalty(const Part& layer, const Config& regularizer, const Tensor& x) {
  if (regularizer.is_none()) return {};
  const std::string kind = regularizer.is_dict() ? regularizer["class_name"].text() : "";
  if (kind == "L1" || kind == "L2" || kind == "L1L2")
    return l1_l2(widened(x), regularizer["config"]);
  if (kind != "OrthogonalRegularizer") fail_for_class(layer, regularizer);
  return lack_of_orthogonality(widened(x), regularizer["config"]);
}

std::function<Tensor(const Tensor&)> constraint_of(const Part& layer, const Config& entry) {
  const std::string kind = entry.is_dict() ? entry["class_name"].text() : "";
  if (kind == "NonNeg") return [](const Tensor& w) { return w * cast(w >= 0, w.dtype()); };
  if (kind != "MaxNorm" && kind != "MinMaxNorm" && kind != "UnitNorm") fail_for_class(layer, entry);
  return [is_unit = kind == "UnitNorm", config = entry["config"]](const Tensor& w) {
    const Config axis = config["axis"];
    const Tensor norms = sqrt(
        axis.is_none() ? sum(square(w)) : sum(square(w), axis.integers(), {.keep_dims = true}));
    if (is_unit) return w / (kEpsilon + norms);
    const double rate = config["rate"].number(1);
    const Tensor within = clip(norms, config["min_value"].number(0), config["max_value"].number());
    return w * ((rate * within + (1 - rate) * norms) / (kEpsilon + norms));
  };
}

}  // namespace

Tensor activity_penalty(const Part& layer, const Tensor& result) {
  if (!result.defined() || !is_floating(result.dtype())) return {};
  const Tensor whole = layer.kind() == "ActivityRegularization"
                           ? l1_l2(widened(result), layer.config())
                           : penalty(layer, layer["activity_regularizer"], result);
  return whole.defined() && result.rank() > 0 ? whole / cast(dim_of(result, 0), whole.dtype())
                                              : whole;
}

std::vector<Tensor> weight_penalties(const Part& model) {
  std::vector<Tensor> penalties;
  for (const auto& [layer, weight] : weights_within(model)) {
    const Config regularizer = entry_for(*layer, weight, "regularizer");
    if (regularizer.is_none()) continue;
    if (Tensor one = penalty(*layer, regularizer, weight.variable); one.defined())
      penalties.push_back(std::move(one));
  }
  return penalties;
}

Constraints constraints_within(const Part& model) {
  Constraints constraints;
  for (const auto& [layer, weight] : weights_within(model)) {
    if (const Config entry = entry_for(*layer, weight, "constraint"); !entry.is_none())
      constraints[weight.variable.name()] = constraint_of(*layer, entry);
  }
  return constraints;
}

}  // namespace rillet::keras
