/* Top-k, the window's step, sampling and gate/up on a WebGPU engine's own device and buffers. This
 * header needs none of WebGPU's. docs/webgpu.md has an example.
 *
 * A piece of *work* is prepared once for its buffers, and recorded as often as it is to run. It
 * gives the tokens of the calls on host memory. Recording neither waits nor submits, so a row's own
 * faults show in the row's outputs. */
#ifndef LOGITKIT_WEBGPU_H
#define LOGITKIT_WEBGPU_H

#include "gate_up.h"
#include "topk.h"

LK_BEGIN_DECLS

struct WGPUBufferImpl;
struct WGPUComputePassEncoderImpl;
struct WGPUDeviceImpl;

#define LK_WEBGPU_MAX_ROWS 65535

/* Makes an engine's WGPUDevice one that all calls take, as if opened as "webgpu". It needs no
 * features and no raised limits, and keeps its callbacks. lk_device_close() leaves it open. Both
 * must use the same libwgpu_native, and while a call runs no other thread may use error scopes
 * or cause an error. It needs a callback for its loss, which must not call logitkit. */
LK_API lk_status lk_webgpu_device_wrap(struct WGPUDeviceImpl *given, lk_device **device);

/* An array in a WGPUBuffer with storage usage, or with a NULL buffer none. The offset is a multiple
 * of 256 bytes. Arrays may share a buffer if they do not overlap, and all or none are written. */
typedef struct lk_webgpu_array {
    struct WGPUBufferImpl *buffer;
    uint64_t offset;
} lk_webgpu_array;

/* clang-format off */
#define LK_WEBGPU_NONE {NULL, 0}
/* clang-format on */

typedef struct lk_webgpu_work lk_webgpu_work;

/* Records one run into a WGPUComputePassEncoder, whose pipeline and bind group 0 it changes. A work
 * holds on to its buffers, and may be destroyed once its runs are recorded. */
LK_API lk_status lk_webgpu_record(const lk_webgpu_work *work,
                                  struct WGPUComputePassEncoderImpl *pass);
LK_API void lk_webgpu_work_destroy(lk_webgpu_work *work);

/* As lk_logits. The work takes 4 bytes for each logit, which must fit one binding. */
typedef struct lk_webgpu_logits {
    size_t size;
    lk_webgpu_array data;
    size_t rows; /* 1 to LK_WEBGPU_MAX_ROWS */
    size_t vocab;
    size_t stride;
    lk_webgpu_array bias;
    size_t bias_stride;
    lk_webgpu_array masks;
    size_t mask_stride;
    lk_webgpu_array mask_modes; /* read only if there are masks */
    lk_mask_mode mask_mode;
    lk_type type;
} lk_webgpu_logits;

#define LK_WEBGPU_LOGITS_INIT                                                                    \
    {                                                                                            \
        sizeof(lk_webgpu_logits), LK_WEBGPU_NONE, 1, 0, 0, LK_WEBGPU_NONE, 0, LK_WEBGPU_NONE, 0, \
            LK_WEBGPU_NONE, LK_MASK_ALLOW, LK_TYPE_F32                                           \
    }

/* ---- Top-k and the window ---- */

/* As lk_topk_output. */
typedef struct lk_webgpu_topk_output {
    size_t size;
    size_t k;
    lk_webgpu_array ids, values, counts, best_allowed, best_raw, flags;
} lk_webgpu_topk_output;

#define LK_WEBGPU_TOPK_OUTPUT_INIT                                                         \
    {                                                                                      \
        sizeof(lk_webgpu_topk_output), 16, LK_WEBGPU_NONE, LK_WEBGPU_NONE, LK_WEBGPU_NONE, \
            LK_WEBGPU_NONE, LK_WEBGPU_NONE, LK_WEBGPU_NONE                                 \
    }

/* As lk_window. Each run takes the next step, so one pass can hold a whole window. */
typedef struct lk_webgpu_window {
    size_t size;
    lk_webgpu_array steps;     /* uint32_t [rows]; a run adds 1 to each */
    lk_webgpu_array frontiers; /* uint32_t [rows]; it may share a buffer with written arrays */
    lk_webgpu_array ring;
    size_t capacity;
    lk_webgpu_array tokens;
} lk_webgpu_window;

#define LK_WEBGPU_WINDOW_INIT                                                        \
    {                                                                                \
        sizeof(lk_webgpu_window), LK_WEBGPU_NONE, LK_WEBGPU_NONE, LK_WEBGPU_NONE, 0, \
            LK_WEBGPU_NONE                                                           \
    }

/* lk_topk(), or with a `window` lk_window_step(). */
LK_API lk_status lk_webgpu_topk_work(lk_device *device, const lk_webgpu_logits *logits,
                                     const lk_webgpu_window *window,
                                     const lk_webgpu_topk_output *output, lk_webgpu_work **work);

/* ---- Sampling ---- */

/* As lk_sample_output. */
typedef struct lk_webgpu_sample_output {
    size_t size;
    lk_webgpu_array tokens, statuses, flags, logprobs;
    size_t top_count;
    lk_webgpu_array top_ids, top_logprobs;
} lk_webgpu_sample_output;

#define LK_WEBGPU_SAMPLE_OUTPUT_INIT                                                     \
    {                                                                                    \
        sizeof(lk_webgpu_sample_output), LK_WEBGPU_NONE, LK_WEBGPU_NONE, LK_WEBGPU_NONE, \
            LK_WEBGPU_NONE, 0, LK_WEBGPU_NONE, LK_WEBGPU_NONE                            \
    }

/* Each row is a sequence. A run draws its next token, adds that to its history, and advances its
 * position. A row fails with LK_ERR_ARGUMENT until it has parameters.
 *
 * Each has room for `capacity` numbers: its lists, and if penalties or bans read it the history,
 * drawn tokens included. Once that is full the row fails with LK_ERR_LIMIT. The capacity may be 0;
 * else the work takes another 4 bytes a logit. */
LK_API lk_status lk_webgpu_sample_work(lk_device *device, const lk_webgpu_logits *logits,
                                       size_t capacity, const lk_webgpu_sample_output *output,
                                       lk_webgpu_work **work);

/* Starts a row anew, from parameters and lists in host memory. As a write to the queue, this comes
 * before all that is submitted later. A draw needs a seed. */
LK_API lk_status lk_webgpu_sample_set(lk_webgpu_work *work, size_t row,
                                      const lk_sample_params *params);

/* ---- Gate/up ---- */

/* lk_gate_up_run(), on the device that the weights were packed for. The buffer of `x` must reach to
 * a multiple of 16 bytes past its offset. */
LK_API lk_status lk_webgpu_gate_up_work(const lk_gate_up *gate_up, lk_webgpu_array x, size_t count,
                                        lk_webgpu_array y, lk_webgpu_work **work);

LK_END_DECLS
#endif
