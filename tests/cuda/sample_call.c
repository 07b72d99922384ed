#include "sample_call.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

void prepare_call(call *c, batch host, lk_sample_output got, size_t stream)
{
    *c = (call){host,
                got,
                queue_for(stream, &host.logits),
                logits_twin(&host.logits),
                LK_CUDA_PARAMS_INIT,
                .output = got};
    c->output.tokens = twin(got.tokens);
#define TWIN(name, width) c->output.name = twin(got.name);
    OPTIONAL_ARRAYS(TWIN, got)
}

void give_rows(call *c, const lk_sample_params *params)
{
    lk_sample_params *rows = scratch(c->logits.rows, sizeof *rows);
    for (size_t row = 0; row < c->logits.rows; row++)
        rows[row] = params_twin(&params[row]);
    c->params.rows = twin(rows);
}

void give_shared(call *c, lk_sample_params shared)
{
    for (size_t row = 0; row < c->logits.rows; row++)
        c->host.params[row] = shared;
    c->shared = params_twin(&shared);
    c->params.shared = &c->shared;
}

void *override_field(call *c, size_t offset, size_t size, const lk_sample_params *values)
{
    char *array = scratch(c->logits.rows, size);
    for (size_t row = 0; row < c->logits.rows; row++) {
        memcpy(array + row * size, (const char *)&values[row] + offset, size);
        memcpy((char *)&c->host.params[row] + offset, array + row * size, size);
    }
    return array;
}

void enqueue_call(const call *c)
{
    CHECK_OK(lk_cuda_sample_batch(&c->queue, &c->logits, &c->params, &c->output));
}

void fetch_call(call *c)
{
    copy_from_twin(c->got.tokens);
#define FETCH(name, width) copy_from_twin(c->got.name);
    OPTIONAL_ARRAYS(FETCH, c->got)
}

/* Either device may be off by the bound. */
static void check_near(const char *where, size_t row, const char *name, const float *got,
                       const float *want, size_t width)
{
    for (size_t i = 0, at = row * width; got && i < width; i++, at++)
        CHECK(got[at] == want[at] || (isfinite(want[at]) && fabs((double)got[at] - want[at]) <=
                                                                2 * logprob_bound(want[at])),
              "%s, row %zu: %s[%zu] is %.9g, want %.9g", where, row, name, i, got[at], want[at]);
}

const char *describe_row(const call *c, size_t row)
{
    static char text[1200];
    const lk_sample_output *o = &c->got;
    (void)snprintf(text, sizeof text, "%s\n  given as %s; logprobs %d, top_count %zu, kept %zu",
                   describe(&c->host.logits, row, &c->host.params[row]),
                   c->params.rows ? "rows" : "shared", o->logprobs != NULL,
                   o->top_ids || o->top_logprobs ? o->top_count : 0,
                   o->kept_ids || o->kept_probs ? o->kept_capacity : 0);
    return text;
}

void check_call(call *c)
{
    const lk_logits *logits = &c->host.logits;
    const lk_sample_output want = output_like(&c->got, logits->rows);
    (void)lk_sample_batch(cpu_sampler, logits, c->host.params, logits->rows, &want);
    fetch_call(c);
    lk_sample_output exact = c->got;
    exact.logprobs = exact.top_logprobs = NULL;
    for (size_t row = 0; row < logits->rows; row++) {
        const char *where = describe_row(c, row);
        check_same_bits(where, &exact, row, &want, row);
        check_near(where, row, "logprobs", c->got.logprobs, want.logprobs, 1);
        check_near(where, row, "top_logprobs", c->got.top_logprobs, want.top_logprobs,
                   want.top_count);
    }
}

void prepare_random_call(uint64_t *random, call *c, size_t stream)
{
    const lk_sample_output bare = LK_SAMPLE_OUTPUT_INIT;
    const batch b = random_batch(random, true);
    prepare_call(c, b,
                 one_in(random, 4) ? output_like(&bare, b.logits.rows)
                                   : random_output(random, &b.logits),
                 stream);
}
