// Keeping a SavedModel's graph file for a save, at little cost in memory.
#pragma once

#include <string>
#include <vector>

#include "formats/file.h"
#include "formats/tensorflow/graph_def.h"

namespace rillet::formats {

/// The bytes of a graph file, compressed. The elements of its large constants are not among them:
/// those are shared with the graph that was imported from it.
class GraphFile {
 public:
  /// `graph` and `functions` come from the MetaGraph with this place in the file.
  GraphFile(InputFile file, int meta_graph, const Graph& graph, const FunctionFinder& functions);

  bool is_text() const { return is_text_; }
  std::string bytes() const;

 private:
  /// One of the two is set.
  struct Piece {
    std::string compressed = {};
    Tensor constant = {};
  };

  void add_compressed(InputFile& file, uint64_t begin, uint64_t end);

  bool is_text_;
  uint64_t size_;
  std::vector<Piece> pieces_;
};

}  // namespace rillet::formats
