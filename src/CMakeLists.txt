find_package(Threads REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS base/*.c text/*.c params/*.c sequence/*.c sequence/*/*.c batch/*.c
     cpu/*.c cpu/kernels/*.c head/*.c)
add_library(tokdraw_objects OBJECT ${sources})
target_include_directories(tokdraw_objects PRIVATE . ${PROJECT_SOURCE_DIR}/include)
set_target_properties(tokdraw_objects PROPERTIES
                      POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden)

option(TOKDRAW_EMULATE_AVX512 "For tests: run the AVX-512 kernels through SIMDe" OFF)
if(TOKDRAW_EMULATE_AVX512)
  target_compile_options(tokdraw_objects PRIVATE -mavx2 -mfma -mf16c -Wno-psabi)
  target_compile_definitions(tokdraw_objects PRIVATE TKD_EMULATE_AVX512)
  target_include_directories(tokdraw_objects PRIVATE ${PROJECT_SOURCE_DIR}/tests)
endif()

add_library(tokdraw_static STATIC $<TARGET_OBJECTS:tokdraw_objects>)
if(WIN32)
  # Compiled again, as a program that linked the static library would export what a DLL does.
  add_library(tokdraw_shared SHARED ${sources})
  target_include_directories(tokdraw_shared PRIVATE .)
  target_compile_definitions(tokdraw_shared PRIVATE TOKDRAW_BUILD_DLL)
  target_link_options(tokdraw_shared PRIVATE -static) # so it needs no DLL of mingw's
else()
  add_library(tokdraw_shared SHARED $<TARGET_OBJECTS:tokdraw_objects>)
endif()
foreach(kind static shared)
  target_include_directories(tokdraw_${kind} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_link_libraries(tokdraw_${kind} PRIVATE Threads::Threads m)
  set_target_properties(tokdraw_${kind} PROPERTIES OUTPUT_NAME tokdraw EXPORT_NAME ${kind})
  add_library(tokdraw::${kind} ALIAS tokdraw_${kind})
endforeach()
set_target_properties(tokdraw_shared PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)
