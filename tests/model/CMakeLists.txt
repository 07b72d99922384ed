lk_test(decoder logitkit-model test_decoder.c)
lk_test(generate logitkit test_generate.c)
lk_test(quantize logitkit test_quantize.c ${PROJECT_SOURCE_DIR}/src/format/quantize.c)
target_link_libraries(test_quantize PRIVATE logitkit-support)
