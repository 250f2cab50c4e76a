// Random bits, in the layout in which XLA makes them. JAX's default generator needs none of this:
// it is spelt out in arithmetic.
#include <algorithm>
#include <array>

#include "ops/support/common.h"
#include "ops/xla/importer.h"
#include "ops/xla/layout.h"
#include "rillet/array.h"
#include "rillet/indexing.h"
#include "rillet/math.h"

namespace rillet::xla {
namespace {

using Words = std::array<Tensor, 2>;

struct Draw {
  /// uint32 or uint64.
  Tensor bits;
  Tensor state;
};

// Threefry 2x32, with 20 rounds.
Words threefry(const Words& key, Words x) {
  constexpr std::array<std::array<int, 4>, 2> kRotations = {{{13, 15, 26, 6}, {17, 29, 16, 24}}};
  const std::array keys = {key[0], key[1], key[0] ^ key[1] ^ uint32_t{0x1BD11BDA}};
  x = {x[0] + keys[0], x[1] + keys[1]};
  for (int group = 0; group < 5; ++group) {
    for (const int rotation : kRotations[group % 2]) {
      x[0] += x[1];
      x[1] = x[0] ^ (left_shift(x[1], rotation) | right_shift(x[1], 32 - rotation));
    }
    x = {x[0] + keys[(group + 1) % 3], x[1] + keys[(group + 2) % 3] + (group + 1)};
  }
  return x;
}

Words words_of(const Tensor& x) {
  return {cast(x, DType::uint32), cast(right_shift(x, 32), DType::uint32)};
}

// The first axis of an even size, or else the longest.
int64_t axis_to_halve(const Sizes& sizes) {
  Ints known;
  for (const Size& size : sizes) {
    if (!size.known())
      fail(ErrorCode::unimplemented, "Rillet lacks THREE_FRY for polymorphic shapes");
    known.push_back(size.known().value_or(0));
  }
  const auto even = std::ranges::find_if(known, [](int64_t size) { return size % 2 == 0; });
  return (even != known.end() ? even : std::ranges::max_element(known)) - known.begin();
}

// The two words of a counter make one wide number, or two narrow ones that are neighbours along an
// axis.
Draw draw_threefry(const Tensor& state, Sizes sizes, bool is_wide) {
  if (sizes.empty()) sizes = {1};
  const int64_t axis = is_wide ? std::ssize(sizes) - 1 : axis_to_halve(sizes);
  Sizes counted = sizes;
  if (!is_wide) counted[axis] = (sizes[axis] + 1) / 2;
  const Tensor count = product(counted).tensor();
  const Tensor counters = reshaped(cast(range(count), DType::uint64), counted) + state[1];
  const Words words = threefry(words_of(state[0]), words_of(counters));
  const Tensor pairs = stack({words[0], words[1]}, axis + 1);
  const Tensor next = concat({sliced(state, 0, 0, 1),
                              sliced(state, 0, 1, 1) + cast(count, DType::uint64), state[Slice{2}]},
                             0);
  if (is_wide) return {bitcast(pairs, DType::uint64), next};
  counted[axis] = counted[axis] * 2;
  return {sliced(reshaped(pairs, counted), axis, 0, sizes[axis]), next};
}

// A state of two numbers has its key as the high half of the counter too.
Draw draw_philox(const Tensor& state, const Sizes& sizes, bool is_wide) {
  constexpr int kPhilox = 1;
  const bool is_long = state.shape()[0] > 2;
  const Tensor high = state[is_long ? 2 : 0];
  const Tensor bits =
      call("StatelessRandomUniformFullIntV2",
           {as_vector(sizes), sliced(state, 0, 0, 1), stack({state[1], high}), kPhilox},
           {{"dtype", is_wide ? DType::uint64 : DType::uint32}});
  const int64_t per_block = is_wide ? 2 : 4;
  const Tensor low =
      state[1] + cast(((product(sizes) + (per_block - 1)) / per_block).tensor(), DType::uint64);
  Tensors next = {state[0], low};
  if (is_long) next.push_back(high + cast(low < state[1], DType::uint64));
  return {bits, stack(next)};
}

Tensors import_bit_generator(const Site& site) {
  constexpr int64_t kThreefry = 1;
  const Tensor& state = site.input(0);
  require(
      state.dtype() == DType::uint64 && (state.shape() == Shape{2} || state.shape() == Shape{3}),
      "the state must be two or three uint64, got {}", Type{state.dtype(), state.shape()});
  const auto [dtype, shape] = site.result(1);
  const Sizes sizes =
      site.inputs.size() > 1 ? elements_of(site.input(1)) : as_sizes(shape.to_vector());
  const auto draw = site.integer("rng_algorithm") == kThreefry
                        ? draw_threefry(state, sizes, size_of(dtype) == 8)
                        : draw_philox(state, sizes, size_of(dtype) == 8);
  const Tensor bits = reshaped(draw.bits, sizes);
  return {draw.state, size_of(dtype) >= 4 ? bitcast(bits, dtype) : cast(bits, dtype)};
}

Tensor import_rng(const Site& site) {
  constexpr int64_t kNormal = 2;
  const Tensor& a = site.input(0);
  const Tensor& b = site.input(1);
  const Tensor shape = as_vector(elements_of(site.input(2)));
  if (site.integer("rng_distribution") == kNormal)
    return a + b * call("RandomStandardNormal", {shape}, {{"dtype", a.dtype()}});
  if (is_floating(a.dtype()))
    return a + (b - a) * call("RandomUniform", {shape}, {{"dtype", a.dtype()}});
  return cast(call("RandomUniformInt", {shape, cast(a, DType::int64), cast(b, DType::int64)}),
              a.dtype());
}

}  // namespace

void add_random_rules(Rules& rules) {
  for (const char* name : {"rng_bit_generator", "stablehlo.dynamic_rng_bit_generator"})
    rules.add(name, import_bit_generator);
  rules.add("rng", import_rng);
}

}  // namespace rillet::xla
