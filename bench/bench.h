/* The benchmark's harness. A suite fills a case with contenders that do the same work, checks that
 * their outputs agree, and hands it to bench_run(), which times them in turns and reports. */
#ifndef BENCH_BENCH_H
#define BENCH_BENCH_H

#include <logitkit/logitkit.h>

#include <stdbool.h>

#define MAX_CONTENDERS 12
#define MAX_ROUNDS 1000

typedef enum role { ROLE_OURS, ROLE_PEER, ROLE_FLOOR, ROLE_COUNT } role;

/* One way to do a case's work. Where several share a role, the fastest one is reported. */
typedef struct contender {
    role role;
    const char *name;
    void (*run)(void *state, size_t calls); /* returns once all the calls are complete */
    void (*destroy)(void *state);           /* or NULL */
    void *state;
    /* In place of `run`, for work that has a clock of its own: takes one turn, of a length that it
     * picks, and returns the seconds a call. */
    double (*time)(void *state);
} contender;

typedef struct bench_case {
    char name[80];
    const char *device;
    double turn_seconds;  /* of one timed batch of calls; 0 for one call */
    double pause_seconds; /* before each turn, for the previous contender's threads to go idle */
    size_t max_rounds;    /* for cases whose calls are long */
    bool disagrees;       /* a contender's output is wrong, so the times mean nothing */
    contender contenders[MAX_CONTENDERS];
    size_t count;
} bench_case;

/* The time of one call. `name` is NULL if nothing played the role. */
typedef struct timing {
    const char *name;
    double median_us;
    double spread; /* half the interquartile range, over the median */
} timing;

typedef struct bench {
    const char *device; /* one of lk_device_name() */
    char *const *words; /* a case runs if its name holds them all */
    size_t word_count;
    size_t rounds;       /* 1 to MAX_ROUNDS */
    bool verbose;        /* list every contender, and not only the fastest of each role */
    const char *schemas; /* a file for bench_mask_corpus(), or NULL */
    struct report *report;
} bench;

/* Starts a case and names it. False if the command line leaves it out. */
bool bench_begin(const bench *b, bench_case *c, const char *format, ...) LK_PRINTF(3, 4);
void bench_enter(bench_case *c, contender entry);
/* Marks the case as failed, and prints why. */
void bench_disagree(bench_case *c, const char *format, ...) LK_PRINTF(2, 3);
/* Disagrees unless the RMS error, relative to `want`, is within the tolerance. */
void bench_check_near(bench_case *c, const float *got, const float *want, size_t count,
                      double tolerance);
/* Sorts `seconds`. */
timing bench_summarise(const char *name, double *seconds, size_t count);
/* Times and reports the case, then destroys its contenders. */
void bench_run(const bench *b, bench_case *c);

/* The suites. Each runs its cases at one instruction-set level. */
void bench_sampling(const bench *b, const char *isa);
void bench_other_rows(const bench *b, const char *isa); /* other sizes, and a real model's */
void bench_beam_step(const bench *b, const char *isa);
void bench_gate_up(const bench *b, const char *isa);
void bench_models(const bench *b, const char *isa); /* only with the runtime */
void bench_engine(const bench *b, const char *isa); /* the same */
void bench_masks(const bench *b);                   /* the same; it has no levels */
void bench_mask_bans(const bench *b);               /* the same */
void bench_mask_corpus(const bench *b);             /* the same */
void bench_llama_adapter(const bench *b);           /* only with llama.cpp */

/* All the cases on a GPU, if the build has that back end. `isa` may be NULL. */
void bench_cuda(const bench *b, const char *isa);
void bench_webgpu(const bench *b, const char *isa);

#endif
