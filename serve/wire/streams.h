// Reading what may be compressed, without letting it expand past a limit.
#pragma once

#include <google/protobuf/io/zero_copy_stream.h>
#include <google/protobuf/message_lite.h>

#include <string>

namespace rillet::serve {

using ByteStream = google::protobuf::io::ZeroCopyInputStream;

/// From gzip's or zlib's format.
std::string inflated(ByteStream& compressed, int64_t max_bytes);
std::string inflated(const std::string& compressed, int64_t max_bytes);

/// Parses a request of gRPC, as it is or compressed.
void parse_into(google::protobuf::MessageLite& message, ByteStream& stream, int64_t max_bytes);

}  // namespace rillet::serve
