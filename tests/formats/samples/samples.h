// Small files of other libraries' formats, which write.py makes.
#pragma once

#include "formats/file.h"
#include "formats/test_files.h"
#include "rillet/operation.h"

namespace rillet::testing {

inline std::string sample_file(const std::string& name) {
  return formats::InputFile(sample_path(name)).read_all();
}

/// Runs StableHLO that has the signature of "program.mlirbc".
inline Tensor run_program(std::string program) {
  return call("XlaCallModule", {Tensor::of({0.1F, 0.35F, 0.6F, 0.85F, 1.1F, 1.35F}, {2, 3})},
              {{"module", std::move(program)},
               {"version", 9},
               {"Tout", std::vector{DType::float32}},
               {"Sout", std::vector{Shape{2}}}});
}

}  // namespace rillet::testing
