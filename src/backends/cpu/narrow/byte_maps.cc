#include "backends/cpu/narrow/byte_maps.h"

#include <bit>
#include <map>
#include <numeric>

#include "backends/cpu/routine.h"
#include "evaluator/evaluate.h"

namespace rillet::cpu {
namespace {

using ir::ScalarOp;
using ir::Value;

constexpr int64_t kByteValues = 256;
/// Tasks take whole multiples of it.
constexpr int64_t kMappedBlock = 1024;

template <class Body>
void for_each_stretch(const KernelArguments& arguments, int64_t size, int64_t grain,
                      const Body& body) {
  arguments.pool.run_ranges(divide_up(size, kMappedBlock), grain,
                            [&](int64_t begin, int64_t end, int /*thread*/) {
                              body(Range{begin * kMappedBlock, std::min(end * kMappedBlock, size)});
                            });
}

class ByteTable final : public RoutineOf<ByteTable> {
 public:
  ByteTable(Array table, int64_t size)
      : functions_(find_byte_functions()), table_(std::move(table)), size_(size) {}

  const Array& table() const { return table_; }

  void compute(const KernelArguments& arguments, const Follower* /*follower*/) const override {
    for_each_stretch(arguments, size_, 32, [&](Range some) {
      functions_.look_up(static_cast<const uint8_t*>(table_.raw()),
                         static_cast<const uint8_t*>(arguments.inputs[0]) + some.begin,
                         static_cast<uint8_t*>(arguments.outputs[0]) + some.begin, some.size());
    });
  }

 private:
  std::string name() const override { return fmt::format("byte table {}", size_); }
  std::string details() const override { return rillet::to_string(table_.to_ints()); }

  const ByteFunctions& functions_;
  Array table_;
  int64_t size_;
};

/// Evaluates elementwise instructions for each value of the one tensor of bytes that they start
/// from.
class Tabulator {
 public:
  /// Undefined if there is no such tensor.
  Array table_of(Value x) {
    if (const auto known = tables_.find(x.id()); known != tables_.end()) return known->second;
    return --visits_left_ < 0 ? Array() : tables_[x.id()] = compute(x);
  }
  Array table_of_instruction(Value y) {
    std::vector<Array> operands;
    for (size_t i = 0; i < y.instruction().operands.size(); ++i) {
      if (!operands.emplace_back(table_of(operand_of(y, i))).defined()) return {};
    }
    ir::Instruction small = y.instruction();
    small.type.shape = {kByteValues};
    return reference::evaluate(small, operands)[0];
  }

  Value source() const { return source_; }
  int instructions() const { return static_cast<int>(tables_.size()); }

 private:
  Array compute(Value x) {
    if (const Array row = constant_row(x); row.defined() && row.size() == 1) {
      Array repeated(row.dtype(), {kByteValues});
      for (int64_t i = 0; i < kByteValues; ++i) copy_elements(row, 0, repeated, i, 1);
      return repeated;
    }
    if (!is_byte(x.dtype()))
      return x.instruction().opcode == ir::Opcode::elementwise ? table_of_instruction(x) : Array();
    const auto earlier = std::dynamic_pointer_cast<const ByteTable>(Routine::of(x.instruction()));
    const Value from = earlier != nullptr ? operand_of(x, 0) : x;
    if (source_.defined() && source_.id() != from.id()) return {};
    source_ = from;
    if (earlier != nullptr) return earlier->table();
    Array all(DType::uint8, {kByteValues});
    std::iota(all.mutable_data<uint8_t>().begin(), all.mutable_data<uint8_t>().end(), 0);
    return all.reinterpreted({x.dtype(), all.shape()});
  }

  int visits_left_ = 128;
  Value source_;
  std::map<ir::ValueId, Array> tables_;
};

struct ByteTerm {
  bool is_signed = false;
  int32_t zero = 0;
  int32_t factor = 1;
  std::optional<Rescaling> rescaling = {};
  /// If positive, the operand is int32 instead: rows of this length, as many as a block may touch.
  int64_t period = 0;
};

class ByteCombination final : public RoutineOf<ByteCombination> {
 public:
  ByteCombination(std::array<ByteTerm, 2> terms, BytePairs::Combiner combiner, Rescaling rescaling,
                  int64_t size)
      : functions_(find_byte_functions()),
        terms_(std::move(terms)),
        combiner_(combiner),
        rescaling_(std::move(rescaling)),
        size_(size) {}

  void compute(const KernelArguments& arguments, const Follower* /*follower*/) const override {
    const RescalingTables last = rescaling_.tables();
    std::array<RescalingTables, 2> tables{};
    for (size_t i = 0; i < 2; ++i) {
      if (const auto& own = terms_[i].rescaling) tables[i] = own->tables();
    }
    const auto term = [&](size_t i, int64_t first) {
      const auto& [is_signed, zero, factor, rescaling, period] = terms_[i];
      const int64_t offset = period > 0 ? first % period * int64_t{sizeof(int32_t)} : first;
      return BytePairs::Term{input(arguments, i) + offset,    period > 0, is_signed, zero, factor,
                             rescaling ? &tables[i] : nullptr};
    };
    for_each_stretch(arguments, size_, 8, [&](Range some) {
      for (int64_t first = some.begin; first < some.end; first += kMappedBlock) {
        functions_.combine({{term(0, first), term(1, first)},
                            combiner_,
                            &last,
                            output(arguments) + first,
                            std::min(kMappedBlock, some.end - first)});
      }
    });
  }

 private:
  std::string name() const override {
    constexpr std::array kNames = {"add", "subtract", "multiply"};
    return fmt::format("byte {} {}+rescale", kNames[static_cast<size_t>(combiner_)], size_);
  }
  std::string details() const override {
    std::string text = rescaling_.describe();
    for (const auto& [is_signed, zero, factor, rescaling, period] : terms_)
      text += fmt::format("; {} {} {} {} {}", is_signed, zero, factor, period,
                          rescaling ? rescaling->describe() : "");
    return text;
  }

  const ByteFunctions& functions_;
  std::array<ByteTerm, 2> terms_;
  BytePairs::Combiner combiner_;
  Rescaling rescaling_;
  int64_t size_;
};

/// For a gate or a bias, whose one row need not be widened and rescaled again and again.
std::optional<ByteTerm> as_repeated_row(Value x, Value& operand) {
  const compiler::View view = compiler::view_of(x.builder().module(), x.id());
  const Value row(x.builder(), view.base);
  const int64_t rows = x.size() / row.size();
  if (rows < 2 || view.map != compiler::IndexMap{{rows, 0}, {row.size(), 1}}) return std::nullopt;
  const int64_t touched = std::min(rows, divide_up(kMappedBlock, row.size()) + 1);
  operand = broadcast_to(reshape(row, {1, row.size()}), {touched, row.size()});
  return ByteTerm{.period = row.size()};
}

/// Gives the bytes too, in the shape of `x`.
std::optional<ByteTerm> as_term(Value x, Value& bytes) {
  if (std::optional<ByteTerm> repeated = as_repeated_row(x, bytes)) return repeated;
  const Shape shape = x.shape();
  if (x.instruction().opcode == ir::Opcode::broadcast) x = operand_of(x, 0);
  std::optional<Rescaling::Match> match = Rescaling::match(x);
  if (match && (match->rescaling.clamps() || match->rescaling.channels() > 1)) return std::nullopt;
  if (match) x = match->source;
  const bool is_scaled = x.instruction().is(ScalarOp::multiply);
  const int32_t factor = is_scaled ? constant_integer(operand_of(x, 1)).value_or(0) : 1;
  const std::optional<CentredBytes> centred = as_centred_bytes(is_scaled ? operand_of(x, 0) : x);
  if (!centred || centred->zeros.defined() || factor <= 0 ||
      !std::has_single_bit(static_cast<uint32_t>(factor)))
    return std::nullopt;
  bytes = broadcast_to(centred->bytes, shape);
  if (match && match->rescaling.halves() && factor > 1 && factor <= 1 << 22)
    return ByteTerm{bytes.dtype() == DType::int8, centred->zero, factor / 2};
  return ByteTerm{bytes.dtype() == DType::int8, centred->zero, factor,
                  match ? std::optional(std::move(match->rescaling)) : std::nullopt};
}

}  // namespace

Value tabulated(Value y) {
  // Below these, making the table costs more than it saves.
  constexpr int64_t kFewestElements = 512;
  constexpr int kFewestInstructions = 4;
  if (y.size() < kFewestElements) return {};
  Tabulator tabulator;
  const Array table = tabulator.table_of_instruction(y);
  if (!table.defined() || !tabulator.source().defined() ||
      tabulator.instructions() < kFewestInstructions)
    return {};
  return Routine::add(std::make_shared<const ByteTable>(table, y.size()), y.type(),
                      {tabulator.source()});
}

Value combined_bytes(const Rescaling::Match& match, const Type& type) {
  const Value x = match.source;
  const bool adds = x.instruction().is(ScalarOp::add);
  const bool subtracts = x.instruction().is(ScalarOp::subtract);
  if (match.rescaling.channels() > 1 ||
      !(adds || subtracts || x.instruction().is(ScalarOp::multiply)))
    return {};
  std::vector<Value> operands(2);
  std::optional<ByteTerm> a = as_term(operand_of(x, 0), operands[0]);
  std::optional<ByteTerm> b = as_term(operand_of(x, 1), operands[1]);
  if (!a || !b) return {};
  using Combiner = BytePairs::Combiner;
  const Combiner combiner = adds        ? Combiner::add
                            : subtracts ? Combiner::subtract
                                        : Combiner::multiply;
  return Routine::add(
      std::make_shared<const ByteCombination>(std::array{std::move(*a), std::move(*b)}, combiner,
                                              match.rescaling, x.size()),
      type, operands);
}

}  // namespace rillet::cpu
