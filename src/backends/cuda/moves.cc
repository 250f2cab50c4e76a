// Kernels whose every element is copied from somewhere, or follows from its position.
#include <algorithm>

#include "backends/cuda/kernels.h"

namespace rillet::cuda {
namespace {

using compiler::Extent;
using compiler::IndexMap;

// A warp reads, and then writes, one line of a tile.
constexpr int64_t kTile = 32;
constexpr int64_t kShortestTiledSide = 8;

// Reads along the extent `across`, whose elements are neighbours in the base, and writes along the
// last one.
void write_tiled(StepWriter& writer, const compiler::View& view, size_t across) {
  const std::span<const Extent> extents = view.map.extents();
  IndexMap from, to;
  int64_t below = view.map.size();
  int64_t line_stride = 0;
  for (size_t i = 0; i + 1 < extents.size(); ++i) {
    below /= extents[i].size;
    if (i == across) line_stride = below;
    if (i != across) from.append(extents[i]);
    if (i != across) to.append(Extent{extents[i].size, below});
  }
  const int64_t lines = extents[across].size;
  const auto [columns, column_stride] = extents.back();
  const int64_t tiles = divide_up(lines, kTile) * divide_up(columns, kTile);
  const Text input = writer.input(view.base, view.offset);
  writer.add_kernel(
      from.size() * tiles,
      fmt::format(R"(
      // The extra column spreads a column over the banks.
      __shared__ {type} tile[{tile}][{tile} + 1];
      const Index plane = blockIdx.x / {tiles};
      const Index line = blockIdx.x % {tiles} / {across} * {tile};
      const Index column = blockIdx.x % {across} * {tile};
      const int x = threadIdx.x % {tile};
      for (int y = threadIdx.x / {tile}; y < {tile}; y += kBlockThreads / {tile}) {{
        if (line + x < {lines} && column + y < {columns})
          tile[y][x] = {input}[{from} + (column + y) * {column_stride} + line + x];
      }}
      __syncthreads();
      for (int y = threadIdx.x / {tile}; y < {tile}; y += kBlockThreads / {tile}) {{
        if (line + y < {lines} && column + x < {columns})
          {output}[{to} + (line + y) * {line_stride} + column + x] = tile[x][y];
      }})",
                  fmt::arg("type", writer.instruction().type.dtype), fmt::arg("tile", kTile),
                  fmt::arg("tiles", tiles), fmt::arg("across", divide_up(columns, kTile)),
                  fmt::arg("lines", lines), fmt::arg("columns", columns), fmt::arg("input", input),
                  fmt::arg("output", writer.output()), fmt::arg("from", offset_text(from, "plane")),
                  fmt::arg("to", offset_text(to, "plane")),
                  fmt::arg("column_stride", column_stride), fmt::arg("line_stride", line_stride)));
}

// A kernel in which `lines` come first, and then element i becomes `value`.
void write_each(StepWriter& writer, const Text& lines, const Text& value) {
  writer.add_map(writer.instruction().type.shape.num_elements(),
                 fmt::format("{}{}[i] = {};", lines, writer.output(), value));
}

}  // namespace

void write_view(StepWriter& writer, const compiler::View& view) {
  const std::span<const Extent> extents = view.map.extents();
  const auto dense = std::find_if(extents.begin(), extents.end(), [](Extent extent) {
    return extent.stride == 1 && extent.size >= kShortestTiledSide;
  });
  const Extent last = view.map.innermost();
  if (dense != extents.end() && last.size >= kShortestTiledSide && std::abs(last.stride) > 1)
    return write_tiled(writer, view, dense - extents.begin());
  write_each(writer, "", writer.read(view, "i"));
}

void write_pad(StepWriter& writer) {
  const Shape& from = writer.operand_type(0).shape;
  const Text filler = writer.read(1, "0");
  Text lines =
      coordinates_of(writer.instruction().type.shape) + "bool is_inside = true;\nIndex at = 0;\n";
  for (int axis = 0; axis < from.rank(); ++axis) {
    const ir::PadDim dim = writer.instruction().as<ir::Padding>()[axis];
    const int64_t pitch = from[axis] > 1 ? dim.interior + 1 : 1;
    lines += fmt::format(R"(
        is_inside = is_inside && c{0} >= {1} && (c{0} - {1}) % {2} == 0 && (c{0} - {1}) / {2} < {3};
        if (is_inside) at = at * {3} + (c{0} - {1}) / {2};
        )",
                         axis, dim.low, pitch, from[axis]);
  }
  write_each(writer, lines, fmt::format("is_inside ? {} : {}", writer.read(0, "at"), filler));
}

void write_concat(StepWriter& writer) {
  const ir::Instruction& concat = writer.instruction();
  const Shape& shape = concat.type.shape;
  const int64_t row = shape.slice(concat.as<ir::Axes>().axes[0], shape.rank()).num_elements();
  const int64_t rows = shape.num_elements() / row;
  Text choice;
  int64_t start = 0;
  for (int part = 0; part < std::ssize(concat.operands); ++part) {
    const int64_t width = writer.operand_type(part).shape.num_elements() / rows;
    const Text element = writer.read(part, fmt::format("row * {} + (column - {})", width, start));
    start += width;
    choice += start < row ? fmt::format("column < {} ? {} : ", start, element) : element;
    if (start == row) break;
  }
  write_each(writer, fmt::format("const Index row = i / {0}, column = i % {0};\n", row), choice);
}

void write_gather(StepWriter& writer) {
  const Shape& from = writer.operand_type(0).shape;
  const Shape& to = writer.instruction().type.shape;
  const Text lines =
      coordinates_of(to) +
      fmt::format("const int64 row = {};\n", writer.read(1, fmt::format("c0 * {} + c2", to[2])));
  const Text element = writer.read(
      0, fmt::format("((c0 * {} + c1) * {} + Index(row)) * {} + c3", from[1], from[2], from[3]));
  write_each(writer, lines,
             fmt::format("row >= 0 && row < {} ? {} : {}{{}}", from[2], element,
                         writer.instruction().type.dtype));
}

Text write_start_of_update(StepWriter& writer) {
  const ir::Module& module = writer.module();
  const std::vector<ir::ValueId>& operands = writer.instruction().operands;
  const Text input = writer.input(operands[0]);
  Text output = writer.output();
  writer.add_map(writer.instruction().type.shape.num_elements(),
                 fmt::format("if ({0} != {1}) {0}[i] = {1}[i];", output, input));
  const auto is_the_same_memory = [&](ir::ValueId id) {
    return module.storage_of(compiler::view_of(module, id).base) == module.storage_of(operands[0]);
  };
  if (std::none_of(operands.begin() + 1, operands.end(), is_the_same_memory))
    writer.allow_reuse(output, input);
  return output;
}

void write_dynamic_update(StepWriter& writer) {
  const Text output = write_start_of_update(writer);
  const Shape& whole = writer.instruction().type.shape;
  const Shape& update = writer.operand_type(1).shape;
  writer.add_map(update.num_elements(),
                 fmt::format(R"({0}
      const int64 wanted = {1};
      const Index start = wanted < 0 ? 0 : wanted > {2} ? {2} : wanted;
      {3}[(c0 * {4} + start + c1) * {5} + c2] = {6};)",
                             coordinates_of(update), writer.read(2, "0"), whole[1] - update[1],
                             output, whole[1], whole[2], writer.read(1, "i")));
}

void write_iota(StepWriter& writer) {
  const ir::Instruction& iota = writer.instruction();
  write_each(writer, coordinates_of(iota.type.shape),
             fmt::format("op::convert<{}>(c{})", iota.type.dtype, iota.as<ir::Axes>().axes[0]));
}

void write_random_bits(StepWriter& writer) {
  const Text key = writer.input(writer.instruction().operands[0]);
  const Text counter = writer.input(writer.instruction().operands[1]);
  writer.add_map(writer.instruction().type.shape[0],
                 fmt::format("philox({}, {}, i, {} + 4 * i);", key, counter, writer.output()));
}

}  // namespace rillet::cuda
