/* A plan as a list of dispatches, each with its pipeline and bind group. All these calls need the
 * device's lock. A dispatch's *job* is its uniform parameters. */
#ifndef LK_WEBGPU_PLAN_H
#define LK_WEBGPU_PLAN_H

#include "backend/webgpu/runtime/pipelines.h"

#define LK_THREADS 256 /* of a workgroup: the most that every device allows */

/* After a failure `status` holds it and further requests do nothing, as with an lk_arena. */
struct lk_plan {
    lk_gpu *gpu;
    size_t max_inputs;
    lk_status status;

    size_t inputs; /* as the jobs on the device have it; 0 at first */
    struct lk_page *pages, *last_page;
    struct lk_owned *owned;

    /* These matter only while ops are added. */
    const lk_op *next;  /* the op after the present one, or NULL */
    lk_memory rounded;  /* the inputs of an int8 matmul */
    lk_memory partials; /* of attention */
    int is_rounded;     /* the op before has written those of the present one */
};

/* A buffer, and the name of its binding in WGSL. Lists of these end with {0}. */
typedef struct lk_operand {
    const char *name;
    lk_memory memory;
} lk_operand;

/* The grid has the inputs along x, and groups_y workgroups along y. For either count, 0 means 1. */
typedef struct lk_launch {
    const char *shader;
    uint32_t constants[LK_MAX_CONSTANTS];
    const lk_operand *operands; /* those that the shader lacks are left out */
    const void *job;            /* the plan writes the number of inputs to its first word */
    size_t job_size;
    size_t inputs_per_group, groups_y;
    size_t min_inputs, max_inputs;   /* it runs only for so many; 0 sets no limit */
    size_t first_input, input_count; /* the grid has only these inputs; a count of 0 means all */
} lk_launch;

#define LK_JOB(value) .job = &(value), .job_size = sizeof(value)

void lk_plan_begin(lk_plan *plan, lk_gpu *gpu, size_t max_inputs);
void lk_plan_clear(lk_plan *plan);

/* A buffer that ends with the plan, filled from `data` or else with zeros. */
lk_memory lk_plan_memory(lk_plan *plan, size_t count, size_t size, const void *data);

/* Makes *scratch such a buffer, unless it is large enough. Ops that
 * keep nothing there for later can share it. */
lk_memory lk_plan_scratch(lk_plan *plan, lk_memory *scratch, size_t count, size_t size);

void lk_plan_add(lk_plan *plan, const lk_launch *launch);

/* Sets the number of inputs of the runs that are recorded from now on. */
lk_status lk_plan_prepare(lk_plan *plan, size_t inputs);

/* This alone does not need the lock. */
void lk_plan_record(const lk_plan *plan, WGPUComputePassEncoder pass);

/* Records a run in the device's own pass. If the device is idle, it submits as it goes. */
lk_status lk_plan_queue(const lk_plan *plan);

/* Runs it for max_inputs, and reads that memory. */
lk_status lk_plan_evaluate(lk_plan *plan, lk_memory from, void *to);

#endif
