find_package(Threads REQUIRED)
lk_test(threads logitkit-model test_threads.c session.c)
target_link_libraries(test_threads PRIVATE Threads::Threads)

# This replaces the allocator, as a sanitizer would too.
if(CMAKE_SYSTEM_NAME STREQUAL Linux AND NOT LK_SANITIZE)
    lk_test(allocations logitkit-model test_allocations.c session.c heap.c)
    lk_test(engine_memory engine-subjects test_engine_memory.c heap.c)
    foreach(test allocations engine_memory)
        target_link_libraries(test_${test} PRIVATE ${CMAKE_DL_LIBS})
    endforeach()
endif()
