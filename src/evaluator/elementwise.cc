// Primitives whose every element is computed on its own.
#include <Random123/philox.h>

#include <algorithm>
#include <array>
#include <climits>
#include <numeric>

#include "evaluator/primitives.h"
#include "evaluator/scalars.h"

namespace rillet::reference {
namespace {

using ir::ScalarOp;

// Operands are widened a piece at a time, on the stack, so that nothing is allocated.
constexpr int64_t kPiece = 256;

/// Calls `update(piece, its offset)` for each piece of `x`, and stores what that leaves in it.
template <class Wide, class Update>
void map_pieces(const Array& x, Array& result, Update update) {
  std::array<Wide, kPiece> buffer;
  for (int64_t first = 0; first < x.size(); first += kPiece) {
    const std::span<Wide> piece(buffer.data(), std::min(kPiece, x.size() - first));
    load(x, first, piece);
    update(piece, first);
    store<Wide>(piece, result, first);
  }
}

template <class Wide>
void unary(ScalarOp op, const Array& x, Array& result) {
  if (op == ScalarOp::convert) return map_pieces<Wide>(x, result, [](auto, auto) {});
  UnaryFunction<Wide> function = unary_function<Wide>(op);
  if (op == ScalarOp::bit_not && x.dtype() == DType::boolean) {
    function = [](Wide value) { return Wide(value == Wide{0}); };
  }
  if (function == nullptr) unsupported(op, x.dtype());
  map_pieces<Wide>(x, result, [&](std::span<Wide> piece, int64_t /*first*/) {
    for (Wide& element : piece) element = function(element);
  });
}

template <class Wide>
void binary(ScalarOp op, const Array& a, const Array& b, Array& result) {
  std::array<Wide, kPiece> buffer;
  map_pieces<Wide>(a, result, [&](std::span<Wide> left, int64_t first) {
    const std::span<Wide> right(buffer.data(), left.size());
    load(b, first, right);
    if constexpr (std::integral<Wide>) {
      if (op == ScalarOp::shift_left || op == ScalarOp::shift_right) {
        const auto longest = static_cast<Wide>((size_of(a.dtype()) * CHAR_BIT) - 1);
        for (Wide& count : right) count = std::clamp<Wide>(count, 0, longest);
      }
    }
    with_binary_function<Wide>(op, [&](auto function) {
      for (size_t i = 0; i < left.size(); ++i) left[i] = function(left[i], right[i]);
    });
  });
}

void compare_strings(ScalarOp op, const Array& a, const Array& b, Array& result) {
  if (result.dtype() != DType::boolean) unsupported(op, DType::string);
  const BinaryFunction<int64_t> compare = binary_function<int64_t>(op);
  const auto left = a.data<std::string>();
  const auto right = b.data<std::string>();
  const auto answers = result.mutable_data<bool>();
  for (size_t i = 0; i < answers.size(); ++i)
    answers[i] = compare(left[i].compare(right[i]), 0) != 0;
}

}  // namespace

void elementwise(ScalarOp op, std::span<const Array> operands, Array& result) {
  const Array& x = operands[0];
  if (op == ScalarOp::select) return select(x, operands[1], operands[2], result);
  if (x.dtype() == DType::string && operands.size() == 2) {
    return compare_strings(op, x, operands[1], result);
  }
  const DType dtype = op == ScalarOp::complex ? result.dtype() : x.dtype();
  dispatch(kWideTypes, wide_dtype(dtype), [&]<class Wide>() {
    if (operands.size() == 1) return unary<Wide>(op, x, result);
    binary<Wide>(op, x, operands[1], result);
  });
}

void iota(int64_t axis, Array& result) {
  Shape line = Ints(result.rank(), 1);
  line[axis] = result.shape()[axis];
  Ints indices(line[axis]);
  std::iota(indices.begin(), indices.end(), 0);
  broadcast(Array::from_ints(result.dtype(), indices, line), result);
}

void random_bits(const Array& key, const Array& counter, Array& result) {
  using Philox = r123::Philox4x32_R<10>;
  Philox::key_type words{};
  Philox::ctr_type position{};
  std::copy_n(key.data<uint32_t>().begin(), words.size(), words.begin());
  std::copy_n(counter.data<uint32_t>().begin(), position.size(), position.begin());
  const std::span<uint32_t> bits = result.mutable_data<uint32_t>();
  for (auto next = bits.begin(); next != bits.end(); position.incr()) {
    const Philox::ctr_type block = Philox()(position, words);
    next = std::copy(block.begin(), block.end(), next);
  }
}

}  // namespace rillet::reference
