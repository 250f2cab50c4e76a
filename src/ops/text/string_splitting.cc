// Ops that cut strings into tokens and fields, and that combine tokens into n-grams.
#include <algorithm>

#include "core/characters.h"
#include "core/memory_budget.h"
#include "ops/sparse/row_splits.h"
#include "ops/support/host_arrays.h"
#include "ops/text/text.h"

namespace rillet::ops {
namespace {

using TakeToken = std::function<void(std::string_view)>;

void tokens_shape(Inference& op) {
  op.with_rank(0, 1);
  op.with_rank(1, 0);
  op.set_shape(0, {kUnknownDim, 2});
  op.set_shape(1, {kUnknownDim});
  op.set_shape(2, {2});
}

/// Gives the tokens of each string as a row of a sparse matrix.
void split_into_tokens(Execution& op,
                       const std::function<void(std::string_view, const TakeToken&)>& split) {
  // A token takes many times the room of a character, so they are counted before they are stored.
  const std::span<const std::string> texts = op.input(0).data<std::string>();
  int64_t count = 0;
  for (const std::string& text : texts) split(text, [&](std::string_view /*token*/) { ++count; });
  auto index = op.allocate_output(0, {count, 2}).mutable_data<int64_t>().begin();
  auto value = op.allocate_output(1, {count}).mutable_data<std::string>().begin();
  int64_t columns = 0;
  for (int64_t row = 0; row < std::ssize(texts); ++row) {
    int64_t column = 0;
    split(texts[row], [&](std::string_view token) {
      *index++ = row;
      *index++ = column++;
      assign_characters(*value++, token);
    });
    columns = std::max(columns, column);
  }
  set_int_output(op, 2, {std::ssize(texts), columns});
}

void run_split_at_characters(Execution& op) {
  const auto& delimiters = op.input(1).item<std::string>();
  const bool skips_empty = op.attr("skip_empty").as_bool();
  split_into_tokens(op, [&](std::string_view text, const TakeToken& take) {
    if (delimiters.empty() || text.empty()) {
      for (size_t i = 0; i < text.size(); ++i) take(text.substr(i, 1));
      return;
    }
    for (size_t end = 0; end != std::string_view::npos; text.remove_prefix(end + 1)) {
      end = text.find_first_of(delimiters);
      const std::string_view token = text.substr(0, end);
      if (!token.empty() || !skips_empty) take(token);
    }
  });
}

/// Python's `str.split`, where an empty separator stands for runs of white space.
void python_split(std::string_view text, std::string_view separator, int64_t max_splits,
                  const TakeToken& take) {
  if (max_splits == 0) return take(text);
  for (int64_t splits = 0;; ++splits) {
    if (separator.empty()) {
      text.remove_prefix(std::min(text.find_first_not_of(kWhiteSpace), text.size()));
    }
    if (splits == max_splits) return take(text);
    if (separator.empty() && text.empty()) return;
    const size_t end = separator.empty() ? text.find_first_of(kWhiteSpace) : text.find(separator);
    take(text.substr(0, end));
    if (end == std::string_view::npos && !separator.empty()) return;
    text.remove_prefix(std::min(end, text.size()) + separator.size());
  }
}

void run_split_at_separator(Execution& op) {
  const int64_t max_splits = op.attr("maxsplit").as_int();
  split_into_tokens(op, [&](std::string_view text, const TakeToken& take) {
    python_split(text, op.input(1).item<std::string>(), max_splits, take);
  });
}

/// The n-grams of one width in one sequence, which is padded at both ends.
struct Grams {
  int64_t width;
  int64_t padding;

  int64_t count(int64_t length) const {
    return std::max<int64_t>(checked_add(length, checked_multiply(padding, 2)) - width + 1, 0);
  }
};

std::vector<Grams> grams_of(const OpContext& op, int64_t length) {
  const int64_t pad_width = op.attr("pad_width").as_int();
  const auto padded = [&](int64_t width) {
    require(width > 0, "ngram_widths must be positive, got {}", width);
    return Grams{width, pad_width < 0 ? width - 1 : std::min(pad_width, width - 1)};
  };
  std::vector<Grams> all;
  for (const int64_t width : op.attr("ngram_widths").as_ints()) {
    if (padded(width).count(length) > 0) all.push_back(padded(width));
  }
  if (all.empty() && length > 0 && op.attr("preserve_short_sequences").as_bool()) {
    require(pad_width >= 0, "pad_width must not be negative to preserve a short sequence");
    all.push_back({checked_add(length, checked_multiply(pad_width, 2)), pad_width});
  }
  return all;
}

void ngrams_shape(Inference& op) {
  op.with_rank(0, 1);
  op.set_shape(0, {kUnknownDim});
  op.set_shape(1, op.with_rank(1, 1));
}

void run_ngrams(Execution& op) {
  const std::span<const std::string> words = op.input(0).data<std::string>();
  const Ints splits =
      op.input(1).size() == 0 ? Ints() : checked_splits(op.input(1), std::ssize(words));
  Ints result_splits(splits.size());
  for (size_t row = 1; row < splits.size() && !words.empty(); ++row) {
    const int64_t length = splits[row] - splits[row - 1];
    result_splits[row] = result_splits[row - 1];
    for (const Grams& grams : grams_of(op, length)) {
      result_splits[row] = checked_add(result_splits[row], grams.count(length));
      require_room(grams.count(length), grams.width);
    }
  }
  set_int_output(op, 1, result_splits);
  const int64_t total = splits.empty() ? 0 : result_splits.back();
  auto gram = op.allocate_output(0, {total}).mutable_data<std::string>().begin();
  const std::string& separator = op.attr("separator").as_string();
  const std::string& left = op.attr("left_pad").as_string();
  const std::string& right = op.attr("right_pad").as_string();
  for (size_t row = 1; row < splits.size() && total > 0; ++row) {
    const int64_t length = splits[row] - splits[row - 1];
    for (const Grams& grams : grams_of(op, length)) {
      for (int64_t first = -grams.padding; first + grams.padding < grams.count(length);
           ++first, ++gram) {
        for (int64_t i = first; i < first + grams.width; ++i) {
          if (i > first) append_characters(*gram, separator);
          append_characters(*gram, i < 0 ? left : i >= length ? right : words[splits[row - 1] + i]);
        }
      }
    }
  }
}

/// Removes a field in quotes, in which two quotes stand for one.
std::string take_quoted_field(std::string_view& rest, char delimiter) {
  std::string field;
  while (true) {
    const size_t quote = rest.find('"', 1);
    require(quote != std::string_view::npos, "a quoted field is not closed");
    field += rest.substr(1, quote - 1);
    rest.remove_prefix(quote + 1);
    if (rest.empty() || rest[0] == delimiter) return field;
    require(rest[0] == '"', "a quote inside a quoted field must be doubled");
    field += '"';
  }
}

std::vector<std::string> csv_fields(std::string_view rest, char delimiter, bool has_quotes) {
  std::vector<std::string> fields;
  if (rest.empty()) return fields;
  while (true) {
    require_room(std::ssize(fields), sizeof(std::string));
    if (has_quotes && rest.starts_with('"')) {
      fields.push_back(take_quoted_field(rest, delimiter));
    } else {
      fields.emplace_back(rest.substr(0, rest.find(delimiter)));
      require(fields.back().find_first_of(has_quotes ? "\"\r\n" : "\r\n") == std::string::npos,
              "a field that is not quoted cannot hold a quote or a line break");
      rest.remove_prefix(fields.back().size());
    }
    if (rest.empty()) return fields;
    rest.remove_prefix(1);
  }
}

void csv_shape(Inference& op) {
  const Ints& columns = op.attr("select_cols").as_ints();
  require(op.attr("field_delim").as_string().size() == 1, "field_delim must be one character");
  require(columns.empty() || (std::ssize(columns) == op.num_outputs() && columns[0] >= 0 &&
                              std::is_sorted(columns.begin(), columns.end(), std::less_equal())),
          "select_cols must hold a rising column for each output, got {}", to_string(columns));
  for (int output = 0; output < op.num_outputs(); ++output) {
    require(op.shape(output + 1).rank() <= 1 && op.shape(output + 1).num_elements() <= 1,
            "a default must have one element or none, got {}", op.type(output + 1));
    op.set_shape(output, op.shape(0));
  }
}

void lower_csv(Lowering& op) {
  lower_to_host_call(op, [delimiter = op.attr("field_delim").as_string()[0],
                          has_quotes = op.attr("use_quote_delim").as_bool(),
                          missing = op.attr("na_value").as_string(),
                          columns = op.attr("select_cols").as_ints()](
                             std::span<const Array> operands, std::span<Array> results) {
    for (int64_t record = 0; record < operands[0].size(); ++record) {
      const std::vector<std::string> fields =
          csv_fields(operands[0].data<std::string>()[record], delimiter, has_quotes);
      const int64_t needed = columns.empty() ? std::ssize(results) : checked_add(columns.back(), 1);
      require(columns.empty() ? std::ssize(fields) == needed : std::ssize(fields) >= needed,
              "record {} must have {} fields, got {}", record, needed, fields.size());
      for (size_t i = 0; i < results.size(); ++i) {
        const std::string& field = fields[columns.empty() ? i : columns[i]];
        if (!field.empty() && field != missing) {
          parse_element(field, results[i], record);
          continue;
        }
        require(operands[i + 1].size() == 1, "field {} of record {} is missing", i, record);
        copy_elements(operands[i + 1], 0, results[i], record, 1);
      }
    }
  });
}

void register_splitting_ops(OpRegistry& registry) {
  const std::string sparse = " -> indices: int64, values: string, shape: int64";
  registry.add({.name = "StringSplit",
                .doc = "Cuts strings at any of some characters, giving a sparse matrix.",
                .signature = "input: string, delimiter: string" + sparse,
                .attrs = {{"skip_empty", true}},
                .shape = tokens_shape,
                .run = run_split_at_characters});
  registry.add({.name = "StringSplitV2",
                .doc = "Cuts strings at a separator or at white space, giving a sparse matrix.",
                .signature = "input: string, sep: string" + sparse,
                .attrs = {{"maxsplit", -1}},
                .shape = tokens_shape,
                .run = run_split_at_separator});
  registry.add({.name = "StringNGrams",
                .doc = "The n-grams of each row of a ragged tensor of tokens.",
                .signature = "data: string, data_splits: Tsplits -> ngrams: string, "
                             "ngrams_splits: Tsplits where Tsplits: index",
                .shape = ngrams_shape,
                .run = run_ngrams});
  registry.add({.name = "DecodeCSV",
                .doc = "The columns of records of comma-separated values.",
                .signature = "records: string, record_defaults: *OUT_TYPE -> output: *OUT_TYPE",
                .attrs = {{"field_delim", ","},
                          {"use_quote_delim", true},
                          {"na_value", ""},
                          {"select_cols", Ints{}}},
                .shape = csv_shape,
                .lower = lower_csv,
                .gradient = no_gradient});
}

}  // namespace

extern const OpFamily kStringSplittingFamily = {"Splitting strings", register_splitting_ops};

}  // namespace rillet::ops
