set(support ${PROJECT_SOURCE_DIR}/tests/support)

# The programs that are built alike for the shim and for a GPU, on the libraries that follow.
function(cuda_programs flavour read_kernel)
  add_library(${flavour}-mirror STATIC mirror.c loop.c)
  target_include_directories(${flavour}-mirror PUBLIC . .. ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(${flavour}-mirror PUBLIC ${ARGN} m)

  # What tests/support has that needs no test library.
  add_library(${flavour}-support OBJECT
              ${support}/random.c ${support}/rows.c ${support}/trial_settings.c)
  target_compile_definitions(${flavour}-support PUBLIC TOKDRAW_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  target_link_libraries(${flavour}-support PUBLIC ${flavour}-mirror)

  add_custom_target(${flavour}-checks)
  foreach(name parity golden contexts bench)
    add_executable(${flavour}-${name} ${name}.c)
    target_link_libraries(${flavour}-${name} PRIVATE ${flavour}-support)
    add_dependencies(${flavour}-checks ${flavour}-${name})
  endforeach()
  target_sources(${flavour}-bench PRIVATE ${read_kernel})

  if(TOKDRAW_PROGRAMS)
    add_executable(tokdraw-${flavour} run_main.c)
    target_link_libraries(tokdraw-${flavour} PRIVATE ${flavour}-mirror tokdraw_cli)
  endif()
endfunction()

if(TOKDRAW_CUDA)
  cuda_programs(cuda read.cu tokdraw::cuda_static CUDA::cudart_static)
endif()

if(TOKDRAW_CUDA_HOST)
  cuda_programs(cuda-host read.cc tokdraw_cuda_host)
  if(TOKDRAW_TESTS)
    add_custom_target(cuda-host-tests)
    add_dependencies(cuda-host-tests cuda-host-checks tokdraw-cuda-host)
    file(GLOB sources CONFIGURE_DEPENDS test_*.c)
    foreach(source ${sources})
      get_filename_component(name ${source} NAME_WE)
      add_executable(cuda_${name} ${source})
      target_link_libraries(cuda_${name} PRIVATE cuda-host-mirror test_support)
      add_dependencies(cuda-host-tests cuda_${name})
    endforeach()
  endif()
endif()

# gpu-check builds the Python extension here, as pip would want a network for its build tools.
if(GPU_CHECK_PYTHON)
  set(Python_EXECUTABLE ${GPU_CHECK_PYTHON})
  add_subdirectory(${PROJECT_SOURCE_DIR}/python python)
endif()
