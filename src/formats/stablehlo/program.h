// A StableHLO program, as a portable artifact holds it: MLIR bytecode of the VHLO dialect.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "core/array.h"

namespace rillet::stablehlo {

/// A tensor's type, or a token's, which counts as a bool scalar, or a tuple of such types.
struct ValueType {
  /// With tuples spread out.
  std::vector<Type> tensors = {};
  /// For a tuple, how many of those each element has.
  Ints element_sizes = {};
  bool is_token = false;
  /// If it is not empty, it names a type that Rillet lacks, and there are no tensors.
  std::string unsupported = {};
};
using TypeRef = std::shared_ptr<const ValueType>;

struct Attribute;
using AttributeRef = std::shared_ptr<const Attribute>;
using Dictionary = std::map<std::string_view, AttributeRef>;

struct Constant {
  TypeRef type;
  /// A scalar if all elements are equal, and undefined if the type is unsupported.
  Array elements;
};

/// Bools and enumerations are integers. A kind that no supported op reads is blank.
struct Attribute {
  std::variant<std::monostate, int64_t, double, std::string_view, Constant,
               std::vector<AttributeRef>, Dictionary>
      value;
};

/// The result of an operation, or the argument of a region.
struct Definition {
  /// Unique in its program.
  int64_t id;
  TypeRef type;
};

struct Region;

struct Operation {
  std::string_view dialect;
  /// For VHLO, without its version: "dot_general".
  std::string_view name;
  Ints operands = {};
  std::vector<Definition> results = {};
  Dictionary properties = {};
  AttributeRef attributes = {};
  std::vector<Region> regions;

  /// Among the properties and the attributes. Null if there is none.
  const Attribute* find(std::string_view key) const;
};

/// One block, whose last operation returns its results.
struct Region {
  std::vector<Definition> arguments;
  std::vector<Operation> operations;
};

struct Program {
  /// By name.
  std::map<std::string_view, Region> functions;
};

/// The result refers to the bytes. Throws `data_loss` if they are damaged, and `unimplemented` if
/// they are of a newer version.
Program read_program(std::string_view artifact);

}  // namespace rillet::stablehlo
