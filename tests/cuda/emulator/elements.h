// The floating types that the libraries' arrays may have.
#pragma once

#include <cstdint>
#include <vector>

namespace emulator {

enum class Element : uint8_t { float16, bfloat16, tf32, float32, float64 };

/// The nearest number of the type, with ties to even.
double rounded(double x, Element type);

/// Reads an array of the device. None is in TF32.
std::vector<double> load(const void* device_address, int64_t count, Element type);
void store(const std::vector<double>& numbers, const void* device_address, Element type);

}  // namespace emulator
