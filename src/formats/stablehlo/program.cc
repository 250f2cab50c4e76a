// Reads the sections of MLIR's bytecode, and the operations in them.
#include "formats/stablehlo/program.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>

#include "core/limits.h"
#include "core/memory_budget.h"
#include "formats/stablehlo/attribute_table.h"
#include "formats/stablehlo/properties.h"

namespace rillet::stablehlo {
namespace {

using Version = std::array<int, 3>;
constexpr Version kNewestVersion = {1, 20, 0};

// The versions of the bytecode in which its parts appeared.
constexpr uint64_t kDialectVersions = 1;
constexpr uint64_t kRegionSections = 2;
constexpr uint64_t kUseOrders = 3;
constexpr uint64_t kOptionalLocations = 4;
constexpr uint64_t kProperties = 5;
constexpr uint64_t kNewestBytecode = 6;

// The parts that an operation may have.
constexpr uint8_t kHasAttributes = 0x01;
constexpr uint8_t kHasResults = 0x02;
constexpr uint8_t kHasOperands = 0x04;
constexpr uint8_t kHasSuccessors = 0x08;
constexpr uint8_t kHasRegions = 0x10;
constexpr uint8_t kHasUseOrders = 0x20;
constexpr uint8_t kHasProperties = 0x40;

enum class Section : uint8_t {
  strings,
  dialects,
  entries,
  entry_sizes,
  operations,
  properties = 8
};

// Such as "StableHLO_v1.12.0".
void check_producer(std::string_view producer) {
  constexpr std::string_view kPrefix = "StableHLO_v";
  if (!producer.starts_with(kPrefix)) return;
  producer.remove_prefix(kPrefix.size());
  Version version = {};
  const char* const end = producer.data() + producer.size();
  const char* next = producer.data();
  for (int& part : version) {
    next = std::from_chars(next, end, part).ptr;
    if (next != end) ++next;
  }
  version[2] = 0;  // A patch changes no op.
  if (version > kNewestVersion) {
    fail(ErrorCode::unimplemented,
         "the module is of StableHLO {}.{}, and Rillet reads up to {}.{}: export it for that "
         "version",
         version[0], version[1], kNewestVersion[0], kNewestVersion[1]);
  }
}

std::vector<std::string_view> read_strings(Cursor section) {
  std::vector<uint64_t> sizes(section.count());
  for (uint64_t& size : sizes) size = section.number();
  std::vector<std::string_view> strings;
  for (auto size = sizes.rbegin(); size != sizes.rend(); ++size)
    strings.push_back(section.take(*size).substr(0, *size - 1));  // Each ends in a zero.
  return strings;
}

class ProgramReader {
 public:
  explicit ProgramReader(std::string_view artifact) : start_(artifact.data()) {
    Cursor file(artifact);
    read_header(file);
    while (!file.rest().empty()) sections_.insert(read_section(file));
    strings_ = read_strings(section(Section::strings));
    read_dialects(section(Section::dialects));
    if (sections_.contains(Section::properties)) {
      Cursor properties = section(Section::properties);
      for (size_t left = properties.count(); left > 0; --left)
        properties_.push_back(properties.blob());
    }
    table_.emplace(section(Section::entry_sizes), section(Section::entries), strings_, dialects_);
  }

  Program read() {
    Cursor operations = section(Section::operations);
    Scope scope;
    Region top = read_block(operations, scope, 0);
    expect(top.operations.size() == 1 && top.operations[0].regions.size() == 1,
           "it holds no module");
    Program program;
    for (Operation& op : top.operations[0].regions[0].operations) {
      const Attribute* name = op.find("sym_name");
      if (op.name != "func" || name == nullptr || op.regions.size() != 1) continue;
      if (const auto* text = std::get_if<std::string_view>(&name->value))
        program.functions.emplace(*text, std::move(op.regions[0]));
    }
    return program;
  }

 private:
  // Operands number the values of the regions around them, up to one that is isolated. A region's
  // values all come before those of the regions inside it.
  struct Scope {
    std::map<uint64_t, int64_t> ids;
    uint64_t next = 0;
    uint64_t end = 0;
  };

  void read_header(Cursor& file) {
    if (!file.rest().starts_with("ML\xEFR"))
      fail(ErrorCode::data_loss, "the module is not a StableHLO portable artifact");
    file.take(4);
    version_ = file.number();
    check_producer(file.take(file.rest().find('\0')));
    file.byte();
    if (version_ > kNewestBytecode) {
      fail(ErrorCode::unimplemented,
           "the module's bytecode is of version {}, and Rillet reads up to {}", version_,
           kNewestBytecode);
    }
  }

  std::pair<Section, Cursor> read_section(Cursor& bytes) const {
    constexpr uint8_t kIsAligned = 0x80;
    const uint8_t code = bytes.byte();
    const uint64_t size = bytes.number();
    if ((code & kIsAligned) != 0) {
      const uint64_t alignment = bytes.number();
      expect(alignment > 0, "a section has no alignment");
      while ((bytes.rest().data() - start_) % alignment != 0) bytes.byte();
    }
    return {static_cast<Section>(code % kIsAligned), Cursor(bytes.take(size))};
  }

  Cursor section(Section id) const {
    expect(sections_.contains(id), "a section is missing");
    return sections_.at(id);
  }

  void read_dialects(Cursor bytes) {
    for (size_t left = bytes.count(); left > 0; --left) {
      const auto [name, has_version] =
          version_ >= kDialectVersions ? bytes.flagged() : std::pair(bytes.number(), false);
      dialects_.push_back(item_at(strings_, name));
      if (has_version) read_section(bytes);
    }
    if (version_ >= kOptionalLocations) bytes.number();  // How many names follow.
    while (!bytes.rest().empty()) {
      const std::string_view dialect = item_at(dialects_, bytes.number());
      for (size_t left = bytes.count(); left > 0; --left) {
        const uint64_t name = version_ >= kProperties ? bytes.flagged().first : bytes.number();
        op_names_.emplace_back(dialect, item_at(strings_, name));
      }
    }
  }

  Definition define(Scope& scope, uint64_t type) {
    scope.ids[scope.next++] = values_;
    return {values_++, table_->type(type)};
  }

  // They say in which order a compiler should list each value's users.
  static void skip_use_orders(Cursor& bytes, size_t values) {
    for (size_t left = values > 1 ? bytes.count() : 1; left > 0; --left) {
      if (values > 1) bytes.number();
      for (uint64_t uses = bytes.flagged().first; uses > 0; --uses) bytes.number();
    }
  }

  std::vector<Definition> read_arguments(Cursor& bytes, Scope& scope) {
    std::vector<Definition> arguments;
    for (size_t left = bytes.count(); left > 0; --left) {
      const auto [type, has_location] =
          version_ >= kOptionalLocations ? bytes.flagged() : std::pair(bytes.number(), true);
      if (has_location) bytes.number();
      arguments.push_back(define(scope, type));
    }
    if (version_ >= kUseOrders && bytes.byte() != 0) skip_use_orders(bytes, arguments.size());
    return arguments;
  }

  Region read_block(Cursor& bytes, Scope& scope, int depth) {
    Region block;
    const auto [count, has_arguments] = bytes.flagged();
    if (has_arguments) block.arguments = read_arguments(bytes, scope);
    for (uint64_t i = 0; i < count; ++i)
      block.operations.push_back(read_operation(bytes, scope, depth));
    return block;
  }

  Region read_region(Cursor& bytes, Scope& scope, int depth) {
    if (depth > limits().max_nesting) {
      fail(ErrorCode::resource_exhausted,
           "regions are nested more than {} deep, the limit max_nesting", limits().max_nesting);
    }
    const uint64_t blocks = bytes.number();
    if (blocks == 0) return {};
    expect(blocks == 1, "a region has several blocks");
    const uint64_t outer_next = std::exchange(scope.next, scope.end);
    const uint64_t outer_end = std::exchange(scope.end, scope.end + bytes.count());
    Region region = read_block(bytes, scope, depth);
    scope.ids.erase(scope.ids.lower_bound(outer_end), scope.ids.end());
    scope.next = outer_next;
    scope.end = outer_end;
    return region;
  }

  std::vector<Region> read_regions(Cursor& bytes, Scope& outer, int depth) {
    const auto [count, is_isolated] = bytes.flagged();
    Scope own;
    Cursor section;
    const bool has_section = is_isolated && version_ >= kRegionSections;
    if (has_section) section = read_section(bytes).second;
    std::vector<Region> regions;
    for (uint64_t i = 0; i < count; ++i)
      regions.push_back(
          read_region(has_section ? section : bytes, is_isolated ? own : outer, depth));
    return regions;
  }

  Dictionary read_properties(std::string_view op, uint64_t index) {
    Cursor bytes(item_at(properties_, index));
    Dictionary properties;
    for (std::string_view names = property_names(op); !names.empty();) {
      const std::string_view name = names.substr(0, names.find(' '));
      properties.emplace(name, table_->attribute(bytes.number()));
      names.remove_prefix(std::min(name.size() + 1, names.size()));
    }
    return properties;
  }

  Operation read_operation(Cursor& bytes, Scope& scope, int depth) {
    require_room(++operations_, sizeof(Operation));
    const auto [dialect, name] = item_at(op_names_, bytes.number());
    Operation op{dialect, dialect == "vhlo" ? name.substr(0, name.rfind("_v")) : name};
    const uint8_t parts = bytes.byte();
    bytes.number();  // Its location.
    if ((parts & kHasAttributes) != 0) op.attributes = table_->attribute(bytes.number());
    if ((parts & kHasProperties) != 0) op.properties = read_properties(name, bytes.number());
    for (size_t left = (parts & kHasResults) != 0 ? bytes.count() : 0; left > 0; --left)
      op.results.push_back(define(scope, bytes.number()));
    for (size_t left = (parts & kHasOperands) != 0 ? bytes.count() : 0; left > 0; --left) {
      const auto found = scope.ids.find(bytes.number());
      expect(found != scope.ids.end(), "a value is used before it is defined");
      op.operands.push_back(found->second);
    }
    expect((parts & kHasSuccessors) == 0, "an operation jumps to another block");
    if ((parts & kHasUseOrders) != 0) skip_use_orders(bytes, op.results.size());
    if ((parts & kHasRegions) != 0) op.regions = read_regions(bytes, scope, depth + 1);
    return op;
  }

  const char* start_;
  uint64_t version_ = 0;
  std::map<Section, Cursor> sections_;
  std::vector<std::string_view> strings_;
  std::vector<std::string_view> dialects_;
  std::vector<std::pair<std::string_view, std::string_view>> op_names_;
  std::vector<std::string_view> properties_;
  std::optional<AttributeTable> table_;
  int64_t values_ = 0;
  int64_t operations_ = 0;
};

}  // namespace

const Attribute* Operation::find(std::string_view key) const {
  const auto* others =
      attributes != nullptr ? std::get_if<Dictionary>(&attributes->value) : nullptr;
  for (const Dictionary* dictionary : {&properties, others}) {
    if (dictionary != nullptr && dictionary->contains(key)) return dictionary->at(key).get();
  }
  return nullptr;
}

Program read_program(std::string_view artifact) { return ProgramReader(artifact).read(); }

}  // namespace rillet::stablehlo
