#include "wire/streams.h"

#include <google/protobuf/io/gzip_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>

#include "core/status.h"

namespace rillet::serve {
namespace {

/// gRPC does not say which messages are compressed, but no request starts as gzip or zlib does: the
/// one byte is no valid tag, and the other that of field 15.
bool is_compressed(ByteStream& stream) {
  const void* data = nullptr;
  int size = 0;
  while (size == 0) {
    if (!stream.Next(&data, &size)) return false;
  }
  const char first = *static_cast<const char*>(data);
  stream.BackUp(size);
  return first == '\x1f' || first == '\x78';
}

}  // namespace

std::string inflated(ByteStream& compressed, int64_t max_bytes) {
  google::protobuf::io::GzipInputStream stream(&compressed);
  std::string text;
  const void* data = nullptr;
  for (int size = 0; stream.Next(&data, &size);) {
    text.append(static_cast<const char*>(data), size);
    require(std::ssize(text) <= max_bytes, "the body expands past its limit of {} bytes",
            max_bytes);
  }
  require(stream.ZlibErrorCode() >= 0, "the body is not valid gzip");
  return text;
}

std::string inflated(const std::string& compressed, int64_t max_bytes) {
  google::protobuf::io::ArrayInputStream stream(compressed.data(),
                                                static_cast<int>(compressed.size()));
  return inflated(stream, max_bytes);
}

void parse_into(google::protobuf::MessageLite& message, ByteStream& stream, int64_t max_bytes) {
  if (is_compressed(stream)) {
    require(message.ParseFromString(inflated(stream, max_bytes)),
            "the request is not a valid protocol buffer");
    return;
  }
  google::protobuf::io::LimitingInputStream limited(&stream, max_bytes + 1);
  const bool is_valid = message.ParseFromZeroCopyStream(&limited);
  require(limited.ByteCount() <= max_bytes, "this method takes at most {} bytes", max_bytes);
  require(is_valid, "the request is not a valid protocol buffer");
}

}  // namespace rillet::serve
