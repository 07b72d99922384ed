/* A Q4_K_M model with random weights that several cases share, and its timing through
 * lk_generate(). */
#ifndef BENCH_LARGE_MODEL_H
#define BENCH_LARGE_MODEL_H

#include "bench.h"
#include "model_file.h"
#include "peers.h"

#include <logitkit/model.h>

#define LARGE_PROMPT 512
#define LARGE_LONG_PROMPT 8192
#define LARGE_STEPS 128

/* Set `device` and `shape`, and zero the rest. It loads when it is first used. */
typedef struct large_model {
    lk_device *device;
    const model_shape *shape;
    char *path; /* if set beforehand, another's file, which must outlive this one */
    int32_t ids[LARGE_LONG_PROMPT + 1];
    lk_model *model;
    float *logits; /* after LARGE_PROMPT of the ids */
    bool owns_file;
} large_model;

lk_model *large_model_get(large_model *m);

/* The logits after `count` of the ids, which the caller frees. */
float *large_model_logits(const large_model *m, size_t count);

/* Times one step of all the task's sequences, or without steps its prompt. */
void large_model_enter_task(bench_case *c, large_model *m, const model_task *task);

/* Times one of so many steps, or with 0 the prompt. */
void large_model_enter(bench_case *c, large_model *m, role part, const char *name, size_t steps,
                       size_t beams);
/* The same with other parameters, which start as those of large_model_params(). */
lk_generate_params large_model_params(size_t steps, size_t beams);
void large_model_enter_with(bench_case *c, large_model *m, role part, const char *name,
                            size_t steps, lk_generate_params params);
void large_model_destroy(large_model *m);

#endif
