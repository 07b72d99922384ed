lk_test(webgpu sampling-harness
        main.c gpu.c test_arithmetic.c test_faults.c test_gate_up.c test_sample.c test_steps.c
        test_submits.c test_topk.c test_transfers.c)
target_link_libraries(test_webgpu PRIVATE logitkit-model logitkit-support lk-wgpu ${CMAKE_DL_LIBS})
target_compile_definitions(test_webgpu PRIVATE SHADERS="${PROJECT_BINARY_DIR}/shaders")
set_target_properties(test_webgpu PROPERTIES ENABLE_EXPORTS ON) # it counts the plug-in's calls
set_tests_properties(webgpu PROPERTIES SKIP_RETURN_CODE 77)
add_dependencies(test_webgpu logitkit-webgpu)

lk_test_program(browser_cases sampling-harness browser_cases.c ../../src/rules/lists.c)
target_link_libraries(test_browser_cases PRIVATE logitkit-support)
