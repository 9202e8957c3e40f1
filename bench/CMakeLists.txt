find_library(JANSSON_LIBRARY jansson REQUIRED)
set(TOKDRAW_PEERS "" CACHE PATH "The folder that holds libllama, to compare with; see scripts/peers")

add_executable(tokdraw-bench main.c measure.c rows.c settings.c support.c workload.c
               contender_floor.c contender_tokdraw.c contender_transformers.c
               ${PROJECT_SOURCE_DIR}/tests/support/random.c)
target_include_directories(tokdraw-bench PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(tokdraw-bench PRIVATE tokdraw::static ${JANSSON_LIBRARY} m)
target_compile_definitions(tokdraw-bench PRIVATE
                           BENCH_COMPILER="${CMAKE_C_COMPILER_ID} ${CMAKE_C_COMPILER_VERSION}")

if(TOKDRAW_PEERS)
  find_library(PEER_LLAMA_LIBRARY llama PATHS ${TOKDRAW_PEERS}/lib NO_DEFAULT_PATH REQUIRED)
  find_library(PEER_GGML_LIBRARY ggml-base PATHS ${TOKDRAW_PEERS}/lib NO_DEFAULT_PATH REQUIRED)

  # Shared, because tests/parity loads it too.
  add_library(llama_chain SHARED llama_chain.c)
  target_include_directories(llama_chain SYSTEM PUBLIC ${TOKDRAW_PEERS}/include)
  target_link_libraries(llama_chain PUBLIC ${PEER_LLAMA_LIBRARY}
                        PRIVATE ${PEER_GGML_LIBRARY} ${JANSSON_LIBRARY})

  target_sources(tokdraw-bench PRIVATE contender_llama.c)
  target_compile_definitions(tokdraw-bench PRIVATE BENCH_LLAMA)
  target_link_libraries(tokdraw-bench PRIVATE llama_chain)
endif()

add_executable(tokdraw-bench-sequences sequences.c support.c ${PROJECT_SOURCE_DIR}/tests/support/random.c)
target_include_directories(tokdraw-bench-sequences PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(tokdraw-bench-sequences PRIVATE tokdraw::static m)
