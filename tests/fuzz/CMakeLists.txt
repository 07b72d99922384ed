# With LK_FUZZ these are libFuzzer's programs; otherwise each runs the files that it is given.
add_library(fuzz-support OBJECT support.c $<$<NOT:$<BOOL:${LK_FUZZ}>>:replay.c>)
target_link_libraries(fuzz-support PRIVATE logitkit-model PkgConfig::LK_DEPENDENCIES)

if(TARGET logitkit-server)
    set(server_names http server)
endif()
foreach(name compose config decode gguf grammar json options regex request safetensors schema
             template text tokenizer ${server_names})
    lk_test_program(fuzz_${name} logitkit-model ${name}.c)
    target_link_libraries(test_fuzz_${name} PRIVATE fuzz-support PkgConfig::LK_DEPENDENCIES)
    target_link_options(test_fuzz_${name} PRIVATE $<$<BOOL:${LK_FUZZ}>:-fsanitize=fuzzer>)
    list(APPEND programs test_fuzz_${name})
endforeach()
target_sources(test_fuzz_json PRIVATE ${PROJECT_SOURCE_DIR}/src/format/json.c) # no library shows it
target_link_libraries(test_fuzz_json PRIVATE logitkit-support)
target_include_directories(test_fuzz_template PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(test_fuzz_template PRIVATE logitkit-model-open)
target_link_libraries(test_fuzz_decode PRIVATE sampling-harness)
foreach(name ${server_names})
    target_link_libraries(test_fuzz_${name} PRIVATE logitkit-server)
endforeach()
add_custom_target(fuzzers DEPENDS ${programs})
