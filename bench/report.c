#include "report.h"

#include "support.h"

#include <errno.h>
#include <string.h>

#define NAME_WIDTH 60
#define NOISY_SPREAD 0.15 /* past this, other work has probably moved the medians */

void report_open(report *r, const char *json_path)
{
    *r = (report){.json = fopen(json_path, "w")};
    if (!r->json)
        die("cannot write %s: %s", json_path, strerror(errno));
    fputc('[', r->json);
}

void report_heading(void)
{
    printf("Microseconds a call: the median, and half the interquartile range as a share of it.\n\n"
           "%-*s %14s %14s %-19s %14s %-14s %9s %10s\n",
           NAME_WIDTH, "case", "ours", "peer", "", "floor", "", "peer/ours", "ours/floor");
}

static void print_timing(const timing *t)
{
    if (t->name)
        printf(" %9.1f %3.0f%%", t->median_us, t->spread * 100);
    else
        printf(" %14s", "skipped");
}

/* A ratio is 0 where a role is missing. */
static double ratio(const timing *a, const timing *b)
{
    return a->name && b->name ? a->median_us / b->median_us : 0;
}

static void print_ratio(int width, double value)
{
    if (value > 0)
        printf(" %*.2f", width, value);
    else
        printf(" %*s", width, "-");
}

static void print_row(const bench_case *c, const timing times[ROLE_COUNT])
{
    const timing *ours = &times[ROLE_OURS], *peer = &times[ROLE_PEER], *floor = &times[ROLE_FLOOR];
    printf("%-*s", NAME_WIDTH, c->name);
    print_timing(ours);
    print_timing(peer);
    printf(" %-19s", peer->name ? peer->name : "");
    print_timing(floor);
    printf(" %-14s", floor->name ? floor->name : "");
    print_ratio(9, ratio(peer, ours));
    print_ratio(10, ratio(ours, floor));

    if (c->disagrees)
        printf("  OUTPUTS DISAGREE");
    if (ours->spread > NOISY_SPREAD || peer->spread > NOISY_SPREAD || floor->spread > NOISY_SPREAD)
        printf("  (noisy)");
    putchar('\n');
}

static void write_median(FILE *json, const char *key, const timing *t)
{
    if (t->name)
        fprintf(json, ", \"%s\": %.3f", key, t->median_us);
    else
        fprintf(json, ", \"%s\": null", key);
}

/* All names are the benchmark's own, and need no escapes. */
static void write_object(FILE *json, const bench_case *c, const timing times[ROLE_COUNT])
{
    fprintf(json, "{\"name\": \"%s\", \"device\": \"%s\"", c->name, c->device);
    write_median(json, "ours_us", &times[ROLE_OURS]);
    if (times[ROLE_PEER].name)
        fprintf(json, ", \"peer\": \"%s\"", times[ROLE_PEER].name);
    else
        fputs(", \"peer\": null", json);
    write_median(json, "peer_us", &times[ROLE_PEER]);
    write_median(json, "floor_us", &times[ROLE_FLOOR]);
    fputc('}', json);
}

/* Keeps the list in order of falling ratio, which is our time over the other's. */
static void rank_case(ranked_case *list, const bench_case *c, double value)
{
    ranked_case entry = {.ratio = value};
    memcpy(entry.name, c->name, sizeof entry.name);
    for (size_t i = 0; i < WORST_CASES; i++) {
        if (entry.ratio > list[i].ratio) {
            const ranked_case displaced = list[i];
            list[i] = entry;
            entry = displaced;
        }
    }
}

static void print_worst(const ranked_case *list, const char *heading, bool inverted)
{
    for (size_t i = 0; i < WORST_CASES && list[i].ratio > 0; i++)
        printf("%s%8.2f  %s\n", i ? "" : heading, inverted ? 1 / list[i].ratio : list[i].ratio,
               list[i].name);
}

void report_case(report *r, const bench_case *c, const timing times[ROLE_COUNT])
{
    print_row(c, times);
    if (c->disagrees) {
        r->disagreed++;
    } else {
        fputs(r->cases > r->disagreed ? ",\n  " : "\n  ", r->json);
        write_object(r->json, c, times);
        rank_case(r->beside_peer, c, ratio(&times[ROLE_OURS], &times[ROLE_PEER]));
        rank_case(r->beside_floor, c, ratio(&times[ROLE_OURS], &times[ROLE_FLOOR]));
    }
    r->cases++;
}

void report_contenders(const timing *times, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        printf("    %-*s", NAME_WIDTH - 4, times[i].name);
        print_timing(&times[i]);
        putchar('\n');
    }
}

void report_close(report *r)
{
    print_worst(r->beside_peer, "\nThe worst first, by peer/ours:\n", true);
    print_worst(r->beside_floor, "\nThe worst first, by ours/floor:\n", false);
    printf("\n%zu cases, %zu with outputs that disagree\n", r->cases, r->disagreed);
    fputs("\n]\n", r->json);
    if (fclose(r->json))
        die("cannot write the JSON results: %s", strerror(errno));
}
