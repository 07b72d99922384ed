/* The floors' kernels, which read memory once and do nothing with it. */
#ifndef BENCH_CUDA_READ_H
#define BENCH_CUDA_READ_H

#include <cuda_runtime_api.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Which is the fastest depends on the size. */
typedef enum read_form {
    READ_SHALLOW, /* two loads a thread, to spread a little data over many blocks */
    READ_DEEP,    /* eight */
    READ_LOOPING, /* only blocks that run at once, each in a loop */
    READ_FORMS
} read_form;

cudaError_t read_launch(read_form form, const void *data, size_t size_bytes, cudaStream_t stream);

#ifdef __cplusplus
}
#endif
#endif
