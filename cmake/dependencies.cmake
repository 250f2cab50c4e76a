# Everything that the library links, as the one target `rillet_dependencies`. What is not bundled
# comes from the system: tools/packages.txt names the Debian packages.
include(${CMAKE_CURRENT_LIST_DIR}/bundled.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/schemas.cmake)
find_package(Threads REQUIRED)

add_library(rillet_dependencies INTERFACE)

# Finds the folder that has `header`, and the libraries in ARGN. Adds those to `found_libraries`.
function(use_installed name header)
  if(RILLET_SELF_CONTAINED)
    set(CMAKE_FIND_LIBRARY_SUFFIXES ${CMAKE_STATIC_LIBRARY_SUFFIX})
  endif()
  find_path(RILLET_${name}_INCLUDE_DIR ${header} PATH_SUFFIXES ${name} REQUIRED)
  target_include_directories(rillet_dependencies SYSTEM INTERFACE ${RILLET_${name}_INCLUDE_DIR})
  foreach(library IN LISTS ARGN)
    find_library(RILLET_${library}_LIBRARY ${library} REQUIRED)
    list(APPEND found_libraries ${RILLET_${library}_LIBRARY})
  endforeach()
  return(PROPAGATE found_libraries)
endfunction()

set(found_libraries)
if(RILLET_WITH_GIF)
  use_installed(gif gif_lib.h gif)
endif()
if(RILLET_WITH_JPEG)
  use_installed(jpeg jpeglib.h jpeg)
endif()
if(RILLET_WITH_PNG)
  use_installed(png png.h png)
endif()
if(RILLET_WITH_WEBP)
  use_installed(libwebp webp/demux.h webpdemux webp)
endif()
if(RILLET_WITH_NPZ)
  use_installed(zip zip.h zip)
endif()
use_installed(zlib zlib.h z)
use_installed(isal isa-l/crc.h isal)
use_installed(highway hwy/highway.h hwy)
use_installed(json nlohmann/json.hpp)
use_installed(eigen3 Eigen/Core)
use_installed(random123 Random123/philox.h)
target_include_directories(rillet_dependencies SYSTEM INTERFACE ${flatbuffers_source}/include)

# The notices that go with the binaries. A toolchain adds those of the libraries that it brings.
set(license_folders ${PROJECT_BINARY_DIR}/licenses/ ${RILLET_TOOLCHAIN_LICENSES})

list(PREPEND bundled_libraries rillet_schemas)
target_link_libraries(rillet_dependencies INTERFACE
  ${bundled_libraries} ${found_libraries} Threads::Threads ${CMAKE_DL_LIBS})
