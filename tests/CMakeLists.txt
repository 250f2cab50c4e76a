find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)
find_package(nlohmann_json REQUIRED)

file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS *.cc)
list(FILTER test_sources EXCLUDE REGEX "/tests/(backends|capi|cuda|hosts|install|tensorflow)/")
# The fuzzers take their seeds from these too.
file(GLOB sample_sources CONFIGURE_DEPENDS formats/test_files.cc ops/op_samples.cc ops/samples/*.cc)
list(REMOVE_ITEM test_sources ${sample_sources})
add_library(test_samples OBJECT ${sample_sources})
target_include_directories(test_samples PUBLIC .)
target_link_libraries(test_samples PRIVATE rillet_objects)
target_compile_options(test_samples PRIVATE -O0)
set_property(SOURCE formats/test_files.cc PROPERTY COMPILE_DEFINITIONS
  "RILLET_SAMPLE_FILES=\"${CMAKE_CURRENT_SOURCE_DIR}/formats/samples\"")
compile_in_batches(test_samples)

# Property tests that hold for every back end.
file(GLOB backend_sources CONFIGURE_DEPENDS backends/*.cc)
add_library(backend_tests OBJECT ${backend_sources})
target_include_directories(backend_tests PUBLIC .)
target_link_libraries(backend_tests PRIVATE rillet_objects GTest::gtest)
target_compile_options(backend_tests PRIVATE -O0)
compile_in_batches(backend_tests)

add_executable(rillet_tests ${test_sources})
target_include_directories(rillet_tests PRIVATE .)
target_link_libraries(rillet_tests PRIVATE rillet_objects test_samples backend_tests GTest::gmock
  GTest::gtest_main rapidcheck nlohmann_json::nlohmann_json)
# Tests spend their time inside the library, and compile three times faster unoptimised.
target_compile_options(rillet_tests PRIVATE -O0)
set_source_files_properties(cpu/modelled_units.cc PROPERTIES COMPILE_OPTIONS -O2)
compile_in_batches(rillet_tests)

add_dependencies(rillet_tests rillet_program cube_plugin)
set_source_files_properties(cli/program_test.cc cli/train_test.cc PROPERTIES COMPILE_DEFINITIONS
  "RILLET_PROGRAM=\"$<TARGET_FILE:rillet_program>\";CUBE_PLUGIN=\"$<TARGET_FILE:cube_plugin>\"")
set_property(SOURCE cli/train_test.cc APPEND PROPERTY COMPILE_DEFINITIONS
  "RILLET_STORED_FILES=\"${CMAKE_CURRENT_SOURCE_DIR}/stored\"")

add_test(NAME unit COMMAND rillet_tests --gtest_brief=1)

# What `make test-threads` builds.
if(CMAKE_CXX_FLAGS_RELEASE MATCHES sanitize=thread)
  add_executable(thread_tests runtime/threads_test.cc runtime/weights_test.cc formats/queues_test.cc
    core/threads_test.cc runtime/plan_cache_test.cc runtime/host_threads_test.cc train/dataset_test.cc runtime/shared_model.cc formats/test_files.cc)
  target_include_directories(thread_tests PRIVATE .)
  target_compile_definitions(thread_tests PRIVATE RILLET_THREAD_SANITIZER)
  target_link_libraries(thread_tests PRIVATE rillet_objects GTest::gmock GTest::gtest_main)
endif()

if(RILLET_BUILD_C_API)
  add_subdirectory(capi)
endif()

if(MPI_FOUND)
  # Ranks on this machine alone, over shared memory, however few its cores.
  set(mpirun ${MPIEXEC_EXECUTABLE} --allow-run-as-root --oversubscribe --bind-to none
    --mca plm isolated --mca oob_tcp_if_include lo --mca pml ob1 --mca btl self,vader)
  # Open MPI leaks, from modules that it unloads, which no suppression can name.
  list(APPEND mpirun -x ASAN_OPTIONS=detect_leaks=0)
  add_executable(distributed_tests train/distributed_test.cc)
  target_include_directories(distributed_tests PRIVATE .)
  target_link_libraries(distributed_tests PRIVATE Rillet::rillet GTest::gmock GTest::gtest_main)
  target_compile_options(distributed_tests PRIVATE -O0)
  add_dependencies(distributed_tests rillet_mpi)
  add_dependencies(rillet_tests rillet_mpi)
  list(JOIN mpirun " " mpirun_line)
  set_property(SOURCE cli/train_test.cc APPEND PROPERTY COMPILE_DEFINITIONS "MPIRUN=\"${mpirun_line}\"")
  foreach(ranks 2 4)
    add_test(NAME ranks_${ranks}
      COMMAND ${mpirun} -n ${ranks} $<TARGET_FILE:distributed_tests> --gtest_brief=1)
  endforeach()
endif()

if(RILLET_CUDA_FOUND)
  add_subdirectory(cuda)
endif()

# The examples in the manual, against the shared library as users link it.
add_executable(doc_tests)
set(extractor ${PROJECT_SOURCE_DIR}/cmake/doc_examples.cmake)
foreach(page README docs/guide docs/training docs/adding-an-op docs/datasets docs/distributed docs/profiling
        docs/safety docs/embedding docs/fine-tuning)
  cmake_path(GET page STEM name)
  add_custom_command(OUTPUT ${name}_test.cc
    COMMAND ${CMAKE_COMMAND} -DPAGE=${PROJECT_SOURCE_DIR}/${page}.md -DOUTPUT=${name}_test.cc -P ${extractor}
    DEPENDS ${PROJECT_SOURCE_DIR}/${page}.md ${extractor})
  target_sources(doc_tests PRIVATE ${name}_test.cc)
endforeach()
target_link_libraries(doc_tests PRIVATE Rillet::rillet GTest::gtest_main)
target_compile_options(doc_tests PRIVATE -O0)
add_test(NAME docs COMMAND doc_tests --gtest_brief=1)

add_subdirectory(hosts)

# What the Python tests in tensorflow/ run.
add_executable(tensorflow_driver tensorflow/driver.cc)
target_link_libraries(tensorflow_driver PRIVATE Rillet::rillet)
target_compile_options(tensorflow_driver PRIVATE -O0)

if(CMAKE_BUILD_TYPE STREQUAL Release AND NOT CMAKE_CXX_FLAGS_RELEASE MATCHES sanitize)
  add_test(NAME library COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/install/check_library.sh $<TARGET_FILE:rillet>
    $<$<TARGET_EXISTS:rillet_c_api>:$<TARGET_FILE:rillet_c_api>> COMMAND_EXPAND_LISTS)
endif()
