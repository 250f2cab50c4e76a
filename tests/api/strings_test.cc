#include "rillet/strings.h"

#include "api/tensor_checks.h"

namespace rillet {
namespace {

using strings::Unit;

Tensor words(std::initializer_list<std::string> all) { return Tensor::of(all); }

TEST(Strings, CountBytesOrCharacters) {
  EXPECT_TENSOR(strings::length(words({"héllo", ""})), "int32[2] [6 0]");
  EXPECT_TENSOR(strings::length("héllo", Unit::characters), "int32[] [5]");
  EXPECT_TENSOR(strings::substr("héllo", 1, 2, Unit::characters), "string[] ['él']");
  EXPECT_TENSOR(strings::substr("hello", {-2, 0}, {9, 1}), "string[2] ['lo' 'h']");
  EXPECT_FAILS(strings::substr("hello", 6, 1), "out of range");
}

TEST(Strings, ChangeCaseAndTrim) {
  EXPECT_TENSOR(strings::lower("ÄB"), "string[] ['Äb']");
  EXPECT_TENSOR(strings::lower("ÄΣ", Unit::characters), "string[] ['äς']");
  EXPECT_TENSOR(strings::upper("aß", Unit::characters), "string[] ['ASS']");
  EXPECT_TENSOR(strings::strip(words({" a b\n", " "})), "string[2] ['a b' '']");
}

TEST(Strings, JoinAndSplit) {
  EXPECT_TENSOR(strings::join({words({"a", "b"}), Tensor::scalar<std::string>("c")}, "-"),
                "string[2] ['a-c' 'b-c']");
  const Tensor tokens = strings::split(words({" a  b", "c"}), {.padding = "?"});
  EXPECT_TENSOR(tokens, "string[2,2] ['a' 'b' 'c' '?']");
  EXPECT_TENSOR(strings::reduce_join(tokens, 0, "+"), "string[2] ['a+c' 'b+?']");
  EXPECT_TENSOR(strings::split(words({",a,b"}), {.separator = ",", .max_splits = 1}),
                "string[1,2] ['' 'a,b']");
}

TEST(Strings, MatchPatterns) {
  EXPECT_TENSOR(strings::regex_full_match(words({"ab", "abc"}), "a."), "bool[2] [ True False]");
  EXPECT_TENSOR(strings::regex_replace("a1b22", "([0-9]+)", "<\\1>"), "string[] ['a<1>b<22>']");
  EXPECT_FAILS(strings::regex_full_match("a", "("), "is invalid");
}

TEST(Strings, ConvertNumbers) {
  EXPECT_TENSOR(strings::from_number(0.5), "string[] ['0.500000']");
  EXPECT_TENSOR(strings::from_number(-7, {.width = 4}), "string[] ['  -7']");
  EXPECT_TENSOR(strings::from_number(1500.0, {.precision = 1, .scientific = true}),
                "string[] ['1.5e+03']");
  EXPECT_TENSOR(strings::to_number(words({" +1.5", "0x10", "1e50"})),
                "float32[3] [ 1.5 16.   inf]");
  EXPECT_FAILS(strings::to_number("3000000000", DType::int32), "not a valid int32");
}

TEST(Strings, HashAsTensorFlowDoes) {
  constexpr int64_t kBuckets = int64_t{1} << 62;
  const char* text = "hello world 123";
  EXPECT_EQ(strings::hash_bucket(text, kBuckets).item<int64_t>(), 2203846068898490660);
  EXPECT_EQ(call("StringToHashBucket", {text}, {{"num_buckets", kBuckets}}).item<int64_t>(),
            35184424195801693);
  const Attrs keyed = {{"num_buckets", kBuckets}, {"key", std::vector<int64_t>{1, 2}}};
  EXPECT_EQ(call("StringToHashBucketStrong", {text}, keyed).item<int64_t>(), 2277773502476534969);
  EXPECT_FAILS(strings::hash_bucket(text, 0), "must be positive");
}

TEST(Strings, CodeBase64) {
  EXPECT_TENSOR(strings::encode_base64(words({"a", "\xFB\xFF"})), "string[2] ['YQ' '-_8']");
  EXPECT_TENSOR(strings::decode_base64(words({"YQ==", "YWI"})), "string[2] ['a' 'ab']");
  EXPECT_FAILS(strings::decode_base64("Y+Q="), "alphabet");
}

TEST(Strings, DecodeMalformedUnicode) {
  Attrs attrs = {{"input_encoding", "UTF-8"}, {"replacement_char", 0}};
  EXPECT_TENSOR(operation("UnicodeDecode", {"é\xE2\x82z\xFF"}, attrs).output(1),
                "int32[4] [233   0 122   0]");
  EXPECT_FAILS(call("UnicodeDecode", {"\xFF"}, attrs.set("errors", "strict")), "not valid Unicode");
}

TEST(Strings, ReadCsvAndMakeNGrams) {
  const Operation columns =
      operation("DecodeCSV", {words({R"(,"a"",b")"}), Tensor::of({7}), words({})});
  EXPECT_TENSOR(columns.output(0), "int32[1] [7]");
  EXPECT_TENSOR(columns.output(1), R"(string[1] ['a",b'])");
  const Attrs bigrams = {{"separator", " "}, {"ngram_widths", std::vector<int64_t>{2}},
                         {"left_pad", "<"},  {"right_pad", ">"},
                         {"pad_width", 1},   {"preserve_short_sequences", false}};
  EXPECT_TENSOR(call("StringNGrams", {words({"a", "b"}), {0, 2}}, bigrams),
                "string[3] ['< a' 'a b' 'b >']");
}

}  // namespace
}  // namespace rillet
