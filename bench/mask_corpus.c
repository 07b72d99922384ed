/* Token masks over a file of real schemas, as MaskBench times them. Each line has a "schema" and
 * its "tests", each with "valid" and "data". Every valid instance is followed from a fresh guard,
 * and the steps count as far as all matchers allow its tokens. */
#include "mask_suite.h"
#include "support.h"

#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define AMPLE_BUDGET 32768
#define DUMP (JSON_ENCODE_ANY | JSON_REAL_PRECISION(15))

typedef struct samples {
    double *seconds;
    size_t count;
} samples;

typedef struct corpus {
    const bench *b;
    const mask_suite *s;
    uint32_t *mask;
    samples set_ups[MATCHERS], steps[MATCHERS], tight_steps, own_set_ups;
    size_t texts, fitting_texts;
} corpus;

static void add_samples(samples *to, const double *seconds, size_t count)
{
    if (!(to->seconds = realloc(to->seconds, (to->count + count + 1) * sizeof *seconds)))
        die("out of memory");
    memcpy(to->seconds + to->count, seconds, count * sizeof *seconds);
    to->count += count;
}

/* With the text's own length as the budget. Only the slowest step is reported, which one
 * interruption would spoil, so each step counts with the faster of two runs. */
static void run_tightly(corpus *c, mask_rule rule, const int32_t *ids, size_t count)
{
    double *first = allocate(2 * (1 + count), sizeof *first), *second = first + 1 + count;
    rule.budget = count;
    const size_t steps = time_steps(c->s->matchers, &rule, ids, count, c->mask, first);
    (void)time_steps(c->s->matchers, &rule, ids, count, c->mask, second);
    for (size_t i = 1; i <= steps; i++)
        first[i] = first[i] < second[i] ? first[i] : second[i];
    add_samples(&c->tight_steps, first + 1, steps);
    c->texts++;
    c->fitting_texts += steps == count;
    free(first);
}

/* Without `text` only the set-up counts. Returns whether all matchers compile the rule. */
static bool run_text(corpus *c, mask_rule rule, const char *text, const char *name)
{
    const mask_suite *s = c->s;
    int32_t *ids = NULL;
    size_t count = 0;
    if (text)
        must(lk_tokenizer_encode(s->tokenizer, text, strlen(text), 0, &ids, &count));
    double *seconds = allocate(MATCHERS * (1 + count), sizeof *seconds);
    size_t common = count;
    bool compiles = true;
    for (size_t m = 0; m < s->count && compiles; m++) {
        const size_t steps =
            time_steps(&s->matchers[m], &rule, ids, count, c->mask, seconds + m * (1 + count));
        compiles = steps != SIZE_MAX;
        common = steps < common ? steps : common;
        if (!m && !text && compiles)
            add_samples(&c->own_set_ups, seconds, 1);
    }
    for (size_t m = 0; m < s->count && compiles; m++) {
        const double *own = seconds + m * (1 + count);
        double sum = 0;
        add_samples(&c->set_ups[m], own, !text);
        add_samples(&c->steps[m], own + 1, common);
        for (size_t i = !!text; i <= common; i++)
            sum += own[i];
        if (c->b->verbose)
            printf("  %s: %s takes %.0f us for %zu steps\n", name, s->matchers[m].name, sum * 1e6,
                   common);
    }
    if (count && common == count)
        run_tightly(c, rule, ids, count);
    free(seconds);
    free(ids);
    return compiles;
}

static void run_line(corpus *c, const json_t *line)
{
    const char *name = json_string_value(json_object_get(line, "name"));
    char *schema = json_dumps(json_object_get(line, "schema"), DUMP);
    if (!schema)
        die("a line of %s has no schema", c->b->schemas);
    const mask_rule rule = {true, schema, AMPLE_BUDGET};
    const json_t *tests = json_object_get(line, "tests");
    const bool compiles = run_text(c, rule, NULL, name = name ? name : "a schema");
    for (size_t i = 0; compiles && i < json_array_size(tests); i++) {
        const json_t *test = json_array_get(tests, i);
        char *text = json_dumps(json_object_get(test, "data"), DUMP);
        if (text && json_is_true(json_object_get(test, "valid")))
            run_text(c, rule, text, name);
        free(text);
    }
    free(schema);
}

/* A percentile, or the mean if that is negative. */
static double figure_of(const samples *all, int percentile)
{
    double sum = 0;
    for (size_t i = 0; i < all->count; i++)
        sum += all->seconds[i];
    (void)bench_summarise("", all->seconds, all->count);
    return percentile < 0 ? sum / (double)all->count
                          : all->seconds[(all->count - 1) * (size_t)percentile / 100];
}

static void report_figure(const corpus *c, bench_case entry, const char *name, const samples *all,
                          int percentile)
{
    double seconds[MATCHERS];
    for (size_t m = 0; m < c->s->count; m++)
        seconds[m] = figure_of(&all[m], percentile);
    const size_t size = strlen(entry.name);
    snprintf(entry.name + size, sizeof entry.name - size, " %s", name);
    report_matchers(c->b, c->s, &entry, seconds, 1);
}

static void run_corpus(const bench *b, const mask_suite *s, const json_t *lines,
                       const bench_case *entry)
{
    corpus c = {b, s, .mask = allocate(LK_MASK_WORDS(s->tokens.count), sizeof *c.mask)};
    for (size_t i = 0; i < json_array_size(lines); i++)
        run_line(&c, json_array_get(lines, i));
    if (!c.steps[0].count || !c.tight_steps.count)
        die("%s has no valid instance that all matchers take", b->schemas);
    printf("%s: we compile %zu of %zu, the slowest in %.0f ms. All matchers compile %zu, with %zu "
           "steps. "
           "A budget of their own length admits %zu of %zu texts; our slowest step then takes %.1f "
           "ms.\n",
           entry->name, c.own_set_ups.count, json_array_size(lines),
           figure_of(&c.own_set_ups, 100) * 1e3, c.set_ups[0].count, c.steps[0].count,
           c.fitting_texts, c.texts, figure_of(&c.tight_steps, 100) * 1e3);
    report_figure(&c, *entry, "median", c.steps, 50);
    report_figure(&c, *entry, "mean", c.steps, -1);
    report_figure(&c, *entry, "p99", c.steps, 99);
    report_figure(&c, *entry, "slowest", c.steps, 100);
    report_figure(&c, *entry, "set-up median", c.set_ups, 50);
    report_figure(&c, *entry, "set-up p99", c.set_ups, 99);
    for (size_t m = 0; m < MATCHERS; m++) {
        free(c.set_ups[m].seconds);
        free(c.steps[m].seconds);
    }
    free(c.tight_steps.seconds);
    free(c.own_set_ups.seconds);
    free(c.mask);
}

static json_t *read_lines(const char *path)
{
    FILE *file = fopen(path, "rb");
    if (!file)
        die("cannot read %s", path);
    json_t *lines = json_array();
    char *text = NULL;
    size_t capacity = 0;
    for (size_t number = 1; getline(&text, &capacity, file) > 0; number++) {
        json_error_t error;
        if (json_array_append_new(lines, json_loads(text, JSON_ALLOW_NUL, &error)))
            printf("masks: line %zu is SKIPPED: %s\n", number, error.text);
    }
    free(text);
    fclose(file);
    return lines;
}

/* llguidance always allows the keys that a schema does not declare. */
void bench_mask_corpus(const bench *b)
{
    mask_suite s = {0};
    json_t *lines = NULL;
    for (unsigned undeclared = 0; undeclared < 2; undeclared++) {
        bench_case entry;
        if (!bench_begin(b, &entry, "masks corpus %s keys", undeclared ? "any" : "declared"))
            continue;
        if (!b->schemas) {
            puts("masks corpus: SKIPPED; name a file of schemas with --schemas");
            break;
        }
        if (!s.count && !mask_suite_open(&s))
            break;
        lines = lines ? lines : read_lines(b->schemas);
        s.params.undeclared_keys = undeclared;
        run_corpus(b, &s, lines, &entry);
    }
    mask_suite_close(&s);
    json_decref(lines);
}
