// The image layers of rillet/preprocessing.h.
#include <numbers>

#include "core/check.h"
#include "rillet/array.h"
#include "rillet/fills.h"
#include "rillet/graph.h"
#include "rillet/math.h"
#include "rillet/preprocessing.h"
#include "rillet/reductions.h"
#include "train/layer_parts.h"

namespace rillet::preprocessing {
namespace {

/// {height, width}.
Tensor size_of_images(const Tensor& images) {
  require(images.rank() == 4, "expected [batch, height, width, channels], got {}", images.shape());
  return stack(sizes_of(images, 1, 3));
}

Tensor around(int first, const Tensor& size, int last) {
  return concat({Tensor::of({first}), size, Tensor::of({last})}, 0);
}

Tensor cut_out(const Tensor& images, const Tensor& corner, const Tensor& size) {
  return ensure_shape(slice(images, around(0, corner, 0), around(-1, size, -1)),
                      {images.shape()[0], kUnknownDim, kUnknownDim, images.shape()[3]});
}

Tensor fit_and_resize(Tensor images, const Ints& wanted, const ResizeOptions& options, Fit fit,
                      double fill_value) {
  const Tensor size = size_of_images(images);
  // For each axis, the size that would go with the other's.
  const auto matching = [&] {
    return reverse(size, 0) * Operand(wanted) / Operand{wanted[1], wanted[0]};
  };
  if (fit == Fit::crop) {
    const Tensor kept = maximum(minimum(size, matching()), 1);
    images = cut_out(images, (size - kept) / 2, kept);
  } else if (fit == Fit::pad) {
    const Tensor margin = around(0, (maximum(size, matching()) - size) / 2, 0);
    const Shape known = {images.shape()[0], kUnknownDim, kUnknownDim, images.shape()[3]};
    images = ensure_shape(pad(images, stack({margin, margin}, 1), fill_value), known);
  }
  const DType dtype = is_floating(images.dtype()) ? images.dtype() : DType::float32;
  return cast(resize_image(images, wanted, options), dtype);
}

bool is_known_smaller(const Tensor& images, const Ints& size) {
  const auto is_short = [&](int i) {
    return images.shape().dim(i + 1) != kUnknownDim && images.shape().dim(i + 1) < size[i];
  };
  return is_short(0) || is_short(1);
}

Tensor cut_to(const Tensor& images, const Tensor& corner, const Ints& size) {
  return ensure_shape(cut_out(images, corner, constant(size)),
                      {kUnknownDim, size[0], size[1], kUnknownDim});
}

/// A number for each image.
Tensor draw(const Tensor& images, const NoisyLayer& noise, Bounds bounds) {
  const Tensor share = noise.uniform(expand_dims(dim_of(images, 0), 0));
  return bounds.first + share * (bounds.second - bounds.first);
}

Tensor for_each_pixel(const Tensor& numbers) { return reshape(numbers, {-1, 1, 1, 1}); }

/// The output at p is the input at centre + matrix (p - centre) + shift. The matrix is row by row,
/// and x comes before y.
Tensor warp(const Tensor& images, const std::array<Tensor, 4>& matrix,
            const std::array<Tensor, 2>& shift, const WarpOptions& options) {
  const std::vector<Tensor> centre =
      unstack((cast(size_of_images(images), DType::float32) - 1) / 2);
  const auto& [a, b, c, d] = matrix;
  const Tensor& x = centre[1];
  const Tensor& y = centre[0];
  const Tensor none = zeros_like(a);
  const Tensor transforms = stack(
      {a, b, x - a * x - b * y + shift[0], c, d, y - c * x - d * y + shift[1], none, none}, 1);
  return ensure_shape(projective_transform(images, transforms, options), images.shape());
}

class RandomCrop : public NoisyLayer {
 public:
  explicit RandomCrop(Ints size) : NoisyLayer("random_crop", {}), size_(std::move(size)) {}

  Tensor call(const Tensor& images, const CallOptions& options) const override {
    if (options.training && !is_known_smaller(images, size_)) return perturb(images);
    return fit_and_resize(images, size_, {}, Fit::crop, 0);
  }

 private:
  Tensor perturb(const Tensor& images) const override {
    const Tensor slack = size_of_images(images) - Operand(size_);
    const Tensor place = cast(uniform({2}) * cast(slack + 1, DType::float32), DType::int32);
    return cut_to(images, minimum(place, slack), size_);
  }

  Ints size_;
};

}  // namespace

Layer resizing(int64_t height, int64_t width, const ResizeOptions& options, Fit fit,
               double fill_value) {
  return [=](const Tensor& images) {
    return fit_and_resize(images, {height, width}, options, fit, fill_value);
  };
}

Layer center_crop(int64_t height, int64_t width) {
  return [size = Ints{height, width}](const Tensor& images) {
    if (is_known_smaller(images, size)) return fit_and_resize(images, size, {}, Fit::crop, 0);
    return cut_to(images, (size_of_images(images) - Operand(size)) / 2, size);
  };
}

Layer auto_contrast(std::pair<double, double> colours) {
  return [=](const Tensor& images) {
    const Tensor low = min(images, {1, 2}, {.keep_dims = true});
    const Tensor span = max(images, {1, 2}, {.keep_dims = true}) - low;
    const Tensor share = divide_no_nan(images - low, span);
    return where(span > 0, colours.first + share * (colours.second - colours.first), images);
  };
}

Layer random_flip(bool horizontal, bool vertical) {
  return noisy_layer("random_flip", {}, [=](Tensor images, const NoisyLayer& noise) {
    for (const int axis : {1, 2}) {
      if (!(axis == 1 ? vertical : horizontal)) continue;
      images =
          where(for_each_pixel(draw(images, noise, {0, 1}) < 0.5), reverse(images, axis), images);
    }
    return images;
  });
}

Layer random_rotation(Bounds turns, const WarpOptions& options) {
  return noisy_layer("random_rotation", {}, [=](const Tensor& images, const NoisyLayer& noise) {
    const Tensor angle = draw(images, noise, turns) * (2 * std::numbers::pi);
    const Tensor none = zeros_like(angle);
    return warp(images, {cos(angle), -sin(angle), sin(angle), cos(angle)}, {none, none}, options);
  });
}

Layer random_translation(Bounds down, Bounds right, const WarpOptions& options) {
  return noisy_layer("random_translation", {}, [=](const Tensor& images, const NoisyLayer& noise) {
    const std::vector<Tensor> size = unstack(cast(size_of_images(images), DType::float32));
    const Tensor y = draw(images, noise, down) * size[0];
    const Tensor x = draw(images, noise, right) * size[1];
    return warp(images, {ones_like(x), zeros_like(x), zeros_like(x), ones_like(x)}, {-x, -y},
                options);
  });
}

Layer random_zoom(Bounds height, std::optional<Bounds> width, const WarpOptions& options) {
  return noisy_layer("random_zoom", {}, [=](const Tensor& images, const NoisyLayer& noise) {
    const Tensor y = 1 + draw(images, noise, height);
    const Tensor none = zeros_like(y);
    return warp(images, {width ? 1 + draw(images, noise, *width) : y, none, none, y}, {none, none},
                options);
  });
}

Layer random_brightness(Bounds share, Bounds colours) {
  return noisy_layer("random_brightness", {}, [=](const Tensor& images, const NoisyLayer& noise) {
    const Tensor added = draw(images, noise, share) * (colours.second - colours.first);
    return clip(images + cast(for_each_pixel(added), images.dtype()), colours.first,
                colours.second);
  });
}

Layer random_contrast(Bounds factor, Bounds colours) {
  return noisy_layer("random_contrast", {}, [=](const Tensor& images, const NoisyLayer& noise) {
    const Tensor average = mean(images, {1, 2}, {.keep_dims = true});
    const Tensor scale = cast(for_each_pixel(draw(images, noise, factor)), images.dtype());
    return clip((images - average) * scale + average, colours.first, colours.second);
  });
}

Layer random_crop(int64_t height, int64_t width) {
  return Layer(std::make_shared<RandomCrop>(Ints{height, width}));
}

}  // namespace rillet::preprocessing
