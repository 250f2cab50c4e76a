#pragma once

#include <array>
#include <atomic>
#include <filesystem>
#include <map>
#include <string>

#include "core/options.h"

namespace rillet::serve {

inline constexpr std::string_view kPredictMethod = "tensorflow/serving/predict";
inline constexpr std::string_view kClassifyMethod = "tensorflow/serving/classify";
inline constexpr std::string_view kRegressMethod = "tensorflow/serving/regress";

/// What the batcher has found out about a signature.
struct BatchRecord {
  std::atomic<bool> refuses_batches = false;
  std::atomic<bool> refuses_padding = false;
  /// For each `BatchKind`, how many batches gave what their requests give alone.
  std::array<std::atomic<int>, 3> agreements = {};
  std::atomic<int64_t> waiting_rows = 0;
};

/// A signature, with what serving needs to know of it.
struct Method {
  std::string key;
  const Signature* signature = nullptr;
  std::string name{kPredictMethod};
  /// Such a signature must run exactly once for each request: no warming on zeros, and no batches.
  bool changes_state = false;
  mutable BatchRecord batches;
};

/// One loaded version of a model. Requests share it, so it outlives its replacement if need be.
class Servable {
 public:
  /// `path` is a model, or a folder that holds one model file.
  Servable(std::string name, int64_t version, const std::filesystem::path& path,
           const LoadOptions& options);

  const std::string& name() const { return name_; }
  int64_t version() const { return version_; }
  const Model& model() const { return model_; }
  const std::map<std::string, Method, std::less<>>& methods() const { return methods_; }
  /// Whether the values of its inputs may decide how long a call takes.
  bool has_loops() const { return has_loops_; }

  /// An empty key means the default signature.
  const Method& method(std::string_view key) const;
  /// Null if there are several signatures and none is "serving_default".
  const Method* default_method() const;

 private:
  void read_method_names(const std::filesystem::path& saved_model);

  std::string name_;
  int64_t version_;
  Model model_;
  std::map<std::string, Method, std::less<>> methods_;
  bool has_loops_ = false;
};

}  // namespace rillet::serve
