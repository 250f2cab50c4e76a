// Going through the rows of `Examples`.
#pragma once

#include "rillet/examples.h"
#include "tuning/example_file.h"

namespace rillet {
namespace tuning {

/// A row, with the file that it is from.
struct Example {
  const ExampleFile* file;
  Row row;

  std::string where() const { return file->describe(row.number); }

  /// Gives `work(fields)`, whose errors then name the row.
  template <class Work>
  auto with_fields(const Work& work) const {
    try {
      return work(row.fields());
    } catch (const Error& error) {
      fail(error.code(), "{}: {}", where(), error.what());
    }
  }
};

using ExampleStream = std::function<std::optional<Example>()>;

/// As `Dataset::shuffle` would give it, unless the buffer would have to hold very many.
struct Order {
  int64_t buffer = 1;
  int64_t seed = 0;
  int64_t epoch = 0;
};

}  // namespace tuning

struct Examples::Impl {
  std::shared_ptr<const std::vector<tuning::ExampleFile>> files;
  /// For each row of all the files, whether it is among these examples.
  std::vector<bool> is_chosen;
  int64_t size = 0;

  bool seeks() const;
  /// It must not outlive this.
  tuning::ExampleStream stream(const tuning::Order& order = {}) const;
};

}  // namespace rillet
