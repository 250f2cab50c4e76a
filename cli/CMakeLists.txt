find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

file(GLOB program_sources CONFIGURE_DEPENDS *.cc)
add_executable(rillet_program ${program_sources})
set_target_properties(rillet_program PROPERTIES OUTPUT_NAME rillet)
target_link_libraries(rillet_program PRIVATE
  Rillet::rillet CLI11::CLI11 nlohmann_json::nlohmann_json rillet_fmt Threads::Threads)
# These files take no time to run, but optimising CLI11 and the JSON library does.
set_source_files_properties(main.cc inspect.cc literals.cc PROPERTIES COMPILE_OPTIONS -O0)
set_source_files_properties(main.cc PROPERTIES COMPILE_DEFINITIONS RILLET_VERSION="${PROJECT_VERSION}")
compile_in_batches(rillet_program)

if(RILLET_INSTALL)
  file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  set_target_properties(rillet_program PROPERTIES INSTALL_RPATH $ORIGIN/${bin_to_lib})
  install(TARGETS rillet_program)
endif()
