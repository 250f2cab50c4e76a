#include "formats/tensorflow/graph_file.h"

#include <snappy.h>

#include <algorithm>
#include <initializer_list>

#include "core/evictable.h"
#include "formats/tensorflow/proto/saved_model.pb.h"
#include "formats/tensorflow/protobuf.h"
#include "graph/handles.h"
#include "graph/subgraph.h"

namespace rillet::formats {
namespace {

struct ByteRange {
  uint64_t begin = 0;
  uint64_t end = 0;

  uint64_t size() const { return end - begin; }
};

/// Finds fields in a file that is known to parse, without reading what they hold. Protobuf's own
/// parser does not tell where anything was.
class FieldFinder {
 public:
  explicit FieldFinder(InputFile& file) : file_(file) {}

  /// The contents of a message's fields with this number, which are messages or strings.
  std::vector<ByteRange> fields(ByteRange message, int number) {
    enum WireType : uint8_t { kVarint = 0, kFixed64 = 1, kLength = 2, kFixed32 = 5 };
    std::vector<ByteRange> found;
    for (uint64_t at = message.begin; at < message.end;) {
      const uint64_t tag = varint(at);
      const uint64_t type = tag & 7U;
      const uint64_t value = type == kVarint || type == kLength ? varint(at) : 0;
      const uint64_t size = type == kLength    ? value
                            : type == kFixed64 ? 8
                            : type == kFixed32 ? 4
                                               : 0;
      if (at > message.end || size > message.end - at) break;
      if (type == kLength && std::cmp_equal(tag >> 3U, number)) found.push_back({at, at + size});
      at += size;
    }
    return found;
  }

  /// What a path of field numbers leads to. Empty unless each step finds just one field.
  ByteRange only(ByteRange message, std::initializer_list<int> numbers) {
    for (const int number : numbers) {
      const std::vector<ByteRange> found = fields(message, number);
      message = found.size() == 1 ? found[0] : ByteRange();
    }
    return message;
  }

  std::string text(ByteRange message, std::initializer_list<int> numbers) {
    const ByteRange range = only(message, numbers);
    return file_.read(range.begin, range.size());
  }

 private:
  uint64_t varint(uint64_t& at) {
    uint64_t number = 0;
    for (unsigned shift = 0; shift < 64 && at < file_.size(); shift += 7) {
      const uint64_t byte = byte_at(at++);
      number |= (byte & 0x7fU) << shift;
      if (byte < 0x80) break;
    }
    return number;
  }

  uint8_t byte_at(uint64_t at) {
    constexpr uint64_t kWindow = 8192;
    if (at < window_start_ || at - window_start_ >= window_.size()) {
      window_start_ = at;
      window_ = file_.read(at, std::min(kWindow, file_.size() - at));
    }
    return window_[at - window_start_];
  }

  InputFile& file_;
  std::string window_;
  uint64_t window_start_ = 0;
};

struct PlacedConstant {
  ByteRange range;
  Tensor value;
};

class LargeConstantFinder {
 public:
  explicit LargeConstantFinder(InputFile& file) : finder_(file), whole_{0, file.size()} {}

  /// In the file's order.
  std::vector<PlacedConstant> find(int meta_graph, const Graph& graph,
                                   const FunctionFinder& functions) {
    using proto::GraphDef;
    const auto metas = finder_.fields(whole_, proto::SavedModel::kMetaGraphsFieldNumber);
    if (meta_graph >= std::ssize(metas)) return {};
    const ByteRange definition =
        finder_.only(metas[meta_graph], {proto::MetaGraphDef::kGraphDefFieldNumber});
    for (const ByteRange node : large(definition, GraphDef::kNodeFieldNumber)) {
      search_node(node, graph.impl());
    }
    const ByteRange library = finder_.only(definition, {GraphDef::kLibraryFieldNumber});
    for (const ByteRange function : large(library, proto::FunctionLibrary::kFunctionFieldNumber)) {
      search_function(function, functions);
    }
    std::sort(found_.begin(), found_.end(),
              [](const auto& a, const auto& b) { return a.range.begin < b.range.begin; });
    return std::move(found_);
  }

 private:
  std::vector<ByteRange> large(ByteRange message, int number) {
    std::vector<ByteRange> fields = finder_.fields(message, number);
    std::erase_if(fields, [](ByteRange field) { return field.size() < kSmallestEvictable; });
    return fields;
  }

  void search_function(ByteRange definition, const FunctionFinder& functions) {
    using proto::FunctionDef;
    const FunctionRef function =
        functions(finder_.text(definition, {FunctionDef::kSignatureFieldNumber,
                                            FunctionDef::Signature::kNameFieldNumber}));
    try {
      for (const ByteRange node : large(definition, FunctionDef::kNodeDefFieldNumber)) {
        search_node(node, *function->body().graph);
      }
    } catch (const Error&) {
      return;  // A function that cannot be imported harms only runs that need it. Its bytes stay.
    }
  }

  void search_node(ByteRange definition, const Graph::Impl& graph) {
    using proto::NodeDef;
    const Node* node = graph.find(finder_.text(definition, {NodeDef::kNameFieldNumber}));
    if (node == nullptr) return;
    for (const ByteRange entry : large(definition, NodeDef::kAttrFieldNumber)) {
      const Attr* attr = node->attrs.find(finder_.text(entry, {NodeDef::Attr::kKeyFieldNumber}));
      if (attr == nullptr || attr->kind() != Attr::Kind::tensor) continue;
      const ByteRange content = finder_.only(
          entry, {NodeDef::Attr::kValueFieldNumber, proto::AttrValue::kTensorFieldNumber,
                  proto::Tensor::kTensorContentFieldNumber});
      const Array& value = to_array(attr->as_tensor());
      if (!holds_objects(value.dtype()) && value.size() > 0 && value.bytes() == content.size()) {
        found_.push_back({content, attr->as_tensor()});
      }
    }
  }

  FieldFinder finder_;
  ByteRange whole_;
  std::vector<PlacedConstant> found_;
};

}  // namespace

GraphFile::GraphFile(InputFile file, int meta_graph, const Graph& graph,
                     const FunctionFinder& functions)
    : is_text_(formats::is_text(file)), size_(file.size()) {
  uint64_t done = 0;
  if (!is_text_) {
    for (const auto& [range, value] :
         LargeConstantFinder(file).find(meta_graph, graph, functions)) {
      add_compressed(file, done, range.begin);
      pieces_.push_back({.constant = value});
      done = range.end;
    }
  }
  add_compressed(file, done, size_);
}

void GraphFile::add_compressed(InputFile& file, uint64_t begin, uint64_t end) {
  constexpr uint64_t kLargestPiece = 64 << 10;  // Snappy looks no further back.
  for (; begin < end; begin += kLargestPiece) {
    const std::string plain = file.read(begin, std::min(kLargestPiece, end - begin));
    std::string& compressed = pieces_.emplace_back().compressed;
    snappy::Compress(plain.data(), plain.size(), &compressed);
    compressed.shrink_to_fit();
  }
}

std::string GraphFile::bytes() const {
  std::string bytes;
  bytes.reserve(size_);
  std::string plain;
  for (const Piece& piece : pieces_) {
    if (piece.constant.defined()) {
      const Array elements = to_array(piece.constant).borrow();  // An evicted weight stays so.
      bytes.append(static_cast<const char*>(elements.raw()), elements.bytes());
    } else {
      snappy::Uncompress(piece.compressed.data(), piece.compressed.size(), &plain);
      bytes += plain;
    }
  }
  return bytes;
}

}  // namespace rillet::formats
