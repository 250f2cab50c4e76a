# The parts that a build can leave out. The file left_out.cc in a part's layer then stands in for it.
set(optional_sources)
set(left_out_sources)
set(left_out_definitions)

function(optional_part name description)
  option(RILLET_WITH_${name} "Include ${description}" ON)
  list(TRANSFORM ARGN PREPEND ${PROJECT_SOURCE_DIR}/src/)
  list(APPEND optional_sources ${ARGN})
  list(APPEND optional_parts ${name})
  if(NOT RILLET_WITH_${name})
    list(APPEND left_out_sources ${ARGN})
    list(APPEND left_out_definitions RILLET_WITHOUT_${name})
  endif()
  return(PROPAGATE optional_parts optional_sources left_out_sources left_out_definitions)
endfunction()

set(optional_parts)
optional_part(GIF "GIF images" formats/images/gif.cc)
optional_part(JPEG "JPEG images" formats/images/jpeg.cc)
optional_part(PNG "PNG images" formats/images/png.cc)
optional_part(WEBP "WebP images" formats/images/webp.cc)
optional_part(NPZ "zip archives, such as .npz and .keras files" formats/zip.cc)
optional_part(CSV "CSV files" formats/data/csv.cc)
optional_part(REGEX "regular expressions" formats/pattern.cc)
optional_part(TEXT "Unicode's tables and SentencePiece"
  formats/text/sentencepiece.cc formats/text/unicode_tables.cc)
optional_part(FFT "Fourier transforms" numerics/fourier.cc)
optional_part(DECOMPOSITIONS "decompositions of matrices"
  numerics/bidiagonal.cc numerics/solvers.cc numerics/spectra.cc numerics/triangles.cc)

set(stand_ins ${PROJECT_SOURCE_DIR}/src/formats/left_out.cc ${PROJECT_SOURCE_DIR}/src/numerics/left_out.cc)
set_source_files_properties(${stand_ins} PROPERTIES COMPILE_DEFINITIONS "${left_out_definitions}")
