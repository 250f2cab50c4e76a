#include <gif_lib.h>

#include <algorithm>
#include <memory>
#include <utility>

#include "core/limits.h"
#include "core/memory_budget.h"
#include "formats/images/images.h"

namespace rillet::formats {
namespace {

struct GifFrame {
  int64_t top = 0;
  int64_t left = 0;
  /// [height, width, 1], each a number in `colors`.
  Array indices;
  std::vector<GifColorType> colors;
  GraphicsControlBlock control;
};

constexpr GraphicsControlBlock kNoGifControl = {.DisposalMode = DISPOSAL_UNSPECIFIED,
                                                .UserInputFlag = false,
                                                .DelayTime = 0,
                                                .TransparentColor = NO_TRANSPARENT_COLOR};

/// Owns giflib's state, and reads one frame at a time.
class GifReader {
 public:
  explicit GifReader(std::string_view contents) : rest_(contents) {
    int error = D_GIF_SUCCEEDED;
    file_.reset(DGifOpen(this, read_bytes, &error));
    if (file_ == nullptr) refuse(error);
  }
  GifReader(const GifReader&) = delete;
  GifReader& operator=(const GifReader&) = delete;

  Shape screen() const { return {file_->SHeight, file_->SWidth}; }
  /// Whether reading has needed more bytes than there are.
  bool ran_out() const { return ran_out_; }

  /// Many programs leave out the trailer, so anything but a frame or an extension ends the file.
  std::optional<GifFrame> next() {
    GraphicsControlBlock control = kNoGifControl;
    GifRecordType type = UNDEFINED_RECORD_TYPE;
    while (DGifGetRecordType(file_.get(), &type) == GIF_OK && type != TERMINATE_RECORD_TYPE) {
      if (type == IMAGE_DESC_RECORD_TYPE) return read_frame(control);
      read_extension(control);
    }
    return std::nullopt;
  }

 private:
  struct Close {
    void operator()(GifFileType* file) const { DGifCloseFile(file, nullptr); }
  };

  /// The zero that closes the last frame's data may be missing too.
  static int read_bytes(GifFileType* file, GifByteType* out, int wanted) {
    auto& self = *static_cast<GifReader*>(file->UserData);
    const size_t count = self.rest_.copy(reinterpret_cast<char*>(out), wanted);
    self.rest_.remove_prefix(count);
    if (std::cmp_equal(count, wanted)) return wanted;
    if (std::exchange(self.ran_out_, true) || wanted != 1) return 0;
    *out = 0;
    return 1;
  }

  [[noreturn]] void refuse(int error) const {
    const char* reason = GifErrorString(error);
    require(!ran_out_ && reason != nullptr, "the GIF image is truncated");
    fail("the GIF image is not valid: {}", reason);
  }
  void check(int status) const {
    if (status != GIF_OK) refuse(file_->Error);
  }

  void read_extension(GraphicsControlBlock& control) {
    int code = 0;
    GifByteType* block = nullptr;  // Its length, and then its bytes.
    check(DGifGetExtension(file_.get(), &code, &block));
    if (code == GRAPHICS_EXT_FUNC_CODE && block != nullptr)
      DGifExtensionToGCB(block[0], block + 1, &control);
    while (block != nullptr) check(DGifGetExtensionNext(file_.get(), &block));
  }

  GifFrame read_frame(const GraphicsControlBlock& control) {
    check_stop();
    check(DGifGetImageHeader(file_.get()));
    const GifImageDesc& box = file_->Image;
    const ColorMapObject* map = box.ColorMap != nullptr ? box.ColorMap : file_->SColorMap;
    require(map != nullptr, "a frame of the GIF image has no colours");
    GifFrame frame = {box.Top,
                      box.Left,
                      allocate_image(DType::uint8, {box.Height, box.Width, 1}),
                      {map->Colors, map->Colors + map->ColorCount},
                      control};
    const auto read_rows = [&](int64_t first, int64_t step) {
      for (int64_t y = first; y < box.Height; y += step) {
        uint8_t* row = &frame.indices.mutable_data<uint8_t>()[y * box.Width];
        check(DGifGetLine(file_.get(), row, box.Width));
      }
    };
    read_rows(0, box.Interlace ? 8 : 1);
    for (int64_t step = 8; box.Interlace && step > 1; step /= 2) read_rows(step / 2, step);
    return frame;
  }

  std::string_view rest_;
  bool ran_out_ = false;
  std::unique_ptr<GifFileType, Close> file_;
};

/// TensorFlow drops the frame in which an animation breaks off.
std::optional<GifFrame> next_whole_frame(GifReader& reader) try {
  return reader.next();
} catch (const Error& error) {
  if (!reader.ran_out() || error.code() != ErrorCode::invalid_argument) throw;
  return std::nullopt;
}

/// Calls `visit` with the colour number and the canvas's pixel, wherever the frame is on it.
template <class Visitor>
void for_each_gif_pixel(const GifFrame& frame, Array& canvas, const Visitor& visit) {
  const Shape& box = frame.indices.shape();
  const Shape& shape = canvas.shape();
  const uint8_t* indices = frame.indices.data<uint8_t>().data();
  uint8_t* pixels = canvas.mutable_data<uint8_t>().data();
  for (int64_t y = 0; y < box[0] && frame.top + y < shape[0]; ++y) {
    for (int64_t x = 0; x < box[1] && frame.left + x < shape[1]; ++x) {
      visit(indices[y * box[1] + x],
            pixels + ((frame.top + y) * shape[1] + frame.left + x) * shape[2]);
    }
  }
}

void draw_gif_frame(const GifFrame& frame, Array& canvas) {
  const bool has_alpha = canvas.shape()[2] == 4;
  for_each_gif_pixel(frame, canvas, [&](int number, uint8_t* pixel) {
    if (number == frame.control.TransparentColor) return;
    require(number < std::ssize(frame.colors), "the GIF image uses colour {} of {}", number,
            frame.colors.size());
    pixel[0] = frame.colors[number].Red;
    pixel[1] = frame.colors[number].Green;
    pixel[2] = frame.colors[number].Blue;
    if (has_alpha) pixel[3] = UINT8_MAX;
  });
}

/// TensorFlow leaves each frame on the canvas, whatever the frame says is to become of it.
void draw_gif_frames(const std::vector<GifFrame>& frames, Reading reading, Array& result) {
  Array canvas = Array::zeros(DType::uint8, result.shape().slice(1, 4));
  for (int64_t index = 0; index < std::ssize(frames); ++index) {
    const GifFrame& frame = frames[index];
    const int disposal = reading == Reading::as_shown ? frame.control.DisposalMode : DISPOSE_DO_NOT;
    Array next = disposal == DISPOSE_PREVIOUS ? canvas.clone() : canvas;
    draw_gif_frame(frame, canvas);
    copy_elements(canvas, 0, result, index * canvas.size(), canvas.size());
    if (disposal == DISPOSE_BACKGROUND) {
      for_each_gif_pixel(frame, next, [&](int /*number*/, uint8_t* pixel) {
        std::fill_n(pixel, next.shape()[2], 0);
      });
    }
    canvas = std::move(next);
  }
}

}  // namespace

Array decode_gif(std::string_view contents, int channels, Frames wanted, Reading reading) {
  GifReader reader(contents);
  // TensorFlow's canvas is only as large as the largest frame.
  const bool is_shown = reading == Reading::as_shown;
  Shape shape =
      Shape{0}.concat(is_shown ? reader.screen() : Shape{0, 0}).concat({channels == 4 ? 4 : 3});
  std::vector<GifFrame> frames;
  MemoryCharge workspace;
  while (frames.empty() || wanted == Frames::all) {
    auto frame = is_shown || frames.empty() ? reader.next() : next_whole_frame(reader);
    if (!frame) break;
    ++shape[0];
    for (const int axis : {0, 1})
      shape[axis + 1] = std::max(shape[axis + 1], frame->indices.shape()[axis]);
    check_image_size(shape);
    workspace.add(sizeof(GifFrame) + frame->colors.size() * sizeof(GifColorType));
    frames.push_back(std::move(*frame));
  }
  require(!frames.empty(), "the GIF image is truncated, or has no frame");
  Array result = allocate_image(DType::uint8, shape);
  draw_gif_frames(frames, reading, result);
  return with_channels(result, channels);
}

}  // namespace rillet::formats
