# The code that protoc generates from src/formats/tensorflow/proto, as the target `rillet_schemas`.

# Generated code needs the runtime of its own version. Where the system has another, it is built.
function(fits_bundled_protobuf fits protoc)
  execute_process(COMMAND ${protoc} --version OUTPUT_VARIABLE version)
  if(NOT version MATCHES " 3\\.21\\.")
    set(${fits} FALSE PARENT_SCOPE)
  endif()
endfunction()
find_program(RILLET_PROTOC protoc VALIDATOR fits_bundled_protobuf)
set(protoc ${RILLET_PROTOC})
if(NOT protoc)
  set(protoc rillet_protoc)
  set(compiler ${protobuf_source}/src/google/protobuf/compiler)
  file(GLOB sources ${compiler}/*.cc ${compiler}/cpp/*.cc)
  list(FILTER sources EXCLUDE REGEX "(test|/main|/mock)[^/]*$")
  add_executable(rillet_protoc ${sources} tools/protoc_main.cc)
  target_link_libraries(rillet_protoc PRIVATE rillet_protobuf)
  target_compile_options(rillet_protoc PRIVATE -w -O0)
endif()

# Generates the code of some schemas, which are named relative to `from`, in the folder `into`.
function(generate_schemas result from into)
  list(TRANSFORM ARGN PREPEND ${from}/ OUTPUT_VARIABLE files)
  list(TRANSFORM ARGN REPLACE "(.+)\\.proto" "${into}/\\1.pb.cc" OUTPUT_VARIABLE code)
  list(TRANSFORM ARGN REPLACE "(.+)\\.proto" "${into}/\\1.pb.h" OUTPUT_VARIABLE headers)
  file(MAKE_DIRECTORY ${into})
  add_custom_command(
    OUTPUT ${code} ${headers}
    COMMAND ${protoc} --cpp_out ${into} -I ${from} -I ${PROJECT_SOURCE_DIR}/src
            -I ${protobuf_source}/src ${ARGN}
    DEPENDS ${files} ${schema_files}
    COMMENT "Generating the code of schemas"
    VERBATIM)
  set(${result} ${code} ${headers} PARENT_SCOPE)
endfunction()

file(GLOB schema_files CONFIGURE_DEPENDS src/formats/tensorflow/proto/*.proto)
file(GLOB schemas RELATIVE ${PROJECT_SOURCE_DIR}/src ${schema_files})
generate_schemas(schema_code ${PROJECT_SOURCE_DIR}/src ${PROJECT_BINARY_DIR}/generated ${schemas})
add_library(rillet_schemas STATIC ${schema_code})
target_include_directories(rillet_schemas SYSTEM PUBLIC ${PROJECT_BINARY_DIR}/generated)
target_link_libraries(rillet_schemas PUBLIC rillet_protobuf)

if(RILLET_WITH_TEXT)
  set(folder ${PROJECT_BINARY_DIR}/generated/sentencepiece)
  generate_schemas(code ${sentencepiece_source}/src ${folder} sentencepiece.proto sentencepiece_model.proto)
  target_sources(rillet_sentencepiece PRIVATE ${code})
  target_include_directories(rillet_sentencepiece SYSTEM PUBLIC ${folder})
endif()
