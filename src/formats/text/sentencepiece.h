#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace rillet::formats {

struct Piece {
  std::string text;
  int32_t id;
  /// The bytes of the input that it stands for.
  int64_t start;
  int64_t end;
};
using Pieces = std::vector<Piece>;

/// A SentencePiece model. Many threads may use it.
class PieceModel {
 public:
  virtual ~PieceModel() = default;

  virtual int32_t size() const = 0;
  /// Throws for an id that it lacks.
  virtual std::string text_of(int32_t id) const = 0;
  virtual int32_t id_of(std::string_view text) const = 0;
  /// The pieces that mark the start and the end of a sentence.
  virtual Piece start_mark() const = 0;
  virtual Piece end_mark() const = 0;

  /// The best division, or with `choices` other than 0 and 1 a random one of that many.
  virtual Pieces encode(std::string_view text, int choices, float smoothing) const = 0;
  virtual std::vector<Pieces> best_encodings(std::string_view text, int count) const = 0;
  virtual std::string decode(const std::vector<std::string>& pieces) const = 0;
};

/// From a serialised `ModelProto`.
std::unique_ptr<const PieceModel> read_sentencepiece(std::string_view bytes);

}  // namespace rillet::formats
