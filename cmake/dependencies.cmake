# Everything that the library links, as the one target `rillet_dependencies`.
find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(hwy REQUIRED)
find_package(Eigen3 REQUIRED NO_MODULE)
find_path(RANDOM123_INCLUDE_DIR Random123/philox.h REQUIRED)

add_library(rillet_dependencies INTERFACE)
target_include_directories(rillet_dependencies SYSTEM INTERFACE ${RANDOM123_INCLUDE_DIR})
target_link_libraries(rillet_dependencies INTERFACE
  Threads::Threads
  fmt::fmt
  hwy::hwy
  Eigen3::Eigen
)
