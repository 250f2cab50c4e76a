# Every build compiles the fuzzers, so that they stay in step. Only one with libFuzzer links them.
set(fuzzers data files models ops)

add_library(fuzz_common OBJECT harness.cc mutation.cc graph_mutation.cc)
add_library(fuzz_data_objects OBJECT data.cc checkpoints.cc)
add_library(fuzz_files_objects OBJECT files.cc)
add_library(fuzz_models_objects OBJECT models.cc)
add_library(fuzz_ops_objects OBJECT ops.cc op_seeds.cc)
foreach(objects fuzz_common fuzz_data_objects fuzz_files_objects fuzz_models_objects fuzz_ops_objects)
  target_include_directories(${objects} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(${objects} PRIVATE rillet_objects)
  target_compile_options(${objects} PRIVATE -O0)
endforeach()

if(CMAKE_CXX_FLAGS_RELEASE MATCHES fuzzer-no-link)
  foreach(name IN LISTS fuzzers)
    add_executable(fuzz_${name} EXCLUDE_FROM_ALL)
    target_link_libraries(fuzz_${name} PRIVATE
      fuzz_${name}_objects fuzz_common test_samples rillet_objects)
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  endforeach()
endif()

# The server has another protobuf than the library, so its fuzzer links the shared library alone.
if(TARGET rillet_serve_wire)
  add_library(fuzz_json_objects OBJECT json.cc)
  target_link_libraries(fuzz_json_objects PUBLIC rillet_serve_wire Rillet::rillet)
  target_compile_options(fuzz_json_objects PRIVATE -O0)
  if(CMAKE_CXX_FLAGS_RELEASE MATCHES fuzzer-no-link)
    add_executable(fuzz_json EXCLUDE_FROM_ALL)
    target_link_libraries(fuzz_json PRIVATE fuzz_json_objects)
    target_link_options(fuzz_json PRIVATE -fsanitize=fuzzer)
  endif()
endif()
