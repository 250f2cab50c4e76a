// Short ways to state what a tensor should be.
#pragma once

#include <gmock/gmock.h>

#include <functional>
#include <string>

#include "rillet/array.h"
#include "rillet/error.h"
#include "rillet/session.h"

namespace rillet::testing {

/// The dtype, the shape and the elements on one line: "int32[2,2] [0 1 2 3]".
inline std::string describe(const Tensor& x) {
  return std::string(to_string(x.dtype())) + to_string(x.shape()) + " " +
         to_string(reshape(x, {-1}));
}

/// 0, 1, 2 and so on, in the given shape.
inline Tensor counting(const Shape& shape) {
  return reshape(range(static_cast<int32_t>(shape.num_elements())), shape);
}

/// Builds `body` in a graph that knows only `known` of the shape of `x`, and runs it.
inline Tensor run_in_graph(const std::function<Tensor(const Tensor&)>& body, const Tensor& x,
                           const Shape& known = Shape::unknown()) {
  const Graph graph;
  Tensor input;
  Tensor result;
  {
    const GraphScope scope(graph);
    input = placeholder(x.dtype(), known);
    result = body(input);
  }
  return Session(graph).run({result}, {{input, x}})[0];
}

}  // namespace rillet::testing

#define EXPECT_TENSOR(tensor, text) EXPECT_EQ(::rillet::testing::describe(tensor), text)
#define EXPECT_FAILS(expression, text)                \
  EXPECT_THAT([&] { static_cast<void>(expression); }, \
              ::testing::ThrowsMessage<::rillet::Error>(::testing::HasSubstr(text)))
