#include "rillet/strings.h"

namespace rillet::strings {
namespace {

Attrs counting(Unit unit) { return {{"unit", unit == Unit::bytes ? "BYTE" : "UTF8_CHAR"}}; }

Attrs encoded(Unit unit) { return {{"encoding", unit == Unit::bytes ? "" : "utf-8"}}; }

}  // namespace

Tensor length(const Operand& text, Unit unit) {
  return call("StringLength", {text}, counting(unit));
}

Tensor substr(const Operand& text, const Operand& start, const Operand& count, Unit unit) {
  return call("Substr", {text, start, count}, counting(unit));
}

Tensor strip(const Operand& text) { return call("StringStrip", {text}); }

Tensor lower(const Operand& text, Unit unit) { return call("StringLower", {text}, encoded(unit)); }

Tensor upper(const Operand& text, Unit unit) { return call("StringUpper", {text}, encoded(unit)); }

Tensor join(const std::vector<Tensor>& parts, std::string_view separator) {
  return call("StringJoin", parts, {{"separator", std::string(separator)}});
}

Tensor reduce_join(const Operand& text, int64_t axis, std::string_view separator) {
  return call("ReduceJoin", {text, axis}, {{"separator", std::string(separator)}});
}

Tensor split(const Operand& text, const SplitOptions& options) {
  const Operation tokens =
      operation("StringSplitV2", {text, options.separator}, {{"maxsplit", options.max_splits}});
  return call("SparseToDense",
              {tokens.output(0), tokens.output(2), tokens.output(1), options.padding});
}

Tensor regex_full_match(const Operand& text, std::string_view pattern) {
  return call("StaticRegexFullMatch", {text}, {{"pattern", std::string(pattern)}});
}

Tensor regex_replace(const Operand& text, std::string_view pattern, std::string_view rewrite) {
  return call("StaticRegexReplace", {text},
              {{"pattern", std::string(pattern)}, {"rewrite", std::string(rewrite)}});
}

Tensor from_number(const Operand& x, const NumberOptions& options) {
  return call("AsString", {x},
              {{"precision", options.precision},
               {"scientific", options.scientific},
               {"width", options.width}});
}

Tensor to_number(const Operand& text, DType dtype) {
  return call("StringToNumber", {text}, {{"out_type", dtype}});
}

Tensor hash_bucket(const Operand& text, int64_t buckets) {
  return call("StringToHashBucketFast", {text}, {{"num_buckets", buckets}});
}

Tensor encode_base64(const Operand& bytes) { return call("EncodeBase64", {bytes}); }

Tensor decode_base64(const Operand& text) { return call("DecodeBase64", {text}); }

}  // namespace rillet::strings
