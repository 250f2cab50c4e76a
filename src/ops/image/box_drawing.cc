// Outlines of boxes, which detection models draw on their pictures.
#include <algorithm>
#include <cmath>

#include "ops/support/common.h"
#include "rillet/math.h"

namespace rillet::ops {
namespace {

/// TensorFlow's colours, with alpha, in halves.
Array default_colors() {
  return Array::from_ints(DType::float32,
                          {2, 2, 0, 2, 0, 0, 2, 2, 2, 0, 0, 2, 0, 2, 0, 2, 1, 0, 1, 2,
                           1, 1, 0, 2, 1, 0, 0, 2, 0, 0, 1, 2, 0, 2, 2, 2, 2, 0, 2, 2},
                          {10, 4});
}

/// A side that lies outside the image is left out.
void draw_outline(std::span<const float, 4> box, std::span<const float> color, Array& image) {
  const int64_t height = image.shape()[0];
  const int64_t width = image.shape()[1];
  const auto pixel = [&](int side, int64_t size) {
    const float place = box[side] * static_cast<float>(size - 1);
    return std::isnan(place)
               ? -1
               : static_cast<int64_t>(std::clamp(place, -1.F, static_cast<float>(size)));
  };
  const auto paint = [&](int64_t row, int64_t column) {
    if (row < 0 || row >= height || column < 0 || column >= width) return;
    std::ranges::copy(color,
                      &image.mutable_data<float>()[(row * width + column) * std::ssize(color)]);
  };
  const int64_t top = pixel(0, height);
  const int64_t left = pixel(1, width);
  const int64_t bottom = pixel(2, height);
  const int64_t right = pixel(3, width);
  if (top > bottom || left > right) return;
  for (int64_t column = left; column <= right; ++column) {
    for (const int64_t row : {top, bottom}) paint(row, column);
  }
  for (int64_t row = top; row <= bottom; ++row) {
    for (const int64_t column : {left, right}) paint(row, column);
  }
}

void drawn_shape(Inference& op) {
  const Shape images = op.with_rank(0, 4);
  const Shape boxes = op.with_rank(1, 3);
  require(compatible(images[0], boxes[0]) && compatible(boxes[2], 4),
          "the boxes for {} must be [batch,boxes,4], got {}", op.type(0), boxes);
  if (op.num_inputs() > 2) op.with_rank(2, 2);
  op.set_shape(0, images);
}

void run_draw_boxes(Execution& op) {
  const EagerScope now;
  const bool has_colors = op.num_inputs() > 2 && op.input(2).size() > 0;
  const Array colors = has_colors ? op.input(2) : to_array(to_tensor(default_colors()) / 2);
  const Shape shape = op.shape(0).slice(1, 4);
  require(shape[2] <= colors.shape()[1], "the colours have {} channels, but the images {}",
          colors.shape()[1], shape[2]);
  const Array images = to_array(cast(to_tensor(op.input(0)), DType::float32)).clone();
  const int64_t count = op.shape(1)[1];
  for (int64_t box = 0; images.size() > 0 && box < op.shape(1)[0] * count; ++box) {
    Array image = images.view(box / count * shape.num_elements(), shape);
    const int64_t color = box % count % colors.shape()[0];
    draw_outline(op.input(1).data<float>().subspan(box * 4).first<4>(),
                 colors.data<float>().subspan(color * colors.shape()[1], shape[2]), image);
  }
  op.set_output(0, to_array(cast(to_tensor(images), op.dtype(0))));
}

void register_box_drawing(OpRegistry& ops) {
  const auto add = [&](const char* name, const std::string& colors) {
    ops.add({.name = name,
             .doc = "Images with the outlines of boxes drawn on them.",
             .signature =
                 "images: T, boxes: float32" + colors + " -> output: T where T: float32|float16",
             .shape = drawn_shape,
             .run = run_draw_boxes,
             .gradient = no_gradient});
  };
  add("DrawBoundingBoxes", "");
  add("DrawBoundingBoxesV2", ", colors: float32");
}

}  // namespace

extern const OpFamily kBoxDrawingFamily = {"Non-max suppression", register_box_drawing};

}  // namespace rillet::ops
