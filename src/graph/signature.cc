#include "graph/signature.h"

#include <algorithm>

#include "graph/node.h"

namespace rillet {
namespace {

constexpr unsigned kDTypeBits = 32;
/// No dtype has this bit of a set, so it is free to mark the set "quantized".
constexpr uint32_t kQuantizedBit = 1;

std::string_view trimmed(std::string_view text) {
  while (text.starts_with(' ')) text.remove_prefix(1);
  while (text.ends_with(' ')) text.remove_suffix(1);
  return text;
}

// Removes and returns what precedes the separator, or everything if there is none.
std::string_view take_until(std::string_view& text, std::string_view separator) {
  const size_t position = text.find(separator);
  const std::string_view head = text.substr(0, position);
  text = position == std::string_view::npos ? "" : text.substr(position + separator.size());
  text = trimmed(text);
  return trimmed(head);
}

bool is_in_group(DType dtype, std::string_view group) {
  if (group == "float") return is_floating(dtype);
  if (group == "complex") return is_complex(dtype);
  if (group == "int") return is_integer(dtype);
  if (group == "signed") return is_signed_integer(dtype);
  if (group == "unsigned") return is_unsigned_integer(dtype);
  if (group == "index") return dtype == DType::int32 || dtype == DType::int64;
  if (group == "real") return is_floating(dtype) || is_integer(dtype);
  return group == "number" && (is_floating(dtype) || is_integer(dtype) || is_complex(dtype));
}

uint32_t parse_dtype_set(std::string_view text) {
  if (text == "quantized") return parse_dtype_set("int8|uint8|int16|uint16|int32") | kQuantizedBit;
  uint32_t mask = 0;
  while (!text.empty()) {
    const std::string_view name = take_until(text, "|");
    const DType named = dtype_from_name(name);
    uint32_t members = named == DType::invalid ? 0 : 1U << static_cast<unsigned>(named);
    for (unsigned bit = 1; bit < kDTypeBits && named == DType::invalid; ++bit) {
      if (is_in_group(static_cast<DType>(bit), name)) members |= 1U << bit;
    }
    require(members != 0, "'{}' is neither a dtype nor a group of them", name);
    mask |= members;
  }
  return mask;
}

ArgDef parse_arg(std::string_view text) {
  ArgDef arg{.name = std::string(take_until(text, ":"))};
  arg.is_reference = text.starts_with('&');
  if (arg.is_reference) text.remove_prefix(1);
  if (text.find('*') != std::string_view::npos) {
    arg.count = take_until(text, "*");
    arg.is_type_list = arg.count.empty();
  }
  require(!arg.name.empty() && !text.empty(), "the argument '{}' needs a name and a type",
          arg.name);
  arg.dtype = dtype_from_name(text);
  if (arg.dtype == DType::invalid) arg.type_attr = text;
  return arg;
}

std::vector<ArgDef> parse_args(std::string_view text) {
  std::vector<ArgDef> args;
  while (!text.empty()) args.push_back(parse_arg(take_until(text, ",")));
  return args;
}

bool is_list(const ArgDef& arg) { return arg.is_type_list || !arg.count.empty(); }

// The length that the attributes give to an argument, or -1.
int64_t stated_length(const ArgDef& arg, const Attrs& attrs) {
  if (!is_list(arg)) return 1;
  const Attr* attr = attrs.find(arg.is_type_list ? arg.type_attr : arg.count);
  if (attr == nullptr) return -1;
  const int64_t length = arg.is_type_list ? std::ssize(attr->as_dtypes()) : attr->as_int();
  constexpr int64_t kLongestList = 1 << 24;
  require(length >= 0 && length <= kLongestList, "the list '{}' cannot have {} tensors", arg.name,
          length);
  return length;
}

}  // namespace

void parse_signature(OpDef& def) {
  std::string_view rest = def.signature;
  require(rest.find("->") != std::string_view::npos, "a signature needs '->', got '{}'", rest);
  def.inputs = parse_args(take_until(rest, "->"));
  rest = std::string_view(def.signature).substr(def.signature.find("->") + 2);
  def.outputs = parse_args(take_until(rest, " where "));
  while (!rest.empty()) {
    std::string_view constraint = take_until(rest, ",");
    const std::string_view type_attr = take_until(constraint, ":");
    const uint32_t mask = parse_dtype_set(constraint);
    for (std::vector<ArgDef>* args : {&def.inputs, &def.outputs}) {
      for (ArgDef& arg : *args) {
        if (arg.type_attr == type_attr) arg.allowed = mask;
      }
    }
  }
}

bool allows(const ArgDef& arg, DType dtype) {
  const auto bit = static_cast<unsigned>(dtype);
  return bit >= kDTypeBits || ((arg.allowed >> bit) & 1U) != 0;
}

bool is_quantized_arg(const ArgDef& arg) {
  return arg.allowed != ArgDef().allowed && (arg.allowed & kQuantizedBit) != 0;
}

std::string allowed_dtypes(const ArgDef& arg) {
  std::vector<std::string> names;
  for (unsigned bit = 1; bit < kDTypeBits; ++bit) {
    const auto dtype = static_cast<DType>(bit);
    if (allows(arg, dtype)) names.emplace_back(to_string(dtype));
  }
  std::sort(names.begin(), names.end());
  return join(names);
}

int arg_length(const ArgDef& arg, const Node& node) {
  int64_t length = stated_length(arg, node.attrs);
  if (length < 0 && node.def != nullptr) length = stated_length(arg, node.def->attrs);
  require(length >= 0, "the attribute '{}' is missing",
          arg.is_type_list ? arg.type_attr : arg.count);
  return static_cast<int>(length);
}

std::vector<const ArgDef*> input_args(const OpDef& def, const Attrs& attrs, int count) {
  // Lists whose length is not stated share the remaining inputs equally.
  int64_t remaining = count;
  int64_t open_lists = 0;
  for (const ArgDef& arg : def.inputs) {
    const int64_t length = stated_length(arg, attrs);
    if (length < 0) ++open_lists;
    if (length > 0) remaining -= length;
  }
  const bool fits =
      open_lists == 0 ? remaining == 0 : remaining >= 0 && remaining % open_lists == 0;
  require(fits, "{} inputs do not fit the signature '{}'", count, def.signature);

  std::vector<const ArgDef*> args;
  args.reserve(count);
  for (const ArgDef& arg : def.inputs) {
    const int64_t length = stated_length(arg, attrs);
    args.insert(args.end(), length < 0 && open_lists > 0 ? remaining / open_lists : length, &arg);
  }
  return args;
}

}  // namespace rillet
