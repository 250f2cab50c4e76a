# A project of its own that uses Rillet. Copy this folder to start one.
#
#     cmake -B build                              # with an installed Rillet
#     cmake -B build -DRILLET_REPOSITORY=GIT_URL  # fetching and building Rillet
cmake_minimum_required(VERSION 3.25)
project(TuneModel LANGUAGES CXX)

if(RILLET_REPOSITORY)
  include(FetchContent)
  FetchContent_Declare(Rillet GIT_REPOSITORY ${RILLET_REPOSITORY} GIT_TAG origin/HEAD)
  FetchContent_MakeAvailable(Rillet)
else()
  find_package(Rillet 0.2 REQUIRED)
endif()

add_executable(tune_model main.cc)
target_link_libraries(tune_model PRIVATE Rillet::rillet)
