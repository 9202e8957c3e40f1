file(GLOB sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "/main_[a-z]*\\.c$")
add_library(fuzz_targets OBJECT ${sources})
find_library(JANSSON_LIBRARY jansson REQUIRED)
target_link_libraries(fuzz_targets PUBLIC test_support tokdraw_cli ${JANSSON_LIBRARY})
target_link_options(fuzz_targets INTERFACE LINKER:--wrap=fopen) # for serve_as_any_file
if(TARGET tokdraw_engine)
  target_link_libraries(fuzz_targets PUBLIC tokdraw_engine)
  target_compile_definitions(fuzz_targets PRIVATE TOKDRAW_HAVE_ENGINE)
endif()

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
add_executable(test_corpus main_replay.c)
target_link_libraries(test_corpus PRIVATE fuzz_targets)
add_test(NAME test_corpus COMMAND test_corpus)

# Only `make fuzz` builds this. It is always declared, so that the linters know its flags.
add_executable(fuzzer EXCLUDE_FROM_ALL main_fuzzer.c)
target_link_libraries(fuzzer PRIVATE fuzz_targets)
target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)

# Tracing each comparison would take most of the time in the library's loops and the reference's.
# The dictionary supplies the words that they look for.
if(TOKDRAW_SANITIZE MATCHES fuzzer)
  foreach(target tokdraw_objects test_support)
    target_compile_options(${target} PRIVATE -fno-sanitize-coverage=trace-cmp)
  endforeach()
endif()
