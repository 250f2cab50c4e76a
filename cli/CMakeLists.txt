find_package(CLI11 REQUIRED)

file(GLOB program_sources CONFIGURE_DEPENDS *.cc)
add_executable(rillet_program ${program_sources})
set_target_properties(rillet_program PROPERTIES OUTPUT_NAME rillet)
target_link_libraries(rillet_program PRIVATE Rillet::rillet CLI11::CLI11 fmt::fmt)
# Parsing a command line takes no time, but optimising CLI11 does.
set_source_files_properties(main.cc PROPERTIES
  COMPILE_OPTIONS -O0
  COMPILE_DEFINITIONS RILLET_VERSION="${PROJECT_VERSION}")
