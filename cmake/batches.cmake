# Most of a file's compile time goes to headers and templates that its neighbours need too, so the
# files of a folder compile in batches. Names local to a file must therefore be unique in its folder.
option(RILLET_BATCHES "Compile several source files at a time" ON)

# Batches the target's sources, apart from those that match EXCEPT or have flags of their own.
function(compile_in_batches target)
  if(NOT RILLET_BATCHES)
    return()
  endif()
  cmake_parse_arguments(PARSE_ARGV 1 given "" EXCEPT "")
  set(files_per_batch 10)

  get_target_property(sources ${target} SOURCES)
  list(FILTER sources EXCLUDE REGEX "\\.pb\\.(cc|h)$")
  if(given_EXCEPT)
    list(FILTER sources EXCLUDE REGEX "${given_EXCEPT}")
  endif()
  foreach(source IN LISTS sources)
    cmake_path(ABSOLUTE_PATH source)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(RELATIVE_PATH folder BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
    string(MAKE_C_IDENTIFIER ${folder} folder)
    list(APPEND seen_in_${folder} ${source})
    list(LENGTH seen_in_${folder} count)
    math(EXPR batch "(${count} - 1) / ${files_per_batch}")
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${folder}_${batch})
  endforeach()

  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  # A batch includes its files by their full paths, and g++ takes them for headers.
  target_compile_options(${target} PRIVATE
    -fmacro-prefix-map=${PROJECT_SOURCE_DIR}/= $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
endfunction()
