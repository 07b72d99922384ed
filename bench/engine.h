/* The engine's cases, on any device: one sequence, requests of mixed lengths, the host's share of a
 * step, and many texts behind one instruction. */
#ifndef BENCH_ENGINE_H
#define BENCH_ENGINE_H

#include "large_model.h"

typedef struct engine_suite {
    const bench *bench;
    const char *label; /* ends each case's name */
    large_model *model;
    bool on_gpu; /* else the device has one thread, and turns are timed in CPU time */
    bool has_peer;
} engine_suite;

void bench_engine_cases(const engine_suite *s);

#endif
