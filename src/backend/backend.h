/* The interface of a back end. Writes, runs and reads take effect in the order of their calls, but
 * only a read or a read-back waits for the device. Callers validate; a back end trusts its
 * arguments. */
#ifndef LK_BACKEND_BACKEND_H
#define LK_BACKEND_BACKEND_H

#include "backend/cuda_jobs.h"
#include "backend/row_calls.h"
#include "backend/webgpu_work.h"

/* Matrices are packed in strips of this many rows, and matrix_write() takes whole strips. */
#define LK_STRIP 32

/* A list of ops, compiled to run as one thread-pool task, CUDA graph or WebGPU compute pass. */
typedef struct lk_plan lk_plan;

/* A plan, and the number of inputs to run it on. */
typedef struct lk_plan_run {
    lk_plan *plan;
    size_t inputs;
} lk_plan_run;

#define LK_MAX_CHAIN 8

/* Host memory that a device copies to while the host goes on. */
typedef struct lk_readback lk_readback;

typedef struct lk_backend {
    size_t window;         /* the default number of decode steps between two read-backs */
    size_t guarded_window; /* the same under a guard, where a wrong draft wastes steps */
    size_t step_tokens;    /* the default tokens in a step; more would only take more memory */
    size_t max_rows;       /* the default rows in a step */
    double draft_cost; /* of a further token, as a share of a step of one, until it is measured */
    const lk_row_calls *rows;
    const lk_cuda_calls *cuda; /* NULL on other back ends */
    lk_status (*open)(const lk_device_params *params, lk_error_fn *set_error, lk_device **device);
    void (*close)(lk_device *device);

    /* A new buffer is zeroed. A _create function that fails may leave something to destroy. */
    lk_status (*buffer_create)(lk_device *device, size_t size, lk_buffer **buffer);
    void (*buffer_destroy)(lk_device *device, lk_buffer *buffer);
    lk_status (*write)(lk_device *device, lk_memory to, const void *from);
    lk_status (*read)(lk_device *device, lk_memory from, void *to);
    /* Splits both slices into `count` equal parts, and copies the first `size` bytes of each. */
    lk_status (*copy)(lk_device *device, lk_memory to, lk_memory from, size_t count, size_t size);
    /* The bytes that are free now, or SIZE_MAX if the device cannot tell. */
    size_t (*free_memory)(lk_device *device);

    lk_status (*readback_create)(lk_device *device, size_t size, lk_readback **readback);
    void (*readback_destroy)(lk_device *device, lk_readback *readback); /* even if it has started */
    /* Queues a copy of the slices, each behind the one before. There may be none, and some may be
     * empty. Their sizes are multiples of 8. */
    lk_status (*readback_start)(lk_device *device, lk_readback *readback, const lk_memory *from,
                                size_t count);
    /* Points *data at that copy, which lasts until the next start. If the device has not come so
     * far, it waits if `waits`, and else sets *data to NULL. */
    lk_status (*readback_finish)(lk_device *device, lk_readback *readback, int waits,
                                 const void **data);

    lk_status (*matrix_create)(lk_device *device, lk_type type, size_t rows, size_t columns,
                               lk_matrix **matrix);
    void (*matrix_destroy)(lk_device *device, lk_matrix *matrix);
    /* Packs `count` rows in GGUF layout. They start at a multiple of LK_STRIP, and end at one or at
     * the last row. Threads may write different rows at once. */
    lk_status (*matrix_write)(lk_device *device, lk_matrix *matrix, size_t first, size_t count,
                              const void *rows);

    /* Copies the ops. What they refer to must last as long as the plan runs. */
    lk_status (*plan_create)(lk_device *device, const lk_op *ops, size_t op_count,
                             size_t max_inputs, lk_plan **plan);
    void (*plan_destroy)(lk_device *device, lk_plan *plan);
    /* Runs 1 to LK_MAX_CHAIN different plans in turn, without waiting. Allocates nothing. */
    lk_status (*plans_run)(lk_device *device, const lk_plan_run *runs, size_t count);

    const lk_webgpu_calls *webgpu; /* NULL on other back ends */
} lk_backend;

extern const lk_backend lk_cpu_backend;

/* What a plug-in exports as lk_plugin_backend. NULL if it is of another version. */
typedef const lk_backend *lk_plugin_fn(const char *version);

/* Loads liblogitkit-NAME.so, never from a search path. It stays loaded, as GPU runtimes need. */
lk_status lk_plugin_load(const char *name, const lk_backend **backend);

/* A back end's own struct starts with this one. The _destroy functions accept NULL. */
struct lk_device {
    const lk_backend *backend;
    size_t threads;       /* that work on the host may use */
    struct lk_pool *pool; /* if lk_row_calls may run on several threads; else NULL */
    char description[96];
};

/* Public calls accept NULL for a device. This then opens the CPU, with one thread, as *device and
 * *own, which the caller closes. */
static inline lk_status lk_device_or_own(lk_device **device, lk_device **own)
{
    lk_device_params params = LK_DEVICE_PARAMS_INIT;
    params.threads = 1;
    if (*device)
        return LK_OK;
    const lk_status status = lk_device_open(&params, own);
    *device = *own;
    return status;
}

#endif
