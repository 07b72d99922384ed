/* Failure, time, memory and random numbers for the suites. What cannot be set up ends
 * the program. */
#ifndef BENCH_SUPPORT_H
#define BENCH_SUPPORT_H

#include <logitkit/device.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

_Noreturn void die(const char *format, ...) LK_PRINTF(1, 2);
void must(lk_status status);

double now_seconds(void);
double process_seconds(void); /* of CPU time */

lk_device *open_device(const char *name, const char *isa, size_t threads);
lk_device *open_cpu(const char *isa, size_t threads);

void print_ids(const int32_t *ids, size_t count); /* as a list in JSON */

/* Zeroed memory, to be given to free(). */
void *allocate(size_t count, size_t size);
/* Uninitialised memory in huge pages, as the library holds its weights; also for free(). */
void *allocate_huge(size_t size);
/* Asks for huge pages behind memory that has not been touched yet. */
void advise_huge(void *memory, size_t size);

/* SplitMix64: every run measures the same data. */
uint64_t random_bits(uint64_t *state);
double random_uniform(uint64_t *state); /* above 0 and below 1 */
float random_normal(uint64_t *state);

#endif
