# The code that protoc generates from src/formats/tensorflow/proto, as the target `rillet_schemas`.
file(GLOB schemas CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/src src/formats/tensorflow/proto/*.proto)
set(generated ${PROJECT_BINARY_DIR}/generated)
list(TRANSFORM schemas PREPEND ${PROJECT_SOURCE_DIR}/src/ OUTPUT_VARIABLE schema_files)
list(TRANSFORM schemas REPLACE "(.+)\\.proto" "${generated}/\\1.pb.cc" OUTPUT_VARIABLE schema_code)
list(TRANSFORM schemas REPLACE "(.+)\\.proto" "${generated}/\\1.pb.h" OUTPUT_VARIABLE schema_headers)

file(MAKE_DIRECTORY ${generated})
add_custom_command(
  OUTPUT ${schema_code} ${schema_headers}
  COMMAND protobuf::protoc --cpp_out ${generated} -I ${PROJECT_SOURCE_DIR}/src
          -I ${Protobuf_INCLUDE_DIR} ${schemas}
  DEPENDS ${schema_files}
  COMMENT "Generating the file schemas"
  VERBATIM)

add_library(rillet_schemas STATIC ${schema_code} ${schema_headers})
target_include_directories(rillet_schemas SYSTEM PUBLIC ${generated})
target_link_libraries(rillet_schemas PUBLIC protobuf::libprotobuf)
