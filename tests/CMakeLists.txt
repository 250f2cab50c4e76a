find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)

file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS *.cc)
add_executable(rillet_tests ${test_sources})
target_include_directories(rillet_tests PRIVATE .)
target_link_libraries(rillet_tests PRIVATE rillet_objects GTest::gmock GTest::gtest_main rapidcheck)
# Tests spend their time inside the library, and compile three times faster unoptimised.
target_compile_options(rillet_tests PRIVATE -O0)

add_dependencies(rillet_tests rillet_program cube_plugin)
set_source_files_properties(cli/program_test.cc PROPERTIES COMPILE_DEFINITIONS
  "RILLET_PROGRAM=\"$<TARGET_FILE:rillet_program>\";CUBE_PLUGIN=\"$<TARGET_FILE:cube_plugin>\"")

add_test(NAME unit COMMAND rillet_tests --gtest_brief=1)
