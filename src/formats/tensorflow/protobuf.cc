#include "formats/tensorflow/protobuf.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/text_format.h>

#include <algorithm>
#include <climits>

#include "rillet/limits.h"

namespace rillet::formats {
namespace {

namespace pb = google::protobuf;

constexpr int kReadSize = 1 << 16;

class FileStream : public pb::io::CopyingInputStream {
 public:
  explicit FileStream(InputFile& file) : file_(file) {
    // Editors on Windows put a byte order mark before text. No model's field has this tag.
    constexpr std::string_view kMark = "\xef\xbb\xbf";
    if (file.size() >= kMark.size() && file.read(0, kMark.size()) == kMark) offset_ = kMark.size();
  }

  int Read(void* buffer, int size) override {
    const uint64_t count = std::min<uint64_t>(size, file_.size() - offset_);
    file_.read(offset_, count, buffer);
    offset_ += count;
    return static_cast<int>(count);
  }

 private:
  InputFile& file_;
  uint64_t offset_ = 0;
};

/// The schemas leave out much that Rillet does not need, so unknown fields are passed over. But a
/// node and its values are known in full, and a misspelt field there would change the results.
bool is_misspelt_field(std::string_view warning) {
  const auto names = [warning](std::string_view prefix, std::initializer_list<const char*> words) {
    return std::any_of(words.begin(), words.end(), [&](const char* word) {
      return warning.find(fmt::format("{}{}\"", prefix, word)) != std::string_view::npos;
    });
  };
  return names("\"rillet.proto.", {"NodeDef", "NodeDef.Attr", "AttrValue", "AttrValue.List",
                                   "Tensor", "TensorShape", "TensorShape.Dim"}) &&
         !names("field named \"", {"experimental_debug_info", "experimental_type", "placeholder",
                                   "version_number", "resource_handle_val", "float8_val", "name"});
}

struct FirstError : pb::io::ErrorCollector {
  void AddError(int line, int column, const std::string& text) override {
    if (message.empty())
      message = fmt::format("line {}, column {}: {}", line + 1, column + 1, text);
  }
  void AddWarning(int line, int column, const std::string& text) override {
    if (is_misspelt_field(text)) AddError(line, column, text);
  }

  std::string message;
};

/// Text spells out an `Any` under the name of its type, which here is in another package.
struct AnyTypeFinder : pb::TextFormat::Finder {
  const pb::Descriptor* FindAnyType(const pb::Message& /*message*/, const std::string& /*prefix*/,
                                    const std::string& name) const override {
    return pb::DescriptorPool::generated_pool()->FindMessageTypeByName(
        "rillet.proto." + name.substr(name.rfind('.') + 1));
  }
};

std::optional<std::string> try_parse_text(pb::io::ZeroCopyInputStream& stream,
                                          pb::Message& message) {
  FirstError error;
  const AnyTypeFinder finder;
  pb::TextFormat::Parser parser;
  parser.RecordErrorsTo(&error);
  parser.SetFinder(&finder);
  parser.AllowUnknownField(true);
  parser.SetRecursionLimit(limits().max_nesting);
  if (parser.Parse(&stream, &message) && error.message.empty()) return std::nullopt;
  return error.message;
}

}  // namespace

bool is_text(InputFile& file) {
  // Every binary model has field tags in its first few bytes, and those are control characters.
  const std::string start = file.read(0, std::min<uint64_t>(file.size(), 4096));
  return std::none_of(start.begin(), start.end(), [](unsigned char c) {
    return c < ' ' && c != '\t' && c != '\n' && c != '\r';
  });
}

std::optional<std::string> try_parse(InputFile& file, pb::Message& message) {
  if (file.size() > INT_MAX) return "it is larger than 2 GiB, the most that protobuf allows";
  FileStream source(file);
  pb::io::CopyingInputStreamAdaptor stream(&source, kReadSize);
  if (is_text(file)) return try_parse_text(stream, message);
  pb::io::CodedInputStream coded(&stream);
  coded.SetRecursionLimit(limits().max_nesting);
  if (message.ParseFromCodedStream(&coded) && coded.ConsumedEntireMessage()) return std::nullopt;
  return "it does not parse as a binary protobuf message";
}

void parse(std::string_view bytes, std::string_view source, pb::Message& message) {
  require_intact(bytes.size() <= INT_MAX &&
                     message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())),
                 source, "it does not parse as a {}", message.GetDescriptor()->name());
}

std::string serialize(const pb::Message& message, bool as_text) {
  const size_t size = message.ByteSizeLong();
  require(size <= INT_MAX, "a {} holds at most 2 GiB, but this one needs {} bytes",
          message.GetDescriptor()->name(), size);
  if (!as_text) return message.SerializeAsString();
  std::string text;
  pb::TextFormat::PrintToString(message, &text);
  return text;
}

}  // namespace rillet::formats
