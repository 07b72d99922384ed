/* test_cuda [PATTERN] runs the tests of logitkit/cuda.h whose names match. In the environment,
 * LK_ISA picks the GPU's instruction set, and LK_FULL=1 or LK_SMALL=1 the number of cases. */
#include "gpu.h"

#define SKIPPED 77 /* as CMakeLists.txt tells CTest */

int main(int argc, char **argv)
{
    harness_start(argc, argv);
    if (!gpu_open())
        return SKIPPED;
    int failures = run_refusal_tests();
    failures += run_sample_tests();
    failures += run_sample_isolation_tests();
    failures += run_sample_route_tests();
    failures += run_topk_tests();
    failures += run_cuda_verify_tests();
    failures += run_beam_tests();
    failures += run_beam_array_tests();
    failures += run_gate_up_tests();
    failures += run_million_tests();
    failures += run_memory_tests();
    gpu_close();
    return failures != 0;
}
