# Everything that only the server links, as the target `rillet_server_dependencies`, if it is all found.
# With RILLET_SERVER_PREFIX, it comes from there, and is installed with the server.
block()
  list(PREPEND CMAKE_PREFIX_PATH ${RILLET_SERVER_PREFIX})
  find_package(PkgConfig)
  if(PKG_CONFIG_FOUND)
    pkg_check_modules(RILLET_GRPC QUIET IMPORTED_TARGET grpc++ protobuf absl_strings absl_synchronization absl_time openssl)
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
  elseif(RILLET_SERVER_PREFIX AND RILLET_INSTALL)
    message(FATAL_ERROR "The server's libraries are not in ${RILLET_SERVER_PREFIX}")
  else()
    message(STATUS "The server is left out: it needs gRPC, protoc, OpenSSL, Boost.Beast and RapidJSON")
  endif()
endblock()
