# Installs the library, its headers, and the files by which CMake and pkg-config find them. Every
# path in them is relative, so the installed tree can move. Other folders install their own targets.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME rillet)
file(RELATIVE_PATH lib_to_include ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})

install(TARGETS rillet EXPORT Rillet INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
if(RILLET_BUILD_STATIC)
  install(TARGETS rillet_static EXPORT Rillet INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  list(JOIN static_link_flags " " static_flags)
  configure_file(cmake/rillet-static.pc.in rillet-static.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/rillet-static.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endif()
install(DIRECTORY include/rillet TYPE INCLUDE)
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/rillet RENAME copyright)
install(DIRECTORY ${license_folders} DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/rillet/third-party)

# The headers need no other package, so the exported target is the whole configuration.
set(config_folder ${CMAKE_INSTALL_LIBDIR}/cmake/Rillet)
install(EXPORT Rillet NAMESPACE Rillet:: FILE RilletConfig.cmake DESTINATION ${config_folder})
write_basic_package_version_file(RilletConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/RilletConfigVersion.cmake DESTINATION ${config_folder})

configure_file(cmake/rillet.pc.in rillet.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/rillet.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
