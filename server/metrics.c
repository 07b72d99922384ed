#include "metrics.h"

#include <time.h>

static const double bounds[BUCKET_COUNT] = {0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1,
                                            2.5,   5,    10,    25,   50,  100,  250};

double monotonic_seconds(void)
{
    struct timespec time;
    (void)clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

void histogram_add(histogram *h, double seconds)
{
    for (size_t i = 0; i < BUCKET_COUNT; i++)
        h->buckets[i] += seconds <= bounds[i];
    h->count++;
    h->sum += seconds;
}

static void put_heading(buffer *b, const char *name, const char *type, const char *help)
{
    put_format(b, "# HELP logitkit_%s %s\n# TYPE logitkit_%s %s\n", name, help, name, type);
}

static void put_histogram(buffer *b, const char *name, const char *help, const histogram *h)
{
    put_heading(b, name, "histogram", help);
    for (size_t i = 0; i < BUCKET_COUNT; i++)
        put_format(b, "logitkit_%s_bucket{le=\"%g\"} %zu\n", name, bounds[i], h->buckets[i]);
    put_format(b, "logitkit_%s_bucket{le=\"+Inf\"} %zu\n", name, h->count);
    put_format(b, "logitkit_%s_sum %.6f\nlogitkit_%s_count %zu\n", name, h->sum, name, h->count);
}

void put_metrics(buffer *b, const http_stats *http, const job_stats *jobs)
{
    const lk_timings *t = &jobs->timings;
    const struct {
        const char *name, *type, *help;
        size_t value;
    } rows[] = {
        {"connections", "gauge", "Open connections.", http->connections},
        {"requests", "gauge", "Completion requests that wait or run.", jobs->requests},
        {"sequences_running", "gauge", "Samples and searches in the batch.", jobs->engine.running},
        {"sequences_waiting", "gauge", "Samples and searches that wait for a row or the cache.",
         jobs->engine.waiting},
        {"kv_cache_bytes", "gauge", "Memory of the KV cache.", jobs->engine.cache_bytes},
        {"requests_abandoned_total", "counter", "Requests whose client left.", jobs->abandoned},
        {"prompt_tokens_total", "counter", "Tokens of prompts that were read.", t->prompt_tokens},
        {"cached_tokens_total", "counter", "Tokens of prompts that were reused.", t->cached_tokens},
        {"generated_tokens_total", "counter", "Tokens generated.", t->generated_tokens},
        {"steps_total", "counter", "Forward passes.", t->steps},
        {"drafts_total", "counter", "Guessed tokens that were fed.", t->drafts},
        {"accepted_drafts_total", "counter", "Guessed tokens that were right.", t->accepted_drafts},
        {"preemptions_total", "counter", "Sequences put back for lack of cache.",
         jobs->engine.preemptions},
        {"compilations_total", "counter", "Guards and vocabularies compiled.", jobs->compilations},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        put_heading(b, rows[i].name, rows[i].type, rows[i].help);
        put_format(b, "logitkit_%s %zu\n", rows[i].name, rows[i].value);
    }
    put_heading(b, "responses_total", "counter", "HTTP responses by status.");
    for (size_t status = 0; status < MAX_STATUS; status++)
        if (http->replies[status])
            put_format(b, "logitkit_responses_total{code=\"%zu\"} %zu\n", status,
                       http->replies[status]);
    put_histogram(b, "first_token_seconds", "From a request's arrival to its first token.",
                  &jobs->first_token);
    put_histogram(b, "request_seconds", "From a request's arrival to its last token.",
                  &jobs->duration);
}
