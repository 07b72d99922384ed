# What the tests of a GPU use too.
add_library(sampling-harness OBJECT drafted.c harness.c inputs_logits.c inputs_params.c outputs.c
                                    reference_random.c reference_sample.c reference_score.c)
target_include_directories(sampling-harness PRIVATE ..)
target_link_libraries(sampling-harness PUBLIC logitkit PkgConfig::CMOCKA)

lk_test(sampling sampling-harness
        main.c test_arguments.c test_distribution.c test_faults.c test_golden.c test_invariance.c
        test_reference.c test_slot.c test_topk.c test_verify.c)
lk_test_program(sample_filter logitkit filter.c)
