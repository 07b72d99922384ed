/* Sampling, top-k, the beam step and gate/up on a CUDA engine's own memory and stream. This header
 * needs none of CUDA's. docs/cuda.md has an example.
 *
 * Each call is that of the same name without "cuda_", and gives the same tokens. The structs that
 * it takes are in host memory, and the arrays that they point to are in device memory. It enqueues
 * work and returns: it neither waits nor allocates, and a graph may capture it. So its status
 * covers only what the host can see, and a row's own faults show in the row's outputs. */
#ifndef LOGITKIT_CUDA_H
#define LOGITKIT_CUDA_H

#include "beam.h"
#include "gate_up.h"
#include "topk.h"
#include "verify.h"

LK_BEGIN_DECLS

/* Where a call's work goes. Threads may share a device without taking turns. */
typedef struct lk_cuda_queue {
    size_t size;
    lk_device *device; /* opened as "cuda" while the GPU that is current now was current */
    void *stream;      /* a cudaStream_t */

    /* Device memory, aligned to 16 bytes, for the work of one stream. It needs no initialising, and
     * holds nothing between calls. The beam utilities and copies do without. */
    void *workspace;
    size_t workspace_bytes;
} lk_cuda_queue;

#define LK_CUDA_QUEUE_INIT                         \
    {                                              \
        sizeof(lk_cuda_queue), NULL, NULL, NULL, 0 \
    }

/* The workspace that serves any call on logits of up to that many rows and tokens: 8 bytes for each
 * token of the rows that the GPU works on at once. */
LK_API lk_status lk_cuda_workspace_size(const lk_device *device, size_t rows, size_t vocab,
                                        size_t *size_bytes);

/* ---- Sampling and top-k ---- */

/* Each row's parameters. All that is in device memory is read when the work runs, so it can change
 * between the launches of a graph. A draw needs a seed: a row with LK_SEED_RANDOM fails. Rows
 * with the same seed, stream and position draw with the same random bits. */
typedef struct lk_cuda_params {
    size_t size;
    const lk_sample_params *shared; /* in host memory, but for its lists; NULL: the defaults */
    const lk_sample_params *rows;   /* [rows] in device memory, in place of `shared`; or NULL */
    size_t row_size;                /* of an element of `rows`, in bytes */

    /* Each is [rows], and replaces that field; or NULL. */
    const float *temperatures;
    const int32_t *top_ks;
    const float *top_ps;
    const float *min_ps;
    const uint64_t *seeds;
    const uint64_t *positions;
    const uint32_t *streams;
    const float *typical_ps;
    const float *repetition_penalties;
    const float *frequency_penalties;
    const float *presence_penalties;
    const int32_t *no_repeat_ngrams;
    const size_t *prompt_counts;

    size_t history_stride; /* with `shared`: from one row's history to the next, in tokens */
} lk_cuda_params;

#define LK_CUDA_PARAMS_INIT                                                                   \
    {                                                                                         \
        sizeof(lk_cuda_params), NULL, NULL, sizeof(lk_sample_params), NULL, NULL, NULL, NULL, \
            NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0                           \
    }

LK_API lk_status lk_cuda_sample_batch(const lk_cuda_queue *queue, const lk_logits *logits,
                                      const lk_cuda_params *params, const lk_sample_output *output);

LK_API lk_status lk_cuda_topk(const lk_cuda_queue *queue, const lk_logits *logits,
                              const lk_topk_output *output);

LK_API lk_status lk_cuda_window_step(const lk_cuda_queue *queue, const lk_logits *logits,
                                     const lk_window *window, const lk_topk_output *output);

/* ---- Drafts ---- */

/* The workspace for up to that many sequences and rows. It has room for a copy of each history,
 * of up to `max_history` tokens without the drafts. Only penalties, n-grams, and biased or banned
 * sequences need that copy. */
LK_API lk_status lk_cuda_verify_workspace_size(const lk_device *device, size_t sequences,
                                               size_t rows, size_t vocab, size_t max_history,
                                               size_t *size_bytes);

/* Where `params` speaks of rows, it here has an entry for each sequence. All rows are sampled at
 * once, and padding is skipped. A sequence whose history the workspace cannot hold fails with
 * LK_ERR_LIMIT. If the starts are out of order, all counts are 0 and all rows fail. */
LK_API lk_status lk_cuda_verify(const lk_cuda_queue *queue, const lk_logits *logits,
                                const lk_drafts *drafts, const lk_cuda_params *params,
                                const lk_sample_output *output, uint32_t *counts);

/* ---- Beam search ----
 *
 * Start a search in host memory with lk_beam_start(), and write it to `state`: device memory of
 * lk_beam_workspace_size() bytes, aligned to 8. Steps change only the state. Read it back, wait for
 * the stream, and lk_beam_get() has the results. The two copies are those of cudaMemcpyAsync(),
 * which waits unless the search is in pinned memory. */

LK_API lk_status lk_cuda_beam_write(const lk_cuda_queue *queue, const lk_beam_search *search,
                                    void *state);

LK_API lk_status lk_cuda_beam_step(const lk_cuda_queue *queue, const lk_beam_search *search,
                                   void *state, const lk_logits *logits,
                                   const lk_beam_output *output);

/* `search` is the one that was written. */
LK_API lk_status lk_cuda_beam_read(const lk_cuda_queue *queue, const void *state,
                                   lk_beam_search *search);

LK_API lk_status lk_cuda_beam_tile(const lk_cuda_queue *queue, lk_type type, const void *from,
                                   size_t items, size_t count, size_t beams, void *to);

LK_API lk_status lk_cuda_beam_tile_lengths(const lk_cuda_queue *queue, const int32_t *from,
                                           size_t items, size_t beams, int32_t *to);

/* The pointers of LK_IDS_POINTERS are in device memory too. */
LK_API lk_status lk_cuda_beam_convert(const lk_cuda_queue *queue, lk_ids_shape shape,
                                      lk_ids_layout from_layout, const void *from,
                                      lk_ids_layout to_layout, void *to);

/* Behind a parent that is of another item, a sequence holds -1. */
LK_API lk_status lk_cuda_beam_trace(const lk_cuda_queue *queue, lk_ids_shape shape,
                                    const int32_t *tokens, const uint32_t *parents,
                                    lk_ids_layout layout, void *sequences);

/* ---- Gate/up ----
 *
 * lk_gate_up_create() packs the weights, given the queue's device. Streams may share the result. */

LK_API lk_status lk_cuda_gate_up_workspace_size(const lk_gate_up *gate_up, size_t *size_bytes);

LK_API lk_status lk_cuda_gate_up_run(const lk_cuda_queue *queue, const lk_gate_up *gate_up,
                                     const float *x, size_t count, float *y);

LK_END_DECLS
#endif
