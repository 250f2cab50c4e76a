# The extension module of the Python package. pyproject.toml builds it into a wheel, and
# `make python` into build/python, from where the package can be imported as it is.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module
  ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_DIR OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

set(package ${CMAKE_CURRENT_BINARY_DIR}/rillet)
file(GLOB module_sources CONFIGURE_DEPENDS native/*.cc)
nanobind_add_module(rillet_python STABLE_ABI NB_SUPPRESS_WARNINGS NB_DOMAIN rillet ${module_sources})
target_link_libraries(rillet_python PRIVATE Rillet::rillet)
set_source_files_properties(native/module.cc PROPERTIES
  COMPILE_DEFINITIONS RILLET_VERSION="${PROJECT_VERSION}")
set_target_properties(rillet_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package})
compile_in_batches(rillet_python)
add_dependencies(rillet_python rillet_program)

if(SKBUILD)
  # A wheel cannot hold links, so the library's file is named by its soname.
  set_property(TARGET rillet PROPERTY VERSION)
  set_target_properties(rillet_python PROPERTIES INSTALL_RPATH $ORIGIN/lib)
  set_target_properties(rillet_program PROPERTIES INSTALL_RPATH $ORIGIN/../lib)
  install(TARGETS rillet_python DESTINATION rillet COMPONENT python)
  install(TARGETS rillet LIBRARY DESTINATION rillet/lib COMPONENT python NAMELINK_SKIP)
  install(TARGETS rillet_program DESTINATION rillet/bin COMPONENT python)
  install(DIRECTORY ${license_folders} DESTINATION rillet/third-party COMPONENT python)
  if(TARGET rillet_cuda)
    add_dependencies(rillet_python rillet_cuda)
    install(TARGETS rillet_cuda LIBRARY DESTINATION rillet/lib COMPONENT python)
  endif()
else()
  file(MAKE_DIRECTORY ${package})
  file(GLOB modules CONFIGURE_DEPENDS rillet/*.py)
  foreach(module IN LISTS modules)
    cmake_path(GET module FILENAME name)
    file(CREATE_LINK ${module} ${package}/${name} SYMBOLIC)
  endforeach()
  file(CREATE_LINK ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} ${package}/bin SYMBOLIC)
endif()
