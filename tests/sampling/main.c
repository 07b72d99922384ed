/* test_sampling [PATTERN] runs the tests whose names match. LK_FULL=1 selects the full counts. */
#include "harness.h"

int main(int argc, char **argv)
{
    harness_start(argc, argv);
    harness_open();
    int failures = run_golden_tests();
    failures += run_fault_tests();
    failures += run_argument_tests();
    failures += run_reference_tests();
    failures += run_topk_tests();
    failures += run_slot_tests();
    failures += run_verify_tests();
    failures += run_invariance_tests();
    failures += run_distribution_tests();
    harness_close();
    return failures != 0;
}
