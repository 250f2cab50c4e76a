#pragma once

#include <functional>
#include <memory>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "rillet/operand.h"
#include "rillet/options.h"

namespace rillet {

/// The dtype and the known part of the shape of an argument or result.
struct TensorSpec {
  DType dtype = DType::invalid;
  Shape shape = Shape::unknown();
};

struct FunctionOptions {
  /// If given, the body is traced once with these, and arguments must fit them. Otherwise it is
  /// traced again for each new combination of dtypes and shapes.
  std::vector<TensorSpec> input_signature = {};
  RuntimeOptions runtime = default_options();
};

/// A compiled function from tensors to tensors. Copies share it, and many threads may call it.
/// While a graph is being built or a tape is recording, a call is replaced by the function's ops.
class RILLET_API Function {
 public:
  struct Impl;
  using Body = std::function<std::vector<Tensor>(const std::vector<Tensor>&)>;

  /// `body` is traced: it runs on symbolic tensors, and calls then run the recorded graph.
  /// Ops with effects, such as assignments, keep their order.
  explicit Function(Body body, FunctionOptions options = {});
  explicit Function(std::shared_ptr<Impl> impl) : impl_(std::move(impl)) {}

  std::vector<Tensor> operator()(const std::vector<Tensor>& arguments) const;

 private:
  std::shared_ptr<Impl> impl_;
};

namespace detail {

template <class Result>
std::vector<Tensor> to_list(const Result& result) {
  if constexpr (std::is_convertible_v<Result, Tensor>) {
    return {Tensor(result)};
  } else if constexpr (requires { result.begin(); }) {
    return {result.begin(), result.end()};
  } else {
    return std::apply([](const auto&... part) { return std::vector<Tensor>{part...}; }, result);
  }
}

/// A single tensor comes back as a `Tensor`, a container as a vector, a pair or tuple as itself.
template <class Result>
auto from_list(std::vector<Tensor> list) {
  if constexpr (std::is_void_v<Result>) {
    return;
  } else if constexpr (std::is_convertible_v<Result, Tensor>) {
    return Tensor(std::move(list[0]));
  } else if constexpr (requires { std::tuple_size<Result>::value; }) {
    return [&]<size_t... I>(std::index_sequence<I...>) {
      return Result{list[I]...};
    }(std::make_index_sequence<std::tuple_size_v<Result>>());
  } else {
    return list;
  }
}

/// Calls `body` with one tensor for each parameter, and returns its results as a list.
template <size_t Arity, class Callable>
std::vector<Tensor> call_with_list(Callable& body, const std::vector<Tensor>& list) {
  return [&]<size_t... I>(std::index_sequence<I...>) {
    if constexpr (std::is_void_v<decltype(body(list[I]...))>) {
      body(list[I]...);
      return std::vector<Tensor>();
    } else {
      return to_list(body(list[I]...));
    }
  }(std::make_index_sequence<Arity>());
}

template <class>
using AsOperand = const Operand&;

}  // namespace detail

template <class Signature>
class TypedFunction;

/// A `Function` that is called like the C++ callable it was made from.
template <class Result, class... Parameters>
class TypedFunction<std::function<Result(Parameters...)>> {
 public:
  TypedFunction(std::function<Result(Parameters...)> body, FunctionOptions options)
      : function_(
            [body = std::move(body)](const std::vector<Tensor>& arguments) {
              return detail::call_with_list<sizeof...(Parameters)>(body, arguments);
            },
            std::move(options)) {}

  auto operator()(detail::AsOperand<Parameters>... arguments) const {
    return detail::from_list<Result>(function_({arguments.tensor()...}));
  }

  const Function& untyped() const { return function_; }

 private:
  Function function_;
};

/// Traces and compiles a callable that takes tensors and returns a tensor, a vector, pair or tuple
/// of them, or nothing.
///
///     auto step = function([&](Tensor x) { return tanh(matmul(x, weights)); });
template <class Callable>
auto function(Callable body, FunctionOptions options = {}) {
  using Signature = decltype(std::function(body));
  return TypedFunction<Signature>(std::move(body), std::move(options));
}

}  // namespace rillet
