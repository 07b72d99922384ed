#include "support.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>

#define HUGE_PAGE_BYTES ((size_t)2 << 20)

void die(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    fputs("logitkit-bench: ", stderr);
    vfprintf(stderr, format, args);
    fputc('\n', stderr);
    va_end(args);
    exit(1);
}

void must(lk_status status)
{
    if (status != LK_OK)
        die("%s", lk_last_error());
}

static double seconds_on(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

double now_seconds(void)
{
    return seconds_on(CLOCK_MONOTONIC);
}

double process_seconds(void)
{
    return seconds_on(CLOCK_PROCESS_CPUTIME_ID);
}

lk_device *open_device(const char *name, const char *isa, size_t threads)
{
    lk_device_params params = LK_DEVICE_PARAMS_INIT;
    params.name = name;
    params.isa = isa;
    params.threads = threads;
    lk_device *device;
    must(lk_device_open(&params, &device));
    return device;
}

lk_device *open_cpu(const char *isa, size_t threads)
{
    return open_device("cpu", isa, threads);
}

void print_ids(const int32_t *ids, size_t count)
{
    putchar('[');
    for (size_t i = 0; i < count; i++)
        printf("%s%d", i ? ", " : "", (int)ids[i]);
    putchar(']');
}

void *allocate(size_t count, size_t size)
{
    void *memory = calloc(count, size);
    if (!memory)
        die("out of memory");
    return memory;
}

void *allocate_huge(size_t size)
{
    size += -size % HUGE_PAGE_BYTES;
    void *memory = aligned_alloc(HUGE_PAGE_BYTES, size);
    if (!memory)
        die("out of memory");
    advise_huge(memory, size);
    return memory;
}

void advise_huge(void *memory, size_t size)
{
#ifdef MADV_HUGEPAGE
    const size_t skip = -(uintptr_t)memory % HUGE_PAGE_BYTES;
    if (size > skip)
        (void)madvise((char *)memory + skip, size - skip, MADV_HUGEPAGE); /* only a hint */
#else
    (void)memory;
    (void)size;
#endif
}

uint64_t random_bits(uint64_t *state)
{
    uint64_t z = *state += 0x9e3779b97f4a7c15;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return z ^ z >> 31;
}

double random_uniform(uint64_t *state)
{
    return ((double)(random_bits(state) >> 12) + 0.5) * 0x1p-52;
}

float random_normal(uint64_t *state)
{
    const double radius = sqrt(-2 * log(random_uniform(state)));
    return (float)(radius * cos(2 * M_PI * random_uniform(state)));
}
