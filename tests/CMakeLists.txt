find_library(CMOCKA_LIBRARY cmocka REQUIRED)

# The plain reference and the helpers that the test programs share.
file(GLOB support_sources CONFIGURE_DEPENDS reference/*.c support/*.c)
add_library(test_support STATIC ${support_sources})
target_include_directories(test_support PUBLIC . ${PROJECT_SOURCE_DIR}/src)
target_compile_definitions(test_support PUBLIC TOKDRAW_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_link_libraries(test_support PUBLIC tokdraw::static ${CMOCKA_LIBRARY} m)

# For support/allocations.h.
foreach(function malloc calloc realloc aligned_alloc posix_memalign)
  target_link_options(test_support INTERFACE
                      LINKER:--wrap=${function} LINKER:--undefined=__wrap_${function})
endforeach()

file(GLOB unit_sources CONFIGURE_DEPENDS unit/test_*.c)
foreach(source ${unit_sources})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE test_support)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  add_test(NAME ${name} COMMAND ${name})
endforeach()

# The examples see only the public header and the shared library.
function(add_example name expected_output)
  add_executable(example_${name} ${PROJECT_SOURCE_DIR}/examples/${name}.c)
  target_link_libraries(example_${name} PRIVATE tokdraw::shared)
  set_target_properties(example_${name} PROPERTIES
                        RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  add_test(NAME example_${name} COMMAND example_${name})
  # Anchored at the end, so that a sanitizer's report fails the test too.
  set_tests_properties(example_${name} PROPERTIES PASS_REGULAR_EXPRESSION "${expected_output}\n$")
endfunction()
add_example(minimal "^1 1 2 2 1 2 2 1 ")
add_example(engine_loop "The same text .* [1-9] preemptions and [1-9][0-9]* drafts accepted")

# `make test-portability` builds these itself. Here they get flags for the linter.
file(GLOB portability_sources CONFIGURE_DEPENDS portability/*.c portability/released/*.c)
add_library(portability_sources OBJECT EXCLUDE_FROM_ALL ${portability_sources})
target_include_directories(portability_sources PRIVATE portability)
target_link_libraries(portability_sources PRIVATE test_support)

add_subdirectory(faults)
if(TOKDRAW_PROGRAMS)
  add_subdirectory(fuzz)
endif()
