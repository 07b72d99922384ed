/* test_webgpu [PATTERN] runs the tests of logitkit/webgpu.h whose names match. In the environment,
 * LK_ISA=portable does without subgroups, and LK_FULL=1 runs more cases. */
#include "gpu.h"

#define SKIPPED 77 /* as CMakeLists.txt tells CTest */

int main(int argc, char **argv)
{
    harness_start(argc, argv);
    if (!gpu_open())
        return SKIPPED;
    int failures = run_arithmetic_tests();
    failures += run_sample_tests();
    failures += run_topk_tests();
    failures += run_gate_up_tests();
    failures += run_step_tests();
    failures += run_transfer_tests();
    failures += run_submit_tests();
    failures += run_fault_tests();
    gpu_close();
    return failures != 0;
}
