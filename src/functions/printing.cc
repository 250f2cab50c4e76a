#include <ostream>

#include "core/array_text.h"
#include "graph/handles.h"

namespace rillet {

std::string to_string(const Tensor& tensor) {
  if (!tensor.defined()) return "<undefined>";
  if (!tensor.is_symbolic()) return numpy_text(to_array(tensor));
  return fmt::format("<{} {}{}>", tensor.name(), tensor.dtype(), tensor.shape());
}

std::ostream& operator<<(std::ostream& out, const Tensor& tensor) {
  return out << to_string(tensor);
}

}  // namespace rillet
