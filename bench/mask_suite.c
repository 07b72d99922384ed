#include "mask_suite.h"

#include "report.h"
#include "support.h"

#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define VOCABULARY BENCH_PEERS "/source/*/vendor/llama.cpp/models/ggml-vocab-qwen2.gguf"

double thread_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static bool compile(void *self, const mask_rule *rule)
{
    mask_suite *s = self;
    s->state = NULL;
    s->budget = rule->budget;
    s->guard = s->inner = NULL;
    if (rule->text && (rule->is_schema ? lk_guard_from_schema : lk_guard_from_regex)(
                          s->vocabulary, (lk_text){rule->text, strlen(rule->text)}, &s->params,
                          &s->guard) != LK_OK)
        return false;
    if (!s->banned)
        return true;
    lk_compose_params bans = LK_COMPOSE_PARAMS_INIT;
    bans.guard = s->inner = s->guard;
    bans.banned = s->banned;
    bans.banned_count = s->banned_count;
    must(lk_guard_compose(s->vocabulary, &bans, &s->guard));
    return true;
}

/* Starting makes the first mask, so it counts as part of the first step. */
static bool step(void *self, uint32_t *mask, int32_t token)
{
    mask_suite *s = self;
    const lk_guard_params params = {sizeof params, &s->guard,      1, s->tokens.count,
                                    s->budget,     &s->tokens.eos, 1, 0};
    if (!s->state && lk_guard_start(&params, &s->state) != LK_OK)
        return false;
    must(lk_guard_fill(s->state, mask));
    return mask_has(mask, token) && lk_guard_advance(s->state, token) == LK_OK;
}

static void release(void *self)
{
    mask_suite *s = self;
    lk_guard_release(s->state);
    lk_guard_destroy(s->guard);
    lk_guard_destroy(s->inner);
}

static void close_ours(void *self)
{
    lk_vocabulary_destroy(((mask_suite *)self)->vocabulary);
}

static void open_matchers(mask_suite *s)
{
    s->params = (lk_text_guard_params)LK_TEXT_GUARD_PARAMS_INIT;
    const double start = thread_seconds();
    must(lk_vocabulary_create(s->pieces, s->tokens.count, 0, &s->vocabulary));
    s->matchers[s->count++] = (matcher){"ours", s, compile, step, release, close_ours};
    const double middle = thread_seconds();
    printf("masks: indexing %zu tokens takes %.0f ms; llguidance: ", s->tokens.count,
           (middle - start) * 1e3);
    if (!peer_llguidance_open(&s->tokens, false, &s->matchers[s->count])) {
        puts("SKIPPED; run `make bench-peers`");
        return;
    }
    printf("%.0f ms\n", (thread_seconds() - middle) * 1e3);
    s->count += 1u + peer_llguidance_open(&s->tokens, true, &s->matchers[s->count + 1]);
}

bool mask_suite_open(mask_suite *s)
{
    glob_t found;
    if (glob(VOCABULARY, 0, NULL, &found)) {
        puts("masks: SKIPPED, as the vocabulary comes with the peers; run `make bench-peers`");
        return false;
    }
    must(lk_tokenizer_load(found.gl_pathv[0], &s->tokenizer));
    globfree(&found);
    const size_t count = lk_tokenizer_vocab(s->tokenizer);
    s->pieces = allocate(count, sizeof *s->pieces);
    s->tokens = (token_table){s->tokenizer, s->pieces, count, -1};
    for (int32_t id = 0; (size_t)id < count; id++) {
        if (!lk_tokenizer_is_special(s->tokenizer, id))
            s->pieces[id].data = lk_tokenizer_piece(s->tokenizer, id, &s->pieces[id].size);
        else if (s->tokens.eos < 0)
            s->tokens.eos = id;
    }
    open_matchers(s);
    return true;
}

void mask_suite_close(mask_suite *s)
{
    for (size_t m = 0; m < s->count; m++)
        s->matchers[m].close(s->matchers[m].self);
    free(s->pieces);
    lk_tokenizer_destroy(s->tokenizer);
}

size_t time_steps(const matcher *m, const mask_rule *rule, const int32_t *ids, size_t count,
                  uint32_t *mask, double *seconds)
{
    double last = thread_seconds();
    size_t steps = 0;
    for (bool goes_on = m->compile(m->self, rule); goes_on;) {
        const double now = thread_seconds();
        seconds[steps++] = now - last;
        last = now;
        goes_on = steps <= count && m->step(m->self, mask, ids[steps - 1]);
    }
    m->release(m->self);
    return steps - 1;
}

void report_matchers(const bench *b, const mask_suite *s, const bench_case *c, double *seconds,
                     size_t rounds)
{
    timing all[MATCHERS], best[ROLE_COUNT] = {{0}};
    for (size_t m = 0; m < s->count; m++) {
        timing *kept = &best[m ? ROLE_PEER : ROLE_OURS];
        all[m] = bench_summarise(s->matchers[m].name, seconds + m * rounds, rounds);
        if (!kept->name || all[m].median_us < kept->median_us)
            *kept = all[m];
    }
    report_case(b->report, c, best);
    if (b->verbose)
        report_contenders(all, s->count);
}
