# librillet.a. Its one object has the bundled libraries linked in and their symbols made local, so
# that they cannot meet those of a program that has its own protobuf.
set(archives ${found_libraries})
set(shared_libraries ${found_libraries})
list(FILTER archives INCLUDE REGEX "\\.a$")
list(FILTER shared_libraries EXCLUDE REGEX "\\.a$")
list(TRANSFORM shared_libraries REPLACE ".*/lib([^/.]+)[^/]*$" "-l\\1")
list(TRANSFORM bundled_libraries REPLACE ".+" "$<TARGET_FILE:\\0>" OUTPUT_VARIABLE bundled_archives)

# With clang, CMake prefers LLVM's linker, which cannot dissolve groups.
set(prelinker ${CMAKE_LINKER})
if(prelinker MATCHES "lld[^/]*$")
  find_program(RILLET_GNU_LINKER ld.bfd REQUIRED)
  set(prelinker ${RILLET_GNU_LINKER})
endif()

set(prelinked ${PROJECT_BINARY_DIR}/rillet.o)
list(TRANSFORM public_symbols PREPEND --keep-global-symbol= OUTPUT_VARIABLE keep_public)
add_custom_command(OUTPUT ${prelinked}
  # Sections that are left in groups would be dropped for the program's, with their local symbols.
  COMMAND ${prelinker} --relocatable --force-group-allocation -o ${prelinked}.all
          $<TARGET_OBJECTS:rillet_objects> ${bundled_archives} ${archives}
  COMMAND ${CMAKE_OBJCOPY} --localize-hidden --wildcard ${keep_public} ${prelinked}.all ${prelinked}
  DEPENDS rillet_objects $<TARGET_OBJECTS:rillet_objects> ${bundled_libraries} ${archives}
  BYPRODUCTS ${prelinked}.all
  COMMENT "Linking the object of the static library"
  COMMAND_EXPAND_LISTS VERBATIM)

add_library(rillet_static STATIC ${prelinked})
add_library(Rillet::static ALIAS rillet_static)
set_target_properties(rillet_static PROPERTIES OUTPUT_NAME rillet EXPORT_NAME static
  LINKER_LANGUAGE CXX ARCHIVE_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
target_include_directories(rillet_static PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_compile_features(rillet_static PUBLIC cxx_std_20)
# A plug-in does not export its Rillet, which another plug-in's would otherwise be bound to.
set(static_link_flags ${shared_libraries} -pthread -ldl -Wl,--exclude-libs,librillet.a -Wl,--gc-sections)
target_link_libraries(rillet_static INTERFACE ${static_link_flags})
