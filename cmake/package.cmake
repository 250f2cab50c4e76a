# The archive and the Debian packages. The MPI module has its own, so that `rillet` does not pull in Open MPI.
set(CPACK_GENERATOR DEB)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_COMPONENTS_ALL rillet)
if(TARGET rillet_mpi)
  list(APPEND CPACK_COMPONENTS_ALL mpi)
endif()
set(CPACK_SYSTEM_NAME linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_NAME rillet)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The Rillet project")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
# Dependencies are read from the binaries.
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS_PRIVATE_DIRS ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})

set(CPACK_DEBIAN_RILLET_PACKAGE_NAME rillet)
set(CPACK_DEBIAN_RILLET_DESCRIPTION "The library, its headers, the rillet program and its server.")
set(CPACK_DEBIAN_RILLET_PACKAGE_SUGGESTS "graphviz, rillet-mpi")

set(CPACK_DEBIAN_MPI_PACKAGE_NAME rillet-mpi)
set(CPACK_DEBIAN_MPI_DESCRIPTION "The module that lets Rillet train and predict under mpirun.")
set(CPACK_DEBIAN_MPI_PACKAGE_DEPENDS "rillet (= ${PROJECT_VERSION}), openmpi-bin")

include(CPack)
