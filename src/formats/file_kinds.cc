#include "formats/file_kinds.h"

#include <algorithm>
#include <array>

#include "formats/data/records.h"
#include "formats/images/images.h"

namespace rillet::formats {
namespace {

/// A file is of this kind if it has `magic` at `offset`, and `hint` somewhere near its start.
struct Kind {
  std::string_view magic = {};
  size_t offset = 0;
  std::string_view hint = {};
  std::string_view name;
  std::string_view advice;
};

constexpr std::string_view kZip = "PK\3\4";
constexpr std::string_view kLoadModel = "Load it as a model";
constexpr std::string_view kUseOriginal = "Use the SavedModel or frozen graph it was made from";
constexpr std::string_view kUnpack = "Unpack it, and name what it holds";
constexpr std::string_view kSaveArrays = "From Python, save its columns with numpy.savez";
constexpr std::string_view kConvertImage = "Convert it to PNG";
constexpr std::string_view kNoGraph =
    "It holds tensors but no graph. Export the model as a SavedModel, or save the tensors with "
    "numpy.savez";
constexpr std::string_view kFeedBytes = "A string input takes its bytes, with --input NAME=FILE";

/// The first that fits counts.
constexpr std::array kKinds = std::to_array<Kind>({
    {.magic = "\x89HDF",
     .name = "an HDF5 file, such as Keras's .h5",
     .advice = "Load a model as such. Save arrays with numpy.savez"},
    {.magic = kZip, .hint = "keras_version", .name = "a .keras archive", .advice = kLoadModel},
    {.magic = kZip,
     .hint = "/data.pkl",
     .name = "a PyTorch file",
     .advice = "Rillet reads TensorFlow's models, and arrays that numpy.savez wrote"},
    {.magic = kZip,
     .hint = ".npy",
     .name = "a NumPy .npz archive",
     .advice = "Read it with load_npz, or feed it with --inputs"},
    {.magic = kZip, .hint = "xl/", .name = "an Excel workbook", .advice = kSaveArrays},
    {.magic = kZip, .name = "a zip archive", .advice = kUnpack},
    {.magic = "\x1f\x8b", .name = "a gzip file, such as a .tar.gz", .advice = kUnpack},
    {.magic = "BZh", .hint = "1AY&SY", .name = "a bzip2 file", .advice = kUnpack},
    {.magic = "\xfd\x37zXZ", .name = "an xz file", .advice = kUnpack},
    {.magic = "\x28\xb5\x2f\xfd", .name = "a Zstandard file", .advice = kUnpack},
    {.magic = "7z\xbc\xaf", .name = "a 7-Zip archive", .advice = kUnpack},
    {.magic = "Rar!\x1a", .name = "a RAR archive", .advice = kUnpack},
    {.magic = "ustar", .offset = 257, .name = "a tar archive", .advice = kUnpack},
    {.magic = "\x93NUMPY",
     .name = "a NumPy .npy file",
     .advice = "Read it with load_npy, or feed it with --input NAME=FILE"},
    {.magic = "TFL3", .offset = 4, .name = "a LiteRT model", .advice = kLoadModel},
    {.magic = "{",
     .hint = "modelTopology",
     .name = "a TensorFlow.js model",
     .advice = kUseOriginal},
    {.magic = "{",
     .offset = 8,
     .hint = "\"data_offsets\"",
     .name = "a safetensors file",
     .advice = kNoGraph},
    {.magic = "{\"__metadata__\"", .offset = 8, .name = "a safetensors file", .advice = kNoGraph},
    {.magic = "GGUF", .name = "a GGUF file", .advice = kNoGraph},
    {.magic = "PAR1", .name = "a Parquet file", .advice = kSaveArrays},
    {.magic = "ARROW1", .name = "an Arrow or Feather file", .advice = kSaveArrays},
    {.magic = "SQLite format 3", .name = "an SQLite database", .advice = kSaveArrays},
    {.magic = "\xd0\xcf\x11\xe0", .name = "an Office file, such as an .xls", .advice = kSaveArrays},
    {.magic = "MATLAB ",
     .name = "a MATLAB file",
     .advice = "From Python, read it with scipy.io.loadmat, and save it with numpy.savez"},
    {.magic = {"II*\0", 4}, .name = "a TIFF image", .advice = kConvertImage},
    {.magic = {"MM\0*", 4}, .name = "a TIFF image", .advice = kConvertImage},
    {.magic = "ftyphei", .offset = 4, .name = "a HEIC image", .advice = kConvertImage},
    {.magic = "ftypavi", .offset = 4, .name = "an AVIF image", .advice = kConvertImage},
    {.magic = "\xff\x0a", .name = "a JPEG XL image", .advice = kConvertImage},
    {.magic = "JXL \r\n", .offset = 4, .name = "a JPEG XL image", .advice = kConvertImage},
    {.magic = "jP  \r\n", .offset = 4, .name = "a JPEG 2000 image", .advice = kConvertImage},
    {.magic = "DICM", .offset = 128, .name = "a DICOM image", .advice = kConvertImage},
    {.magic = "%PDF-", .name = "a PDF document", .advice = "Convert its pages to PNG"},
    {.magic = "WAVE", .offset = 8, .name = "a WAV sound", .advice = kFeedBytes},
    {.magic = "ftyp",
     .offset = 4,
     .name = "an MP4 file",
     .advice = "Convert its frames to PNG, or its sound to WAV"},
    {.magic = "<",
     .hint = "html",
     .name = "a web page",
     .advice = "Download the file itself, through the page's link to it"},
    {.magic = "<", .hint = "<svg", .name = "an SVG image", .advice = kConvertImage},
    {.magic = "<?xml", .name = "an XML file", .advice = kFeedBytes},
    {.magic = "\xff\xfe", .name = "text in UTF-16", .advice = "Save it as UTF-8"},
    {.magic = "\xfe\xff", .name = "text in UTF-16", .advice = "Save it as UTF-8"},
});

constexpr Kind kOnnx = {
    .magic = "\x08",  // The tag of its first field, the IR version.
    .name = "an ONNX model",
    .advice = "Use TensorFlow's original, or convert it to a SavedModel, as with onnx2tf"};
constexpr Kind kPickle = {
    .magic = "\x80",  // The opcode that gives the protocol.
    .name = "a Python pickle",
    .advice = "From Python, save arrays with numpy.save and models with tf.saved_model.save"};

constexpr Kind kPicture = {.name = "a picture",
                           .advice = "Read it with load_image, or feed it with --input NAME=FILE"};
constexpr Kind kRecords = {
    .name = "a TFRecord file",
    .advice = "Read it with Dataset::from_tfrecord, or train on it with --data"};
constexpr Kind kCsv = {.name = "a CSV file", .advice = kSaveArrays};
constexpr Kind kJson = {
    .name = "a JSON file",
    .advice = "From Python, save arrays with numpy.savez and models with tf.saved_model.save"};
constexpr Kind kPlainText = {
    .name = "plain text",
    .advice = "From Python, save numbers with numpy.save. A string input takes any file"};

std::string start_of(InputFile& file) {
  constexpr uint64_t kStartSize = 4096;
  return file.read(0, std::min(file.size(), kStartSize));
}

/// Whether the magic is followed by a version in this range.
bool is_versioned(std::string_view start, const Kind& kind, char first, char last) {
  return start.size() > 2 && start.starts_with(kind.magic) && first <= start[1] && start[1] <= last;
}

/// Whether most lines have a separator. A title may come first, and a field may hold line breaks.
bool looks_like_csv(std::string_view text) {
  int64_t balance = 0;
  while (!text.empty()) {
    const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
    if (!line.empty()) balance += line.find_first_of(",;\t") != std::string_view::npos ? 1 : -1;
    text.remove_prefix(std::min(line.size() + 1, text.size()));
  }
  return balance > 0;
}

/// Text with fields in braces may be a graph with a mistake in it, which its parser can point to.
const Kind* kind_of_text(std::string_view text) {
  constexpr size_t kShortest = 8;  // Anything less may be the magic of a truncated file.
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
  const size_t first = text.find_first_not_of(" \t\r\n");
  const bool has_controls = std::any_of(text.begin(), text.end(), [](unsigned char c) {
    return c < ' ' && c != '\t' && c != '\n' && c != '\r';
  });
  if (text.size() < kShortest || first == std::string_view::npos || has_controls) return nullptr;
  if (text[first] == '{' || text[first] == '[') return &kJson;
  if (text.find('{') != std::string_view::npos) return nullptr;
  return looks_like_csv(text) ? &kCsv : &kPlainText;
}

const Kind* kind_of(std::string_view start) {
  if (starts_with_tf_record(start)) return &kRecords;
  if (find_image_format(start)) return &kPicture;
  for (const Kind& kind : kKinds) {
    if (start.size() > kind.offset && start.substr(kind.offset).starts_with(kind.magic) &&
        start.find(kind.hint) != std::string_view::npos) {
      return &kind;
    }
  }
  // A SavedModel starts as ONNX does, but with version 1.
  if (is_versioned(start, kOnnx, 3, 31)) return &kOnnx;
  return is_versioned(start, kPickle, 2, 5) ? &kPickle : kind_of_text(start);
}

}  // namespace

void refuse_known_kind(InputFile& file, std::string_view expected) {
  refuse_lfs_pointer(file);
  if (const Kind* kind = kind_of(start_of(file))) {
    fail("{} is not {}, but {}. {}", file.name(), expected, kind->name, kind->advice);
  }
}

void refuse_lfs_pointer(InputFile& file) {
  constexpr uint64_t kLargestPointer = 1024;
  if (file.size() <= kLargestPointer &&
      start_of(file).starts_with("version https://git-lfs.github.com/spec/")) {
    fail(ErrorCode::data_loss,
         "{} is a Git LFS pointer, not the file itself. Run `git lfs pull` in its repository",
         file.name());
  }
}

}  // namespace rillet::formats
