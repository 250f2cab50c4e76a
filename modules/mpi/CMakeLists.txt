# The module that librillet loads, from its own folder, when a program is a rank of a job.
add_library(rillet_mpi MODULE transport.cc)
target_include_directories(rillet_mpi PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(rillet_mpi PRIVATE Rillet::rillet MPI::MPI_CXX)
# MPI_CXX_SKIP_MPICXX would do the same, but through the cache, which a parent project shares.
target_compile_definitions(rillet_mpi PRIVATE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
target_link_options(rillet_mpi PRIVATE LINKER:--as-needed)

if(RILLET_INSTALL)
  install(TARGETS rillet_mpi LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT mpi)
endif()
