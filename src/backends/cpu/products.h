// Chooses the kernels for dots and convolutions. All values are float32 or float64, and not empty.
// Dots, and convolutions of one group, also take int32 and int64.
#pragma once

#include "backends/cpu/vector/matrix_units.h"
#include "ir/builder.h"
#include "rillet/options.h"

namespace rillet::cpu {

class Products {
 public:
  Products(const RuntimeOptions& options, int threads)
      : threads_(threads), winograd_(options.winograd), precision_(options.precision) {}

  /// Each gives a result of the given shape.
  ir::Value dot(ir::Value a, ir::Value b, ir::Dot layout, const Shape& shape) const;
  /// The sum of all the dots in a batch.
  ir::Value summed_dots(ir::Value a, ir::Value b, ir::Dot layout, const Shape& shape) const;
  ir::Value convolution(ir::Value x, ir::Value filter, const ir::Convolution& geometry,
                        const Shape& shape) const;
  ir::Value filter_gradient(ir::Value x, ir::Value gradient, const ir::Convolution& geometry,
                            const Shape& shape) const;

 private:
  /// What multiplies these as bfloat16, if that is allowed and pays. Otherwise null.
  const MatrixUnit* unit_for(ir::Value a, ir::Value b, int64_t depth, int64_t columns) const;

  int threads_;
  bool winograd_;
  Precision precision_;
};

}  // namespace rillet::cpu
