# The module that librillet loads, from its own folder, when a program runs under mpirun.
add_library(rillet_mpi MODULE transport.cc)
target_include_directories(rillet_mpi PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(rillet_mpi PRIVATE Rillet::rillet MPI::MPI_CXX)
