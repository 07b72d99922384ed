/* What wrong drafts and a guard add to a step of one sequence. The floor is a plain step. */
#ifndef BENCH_CUDA_STEP_COSTS_H
#define BENCH_CUDA_STEP_COSTS_H

#include "../large_model.h"
#include "gpu.h"

void gpu_bench_step_costs(const gpu *g, large_model *m);

#endif
