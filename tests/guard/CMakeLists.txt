find_package(Threads REQUIRED)

foreach(part compose grammars masks patterns stacks drafts)
    lk_test(guard_${part} logitkit-guard test_${part}.c)
    target_link_libraries(test_guard_${part} PRIVATE PkgConfig::LK_DEPENDENCIES)
endforeach()

# A shared library hides the text's hash.
target_sources(test_guard_patterns PRIVATE ${PROJECT_SOURCE_DIR}/src/guard/state.c)
target_link_libraries(test_guard_patterns PRIVATE logitkit-support Threads::Threads)

if(CMAKE_SYSTEM_NAME STREQUAL Linux AND NOT BUILD_SHARED_LIBS)
    lk_test(guard_memory logitkit-guard test_memory.c)
    target_link_libraries(test_guard_memory PRIVATE PkgConfig::LK_DEPENDENCIES)
    target_link_options(test_guard_memory PRIVATE LINKER:--wrap=calloc,--wrap=realloc)
endif()

# For tests/python/test_grammar_oracle.py: the schemas' driver, with the other constructor.
lk_test_program(grammar_driver logitkit-guard ../schema/driver.c
                ${PROJECT_SOURCE_DIR}/src/guard/state.c)
target_compile_definitions(test_grammar_driver PRIVATE lk_guard_from_schema=lk_guard_from_grammar)
target_link_libraries(test_grammar_driver PRIVATE logitkit-support Threads::Threads)
