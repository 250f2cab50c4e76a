// Finding a CSV file's delimiter and header, however a spreadsheet has saved it.
#pragma once

#include "formats/data/csv.h"

namespace rillet::tuning {

struct CsvLayout {
  formats::CsvDialect dialect;
  /// Without cells if the file is blank.
  formats::CsvRow header;
};

CsvLayout find_csv_layout(const formats::FileOpener& open, std::string_view compression);

}  // namespace rillet::tuning
