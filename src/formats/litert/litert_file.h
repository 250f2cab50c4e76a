// A .tflite file as plain data. Every index in it has been checked.
#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/array.h"
#include "formats/file.h"
#include "formats/flat_table.h"

namespace rillet::formats::litert {

/// An integer q stands for scale * (q - zero point), with one pair for each place along `axis`.
struct Quantization {
  std::vector<float> scales;
  Ints zero_points;
  int axis = 0;
  /// Or else a tensor has a scale for each run of this many along the last axis.
  int64_t block_size = 0;
  int block_scales = -1;

  bool exists() const { return !scales.empty() || block_size > 0; }
  bool operator==(const Quantization&) const = default;
};

struct TensorRecord {
  std::string name;
  /// As the file was written.
  Type type;
  /// With the dimensions that the converter knew to vary.
  Shape signature;
  bool has_signature = false;
  Quantization quantization;
  /// Its value lasts from one run to the next.
  bool is_state = false;
  /// Tensors with the same number have the same bytes.
  uint32_t buffer = 0;
  std::span<const uint8_t> bytes;
  /// For types that are packed into bytes, 2 or 4.
  int packed_bits = 0;
  FlatTable sparsity;

  bool is_constant() const { return !bytes.empty() && !is_state; }
};

inline constexpr int kCustomOperator = 32;
/// Stands for an optional input that is left out.
inline constexpr int kNoTensor = -1;

struct Operator {
  int code;
  std::string custom_code;
  std::vector<int> inputs;
  std::vector<int> outputs;
  FlatTable options;
  std::span<const uint8_t> custom_options;
};

struct SubgraphRecord {
  std::vector<TensorRecord> tensors;
  std::vector<int> inputs;
  std::vector<int> outputs;
  std::vector<Operator> operators;
};

struct SignatureRecord {
  size_t subgraph;
  /// Tensors by key.
  std::map<std::string, int> inputs;
  std::map<std::string, int> outputs;
};

struct File {
  std::vector<SubgraphRecord> subgraphs;
  std::map<std::string, SignatureRecord> signatures;
  /// What the spans and tables point into.
  Array contents;
  std::shared_ptr<const std::string> name;
};

bool is_litert_file(InputFile& file);
File read_file(InputFile& file);

/// For a number of the schema's `TensorType`.
DType dtype_of_code(int code);
/// The elements of a constant, unpacked and dense.
Array value_of(const TensorRecord& tensor);

}  // namespace rillet::formats::litert
