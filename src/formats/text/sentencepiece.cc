#include "formats/text/sentencepiece.h"

#include <sentencepiece.pb.h>
#include <sentencepiece_model.pb.h>
#include <sentencepiece_processor.h>

#include <cstring>

#include "core/check.h"
#include "formats/bytes.h"
#include "formats/text/double_array.h"

namespace sentencepiece::logging {
void SetMinLogLevel(int level);  // NOLINT(readability-identifier-naming): in a private header.
}

namespace rillet::formats {
namespace {

void check(const sentencepiece::util::Status& status) {
  require(status.ok(), "SentencePiece: {}", status.ok() ? "" : status.message());
}

// The library walks this trie unchecked. It is followed by the replacements, which end in zeros.
void check_character_map(std::string_view map) {
  if (map.empty()) return;
  ByteReader reader(map, "the SentencePiece model's normaliser");
  const std::string_view trie = reader.take(reader.fixed<uint32_t>());
  require(!trie.empty() && reader.rest().ends_with('\0'),
          "the SentencePiece model's normaliser is damaged");
  std::vector<uint32_t> units(trie.size() / sizeof(uint32_t));
  std::memcpy(units.data(), trie.data(), units.size() * sizeof(uint32_t));
  DoubleArray(units).check(reader.rest().size());
}

Pieces pieces_of(const sentencepiece::SentencePieceText& encoded) {
  Pieces pieces;
  pieces.reserve(encoded.pieces_size());
  for (const auto& piece : encoded.pieces())
    pieces.push_back({piece.piece(), static_cast<int32_t>(piece.id()), piece.begin(), piece.end()});
  return pieces;
}

class LibraryModel final : public PieceModel {
 public:
  explicit LibraryModel(std::string_view bytes) {
    auto model = std::make_unique<sentencepiece::ModelProto>();
    require(bytes.size() < INT32_MAX &&
                model->ParseFromArray(bytes.data(), static_cast<int>(bytes.size())),
            "the SentencePiece model is damaged");
    check_character_map(model->normalizer_spec().precompiled_charsmap());
    check_character_map(model->denormalizer_spec().precompiled_charsmap());
    for (const auto& piece : model->pieces())  // They would break the trie that it builds.
      require(piece.piece().find('\0') == std::string::npos,
              "a piece of the model holds a zero byte");
    check(processor_.Load(std::move(model)));
  }

  int32_t size() const override { return processor_.GetPieceSize(); }
  std::string text_of(int32_t id) const override {
    require(id >= 0 && id < size(), "the id {} is not in [0, {})", id, size());
    return processor_.IdToPiece(id);
  }
  int32_t id_of(std::string_view text) const override { return processor_.PieceToId(text); }
  Piece start_mark() const override { return mark(processor_.bos_id(), "start"); }
  Piece end_mark() const override { return mark(processor_.eos_id(), "end"); }

  Pieces encode(std::string_view text, int choices, float smoothing) const override {
    sentencepiece::SentencePieceText encoded;
    check(choices == 0 || choices == 1
              ? processor_.Encode(text, &encoded)
              : processor_.SampleEncode(text, choices, smoothing, &encoded));
    return pieces_of(encoded);
  }

  std::vector<Pieces> best_encodings(std::string_view text, int count) const override {
    sentencepiece::NBestSentencePieceText encoded;
    check(processor_.NBestEncode(text, count, &encoded));
    std::vector<Pieces> all;
    for (const auto& one : encoded.nbests()) all.push_back(pieces_of(one));
    return all;
  }

  std::string decode(const std::vector<std::string>& pieces) const override {
    std::string text;
    check(processor_.Decode(pieces, &text));
    return text;
  }

 private:
  Piece mark(int32_t id, const char* side) const {
    require(id >= 0, "the model has no piece for a sentence's {}", side);
    return {text_of(id), id, 0, 0};
  }

  sentencepiece::SentencePieceProcessor processor_;
};

}  // namespace

std::unique_ptr<const PieceModel> read_sentencepiece(std::string_view bytes) {
  constexpr int kSilent = 100;
  [[maybe_unused]] static const bool is_silent =
      (sentencepiece::logging::SetMinLogLevel(kSilent), true);
  return std::make_unique<const LibraryModel>(bytes);
}

}  // namespace rillet::formats
