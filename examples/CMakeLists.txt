function(lk_example name library)
    add_executable(example_${name} ${name}.c)
    target_link_libraries(example_${name} PRIVATE ${library})
    set_target_properties(example_${name} PROPERTIES OUTPUT_NAME ${name}
                          RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/examples)
endfunction()

lk_example(sample logitkit)
lk_example(slots logitkit)
lk_example(beams logitkit)
if(LK_RUNTIME AND LK_HUB)
    lk_example(generate logitkit-model)
endif()
