cmake_minimum_required(VERSION 3.25)
project(Rillet VERSION 0.1.0 LANGUAGES CXX)

option(RILLET_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(RILLET_BUILD_EXAMPLES "Build the examples" ${PROJECT_IS_TOP_LEVEL})

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

# Designated initialisers leave fields at their defaults on purpose.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers)
# g++ 12 reports overlaps and overflows that cannot happen inside std::string and std::vector.
add_compile_options(
  "$<$<CXX_COMPILER_ID:GNU>:-Wno-restrict;-Wno-stringop-overflow;-Wno-array-bounds>")

include(cmake/dependencies.cmake)
include(cmake/schemas.cmake)

# An object library, so that tests reach the symbols which the shared library hides, and so that
# no linker drops an op family that nothing refers to by name.
file(GLOB_RECURSE library_sources CONFIGURE_DEPENDS src/*.cc)
add_library(rillet_objects OBJECT ${library_sources})
target_include_directories(rillet_objects PUBLIC include src)
target_link_libraries(rillet_objects PUBLIC rillet_dependencies)
# Fusing two instructions into one function must not change how they round.
set_source_files_properties(src/cpu/vector/elementwise.cc PROPERTIES COMPILE_OPTIONS -ffp-contract=off)

add_library(rillet SHARED)
add_library(Rillet::rillet ALIAS rillet)
target_link_libraries(rillet PRIVATE rillet_objects)
target_include_directories(rillet PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_compile_features(rillet PUBLIC cxx_std_20)
set(export_list ${PROJECT_SOURCE_DIR}/cmake/exports.map)
target_link_options(rillet PRIVATE
  LINKER:--version-script=${export_list} LINKER:-Bsymbolic-functions LINKER:--as-needed)
set_target_properties(rillet PROPERTIES LINK_DEPENDS ${export_list})

add_subdirectory(cli)

# Optional: -DCMAKE_DISABLE_FIND_PACKAGE_MPI=ON leaves it out.
set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI COMPONENTS CXX)
if(MPI_FOUND)
  add_subdirectory(mpi)
endif()

if(RILLET_BUILD_EXAMPLES)
  file(GLOB example_sources CONFIGURE_DEPENDS examples/*.cc)
  foreach(source IN LISTS example_sources)
    cmake_path(GET source STEM example)
    add_executable(${example} ${source})
    target_link_libraries(${example} PRIVATE Rillet::rillet)
  endforeach()
endif()

if(RILLET_BUILD_EXAMPLES OR RILLET_BUILD_TESTS)
  add_library(cube_plugin MODULE examples/plugin/cube.cc)
  target_link_libraries(cube_plugin PRIVATE Rillet::rillet)
endif()

if(RILLET_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)

  add_executable(op_table tools/op_table.cc)
  target_link_libraries(op_table PRIVATE rillet_objects)
  foreach(benchmark eager varying_shapes)
    add_executable(bench_${benchmark} bench/${benchmark}.cc)
    target_link_libraries(bench_${benchmark} PRIVATE Rillet::rillet)
  endforeach()
endif()
