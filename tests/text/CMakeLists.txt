add_executable(tokenizer_driver driver.c)
target_link_libraries(tokenizer_driver PRIVATE logitkit-model PkgConfig::LK_DEPENDENCIES)
set_target_properties(tokenizer_driver PROPERTIES
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

foreach(part encode load stream)
    lk_test(text_${part} logitkit-model ${part}.c)
    set_tests_properties(text_${part} PROPERTIES TIMEOUT 60) # which quadratic time would exceed
endforeach()
target_link_libraries(test_text_encode PRIVATE PkgConfig::LK_DEPENDENCIES)
