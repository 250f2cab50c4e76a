# Everything that the library links, as the one target `rillet_dependencies`.
# tools/packages.txt names the Debian packages that hold them.
find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(hwy REQUIRED)
find_package(Eigen3 REQUIRED NO_MODULE)
find_package(Protobuf REQUIRED)
find_package(Snappy REQUIRED)
find_package(ZLIB REQUIRED)
find_package(PNG REQUIRED)
find_package(JPEG REQUIRED)
find_package(GIF REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(RILLET_ZIP REQUIRED IMPORTED_TARGET libzip)
pkg_check_modules(RILLET_ISAL REQUIRED IMPORTED_TARGET libisal)
pkg_check_modules(RILLET_WEBP REQUIRED IMPORTED_TARGET libwebpdemux libwebp)
find_library(RILLET_RE2_LIBRARY re2 REQUIRED)
find_library(RILLET_FARMHASH_LIBRARY farmhash REQUIRED)
find_path(RILLET_RANDOM123_INCLUDE_DIR Random123/philox.h REQUIRED)

add_library(rillet_dependencies INTERFACE)
target_include_directories(rillet_dependencies SYSTEM INTERFACE ${RILLET_RANDOM123_INCLUDE_DIR})
target_link_libraries(rillet_dependencies INTERFACE
  Threads::Threads
  ${CMAKE_DL_LIBS}
  fmt::fmt
  hwy::hwy
  Eigen3::Eigen
  rillet_schemas
  Snappy::snappy
  ZLIB::ZLIB
  PNG::PNG
  JPEG::JPEG
  GIF::GIF
  PkgConfig::RILLET_ZIP
  PkgConfig::RILLET_ISAL
  PkgConfig::RILLET_WEBP
  ${RILLET_RE2_LIBRARY}
  ${RILLET_FARMHASH_LIBRARY}
)
