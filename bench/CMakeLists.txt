find_package(Threads REQUIRED)

add_library(bench-support OBJECT support.c)
target_link_libraries(bench-support PRIVATE logitkit)

add_executable(bench main.c bench.c report.c rows.c floors.c sampling.c gate_up.c
                     model_file.c beam_search.c)
set_target_properties(bench PROPERTIES OUTPUT_NAME logitkit-bench)
target_compile_definitions(bench PRIVATE BENCH_FOLDER="${PROJECT_BINARY_DIR}"
                                         BENCH_PEERS="${PROJECT_SOURCE_DIR}/.peers")
target_link_libraries(bench PRIVATE bench-support logitkit Threads::Threads m)

add_executable(logitkit-random-model random_model.c model_file.c)
target_compile_definitions(logitkit-random-model PRIVATE BENCH_FOLDER="${PROJECT_BINARY_DIR}")
target_link_libraries(logitkit-random-model PRIVATE bench-support logitkit m)

if(LK_RUNTIME)
    target_sources(bench PRIVATE models.c large_model.c engine.c)
    target_compile_definitions(bench PRIVATE BENCH_MODELS)
    target_link_libraries(bench PRIVATE logitkit-model)

    add_executable(logitkit-beam-worker beam_worker.c)
    target_link_libraries(logitkit-beam-worker PRIVATE bench-support logitkit-model m)
    add_executable(logitkit-draft-worker draft_worker.c)
    target_link_libraries(logitkit-draft-worker PRIVATE bench-support logitkit-model m)

    target_sources(bench PRIVATE masks.c mask_bans.c mask_corpus.c mask_suite.c peer_llguidance.c)
    target_link_libraries(bench PRIVATE logitkit-guard PkgConfig::LK_GUARD_DEPENDENCIES ${CMAKE_DL_LIBS})
    if(LK_HUB)
        target_sources(bench PRIVATE real_model.c)
        target_compile_definitions(bench PRIVATE BENCH_REAL_MODEL)
    endif()
endif()

if(TARGET logitkit-cuda)
    enable_language(CUDA)
    add_library(bench-read OBJECT cuda/read.cu)
    set_target_properties(bench-read PROPERTIES COMPILE_OPTIONS "") # they are the C compiler's

    target_sources(bench PRIVATE cuda/gpu.c cuda/batches.c cuda/choice.c cuda/flashinfer.c
                                 cuda/sampling.c cuda/beam_step.c cuda/gate_up.c
                                 $<$<BOOL:${LK_RUNTIME}>:cuda/models.c>
                                 $<$<BOOL:${LK_RUNTIME}>:cuda/step_costs.c>)
    target_compile_definitions(bench PRIVATE BENCH_CUDA)
    target_link_libraries(bench PRIVATE bench-read CUDA::cudart_static ${CMAKE_DL_LIBS})
    add_dependencies(bench logitkit-cuda)
endif()

if(TARGET logitkit-webgpu)
    target_sources(bench PRIVATE webgpu/gpu.c webgpu/gate_up.c webgpu/sampling.c)
    target_compile_definitions(bench PRIVATE BENCH_WEBGPU)
    target_link_libraries(bench PRIVATE lk-wgpu)
    add_dependencies(bench logitkit-webgpu)
    target_sources(bench PRIVATE $<$<BOOL:${LK_RUNTIME}>:webgpu/model.c>
                                 $<$<AND:$<BOOL:${LK_RUNTIME}>,$<BOOL:${LK_HUB}>>:webgpu/windows.c>)
endif()

# bench_passes(NAME FLAGS...): the floors' loops at one vector width.
function(bench_passes name)
    add_library(bench-passes-${name} OBJECT passes.c)
    target_compile_definitions(bench-passes-${name} PRIVATE PASSES=passes_${name})
    target_compile_options(bench-passes-${name} PRIVATE ${ARGN})
    target_link_libraries(bench PRIVATE bench-passes-${name})
endfunction()

bench_passes(baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64|amd64")
    bench_passes(avx2 -mavx2 -mfma)
    bench_passes(avx512 -mavx512f)
endif()

# The glob makes the next build notice that peers.sh has installed a peer, or that it is gone.
set(llama ${PROJECT_SOURCE_DIR}/.peers/llama.cpp)
file(GLOB llama_header CONFIGURE_DEPENDS ${llama}/include/llama.h)
if(llama_header AND NOT CMAKE_CROSSCOMPILING)
    target_sources(bench PRIVATE peer_llama.c peer_llama_model.c peer_ggml.c peer_ggml_cuda.c
                                 peer_ggml_plugins.c)
    target_include_directories(bench SYSTEM PRIVATE ${llama}/include)
    target_link_directories(bench PRIVATE ${llama}/lib)
    target_link_libraries(bench PRIVATE llama ggml ggml-cpu ggml-base)
else()
    target_sources(bench PRIVATE peer_missing.c)
endif()
if(llama_header AND TARGET logitkit-llama)
    target_sources(bench PRIVATE llama_adapter.c)
    target_compile_definitions(bench PRIVATE BENCH_LLAMA_ADAPTER)
    target_link_libraries(bench PRIVATE logitkit-llama)
endif()
