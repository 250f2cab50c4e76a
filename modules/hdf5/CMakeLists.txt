# The program that librillet starts, from its own folder, to read or write an HDF5 file.
add_executable(rillet_hdf5 main.cc reading.cc system.cc writing.cc)
target_include_directories(rillet_hdf5 PRIVATE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
target_include_directories(rillet_hdf5 SYSTEM PRIVATE ${RILLET_HDF5_INCLUDE_DIR})
find_library(RILLET_z_LIBRARY z REQUIRED)
target_link_libraries(rillet_hdf5 PRIVATE ${RILLET_HDF5_LIBRARY} ${RILLET_z_LIBRARY} ${CMAKE_DL_LIBS})
# It bounds its own memory, which leaves no room for a sanitizer's.
target_compile_options(rillet_hdf5 PRIVATE -fno-sanitize=all)
target_link_options(rillet_hdf5 PRIVATE -fno-sanitize=all LINKER:--as-needed,--gc-sections)
set_target_properties(rillet_hdf5 PROPERTIES OUTPUT_NAME rillet-hdf5
  RUNTIME_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
add_dependencies(rillet_objects rillet_hdf5)

# A program that holds the library itself, as the tests do, looks beside itself.
file(MAKE_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
file(CREATE_LINK ../lib/rillet-hdf5 ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/rillet-hdf5 SYMBOLIC)

if(SKBUILD)
  install(TARGETS rillet_hdf5 DESTINATION rillet/lib COMPONENT python)
elseif(RILLET_INSTALL)
  install(TARGETS rillet_hdf5 DESTINATION ${CMAKE_INSTALL_LIBDIR})
endif()
