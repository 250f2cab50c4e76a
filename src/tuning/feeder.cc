#include "tuning/feeder.h"

#include <algorithm>

#include "formats/data/folders.h"
#include "graph/handles.h"
#include "rillet/array.h"
#include "rillet/image_io.h"
#include "rillet/indexing.h"
#include "rillet/math.h"
#include "rillet/reductions.h"
#include "tuning/cells.h"
#include "tuning/graph_ends.h"
#include "tuning/inputs.h"

namespace rillet::tuning {
namespace {

using Kind = ExampleFile::Kind;

bool is_one_string(const Array& field) {
  return field.dtype() == DType::string && field.size() == 1;
}

const Array& field_named(const Fields& fields, const std::string& name) {
  const auto found = fields.find(name);
  require(found != fields.end(), "it has no '{}'", name);
  return found->second;
}

/// A record holds a file's contents itself. A table has its path, from the table's own folder.
std::string contents_of(const ExampleFile& file, const Array& field) {
  if (file.kind == Kind::arrays) return field.item<std::string>();
  std::string path(file.kind == Kind::table ? trimmed(field.item<std::string>())
                                            : field.item<std::string>());
  if (file.kind == Kind::table && !path.starts_with('/')) {
    const std::string beside =
        formats::join_paths(formats::parent_path(formats::join_paths(".", file.path)), path);
    if (formats::FileSystem().is_file(beside)) path = beside;
  }
  return formats::InputFile(path).read_all();
}

Tensor with_rows(const Tensor& x, int64_t rows) {
  if (x.shape()[0] >= rows) return x[Slice{0, rows}];
  Ints margins(size_t{2} * x.rank());
  margins[1] = rows - x.shape()[0];
  return pad(x, Tensor::of(margins, {x.rank(), 2}));
}

/// Values may be flat, or differ by axes of size 1. Too few tokens get zeros after them.
Tensor shaped(const Tensor& value, const Shape& wanted, const std::string& key) {
  const Shape& given = value.shape();
  if (wanted.is_compatible_with(given)) return value;
  Shape full = wanted;
  for (int axis = 0; axis < full.rank(); ++axis) full[axis] = std::abs(full[axis]);
  const auto open = std::find(wanted.begin(), wanted.end(), kUnknownDim);
  if (open != wanted.end() && full.num_elements() > 0)
    full[open - wanted.begin()] = given.num_elements() / full.num_elements();
  if (full.num_elements() == given.num_elements() &&
      (given.rank() <= 1 || sizes_but_ones(full) == sizes_but_ones(given)))
    return reshape(value, full);
  require(is_integer(value.dtype()) && wanted.rank() == 1 && given.rank() <= 1 &&
              given.num_elements() < wanted[0],
          "the input '{}' takes {} for each example, but this one has {}", key, wanted, given);
  return with_rows(reshape(value, {-1}), wanted[0]);
}

std::pair<Tensor, int64_t> decode_sound(const std::string& contents) {
  const std::vector<Tensor> decoded = operation("DecodeWav", {Tensor::scalar(contents)}).outputs();
  return {decoded[0], decoded[1].item<int32_t>()};
}

}  // namespace

bool Feeder::Input::has_channels_first() const {
  return spec.shape.rank() == 4 && spec.shape[1] > 0 && spec.shape[1] <= 4 &&
         (spec.shape[3] > 4 || spec.shape[3] < 0);
}

Feeder::Feeder(const Model& model, const Examples& examples, Task& task, const Columns& saved,
               const Notes& notes)
    : task_(task) {
  const Signature& signature = model.signature(task.signature);
  require(!signature.inputs.empty(), "the model has no input that examples could go to");
  Columns known = saved;
  for (const ExampleFile& file : *examples.impl().files) {
    const Columns& own = columns_[&file] =
        choose_columns(file, signature, task.label, task.columns, known);
    if (file.kind == Kind::table) known = task_.columns = own;
  }
  const Example first = *examples.impl().stream()();  // NOLINT(bugprone-unchecked-optional-access)
  first.with_fields([&](const Fields& fields) {
    for (const auto& [key, entry] : signature.inputs) {
      const std::vector<std::string>& names = columns_.at(first.file).at(key);
      if (first.file->kind != Kind::folder &&
          (names.size() > 1 || folded_name(names[0]) != folded_name(key)))
        note(notes, "the input '{}' comes from {}", key, join(names, 8));
      inputs_[key] = {entry.spec};
      settle(model, *first.file, first_field(*first.file, fields, key), key, notes);
    }
    return convert(*first.file, fields, notes);
  });
  task = task_;
}

const Array& Feeder::first_field(const ExampleFile& file, const Fields& fields,
                                 const std::string& key) const {
  return field_named(fields, columns_.at(&file).at(key)[0]);
}

Feeder::Content Feeder::content_of(const ExampleFile& file, const Array& field,
                                   const Input& input) {
  if (input.spec.dtype == DType::string) return Content::text;
  if (field.dtype() == DType::uint8 && is_floating(input.spec.dtype)) return Content::pixels;
  if (!is_one_string(field)) return Content::numbers;
  const std::string_view text = field.item<std::string>();
  if (file.kind != Kind::arrays) {
    const std::string path(trimmed(text));
    if (formats::is_sound_name(path)) return Content::sound;
    return formats::is_picture_name(path) ? Content::picture : Content::numbers;
  }
  if (text.starts_with("RIFF") && text.substr(0, 12).ends_with("WAVE")) return Content::sound;
  const bool is_raw = !is_encoded_media(text) && input.shape().num_elements() == std::ssize(text);
  return is_raw ? Content::pixels : Content::picture;
}

void Feeder::settle(const Model& model, const ExampleFile& file, const Array& field,
                    const std::string& key, const Notes& notes) {
  Input& input = inputs_.at(key);
  input.content = content_of(file, field, input);
  if (input.content == Content::sound && !task_.sample_rate)
    task_.sample_rate = decode_sound(contents_of(file, field)).second;
  if (input.content != Content::picture && input.content != Content::pixels) return;
  if (is_floating(input.spec.dtype) && !task_.pixel_range) {
    require(input.content == Content::picture || input.is_picture_shaped(),
            "the input '{}' must be {}, but it is uint8. If those are pixels, give their range "
            "with --pixel-range",
            key, input.spec.dtype);
    const bool scales = scales_pixels(model, task_.signature, key);
    task_.pixel_range = {0, scales ? UINT8_MAX : 1};
    note(notes, "pixels go from 0 to {}{} (--pixel-range)", task_.pixel_range->second,
         scales ? ", since the model scales them itself" : "");
  }
  if (input.content == Content::picture && input.is_picture_shaped() && !task_.image_size) {
    const Shape own = picture(file, field, input, {}).shape();
    const int first = input.has_channels_first() ? 1 : 0;
    if (input.shape().has_rank() && input.shape().slice(first, first + 2).is_fully_known()) return;
    task_.image_size = {own[first], own[first + 1]};
    note(notes, "pictures get the size of the first, {} by {} (--image-size)", own[first],
         own[first + 1]);
  }
}

NamedTensors Feeder::convert(const ExampleFile& file, const Fields& fields,
                             const Notes& notes) const {
  NamedTensors inputs;
  for (const auto& [key, input] : inputs_) {
    const Array& field = first_field(file, fields, key);
    Tensor value;
    if (input.content == Content::picture || input.content == Content::pixels) {
      value = picture(file, field, input, notes);
    } else if (input.content == Content::sound) {
      value = sound(file, field, input);
    } else if (input.content == Content::text) {
      std::vector<std::string> texts;
      for (const std::string& name : columns_.at(&file).at(key)) {
        const Array& part = field_named(fields, name);
        if (part.dtype() != DType::string) texts.push_back(cell_text(part));
        if (part.dtype() == DType::string)
          std::ranges::copy(part.data<std::string>(), std::back_inserter(texts));
      }
      if (file.kind == Kind::folder) texts = {contents_of(file, field)};
      value =
          std::ssize(texts) == field.size() ? Tensor::of(texts, field.shape()) : Tensor::of(texts);
    } else {
      value = convert_input(to_tensor(numbers(file, fields, key)), input.spec.dtype, key,
                            file.kind == Kind::table ? Notes() : notes);
      if (value.dtype() == DType::boolean || input.spec.dtype == DType::boolean)
        value = cast(value, input.spec.dtype);
      require(value.dtype() == input.spec.dtype, "the input '{}' must be {}, but it is {}", key,
              input.spec.dtype, value.dtype());
    }
    inputs[key] = shaped(value, input.shape(), key);
  }
  return inputs;
}

Array Feeder::numbers(const ExampleFile& file, const Fields& fields, const std::string& key) const {
  const std::vector<std::string>& names = columns_.at(&file).at(key);
  std::vector<double> all;
  for (const std::string& name : names) {
    Array part = field_named(fields, name);
    try {
      if (is_one_string(part)) part = numbers_in(part.item<std::string>(), file.has_decimal_commas);
      const bool takes_one =
          names.size() > 1 && std::ssize(names) == inputs_.at(key).shape().num_elements();
      require(!takes_one || part.size() == 1, "'{}' is not one number",
              cell_text(field_named(fields, name), 9));
      if (file.kind == Kind::table && part.dtype() == DType::float64) {
        require(std::ranges::all_of(part.data<double>(),
                                    [](double number) { return std::isfinite(number); }),
                "a number is NaN or infinite");
      }
      if (names.size() == 1) return part;
      for (int64_t i = 0; i < part.size(); ++i) all.push_back(part.view(i, {}).to_double());
    } catch (const Error& error) {
      fail("in '{}', {}", name, error.what());
    }
  }
  return to_array(Tensor::of(all));
}

Tensor Feeder::picture(const ExampleFile& file, const Array& field, const Input& input,
                       const Notes& notes) const {
  const PixelRange range = range_of(input);
  Tensor stored;
  if (input.content == Content::pixels && is_one_string(field)) {
    const auto& bytes = field.item<std::string>();
    stored = Tensor::of(std::vector<uint8_t>(bytes.begin(), bytes.end()));
  } else if (input.content == Content::pixels) {
    require(field.dtype() == DType::uint8, "its pixels are {}, but the first example's are uint8",
            field.dtype());
    stored = to_tensor(field);
  } else if (!input.is_picture_shaped()) {
    const std::string contents = contents_of(file, field);
    stored = load_image_from_memory(contents, 1);
    if (3 * stored.shape().num_elements() == input.shape().num_elements())
      stored = load_image_from_memory(contents, 3);
  }
  if (stored.defined() && (!input.is_picture_shaped() || stored.rank() < 2 ||
                           input.shape().is_compatible_with(stored.shape()))) {
    const Tensor scaled = scaled_pixels(stored, stored.dtype(), input.spec.dtype, range);
    return input.is_picture_shaped() ? scaled : reshape(scaled, {-1});
  }
  TensorSpec spec = input.spec;
  if (input.has_channels_first()) spec.shape = {1, spec.shape[2], spec.shape[3], spec.shape[1]};
  if (!spec.shape.has_rank()) spec.shape = Shape::unknown(4);
  if (spec.shape.rank() == 3) spec.shape.push_back(1);
  if (task_.image_size && spec.shape[1] < 0) spec.shape[1] = task_.image_size->first;
  if (task_.image_size && spec.shape[2] < 0) spec.shape[2] = task_.image_size->second;
  Tensor one = stored.defined()
                   ? pixels_as_input(stored.rank() == 2 ? expand_dims(stored, 2) : stored, spec,
                                     range, notes)
                   : picture_as_input(contents_of(file, field), spec, range, notes);
  one = reshape(one,
                one.shape().slice(1, input.spec.shape.rank() == 3 && one.shape()[3] == 1 ? 3 : 4));
  return input.has_channels_first() ? transpose(one, {2, 0, 1}) : one;
}

Tensor Feeder::sound(const ExampleFile& file, const Array& field, const Input& input) const {
  auto [samples, rate] = decode_sound(contents_of(file, field));
  require(rate == task_.sample_rate,
          "it has {} samples a second, but the others have {}. Resample it", rate,
          task_.sample_rate.value_or(0));
  const Shape shape = input.shape();
  if (shape.rank() != 2 || shape[1] == 1)
    samples = mean(samples, 1, {.keep_dims = shape.rank() == 2});
  if (shape.rank() > 0 && shape[0] > 0) samples = with_rows(samples, shape[0]);
  constexpr double kFullScale = 32768;
  return cast(is_integer(input.spec.dtype) ? round(samples * kFullScale) : samples,
              input.spec.dtype);
}

PixelRange Feeder::range_of(const Input& input) const {
  return is_floating(input.spec.dtype) ? task_.pixel_range.value_or(PixelRange(0, 1))
                                       : PixelRange(0, UINT8_MAX);
}

std::vector<std::string> Feeder::pictures() const {
  std::vector<std::string> keys;
  for (const auto& [key, input] : inputs_) {
    const bool is_image = input.spec.shape.rank() == 4 &&
                          (picture_shape(input.spec.shape) || input.has_channels_first());
    const bool is_decoded = input.content == Content::picture || input.content == Content::pixels;
    if (input.content != Content::text &&
        (is_image || (is_decoded && input.spec.shape.rank() == 3)))
      keys.push_back(key);
  }
  return keys;
}

std::vector<std::string> Feeder::sequences() const {
  std::vector<std::string> keys;
  if (columns_.size() == 1 && columns_.begin()->first->is_rectangular) return keys;
  for (const auto& [key, input] : inputs_) {
    if (input.content != Content::picture && !input.shape().is_fully_known()) keys.push_back(key);
  }
  return keys;
}

std::optional<int64_t> Feeder::fixed_batch() const {
  for (const auto& [key, input] : inputs_) {
    if (input.spec.shape.rank() > 0 && input.spec.shape[0] > 0) return input.spec.shape[0];
  }
  return std::nullopt;
}

Tensor Feeder::to_picture(const std::string& key, const Tensor& batch) const {
  const Input& input = inputs_.at(key);
  const auto [black, white] = range_of(input);
  const Tensor values = (cast(batch, DType::float32) - black) / (white - black);
  if (batch.rank() == 3) return expand_dims(values, 3);
  return input.has_channels_first() ? transpose(values, {0, 2, 3, 1}) : values;
}

Tensor Feeder::from_picture(const std::string& key, const Tensor& pictures) const {
  const Input& input = inputs_.at(key);
  const auto [black, white] = range_of(input);
  Tensor values = pictures * (white - black) + black;
  if (input.spec.shape.rank() == 3) values = squeeze(values, {3});
  if (input.has_channels_first()) values = transpose(values, {0, 3, 1, 2});
  return cast(is_integer(input.spec.dtype) ? round(clip(values, black, white)) : values,
              input.spec.dtype);
}

}  // namespace rillet::tuning
