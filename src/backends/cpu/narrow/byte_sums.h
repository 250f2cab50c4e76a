// What the routines that multiply bytes share.
#pragma once

#include "backends/cpu/narrow/scaling.h"
#include "backends/cpu/routine.h"

namespace rillet::cpu {

/// Multiply-adds of bytes that take a few times as long as handing a task to another thread.
inline constexpr int64_t kByteTaskWork = 400'000;
/// Finishing a sum takes as long as this much depth.
inline constexpr int64_t kFinishingDepth = 64;

/// A routine whose int32 sums can get a bias and be turned into bytes. Its last operands are any
/// bias and any addend.
class ByteSums : public Routine {
 public:
  explicit ByteSums(int64_t columns) : columns_(columns) {}

  int64_t columns() const { return columns_; }
  virtual int64_t depth() const = 0;
  bool is_rescaled() const { return rescaling_ != nullptr || scaling_ != nullptr; }
  /// Whether it has a bias already, which another must be added to.
  bool has_bias() const { return has_bias_; }

  std::shared_ptr<const Routine> rescaled(const Rescaling& rescaling, bool has_bias) const {
    const auto copy = std::static_pointer_cast<ByteSums>(clone());
    copy->rescaling_ = std::make_shared<Rescaling>(rescaling.for_channels(columns_));
    copy->tables_ = copy->rescaling_->tables();
    copy->has_bias_ = has_bias;
    return copy;
  }

  std::shared_ptr<const Routine> scaled(const Scaling& scaling, bool has_addend) const {
    const auto copy = std::static_pointer_cast<ByteSums>(clone());
    copy->scaling_ = std::make_shared<Scaling>(scaling);
    copy->scaling_tables_ = copy->scaling_->tables();
    copy->has_addend_ = has_addend;
    return copy;
  }

 protected:
  void set_has_bias() { has_bias_ = true; }
  std::string suffix() const {
    return has_addend_ ? "+add+rescale" : is_rescaled() ? "+rescale" : "";
  }
  std::string describe_result() const {
    return fmt::format("{} {}{}", has_bias_, rescaling_ ? rescaling_->describe() : "",
                       scaling_ ? scaling_->describe() : "");
  }

  ByteResult result_from(const KernelArguments& arguments, int64_t row) const {
    const size_t last = arguments.inputs.size() - 1;
    return {has_bias_ ? static_cast<const int32_t*>(arguments.inputs[last - (has_addend_ ? 1 : 0)])
                      : nullptr,
            rescaling_ ? &tables_ : nullptr,
            scaling_ ? &scaling_tables_ : nullptr,
            has_addend_ ? input(arguments, last) + row * columns_ : nullptr,
            output(arguments) + row * columns_ * (is_rescaled() ? 1 : 4),
            columns_};
  }

 private:
  int64_t columns_;
  bool has_bias_ = false;
  std::shared_ptr<const Rescaling> rescaling_;
  RescalingTables tables_{};
  bool has_addend_ = false;
  std::shared_ptr<const Scaling> scaling_;
  ScalingTables scaling_tables_{};
};

}  // namespace rillet::cpu
