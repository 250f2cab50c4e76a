# The CUDA module, with an emulator in the place of NVIDIA's libraries.
file(GLOB emulator_sources CONFIGURE_DEPENDS emulator/*.cc)
add_library(emulated_cuda MODULE ${emulator_sources})
target_link_libraries(emulated_cuda PRIVATE rillet_cuda_objects ${CMAKE_DL_LIBS})
target_link_options(emulated_cuda PRIVATE ${no_undefined_symbols} LINKER:-Bsymbolic-functions)
target_compile_options(emulated_cuda PRIVATE -O3)
set_source_files_properties(emulator/nvrtc.cc PROPERTIES COMPILE_DEFINITIONS
  "SHIM=\"${CMAKE_CURRENT_SOURCE_DIR}/emulator/shim.h\"")

add_executable(compile_kernels compile_kernels.cc ${PROJECT_SOURCE_DIR}/modules/nvidia/compiler.cc
  ${PROJECT_SOURCE_DIR}/modules/nvidia/disk_cache.cc)
target_include_directories(compile_kernels PRIVATE ${PROJECT_SOURCE_DIR}/modules/nvidia
  $<TARGET_PROPERTY:rillet_cuda_objects,INTERFACE_INCLUDE_DIRECTORIES>)
target_link_libraries(compile_kernels PRIVATE ${RILLET_nvrtc_LIBRARY})

# Without RILLET_CUDA_MODULE, this program runs on a real GPU.
add_executable(cuda_tests faults_test.cc harness.cc kernels_test.cc libraries_test.cc runtime_test.cc)
target_link_libraries(cuda_tests PRIVATE rillet_objects backend_tests GTest::gmock GTest::gtest_main)
target_compile_options(cuda_tests PRIVATE -O0)
add_dependencies(cuda_tests emulated_cuda rillet_cuda)

# The emulator's fibres would confuse a sanitizer.
if(CMAKE_CXX_FLAGS_RELEASE MATCHES sanitize)
  return()
endif()

set(emulated RILLET_CUDA_MODULE=$<TARGET_FILE:emulated_cuda>)
add_test(NAME cuda COMMAND cuda_tests --gtest_brief=1 --gtest_filter=Cuda*)
set_tests_properties(cuda PROPERTIES ENVIRONMENT ${emulated})
add_test(NAME cuda_program COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check_program.sh
  $<TARGET_FILE:rillet_program> $<TARGET_FILE:emulated_cuda> $<TARGET_FILE:rillet_cuda>)
if(RILLET_BUILD_C_API)
  add_test(NAME cuda_c_api COMMAND c_api_tests --gtest_brief=1 --gtest_filter=Rillet.*)
  set_tests_properties(cuda_c_api PROPERTIES ENVIRONMENT "${emulated};RILLET_BACKEND=cuda")
endif()
if(MPI_FOUND)
  add_test(NAME cuda_ranks COMMAND ${mpirun} -n 2 $<TARGET_FILE:distributed_tests> --gtest_brief=1)
  set_tests_properties(cuda_ranks PROPERTIES ENVIRONMENT
    "${emulated};RILLET_NCCL_LIBRARY=$<TARGET_FILE:emulated_cuda>;RILLET_TEST_ON_GPU=1")
endif()
