#include "rillet/op_description.h"

#include "graph/op_def.h"
#include "graph/signature.h"

namespace rillet {
namespace {

std::vector<DType> possible_dtypes(const ArgDef& arg) {
  if (arg.dtype != DType::invalid) return {arg.dtype};
  std::vector<DType> dtypes;
  for (int number = 1; number <= static_cast<int>(DType::uint64); ++number) {
    const auto dtype = static_cast<DType>(number);
    if (size_of(dtype) != 0 && allows(arg, dtype)) dtypes.push_back(dtype);
  }
  return dtypes;
}

std::vector<OpDescription::Argument> describe(const std::vector<ArgDef>& args) {
  std::vector<OpDescription::Argument> arguments;
  arguments.reserve(args.size());
  for (const ArgDef& arg : args) {
    arguments.push_back({.name = arg.name,
                         .dtypes = possible_dtypes(arg),
                         .dtype_attr = arg.type_attr,
                         .length_attr = arg.count,
                         .is_mixed_list = arg.is_type_list,
                         .is_reference = arg.is_reference});
  }
  return arguments;
}

}  // namespace

OpDescription describe_op(std::string_view op) {
  const OpDef& def = get_op(op);
  return {.doc = def.doc,
          .signature = def.signature,
          .inputs = describe(def.inputs),
          .outputs = describe(def.outputs),
          .defaults = def.attrs,
          .stateful = def.stateful};
}

}  // namespace rillet
