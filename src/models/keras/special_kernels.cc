// Kernels that Keras has quantised, or keeps beside LoRA's factors.
#include <charconv>

#include "models/keras/layers.h"
#include "models/keras/weight_store.h"
#include "rillet/array.h"
#include "rillet/gradients.h"
#include "rillet/indexing.h"
#include "rillet/reductions.h"
#include "train/layer_parts.h"

namespace rillet::keras {
namespace {

constexpr double kKerasEpsilon = 1e-7;

int64_t divide_up(int64_t count, int64_t size) {
  return count / size + (count % size != 0 ? 1 : 0);
}

/// "int4" for "int4/128".
std::string mode_of(const Part& part) {
  return part.quantization().substr(0, part.quantization().find('/'));
}

/// How many weights share a scale and a zero point, or 0 if a whole channel shares a scale.
int64_t block_size_of(const Part& part) {
  const Config own = part["quantization_config"]["config"];
  int64_t size = own.is_none() ? part["dtype"]["config"]["block_size"].integer(0)
                               : own["block_size"].integer(0);
  const std::string& mode = part.quantization();
  if (own.is_none() && mode.starts_with("int4/"))
    std::from_chars(&mode[5], mode.data() + mode.size(), size);
  return std::max<int64_t>(size, 0);
}

/// A .keras file has the factors merged into the kernel.
int64_t stored_lora_rank(const Part& part) {
  return part.import().store.file().lists_weights() ? part["lora_rank"].integer(0) : 0;
}

/// The factors are [..., rank] and [rank, last axis].
class Lora {
 public:
  Lora(Part& part, const Shape& kernel)
      : a_(part.add_weight("lora_a",
                           kernel.slice(0, kernel.rank() - 1).concat({stored_lora_rank(part)}))),
        b_(part.add_weight("lora_b", {stored_lora_rank(part), kernel.dim(-1)})),
        scale_(part["lora_alpha"].number(part["lora_rank"].number()) / part["lora_rank"].number()) {
  }

  Tensor delta(DType dtype) const { return as_dtype(matmul(a_, b_) * scale_, dtype); }

 private:
  Variable a_;
  Variable b_;
  double scale_;
};

/// The first `count` of the numbers that `digits` hold in turn along their last axis.
Tensor interleaved(const std::vector<Tensor>& digits, int64_t count) {
  std::vector<Tensor> sizes = sizes_of(digits[0], 0, digits[0].rank());
  sizes.back() *= std::ssize(digits);
  const Tensor all = reshape_to(stack(digits, -1), sizes);
  return all.shape().dim(-1) == count ? all : all[{ellipsis, Slice{0, count}}];
}

Tensor unpack_int4(const Tensor& pairs, int64_t count) {
  return interleaved({right_shift(left_shift(pairs, 4), 4), right_shift(pairs, 4)}, count);
}

Tensor unpack_trits(const Tensor& packed, int64_t count) {
  std::vector<Tensor> digits;
  for (const int place : {1, 3, 9, 27, 81})
    digits.push_back(cast(packed, DType::int32) / place % 3 - 1);
  return interleaved(digits, count);
}

/// As float8 with 4 bits of exponent, and back. The gradient passes straight through.
Tensor through_float8(const Tensor& x, const Tensor& scale) {
  constexpr double kLargest = 448;
  constexpr int32_t kExponentBits = 0x7f800000;
  const Tensor scaled =
      clip(cast(x / as_dtype(scale, x.dtype()), DType::float32), -kLargest, kLargest);
  const Tensor power = bitcast(bitcast(scaled, DType::int32) & kExponentBits, DType::float32);
  const Tensor step = maximum(power, 0x1p-6) / 8;
  const Tensor rounded =
      as_dtype(round(scaled / step) * step, x.dtype()) * as_dtype(scale, x.dtype());
  return custom_gradient(rounded, {x},
                         [](const Tensor& upstream) { return std::vector<Gradient>{upstream}; });
}

/// Its variables are in the order of a .keras file.
class Projection {
 public:
  explicit Projection(Part& part)
      : part_(part), mode_(mode_of(part)), activation_(part.activation()) {
    if (mode_ != "" && mode_ != "int8" && mode_ != "int4" && mode_ != "ternary" &&
        mode_ != "float8")
      fail(ErrorCode::unimplemented, "the quantisation '{}' is not supported", mode_);
  }

  Tensor operator()(const Tensor& x) {
    if (variables_.empty()) build(x.shape());
    Tensor y = product(x);
    if (lora_) y += contract(x, lora_->delta(x.dtype()));
    if (variables_.contains("bias")) {
      const bool rounds = mode_ == "float8" && x.dtype() == DType::float32;
      y += as_dtype(rounds ? cast(read("bias"), DType::bfloat16) : read("bias"), x.dtype());
    }
    return activation_ ? activation_(y) : y;
  }

 private:
  bool is_einsum() const { return part_.kind() == "EinsumDense"; }
  Tensor read(const char* role) const { return variables_.at(role); }
  void add_state(const char* role, DType dtype, const Shape& shape) {
    variables_.emplace(role, part_.add_state(role, dtype, shape));
  }
  bool is_summed(char label) const {
    return shapes_.output_labels.find(label) == std::string::npos;
  }

  void build(const Shape& input) {
    const bool has_bias =
        is_einsum() ? !part_["bias_axes"].is_none() : part_["use_bias"].flag(true);
    if (is_einsum()) {
      shapes_ = einsum_weights(part_["equation"].text(), input, part_["output_shape"].integers(),
                               part_["bias_axes"].text(""));
    } else {
      const int64_t units = part_["units"].integer();
      shapes_ = {{input.dim(-1), units}, {units}, ".a", "ab", ".b"};
    }
    for (int axis = 0; axis < shapes_.kernel.rank(); ++axis) {
      int64_t& size = is_summed(shapes_.kernel_labels[axis]) ? rows_ : columns_;
      size = checked_multiply(size, shapes_.kernel[axis]);
    }
    add_kernel();
    if (has_bias) variables_.emplace("bias", part_.add_weight("bias", shapes_.bias));
    add_scales();
    if (stored_lora_rank(part_) > 0) lora_.emplace(part_, shapes_.kernel);
  }

  void add_kernel() {
    if (mode_ == "int8") return add_state("kernel", DType::int8, shapes_.kernel);
    if (mode_ == "int4") return add_state("kernel", DType::int8, {rows_, divide_up(columns_, 2)});
    if (mode_ == "ternary")
      return add_state("kernel", DType::uint8, {rows_, divide_up(columns_, 5)});
    if (part_["lora_rank"].integer(0) > 0)
      return add_state("kernel", part_.variable_dtype(), shapes_.kernel);
    variables_.emplace("kernel", part_.add_weight("kernel", shapes_.kernel));
  }

  void add_scales() {
    const DType real = part_.variable_dtype();
    const int64_t block = block_size_of(part_);
    if (mode_ == "ternary") add_state("kernel_scale", real, {});
    if (mode_ == "int8") add_state("kernel_scale", real, output_sizes());
    if (mode_ == "int4" && block == 0) add_state("kernel_scale", real, {columns_});
    if (mode_ == "int4" && block > 0) {
      add_state("kernel_scale", real, {divide_up(rows_, block), columns_});
      add_state("kernel_zero", DType::int8, {divide_up(rows_, block), columns_});
      add_state("g_idx", DType::float32, {rows_});
    }
    if (mode_ != "float8") return;
    for (const std::string role : {"inputs", "kernel", "outputs_grad"}) {
      add_state((role + "_scale").c_str(), DType::float32, {});
      add_state((role + "_amax_history").c_str(), DType::float32,
                {part_["dtype"]["config"]["amax_history_length"].integer(1024)});
    }
  }

  /// The sizes of the kernel's axes that the result has, in the result's order.
  Shape output_sizes() const {
    Shape sizes;
    for (const char label : shapes_.output_labels) {
      const size_t axis = shapes_.kernel_labels.find(label);
      if (axis != std::string::npos) sizes.push_back(shapes_.kernel[static_cast<int64_t>(axis)]);
    }
    return sizes;
  }

  static std::string spelled(std::string labels) {
    if (const size_t dot = labels.find('.'); dot != std::string::npos) labels.insert(dot, "..");
    return labels;
  }

  Tensor contract(const Tensor& x, const Tensor& kernel) const {
    return is_einsum() ? einsum(part_["equation"].text(), {x, kernel}) : matmul(x, kernel);
  }

  /// Lets a tensor whose axes have some of the result's labels broadcast against the result.
  Tensor aligned(const Tensor& values, const std::string& labels) const {
    std::string kept;
    std::vector<Index> spread;
    for (const char label : shapes_.output_labels) {
      const bool has = labels.find(label) != std::string::npos;
      if (has) kept += label;
      if (label == '.') spread.emplace_back(ellipsis);
      if (label != '.') spread.push_back(has ? Index(Slice{}) : Index(new_axis));
    }
    return subscript(
        kept == labels ? values : einsum(spelled(labels) + "->" + spelled(kept), {values}), spread);
  }

  /// The input as whole numbers, and the factor that made them of it.
  std::pair<Tensor, Tensor> quantized_input(const Tensor& x) const {
    const std::string& labels = shapes_.input_labels;
    Ints summed;
    std::string others;
    for (size_t i = 0; i < labels.size(); ++i) {
      const auto place = static_cast<int64_t>(i > labels.find('.') ? i - labels.size() : i);
      if (is_summed(labels[i])) summed.push_back(place);
      if (!is_summed(labels[i])) others += labels[i];
    }
    const Tensor factor = 127 / (max(abs(x), summed, {.keep_dims = true}) + kKerasEpsilon);
    return {cast(clip(round(x * factor), -127, 127), DType::int8),
            aligned(squeeze(factor, summed), others)};
  }

  bool quantizes_input() const {
    const Config own = part_["quantization_config"]["config"];
    return own.is_none() ? mode_ == "int8" : !own["activation_quantizer"].is_none();
  }

  Tensor int4_kernel(DType dtype) const {
    Tensor kernel = cast(unpack_int4(read("kernel"), columns_), dtype);
    const Tensor scale = as_dtype(read("kernel_scale"), dtype);
    if (!variables_.contains("g_idx")) return reshape(kernel / scale, shapes_.kernel);
    const Tensor groups = cast(read("g_idx"), DType::int32);
    return reshape(
        (kernel - gather(cast(read("kernel_zero"), dtype), groups)) * gather(scale, groups),
        shapes_.kernel);
  }

  /// The scales have an axis for each of `labels`.
  Tensor int8_kernel(DType dtype, const std::string& labels) const {
    const Tensor codes = cast(read("kernel"), dtype);
    const Tensor scale = as_dtype(read("kernel_scale"), dtype);
    const std::string& own = shapes_.kernel_labels;
    if (own.ends_with(labels)) return codes / scale;
    return einsum(fmt::format("{0},{1}->{0}", own, labels), {codes, 1 / scale});
  }

  Tensor integer_product(const Tensor& x) const {
    const DType dtype = x.dtype();
    const bool is_int8 = mode_ == "int8";
    std::string scaled_labels;
    std::ranges::copy_if(shapes_.output_labels, std::back_inserter(scaled_labels), [&](char label) {
      return shapes_.kernel_labels.find(label) != std::string::npos;
    });
    const Tensor codes = is_int8 ? read("kernel") : int4_kernel(dtype);
    const Tensor scale =
        is_int8 ? aligned(as_dtype(read("kernel_scale"), dtype), scaled_labels) : Tensor();
    part_.import().has_integer_products |= is_int8 || quantizes_input();
    if (part_.import().keeps_inputs_wide)
      return contract(x, is_int8 ? int8_kernel(dtype, scaled_labels) : codes);
    if (!quantizes_input())
      return is_int8 ? contract(x, cast(codes, dtype)) / scale : contract(x, codes);

    const auto [whole, factor] = quantized_input(x);
    const DType summing = is_int8 ? DType::int32 : dtype;
    const Tensor sums = as_dtype(contract(cast(whole, summing), as_dtype(codes, summing)), dtype);
    const std::string backward = fmt::format("{},{}->{}", spelled(shapes_.output_labels),
                                             shapes_.kernel_labels, spelled(shapes_.input_labels));
    return custom_gradient(
        sums / (is_int8 ? factor * scale : factor), {x}, [=](const Tensor& upstream) {
          return std::vector<Gradient>{
              einsum(backward, {is_int8 ? upstream / scale : upstream, as_dtype(codes, dtype)})};
        });
  }

  /// Training rounds a floating kernel to -1, 0 and 1 in each call.
  Tensor ternary_product(const Tensor& x) const {
    const Tensor kernel = as_dtype(read("kernel"), x.dtype());
    const Tensor size = mean(abs(kernel));
    const bool has_threshold = !part_["threshold"].is_none();
    const Tensor is_large =
        has_threshold ? abs(kernel) > part_["threshold"].number() : abs(kernel) > size / 2;
    const Tensor y = matmul(x, kernel + stop_gradient(where(is_large, sign(kernel), 0) - kernel));
    return has_threshold ? y : y * size;
  }

  Tensor product(const Tensor& x) const {
    if (mode_ == "int8" || mode_ == "int4") return integer_product(x);
    if (mode_ == "ternary") {
      return matmul(x, cast(unpack_trits(read("kernel"), columns_), x.dtype())) *
             as_dtype(read("kernel_scale"), x.dtype());
    }
    if (part_.kind() == "TernaryDense") return ternary_product(x);
    const Tensor kernel = as_dtype(read("kernel"), x.dtype());
    if (mode_.empty()) return contract(x, kernel);
    return contract(through_float8(x, read("inputs_scale")),
                    through_float8(kernel, read("kernel_scale")));
  }

  Part& part_;
  std::string mode_;
  Activation activation_;
  EinsumWeights shapes_;
  int64_t rows_ = 1;
  int64_t columns_ = 1;
  std::map<std::string, Variable> variables_;
  std::optional<Lora> lora_;
};

bool is_ordinary(const Part& part) {
  return part.quantization().empty() && part["lora_rank"].integer(0) == 0;
}

std::function<Tensor(const Tensor&)> stored_rows(Part& part, int64_t rows, int64_t width) {
  const std::string mode = mode_of(part);
  const DType dtype = part.compute_dtype();
  if (mode.empty()) {
    const Variable table = part.add_state("embeddings", part.variable_dtype(), {rows, width});
    return [=](const Tensor& ids) { return as_dtype(embedding_lookup(table, ids), dtype); };
  }
  if (mode != "int8" && mode != "int4")
    fail(ErrorCode::unimplemented, "the quantisation '{}' is not supported", mode);
  const int64_t block = mode == "int4" ? block_size_of(part) : 0;
  const Shape blocks = {rows, block > 0 ? divide_up(width, block) : 1};
  const Variable table = part.add_state("embeddings", DType::int8,
                                        {rows, mode == "int4" ? divide_up(width, 2) : width});
  const Variable scales = part.add_state("embeddings_scale", part.variable_dtype(), blocks);
  const auto codes = [=](const Tensor& ids) {
    const Tensor found = embedding_lookup(table, ids);
    return cast(mode == "int4" ? unpack_int4(found, width) : found, dtype);
  };
  if (block == 0)
    return [=](const Tensor& ids) {
      return codes(ids) / as_dtype(embedding_lookup(scales, ids), dtype);
    };
  const Variable zeros = part.add_state("embeddings_zero", DType::int8, blocks);
  const Variable groups = part.add_state("g_idx", DType::float32, {width});
  return [=](const Tensor& ids) {
    const auto spread = [&](const Variable& each) {
      return gather(as_dtype(embedding_lookup(each, ids), dtype), cast(groups, DType::int32),
                    {.axis = -1});
    };
    return (codes(ids) - spread(zeros)) * spread(scales);
  };
}

}  // namespace

Rule special_projection(Part& part) {
  if (is_ordinary(part) && part.kind() != "TernaryDense") return {};
  const Layer layer = [&part, projection = std::make_shared<Projection>(part)](const Tensor& x) {
    return (*projection)(as_dtype(x, part.compute_dtype()));
  };
  return part.kind() == "EinsumDense" ? plain(layer) : keeping_mask(layer);
}

std::function<Tensor(const Tensor&)> special_lookup(Part& part) {
  if (is_ordinary(part)) return {};
  const Shape shape = {part["input_dim"].integer(), part["output_dim"].integer()};
  const auto rows = stored_rows(part, shape[0], shape[1]);
  const auto lora = stored_lora_rank(part) > 0 ? std::optional(Lora(part, shape)) : std::nullopt;
  return [=](const Tensor& numbers) {
    const Tensor ids = cast(numbers, DType::int64);
    const Tensor found = rows(ids);
    return lora ? found + gather(lora->delta(found.dtype()), ids) : found;
  };
}

}  // namespace rillet::keras
