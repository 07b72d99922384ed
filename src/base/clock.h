#ifndef LK_BASE_CLOCK_H
#define LK_BASE_CLOCK_H

#include <time.h>

/* Seconds since an arbitrary moment. */
static inline double lk_seconds(void)
{
    struct timespec now = {0};
    (void)clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

#endif
