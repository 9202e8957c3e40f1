# The adapter is installed as source, to be compiled against each program's own llama.h.
if(TOKDRAW_INSTALL AND NOT TOKDRAW_TESTS AND NOT SKBUILD)
  include(GNUInstallDirs)
  install(FILES llama.cpp/tokdraw_llama.c llama.cpp/tokdraw_llama.h
          DESTINATION ${CMAKE_INSTALL_DATADIR}/tokdraw/llama.cpp)
endif()

set(TOKDRAW_PRELOAD_FOR "" CACHE STRING
    "Build libtokdraw-llama.so for the llama.cpp in these folders: a prefix, or a checkout")
if(NOT TOKDRAW_PRELOAD_FOR)
  return()
endif()

set(only_there PATHS ${TOKDRAW_PRELOAD_FOR} NO_DEFAULT_PATH NO_CACHE)
find_path(llama_include llama.h ${only_there} PATH_SUFFIXES include)
find_path(ggml_include ggml.h ${only_there} PATH_SUFFIXES include ggml/include)
find_file(libllama libllama.so ${only_there}
          PATH_SUFFIXES lib lib64 lib/${CMAKE_LIBRARY_ARCHITECTURE} build/bin bin)
if(NOT llama_include OR NOT ggml_include OR NOT libllama)
  set(folders ${TOKDRAW_PRELOAD_FOR})
  unset(TOKDRAW_PRELOAD_FOR CACHE) # or every later build would fail too
  message(FATAL_ERROR "The preload needs llama.h, ggml.h and libllama.so, and ${folders} lacks one. "
                      "Name llama.cpp's prefix, or a checkout that is built with shared libraries.")
endif()

# At every build, since an upgrade may leave llama.cpp's files with older dates than ours.
set(built_for ${CMAKE_CURRENT_BINARY_DIR}/built_for.h)
add_custom_target(tokdraw_preload_built_for BYPRODUCTS ${built_for} VERBATIM
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/llama.cpp/preload/describe ${llama_include}/llama.h ${libllama}
          > ${built_for}.new
  COMMAND ${CMAKE_COMMAND} -E copy_if_different ${built_for}.new ${built_for})

file(GLOB sources CONFIGURE_DEPENDS llama.cpp/*.c llama.cpp/preload/*.c)
add_library(tokdraw_preload MODULE EXCLUDE_FROM_ALL ${sources})
add_dependencies(tokdraw_preload tokdraw_preload_built_for)
target_include_directories(tokdraw_preload PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_compile_options(tokdraw_preload PRIVATE -fexceptions -fplt -ftls-model=initial-exec)
target_link_libraries(tokdraw_preload PRIVATE tokdraw_cli)
# Lazy, so that it also loads into a process that has no llama.cpp.
target_link_options(tokdraw_preload PRIVATE LINKER:-z,lazy LINKER:--exclude-libs,ALL)
set_target_properties(tokdraw_preload PROPERTIES OUTPUT_NAME tokdraw-llama C_VISIBILITY_PRESET hidden)
set_target_properties(tokdraw_cli PROPERTIES POSITION_INDEPENDENT_CODE ON)

# The benchmarks.
add_library(tokdraw_preload_timer MODULE EXCLUDE_FROM_ALL llama.cpp/bench/timer.c)
set_target_properties(tokdraw_preload_timer PROPERTIES OUTPUT_NAME tokdraw-llama-timer)
add_executable(tokdraw-llama-adapter-bench EXCLUDE_FROM_ALL
               llama.cpp/bench/adapter.c llama.cpp/tokdraw_llama.c)
target_compile_options(tokdraw-llama-adapter-bench PRIVATE -Wno-deprecated-declarations) # llama_decode
get_filename_component(libraries ${libllama} DIRECTORY)
target_link_libraries(tokdraw-llama-adapter-bench PRIVATE
                      ${libllama} ${libraries}/libggml.so ${libraries}/libggml-base.so)
foreach(target tokdraw_preload tokdraw_preload_timer tokdraw-llama-adapter-bench)
  target_include_directories(${target} PRIVATE llama.cpp)
  target_include_directories(${target} SYSTEM PRIVATE ${llama_include} ${ggml_include})
  target_link_libraries(${target} PRIVATE tokdraw::static ${CMAKE_DL_LIBS})
endforeach()
