#include "pictures.h"

#include <fmt/core.h>

#include "literals.h"
#include "rillet/array.h"
#include "rillet/error.h"
#include "rillet/image_io.h"
#include "rillet/math.h"

namespace rillet::cli {
namespace {

constexpr int64_t kMostChannels = 4;

/// The height, width and channels within a shape. One whose last size is too large for channels is
/// taken as grey.
Shape image_part(const Shape& shape) {
  if (!shape.has_rank()) return Shape::unknown(3);
  const Shape full = shape.rank() == 2 || (shape.rank() == 3 && shape[2] > kMostChannels)
                         ? shape.concat({1})
                         : shape;
  if (full.rank() < 3 || full.rank() > 4 || full.dim(-1) > kMostChannels) {
    throw Error(ErrorCode::invalid_argument,
                fmt::format("an image must have the shape [height,width], perhaps after a batch "
                            "size and before up to 4 channels, not {}",
                            to_string(shape)));
  }
  return full.slice(full.rank() - 3, full.rank());
}

}  // namespace

Tensor picture_for(const TensorSpec& spec, const Tensor& contents, const PixelRange& range) {
  const Shape wanted = image_part(spec.shape);
  const int channels = wanted[2] == kUnknownDim ? 3 : static_cast<int>(wanted[2]);
  Tensor batch =
      expand_dims(cast(decode_image(contents, {.channels = channels}), DType::float32), 0);

  Shape shape = batch.shape().slice(1, 3);
  if (!shape.is_compatible_with(wanted.slice(0, 2))) {
    for (const int axis : {0, 1}) {
      if (wanted[axis] != kUnknownDim) shape[axis] = wanted[axis];
    }
    fmt::print(stderr, "rillet: resizing an image to {} rows and {} columns\n", shape[0], shape[1]);
    batch = call("ResizeBilinear", {batch, shape}, {{"half_pixel_centers", true}});
  }
  const bool lacks_channel_axis = spec.shape.has_rank() && spec.shape.dim(-1) != wanted[2];
  if (!lacks_channel_axis) shape.push_back(channels);
  if (spec.shape.has_rank()) batch = reshape(batch, with_batch_axes(shape, spec));

  if (!is_floating(spec.dtype)) return cast(round(batch), spec.dtype);
  return cast(batch / UINT8_MAX * (range.second - range.first) + range.first, spec.dtype);
}

void save_picture(const std::string& path, const Tensor& result, const PixelRange& range) {
  const Shape shape = image_part(result.shape());
  if (shape.num_elements() != result.shape().num_elements()) {
    throw Error(ErrorCode::invalid_argument,
                fmt::format("a PNG file holds one image, but the result has the shape {}",
                            to_string(result.shape())));
  }
  Tensor image = reshape(result, shape);
  if (is_floating(image.dtype())) {
    image = (image - range.first) / (range.second - range.first);
  } else if (image.dtype() == DType::boolean) {
    image = cast(image, DType::float32);
  } else if (image.dtype() != DType::uint16) {
    image = cast(image, DType::float32) / UINT8_MAX;
  }
  save_png(path, image);
}

}  // namespace rillet::cli
