file(GLOB host_sources CONFIGURE_DEPENDS *.c)
find_package(Threads REQUIRED)

function(tokdraw_cuda_objects name)
  add_library(${name} OBJECT ${host_sources} ${ARGN})
  target_include_directories(${name} PRIVATE .. ${PROJECT_SOURCE_DIR}/include)
  set_target_properties(${name} PROPERTIES POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden
                        CXX_VISIBILITY_PRESET hidden CUDA_VISIBILITY_PRESET hidden)
endfunction()

# The back end calls the CPU library's hidden functions, so its libraries hold that one too.
function(tokdraw_cuda_library name kind objects)
  add_library(${name} ${kind} $<TARGET_OBJECTS:${objects}> $<TARGET_OBJECTS:tokdraw_objects>)
  target_include_directories(${name} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_link_libraries(${name} PRIVATE Threads::Threads m)
  set_target_properties(${name} PROPERTIES LINKER_LANGUAGE C)
endfunction()

if(TOKDRAW_CUDA)
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
    set(choose_architectures ON)
  endif()
  set(CMAKE_CUDA_RUNTIME_LIBRARY None)
  enable_language(CUDA)
  find_package(CUDAToolkit REQUIRED)
  # Machine code for A100, H100, B200 and RTX 50, which also serves their families, and PTX for
  # later GPUs. It replaces the compiler's own default, which CMake has just cached.
  if(choose_architectures)
    set(architectures 80-real 90)
    if(CMAKE_CUDA_COMPILER_VERSION VERSION_GREATER_EQUAL 12.8)
      list(APPEND architectures 100-real 120-real)
    endif()
    set(CMAKE_CUDA_ARCHITECTURES ${architectures} CACHE STRING "CUDA architectures" FORCE)
  endif()

  tokdraw_cuda_objects(tokdraw_cuda_objects kernel.cu)
  target_include_directories(tokdraw_cuda_objects SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
  # The first four keep the arithmetic the CPU's, whatever flags an embedder has set. The last two
  # keep the C++ runtime out of a C library.
  set(cuda_options --fmad=false --ftz=false --prec-div=true --prec-sqrt=true --threads=0
      -Xcompiler=-Wall,-Wextra,-fno-exceptions,-fno-threadsafe-statics)
  if(TOKDRAW_WERROR)
    list(APPEND cuda_options --Werror=all-warnings)
  endif()
  set_source_files_properties(kernel.cu PROPERTIES COMPILE_OPTIONS "${cuda_options}")
  set_target_properties(tokdraw_cuda_objects PROPERTIES CUDA_STANDARD 17)

  foreach(kind static shared)
    string(TOUPPER ${kind} type)
    tokdraw_cuda_library(tokdraw_cuda_${kind} ${type} tokdraw_cuda_objects)
    target_link_libraries(tokdraw_cuda_${kind} PRIVATE CUDA::cudart_static)
    set_target_properties(tokdraw_cuda_${kind} PROPERTIES
                          OUTPUT_NAME tokdraw_cuda EXPORT_NAME cuda_${kind})
    add_library(tokdraw::cuda_${kind} ALIAS tokdraw_cuda_${kind})
  endforeach()
  set_target_properties(tokdraw_cuda_shared PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)
endif()

if(TOKDRAW_CUDA_HOST)
  enable_language(CXX)
  set(shim ${PROJECT_SOURCE_DIR}/tests/cuda/shim)
  file(GLOB shim_sources CONFIGURE_DEPENDS ${shim}/*.c ${shim}/*.cc)
  tokdraw_cuda_objects(tokdraw_cuda_host_objects ${shim_sources})
  target_include_directories(tokdraw_cuda_host_objects PRIVATE ${shim})
  set(cxx_options -ffp-contract=off -fno-fast-math -fno-math-errno -fno-exceptions -fno-rtti
      -Wall -Wextra -Wshadow -Wconversion $<$<BOOL:${TOKDRAW_WERROR}>:-Werror>)
  target_compile_options(tokdraw_cuda_host_objects PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:${cxx_options}>")
  set_target_properties(tokdraw_cuda_host_objects PROPERTIES CXX_STANDARD 17)
  tokdraw_cuda_library(tokdraw_cuda_host STATIC tokdraw_cuda_host_objects)
  target_include_directories(tokdraw_cuda_host PUBLIC ${shim})
endif()

if(PROJECT_IS_TOP_LEVEL AND NOT SKBUILD)
  add_subdirectory(${PROJECT_SOURCE_DIR}/tests/cuda ${PROJECT_BINARY_DIR}/tests/cuda)
endif()
