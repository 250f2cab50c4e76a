// Stands in for the formats that a build leaves out: see cmake/optional_parts.cmake.
#include "formats/data/csv.h"
#include "formats/images/images.h"
#include "formats/pattern.h"
#include "formats/text/sentencepiece.h"
#include "formats/text/unicode_tables.h"
#include "formats/zip.h"

// NOLINTBEGIN(readability-named-parameter)
namespace rillet::formats {

#ifdef RILLET_WITHOUT_GIF
Array decode_gif(std::string_view, int, Frames, Reading) {
  fail_for_left_out("GIF codec", "RILLET_WITH_GIF");
}
#endif

#ifdef RILLET_WITHOUT_JPEG
[[noreturn]] static void no_jpeg() { fail_for_left_out("JPEG codec", "RILLET_WITH_JPEG"); }
Array decode_jpeg(std::string_view, const JpegDecoding&) { no_jpeg(); }
Shape jpeg_shape(std::string_view) { no_jpeg(); }
std::string jpeg_exif(std::string_view) { no_jpeg(); }
std::string encode_jpeg(const Array&, const JpegEncoding&) { no_jpeg(); }
#endif

#ifdef RILLET_WITHOUT_PNG
[[noreturn]] static void no_png() { fail_for_left_out("PNG codec", "RILLET_WITH_PNG"); }
Array decode_png(std::string_view, int, std::optional<DType>, Reading) { no_png(); }
std::string png_exif(std::string_view) { no_png(); }
std::string encode_png(const Array&, int) { no_png(); }
#endif

#ifdef RILLET_WITHOUT_WEBP
[[noreturn]] static void no_webp() { fail_for_left_out("WebP codec", "RILLET_WITH_WEBP"); }
Array decode_webp(std::string_view, Frames) { no_webp(); }
std::string webp_exif(std::string_view) { no_webp(); }
#endif

#ifdef RILLET_WITHOUT_REGEX
[[noreturn]] static void no_regex() {
  fail_for_left_out("regular expressions", "RILLET_WITH_REGEX");
}
Pattern::Pattern(const std::string&) { no_regex(); }
bool Pattern::matches_whole(std::string_view) const { no_regex(); }
std::optional<std::pair<std::string_view, std::string_view>> Pattern::find(std::string_view) const {
  no_regex();
}
int Pattern::replace(std::string&, const std::string&, bool) const { no_regex(); }
#endif

#ifdef RILLET_WITHOUT_TEXT
[[noreturn]] static void no_text() {
  fail_for_left_out("Unicode's tables and SentencePiece", "RILLET_WITH_TEXT");
}
std::string normalized(std::string_view, NormalForm) { no_text(); }
bool is_white_space(int32_t) { no_text(); }
bool is_punctuation(int32_t) { no_text(); }
bool is_combining(int32_t) { no_text(); }
int script_of(int32_t) { no_text(); }
std::unique_ptr<const PieceModel> read_sentencepiece(std::string_view) { no_text(); }
#endif

#ifdef RILLET_WITHOUT_CSV
[[noreturn]] static void no_csv() { fail_for_left_out("support for CSV files", "RILLET_WITH_CSV"); }
CsvRows csv_rows(InputFile, std::string_view, CsvDialect, TextPlace) {
  no_csv();
}  // NOLINT(performance-*)
std::string csv_cell(std::string_view) { no_csv(); }
#endif

#ifdef RILLET_WITHOUT_NPZ
[[noreturn]] static void no_zip() {
  fail_for_left_out("support for .npz files and other zip archives", "RILLET_WITH_NPZ");
}
ZipReader::ZipReader(const InputFile&, std::string_view) { no_zip(); }
ZipReader::Member ZipReader::open(size_t) const { no_zip(); }
void write_zip(const std::string&, const std::vector<NewZipMember>&) { no_zip(); }
#endif

}  // namespace rillet::formats
// NOLINTEND(readability-named-parameter)
