# Everything that only the server links, as the target `rillet_server_dependencies`, if it is all found.
find_package(PkgConfig)
if(PKG_CONFIG_FOUND)
  pkg_check_modules(RILLET_GRPC QUIET IMPORTED_TARGET grpc++ protobuf absl_strings absl_time openssl)
endif()
find_program(RILLET_SERVER_PROTOC protoc)
find_path(RILLET_SERVER_INCLUDE_DIR google/protobuf/any.proto)
find_path(RILLET_BEAST_INCLUDE_DIR boost/beast/http.hpp)
find_path(RILLET_RAPIDJSON_INCLUDE_DIR rapidjson/document.h)

if(RILLET_GRPC_FOUND AND RILLET_SERVER_PROTOC AND RILLET_BEAST_INCLUDE_DIR AND RILLET_RAPIDJSON_INCLUDE_DIR)
  add_library(rillet_server_dependencies INTERFACE)
  target_include_directories(rillet_server_dependencies SYSTEM INTERFACE
    ${RILLET_BEAST_INCLUDE_DIR} ${RILLET_RAPIDJSON_INCLUDE_DIR})
  target_link_libraries(rillet_server_dependencies INTERFACE PkgConfig::RILLET_GRPC)
else()
  message(STATUS "The server is left out: it needs gRPC, protoc, OpenSSL, Boost.Beast and RapidJSON")
endif()
