/* The CPU back end's device, buffer and matrix structs, and what its ops share. */
#ifndef LK_CPU_RUNTIME_BACKEND_H
#define LK_CPU_RUNTIME_BACKEND_H

#include "backend/cpu/sampling/workspace.h"
#include "base/pool.h"
#include "rules/sequence.h"

typedef struct lk_cpu_device {
    lk_device base;
    const lk_kernels *kernels;
} lk_cpu_device;

struct lk_buffer {
    char *data;
    size_t size;
};

typedef struct lk_cpu_matrix {
    lk_matrix base;
    char *strips;
    size_t strip_size;
} lk_cpu_matrix;

/* NULL for an absent operand. */
static inline void *lk_address(lk_memory memory)
{
    return memory.buffer ? memory.buffer->data + memory.offset : NULL;
}

/* One worker's view of a run. Scratch does not outlast an op. */
typedef struct lk_job {
    const lk_kernels *kernels;
    lk_worker *worker;
    size_t inputs;
    void *shared; /* scratch for all workers */
    void *own;    /* and for this one */
    lk_workspace *sampling;
} lk_job;

static inline int lk_is_first_worker(const lk_job *job)
{
    return lk_worker_index(job->worker) == 0;
}

static inline lk_sequence *lk_input_sequence(const lk_batch *batch, size_t input)
{
    return (lk_sequence *)lk_address(batch->sequences) + input;
}

/* One input's logits, as a batch of one. */
static inline lk_logits lk_input_logits(const lk_batch *batch, lk_memory memory, size_t vocab,
                                        size_t input, int masked)
{
    lk_logits logits = LK_LOGITS_INIT;
    logits.data = (const float *)lk_address(memory) + input * vocab;
    logits.vocab = vocab;
    if (masked)
        logits.masks = (const uint32_t *)lk_address(batch->masks) + input * LK_MASK_WORDS(vocab);
    return logits;
}

void lk_rms_norm(const float *in, const float *weight, size_t width, float epsilon, float scale,
                 float *out);

/* An op's scratch: the bytes of `shared` and `own`, and the vocabulary size for `sampling`. */
typedef struct lk_needs {
    size_t shared, own, vocab;
} lk_needs;

/* Every worker calls each op, and the plan puts a barrier between ops. */
typedef void lk_op_fn(const lk_op *op, const lk_job *job);
typedef lk_needs lk_needs_fn(const lk_op *op, size_t max_inputs);

lk_op_fn lk_cpu_embed, lk_cpu_norm, lk_cpu_matmul, lk_cpu_gated, lk_cpu_rope_kv, lk_cpu_attend,
    lk_cpu_reorder, lk_cpu_sample, lk_cpu_advance, lk_cpu_beam, lk_cpu_score;
lk_needs_fn lk_cpu_embed_needs, lk_cpu_matmul_needs, lk_cpu_attend_needs, lk_cpu_reorder_needs,
    lk_cpu_sample_needs, lk_cpu_beam_needs, lk_cpu_score_needs;

#endif
