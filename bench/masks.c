/* Token masks over whole generations. Steps differ too much to be timed in batches, so each is
 * timed alone, in the thread's own time, and a generation yields a median, a mean and a tail. */
#include "mask_cases.h"
#include "mask_suite.h"
#include "support.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define AMPLE_BUDGET 4096
#define ROUNDS 11

enum { MEDIAN, MEAN, P99, SET_UP, TIGHT_MEAN, FIGURES };

static const char *const figures[FIGURES] = {"median", "mean", "p99", "set-up", "tight mean"};

typedef struct generation {
    mask_rule rule;
    int32_t *ids;
    size_t count, words;
    uint32_t *masks; /* [2][words] */
    double *seconds; /* [1 + count] */
} generation;

/* Masks of regexes are the same. The two engines take different spellings of JSON, such as escapes
 * and spaces, so those masks may differ in a few tokens. */
static void check_masks(const mask_suite *s, const generation *g, bench_case *c)
{
    const size_t count = s->count > 1 ? 2 : 1;
    const size_t tolerance = g->rule.is_schema ? s->tokens.count / 100 : 0;
    for (size_t m = 0; m < count; m++)
        if (!s->matchers[m].compile(s->matchers[m].self, &g->rule))
            die("%s refuses %s", s->matchers[m].name, c->name);
    for (size_t i = 0; i < g->count && !c->disagrees; i++) {
        size_t differences = 0;
        for (size_t m = 0; m < count; m++)
            if (!s->matchers[m].step(s->matchers[m].self, g->masks + m * g->words, g->ids[i]))
                die("%s refuses token %zu of %s", s->matchers[m].name, i, c->name);
        for (size_t word = 0; count > 1 && word < g->words; word++)
            differences += (size_t)__builtin_popcount(g->masks[word] ^ g->masks[g->words + word]);
        if (differences > tolerance)
            bench_disagree(c, "mask %zu differs from the peer's in %zu tokens", i, differences);
    }
    for (size_t m = 0; m < count; m++)
        s->matchers[m].release(s->matchers[m].self);
}

static void generate(const matcher *m, const generation *g, size_t budget, double out[FIGURES])
{
    mask_rule rule = g->rule;
    rule.budget = budget;
    const size_t count = time_steps(m, &rule, g->ids, g->count, g->masks, g->seconds);
    if (count != g->count)
        die("%s refuses token %zu under a budget of %zu", m->name, count, budget);
    double *steps = g->seconds + 1, sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += steps[i];
    out[MEDIAN] = bench_summarise(m->name, steps, count).median_us * 1e-6;
    out[MEAN] = out[TIGHT_MEAN] = sum / (double)count;
    out[P99] = steps[count * 99 / 100];
    out[SET_UP] = g->seconds[0];
}

static void run_case(const bench *b, const mask_suite *s, const mask_case *rule, bench_case *c)
{
    generation g = {{rule->is_schema, rule->rule, AMPLE_BUDGET},
                    .words = LK_MASK_WORDS(s->tokens.count)};
    must(lk_tokenizer_encode(s->tokenizer, rule->text, strlen(rule->text), 0, &g.ids, &g.count));
    g.masks = allocate(2 * g.words, sizeof *g.masks);
    g.seconds = allocate(1 + g.count, sizeof *g.seconds);
    check_masks(s, &g, c);

    const size_t rounds = b->rounds < ROUNDS ? b->rounds : ROUNDS;
    double seconds[FIGURES][MATCHERS * ROUNDS], out[FIGURES];
    for (size_t round = 0; round < rounds; round++) {
        for (size_t m = 0; m < s->count; m++) {
            generate(&s->matchers[m], &g, AMPLE_BUDGET, out);
            for (size_t f = 0; f < FIGURES; f++)
                seconds[f][m * rounds + round] = out[f];
        }
        generate(&s->matchers[0], &g, g.count, out); /* the peer has no budget */
        seconds[TIGHT_MEAN][round] = out[TIGHT_MEAN];
    }
    for (size_t f = 0; f < FIGURES; f++) {
        snprintf(c->name, sizeof c->name, "masks %s %s", rule->name, figures[f]);
        report_matchers(b, s, c, seconds[f], rounds);
    }
    free(g.seconds);
    free(g.masks);
    free(g.ids);
}

void bench_masks(const bench *b)
{
    mask_suite s = {0};
    for (size_t i = 0; i < COUNT(mask_cases); i++) {
        bench_case c;
        if (!bench_begin(b, &c, "masks %s", mask_cases[i].name))
            continue;
        if (!s.count && !mask_suite_open(&s))
            return;
        run_case(b, &s, &mask_cases[i], &c);
    }
    mask_suite_close(&s);
}
