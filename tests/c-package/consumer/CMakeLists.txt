# A project that uses tokdraw from outside: installed, or fetched if TOKDRAW_GIT_URL is set.
cmake_minimum_required(VERSION 3.21)
project(consumer LANGUAGES C)

if(TOKDRAW_GIT_URL)
  include(FetchContent)
  FetchContent_Declare(tokdraw GIT_REPOSITORY ${TOKDRAW_GIT_URL} GIT_TAG ${TOKDRAW_GIT_TAG})
  FetchContent_MakeAvailable(tokdraw)
else()
  find_package(tokdraw 0.1 REQUIRED)
endif()

foreach(kind static shared)
  add_executable(use_${kind} main.c)
  target_link_libraries(use_${kind} PRIVATE tokdraw::${kind})
endforeach()
