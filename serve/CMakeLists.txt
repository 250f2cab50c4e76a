# The program behind `rillet serve`. It takes protobuf from where gRPC does, not the library's copy.
find_package(CLI11 REQUIRED)

set(schema_folder ${CMAKE_CURRENT_BINARY_DIR}/generated)
set(serving_schemas ${CMAKE_CURRENT_SOURCE_DIR}/proto/api.proto ${CMAKE_CURRENT_SOURCE_DIR}/proto/files.proto)
set(serving_schema_code api.pb.cc api.pb.h files.pb.cc files.pb.h)
list(TRANSFORM serving_schema_code PREPEND ${schema_folder}/)
file(MAKE_DIRECTORY ${schema_folder})
add_custom_command(OUTPUT ${serving_schema_code}
  COMMAND ${RILLET_SERVER_PROTOC} --cpp_out ${schema_folder} -I ${CMAKE_CURRENT_SOURCE_DIR}/proto
          -I ${RILLET_SERVER_INCLUDE_DIR} ${serving_schemas}
  DEPENDS ${serving_schemas}
  COMMENT "Generating the code of the server's schemas"
  VERBATIM)
add_library(rillet_serve_schemas STATIC ${serving_schema_code})
target_include_directories(rillet_serve_schemas SYSTEM PUBLIC ${schema_folder})
target_link_libraries(rillet_serve_schemas PUBLIC rillet_server_dependencies)
target_compile_options(rillet_serve_schemas PRIVATE -w -O1)

# What turns bytes into tensors and back. A fuzzer links it too.
file(GLOB wire_sources CONFIGURE_DEPENDS core/*.cc wire/*.cc)
add_library(rillet_serve_wire STATIC ${wire_sources})
target_include_directories(rillet_serve_wire PUBLIC . ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(rillet_serve_wire PUBLIC rillet_serve_schemas rillet_fmt Threads::Threads)
compile_in_batches(rillet_serve_wire)

# The page's files become string literals.
foreach(name index.html page.css page.js)
  string(MAKE_C_IDENTIFIER ${name} variable)
  file(READ page/${name} ${variable})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS page/${name})
endforeach()
configure_file(page/page_files.h.in ${schema_folder}/page_files.h @ONLY)

file(GLOB server_sources CONFIGURE_DEPENDS *.cc models/*.cc running/*.cc api/*.cc transport/*.cc)
add_executable(rillet_serve ${server_sources} ../cli/graphviz.cc ../cli/system.cc)
set_target_properties(rillet_serve PROPERTIES OUTPUT_NAME rillet-serve)
target_link_libraries(rillet_serve PRIVATE rillet_serve_wire Rillet::rillet CLI11::CLI11)
target_link_options(rillet_serve PRIVATE LINKER:--as-needed,--gc-sections)
# These templates take long to optimise, and little of a request's time.
target_compile_options(rillet_serve PRIVATE -O1)
set_source_files_properties(flags.cc PROPERTIES COMPILE_OPTIONS -O0
  COMPILE_DEFINITIONS RILLET_VERSION="${PROJECT_VERSION}")
compile_in_batches(rillet_serve EXCEPT "/(grpc_server|sockets)\\.cc")

if(RILLET_SERVER_PREFIX)
  # gRPC needs a newer C++ runtime than the oldest systems have, and the process must have only one.
  target_link_libraries(rillet_serve PRIVATE ${RILLET_SERVER_PREFIX}/lib/libstdc++.so.6
    ${RILLET_SERVER_PREFIX}/lib/libgcc_s.so.1)
endif()

if(RILLET_INSTALL)
  file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  set_target_properties(rillet_serve PROPERTIES INSTALL_RPATH $ORIGIN/${bin_to_lib})
  install(TARGETS rillet_serve RUNTIME_DEPENDENCY_SET server_libraries)
endif()

if(RILLET_INSTALL AND RILLET_SERVER_PREFIX)
  set_property(TARGET rillet_serve APPEND PROPERTY INSTALL_RPATH $ORIGIN/${bin_to_lib}/rillet/serve)
  install(RUNTIME_DEPENDENCY_SET server_libraries DESTINATION ${CMAKE_INSTALL_LIBDIR}/rillet/serve
    PRE_EXCLUDE_REGEXES "^(ld-linux|librillet|lib(c|dl|m|pthread|rt)\\.so)"
    DIRECTORIES ${RILLET_SERVER_PREFIX}/lib)
  # Its debugging information is as large as all the other libraries.
  install(CODE "execute_process(COMMAND_ERROR_IS_FATAL ANY COMMAND ${CMAKE_STRIP}
    \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/${CMAKE_INSTALL_LIBDIR}/rillet/serve/libstdc++.so.6\")")
  install(DIRECTORY ${RILLET_SERVER_PREFIX}/share/licenses/
    DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/rillet/third-party/serve)
endif()
