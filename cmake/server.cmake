# Everything that only the server links, as the target `rillet_server_dependencies`, if it is all found.
# With RILLET_SERVER_PREFIX, it comes from there, and is installed with the server.

# Gives the target a copy of RapidJSON without two faults of its release 1.1.0: an unused assignment
# to a constant, which clang 19 refuses, and sums on a null pointer, at which UBSan stops.
function(mend_rapidjson target)
  set(original ${RILLET_RAPIDJSON_INCLUDE_DIR}/rapidjson)
  set(copy ${PROJECT_BINARY_DIR}/sources/rapidjson)
  file(COPY ${original} DESTINATION ${copy} REGEX "/(document|stack)\\.h$" EXCLUDE)
  foreach(header document.h internal/stack.h)
    file(READ ${original}/${header} code)
    string(REPLACE "{ s = rhs.s; length = rhs.length; }" "= delete;" code "${code}")
    string(REGEX REPLACE "stackTop_ \\+ (sizeof\\(T\\) \\* count) (>|<=) stackEnd_"
      "\\1 \\2 size_t(stackEnd_ - stackTop_)" code "${code}")
    file(CONFIGURE OUTPUT ${copy}/rapidjson/${header} CONTENT "@code@" @ONLY)
  endforeach()
  target_include_directories(${target} SYSTEM INTERFACE ${copy})
endfunction()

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
    mend_rapidjson(rillet_server_dependencies)
    target_include_directories(rillet_server_dependencies SYSTEM INTERFACE
      ${RILLET_BEAST_INCLUDE_DIR} ${RILLET_RAPIDJSON_INCLUDE_DIR})
    target_link_libraries(rillet_server_dependencies INTERFACE PkgConfig::RILLET_GRPC)
  elseif(RILLET_SERVER_PREFIX AND RILLET_INSTALL)
    message(FATAL_ERROR "The server's libraries are not in ${RILLET_SERVER_PREFIX}")
  else()
    message(STATUS "The server is left out: it needs gRPC, protoc, OpenSSL, Boost.Beast and RapidJSON")
  endif()
endblock()
