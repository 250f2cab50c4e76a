// The layers of rillet/preprocessing.h for categories and text.
#include "core/check.h"
#include "rillet/array.h"
#include "rillet/debugging.h"
#include "rillet/fills.h"
#include "rillet/graph.h"
#include "rillet/indexing.h"
#include "rillet/math.h"
#include "rillet/preprocessing.h"
#include "rillet/reductions.h"
#include "rillet/strings.h"
#include "train/layer_parts.h"

namespace rillet::preprocessing {
namespace {

Tensor as_int64(int64_t number) { return constant(number, DType::int64); }

/// [rows, categories], from the row and the category of each item.
Tensor tally(const Tensor& rows, const Tensor& indices, const Tensor& row_count, int64_t categories,
             Encoding encoding) {
  const Tensor cells = where(indices >= 0 && indices < categories, rows * categories + indices, -1);
  const Tensor counts =
      reshape(segment_sum(ones(shape_of(cells)), cells, cast(row_count, DType::int64) * categories),
              {-1, categories});
  return encoding == Encoding::count ? counts : minimum(counts, 1);
}

Tensor encode(const Tensor& numbers, int64_t categories, Encoding encoding) {
  Tensor indices = cast(numbers, DType::int64);
  if (encoding == Encoding::index) return indices;
  require(categories > 0 && indices.rank() >= 0, "cannot encode {} in {} categories",
          indices.shape(), categories);
  if (indices.rank() == 0) indices = expand_dims(indices, 0);
  const int last = indices.rank() - 1;
  if (encoding == Encoding::one_hot) {
    const bool is_column = last > 0 && indices.shape()[last] == 1;
    return one_hot(is_column ? squeeze(indices, {last}) : indices, categories);
  }
  std::vector<Tensor> sizes = sizes_of(indices, 0, last);
  Tensor row_count = constant(1);
  for (const Tensor& size : sizes) row_count *= size;
  const Tensor rows = expand_dims(cast(range(row_count), DType::int64), 1);
  const Tensor table = reshape_to(indices, {row_count, dim_of(indices, last)});
  sizes.push_back(constant(categories, DType::int32));
  return reshape_to(tally(rows, table, row_count, categories, encoding), sizes);
}

Tensor hash_into(const Tensor& values, int64_t bins, const Ints& salt) {
  const Tensor text = values.dtype() == DType::string ? values : strings::from_number(values);
  if (salt.empty()) return strings::hash_bucket(text, bins);
  return call("StringToHashBucketStrong", {text}, {{"num_buckets", bins}, {"key", salt}});
}

Tensor as_keys(const Tensor& values) {
  return values.dtype() == DType::string ? values : cast(values, DType::int64);
}

class Vocabulary {
 public:
  Vocabulary(const Tensor& tokens, LookupOptions options, bool is_inverse)
      : options_(std::move(options)),
        first_unknown_(options_.mask.defined() && options_.encoding == Encoding::index ? 1 : 0) {
    require(tokens.rank() == 1 && options_.unknown_indices >= 0,
            "a vocabulary needs a vector of tokens and no negative count, got {} and {}",
            tokens.shape(), options_.unknown_indices);
    const EagerScope eager;
    const int64_t first = checked_add(first_unknown_, options_.unknown_indices);
    size_ = checked_add(first, tokens.shape()[0]);
    Tensor keys = as_keys(tokens);
    Tensor values = range(as_int64(first), as_int64(size_));
    if (is_inverse) std::swap(keys, values);
    table_ =
        call("HashTableV2", {}, {{"key_dtype", keys.dtype()}, {"value_dtype", values.dtype()}});
    operation("LookupTableImportV2", {table_, keys, values});
  }

  int64_t width() const { return options_.width.value_or(size_); }

  Tensor indices_of(const Tensor& values) const {
    const Tensor keys = as_keys(values);
    Tensor indices = find(keys, as_int64(-1));
    if (options_.unknown_indices > 0)
      indices = where(indices < 0, index_of_unknown(keys) + first_unknown_, indices);
    const Tensor is_masked =
        options_.mask.defined() ? equal(keys, as_keys(options_.mask)) : constant(false);
    if (options_.unknown_indices == 0) {
      indices =
          after({assert_true(all(indices >= 0 || is_masked),
                             "a token is not in the vocabulary, which has no index for such")},
                indices);
    }
    return options_.mask.defined() ? where(is_masked, first_unknown_ - 1, indices) : indices;
  }

  Tensor tokens_of(const Tensor& numbers, const Tensor& unknown) const {
    const Tensor indices = cast(numbers, DType::int64);
    const Tensor tokens = find(indices, as_keys(unknown));
    return first_unknown_ > 0 ? where(indices == 0, as_keys(options_.mask), tokens) : tokens;
  }

 private:
  Tensor find(const Tensor& keys, const Tensor& otherwise) const {
    return ensure_shape(call("LookupTableFindV2", {table_, keys, otherwise}), keys.shape());
  }

  Tensor index_of_unknown(const Tensor& keys) const {
    const int64_t count = options_.unknown_indices;
    if (count == 1) return as_int64(0);
    const bool hashes = keys.dtype() == DType::string || options_.hashes_integers;
    return hashes ? hash_into(keys, count, options_.salt) : floor_mod(keys, count);
  }

  LookupOptions options_;
  int64_t first_unknown_;
  int64_t size_ = 0;
  Tensor table_;
};

/// The tokens of all texts, and where each text's start.
struct Tokens {
  Tensor values;
  Tensor splits;
};

Tokens split_text(const Tensor& texts, TextOptions::Split split) {
  if (split == TextOptions::Split::whitespace) {
    const std::vector<Tensor> words = operation("StringSplitV2", {texts, ""}).outputs();
    const Tensor rows = words[0][{Slice{}, 0}];
    const Tensor counts = segment_sum(ones_like(rows), rows, dim_of(texts, 0));
    return {words[1], pad(cumsum(counts, 0), {1, 0})};
  }
  const std::vector<Tensor> letters =
      operation("UnicodeDecode", {texts}, {{"input_encoding", "UTF-8"}}).outputs();
  const Tensor one_each = range(as_int64(0), num_elements(letters[1], DType::int64) + 1);
  return {call("UnicodeEncode", {letters[1], one_each}, {{"output_encoding", "UTF-8"}}),
          letters[0]};
}

Tokens tokenize(Tensor texts, const TextOptions& options) {
  require(texts.rank() == 1 || texts.rank() == 2, "expected [batch] or [batch, 1] texts, got {}",
          texts.shape());
  if (options.lowercase) texts = strings::lower(texts);
  if (options.strip_punctuation) texts = strings::regex_replace(texts, "[[:punct:]]", "");
  Tokens tokens;
  if (options.split != TextOptions::Split::none) {
    tokens = split_text(texts.rank() == 2 ? squeeze(texts, {1}) : texts, options.split);
  } else {
    const Tensor each = texts.rank() == 2 ? dim_of(texts, 1) : constant(1);
    tokens = {reshape(texts, {-1}), cast(range(dim_of(texts, 0) + 1) * each, DType::int64)};
  }
  if (options.ngrams.empty()) return tokens;
  const std::vector<Tensor> runs = operation("StringNGrams", {tokens.values, tokens.splits},
                                             {{"separator", " "},
                                              {"ngram_widths", options.ngrams},
                                              {"left_pad", ""},
                                              {"right_pad", ""},
                                              {"pad_width", 0},
                                              {"preserve_short_sequences", false}})
                                       .outputs();
  return {runs[0], runs[1]};
}

Tensor vectorize(const Tensor& texts, const Vocabulary& vocabulary, const TextOptions& options) {
  const Tokens tokens = tokenize(texts, options);
  const Tensor indices = vocabulary.indices_of(tokens.values);
  if (options.encoding == Encoding::index) {
    const bool is_bare = options.split == TextOptions::Split::none && texts.rank() == 1;
    if (is_bare && !options.length && options.ngrams.empty()) return indices;
    const int64_t length = options.length.value_or(kUnknownDim);
    return ensure_shape(
        call("RaggedTensorToTensor",
             {Tensor::of<int64_t>({-1, length}), indices, as_int64(0), tokens.splits},
             {{"row_partition_types", std::vector<std::string>{"ROW_SPLITS"}}}),
        {texts.shape()[0], length});
  }
  const Tensor places = range(as_int64(0), num_elements(indices, DType::int64));
  const Tensor rows = call("UpperBound", {expand_dims(tokens.splits, 0), expand_dims(places, 0)},
                           {{"out_type", DType::int64}})[0];
  return tally(rows - 1, indices, dim_of(texts, 0), vocabulary.width(), options.encoding);
}

}  // namespace

Layer category_encoding(int64_t categories, Encoding encoding) {
  return [=](const Tensor& numbers) { return encode(numbers, categories, encoding); };
}

Layer discretization(const std::vector<float>& boundaries, Encoding encoding) {
  return [=](const Tensor& values) {
    return encode(call("Bucketize", {values}, {{"boundaries", boundaries}}),
                  std::ssize(boundaries) + 1, encoding);
  };
}

Layer hashing(int64_t bins, const HashingOptions& options) {
  return [=](const Tensor& values) {
    const Tensor keys = as_keys(values);
    const bool masks = options.mask.defined() && bins > 1;
    const Tensor hashes = hash_into(keys, masks ? bins - 1 : bins, options.salt);
    return encode(masks ? where(keys == as_keys(options.mask), 0, hashes + 1) : hashes, bins,
                  options.encoding);
  };
}

Layer lookup(const Tensor& tokens, const LookupOptions& options) {
  return [vocabulary = Vocabulary(tokens, options, false), options](const Tensor& values) {
    return encode(vocabulary.indices_of(values), vocabulary.width(), options.encoding);
  };
}

Layer inverse_lookup(const Tensor& tokens, const Tensor& unknown, const LookupOptions& options) {
  return [vocabulary = Vocabulary(tokens, options, true), unknown](const Tensor& numbers) {
    return vocabulary.tokens_of(numbers, unknown);
  };
}

Layer text_vectorization(const Tensor& tokens, const TextOptions& options) {
  require(options.encoding != Encoding::one_hot, "text has no one-hot encoding");
  const LookupOptions numbering = {
      .mask = Tensor::scalar(std::string()), .encoding = options.encoding, .width = options.length};
  return [vocabulary = Vocabulary(tokens, numbering, false), options](const Tensor& texts) {
    return vectorize(texts, vocabulary, options);
  };
}

}  // namespace rillet::preprocessing
