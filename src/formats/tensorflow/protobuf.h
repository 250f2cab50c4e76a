// Parsing and serialising protobuf messages without letting the library print anything.
#pragma once

#include <google/protobuf/message.h>

#include <optional>
#include <string>
#include <string_view>

#include "formats/file.h"

namespace rillet::formats {

/// Whether the file looks like text rather than like a binary message.
bool is_text(InputFile& file);

/// Parses a binary or text file a piece at a time. Returns why it is no such message, if it is not.
std::optional<std::string> try_parse(InputFile& file, google::protobuf::Message& message);

/// Parses a binary message, or throws `data_loss` naming `source`.
void parse(std::string_view bytes, std::string_view source, google::protobuf::Message& message);

/// The binary or the text form. Throws if the message is too large to be read again.
std::string serialize(const google::protobuf::Message& message, bool as_text = false);

}  // namespace rillet::formats
