// Recurrent layers, and the wrappers for sequences.
#include "models/keras/layers.h"
#include "models/keras/weight_store.h"
#include "rillet/array.h"
#include "rillet/fills.h"
#include "rillet/graph.h"
#include "rillet/indexing.h"
#include "rillet/reductions.h"
#include "train/layer_parts.h"

namespace rillet::keras {
namespace {

using Tensors = std::vector<Tensor>;

/// Asks a layer inside a `Bidirectional` for its sequence in the input's order.
constexpr const char* kInInputOrder = " in input order";

bool is_lstm(const Part& cell) { return cell.kind().find("LSTM") != std::string::npos; }

Recurrent recurrent_for(Part& cell, bool reverse, bool return_sequences) {
  RecurrentOptions options = {.return_sequences = return_sequences,
                              .reverse = reverse,
                              .use_bias = cell["use_bias"].flag(true),
                              .activation = cell.activation(),
                              .dropout = cell["dropout"].number(0),
                              .recurrent_dropout = cell["recurrent_dropout"].number(0),
                              .reset_after = cell["reset_after"].flag()};
  if (cell.kind().starts_with("SimpleRNN")) return SimpleRNN(cell["units"].integer(), options);
  options.gate_activation = cell.activation("recurrent_activation");
  if (cell.kind().starts_with("GRU")) return GRU(cell["units"].integer(), options);
  if (cell.kind().starts_with("LSTM")) return LSTM(cell["units"].integer(), options);
  return ConvLSTM(cell["filters"].integer(),
                  per_axis(cell["kernel_size"]).expand(cell.spatial_rank()),
                  {.strides = per_axis(cell["strides"]),
                   .padding = padding_of(cell["padding"]),
                   .dilations = per_axis(cell["dilation_rate"])},
                  options);
}

/// Runs the cell of `part`, or the one that it is, over a whole sequence. Its keywords come from
/// the layer around it. Gives the output in the input's order, and then the state.
Rule sweeping(Part& part) {
  return [&part, made = std::make_shared<std::optional<Recurrent>>()](const Call& call) {
    if (!*made) {
      *made = recurrent_for(part, call.keyword("reverse").literal.flag(),
                            call.keyword("return_sequences").literal.flag());
    }
    Tensors state = tensors_of(call.argument(1, "").leaves());
    RecurrentResult result = (*made)->run(call.input().tensor, state, call.options());
    result.state.insert(result.state.begin(), result.output);
    return values_of(result.state);
  };
}

Value flag_value(bool flag) { return {.literal = Config::parse(flag ? "true" : "false", "")}; }

/// Cells that feed each other at each step do the same as layers that do so for whole sequences.
Rule stacked_cells(Part& part) {
  return [cells = part.add_children(part["cells"].items(), "cells")](const Call& call) {
    const Values given = call.argument(1, "").leaves();
    Values results = {call.input()};
    for (Part* cell : cells) {
      Call inner = call;
      inner.args = {{results[0].tensor, call.input().mask}, {}};
      for (size_t i = 0; !given.empty() && i < (is_lstm(*cell) ? 2U : 1U); ++i)
        inner.args[1].items.push_back(given.at(results.size() - 1 + i));
      if (cell != cells.back()) inner.kwargs["return_sequences"] = flag_value(true);
      const Values own = (*cell)(inner);
      results[0] = own[0];
      results.insert(results.end(), own.begin() + 1, own.end());
    }
    return results;
  };
}

/// A cell that a model calls by itself makes one step.
Rule cell_layer(Part& part) {
  const Rule sweep = part.kind() == "StackedRNNCells" ? stacked_cells(part) : sweeping(part);
  return [sweep](Call call) {
    if (call.kwargs.contains("reverse")) return sweep(call);
    call.args = {{expand_dims(call.input().tensor, 1)}, call.argument(1, "states")};
    call.kwargs = {{"reverse", flag_value(false)}};
    return sweep(call);
  };
}

class RecurrentLayer {
 public:
  explicit RecurrentLayer(Part& part) : part_(part) {
    if (part.kind() == "RNN") {
      sweep_ = [&cell = part.add_child(part["cell"], "cell")](const Call& call) {
        return cell(call);
      };
    } else {
      sweep_ = sweeping(part);
    }
  }

  Values operator()(const Call& call) const {
    const bool is_time_major = part_["time_major"].flag();
    Value in = call.input();
    in.tensor = as_dtype(in.tensor, part_.compute_dtype());
    if (is_time_major)
      in = {swap_axes(in.tensor, 0, 1), in.mask.defined() ? swap_axes(in.mask, 0, 1) : in.mask};
    const Tensors first = first_state(call);
    // Keras 3 finds a mask by itself only for a call with one tensor.
    if (part_.is_keras3() && !first.empty() && call.keyword("mask").is_none()) in.mask = {};
    Tensors results = sweep(in, first, call.training);
    if (part_["stateful"].flag()) results = sweep_from_kept(in, results, first, call.training);

    const bool is_sequence = part_["return_sequences"].flag();
    Tensor& y = results[0];
    if (in.mask.defined()) y = without_hidden(y, in.mask, !first.empty() || !kept_->empty());
    if (is_sequence && goes_backwards() && !call.kwargs.contains(kInInputOrder)) y = reverse(y, 1);
    if (is_sequence && is_time_major) y = swap_axes(y, 0, 1);
    if (!part_["return_state"].flag()) results.resize(1);
    Values values = values_of(results);
    // That one release ends a mask here, and its models were trained so.
    const bool passes_mask = part_.import().store.file().version != "3.16.0";
    if (is_sequence && passes_mask) values[0].mask = call.input().mask;
    return values;
  }

 private:
  bool goes_backwards() const { return part_["go_backwards"].flag(); }

  static Tensors first_state(const Call& call) {
    const Values all = call.inputs();
    return tensors_of(all.size() > 1 ? Values(all.begin() + 1, all.end())
                                     : call.argument(1, "initial_state").leaves());
  }

  /// Moves the channels of a step, or of each step of a sequence.
  Tensor with_channels(const Tensor& x, bool last, bool is_sequence) const {
    if (!part_.channels_first()) return x;
    const Tensor steps = is_sequence ? join_leading_axes(x) : x;
    const Tensor moved = last ? to_channels_last(steps) : to_channels_first(steps);
    return is_sequence ? split_leading_axis(moved, x) : moved;
  }

  Tensors sweep(const Value& in, const Tensors& first, bool training) const {
    const bool is_sequence = part_["return_sequences"].flag();
    Value state;
    for (const Tensor& one : first)
      state.items.push_back({with_channels(as_dtype(one, in.tensor.dtype()), true, false)});
    Tensors results = tensors_of(sweep_(
        {{{with_channels(in.tensor, true, true), in.mask}, state},
         {{"reverse", flag_value(goes_backwards())}, {"return_sequences", flag_value(is_sequence)}},
         training}));
    for (size_t i = 0; i < results.size(); ++i)
      results[i] = with_channels(results[i], false, i == 0 && is_sequence);
    for (Weight& weight : part_.weights()) weight.holder = "cell";
    return results;
  }

  /// Each call goes on where the last one stopped. `fresh` only shows the shapes.
  Tensors sweep_from_kept(const Value& in, const Tensors& fresh, Tensors first,
                          bool training) const {
    for (size_t i = kept_->size() + 1; i < fresh.size(); ++i) {
      const Shape& shape = fresh[i].shape();
      require(shape.is_fully_known(), "it is stateful, so its batch size must be known, got {}",
              shape);
      const EagerScope eager;
      kept_->emplace_back(zeros(shape, fresh[i].dtype()),
                          VariableOptions{part_.variable_name("state"), false});
    }
    if (first.empty()) first.assign(kept_->begin(), kept_->end());
    Tensors results = sweep(in, first, training);
    for (size_t i = 0; i < kept_->size(); ++i) (*kept_)[i].assign(results[i + 1]);
    return results;
  }

  /// A hidden step repeats the output before it, of which there is none at first, or gives zeros.
  Tensor without_hidden(const Tensor& y, const Tensor& mask, bool has_state) const {
    const bool gives_zeros = part_["zero_output_for_mask"].flag();
    if (!gives_zeros && !has_state) return y;
    Tensor shown =
        gives_zeros ? mask : cumsum(cast(mask, DType::int32), 1, {.reverse = goes_backwards()}) > 0;
    if (!part_["return_sequences"].flag()) shown = shown[{Slice{}, goes_backwards() ? 0 : -1}];
    while (shown.rank() < y.rank()) shown = expand_dims(shown, -1);
    return where(shown, y, 0);
  }

  Part& part_;
  Rule sweep_;
  std::shared_ptr<std::vector<Variable>> kept_ = std::make_shared<std::vector<Variable>>();
};

/// A copy of a layer's entry with some of its config replaced.
Config with_settings(const Config& entry, std::map<std::string, std::string> settings) {
  std::vector<std::string> fields;
  for (const std::string& key : entry["config"].keys())
    settings.try_emplace(key, entry["config"][key].json());
  for (const auto& [key, value] : settings) fields.push_back(fmt::format(R"("{}":{})", key, value));
  return Config::parse(
      fmt::format(R"({{"class_name":{},"module":{},"config":{{{}}}}})", entry["class_name"].json(),
                  entry["module"].json(), join(fields)),
      "the layer inside it");
}

Values merge_directions(const std::string& mode, const Tensor& a, const Tensor& b) {
  if (mode.empty()) return {{a}, {b}};
  if (mode == "concat") return {{concat({a, b}, -1)}};
  if (mode == "mul") return {{a * b}};
  require(mode == "sum" || mode == "ave", "there is no merge mode '{}'", mode);
  return {{mode == "sum" ? a + b : (a + b) / 2}};
}

Rule bidirectional(Part& part) {
  const Config first = part["layer"];
  const bool is_sequence = first["config"]["return_sequences"].flag();
  const bool first_goes_back = first["config"]["go_backwards"].flag();
  const std::string zeros = is_sequence ? "true" : "false";
  Part& forward = part.add_child(
      with_settings(first, {{"name", R"("forward")"}, {"zero_output_for_mask", zeros}}),
      "forward_layer");
  Part& backward = part.add_child(
      with_settings(part["backward_layer"].is_none() ? first : part["backward_layer"],
                    {{"name", R"("backward")"},
                     {"zero_output_for_mask", zeros},
                     {"go_backwards", first_goes_back ? "false" : "true"}}),
      "backward_layer");
  return [=, &part, &forward, &backward](const Call& call) {
    Values state = call.inputs();
    state.erase(state.begin());
    if (state.empty()) state = call.argument(1, "initial_state").leaves();
    const auto middle = state.begin() + std::ssize(state) / 2;
    const auto run = [&](Part& layer, const Values& own) {
      Values results = layer({{call.input(), {.items = own}},
                              {{kInInputOrder, {}}, {"mask", call.keyword("mask")}},
                              call.training});
      if (is_sequence && first_goes_back)
        results[0].tensor = reverse(results[0].tensor, forward["time_major"].flag() ? 0 : 1);
      return results;
    };
    const Values a = run(forward, {state.begin(), middle});
    const Values b = run(backward, {middle, state.end()});
    Values results = merge_directions(part["merge_mode"].text(""), a[0].tensor, b[0].tensor);
    for (Value& result : results) result.mask = a[0].mask;
    results.insert(results.end(), a.begin() + 1, a.end());
    results.insert(results.end(), b.begin() + 1, b.end());
    return results;
  };
}

Rule time_distributed(Part& part) {
  part.disable_autocast();
  return [&part, &layer = part.add_child(part["layer"], "layer")](const Call& call) {
    const Value in = call.input();
    Values steps;
    for (const auto& [x, mask, items, literal] : call.inputs())
      steps.push_back({join_leading_axes(x),
                       mask.defined() && mask.rank() > 2 ? join_leading_axes(mask) : Tensor()});
    Values results = layer({.args = {steps.size() == 1 ? steps[0] : Value{.items = steps}},
                            .training = call.training});
    for (Value& result : results) {
      const Tensor inner = result.mask;
      result = {split_leading_axis(result.tensor, in.tensor)};
      if (part.is_keras3()) continue;
      if (inner.defined()) result.mask = split_leading_axis(inner, in.tensor);
      if (inner.defined() || !in.mask.defined()) continue;
      result.mask = in.mask;
      while (result.mask.rank() > 2) result.mask = any(result.mask, -1);
    }
    return results;
  };
}

}  // namespace

LayerTable recurrent_layers() {
  LayerTable table = {{"Bidirectional", bidirectional}, {"TimeDistributed", time_distributed}};
  for (const char* kind : {"RNN", "SimpleRNN", "GRU", "LSTM", "ConvLSTM"})
    table[kind] = [](Part& part) -> Rule { return RecurrentLayer(part); };
  for (const char* kind : {"SimpleRNNCell", "GRUCell", "LSTMCell", "StackedRNNCells"})
    table[kind] = cell_layer;
  return table;
}

}  // namespace rillet::keras
