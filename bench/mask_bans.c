/* Token masks under banned phrases, along one JSON text: as free text, and beside its schema. */
#include "mask_cases.h"
#include "mask_suite.h"
#include "report.h"
#include "support.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define BUDGET 1000
#define ROUNDS 5
#define MAX_PHRASES 1000
#define MIN_WORD_BYTES 7

enum { SET_UP, MEAN, SLOWEST, FIGURES };

static const char *const figure_names[FIGURES] = {"set-up", "mean", "slowest"};

/* The schema's shortest text has the role "boss". */
static const char schema[] =
    OBJECT "\"properties\":{\"name\":{\"type\":\"string\",\"maxLength\":50},"
           "\"bio\":{\"type\":\"string\",\"minLength\":100,\"maxLength\":500},"
           "\"role\":{\"enum\":[\"boss\",\"editor\"]}},\"required\":[\"name\",\"bio\",\"role\"]}";
static const char text[] =
    "{\"name\": \"Maria Lindqvist\", \"bio\": \"" PROSE "\", \"role\": \"editor\"}";

static const struct ban_case {
    const char *name, *schema;
    size_t first, count; /* of the phrases */
} ban_cases[] = {
    {"3 free", NULL, 1, 3},
    {"1000 free", NULL, 1, MAX_PHRASES},
    {"3 schema", schema, 1, 3},
    {"1000 schema", schema, 1, MAX_PHRASES},
    {"1000 detour", schema, 0, MAX_PHRASES},
};

/* "boss", and then long words of the vocabulary that the text lacks. */
static void find_phrases(const mask_suite *s, lk_text phrases[1 + MAX_PHRASES])
{
    size_t count = 0;
    phrases[count++] = (lk_text){"boss", strlen("boss")};
    for (size_t id = 0; id < s->tokens.count && count <= MAX_PHRASES; id++) {
        const lk_text piece = s->pieces[id];
        char word[32];
        if (piece.size <= MIN_WORD_BYTES || piece.data[0] != ' ' ||
            !islower((uint8_t)piece.data[1]))
            continue;
        snprintf(word, sizeof word, "%.*s", (int)piece.size - 1, piece.data + 1);
        if (!strstr(text, word))
            phrases[count++] = (lk_text){piece.data + 1, piece.size - 1};
    }
    if (count <= MAX_PHRASES)
        die("the vocabulary has only %zu words to ban", count);
}

static void run_case(const bench *b, mask_suite *s, const struct ban_case *bans, bench_case *c)
{
    lk_text phrases[1 + MAX_PHRASES];
    find_phrases(s, phrases);
    s->banned = phrases + bans->first;
    s->banned_count = bans->count;

    int32_t *ids;
    size_t count;
    must(lk_tokenizer_encode(s->tokenizer, text, strlen(text), 0, &ids, &count));
    uint32_t *mask = allocate(LK_MASK_WORDS(s->tokens.count), sizeof *mask);
    double *seconds = allocate(1 + count, sizeof *seconds), figures[FIGURES][ROUNDS] = {{0}};
    const mask_rule rule = {true, bans->schema, BUDGET};
    const size_t rounds = b->rounds < ROUNDS ? b->rounds : ROUNDS;
    for (size_t round = 0; round < rounds; round++) {
        if (time_steps(&s->matchers[0], &rule, ids, count, mask, seconds) != count)
            die("%s refuses its text", c->name);
        figures[SET_UP][round] = seconds[0];
        for (size_t i = 1; i <= count; i++) {
            figures[MEAN][round] += seconds[i] / (double)count;
            figures[SLOWEST][round] = fmax(figures[SLOWEST][round], seconds[i]);
        }
    }
    for (size_t f = 0; f < FIGURES; f++) {
        snprintf(c->name, sizeof c->name, "masks bans %s %s", bans->name, figure_names[f]);
        const timing times[ROLE_COUNT] = {[ROLE_OURS] =
                                              bench_summarise("ours", figures[f], rounds)};
        report_case(b->report, c, times);
    }
    s->banned = NULL;
    free(seconds);
    free(mask);
    free(ids);
}

void bench_mask_bans(const bench *b)
{
    mask_suite s = {0};
    for (const struct ban_case *bans = ban_cases; bans < ban_cases + COUNT(ban_cases); bans++) {
        bench_case c;
        if (!bench_begin(b, &c, "masks bans %s", bans->name))
            continue;
        if (!s.count && !mask_suite_open(&s))
            break;
        run_case(b, &s, bans, &c);
    }
    mask_suite_close(&s);
}
