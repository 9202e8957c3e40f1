# What `cmake --install` copies. An installed tree may be moved: nothing in it names the prefix.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(staging ${PROJECT_BINARY_DIR}/staging)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/tokdraw)
set(pkgconfig_folder ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

# Installs lib${name}.a, lib${name}.so, ${name}.h and their CMake targets.
function(tokdraw_install_library name)
  install(TARGETS ${name}_static ${name}_shared EXPORT ${name}-targets
          INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  install(EXPORT ${name}-targets NAMESPACE tokdraw:: DESTINATION ${package_folder})
  install(FILES ${PROJECT_SOURCE_DIR}/include/${name}.h TYPE INCLUDE)
endfunction()

tokdraw_install_library(tokdraw)
install(FILES ${PROJECT_SOURCE_DIR}/include/tokdraw_head.h TYPE INCLUDE)
if(TARGET tokdraw_cuda_shared)
  tokdraw_install_library(tokdraw_cuda)
endif()

# What is released is kept, so any later version serves.
write_basic_package_version_file(${staging}/tokdraw-config-version.cmake
                                 COMPATIBILITY AnyNewerVersion)
install(FILES ${CMAKE_CURRENT_LIST_DIR}/tokdraw-config.cmake ${staging}/tokdraw-config-version.cmake
        DESTINATION ${package_folder})

file(RELATIVE_PATH pkgconfig_to_include
     ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(${CMAKE_CURRENT_LIST_DIR}/tokdraw.pc.in ${staging}/tokdraw.pc @ONLY)
install(FILES ${staging}/tokdraw.pc DESTINATION ${pkgconfig_folder})

install(FILES ${PROJECT_SOURCE_DIR}/LICENSE TYPE DOC RENAME copyright)

# Installs what the program prints for `words`. That happens while installing, so that the file has
# the commands of the program that is installed, however it was built.
function(tokdraw_install_printed words folder name)
  install(CODE "execute_process(COMMAND \"$<TARGET_FILE:tokdraw_program>\" ${words}
                                OUTPUT_FILE \"${staging}/${name}\" COMMAND_ERROR_IS_FATAL ANY)")
  install(FILES ${staging}/${name} DESTINATION ${folder})
endfunction()

if(TARGET tokdraw_program)
  install(TARGETS tokdraw_program)
endif()
if(TARGET tokdraw_program AND NOT CMAKE_CROSSCOMPILING)
  set(data ${CMAKE_INSTALL_DATADIR})
  tokdraw_install_printed("manual" ${CMAKE_INSTALL_MANDIR}/man1 tokdraw.1)
  tokdraw_install_printed("completion bash" ${data}/bash-completion/completions tokdraw)
  tokdraw_install_printed("completion zsh" ${data}/zsh/site-functions _tokdraw)
  tokdraw_install_printed("completion fish" ${data}/fish/vendor_completions.d tokdraw.fish)
endif()

if(PROJECT_IS_TOP_LEVEL)
  include(${PROJECT_SOURCE_DIR}/packaging/cpack.cmake)
endif()
