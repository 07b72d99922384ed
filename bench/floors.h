/* Floors: the least that any code must do for a case, at the vector width of the ISA measured.
 * Data is aligned and sized as passes.h says, and outlives the case. */
#ifndef BENCH_FLOORS_H
#define BENCH_FLOORS_H

#include "bench.h"
#include "rows.h"

/* Enter one pass over a row in cache, and check its result. */
void floor_enter_max(bench_case *c, const char *isa, const row *logits);
void floor_enter_exp_sum(bench_case *c, const char *isa, const row *logits);

/* Enters several ways to read from memory. A call reads the next of data[layers][layer_bytes]. */
void floor_enter_read(bench_case *c, const char *isa, const void *data, size_t layers,
                      size_t layer_bytes, size_t threads);

#endif
