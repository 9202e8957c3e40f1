find_path(YAML_INCLUDE_DIR yaml.h REQUIRED)
find_library(YAML_LIBRARY yaml REQUIRED)

# All but main, so that other programs and the tests can use the readers and `run`.
file(GLOB sources CONFIGURE_DEPENDS formats/*.c cli/*.c)
list(FILTER sources EXCLUDE REGEX "/cli/main\\.c$")
add_library(tokdraw_cli STATIC ${sources})
target_include_directories(tokdraw_cli PUBLIC . ${PROJECT_SOURCE_DIR}/src) # for src/text alone
target_include_directories(tokdraw_cli SYSTEM PUBLIC ${YAML_INCLUDE_DIR})
target_link_libraries(tokdraw_cli PUBLIC tokdraw::static ${YAML_LIBRARY} m)

file(GLOB command_sources CONFIGURE_DEPENDS explain/*.c detect/*.c)
add_executable(tokdraw_program cli/main.c ${command_sources})
target_link_libraries(tokdraw_program PRIVATE tokdraw_cli)
set_target_properties(tokdraw_program PROPERTIES OUTPUT_NAME tokdraw)

# Adds `generate` and `serve` to the program, and defines TOKDRAW_HAVE_ENGINE, if it finds libllama.
add_subdirectory(engine)
