# Rillet inside other programs, beside other libraries and beside itself.
add_library(host_check OBJECT check.cc)
target_include_directories(host_check PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_compile_options(host_check PRIVATE -O0)

function(add_plugin name)
  add_library(${name} MODULE)
  target_link_libraries(${name} PRIVATE ${ARGN})
endfunction()

add_shared_rillet(other_rillet 99.0)
add_plugin(shared_plugin host_check Rillet::rillet)
add_plugin(other_version_plugin host_check other_rillet)
add_plugin(static_plugin host_check Rillet::static)
add_plugin(second_static_plugin host_check Rillet::static)

add_executable(plugin_host plugin_host.cc)
target_link_libraries(plugin_host PRIVATE ${CMAKE_DL_LIBS})

function(test_plugins name)
  list(TRANSFORM ARGN REPLACE ".+" "$<TARGET_FILE:\\0>")
  add_test(NAME hosts_${name} COMMAND plugin_host ${ARGN})
endfunction()
test_plugins(reopen_shared shared_plugin)
test_plugins(two_versions shared_plugin other_version_plugin)

if(TARGET rillet_c_api)
  add_library(c_api_check OBJECT c_api_check.cc)
  target_link_libraries(c_api_check PRIVATE rillet_c_api)
  add_plugin(drop_in_plugin c_api_check rillet_c_api)
  test_plugins(drop_in_first drop_in_plugin shared_plugin)
  test_plugins(drop_in_last shared_plugin drop_in_plugin)
  if(NOT CMAKE_CXX_FLAGS_RELEASE MATCHES sanitize)
    add_test(NAME hosts_swap COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/swap_libraries.sh
      $<TARGET_FILE:rillet_c_api> ${CMAKE_CXX_COMPILER})
  endif()
endif()

# AddressSanitizer's list of globals does not survive the static library's relinking.
if(NOT CMAKE_CXX_FLAGS_RELEASE MATCHES sanitize)
  test_plugins(reopen_static static_plugin)
  test_plugins(two_static static_plugin second_static_plugin shared_plugin)
  list(JOIN static_link_flags " " flags)
  add_test(NAME hosts_protobuf COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/beside_protobuf.sh
    ${CMAKE_CXX_COMPILER} $<TARGET_OBJECTS:host_check>
    "$<TARGET_FILE:rillet> -Wl,-rpath,$<TARGET_FILE_DIR:rillet>" "$<TARGET_FILE:rillet_static> ${flags}")
endif()

add_subdirectory(${PROJECT_SOURCE_DIR}/examples/cxx17 cxx17)
add_test(NAME hosts_cxx17 COMMAND from_cxx17)
set_tests_properties(hosts_cxx17 PROPERTIES PASS_REGULAR_EXPRESSION "^C\\+\\+17 got 2 4 6")

# The stand-ins come first, and so take the place of all optional parts.
add_library(all_stand_ins OBJECT ${stand_ins})
list(TRANSFORM optional_parts PREPEND RILLET_WITHOUT_ OUTPUT_VARIABLE without_all)
target_compile_definitions(all_stand_ins PRIVATE ${without_all})
target_link_libraries(all_stand_ins PRIVATE rillet_objects)
add_executable(left_out_tests left_out_test.cc)
target_compile_options(left_out_tests PRIVATE -O0)
target_link_libraries(left_out_tests PRIVATE all_stand_ins rillet_objects GTest::gmock GTest::gtest_main)
target_link_options(left_out_tests PRIVATE LINKER:--allow-multiple-definition)
add_test(NAME left_out COMMAND left_out_tests --gtest_brief=1)
