# Turns the C++ blocks of a Markdown page into tests:
#
#     cmake -DPAGE=docs/guide.md -DOUTPUT=guide_test.cc -P doc_examples.cmake
#
# A block that is followed by a text block runs, and must print that text. Any other is compiled.
file(READ ${PAGE} rest)
cmake_path(GET PAGE STEM page)
string(MAKE_C_IDENTIFIER ${page} suite)
set(code "#include <gtest/gtest.h>\n#include <rillet/rillet.h>\n#include <iostream>\nnamespace rl = rillet;\n")

# Moves what precedes the marker into `head`, and drops the marker. `found` says if there was one.
macro(take_until marker)
  string(FIND "${rest}" "${marker}" position)
  string(COMPARE NOTEQUAL ${position} -1 found)
  if(found)
    string(SUBSTRING "${rest}" 0 ${position} head)
    string(LENGTH "${marker}" length)
    math(EXPR position "${position} + ${length}")
    string(SUBSTRING "${rest}" ${position} -1 rest)
  endif()
endmacro()

set(number 0)
take_until("```cpp\n")
while(found)
  math(EXPR number "${number} + 1")
  take_until("```\n")
  string(APPEND code "[[maybe_unused]] static void example_${number}() {\n${head}}\n")
  if(rest MATCHES "^\n```text\n")
    take_until("```text\n")
    take_until("```\n")
    string(APPEND code "TEST(Docs_${suite}, Example${number}) {
  testing::internal::CaptureStdout();
  example_${number}();
  std::cout.flush();
  EXPECT_EQ(testing::internal::GetCapturedStdout(), R\"text(${head})text\");
}\n")
  endif()
  take_until("```cpp\n")
endwhile()
file(WRITE ${OUTPUT} "${code}")
