lk_test(sampling logitkit
        main.c harness.c inputs_logits.c inputs_params.c outputs.c
        reference_random.c reference_sample.c reference_score.c
        test_arguments.c test_distribution.c test_faults.c test_golden.c test_invariance.c
        test_reference.c test_slot.c test_topk.c)
