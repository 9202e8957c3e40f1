set(support ${PROJECT_SOURCE_DIR}/tests/support)

# The programs that are built alike for the shim and for a GPU, on the libraries that follow.
function(cuda_programs flavour)
  add_library(${flavour}-mirror STATIC mirror.c loop.c)
  target_include_directories(${flavour}-mirror PUBLIC . .. ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(${flavour}-mirror PUBLIC ${ARGN})

  add_executable(${flavour}-parity
                 parity.c ${support}/random.c ${support}/rows.c ${support}/trial_settings.c)
  target_compile_definitions(${flavour}-parity PRIVATE TOKDRAW_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  target_link_libraries(${flavour}-parity PRIVATE ${flavour}-mirror m)

  add_library(${flavour}-bench MODULE bench.c)
  target_link_libraries(${flavour}-bench PRIVATE ${ARGN})

  if(TOKDRAW_PROGRAMS)
    add_executable(tokdraw-${flavour} run_main.c)
    target_link_libraries(tokdraw-${flavour} PRIVATE ${flavour}-mirror tokdraw_cli)
  endif()
endfunction()

if(TOKDRAW_CUDA)
  cuda_programs(cuda tokdraw::cuda_static CUDA::cudart_static)
endif()

if(TOKDRAW_CUDA_HOST)
  cuda_programs(cuda-host tokdraw_cuda_host)
  if(TOKDRAW_TESTS)
    add_custom_target(cuda-host-tests)
    add_dependencies(cuda-host-tests cuda-host-parity tokdraw-cuda-host)
    file(GLOB sources CONFIGURE_DEPENDS test_*.c)
    foreach(source ${sources})
      get_filename_component(name ${source} NAME_WE)
      add_executable(cuda_${name} ${source})
      target_link_libraries(cuda_${name} PRIVATE cuda-host-mirror test_support)
      add_dependencies(cuda-host-tests cuda_${name})
    endforeach()
  endif()
endif()
