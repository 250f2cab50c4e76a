#include "formats/data/npy.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "formats/bytes.h"
#include "formats/file_kinds.h"
#include "formats/tensorflow/tensor_proto.h"
#include "graph/handles.h"
#include "rillet/numpy.h"

namespace rillet {
namespace formats {
namespace {

constexpr std::string_view kNpyMagic = "\x93NUMPY";

/// NumPy names a number's type by one of these letters and its size in bytes.
constexpr std::array<std::pair<DType, char>, 15> kKindLetters = {{
    // clang-format off
    {DType::boolean, 'b'}, {DType::bfloat16, 'V'},
    {DType::int8, 'i'}, {DType::int16, 'i'}, {DType::int32, 'i'}, {DType::int64, 'i'},
    {DType::uint8, 'u'}, {DType::uint16, 'u'}, {DType::uint32, 'u'}, {DType::uint64, 'u'},
    {DType::float16, 'f'}, {DType::float32, 'f'}, {DType::float64, 'f'},
    {DType::complex64, 'c'}, {DType::complex128, 'c'},
    // clang-format on
}};

struct Header {
  Type type;
  char kind = 0;
  int64_t item_size = 0;
  bool big_endian = false;
  bool fortran_order = false;
};

/// What follows `'key':` in the header, which is a Python dictionary.
std::string_view field(std::string_view text, std::string_view key, const std::string& file) {
  const size_t start = text.find_first_not_of(' ', text.find(':', text.find(key)) + 1);
  require_intact(text.find(':', text.find(key)) != std::string_view::npos && start < text.size(),
                 file, "its header has no '{}'", key);
  return text.substr(start);
}

Shape parse_shape(std::string_view text, const std::string& file) {
  const size_t close = text.find(')');
  require_intact(text.front() == '(' && close != std::string_view::npos, file, "it has no shape");
  Shape shape;
  // Python 2 wrote an L after a long integer.
  for (size_t at = 1; (at = text.find_first_not_of(" ,L", at)) < close;) {
    int64_t size = -1;
    at = std::from_chars(text.data() + at, text.data() + close, size).ptr - text.data();
    require_intact(size >= 0, file, "its shape is {}", text.substr(0, close + 1));
    shape.push_back(size);
  }
  return shape;
}

/// Parses a type such as "'<f4'".
void parse_descr(std::string_view text, const std::string& file, Header& header) {
  require(text.front() != '[', "{} holds records, which no tensor can: save each field", file);
  const std::string_view descr = text.substr(1, text.find(text.front(), 1) - 1);
  require_intact(descr.size() >= 2, file, "its dtype is '{}'", descr);
  header.big_endian = descr[0] == '>';
  header.kind = descr[1];
  require(header.kind != 'O',
          "{} holds pickled Python objects: save numbers, or strings of dtype 'S' or 'U'", file);
  uint32_t size = 0;
  std::from_chars(descr.data() + 2, descr.data() + descr.size(), size);
  header.item_size = header.kind == 'U' ? size * int64_t{sizeof(char32_t)} : size;
  if (header.kind == 'S' || header.kind == 'U') header.type.dtype = DType::string;
  for (const auto& [dtype, kind] : kKindLetters) {
    if (kind == header.kind && size_of(dtype) == size) header.type.dtype = dtype;
  }
  require(header.type.dtype != DType::invalid && size > 0,
          "{} has the dtype '{}', which no tensor can", file, descr);
}

Header read_npy_header(NpyStream& stream) {
  const std::string& file = stream.name();
  const std::string start = stream.read(kNpyMagic.size() + 2);
  require(start.starts_with(kNpyMagic), "{} is not a NumPy .npy file", file);
  const bool is_version_1 = start[kNpyMagic.size()] == 1;
  uint32_t length = 0;
  stream.read(is_version_1 ? sizeof(uint16_t) : sizeof(uint32_t), &length);
  const std::string text = stream.read(length);

  Header header;
  parse_descr(field(text, "descr", file), file, header);
  header.fortran_order = field(text, "fortran_order", file).starts_with("True");
  header.type.shape = parse_shape(field(text, "shape", file), file);
  return header;
}

void swap_bytes(std::span<char> bytes, size_t word_size) {
  for (size_t at = 0; at < bytes.size(); at += word_size) {
    std::reverse(bytes.data() + at, bytes.data() + at + word_size);
  }
}

void append_utf8(char32_t point, std::string& text) {
  if (point < 0x80) {
    text.push_back(static_cast<char>(point));
    return;
  }
  const int following = 1 + (point >= 0x800 ? 1 : 0) + (point >= 0x10000 ? 1 : 0);
  text.push_back(static_cast<char>((0xff80U >> following) | (point >> (6 * following))));
  for (int shift = 6 * (following - 1); shift >= 0; shift -= 6) {
    text.push_back(static_cast<char>(0x80U | ((point >> shift) & 0x3fU)));
  }
}

/// Each string is padded with zeros to the size of an item.
Array read_npy_strings(NpyStream& stream, const Header& header) {
  const std::string stored = stream.read(header.type.shape.num_elements() * header.item_size);
  ByteReader items(stored, stream.name());
  Array array(header.type);
  for (std::string& text : array.mutable_data<std::string>()) {
    text = items.take(header.item_size);
    if (header.kind == 'U') {
      if (header.big_endian) swap_bytes(text, sizeof(char32_t));
      std::string encoded;
      for (ByteReader points(text, stream.name()); !points.rest().empty();) {
        append_utf8(points.fixed<char32_t>(), encoded);
      }
      text = std::move(encoded);
    }
    text.resize(text.find_last_not_of('\0') + 1);
  }
  return array;
}

Array from_fortran_order(const Array& stored) {
  const Ints strides = row_major_strides(stored.shape());
  Array result(stored.type());
  for (int64_t from = 0; from < stored.size(); ++from) {
    int64_t to = 0;
    for (int64_t axis = 0, rest = from; axis < stored.rank(); rest /= stored.shape()[axis++]) {
      to += rest % stored.shape()[axis] * strides[axis];
    }
    copy_elements(stored, from, result, to, 1);
  }
  return result;
}

Array read_npy_numbers(NpyStream& stream, const Header& header) {
  Array array(header.type);
  const std::span bytes(static_cast<char*>(array.mutable_raw()), array.bytes());
  stream.read(bytes.size(), bytes.data());
  if (header.big_endian) swap_bytes(bytes, size_of(real_dtype(array.dtype())));
  normalize_booleans(array);
  return array;
}

Array read_elements(NpyStream& stream, const Header& header) {
  stream.expect(checked_multiply(header.type.shape.num_elements(), header.item_size));
  const Array array = header.type.dtype == DType::string ? read_npy_strings(stream, header)
                                                         : read_npy_numbers(stream, header);
  return header.fortran_order ? from_fortran_order(array) : array;
}

NpyStream stream_of(InputFile file) {
  if (!starts_with(file, kNpyMagic)) refuse_known_kind(file, "a NumPy .npy file");
  return {file.name(), file.size(), [file](uint64_t offset, uint64_t count, void* to) mutable {
            file.read(offset, count, to);
          }};
}

std::string header_for(const std::string& descr, const Shape& shape) {
  std::string sizes;
  for (const int64_t size : shape) sizes += fmt::format("{},", size);
  std::string text =
      fmt::format("{{'descr': '{}', 'fortran_order': False, 'shape': ({}), }}", descr, sizes);
  constexpr size_t kAlignment = 64;
  const size_t unpadded = kNpyMagic.size() + 2 + sizeof(uint16_t) + text.size() + 1;
  text += std::string(kAlignment - unpadded % kAlignment, ' ') + '\n';
  require(text.size() <= UINT16_MAX, "a tensor of rank {} cannot be saved", shape.rank());
  const auto length = static_cast<uint16_t>(text.size());
  return fmt::format("{}\1{}{}{}", kNpyMagic, '\0', bytes_of(length), text);
}

}  // namespace

Tensor read_npy(NpyStream stream) {
  const Header header = read_npy_header(stream);
  return to_tensor(read_elements(stream, header));
}

RowReader read_npy_rows(NpyStream stream) {
  Header header = read_npy_header(stream);
  const Shape shape = header.type.shape;
  if (header.fortran_order || shape.rank() == 0) {
    return array_rows(read_elements(stream, header));
  }
  stream.expect(checked_multiply(shape.num_elements(), header.item_size));
  header.type.shape = shape.slice(1, shape.rank());
  RowReader rows = {shape, [stream, header]() mutable { return read_elements(stream, header); }};
  if (!stream.seeks()) return rows;
  rows.at = [stream, header](int64_t row) {
    NpyStream there = stream.ahead(row * header.type.shape.num_elements() * header.item_size);
    return read_elements(there, header);
  };
  return rows;
}

EncodedNpy encode_npy(const Array& array) {
  if (array.dtype() == DType::string) {
    size_t width = 1;
    for (const std::string& text : array.data<std::string>()) width = std::max(width, text.size());
    std::string bytes = header_for(fmt::format("|S{}", width), array.shape());
    for (const std::string& text : array.data<std::string>()) {
      bytes.append(text).append(width - text.size(), '\0');
    }
    return {std::move(bytes), {}};
  }
  for (const auto& [dtype, kind] : kKindLetters) {
    if (dtype != array.dtype()) continue;
    return {header_for(fmt::format("<{}{}", kind, size_of(dtype)), array.shape()),
            {static_cast<const char*>(array.raw()), array.bytes()}};
  }
  fail("a tensor of dtype {} cannot be saved", array.dtype());
}

RowReader npy_rows(InputFile file) { return read_npy_rows(stream_of(std::move(file))); }

}  // namespace formats

Tensor load_npy(const std::string& path) {
  return formats::read_npy(formats::stream_of(formats::InputFile::file_or_pipe(path)));
}

Tensor load_npy_from_memory(std::string_view contents) {
  return formats::read_npy(formats::stream_of(formats::InputFile("the .npy data", contents)));
}

void save_npy(const std::string& path, const Tensor& tensor) {
  const formats::EncodedNpy file = formats::encode_npy(to_array(tensor));
  formats::replace_file(path, {file.start, file.numbers});
}

}  // namespace rillet
