// Kernels that combine the elements along one axis, where that is too long for a fusion. How
// the work is divided depends on the sizes alone, so results repeat.
#include <algorithm>

#include "backends/cuda/kernels.h"

namespace rillet::cuda {
namespace {

using compiler::ReductionSizes;

// A long reduction is split into parts until it has about this many threads.
constexpr int64_t kThreadsThatFillAGpu = int64_t{1} << 17;
constexpr int64_t kFewestTermsPerLane = 16;
// The threads of a warp, which should read neighbours.
constexpr int64_t kWarp = 32;

struct Fold {
  Text type;
  size_t bytes;
  Text identity;
  Text combiner;
  /// The term at the flat index `at`, which is number `t` along the axis.
  Text term;
  /// A statement that keeps `total` as result `i`.
  Text store;
};

Fold fold_by(ir::ScalarOp combiner, DType dtype, Text term, const Text& output) {
  return {type_name(dtype),        size_of(dtype),  identity_text(combiner, dtype),
          combiner_text(combiner), std::move(term), output + "[i] = total;"};
}

void write_fold(StepWriter& writer, const ReductionSizes& sizes, const Fold& fold) {
  const int64_t results = sizes.outer * sizes.inner;
  // Neighbouring threads take neighbouring terms if those are contiguous, and else results.
  const int64_t side_by_side = lanes_for(std::min(sizes.inner, kWarp));
  const int64_t lanes =
      std::min(lanes_for(divide_up(sizes.reduced, 4)), kBlockThreads / side_by_side);
  const int64_t stride = sizes.inner == 1 ? 1 : kBlockThreads / lanes;
  const int64_t parts =
      std::max<int64_t>(1, std::min(kThreadsThatFillAGpu / (results * lanes),
                                    sizes.reduced / (lanes * kFewestTermsPerLane)));
  const Text partials = parts > 1 ? writer.scratch(fold.type, parts * results, fold.bytes) : "";
  writer.add_kernel(
      divide_up(parts * results * lanes, kBlockThreads),
      fmt::format(R"(
      const auto combine = {combiner};
      const int lane = threadIdx.x / {stride} % {lanes};
      const Index i = Index(blockIdx.x) * (kBlockThreads / {lanes}) + {slot};
      const Index result = i % {results}, start = i / {results} * {chunk};
      const Index end = i < {tasks} ? least<Index>(start + {chunk}, {reduced}) : 0;
      {type} total = {identity};
      for (Index t = start + lane; t < end; t += {lanes}) {{
        const Index at = (result / {inner} * {reduced} + t) * {inner} + result % {inner};
        total = combine(total, {term});
      }}
      total = combine_lanes<{lanes}, {stride}>(total, combine);
      if (i < {tasks} && lane == 0) {store})",
                  fmt::arg("combiner", fold.combiner), fmt::arg("stride", stride),
                  fmt::arg("lanes", lanes),
                  fmt::arg("slot", sizes.inner == 1 ? fmt::format("threadIdx.x / {}", lanes)
                                                    : fmt::format("threadIdx.x % {}", stride)),
                  fmt::arg("results", results), fmt::arg("chunk", divide_up(sizes.reduced, parts)),
                  fmt::arg("tasks", parts * results), fmt::arg("reduced", sizes.reduced),
                  fmt::arg("inner", sizes.inner), fmt::arg("type", fold.type),
                  fmt::arg("identity", fold.identity), fmt::arg("term", fold.term),
                  fmt::arg("store", parts > 1 ? partials + "[i] = total;" : fold.store)));
  if (parts == 1) return;
  Fold rest = fold;
  rest.term = partials + "[at]";
  write_fold(writer, {1, parts, results}, rest);
}

ReductionSizes around_axis(const Shape& shape, int64_t axis) {
  return {shape.slice(0, axis).num_elements(), shape[axis],
          shape.slice(axis + 1, shape.rank()).num_elements()};
}

}  // namespace

void write_reduce(StepWriter& writer, ir::ValueId id) {
  const ReductionSizes sizes = compiler::reduction_sizes(writer.module(), id).value();
  const ir::Instruction& reduce = writer.instruction();
  Text term = writer.read(0, "at");
  write_fold(writer, sizes,
             fold_by(reduce.as<ir::Reduction>().combiner, reduce.type.dtype, std::move(term),
                     writer.output()));
}

void write_column_totals(StepWriter& writer, ir::ScalarOp combiner, DType dtype,
                         const Text& partials, int64_t rows, int64_t columns, const Text& totals) {
  write_fold(writer, {1, rows, columns}, fold_by(combiner, dtype, partials + "[at]", totals));
}

void write_arg_reduce(StepWriter& writer) {
  const auto& [combiner, axes] = writer.instruction().as<ir::Reduction>();
  const Text found = fmt::format("Found<{}>", writer.operand_type(0).dtype);
  write_fold(writer, around_axis(writer.operand_type(0).shape, axes[0]),
             {.type = found,
              .bytes = 2 * sizeof(int64_t),
              .identity = found + "{0, -1}",
              .combiner = fmt::format("[](auto a, auto b) {{ return better<{}>(a, b); }}",
                                      combiner == ir::ScalarOp::maximum),
              .term = fmt::format("{}{{{}, t}}", found, writer.read(0, "at")),
              .store = writer.output() + "[i] = total.index;"});
}

// A thread takes a line. If there are few and long ones, a block does: each thread combines a
// piece, learns what comes before that piece, and goes over it again.
void write_scan(StepWriter& writer) {
  constexpr int64_t kManyLines = 4096;
  const auto& [dtype, shape] = writer.instruction().type;
  const auto scan = writer.instruction().as<ir::Scan>();
  const auto [outer, length, inner] = around_axis(shape, scan.axis);
  const int64_t lanes = outer * inner < kManyLines && length >= kBlockThreads ? kBlockThreads : 1;
  const Text term = writer.read(0, "at(t)");
  Text body = fmt::format(
      R"(
      const auto combine = {combiner};
      const Index line = i / {lanes}, start = i % {lanes} * {chunk};
      const Index end = least<Index>(start + {chunk}, {length});
      const auto at = [=](Index t) {{
        return (line / {inner} * {length} + {position}) * {inner} + line % {inner};
      }};
      {type} total = {identity};
      )",
      fmt::arg("combiner", combiner_text(scan.combiner)), fmt::arg("lanes", lanes),
      fmt::arg("chunk", divide_up(length, lanes)), fmt::arg("length", length),
      fmt::arg("inner", inner),
      fmt::arg("position", scan.reverse ? fmt::format("{} - t", length - 1) : "t"),
      fmt::arg("type", dtype), fmt::arg("identity", identity_text(scan.combiner, dtype)));
  if (lanes > 1) {
    body += fmt::format(R"(
        {0} piece = total;
        for (Index t = start; t < end; ++t) piece = combine(piece, {1});
        exchange<{0}>()[threadIdx.x] = piece;
        __syncthreads();
        for (unsigned lane = 0; lane < threadIdx.x; ++lane)
          total = combine(total, exchange<{0}>()[lane]);
        )",
                        dtype, term);
  }
  writer.add_map(outer * inner * lanes, body + fmt::format(R"(
      for (Index t = start; t < end; ++t) {{
        const {} next = combine(total, {});
        {}[at(t)] = {};
        total = next;
      }})",
                                                           dtype, term, writer.output(),
                                                           scan.exclusive ? "total" : "next"));
}

}  // namespace rillet::cuda
