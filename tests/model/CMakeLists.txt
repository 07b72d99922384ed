lk_test(score logitkit-model test_score.c)
lk_test(decoder logitkit-model test_decoder.c)
lk_test(generate logitkit test_generate.c)
lk_test(quantize logitkit test_quantize.c ${PROJECT_SOURCE_DIR}/src/format/quantize.c)
target_link_libraries(test_quantize PRIVATE logitkit-support)
lk_test_program(logits_filter logitkit-model logits_filter.c)
lk_test_program(quantize_filter logitkit quantize_filter.c
                ${PROJECT_SOURCE_DIR}/src/format/quantize.c)
target_link_libraries(test_quantize_filter PRIVATE logitkit-support)
