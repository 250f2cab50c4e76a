# The C++ libraries that Rillet uses are compiled into it and hidden. Shared, they would have to be
# the host program's versions, and protobuf would end a process that registers a schema twice.
# Their own CMake projects would add targets that a parent project may have already.
include(${CMAKE_CURRENT_LIST_DIR}/sources.cmake)

# Makes the library `rillet_<name>` from the patterns in SOURCES, which start in `<name>_source`.
function(bundle name)
  cmake_parse_arguments(PARSE_ARGV 1 given "" "INCLUDE;EXCEPT" "SOURCES")
  list(TRANSFORM given_SOURCES PREPEND ${${name}_source}/)
  file(GLOB sources RELATIVE ${${name}_source} ${given_SOURCES})
  if(given_EXCEPT)
    list(FILTER sources EXCLUDE REGEX "${given_EXCEPT}")
  endif()
  list(TRANSFORM sources PREPEND ${${name}_source}/)
  add_library(rillet_${name} STATIC EXCLUDE_FROM_ALL ${sources})
  target_include_directories(rillet_${name} SYSTEM PUBLIC ${${name}_source}/${given_INCLUDE})
  target_compile_options(rillet_${name} PRIVATE -w -fmacro-prefix-map=${PROJECT_BINARY_DIR}/=)
endfunction()

fetch_source(fmt fmtlib_9.1.0+ds1.orig.tar.gz
  84ce1c2d0be3a9863935137969dcec6970125caac032f82474640bfc81463583 DEBIAN f/fmtlib NOTICE LICENSE.rst)
bundle(fmt INCLUDE include SOURCES src/format.cc)

fetch_source(farmhash farmhash_0~git20190513.0d859a8.orig.tar.xz
  e2fc97337d22a598d1b35697c20a9a9c638abccff2793e2cab12d01eec5bc496 DEBIAN f/farmhash NOTICE COPYING)
bundle(farmhash INCLUDE src SOURCES src/farmhash.cc)

fetch_source(protobuf protobuf_3.21.12.orig.tar.gz
  930c2c3b5ecc6c9c12615cf5ad93f1cd6e12d0aba862b572e076259970ac3a53 DEBIAN p/protobuf NOTICE LICENSE)
bundle(protobuf INCLUDE src
  SOURCES src/google/protobuf/*.cc src/google/protobuf/io/*.cc src/google/protobuf/stubs/*.cc
  EXCEPT "test|benchmark|gzip|/(api|duration|empty|field_mask|source_context|struct|timestamp|type|wrappers)\\.pb")

fetch_source(snappy snappy_1.2.2.orig.tar.gz
  90f74bc1fbf78a6c56b3c4a082a05103b3a56bb17bca1a27e052ea11723292dc DEBIAN s/snappy NOTICE COPYING)
bundle(snappy SOURCES snappy.cc snappy-sinksource.cc snappy-stubs-internal.cc)
target_compile_definitions(rillet_snappy PRIVATE HAVE_BUILTIN_CTZ HAVE_BUILTIN_EXPECT HAVE_BUILTIN_PREFETCH)
block()
  set(HAVE_SYS_UIO_H_01 1)
  configure_file(${snappy_source}/snappy-stubs-public.h.in ${snappy_source}/snappy-stubs-public.h)
endblock()

set(bundled_libraries rillet_protobuf rillet_fmt rillet_farmhash rillet_snappy)

if(RILLET_WITH_REGEX)
  fetch_source(re2 re2_20220601+dfsg.orig.tar.xz
    3bc61251da3b0b97be40a8a127818c517c62516e4eda11fc901d29496663df54 DEBIAN r/re2 NOTICE LICENSE)
  bundle(re2 SOURCES re2/*.cc util/rune.cc util/strutil.cc EXCEPT "filter|set\\.cc")
  # That release needs no Abseil, but its archive lacks the generated tables.
  fetch_source(re2_tables re2_20240702.orig.tar.gz
    eb2df807c781601c14a260a507a5bb4509be1ee626024cb45acbd57cb9d4032b DEBIAN r/re2 NOTICE LICENSE)
  foreach(table perl_groups unicode_casefold unicode_groups)
    target_sources(rillet_re2 PRIVATE ${re2_tables_source}/re2/${table}.cc)
  endforeach()
  list(APPEND bundled_libraries rillet_re2)
endif()

fetch_source(flatbuffers flatbuffers_23.5.26+dfsg.orig.tar.xz
  0d309fd2c47bbbebd450e68d1419c336d53d1b8f5ce47e1f1f7f28f452fc6f3b DEBIAN f/flatbuffers NOTICE LICENSE)

if(RILLET_WITH_TEXT)
  if(NOT RILLET_WITH_REGEX)
    message(FATAL_ERROR "RILLET_WITH_TEXT needs RILLET_WITH_REGEX, whose tables give each letter's script.")
  endif()
  fetch_source(utf8proc utf8proc_2.9.0.orig.tar.gz
    18c1626e9fc5a2e192311e36b3010bfc698078f692888940f1fa150547abb0c1 DEBIAN u/utf8proc NOTICE LICENSE.md)
  bundle(utf8proc SOURCES utf8proc.c)
  set_source_files_properties(${utf8proc_source}/utf8proc.c PROPERTIES LANGUAGE CXX)
  # It is C, which the C++ compiler can be told to read, so a toolchain needs to name no other.
  set_property(TARGET rillet_utf8proc PROPERTY CXX_STANDARD)
  set_property(TARGET rillet_utf8proc PROPERTY CXX_EXTENSIONS)
  target_compile_options(rillet_utf8proc PRIVATE -xc)
  target_compile_definitions(rillet_utf8proc PUBLIC UTF8PROC_STATIC)

  # Only what runs a model. schemas.cmake adds its messages, for the bundled protobuf.
  fetch_source(sentencepiece sentencepiece_0.2.0.orig.tar.gz
    d72556a0cb343d6ea23264ecdbc0ff04dfecd879be4d2d7a7026b9de1af2e4d1 DEBIAN s/sentencepiece NOTICE LICENSE)
  bundle(sentencepiece INCLUDE src
    SOURCES src/*_model.cc src/model_*.cc src/error.cc src/filesystem.cc src/normalizer.cc
            src/sentencepiece_processor.cc src/util.cc third_party/absl/flags/flag.cc
    EXCEPT "test")
  file(CONFIGURE OUTPUT ${sentencepiece_source}/config.h
    CONTENT "#define VERSION \"0.2.0\"\n#define PACKAGE_STRING \"sentencepiece\"\n")
  target_include_directories(rillet_sentencepiece PRIVATE ${sentencepiece_source})
  target_compile_definitions(rillet_sentencepiece PRIVATE _USE_EXTERNAL_PROTOBUF)
  target_compile_options(rillet_sentencepiece PRIVATE -include cstdint)
  target_link_libraries(rillet_sentencepiece PUBLIC rillet_protobuf)
  list(PREPEND bundled_libraries rillet_utf8proc rillet_sentencepiece)
endif()

if(RILLET_WITH_FFT)
  # Only files that are also under the BSD licence are used. Each starts with that licence.
  fetch_source(ducc ducc0-0.42.0.tar.gz 4e11c59b53a43355b053aebb2a62ee16eebeed026575f7d216cf09d437ce52ef
    FROM https://files.pythonhosted.org/packages/d0/28/e2b293b1744a63dd61465fdefe1b15d1d9bdbf6ff72fca4cb2f629084a14
    NOTICE src/ducc0/infra/error_handling.h)
  bundle(ducc INCLUDE src SOURCES src/ducc0/infra/threading.cc)
  target_compile_definitions(rillet_ducc PUBLIC DUCC0_NO_LOWLEVEL_THREADING)
  # Past this length it would allocate in each transform, which a prepared call must not.
  file(READ ${ducc_source}/src/ducc0/fft/fft1d_impl.h code)
  string(REPLACE "size_t lim = 10000;" "size_t lim = ~size_t(0);" patched "${code}")
  if(NOT patched STREQUAL code)
    file(WRITE ${ducc_source}/src/ducc0/fft/fft1d_impl.h "${patched}")
  endif()
  list(APPEND bundled_libraries rillet_ducc)
endif()
