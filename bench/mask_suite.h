/* What the benchmarks of token masks share: Qwen2's vocabulary, and the engines that index it. */
#ifndef BENCH_MASK_SUITE_H
#define BENCH_MASK_SUITE_H

#include "bench.h"
#include "matcher.h"

#define MATCHERS 3

typedef struct mask_suite {
    lk_tokenizer *tokenizer;
    lk_text *pieces;
    token_table tokens;
    matcher matchers[MATCHERS]; /* ours first */
    size_t count;

    lk_text_guard_params params;
    const lk_text *banned; /* by our matcher, or NULL. With them a rule's text may be NULL */
    size_t banned_count;
    lk_vocabulary *vocabulary;
    lk_guard *guard, *inner; /* the latter is the rule's, inside a guard that bans */
    lk_guard_state *state;
    size_t budget;
} mask_suite;

/* Opens a zeroed suite, or says why it is skipped. It may be closed either way. */
bool mask_suite_open(mask_suite *s);
void mask_suite_close(mask_suite *s);

double thread_seconds(void);

/* Compiles a rule and follows the tokens, each timed alone, as far as they are allowed. Returns how
 * many were, or SIZE_MAX if the rule is refused. seconds[0] is the set-up, and the steps follow. */
size_t time_steps(const matcher *m, const mask_rule *rule, const int32_t *ids, size_t count,
                  uint32_t *mask, double *seconds);

/* Reports the matchers' seconds[MATCHERS][rounds], which it sorts: ours, and the faster peer. */
void report_matchers(const bench *b, const mask_suite *s, const bench_case *c, double *seconds,
                     size_t rounds);

#endif
