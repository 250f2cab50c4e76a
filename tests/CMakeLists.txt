find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)

file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS *.cc)
add_executable(rillet_tests ${test_sources})
target_include_directories(rillet_tests PRIVATE .)
target_link_libraries(rillet_tests PRIVATE rillet_objects GTest::gmock GTest::gtest_main rapidcheck)
# Tests spend their time inside the library, and compile three times faster unoptimised.
target_compile_options(rillet_tests PRIVATE -O0)

add_test(NAME unit COMMAND rillet_tests --gtest_brief=1)
