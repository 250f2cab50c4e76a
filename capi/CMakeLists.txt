# libtensorflow.so.2. It holds all of Rillet, so that a program switches by replacing one file.
set(tensorflow_version 2.19.1)

set(schema ${CMAKE_CURRENT_BINARY_DIR}/c_api.pb)
add_custom_command(
  OUTPUT ${schema}.cc ${schema}.h
  COMMAND protobuf::protoc --cpp_out ${CMAKE_CURRENT_BINARY_DIR} -I ${CMAKE_CURRENT_SOURCE_DIR}
          -I ${PROJECT_SOURCE_DIR}/src c_api.proto
  DEPENDS c_api.proto ${PROJECT_SOURCE_DIR}/src/formats/tensorflow/proto/graph.proto
  VERBATIM)

file(GLOB c_api_sources CONFIGURE_DEPENDS *.cc)
add_library(rillet_c_api SHARED ${c_api_sources} ${schema}.cc)
target_link_libraries(rillet_c_api PRIVATE rillet_objects)
target_include_directories(rillet_c_api PUBLIC include)
target_include_directories(rillet_c_api SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
set_source_files_properties(status.cc PROPERTIES
  COMPILE_DEFINITIONS TENSORFLOW_VERSION="${tensorflow_version}")
compile_in_batches(rillet_c_api)

set(export_list ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
# Worker threads outlive a dlclose, so the library must too.
target_link_options(rillet_c_api PRIVATE LINKER:--version-script=${export_list}
  LINKER:-Bsymbolic-functions LINKER:--as-needed ${no_undefined_symbols} LINKER:-z,nodelete)
set(folder ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/libtensorflow)
set_target_properties(rillet_c_api PROPERTIES
  OUTPUT_NAME tensorflow SOVERSION 2 LIBRARY_OUTPUT_DIRECTORY ${folder} LINK_DEPENDS ${export_list})

# Programs that also name TensorFlow's second library get this one again, which loads only once.
set(aliases ${folder}/libtensorflow_framework.so.2 ${folder}/libtensorflow_framework.so)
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
