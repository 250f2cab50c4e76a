// Writes the instructions of a fusion. A chain is written as for a machine with one accumulator.
#include <algorithm>
#include <utility>

#include "backends/cpu/fusion/passes.h"

namespace rillet::cpu {
namespace {

using compiler::Fusion;
using compiler::View;
using Home = FusionValue::Home;
using Use = fusion::Chain::Use;

class Translator {
 public:
  Translator(const ir::Module& module, const Fusion& fusion, FusionProgram& program,
             compiler::Step& step)
      : module_(module),
        program_(program),
        step_(step),
        nodes_(find_patterns(module, fusion)),
        places_(nodes_.size()) {}

  void translate() {
    group_into_chains(module_, program_.rows, nodes_);
    std::vector<std::vector<int>> groups(nodes_.size());
    for (int i = 0; i < std::ssize(nodes_); ++i) groups[nodes_[i].group].push_back(i);
    for (const std::vector<int>& group : groups) {
      if (group.empty()) break;
      if (nodes_[group[0]].chain_dtype) {
        add_chain(group);
      } else if (source_of(group[0]).opcode == ir::Opcode::reduce) {
        add_reduction(group[0]);
      } else if (source_of(group[0]).opcode == ir::Opcode::gather) {
        add_gather(group[0]);
      } else {
        add_computation(group[0]);
      }
    }
  }

 private:
  // The values that hold a node's result, or -1.
  struct Places {
    int tile = -1;
    int spill = -1;
  };

  // An operand of a stage.
  struct Source {
    int value;
    Access access = Access::elements;
    int64_t stride = Stage::kAdvances;
  };

  const ir::Instruction& source_of(int node) const { return module_[nodes_[node].member.id]; }
  const View& operand_of(int node, int k) const { return nodes_[node].member.operands[k]; }
  int64_t element_size(ir::ValueId id) const { return element_bytes(module_[id].type.dtype); }

  int add_value(const FusionValue& value) {
    program_.values.push_back(value);
    return static_cast<int>(program_.values.size()) - 1;
  }

  int add_output(ir::ValueId id) {
    step_.outputs.push_back(id);
    return static_cast<int>(step_.outputs.size()) - 1;
  }

  int add_result(int node) {
    const Fusion::Member& member = nodes_[node].member;
    const int64_t row_bytes = nodes_[node].width * element_size(member.id);
    return places_[node].tile = add_value(
               member.is_stored ? FusionValue{Home::output, add_output(member.id), row_bytes}
                                : FusionValue{Home::slot, -1, row_bytes});
  }

  // A value that moves on by `width` elements with each row.
  int add_input(const View& view, int64_t width) {
    const int64_t size = element_size(view.base);
    const auto index = static_cast<int>(step_.inputs.size());
    step_.inputs.push_back(view.base);
    program_.input_widths.push_back(view.is_whole(module_) ? width : 0);
    return add_value({Home::input, index, width * size, view.offset * size});
  }

  // The value that has each element of an operand, in order.
  int read_elements(int node, int k) {
    const View& view = operand_of(node, k);
    const int source = nodes_[node].sources[k];
    if (source >= 0 && view.is_whole(module_)) return places_[source].tile;
    for (const auto& [known, value] : views_) {
      if (known == view) return value;
    }
    const int64_t width = view.map.size() / program_.rows;
    const bool is_direct = source < 0 && view.map.is_dense();
    return views_.emplace_back(view, is_direct ? add_input(view, width) : read_view(view, source))
        .second;
  }

  int read_view(const View& view, int source) {
    const int64_t width = view.map.size() / program_.rows;
    const int64_t size = element_size(view.base);
    fusion::ReadView read{
        .base = source < 0 ? add_input(view, 0) : places_[source].tile,
        .result = add_value({Home::slot, -1, width * size}),
        .map = view.map.size() == 1 ? compiler::IndexMap{{2, size}} : view.map.scaled(size),
        .offset = source < 0 ? 0 : view.offset * size,
        .width = width,
        .element_size = size,
        .copy = find_copy_functions(size),
        .stretch = source < 0 ? repeating_stretch(view.map, program_.tile_rows * width) : 0};
    const int result = read.result;
    program_.instructions.emplace_back(std::move(read));
    return result;
  }

  // An operand that repeats numbers needs no tile, if a vector never has two of them.
  Access access_to(int node, int k) const {
    if (module_[source_of(node).operands[k]].type.dtype == DType::boolean) return Access::flags;
    const View& view = operand_of(node, k);
    const auto [run, stride] = view.map.innermost();
    if (stride != 0 || (nodes_[node].sources[k] >= 0 && view.offset != 0)) return Access::elements;
    if (view.map.is_linear()) return Access::numbers;
    if (view.map.extents().size() > 2 || view.map.outermost().stride != 1 ||
        chain_.width % run != 0) {
      return Access::elements;
    }
    if (run % chain_.functions->block == 0 || run == program_.tile_rows * chain_.width) {
      return Access::numbers;
    }
    return run % chain_.functions->lanes == 0 ? Access::spread_numbers : Access::elements;
  }

  Source read_numbers(int node, int k, Access access) {
    const View& view = operand_of(node, k);
    const int source = nodes_[node].sources[k];
    const int64_t run = view.map.innermost().size;
    const bool is_one = view.map.is_linear();
    return {source < 0 ? add_input(view, is_one ? 0 : chain_.width / run) : places_[source].tile,
            access, is_one ? Stage::kStays : Stage::stride_for_runs(run)};
  }

  void add_computation(int node) {
    const ir::Instruction& source = source_of(node);
    std::array<int, 3> operands{};
    for (int k = 0; k < std::ssize(operands); ++k) {
      operands[k] = k < std::ssize(source.operands) ? read_elements(node, k) : operands[0];
    }
    const TileFunction function = find_tile_function(
        source.as<ir::ScalarOp>(), module_[source.operands.back()].type.dtype, source.type.dtype);
    program_.instructions.emplace_back(
        fusion::Compute{function, operands, add_result(node), nodes_[node].width});
  }

  void add_gather(int node) {
    const std::vector<ir::ValueId>& x = source_of(node).operands;
    program_.instructions.emplace_back(fusion::Gather{
        Picker(module_[x[0]].type, module_[x[1]].type), add_input(operand_of(node, 0), 0),
        add_input(operand_of(node, 1), 0), add_result(node)});
  }

  void add_reduction(int node) {
    const ir::ValueId id = nodes_[node].member.id;
    fusion::Reduce op{
        find_reduce_functions(module_[id].as<ir::Reduction>().combiner, module_[id].type.dtype),
        read_elements(node, 0),
        nodes_[node].sources.size() > 1 ? read_elements(node, 1) : -1,
        -1,
        compiler::reduction_sizes(module_, id).value(),
        element_size(id)};
    if (op.sizes.outer % program_.rows == 0) {
      op.sizes.outer /= program_.rows;
      op.result = add_result(node);
    } else {
      op.sizes.reduced /= program_.rows;
      op.result = add_value({Home::partial, add_output(id), op.sizes.inner * op.element_size});
    }
    program_.instructions.emplace_back(op);
  }

  void add_chain(const std::vector<int>& group) {
    const DType dtype = nodes_[group[0]].chain_dtype.value();
    chain_ = {&find_chain_functions(dtype), nodes_[group[0]].width, element_bytes(dtype)};
    for (const int node : group) {
      // One with a single reader waits for it.
      if (!nodes_[node].leaves_chain && nodes_[node].reads_in_chain == 1) continue;
      evaluate(node);
      const bool is_mask = source_of(node).type.dtype == DType::boolean;
      if (nodes_[node].leaves_chain) {
        add_stage(chain_.functions->store(is_mask ? Access::flags : Access::elements),
                  {add_result(node)}, Use::write);
      }
      if (nodes_[node].reads_in_chain > 0 && (is_mask || !nodes_[node].leaves_chain)) spill(node);
    }
    chain_.stages.emplace_back();
    program_.instructions.emplace_back(std::move(chain_));
  }

  void add_stage(StageCode code, const Source& operand, Use use = Use::read) {
    chain_.stages.push_back({code, operand.stride});
    const bool repeats =
        operand.access == Access::numbers || operand.access == Access::spread_numbers;
    chain_.operands.push_back({operand.value, repeats ? Use::read_numbers : use});
  }

  void spill(int node) {
    places_[node].spill =
        add_value({Home::spill, -1, chain_.functions->block * chain_.element_size});
    add_stage(chain_.functions->store(Access::elements),
              {places_[node].spill, Access::elements, Stage::kStays}, Use::write);
  }

  // The node of the same chain that an operand is, or -1.
  int link(int node, int k) const {
    const int source = nodes_[node].sources[k];
    return source >= 0 && nodes_[source].group == nodes_[node].group ? source : -1;
  }

  bool is_pending(int node) const {
    return node >= 0 && places_[node].tile < 0 && places_[node].spill < 0;
  }

  Source elements_of(int node, int k) {
    const int source = link(node, k);
    if (source < 0 || places_[source].spill < 0) return {read_elements(node, k)};
    return {places_[source].spill, Access::elements, Stage::kStays};
  }

  // Makes sure that an operand is in memory, which may use up the block.
  Source in_memory(int node, int k) {
    const int source = link(node, k);
    if (is_pending(source)) {
      evaluate(source);
      spill(source);
    }
    const Access access = access_to(node, k);
    if (access == Access::flags && source < 0) return {read_elements(node, k), access};
    return access == Access::numbers ? read_numbers(node, k, access) : elements_of(node, k);
  }

  void into_block(int node, int k) {
    const int source = link(node, k);
    if (is_pending(source)) return evaluate(source);
    if (source >= 0 && source == held_) return;
    const Access access = access_to(node, k);
    const Source operand =
        access == Access::spread_numbers ? read_numbers(node, k, access) : in_memory(node, k);
    add_stage(chain_.functions->load(operand.access), operand);
  }

  // Which operand of two should be the block. Of two that are not yet computed it is the later.
  int block_side(int node) const {
    const auto merit = [&](int k) {
      const int source = link(node, k);
      if (is_pending(source)) return 3 + source;
      if (access_to(node, k) == Access::spread_numbers) return 2;
      return source >= 0 && source == held_ ? 1 : 0;
    };
    return merit(1) > merit(0) ? 1 : 0;
  }

  // Whether an operand is a product of values in memory, which its reader can compute on the side.
  bool is_side_product(int node, int k) const {
    const int source = link(node, k);
    return is_pending(source) && source_of(source).is(ir::ScalarOp::multiply) &&
           !nodes_[source].stage && !is_pending(link(source, 0)) && !is_pending(link(source, 1));
  }

  // Spares the spill of one operand, where both need computing or one is the block already.
  bool evaluate_with_product(int node) {
    const auto op = source_of(node).as<ir::ScalarOp>();
    for (const int side : {0, 1}) {
      const int main = link(node, side);
      if (!is_side_product(node, 1 - side) || main < 0 || !(is_pending(main) || main == held_) ||
          !chain_.functions->binary_with_product(op, Access::elements, false)) {
        continue;
      }
      const int product = link(node, 1 - side);
      const int first = operand_of(product, 0).map.innermost().stride == 0 ? 1 : 0;
      const Source a = elements_of(product, first);
      const Source b = in_memory(product, 1 - first);
      into_block(node, side);
      const StageCode code = chain_.functions->binary_with_product(op, b.access, side == 1);
      add_stage(code, a);
      add_stage(code, b);
      return true;
    }
    return false;
  }

  // Leaves the node's value in the block.
  void evaluate(int node) {
    const ir::Instruction& source = source_of(node);
    const auto op = source.as<ir::ScalarOp>();
    if (const StageCode stage = nodes_[node].stage) {
      into_block(node, 0);
      add_stage(stage, {0}, op == ir::ScalarOp::convert ? Use::none : Use::costly);
    } else if (op == ir::ScalarOp::select) {
      const Source if_true = in_memory(node, 1);
      const Source if_false = in_memory(node, 2);
      into_block(node, 0);
      const StageCode code = chain_.functions->select(if_true.access, if_false.access);
      add_stage(code, if_true);
      add_stage(code, if_false);
    } else if (source.operands.size() == 1 || is_square(module_, nodes_[node].member)) {
      into_block(node, 0);
      add_stage(find_unary_stage(op, nodes_[node].chain_dtype.value()), {0},
                is_costly(source) ? Use::costly : Use::none);
    } else if (!evaluate_with_product(node)) {
      const int side = block_side(node);
      const Source other = in_memory(node, 1 - side);
      into_block(node, side);
      add_stage(chain_.functions->binary(op, other.access, side == 1), other);
    }
    held_ = node;
  }

  const ir::Module& module_;
  FusionProgram& program_;
  compiler::Step& step_;
  std::vector<FusionNode> nodes_;
  std::vector<Places> places_;
  std::vector<std::pair<View, int>> views_;  // With their values.
  fusion::Chain chain_{};
  int held_ = -1;  // The node whose value the block is.
};

}  // namespace

void translate_fusion(const ir::Module& module, const Fusion& fusion, FusionProgram& program,
                      compiler::Step& step) {
  Translator(module, fusion, program, step).translate();
}

}  // namespace rillet::cpu
