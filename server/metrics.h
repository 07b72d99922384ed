/* The server's figures, and their text for Prometheus. */
#ifndef SERVER_METRICS_H
#define SERVER_METRICS_H

#include "http.h"

#define BUCKET_COUNT 15

typedef struct histogram {
    size_t buckets[BUCKET_COUNT], count; /* a bucket also counts those before it */
    double sum;
} histogram;

typedef struct job_stats {
    size_t requests; /* that are in the server now */
    size_t abandoned;
    histogram first_token, duration;

    /* As of the engine's latest step. */
    lk_engine_stats engine; /* without its timings */
    lk_timings timings;
    size_t compilations;
    bool failing; /* that step failed */
} job_stats;

double monotonic_seconds(void);

void histogram_add(histogram *h, double seconds);

void put_metrics(buffer *b, const http_stats *http, const job_stats *jobs);

#endif
