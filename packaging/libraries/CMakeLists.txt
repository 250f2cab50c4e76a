# The libraries of a portable package that conda-forge has no static form of. Building this project
# installs them, position-independent, under CMAKE_INSTALL_PREFIX.
cmake_minimum_required(VERSION 3.25)
project(RilletLibraries LANGUAGES C)
include(ExternalProject)
include(../../cmake/sources.cmake)

set(prefix ${CMAKE_INSTALL_PREFIX})
set(copy ${CMAKE_COMMAND} -E copy)
set(make make CC=${CMAKE_C_COMPILER})
file(MAKE_DIRECTORY ${prefix}/lib ${prefix}/include/isa-l)

function(build_with_cmake name)
  list(TRANSFORM ARGN PREPEND -D)
  ExternalProject_Add(${name} SOURCE_DIR ${${name}_source} CMAKE_ARGS ${ARGN} -Wno-dev
    --toolchain ${CMAKE_TOOLCHAIN_FILE} -DCMAKE_BUILD_TYPE=Release -DBUILD_SHARED_LIBS=OFF
    -DCMAKE_C_COMPILER_LAUNCHER=ccache -DCMAKE_CXX_COMPILER_LAUNCHER=ccache
    -DCMAKE_POSITION_INDEPENDENT_CODE=ON -DCMAKE_INSTALL_PREFIX=${prefix}
    -DCMAKE_INSTALL_LIBDIR:PATH=${prefix}/lib)
endfunction()

fetch_source(highway highway_1.0.3.orig.tar.gz
  566fc77315878473d9a6bd815f7de78c73734acdcb745c3dde8579560ac5440e DEBIAN h/highway NOTICE LICENSE)
build_with_cmake(highway HWY_ENABLE_CONTRIB=OFF HWY_ENABLE_EXAMPLES=OFF HWY_ENABLE_TESTS=OFF BUILD_TESTING=OFF)
file(COPY ${highway_source}/hwy/contrib/math DESTINATION ${prefix}/include/hwy/contrib)

fetch_source(libjpeg-turbo libjpeg-turbo_2.1.5.orig.tar.gz
  254f3642b04e309fee775123133c6464181addc150499561020312ec61c1bf7c DEBIAN libj/libjpeg-turbo NOTICE LICENSE.md)
build_with_cmake(libjpeg-turbo ENABLE_SHARED=OFF WITH_TURBOJPEG=OFF REQUIRE_SIMD=ON)

fetch_source(libwebp libwebp_1.5.0.orig.tar.gz
  7d6fab70cf844bf6769077bd5d7a74893f8ffd4dfb42861745750c63c2a5c92c DEBIAN libw/libwebp NOTICE COPYING)
set(programs ANIM_UTILS CWEBP DWEBP EXTRAS GIF2WEBP IMG2WEBP LIBWEBPMUX VWEBP WEBPINFO WEBPMUX)
list(TRANSFORM programs REPLACE ".+" "WEBP_BUILD_\\0=OFF")
build_with_cmake(libwebp ${programs} WEBP_USE_THREAD=OFF)

fetch_source(libzip libzip_1.11.3.orig.tar.xz
  9509d878ba788271c8b5abca9cfde1720f075335686237b7e9a9e7210fe67c1b DEBIAN libz/libzip NOTICE LICENSE)
set(extras BUILD_DOC BUILD_EXAMPLES BUILD_OSSFUZZ BUILD_REGRESS BUILD_TOOLS
  ENABLE_BZIP2 ENABLE_GNUTLS ENABLE_LZMA ENABLE_MBEDTLS ENABLE_OPENSSL ENABLE_ZSTD)
list(TRANSFORM extras APPEND =OFF)
build_with_cmake(libzip ${extras})

fetch_source(hdf5 hdf5_1.14.5+repack.orig.tar.gz
  71cdb04c151ef4e8a7f88907adfc4f3b75afd44e96fbd55775e1c9d7c4e7c112 DEBIAN h/hdf5 NOTICE COPYING)
# Its native float16 would need the libgcc of g++ 12, which older systems lack.
set(extras BUILD_TESTING HDF5_BUILD_EXAMPLES HDF5_BUILD_HL_LIB HDF5_BUILD_TOOLS HDF5_BUILD_UTILS
  HDF5_ENABLE_SZIP_SUPPORT HDF5_ENABLE_NONSTANDARD_FEATURE_FLOAT16)
list(TRANSFORM extras APPEND =OFF)
build_with_cmake(hdf5 ${extras})

fetch_source(giflib giflib_5.2.2.orig.tar.gz
  be7ffbd057cadebe2aa144542fd90c6838c6a083b5e8a9048b8ee3b66b29d5fb DEBIAN g/giflib NOTICE COPYING)
ExternalProject_Add(giflib SOURCE_DIR ${giflib_source} BUILD_IN_SOURCE ON CONFIGURE_COMMAND ""
  BUILD_COMMAND ${make} libgif.a
  INSTALL_COMMAND ${copy} libgif.a ${prefix}/lib COMMAND ${copy} gif_lib.h ${prefix}/include)

fetch_source(isa-l libisal_2.31.1.orig.tar.gz
  e1d5573a4019738243b568ab1e1422e6ab7557c5cae33cc8686944d327ad6bb4 DEBIAN libi/libisal NOTICE LICENSE)
ExternalProject_Add(isa-l SOURCE_DIR ${isa-l_source} BUILD_IN_SOURCE ON CONFIGURE_COMMAND ""
  BUILD_COMMAND ${make} -f Makefile.unx units=crc AS=${CMAKE_ASM_NASM_COMPILER} DEBUG=-fPIC lib
  INSTALL_COMMAND ${copy} bin/isa-l.a ${prefix}/lib/libisal.a
  COMMAND ${copy} include/crc.h ${prefix}/include/isa-l)

fetch_source(libcsv libcsv_3.0.3+dfsg.orig.tar.gz
  06fddfaca720a4be7603bad63eb1833bca5b6c5a69b42b1c518a02cda2a73aef DEBIAN libc/libcsv NOTICE COPYING.LESSER)
add_library(csv STATIC ${libcsv_source}/libcsv.c)
set_target_properties(csv PROPERTIES POSITION_INDEPENDENT_CODE ON ARCHIVE_OUTPUT_DIRECTORY ${prefix}/lib)
target_compile_options(csv PRIVATE -O2)
file(COPY ${libcsv_source}/csv.h DESTINATION ${prefix}/include)

fetch_source(random123 librandom123_1.14.0+dfsg.orig.tar.xz
  0ed9bf1de7732303f35529ff9b42b0ab84e1fbeaad8ba97768440d8e2b109e87 DEBIAN libr/librandom123 NOTICE LICENSE)
file(COPY ${random123_source}/include DESTINATION ${prefix})

# conda-forge's libraries have their licences in their headers. Eigen's is the MPL 2.0.
foreach(header zlib.h png.h eigen3/Eigen/Core CLI/CLI.hpp nlohmann/json_fwd.hpp)
  string(MAKE_C_IDENTIFIER ${header} name)
  configure_file(${portable}/tools/include/${header} licenses/${name} COPYONLY)
endforeach()
file(COPY ${PROJECT_BINARY_DIR}/licenses DESTINATION ${prefix})
