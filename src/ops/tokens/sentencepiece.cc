// The ops of SentencePiece models.
#include "formats/text/sentencepiece.h"

#include <algorithm>

#include "ops/sparse/row_splits.h"
#include "ops/tokens/tokens.h"

namespace rillet::ops {
namespace {

using formats::PieceModel;

struct HeldModel : HostObject {
  static constexpr const char* kDescription = "a SentencePiece model";

  explicit HeldModel(std::string_view bytes) : model(formats::read_sentencepiece(bytes)) {}

  std::unique_ptr<const PieceModel> model;
};

const PieceModel& model_of(const Execution& op) { return *op.input(0).object<HeldModel>()->model; }

// What three inputs in a row ask for.
struct Framing {
  Framing(const Execution& op, int first)
      : marks_start(op.input(first).item<bool>()),
        marks_end(op.input(first + 1).item<bool>()),
        reverses(op.input(first + 2).item<bool>()) {}

  void apply(const PieceModel& model, formats::Pieces& pieces) const {
    if (marks_start) pieces.insert(pieces.begin(), model.start_mark());
    if (marks_end) pieces.push_back(model.end_mark());
    if (reverses) std::ranges::reverse(pieces);
  }

  bool marks_start;
  bool marks_end;
  bool reverses;
};

// An input that is one number for all strings, or one for each.
template <class T>
T setting_for(const Execution& op, int input, int64_t row) {
  const std::span all = op.input(input).data<T>();
  require(op.shape(input).rank() == 0 || op.input(input).size() == op.input(1).size(),
          "{} must be a scalar, or hold a number for each string, got {}", op.input_name(input),
          op.type(input));
  return all[op.shape(input).rank() == 0 ? 0 : row];
}

void run_tokenize(Execution& op) {
  const PieceModel& model = model_of(op);
  const Framing framing(op, 4);
  const bool gives_best = op.attr("return_nbest").as_bool();
  const std::span texts = op.input(1).data<std::string>();
  std::vector<std::vector<formats::Pieces>> encodings(texts.size());
  parallel_for(std::ssize(texts), ItemCost(10'000), [&](int64_t i) {
    const auto choices = setting_for<int32_t>(op, 2, i);
    require(!gives_best || choices >= 1, "nbest_size must be positive, got {}", choices);
    encodings[i] = gives_best ? model.best_encodings(texts[i], choices)
                              : std::vector<formats::Pieces>{
                                    model.encode(texts[i], choices, setting_for<float>(op, 3, i))};
  });
  Tokens tokens;
  for (size_t i = 0; i < texts.size(); ++i) {
    for (formats::Pieces& pieces : encodings[i]) {
      framing.apply(model, pieces);
      for (formats::Piece& piece : pieces)
        tokens.add(std::move(piece.text), piece.start, piece.end, piece.id);
      tokens.end_row();
    }
  }
  op.set_output(0, op.output_type().dtype == DType::string
                       ? to_string_vector(std::move(tokens.texts))
                       : Array::from_ints(DType::int32, tokens.ids));
  set_int_output(op, 1, tokens.splits);
  if (op.num_outputs() == 2) return;
  set_int_output(op, 2, tokens.starts);
  set_int_output(op, 3, tokens.ends);
}

// The marks of a sentence's ends spell nothing.
void run_detokenize(Execution& op) {
  const PieceModel& model = model_of(op);
  const Array& values = op.input(1);
  const Ints splits = checked_splits(op.input(2), values.size());
  std::vector<std::string> texts;
  for (size_t row = 0; row + 1 < splits.size(); ++row) {
    std::vector<std::string> pieces;
    for (int64_t i = splits[row]; i < splits[row + 1]; ++i) {
      pieces.push_back(values.dtype() == DType::string ? values.data<std::string>()[i]
                                                       : model.text_of(values.data<int32_t>()[i]));
    }
    if (Framing(op, 3).reverses) std::ranges::reverse(pieces);
    texts.push_back(model.decode(pieces));
  }
  op.set_output(0, to_string_vector(std::move(texts)));
}

template <class From, class To>
HostKernel translating(To (*translate)(const PieceModel&, const From&)) {
  return [translate](Execution& op) {
    std::ranges::transform(op.input(1).data<From>(),
                           op.allocate_output(0, op.shape(1)).mutable_data<To>().begin(),
                           std::bind_front(translate, std::cref(model_of(op))));
  };
}

void register_sentencepiece(OpRegistry& ops) {
  ops.add({.name = "SentencepieceOp",
           .doc = "A SentencePiece model.",
           .signature = "-> handle: resource",
           .attrs = {{"model", ""},
                     {"container", ""},
                     {"shared_name", ""},
                     {"use_node_name_sharing", false}},
           .shape = scalar_shape,
           .resource = [](const Node& node) {
             return std::make_shared<HeldModel>(node.attr("model").as_string());
           }});
  const std::string framing = "add_bos: bool, add_eos: bool, reverse: bool";
  for (const bool has_offsets : {false, true}) {
    ops.add(
        {.name = has_offsets ? "SentencepieceTokenizeWithOffsetsOp" : "SentencepieceTokenizeOp",
         .doc =
             has_offsets ? "The same, with each piece's place." : "Text as pieces or as their ids.",
         .signature = fmt::format(
             "sp_handle: resource, input: string, nbest_size: int32, alpha: float32, {} -> "
             "output_values: out_type, "
             "output_splits: Tsplits{} where out_type: int32|string, Tsplits: index",
             framing,
             has_offsets ? ", output_offset_starts: int64, output_offset_limits: int64" : ""),
         .attrs = {{"out_type", DType::int32}, {"Tsplits", DType::int64}, {"return_nbest", false}},
         .shape = vector_outputs,
         .run = run_tokenize,
         .stateful = true,  // It may sample.
         .only_reads = true});
  }
  ops.add({.name = "SentencepieceDetokenizeOp",
           .doc = "The text that rows of pieces or ids spell.",
           .signature = "sp_handle: resource, input_values: T, input_splits: Tsplits, " + framing +
                        " -> output: string where T: int32|string, Tsplits: index",
           .shape = vector_outputs,
           .run = run_detokenize});
  ops.add({.name = "SentencepieceVocabSizeOp",
           .doc = "The number of a model's pieces.",
           .signature = "sp_handle: resource -> vocab_size: int32",
           .shape = scalar_shape,
           .run = [](Execution& op) { op.set_output(0, Array::scalar(model_of(op).size())); }});
  const auto like_second = [](Inference& op) { op.set_shape(0, op.shape(1)); };
  ops.add({.name = "SentencepieceIdToStringOp",
           .doc = "The piece with each id.",
           .signature = "sp_handle: resource, input: int32 -> values: string",
           .shape = like_second,
           .run = translating(
               +[](const PieceModel& model, const int32_t& id) { return model.text_of(id); })});
  ops.add({.name = "SentencepieceStringToIdOp",
           .doc = "The id of each piece.",
           .signature = "sp_handle: resource, input: string -> values: int32",
           .shape = like_second,
           .run = translating(+[](const PieceModel& model, const std::string& text) {
             return model.id_of(text);
           })});
}

}  // namespace

extern const OpFamily kSentencepieceFamily = {"TensorFlow Text", register_sentencepiece};

}  // namespace rillet::ops
