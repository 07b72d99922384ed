# It needs a model, so tests/python/test_llama_cpp.py runs it.
lk_test_program(llama logitkit-llama main.c samplers.c test_batching.c test_conventions.c
                test_decoder.c test_sampler.c)
target_link_libraries(test_llama PRIVATE logitkit-model)
