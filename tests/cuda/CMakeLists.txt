lk_test(cuda sampling-harness
        main.c batches.c gpu.c sample_call.c test_beam.c test_beam_arrays.c test_gate_up.c
        test_memory.c test_million.c test_refusals.c test_sample.c test_sample_isolation.c
        test_sample_routes.c test_topk.c test_verify.c)
target_link_libraries(test_cuda PRIVATE logitkit-model logitkit-support CUDA::cudart)
set_tests_properties(cuda PROPERTIES SKIP_RETURN_CODE 77)

lk_test(cuda_missing logitkit test_missing.c)
foreach(test cuda cuda_missing)
    add_dependencies(test_${test} logitkit-cuda)
endforeach()

if(CUDAToolkit_VERSION VERSION_GREATER_EQUAL 12.8)
    add_test(NAME cuda_sm_120 COMMAND ${CMAKE_COMMAND} -DNVCC=${CMAKE_CUDA_COMPILER}
             -DROOT=${PROJECT_SOURCE_DIR} -P ${CMAKE_CURRENT_SOURCE_DIR}/sm_120.cmake)
endif()
