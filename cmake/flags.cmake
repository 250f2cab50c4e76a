# How Rillet is compiled. All of this ends with Rillet's own directory, so a parent project keeps
# its settings.
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_UNITY_BUILD OFF)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

# The kernels are tuned and tested at -O2. Unoptimised, they are of no use even to someone who
# debugs the program around them.
string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")
if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  string(APPEND CMAKE_CXX_FLAGS " -O2 -DNDEBUG")
endif()

# How an element rounds must not depend on the stage, or the width of the stage, that computes it.
cmake_path(SET vector_kernels NORMALIZE ${CMAKE_CURRENT_LIST_DIR}/../src/backends/cpu/vector)
set_source_files_properties(${vector_kernels}/chain.cc ${vector_kernels}/elementwise.cc
  ${vector_kernels}/elementwise_plain.cc
  PROPERTIES COMPILE_OPTIONS "-ffp-contract=off;$<$<CXX_COMPILER_ID:Clang,AppleClang>:-fenable-matrix;-DRILLET_MATRIX_TYPES>")
# A byte must come out as it does in TensorFlow, which rounds after each op.
file(GLOB byte_kernels ${vector_kernels}/bytes*.cc)
set_source_files_properties(${byte_kernels} PROPERTIES COMPILE_OPTIONS -ffp-contract=off)

# Designated initialisers leave fields at their defaults on purpose.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers)
# g++ 12 reports overlaps and overflows that cannot happen inside std::string and std::vector.
add_compile_options(
  "$<$<CXX_COMPILER_ID:GNU>:-Wno-restrict;-Wno-stringop-overflow;-Wno-array-bounds>")
# clang 19 reports a deprecated call inside the std::stable_sort of g++ 12's library.
add_compile_options($<$<CXX_COMPILER_ID:Clang>:-Wno-deprecated-declarations>)

# The linker drops what nothing uses. A unique symbol could not be made local to the static library.
add_compile_options(-ffunction-sections -fdata-sections $<$<CXX_COMPILER_ID:GNU>:-fno-gnu-unique>)

# A library gets a sanitizer's functions only from the program that loads it.
if(NOT CMAKE_CXX_FLAGS_RELEASE MATCHES sanitize)
  set(no_undefined_symbols LINKER:--no-undefined)
endif()
set(library_link_options LINKER:-Bsymbolic-functions,--as-needed,--gc-sections ${no_undefined_symbols})

if(NOT PROJECT_IS_TOP_LEVEL)
  string(APPEND CMAKE_CXX_FLAGS_DEBUG " -O2 -DNDEBUG")
  # A parent's warnings are for its own code, and its -ffast-math would lose NaN and infinity.
  add_compile_options(-w -fno-fast-math)
endif()
