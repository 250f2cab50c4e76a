//     from_cxx17 [MODEL]
#include <iostream>

#include "predictor.h"

int main(int argc, char** argv) try {
  const Predictor predict = argc > 1 ? load_predictor(argv[1]) : doubling_predictor();
  std::cout << "C++" << __cplusplus / 100 % 100 << " got";
  for (const float value : predict({1, 2, 3})) std::cout << ' ' << value;
  std::cout << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
