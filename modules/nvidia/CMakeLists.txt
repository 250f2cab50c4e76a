# The module that librillet loads, from its own folder, when a program asks for a GPU. The tests
# link the same objects with an emulator.
add_library(rillet_cuda_objects OBJECT compiler.cc context.cc cublas.cc cudnn.cc disk_cache.cc driver.cc
  nccl.cc system.cc)
target_include_directories(rillet_cuda_objects PUBLIC ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
target_include_directories(rillet_cuda_objects SYSTEM PUBLIC ${RILLET_CUDA_INCLUDE_DIRS})
target_link_libraries(rillet_cuda_objects PUBLIC ${CMAKE_DL_LIBS})

# NCCL is loaded when ranks first join.
list(REMOVE_ITEM RILLET_CUDA_LIBRARIES ${RILLET_nccl_LIBRARY})
add_library(rillet_cuda MODULE)
target_link_libraries(rillet_cuda PRIVATE rillet_cuda_objects ${RILLET_CUDA_LIBRARIES})
target_link_options(rillet_cuda PRIVATE ${no_undefined_symbols})
# The driver's library is only a stub here, and its folder must not be searched at run time.
cmake_path(GET RILLET_nvrtc_LIBRARY PARENT_PATH toolkit_libraries)
set_target_properties(rillet_cuda PROPERTIES BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH ${toolkit_libraries})

if(RILLET_INSTALL)
  install(TARGETS rillet_cuda LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT cuda)
endif()
