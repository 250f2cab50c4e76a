# A project in C++17 that uses Rillet. Only one file is compiled as C++20.
cmake_minimum_required(VERSION 3.25)
project(FromCxx17 LANGUAGES CXX)
set(CMAKE_CXX_STANDARD 17)

if(NOT TARGET Rillet::rillet)
  find_package(Rillet 0.2 REQUIRED)
endif()

# PRIVATE keeps Rillet's headers, and with them its standard, from the targets that link this one.
add_library(predictor STATIC predictor.cc)
target_link_libraries(predictor PRIVATE Rillet::rillet)

add_executable(from_cxx17 main.cc)
target_link_libraries(from_cxx17 PRIVATE predictor)
