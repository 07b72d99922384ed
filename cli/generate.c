#include "commands.h"
#include "guards.h"
#include "printer.h"
#include "runtime.h"
#include "settings.h"

#include <inttypes.h>
#include <stdio.h>

typedef struct job {
    prompts prompts;
    runtime runtime;
    settings settings;
    guards guards;
    lk_prompt *inputs;
    printer *printer;
    lk_results *results;
} job;

/* The steps run from cheap to dear, so that a mistake shows before the weights are fetched. */
static outcome prepare(job *j, const options *o)
{
    TRY(prompts_read(&j->prompts, o));
    TRY(guards_read(&j->guards, o));
    TRY(runtime_open(&j->runtime, o, !o->ids.count || o->stops.count || options_guard_text(o)));
    TRY(prompts_encode(&j->prompts, o, j->runtime.tokenizer));
    TRY(runtime_load(&j->runtime, o));
    TRY(settings_resolve(&j->settings, o, &j->runtime));
    TRY(guards_build(&j->guards, o, &j->runtime, &j->settings));

    if (!(j->inputs = calloc(j->prompts.count, sizeof *j->inputs)))
        return fail("out of memory");
    for (size_t i = 0; i < j->prompts.count; i++) {
        j->inputs[i] = (lk_prompt)LK_PROMPT_INIT;
        j->inputs[i].ids = j->prompts.items[i].ids;
        j->inputs[i].count = j->prompts.items[i].count;
    }
    return printer_create(o, &j->settings, &j->prompts, j->runtime.tokenizer, &j->printer);
}

static void print_summary(const job *j)
{
    const lk_timings *timings = lk_results_timings(j->results);
    print_model(&j->runtime);
    print_rate("prompt:", timings->prompt_tokens, timings->prompt_seconds);
    print_rate("generated:", timings->generated_tokens, timings->generate_seconds);
    if (timings->generated_tokens)
        fprintf(stderr, "%-10s %zu read-backs, %.2f a token\n", "device:", timings->read_backs,
                (double)timings->read_backs / (double)timings->generated_tokens);
    if (j->settings.sampling.temperature > 0)
        fprintf(stderr, "%-10s %" PRIu64 "\n", "seed:", lk_results_get(j->results, 0)->seed);
}

static bool any_unfinished(const lk_results *results)
{
    for (size_t i = 0; i < lk_results_count(results); i++)
        if (lk_results_get(results, i)->finish == LK_FINISH_CANCELLED)
            return true;
    return false;
}

static outcome generate(job *j, const options *o)
{
    TRY(prepare(j, o));
    lk_generate_params params = j->settings.params;
    params.guards = j->guards.items;
    params.guard_count = j->guards.count;
    params.max_tokens += j->guards.reserves_eos && params.max_tokens < LK_MAX_HISTORY;
    printer_attach(j->printer, &params);

    const lk_status status =
        lk_generate(j->runtime.decoder, j->inputs, j->prompts.count, &params, &j->results);
    if (!j->results)
        return check(status);
    TRY(printer_finish(j->printer, j->results));

    /* The printer has reported the prompts that failed. Unfinished results mean another cause. */
    if (!j->prompts.failed || any_unfinished(j->results))
        TRY(check(status));
    if (!o->quiet && j->prompts.failed < j->prompts.count)
        print_summary(j);
    return j->prompts.failed ? FAILURE : SUCCESS;
}

outcome run_generate(const options *o)
{
    job j = {0};
    const outcome result = generate(&j, o);
    lk_results_destroy(j.results);
    printer_destroy(j.printer);
    free(j.inputs);
    guards_free(&j.guards);
    runtime_close(&j.runtime);
    prompts_free(&j.prompts);
    return result;
}
