// What an op of Keras 3, or a function of TensorFlow in a Keras 2 model, is given.
#pragma once

#include <map>
#include <string_view>

#include "models/keras/call.h"

namespace rillet::keras {

/// Keras 3 keeps an op's settings in its config, and Keras 2 passes them as keywords. The two have
/// other names for many, so each is looked for under several.
class OpArguments {
 public:
  using Names = std::initializer_list<std::string_view>;

  OpArguments(const Call& call, Config config, bool is_keras3)
      : call_(call), config_(std::move(config)), is_keras3_(is_keras3) {}

  bool is_keras3() const { return is_keras3_; }
  const Call& call() const { return call_; }

  Value value(size_t position, Names names) const {
    if (position < call_.args.size()) return call_.args[position];
    for (const std::string_view name : names) {
      if (!call_.keyword(name).is_none()) return call_.keyword(name);
      if (config_.contains(name)) return literal_value(config_[name]);
    }
    return {};
  }
  Config setting(Names names) const { return value(SIZE_MAX, names).literal; }
  Config operator[](std::string_view name) const { return setting({name}); }
  /// A setting that may hold tensors, such as a shape. Its literals are int32.
  Tensor indices(Names names) const { return value(SIZE_MAX, names).as_tensor(); }

  /// The first argument, the same as a floating number, and the same as a list in one dtype.
  Tensor x() const;
  Tensor real() const;
  std::vector<Tensor> list() const;
  /// The first two in one dtype.
  std::vector<Tensor> pair() const;
  /// Those of "axis", or else all.
  Tensor axes() const;

 private:
  const Call& call_;
  Config config_;
  bool is_keras3_;
};

/// Literals take the dtype of the tensors, unless they are of a wider kind.
std::vector<Tensor> in_common_dtype(const Values& values);

using OpFunction = std::function<std::vector<Tensor>(const OpArguments&)>;

/// By a name in lower case, without underscores.
class OpTable {
 public:
  /// `names` are separated by spaces. `function` gives a tensor or a list of them.
  template <class Function>
  void add(std::string_view names, Function function) {
    if constexpr (std::is_same_v<std::invoke_result_t<Function, const OpArguments&>, Tensor>) {
      add_list(names,
               [function](const OpArguments& given) { return std::vector{function(given)}; });
    } else {
      add_list(names, function);
    }
  }
  const OpFunction* find(std::string_view name) const;

 private:
  void add_list(std::string_view names, const OpFunction& function);

  std::map<std::string, OpFunction, std::less<>> functions_;
};

void add_activations(OpTable& ops);
void add_arithmetic(OpTable& ops);
void add_array_ops(OpTable& ops);

}  // namespace rillet::keras
