/* The calls of logitkit/cuda.h as the back end takes them. A job holds one call's arguments,
 * checked and with their defaults filled in. Its pointers are to device memory. */
#ifndef LK_CUDA_JOBS_H
#define LK_CUDA_JOBS_H

#include "backend/op.h"

#include <logitkit/cuda.h>

typedef struct lk_sample_job {
    lk_logits logits;
    lk_sample_params shared; /* in place of params.shared */
    lk_cuda_params params;
    lk_sample_output output;
} lk_sample_job;

typedef struct lk_verify_job {
    lk_sample_job sample; /* with the parameters of the sequences */
    lk_drafts drafts;
    uint32_t *counts;

    /* In the workspace, behind what sampling takes. */
    lk_sample_params *row_params; /* [rows] */
    int32_t *histories;           /* for each sequence, max_history tokens and one for each row */
    size_t max_history;
} lk_verify_job;

typedef struct lk_topk_job {
    lk_logits logits;
    lk_topk_output output;
    lk_window window; /* unused without frontiers */
} lk_topk_job;

/* The start of a workspace of lk_beam_start(), which holds all that it points to. */
struct lk_beam_search {
    lk_search state;
    lk_sample_params *sampling; /* [items] */
    int32_t *histories;         /* [rows][stride]: the prompt, then room for the beam's tokens */
    size_t stride;
    void *candidates; /* [rows] */
    size_t size;      /* of the workspace */
};

/* The search's pointers, nested ones too, are host addresses: add `shift` for the device's copy. */
typedef struct lk_beam_job {
    lk_logits logits;
    lk_beam_search search;
    uintptr_t shift;
    lk_beam_output output;
} lk_beam_job;

/* Copies ids between layouts. With `parents`, follows these back-pointers from the last step. */
typedef struct lk_ids_job {
    lk_ids_shape shape;
    lk_ids_layout from_layout, to_layout;
    const void *from;
    const uint32_t *parents;
    void *to;
} lk_ids_job;

LK_HD_INLINE int32_t *lk_id_at(lk_ids_shape shape, lk_ids_layout layout, const void *ids,
                               size_t row, size_t step)
{
    if (layout == LK_IDS_POINTERS)
        return ((int32_t *const *)ids)[row / shape.beams] + row % shape.beams * shape.steps + step;
    return (int32_t *)ids + (layout == LK_IDS_STEP_MAJOR ? step * shape.items * shape.beams + row
                                                         : row * shape.steps + step);
}

typedef struct lk_cuda_calls {
    size_t (*rows_workspace)(const lk_device *device, size_t rows, size_t vocab);
    size_t (*op_workspace)(const lk_device *device, const lk_op *op, size_t inputs);

    lk_status (*sample)(const lk_cuda_queue *queue, const lk_sample_job *job);
    lk_status (*topk)(const lk_cuda_queue *queue, const lk_topk_job *job);
    lk_status (*beam_step)(const lk_cuda_queue *queue, const lk_beam_job *job);
    lk_status (*move_ids)(const lk_cuda_queue *queue, const lk_ids_job *job);
    /* Repeats each of `items` runs of `size` bytes, an even number, `beams` times. */
    lk_status (*tile)(const lk_cuda_queue *queue, const void *from, size_t items, size_t size,
                      size_t beams, void *to);
    /* Either `to` or `from` is in host memory. */
    lk_status (*copy)(const lk_cuda_queue *queue, void *to, const void *from, size_t size);
    /* x and y stand for the op's `in` and `out`. */
    lk_status (*gated)(const lk_cuda_queue *queue, const lk_gated_op *op, const float *x,
                       size_t count, float *y);
    lk_status (*verify)(const lk_cuda_queue *queue, const lk_verify_job *job);
} lk_cuda_calls;

/* Fails unless the device is a CUDA device. */
lk_status lk_cuda_calls_of(const lk_device *device, const lk_cuda_calls **calls);

/* The caller's stream and workspace, checked, with the back end's calls. */
typedef struct lk_queue {
    lk_cuda_queue given;
    const lk_cuda_calls *calls;
} lk_queue;

lk_status lk_queue_adopt(lk_queue *own, const lk_cuda_queue *queue);
lk_status lk_queue_check_workspace(const lk_queue *queue, size_t size);

#endif
