// Turning the fields of examples into the inputs of a signature.
#pragma once

#include "rillet/inputs.h"
#include "rillet/model.h"
#include "tuning/columns.h"
#include "tuning/examples.h"

namespace rillet::tuning {

class Feeder {
 public:
  /// Completes what `task` says about inputs, from the first example and the `saved` columns.
  Feeder(const Model& model, const Examples& examples, Task& task, const Columns& saved,
         const Notes& notes);

  /// One example's, without the axis of the batch.
  NamedTensors inputs(const ExampleFile& file, const Fields& fields) const {
    return convert(file, fields, {});
  }

  /// The keys of the inputs that are pictures, and of those whose sizes differ among examples.
  std::vector<std::string> pictures() const;
  std::vector<std::string> sequences() const;
  /// The size that the signature gives a batch, if it does.
  std::optional<int64_t> fixed_batch() const;
  /// The input as [batch, height, width, channels] from 0 to 1, and back.
  Tensor to_picture(const std::string& key, const Tensor& batch) const;
  Tensor from_picture(const std::string& key, const Tensor& pictures) const;

 private:
  enum class Content : uint8_t { text, numbers, pixels, picture, sound };

  struct Input {
    TensorSpec spec;
    Content content = Content::numbers;

    /// Of one example.
    Shape shape() const {
      return spec.shape.rank() > 0 ? spec.shape.slice(1, spec.shape.rank()) : spec.shape;
    }
    bool has_channels_first() const;
    /// Whether it has rows and columns, rather than all pixels in a line.
    bool is_picture_shaped() const { return spec.shape.rank() > 2 || !spec.shape.has_rank(); }
  };

  const Array& first_field(const ExampleFile& file, const Fields& fields,
                           const std::string& key) const;
  static Content content_of(const ExampleFile& file, const Array& field, const Input& input);
  void settle(const Model& model, const ExampleFile& file, const Array& field,
              const std::string& key, const Notes& notes);
  NamedTensors convert(const ExampleFile& file, const Fields& fields, const Notes& notes) const;
  Array numbers(const ExampleFile& file, const Fields& fields, const std::string& key) const;
  Tensor picture(const ExampleFile& file, const Array& field, const Input& input,
                 const Notes& notes) const;
  Tensor sound(const ExampleFile& file, const Array& field, const Input& input) const;
  PixelRange range_of(const Input& input) const;

  Task task_;
  std::map<std::string, Input> inputs_;
  std::map<const ExampleFile*, Columns> columns_;
};

}  // namespace rillet::tuning
