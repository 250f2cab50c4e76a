#include "ops/nn/windows.h"

namespace rillet::ops {
namespace {

int first_spatial_axis(const OpContext& op) { return is_channels_first(op) ? 2 : 1; }

int64_t span_of(const ir::WindowDim& dim) {
  const int64_t span = checked_add(checked_multiply(dim.size - 1, dim.dilation), 1);
  require(span <= INT32_MAX, "a window must span less than 2^31, got {}", span);
  return span;
}

void read_explicit_paddings(const OpContext& op, ir::Window& window) {
  require(op.has_attr("explicit_paddings"), "padding must be SAME or VALID, got EXPLICIT");
  const Ints& paddings = op.attr("explicit_paddings").as_ints();
  const int rank = static_cast<int>(window.size()) + 2;
  require(std::ssize(paddings) == int64_t{2} * rank,
          "explicit_paddings must have {} entries, got {}", 2 * rank, to_string(paddings));
  for (int64_t axis = 0; axis < rank; ++axis) {
    const int64_t low = paddings[2 * axis];
    const int64_t high = paddings[2 * axis + 1];
    const int64_t spatial = axis - first_spatial_axis(op);
    if (spatial < 0 || spatial >= std::ssize(window)) {
      require(low == 0 && high == 0, "the batch and the channels cannot be padded, got {}",
              to_string(paddings));
      continue;
    }
    require(low >= 0 && high >= 0, "explicit_paddings cannot be negative, got {}",
            to_string(paddings));
    require(std::max(low, high) <= INT32_MAX, "explicit_paddings must fit int32, got {}",
            to_string(paddings));
    window[spatial].pad_low = low;
    window[spatial].pad_high = high;
  }
}

ir::Value tap_places(ir::Builder& builder, const Shape& spatial, const ir::Window& window,
                     Outside outside) {
  const int rank = spatial.rank();
  Shape positions;
  Shape taps;
  for (int axis = 0; axis < rank; ++axis) {
    positions.push_back(window[axis].output_size(spatial[axis]));
    taps.push_back(window[axis].size);
  }
  const Shape both = positions.concat(taps);
  const auto number = [&](int64_t value) { return builder.constant(Array::scalar(value)); };
  ir::Value places = builder.fill(DType::int64, both, 0);
  ir::Value inside = builder.fill(DType::boolean, both, 1);
  for (int axis = 0; axis < rank; ++axis) {
    const ir::WindowDim& dim = window[axis];
    const ir::Value place = builder.iota(DType::int64, both, axis) * number(dim.stride) +
                            builder.iota(DType::int64, both, rank + axis) * number(dim.dilation) -
                            number(dim.pad_low);
    const ir::Value nearest = minimum(maximum(place, 0), number(spatial[axis] - 1));
    places = places * number(spatial[axis]) + nearest;
    inside = inside & equal(place, nearest);
  }
  if (outside == Outside::nothing) places = select(inside, places, -1);
  return reshape(places, {positions.num_elements(), taps.num_elements()});
}

}  // namespace

FeatureMaps FeatureMaps::of(const Shape& shape, bool channels_first, int batch_dims) {
  const int first = batch_dims + (channels_first ? 1 : 0);
  return {.batch = shape.slice(0, batch_dims),
          .spatial = shape.slice(first, first + shape.rank() - batch_dims - 1),
          .channels = shape.dim(channels_first ? batch_dims : -1)};
}

Shape FeatureMaps::to_shape(bool channels_first) const {
  return channels_first ? batch.concat({channels}).concat(spatial)
                        : batch.concat(spatial).concat({channels});
}

Ints spatial_entries(const OpContext& op, int spatial_rank, const Ints& list,
                     std::string_view name) {
  const auto expect = [&](bool holds, std::string_view rule) {
    if (!holds) fail("{} must {}, got {}", name, rule, to_string(list));
  };
  if (std::ssize(list) != spatial_rank + 2)
    expect(false, fmt::format("have {} entries", spatial_rank + 2));
  expect(std::all_of(list.begin(), list.end(), [](int64_t entry) { return entry > 0; }),
         "be positive");
  expect(*std::max_element(list.begin(), list.end()) <= INT32_MAX, "fit int32");
  expect(list[0] == 1 && list[is_channels_first(op) ? 1 : spatial_rank + 1] == 1,
         "be 1 for the batch and the channels");
  const auto first = list.begin() + first_spatial_axis(op);
  return {first, first + spatial_rank};
}

Sliding::Sliding(const OpContext& op, int spatial_rank, const Ints& strides, const Ints& dilations)
    : same_(op.attr("padding").as_string() == "SAME"), steps_(spatial_rank) {
  const Ints steps = spatial_entries(op, spatial_rank, strides, "strides");
  const Ints gaps = dilations.empty() ? Ints(spatial_rank, 1)
                                      : spatial_entries(op, spatial_rank, dilations, "dilations");
  for (int axis = 0; axis < spatial_rank; ++axis) {
    steps_[axis] = {.stride = steps[axis], .dilation = gaps[axis]};
  }
  const std::string& padding = op.attr("padding").as_string();
  if (padding == "EXPLICIT") {
    read_explicit_paddings(op, steps_);
  } else {
    require(same_ || padding == "VALID", "padding must be SAME, VALID or EXPLICIT, got '{}'",
            padding);
  }
}

ir::WindowDim Sliding::along(int axis, int64_t input, int64_t size) const {
  ir::WindowDim dim = steps_[axis];
  dim.size = size;
  if (same_ && input > 0) {
    const int64_t last_start = (input - 1) / dim.stride * dim.stride;
    const int64_t total = std::max<int64_t>(0, checked_add(last_start - input, span_of(dim)));
    dim.pad_low = total / 2;
    dim.pad_high = total - dim.pad_low;
  }
  return dim;
}

ir::Window Sliding::window(const Shape& input, const Shape& sizes) const {
  constexpr int64_t kMostTaps = int64_t{1} << 36;
  require(sizes.num_elements() <= kMostTaps, "the window {} is too large", sizes);
  ir::Window result;
  for (int axis = 0; axis < input.rank(); ++axis) {
    result.push_back(along(axis, input[axis], sizes[axis]));
  }
  return result;
}

Shape Sliding::output(const Shape& input, const Shape& sizes) const {
  Shape result = Shape::unknown(input.rank());
  for (int axis = 0; axis < input.rank(); ++axis) {
    require(sizes[axis] != 0, "a window cannot be empty, got the sizes {}", sizes);
    if (!is_known(input[axis]) || (!same_ && !is_known(sizes[axis]))) continue;
    const ir::WindowDim dim = along(axis, input[axis], same_ ? 1 : sizes[axis]);
    const int64_t padded = checked_add(input[axis], checked_add(dim.pad_low, dim.pad_high));
    // As in TensorFlow, a window that only just fails to fit gives an empty result.
    result[axis] = checked_add(padded - span_of(dim), dim.stride) / dim.stride;
    require(result[axis] >= 0, "a window that spans {} does not fit a padded input of size {}",
            span_of(dim), padded);
  }
  return result;
}

Attrs window_attrs(const Backprop& op) {
  Attrs result;
  for (const char* name : {"ksize", "strides", "dilations", "rates", "padding", "explicit_paddings",
                           "data_format", "include_batch_in_index"}) {
    const Attr* value = op.operation().attrs().find(name);
    if (value != nullptr && *value != Attr(Ints())) result.set(name, *value);
  }
  return result;
}

WindowTaps::WindowTaps(ir::Value x, const ir::Window& window, Outside outside)
    : x_(x),
      pixels_(x.shape().slice(1, x.rank() - 1).num_elements()),
      places_(tap_places(x.builder(), x.shape().slice(1, x.rank() - 1), window, outside)) {}

ir::Value WindowTaps::values() const {
  return gather(reshape(x_, {x_.dim(0), pixels_, x_.dim(-1)}), places_, 1);
}

ir::Value WindowTaps::add_up(ir::Value terms) const {
  const ir::Value zeros = x_.builder().fill(terms.dtype(), {pixels_, x_.dim(0), x_.dim(-1)}, 0);
  const ir::Value sums = scatter(ir::ScalarOp::add, zeros, places_, move_axis(terms, 0, 2));
  return reshape(move_axis(sums, 1, 0), x_.shape());
}

}  // namespace rillet::ops
