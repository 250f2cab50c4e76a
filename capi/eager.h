#pragma once

#include "core/mutex.h"
#include "formats/tensorflow/tensor_proto.h"
#include "runtime/eager.h"
#include "session.h"
#include "tensorflow/c/eager/c_api_experimental.h"

struct TFE_Context {
  std::atomic<TFE_ContextDevicePlacementPolicy> policy;
  /// A running function holds it shared, since it reads the bodies of those that it calls.
  rillet::SharedMutex mutex = {};
  rillet::capi::Functions functions = {};
  /// Its own, so that equal shared names in two contexts are two resources.
  std::shared_ptr<rillet::EagerCache> cache = rillet::make_eager_cache();
};

struct TFE_TensorHandle {
  TFE_TensorHandle(rillet::Array value, TF_DataType dtype)
      : dtype(dtype), value_(std::move(value)) {}

  rillet::Array value() const {
    const std::scoped_lock lock(mutex_);
    return value_;
  }
  /// The value, in memory that the caller may write to, as TensorFlow lets it.
  rillet::Array lend() {
    const std::scoped_lock lock(mutex_);
    return value_ = rillet::capi::lendable(std::move(value_));
  }

  const TF_DataType dtype;

 private:
  mutable rillet::Mutex mutex_;
  rillet::Array value_;
};
