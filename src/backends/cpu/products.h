// Chooses the kernels for dots and convolutions. All values are float32 or float64, and not empty.
// Dots, and convolutions of one group, also take int32 and int64.
#pragma once

#include "ir/builder.h"

namespace rillet::cpu {

class Products {
 public:
  /// `winograd` is `RuntimeOptions::winograd`.
  Products(int threads, bool winograd) : threads_(threads), winograd_(winograd) {}

  /// Each gives a result of the given shape.
  ir::Value dot(ir::Value a, ir::Value b, ir::Dot layout, const Shape& shape) const;
  /// The sum of all the dots in a batch.
  ir::Value summed_dots(ir::Value a, ir::Value b, ir::Dot layout, const Shape& shape) const;
  ir::Value convolution(ir::Value x, ir::Value filter, const ir::Convolution& geometry,
                        const Shape& shape) const;
  ir::Value filter_gradient(ir::Value x, ir::Value gradient, const ir::Convolution& geometry,
                            const Shape& shape) const;

 private:
  int threads_;
  bool winograd_;
};

}  // namespace rillet::cpu
