// The labels of examples: what kind they are, and their values for a loss.
#pragma once

#include <cmath>

#include "rillet/task.h"
#include "tuning/examples.h"

namespace rillet::tuning {

/// What one pass over all labels has found.
struct LabelSurvey {
  /// Whether each is a cell, a folder's name or a string, rather than an array.
  bool are_names = false;
  bool are_folders = false;
  int64_t total = 0;
  /// How often each value of a single label occurs. Fractions are left out.
  std::map<std::string, int64_t> counts;
  /// How many are no numbers, and where the first of those is, with its text.
  int64_t texts = 0;
  std::string first_text;

  // Of the numbers.
  bool are_whole = true;
  bool sum_to_one = true;
  double least = INFINITY;
  double greatest = -INFINITY;
  Shape shape = Shape::unknown();
  bool shapes_vary = false;

  bool are_single() const {
    return !shapes_vary && (!shape.has_rank() || shape.num_elements() == 1);
  }
  bool are_shares() const { return texts == 0 && least >= 0 && greatest <= 1; }
  /// Numbers go by their value, unless they are folders, which go as Keras sorts them.
  std::vector<std::string> sorted_names() const;
};

class Labels {
 public:
  /// Throws unless every file has the field.
  Labels(const Examples& examples, const std::string& name);

  LabelSurvey survey() const;
  /// An example's: a name as a scalar string, or numbers.
  Array read(const ExampleFile& file, const Fields& fields) const;

 private:
  Examples examples_;
  std::map<const ExampleFile*, std::string> names_;
};

}  // namespace rillet::tuning
