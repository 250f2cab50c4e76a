// Layers that make one tensor of several. The versions of Keras differ in what masks do there.
#include <algorithm>
#include <numeric>

#include "models/keras/layers.h"
#include "rillet/array.h"
#include "rillet/fills.h"
#include "rillet/reductions.h"
#include "train/layer_parts.h"

namespace rillet::keras {
namespace {

using Combine = Tensor (*)(const Operand&, const Operand&);

bool has_mask(const Value& value) { return value.mask.defined(); }

Values in_one_dtype(Values inputs) {
  DType dtype = DType::boolean;
  for (const Value& input : inputs) dtype = promoted(dtype, input.tensor.dtype());
  for (Value& input : inputs) input.tensor = as_dtype(input.tensor, dtype);
  return inputs;
}

/// An input of a lower rank gets new axes after its batch.
Values in_one_rank(Values inputs) {
  int rank = 0;
  for (const Value& input : inputs) rank = std::max(rank, input.tensor.rank());
  for (Value& input : inputs) {
    while (input.tensor.rank() >= 1 && input.tensor.rank() < rank)
      input.tensor = expand_dims(input.tensor, 1);
  }
  return inputs;
}

Tensor merged_mask(const Values& inputs, bool is_keras3) {
  if (is_keras3 && !std::ranges::all_of(inputs, has_mask)) return {};
  Tensor mask;
  for (const Value& input : inputs) {
    if (!has_mask(input)) continue;
    mask = !mask.defined() ? input.mask : is_keras3 ? mask || input.mask : mask && input.mask;
  }
  return mask;
}

/// In Keras 3, a masked step of one input leaves the result to the others.
Tensor combine_shown(const Values& inputs, Combine combine) {
  const bool multiplies = combine == &multiply;
  Tensor y;
  Tensor shown;
  for (const Value& input : inputs) {
    Tensor x = input.tensor;
    const Tensor mask = has_mask(input) ? expand_dims(input.mask, -1) : Tensor();
    if (mask.defined() && multiplies) x = where(mask, x, 1);
    if (y.defined() && !multiplies) {
      if (mask.defined()) x = where(mask, x, y);
      if (shown.defined()) y = where(shown, y, x);
    }
    shown = !y.defined() ? mask : mask.defined() && shown.defined() ? shown || mask : Tensor();
    y = y.defined() ? combine(y, x) : x;
  }
  return multiplies && shown.defined() ? where(shown, y, 0) : y;
}

template <Combine kCombine>
Rule elementwise_merge(Part& part) {
  return [&part](const Call& call) -> Values {
    const Values inputs = in_one_rank(in_one_dtype(call.inputs()));
    Tensor y = inputs[0].tensor;
    if (part.is_keras3() && kCombine != &add && kCombine != &subtract) {
      y = combine_shown(inputs, kCombine);
    } else {
      for (size_t i = 1; i < inputs.size(); ++i) y = kCombine(y, inputs[i].tensor);
    }
    if (part.kind() == "Average") y = as_dtype(y, part.compute_dtype()) / std::ssize(inputs);
    return {{y, merged_mask(inputs, part.is_keras3())}};
  };
}

Rule concatenate(Part& part) {
  return [&part](const Call& call) -> Values {
    const Values inputs = in_one_dtype(call.inputs());
    const int axis = normalize_axis(part["axis"].integer(-1), inputs[0].tensor.rank());
    const Tensor y = inputs.size() == 1 ? inputs[0].tensor : concat(tensors_of(inputs), axis);
    if (std::ranges::none_of(inputs, has_mask)) return {{y}};
    std::vector<Tensor> masks;
    for (const auto& [x, mask, items, literal] : inputs) {
      if (mask.defined() && mask.rank() == x.rank()) {
        masks.push_back(mask);
      } else {
        masks.push_back(expand_dims(
            mask.defined() ? mask : ones(stack(sizes_of(x, 0, x.rank() - 1)), DType::boolean), -1));
      }
    }
    return {{y, part.is_keras3() ? any(concat(masks, axis), -1) : all(concat(masks, axis), -1)}};
  };
}

Rule dot_layer(Part& part) {
  return [&part](const Call& call) -> Values {
    std::vector<Tensor> pair = tensors_of(in_one_dtype(call.inputs()));
    const Ints axes = per_axis(part["axes"]).expand(2);
    require(pair.size() == 2 && pair[0].rank() + pair[1].rank() < 24,
            "it needs two inputs of small ranks");
    std::array<std::string, 2> labels = {"z", "z"};
    std::string result = "z";
    for (int i = 0; i < 2; ++i) {
      const int summed = normalize_axis(axes[i], pair[i].rank());
      require(summed > 0, "it cannot sum over the batch");
      if (part["normalize"].flag()) pair[i] = unit_length(pair[i], {summed}, false);
      for (int axis = 1; axis < pair[i].rank(); ++axis) {
        if (axis != summed) result += static_cast<char>('a' + result.size());
        labels[i] += axis == summed ? 'y' : result.back();
      }
    }
    const Tensor y = einsum(fmt::format("{},{}->{}", labels[0], labels[1], result), pair);
    return {{y.rank() == 1 ? expand_dims(y, 1) : y}};
  };
}

/// Of `keras.applications`.
Rule scaled_sum(Part& part) {
  return [scale = part["scale"].number()](const Call& call) -> Values {
    const Values inputs = call.inputs();
    return {{inputs[0].tensor + inputs.at(1).tensor * scale}};
  };
}

}  // namespace

LayerTable merging_layers() {
  return {{"Add", elementwise_merge<add>},
          {"Average", elementwise_merge<add>},
          {"Subtract", elementwise_merge<subtract>},
          {"Multiply", elementwise_merge<multiply>},
          {"Maximum", elementwise_merge<maximum>},
          {"Minimum", elementwise_merge<minimum>},
          {"Concatenate", concatenate},
          {"Dot", dot_layer},
          {"CustomScaleLayer", scaled_sum},
          {"Custom>CustomScaleLayer", scaled_sum}};
}

}  // namespace rillet::keras
