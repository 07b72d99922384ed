add_executable(tokenizer_driver driver.c)
target_link_libraries(tokenizer_driver PRIVATE logitkit-model PkgConfig::LK_DEPENDENCIES)
set_target_properties(tokenizer_driver PROPERTIES
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
