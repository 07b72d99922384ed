/* Drives a schema guard for tests/python/schema_tools.py, through the public API and the
 * hash that beam search uses.
 *
 * The arguments are max_spaces and max_depth, or None for their defaults, cache_bytes and
 * undeclared_keys. Texts are lines
 * of hexadecimal. The input has the tokens, an empty line, the schema, and then commands. For those
 * with a TEXT, the first 256 tokens must be the bytes.
 *
 *   ? TEXT             answers 1 if the guard accepts the text, and else 0
 *   h TEXT             answers with the hash of a text, which need not be complete
 *   a BUDGET           answers with all the texts that fit, once for each way to spell them
 *   r SEED SLACK       answers with a random text, within the least budget that works plus SLACK
 *   g TOKEN BUDGET     the same, but takes TOKEN whenever it is allowed
 *
 * If the schema is refused, the only answer is "! STATUS MESSAGE". */
#include "guard/state.h"
#include "support/random.h"

#include <logitkit/text_guard.h>

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_TOKENS 2048
#define MAX_LISTED 64   /* the greatest budget of a list */
#define AMPLE (1 << 20) /* tokens */

typedef struct driver {
    lk_text tokens[MAX_TOKENS];
    int32_t eos; /* follows the tokens */
    lk_guard *guard;
    size_t least_budget;
} driver;

static void check(lk_status status)
{
    if (status == LK_OK)
        return;
    fprintf(stderr, "%s\n", lk_last_error());
    exit(1);
}

static lk_text decode(char *line)
{
    size_t size = 0;
    for (const char *c = line; *c && *c != '\n'; c += 2)
        line[size++] = (char)strtol((char[]){c[0], c[1], 0}, NULL, 16);
    return (lk_text){line, size};
}

static char *read_line(void)
{
    char *line = NULL;
    size_t capacity = 0;
    if (getline(&line, &capacity, stdin) >= 0)
        return line;
    free(line);
    return NULL;
}

static lk_status start(const driver *d, size_t budget, lk_guard_state **state)
{
    lk_guard_params params = LK_GUARD_PARAMS_INIT;
    params.guards = &d->guard;
    params.guard_count = 1;
    params.vocab = (size_t)d->eos + 1;
    params.max_tokens = budget;
    params.eos_ids = &d->eos;
    params.eos_count = 1;
    return lk_guard_start(&params, state);
}

static int accepts(const driver *d, lk_text text)
{
    lk_guard_state *state;
    check(start(d, AMPLE, &state));
    size_t refused = 0;
    for (size_t i = 0; i <= text.size && !refused; i++) {
        const int32_t token = i < text.size ? (uint8_t)text.data[i] : d->eos;
        check(lk_guard_find(state, &token, 1, &refused));
        if (!refused && i < text.size)
            check(lk_guard_advance(state, token));
    }
    lk_guard_release(state);
    return !refused;
}

static uint64_t hash_of(const driver *d, lk_text text)
{
    lk_guard_state *state;
    uint64_t hash = 0;
    check(start(d, AMPLE, &state));
    for (size_t i = 0; i < text.size; i++)
        check(lk_guard_advance(state, (uint8_t)text.data[i]));
    (void)lk_guard_text_hash(state, &hash);
    lk_guard_release(state);
    return hash;
}

static void print_token(const driver *d, int32_t token)
{
    for (size_t i = 0; i < d->tokens[token].size; i++)
        printf("%02x", (uint8_t)d->tokens[token].data[i]);
}

/* Whether the mask has the token, on which lk_guard_find() must agree. */
static int is_allowed(lk_guard_state *state, const uint32_t *mask, int32_t token)
{
    size_t refused;
    check(lk_guard_find(state, &token, 1, &refused));
    if (refused != (mask[token / 32] >> token % 32 & 1))
        return !refused;
    fprintf(stderr, "the mask and lk_guard_find() differ on token %d\n", token);
    exit(1);
}

/* NOLINTNEXTLINE(misc-no-recursion): the budget bounds it */
static void list_from(const driver *d, lk_guard_state *state, int32_t *path, size_t count,
                      size_t budget)
{
    if (count == budget || lk_guard_may_end(state)) {
        for (size_t i = 0; i < count; i++)
            print_token(d, path[i]);
        printf(" ");
    }
    if (count == budget)
        return;
    uint32_t mask[LK_MASK_WORDS(MAX_TOKENS + 1)];
    check(lk_guard_fill(state, mask));
    for (path[count] = 0; path[count] < d->eos; path[count]++) {
        if (!is_allowed(state, mask, path[count]))
            continue;
        lk_guard_state *copy;
        check(lk_guard_fork(state, &copy));
        check(lk_guard_advance(copy, path[count]));
        list_from(d, copy, path, count + 1, budget);
        lk_guard_release(copy);
    }
}

static void list(const driver *d, size_t budget)
{
    int32_t path[MAX_LISTED];
    lk_guard_state *state;
    if (budget <= MAX_LISTED && start(d, budget, &state) == LK_OK) {
        list_from(d, state, path, 0, budget);
        lk_guard_release(state);
    }
    printf("\n");
}

static size_t least_budget(driver *d)
{
    for (size_t budget = 1; !d->least_budget; budget++) {
        lk_guard_state *state;
        const lk_status status = start(d, budget, &state);
        lk_guard_release(state);
        if (status == LK_OK)
            d->least_budget = budget;
        else if (status != LK_ERR_EMPTY || budget == AMPLE)
            check(status);
    }
    return d->least_budget;
}

static void generate(const driver *d, size_t budget, uint64_t seed, int32_t favourite)
{
    lk_guard_state *state;
    check(start(d, budget, &state));
    for (; budget; budget--) {
        uint32_t mask[LK_MASK_WORDS(MAX_TOKENS + 1)];
        check(lk_guard_fill(state, mask));
        int32_t token = favourite;
        while (token < 0 || !is_allowed(state, mask, token))
            token = (int32_t)random_below(&seed, (size_t)d->eos + 1);
        if (token == d->eos)
            break;
        check(lk_guard_advance(state, token));
        print_token(d, token);
    }
    printf("\n");
    lk_guard_release(state);
}

static void obey(driver *d, char *line)
{
    if (line[0] == '?') {
        printf("%d\n", accepts(d, decode(line + 2)));
        return;
    }
    if (line[0] == 'h') {
        printf("%" PRIu64 "\n", hash_of(d, decode(line + 2)));
        return;
    }
    char *rest;
    const size_t first = strtoul(line + 2, &rest, 10), second = strtoul(rest, NULL, 10);
    if (line[0] == 'a')
        list(d, first);
    else if (line[0] == 'r')
        generate(d, least_budget(d) + second, first, -1);
    else
        generate(d, second, 0, (int32_t)first);
}

int main(int argc, char **argv)
{
    static driver d;
    if (argc != 5)
        return 2;
    lk_text_guard_params params = LK_TEXT_GUARD_PARAMS_INIT;
    if (strcmp(argv[1], "None") != 0)
        params.max_spaces = strtoul(argv[1], NULL, 10);
    if (strcmp(argv[2], "None") != 0)
        params.max_depth = strtoul(argv[2], NULL, 10);
    params.undeclared_keys = strtoul(argv[4], NULL, 10);
    params.cache_bytes = strtoul(argv[3], NULL, 10);

    char *line;
    while ((line = read_line()) && *line != '\n' && d.eos < MAX_TOKENS)
        d.tokens[d.eos++] = decode(line);
    free(line);
    lk_vocabulary *vocabulary;
    check(lk_vocabulary_create(d.tokens, (size_t)d.eos, 0, &vocabulary));
    if (!(line = read_line()))
        return 2;
    const lk_status status = lk_guard_from_schema(vocabulary, decode(line), &params, &d.guard);
    free(line);
    if (status != LK_OK)
        printf("! %d %s\n", status, lk_last_error());
    for (; status == LK_OK && (line = read_line()); free(line))
        obey(&d, line);

    lk_guard_destroy(d.guard);
    lk_vocabulary_destroy(vocabulary);
    for (int32_t i = 0; i < d.eos; i++)
        free((char *)d.tokens[i].data);
    return 0;
}
