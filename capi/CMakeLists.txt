# libtensorflow.so.2. It holds all of Rillet, so that a program switches by replacing one file.
set(tensorflow_version 2.19.1)

generate_schemas(schema_code ${CMAKE_CURRENT_SOURCE_DIR} ${CMAKE_CURRENT_BINARY_DIR} c_api.proto)
file(GLOB c_api_sources CONFIGURE_DEPENDS *.cc)
add_library(rillet_c_api SHARED ${c_api_sources} ${schema_code})
target_link_libraries(rillet_c_api PRIVATE rillet_objects)
target_include_directories(rillet_c_api PUBLIC include)
target_include_directories(rillet_c_api SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
find_path(RILLET_dlpack_INCLUDE_DIR dlpack/dlpack.h REQUIRED)
target_include_directories(rillet_c_api SYSTEM PRIVATE ${RILLET_dlpack_INCLUDE_DIR})
set_source_files_properties(status.cc PROPERTIES
  COMPILE_DEFINITIONS TENSORFLOW_VERSION="${tensorflow_version}")
compile_in_batches(rillet_c_api)

set(export_list ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(rillet_c_api PRIVATE LINKER:--version-script=${export_list},--exclude-libs,ALL
  ${library_link_options})
set(folder ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/libtensorflow)
set_target_properties(rillet_c_api PROPERTIES
  OUTPUT_NAME tensorflow SOVERSION 2 LIBRARY_OUTPUT_DIRECTORY ${folder} LINK_DEPENDS ${export_list})

# Programs that name TensorFlow's other libraries get this one again, which loads only once.
set(aliases framework.so.2 framework.so cc.so.2 cc.so)
list(TRANSFORM aliases PREPEND ${folder}/libtensorflow_)
file(MAKE_DIRECTORY ${folder})
foreach(alias IN LISTS aliases)
  file(CREATE_LINK libtensorflow.so.2 ${alias} SYMBOLIC)
endforeach()

if(TARGET rillet_cuda)
  file(CREATE_LINK ../librillet_cuda.so ${folder}/librillet_cuda.so SYMBOLIC)
endif()

# A prefix of its own, laid out as TensorFlow's archive, so that it hides no real TensorFlow.
if(RILLET_INSTALL)
  set(prefix ${CMAKE_INSTALL_LIBDIR}/rillet/libtensorflow)
  configure_file(tensorflow.pc.in tensorflow.pc @ONLY)
  install(TARGETS rillet_c_api LIBRARY DESTINATION ${prefix}/lib)
  install(FILES ${aliases} DESTINATION ${prefix}/lib)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/tensorflow.pc DESTINATION ${prefix}/lib/pkgconfig)
  if(TARGET rillet_cuda)
    install(TARGETS rillet_cuda LIBRARY DESTINATION ${prefix}/lib COMPONENT cuda)
  endif()
  install(DIRECTORY include DESTINATION ${prefix})
endif()
