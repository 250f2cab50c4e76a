# The layers below TensorFlow's ops and their tests, as a project of its own. It needs few
# libraries, so it is the quick way to try another processor or compiler: see `make test-aarch64`.
cmake_minimum_required(VERSION 3.25)
project(RilletKernels LANGUAGES CXX)

cmake_path(SET root NORMALIZE ${PROJECT_SOURCE_DIR}/../../)
include(${root}cmake/flags.cmake)
include(${root}cmake/batches.cmake)

find_package(fmt REQUIRED)
find_package(hwy REQUIRED)
find_package(Eigen3 REQUIRED NO_MODULE)
find_package(GTest REQUIRED)

function(glob_layers result folder)
  list(TRANSFORM ARGN REPLACE "(.+)" "${root}${folder}/\\1/*.cc")
  file(GLOB_RECURSE files CONFIGURE_DEPENDS ${ARGN})
  set(${result} ${files} PARENT_SCOPE)
endfunction()
glob_layers(sources src core ir evaluator compiler backends)
list(FILTER sources EXCLUDE REGEX "fingerprints")  # Only ops use them, and they need FarmHash.
glob_layers(tests tests core evaluator compiler backends cpu)
list(FILTER tests EXCLUDE REGEX "cgroup_test")  # It writes files as the tests of formats do.

add_library(layers OBJECT ${sources} ${root}src/runtime/devices.cc)
target_include_directories(layers PUBLIC ${root}include ${root}src)
target_link_libraries(layers PUBLIC fmt::fmt hwy::hwy Eigen3::Eigen)
compile_in_batches(layers EXCEPT "/src/backends/cpu/vector/")

add_executable(kernel_tests ${tests})
target_include_directories(kernel_tests PRIVATE ${root}tests)
target_link_libraries(kernel_tests PRIVATE layers GTest::gmock GTest::gtest_main)
target_compile_options(kernel_tests PRIVATE -O0)
set_source_files_properties(${root}tests/cpu/modelled_units.cc PROPERTIES COMPILE_OPTIONS -O2)
compile_in_batches(kernel_tests)

enable_testing()
# qemu-user cannot start threads in a forked child.
add_test(NAME kernels COMMAND kernel_tests --gtest_brief=1
  $<$<BOOL:${CMAKE_CROSSCOMPILING}>:--gtest_filter=-*Forked*> COMMAND_EXPAND_LISTS)
if(CMAKE_CROSSCOMPILING_EMULATOR)
  # The last -cpu counts, and that one has the matrix instructions.
  add_test(NAME matrix_instructions COMMAND ${CMAKE_CROSSCOMPILING_EMULATOR} -cpu max
    $<TARGET_FILE:kernel_tests> --gtest_brief=1 --gtest_filter=CpuBytes*)
endif()
