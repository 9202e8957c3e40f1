# llama.cpp's own CMake package wants the SDK of every back end that it was built with, so look for
# the files. The hint is not CMAKE_PREFIX_PATH, where a conda folder would also supply the rest.
set(TOKDRAW_LLAMA "" CACHE PATH "An installed llama.cpp, or a checkout built in build/")
find_path(LLAMA_INCLUDE_DIR llama.h HINTS ${TOKDRAW_LLAMA} PATH_SUFFIXES include)
find_path(GGML_INCLUDE_DIR ggml.h HINTS ${TOKDRAW_LLAMA} PATH_SUFFIXES include ggml/include)
find_library(LLAMA_LIBRARY llama HINTS ${TOKDRAW_LLAMA} PATH_SUFFIXES lib lib64 build/bin)
if(NOT LLAMA_INCLUDE_DIR OR NOT LLAMA_LIBRARY)
  message(STATUS "No libllama, so no `generate` or `serve`")
  return()
endif()
get_filename_component(llama_folder ${LLAMA_LIBRARY} DIRECTORY)
find_library(GGML_LIBRARY ggml HINTS ${llama_folder})
find_path(EVENT_INCLUDE_DIR event2/http.h)
find_library(EVENT_LIBRARY event)
set(TOKDRAW_LLGUIDANCE "" CACHE PATH "The folder of libllguidance, if CMake does not find it")
find_library(LLGUIDANCE_LIBRARY llguidance HINTS ${TOKDRAW_LLGUIDANCE})
if(NOT GGML_LIBRARY OR NOT EVENT_INCLUDE_DIR OR NOT EVENT_LIBRARY OR NOT LLGUIDANCE_LIBRARY)
  message(STATUS "No libggml, libevent or libllguidance, so no `generate` or `serve`")
  return()
endif()
find_package(Threads REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.c ../server/*.c)
set(adapter ${PROJECT_SOURCE_DIR}/adapters/llama.cpp)
add_library(tokdraw_engine STATIC ${sources} ${adapter}/tokdraw_llama.c)
target_include_directories(tokdraw_engine PRIVATE ${adapter})
# Newer llama.cpp deprecates llama_decode, for calls that b9222 lacks.
target_compile_options(tokdraw_engine PRIVATE -Wno-deprecated-declarations)
# By flags, not paths: CMake would warn that a conda folder has its own, compatible, libyaml.
target_link_libraries(tokdraw_engine PUBLIC tokdraw_cli
                      PRIVATE -L${llama_folder} -lllama -lggml ${EVENT_LIBRARY} Threads::Threads
                              ${LLGUIDANCE_LIBRARY})
if(NOT llama_folder IN_LIST CMAKE_C_IMPLICIT_LINK_DIRECTORIES)
  target_link_options(tokdraw_engine INTERFACE LINKER:-rpath,${llama_folder})
endif()
target_include_directories(tokdraw_engine SYSTEM
                           PRIVATE ${LLAMA_INCLUDE_DIR} ${GGML_INCLUDE_DIR} ${EVENT_INCLUDE_DIR})

target_link_libraries(tokdraw_program PRIVATE tokdraw_engine)
target_compile_definitions(tokdraw_program PRIVATE TOKDRAW_HAVE_ENGINE)
