#include "rillet/attr.h"

#include <algorithm>
#include <array>
#include <bit>

#include "core/hash.h"
#include "graph/subgraph.h"

namespace rillet {
namespace {

using Kind = Attr::Kind;

std::string_view name_of(Kind kind) {
  // clang-format off
  constexpr std::array kNames = {
      "a bool", "an integer", "a float", "a string", "a dtype", "a shape", "a tensor", "a function",
      "a list of integers", "a list of floats", "a list of strings", "a list of dtypes",
      "a list of shapes", "a list of tensors", "a list of functions"};
  // clang-format on
  return kNames.at(static_cast<size_t>(kind));
}

bool is_list(Kind kind) { return kind >= Kind::integers; }

template <class T>
std::shared_ptr<const void> share(T value) {
  return std::make_shared<const T>(std::move(value));
}

template <class T, class Printer>
std::string list_to_string(const std::vector<T>& items, const Printer& print) {
  std::vector<std::string> texts;
  texts.reserve(items.size());
  for (const T& item : items) texts.push_back(print(item));
  return "[" + join(texts) + "]";
}

template <class T>
std::string list_to_string(const std::vector<T>& items) {
  return list_to_string(items, [](const T& item) { return to_string(Attr(item)); });
}

}  // namespace

Attr::Attr(double value) : kind_(Kind::real), bits_(std::bit_cast<int64_t>(value)) {}
Attr::Attr(const char* value) : Attr(std::string(value)) {}
Attr::Attr(std::string value) : kind_(Kind::string), object_(share(std::move(value))) {}
Attr::Attr(DType value) : kind_(Kind::dtype), bits_(static_cast<int64_t>(value)) {}
Attr::Attr(Shape value) : kind_(Kind::shape), object_(share(std::move(value))) {}
Attr::Attr(Tensor value) : kind_(Kind::tensor), object_(share(std::move(value))) {}
Attr::Attr(FunctionRef value) : kind_(Kind::function), object_(share(std::move(value))) {}
Attr::Attr(std::vector<int64_t> values)
    : kind_(Kind::integers), bits_(std::ssize(values)), object_(share(std::move(values))) {}
Attr::Attr(std::vector<float> values)
    : kind_(Kind::reals), bits_(std::ssize(values)), object_(share(std::move(values))) {}
Attr::Attr(std::vector<std::string> values)
    : kind_(Kind::strings), bits_(std::ssize(values)), object_(share(std::move(values))) {}
Attr::Attr(std::vector<DType> values)
    : kind_(Kind::dtypes), bits_(std::ssize(values)), object_(share(std::move(values))) {}
Attr::Attr(std::vector<Shape> values)
    : kind_(Kind::shapes), bits_(std::ssize(values)), object_(share(std::move(values))) {}
Attr::Attr(std::vector<Tensor> values)
    : kind_(Kind::tensors), bits_(std::ssize(values)), object_(share(std::move(values))) {}
Attr::Attr(std::vector<FunctionRef> values)
    : kind_(Kind::functions), bits_(std::ssize(values)), object_(share(std::move(values))) {}

void Attr::expect(Kind expected) const {
  if (kind_ == expected) return;
  fail("an attribute must be {}, got {}: {}", name_of(expected), name_of(kind_), to_string(*this));
}

template <class T>
const T& Attr::object(Kind expected) const {
  if (is_list(expected) && is_list(kind_) && bits_ == 0) {
    static const T kEmpty;
    return kEmpty;
  }
  expect(expected);
  return *static_cast<const T*>(object_.get());
}

bool Attr::as_bool() const {
  expect(Kind::boolean);
  return bits_ != 0;
}

int64_t Attr::as_int() const {
  expect(Kind::integer);
  return bits_;
}

float Attr::as_float() const {
  if (kind_ == Kind::integer) return static_cast<float>(bits_);
  expect(Kind::real);
  return static_cast<float>(std::bit_cast<double>(bits_));
}

DType Attr::as_dtype() const {
  expect(Kind::dtype);
  return static_cast<DType>(bits_);
}

const std::string& Attr::as_string() const { return object<std::string>(Kind::string); }
const Shape& Attr::as_shape() const { return object<Shape>(Kind::shape); }
const Tensor& Attr::as_tensor() const { return object<Tensor>(Kind::tensor); }
const FunctionRef& Attr::as_function() const { return object<FunctionRef>(Kind::function); }
const Ints& Attr::as_ints() const { return object<Ints>(Kind::integers); }
const std::vector<float>& Attr::as_floats() const {
  return object<std::vector<float>>(Kind::reals);
}
const std::vector<std::string>& Attr::as_strings() const {
  return object<std::vector<std::string>>(Kind::strings);
}
const std::vector<DType>& Attr::as_dtypes() const {
  return object<std::vector<DType>>(Kind::dtypes);
}
const std::vector<Shape>& Attr::as_shapes() const {
  return object<std::vector<Shape>>(Kind::shapes);
}
const std::vector<Tensor>& Attr::as_tensors() const {
  return object<std::vector<Tensor>>(Kind::tensors);
}
const std::vector<FunctionRef>& Attr::as_functions() const {
  return object<std::vector<FunctionRef>>(Kind::functions);
}

bool Attr::operator==(const Attr& other) const {
  if (kind_ != other.kind_ || bits_ != other.bits_) return false;
  if (object_ == other.object_) return true;
  // clang-format off
  switch (kind_) {
    case Kind::string: return as_string() == other.as_string();
    case Kind::shape: return as_shape() == other.as_shape();
    case Kind::tensor: return &as_tensor().impl() == &other.as_tensor().impl();
    case Kind::function: return as_function() == other.as_function();
    case Kind::integers: return as_ints() == other.as_ints();
    case Kind::reals: return as_floats() == other.as_floats();
    case Kind::strings: return as_strings() == other.as_strings();
    case Kind::dtypes: return as_dtypes() == other.as_dtypes();
    case Kind::shapes: return as_shapes() == other.as_shapes();
    case Kind::functions: return as_functions() == other.as_functions();
    default: return false;
  }
  // clang-format on
}

uint64_t Attr::hash() const {
  Hasher hasher;
  hasher.add(static_cast<uint64_t>(kind_)).add(bits_);
  if (kind_ == Kind::string) hasher.add(as_string());
  if (kind_ == Kind::shape) hasher.add(as_shape());
  if (kind_ == Kind::function) hasher.add(std::hash<FunctionRef>()(as_function()));
  if (kind_ == Kind::integers) {
    for (const int64_t value : as_ints()) hasher.add(value);
  }
  return hasher.value();
}

std::string to_string(const Attr& attr) {
  // clang-format off
  switch (attr.kind()) {
    case Kind::boolean: return attr.as_bool() ? "true" : "false";
    case Kind::integer: return std::to_string(attr.as_int());
    case Kind::real: return fmt::format("{}", attr.as_float());
    case Kind::string: return '"' + attr.as_string() + '"';
    case Kind::dtype: return std::string(to_string(attr.as_dtype()));
    case Kind::shape: return to_string(attr.as_shape());
    case Kind::tensor: return to_string(Type{attr.as_tensor().dtype(), attr.as_tensor().shape()});
    case Kind::function: return attr.as_function()->name();
    case Kind::integers: return list_to_string(attr.as_ints());
    case Kind::reals: return list_to_string(attr.as_floats());
    case Kind::strings: return list_to_string(attr.as_strings());
    case Kind::dtypes: return list_to_string(attr.as_dtypes());
    case Kind::shapes: return list_to_string(attr.as_shapes());
    case Kind::tensors: return list_to_string(attr.as_tensors());
    case Kind::functions: return list_to_string(attr.as_functions());
  }
  // clang-format on
  return "";
}

Attrs::Attrs() = default;
Attrs::Attrs(std::initializer_list<Entry> entries) : entries_(entries) {}
Attrs::Attrs(const Attrs& other) = default;
Attrs::Attrs(Attrs&& other) noexcept = default;
Attrs& Attrs::operator=(const Attrs& other) = default;
Attrs& Attrs::operator=(Attrs&& other) noexcept = default;
Attrs::~Attrs() = default;

const Attr* Attrs::find(std::string_view name) const {
  for (const auto& [key, value] : entries_) {
    if (key == name) return &value;
  }
  return nullptr;
}

Attrs& Attrs::set(std::string_view name, Attr value) {
  const auto entry = std::find_if(entries_.begin(), entries_.end(),
                                  [&](const Entry& other) { return other.first == name; });
  if (entry == entries_.end()) {
    entries_.emplace_back(name, std::move(value));
  } else {
    entry->second = std::move(value);
  }
  return *this;
}

bool Attrs::operator==(const Attrs& other) const {
  return entries_.size() == other.entries_.size() &&
         std::all_of(begin(), end(), [&](const Entry& entry) {
           const Attr* theirs = other.find(entry.first);
           return theirs != nullptr && *theirs == entry.second;
         });
}

}  // namespace rillet
