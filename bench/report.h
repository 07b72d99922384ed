/* The results: a table on standard output, and the same medians as JSON. */
#ifndef BENCH_REPORT_H
#define BENCH_REPORT_H

#include "bench.h"

#include <stdio.h>

/* A case's ratio, for the list of the worst. */
typedef struct ranked_case {
    char name[sizeof(((bench_case *)0)->name)];
    double ratio;
} ranked_case;

#define WORST_CASES 12

typedef struct report {
    ranked_case beside_peer[WORST_CASES], beside_floor[WORST_CASES]; /* a ratio of 0 ends them */
    FILE *json;
    size_t cases, disagreed;
} report;

void report_open(report *r, const char *json_path);
void report_heading(void);
void report_case(report *r, const bench_case *c, const timing times[ROLE_COUNT]);
void report_contenders(const timing *times, size_t count);
void report_close(report *r);

#endif
