/* FlashInfer as a peer in choosing tokens. */
#ifndef BENCH_CUDA_FLASHINFER_H
#define BENCH_CUDA_FLASHINFER_H

#include "choice.h"

/* Sets of its paths. */
#define PATH(name) (1u << FLASHINFER_##name)
#define UNSORTED_PATHS (PATH(RADIX) | PATH(FILTERED) | PATH(CUB) | PATH(CLUSTERS))

/* Loads the plug-in, and prints a line on it. NULL if it is missing. */
flashinfer_fn *flashinfer_open(void);

/* Enters each of the paths that serves this type and GPU. It has no masks, so for a guarded top-k
 * it does a plain one. Returns their memory, for gpu_free(). */
void *flashinfer_enter(bench_case *c, const choice *t, unsigned paths);

#endif
