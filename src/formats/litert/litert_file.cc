// The numbers of fields are those of LiteRT's schema.fbs.
#include "formats/litert/litert_file.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/limits.h"

namespace rillet::formats::litert {
namespace {

constexpr int kInt4 = 17;
constexpr int kInt2 = 19;
constexpr int kUint4 = 20;

class Reader {
 public:
  Reader(std::span<const uint8_t> bytes, const std::string& name)
      : bytes_(bytes),
        name_(name),
        // Buffers past 2 GiB follow the FlatBuffer.
        root_(bytes.first(std::min<size_t>(bytes.size(), INT32_MAX - 1)), name.c_str()),
        codes_(root_.tables(1)),
        buffers_(root_.tables(4)),
        allowance_(4 * bytes.size() + (1 << 20)) {}

  void read(File& file) {
    require(root_.number<uint32_t>(0) == 3, "{} has version {} of the schema, not 3", name_,
            root_.number<uint32_t>(0));
    for (const FlatTable& subgraph : counted(root_.tables(2)))
      file.subgraphs.push_back(read_subgraph(subgraph));
    require_intact(!file.subgraphs.empty(), name_, "it has no subgraph");
    for (const FlatTable& signature : counted(root_.tables(7))) {
      const size_t subgraph = signature.number<uint32_t>(4);
      require_intact(subgraph < file.subgraphs.size(), name_, "there is no subgraph {}", subgraph);
      const SubgraphRecord& own = file.subgraphs[subgraph];
      file.signatures[std::string(counted(signature.text(2)))] = {
          subgraph, read_keys(signature.tables(0), own), read_keys(signature.tables(1), own)};
    }
  }

 private:
  /// Many offsets may lead to one table, so that a small file seems to hold without end.
  template <class Items>
  Items counted(Items items) {
    const size_t cost = items.size() * std::min<size_t>(sizeof(items[0]), 8);
    if (cost > allowance_)
      fail(ErrorCode::resource_exhausted, "{} repeats its parts far beyond its size", name_);
    allowance_ -= cost;
    return items;
  }

  std::vector<int> read_indices(const FlatTable& table, int field, size_t count, int least = 0) {
    std::vector<int> indices = counted(table.copied<int32_t>(field));
    for (const int index : indices)
      require_intact(index >= least && std::cmp_less(index, count), name_, "there is no tensor {}",
                     index);
    return indices;
  }

  std::map<std::string, int> read_keys(const std::vector<FlatTable>& entries,
                                       const SubgraphRecord& subgraph) {
    std::map<std::string, int> keys;
    for (const FlatTable& entry : counted(entries)) {
      const auto index = entry.number<uint32_t>(1);
      require_intact(index < subgraph.tensors.size(), name_, "there is no tensor {}", index);
      keys[std::string(counted(entry.text(0)))] = static_cast<int>(index);
    }
    return keys;
  }

  Shape read_shape(const FlatTable& tensor, int field) {
    const std::vector<int32_t> sizes = counted(tensor.copied<int32_t>(field));
    Shape shape;
    check_rank(std::ssize(sizes));
    for (const int32_t size : sizes) shape.push_back(std::max<int64_t>(size, kUnknownDim));
    return shape;
  }

  /// What a table holds at `field`, or else at the offset and with the size that follow at `far`.
  std::span<const uint8_t> read_bytes(const FlatTable& table, int field, int far) const {
    const auto offset = table.number<uint64_t>(far);
    const auto size = table.number<uint64_t>(far + 1);
    if (offset <= 1) return table.numbers<uint8_t>(field);
    require_intact(offset <= bytes_.size() && size <= bytes_.size() - offset, name_,
                   "a buffer lies past its end");
    return bytes_.subspan(offset, size);
  }

  Quantization read_quantization(const FlatTable& table, const TensorRecord& tensor,
                                 size_t tensors) {
    constexpr int kBlockwise = 2;
    if (!is_integer(tensor.type.dtype)) return {};
    if (const int details = table.number<uint8_t>(4); details != 0) {
      const FlatTable blocks = table.table(5);
      if (details != kBlockwise || blocks.number<int32_t>(1) > 0)
        fail(ErrorCode::unimplemented, "the quantisation of '{}' is of an unsupported kind",
             tensor.name);
      const Quantization own = {.block_size = blocks.number<int32_t>(2),
                                .block_scales = blocks.number<int32_t>(0)};
      require_intact(
          own.block_size > 0 && own.block_scales >= 0 && std::cmp_less(own.block_scales, tensors),
          name_, "'{}' has no scales", tensor.name);
      return own;
    }
    Quantization own = {counted(table.copied<float>(2)), counted(table.copied<int64_t>(3)),
                        table.number<int32_t>(6)};
    if (own.scales.size() == 1 && own.scales[0] == 0) return {};
    if (own.scales.size() <= 1 || tensor.type.shape.rank() == 1) own.axis = 0;
    own.zero_points.resize(own.scales.size(), own.zero_points.empty() ? 0 : own.zero_points[0]);
    const Shape& shape = tensor.type.shape;
    const bool fits = own.scales.size() <= 1 || (own.axis >= 0 && own.axis < shape.rank() &&
                                                 shape[own.axis] == std::ssize(own.scales));
    require_intact(
        fits &&
            std::ranges::all_of(own.scales,
                                [](float scale) { return std::isfinite(scale) && scale >= 0; }) &&
            std::ranges::all_of(own.zero_points,
                                [](int64_t zero) { return std::in_range<int32_t>(zero); }),
        name_, "the scales or zero points of '{}' do not fit it", tensor.name);
    return own;
  }

  TensorRecord read_tensor(const FlatTable& table, size_t tensors) {
    const int code = table.number<uint8_t>(1);
    TensorRecord tensor = {.name = std::string(counted(table.text(3))),
                           .type = {dtype_of_code(code), read_shape(table, 0)},
                           .signature = read_shape(table, 7),
                           .is_state = table.number<uint8_t>(5) != 0,
                           .buffer = table.number<uint32_t>(2),
                           .packed_bits = code == kInt4 || code == kUint4 ? 4
                                          : code == kInt2                 ? 2
                                                                          : 0,
                           .sparsity = table.table(6)};
    tensor.has_signature = tensor.signature.rank() > 0;
    if (!tensor.has_signature) tensor.signature = tensor.type.shape;
    tensor.quantization = read_quantization(table.table(4), tensor, tensors);
    if (table.number<uint32_t>(10) != 0)
      fail(ErrorCode::unimplemented, "{} keeps '{}' in another file, which is not supported", name_,
           tensor.name);
    require_intact(tensor.buffer == 0 || tensor.buffer < buffers_.size(), name_,
                   "there is no buffer {}", tensor.buffer);
    if (tensor.buffer < buffers_.size()) tensor.bytes = read_bytes(buffers_[tensor.buffer], 0, 1);
    return tensor;
  }

  Operator read_operator(const FlatTable& table, size_t tensors) {
    const auto index = table.number<uint32_t>(0);
    require_intact(index < codes_.size(), name_, "there is no operator code {}", index);
    const FlatTable& code = codes_[index];
    return {std::max<int>(code.number<int8_t>(0), code.number<int32_t>(3)),
            std::string(counted(code.text(1))),
            read_indices(table, 1, tensors, kNoTensor),
            read_indices(table, 2, tensors),
            table.table(4).exists() ? table.table(4) : table.table(12),
            read_bytes(table, 5, 9)};
  }

  SubgraphRecord read_subgraph(const FlatTable& table) {
    SubgraphRecord subgraph;
    const std::vector<FlatTable> tensors = counted(table.tables(0));
    for (const FlatTable& tensor : tensors)
      subgraph.tensors.push_back(read_tensor(tensor, tensors.size()));
    subgraph.inputs = read_indices(table, 1, tensors.size());
    subgraph.outputs = read_indices(table, 2, tensors.size());
    for (const FlatTable& op : counted(table.tables(3)))
      subgraph.operators.push_back(read_operator(op, tensors.size()));
    return subgraph;
  }

  std::span<const uint8_t> bytes_;
  const std::string& name_;
  FlatTable root_;
  std::vector<FlatTable> codes_;
  std::vector<FlatTable> buffers_;
  size_t allowance_;
};

}  // namespace

bool is_litert_file(InputFile& file) { return file.size() >= 8 && file.read(4, 4) == "TFL3"; }

File read_file(InputFile& file) {
  File result = {.contents = Array(DType::uint8, {static_cast<int64_t>(file.size())}),
                 .name = std::make_shared<std::string>(file.name())};
  file.read(0, file.size(), result.contents.mutable_raw());
  Reader(result.contents.data<uint8_t>(), *result.name).read(result);
  return result;
}

DType dtype_of_code(int code) {
  using enum DType;
  constexpr std::array kTypes = {float32, float16,   int32,  uint8,   int64,      string, boolean,
                                 int16,   complex64, int8,   float64, complex128, uint64, resource,
                                 variant, uint32,    uint16, int8,    bfloat16,   int8,   uint8};
  if (code < 0 || code >= std::ssize(kTypes))
    fail(ErrorCode::unimplemented, "the tensor type {} is not supported", code);
  return kTypes[code];
}

}  // namespace rillet::formats::litert
