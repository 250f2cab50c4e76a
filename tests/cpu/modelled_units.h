// Software models of the instructions that few machines have, after Intel's pseudocode.
#pragma once

#include <vector>

#include "backends/cpu/vector/matrix_units.h"

namespace rillet::cpu::testing {

/// The real loops, on models of AMX and of AVX-512 BF16.
std::vector<const MatrixUnit*> modelled_units(UnitOperands operands);

/// Kernels use the model while this lives.
class WithMatrixUnit {
 public:
  WithMatrixUnit(UnitOperands operands, const MatrixUnit* model) : operands_(operands) {
    modelled_matrix_unit(operands) = model;
  }
  ~WithMatrixUnit() { modelled_matrix_unit(operands_) = nullptr; }
  WithMatrixUnit(const WithMatrixUnit&) = delete;
  WithMatrixUnit& operator=(const WithMatrixUnit&) = delete;

 private:
  UnitOperands operands_;
};

}  // namespace rillet::cpu::testing
