cmake_minimum_required(VERSION 3.25)
project(Rillet VERSION 0.2.0 LANGUAGES CXX
  DESCRIPTION "TensorFlow's dataflow runtime as a small, fast C++20 library")

# Inside another project, only the library is built unless that project asks for more.
option(RILLET_BUILD_STATIC "Build the static library too" ${PROJECT_IS_TOP_LEVEL})
option(RILLET_BUILD_PROGRAM "Build the rillet program" ${PROJECT_IS_TOP_LEVEL})
option(RILLET_BUILD_SERVER "Build the program behind `rillet serve`, if gRPC is found" ${PROJECT_IS_TOP_LEVEL})
option(RILLET_BUILD_MPI "Build the module for data parallelism, if MPI is found" ${PROJECT_IS_TOP_LEVEL})
option(RILLET_BUILD_CUDA "Build the module for NVIDIA GPUs, if the CUDA toolkit is found" ${PROJECT_IS_TOP_LEVEL})
option(RILLET_BUILD_HDF5 "Build the module for Keras files, if HDF5 is found" ON)
option(RILLET_BUILD_PYTHON "Build the Python package, and the program that it carries" OFF)
option(RILLET_BUILD_C_API "Build the drop-in libtensorflow" ${PROJECT_IS_TOP_LEVEL})
option(RILLET_BUILD_EXAMPLES "Build the examples" ${PROJECT_IS_TOP_LEVEL})
option(RILLET_BUILD_TESTS "Build the tests, and the program that they run" ${PROJECT_IS_TOP_LEVEL})
option(RILLET_INSTALL "Give rules to cmake --install" ${PROJECT_IS_TOP_LEVEL})
option(RILLET_SELF_CONTAINED "Link the C libraries' archives, which must be position-independent" OFF)

include(cmake/flags.cmake)
include(cmake/batches.cmake)
include(cmake/optional_parts.cmake)
include(cmake/dependencies.cmake)

# An object library, so that tests reach the symbols which the shared library hides.
file(GLOB_RECURSE library_sources CONFIGURE_DEPENDS src/*.cc)
list(REMOVE_ITEM library_sources ${optional_sources})
add_library(rillet_objects OBJECT ${library_sources})
target_include_directories(rillet_objects BEFORE PUBLIC include src)
target_link_libraries(rillet_objects PUBLIC rillet_dependencies)
# A vector kernel includes itself once per instruction set. The batches are the same in every build.
compile_in_batches(rillet_objects EXCEPT "/src/(backends/cpu/vector|numerics)/")
list(REMOVE_ITEM optional_sources ${left_out_sources})
target_sources(rillet_objects PRIVATE ${optional_sources})

# Hidden visibility does not cover the standard library's templates, so this lists what is Rillet's:
# functions, const methods, and the type information and tables of its classes.
set(public_symbols _ZN6rillet* _ZNK6rillet* _ZNKR6rillet* _ZTIN6rillet* _ZTSN6rillet* _ZTVN6rillet*)

# Makes a shared library of Rillet. A new field in an options struct keeps the API but not the ABI,
# so `interface_version` has the minor version.
function(add_shared_rillet target interface_version)
  add_library(${target} SHARED)
  target_link_libraries(${target} PRIVATE rillet_objects)
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_compile_features(${target} PUBLIC cxx_std_20)
  set(export_list ${CMAKE_CURRENT_BINARY_DIR}/${target}.map)
  configure_file(${PROJECT_SOURCE_DIR}/cmake/exports.map.in ${export_list} @ONLY)
  target_link_options(${target} PRIVATE LINKER:--version-script=${export_list} ${library_link_options})
  set_target_properties(${target} PROPERTIES LINK_DEPENDS ${export_list} SOVERSION ${interface_version})
endfunction()

add_shared_rillet(rillet ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
set_target_properties(rillet PROPERTIES VERSION ${PROJECT_VERSION})
add_library(Rillet::rillet ALIAS rillet)

if(RILLET_BUILD_STATIC OR RILLET_BUILD_TESTS)
  include(cmake/static.cmake)
endif()

if(RILLET_INSTALL)
  include(cmake/install.cmake)
endif()

if(RILLET_BUILD_PROGRAM OR RILLET_BUILD_PYTHON OR RILLET_BUILD_TESTS)
  add_subdirectory(cli)
endif()

if(RILLET_BUILD_SERVER)
  include(cmake/server.cmake)
  if(TARGET rillet_server_dependencies)
    add_subdirectory(serve)
  endif()
endif()

if(RILLET_BUILD_CUDA)
  include(cmake/cuda.cmake)
  if(RILLET_CUDA_FOUND)
    add_subdirectory(modules/nvidia)
  endif()
endif()

if(RILLET_BUILD_HDF5)
  find_path(RILLET_HDF5_INCLUDE_DIR hdf5.h PATH_SUFFIXES hdf5/serial)
  find_library(RILLET_HDF5_LIBRARY NAMES hdf5_serial hdf5 NAMES_PER_DIR)
  if(RILLET_HDF5_INCLUDE_DIR AND RILLET_HDF5_LIBRARY)
    add_subdirectory(modules/hdf5)
  endif()
endif()

if(RILLET_BUILD_PYTHON)
  add_subdirectory(python)
endif()

if(RILLET_BUILD_C_API)
  add_subdirectory(capi)
endif()

if(RILLET_BUILD_MPI)
  find_package(MPI COMPONENTS CXX)
  if(MPI_FOUND)
    add_subdirectory(modules/mpi)
  endif()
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
  add_subdirectory(fuzz)

  add_executable(op_table tools/op_table.cc)
  target_link_libraries(op_table PRIVATE rillet_objects)
  add_subdirectory(bench)
endif()

if(RILLET_INSTALL AND PROJECT_IS_TOP_LEVEL)
  include(cmake/package.cmake)
endif()
