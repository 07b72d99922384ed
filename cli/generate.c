#include "commands.h"
#include "load.h"
#include "printer.h"

#include <inttypes.h>
#include <stdio.h>

typedef struct job {
    prompts prompts;
    lk_device *device;
    lk_tokenizer *tokenizer;
    lk_model *model;
    lk_decoder *decoder;
    lk_prompt *inputs;
    printer *printer;
    lk_results *results;
} job;

/* The steps run from cheap to dear, so that a mistake shows before the weights are fetched. */
static outcome prepare(job *j, const options *o)
{
    TRY(prompts_read(&j->prompts, o));
    catch_interrupt();
    const lk_status opened = lk_device_open(&o->device, &j->device);
    TRY(opened == LK_ERR_ARGUMENT ? wrong_usage("%s", lk_last_error()) : check(opened));

    const bool needs_tokenizer = !o->ids.count || o->stops.count;
    if (needs_tokenizer) {
        TRY(check(load_tokenizer(o, &j->tokenizer)));
        TRY(prompts_encode(&j->prompts, o, j->tokenizer));
    }
    TRY(check(load_model(o, j->device, &j->model)));
    if (!needs_tokenizer) {
        const lk_status status = load_tokenizer(o, &j->tokenizer);
        if (status != LK_OK && status != LK_ERR_NOT_FOUND && !interrupted())
            complain("going on without text: %s", lk_last_error());
    }
    TRY(check(interrupted() ? LK_ERR_CANCELLED : lk_model_decoder(j->model, &j->decoder)));

    if (!(j->inputs = calloc(j->prompts.count, sizeof *j->inputs)))
        return fail("out of memory");
    for (size_t i = 0; i < j->prompts.count; i++) {
        j->inputs[i] = (lk_prompt)LK_PROMPT_INIT;
        j->inputs[i].ids = j->prompts.items[i].ids;
        j->inputs[i].count = j->prompts.items[i].count;
    }
    const bool continues = lk_model_get_info(j->model)->start_token < 0 && !o->chat;
    return printer_create(o, &j->prompts, j->tokenizer, continues, &j->printer);
}

static void print_rate(const char *label, size_t tokens, double seconds)
{
    fprintf(stderr, "%-10s %zu token%s in %.2f s", label, tokens, tokens == 1 ? "" : "s", seconds);
    if (tokens && seconds > 0)
        fprintf(stderr, ", %.1f tokens/s", (double)tokens / seconds);
    fputc('\n', stderr);
}

static void print_summary(const job *j, const lk_sample_params *sampling)
{
    const lk_model_info *info = lk_model_get_info(j->model);
    const lk_timings *timings = lk_results_timings(j->results);
    fprintf(stderr, "\n%-10s %s, %.1fM parameters in %.0f MB, precision %s; %s\n",
            "model:", info->architecture, (double)info->parameters / 1e6,
            (double)info->weight_bytes / 1e6, info->precision == LK_PRECISION_F32 ? "f32" : "fast",
            lk_device_describe(j->device));
    print_rate("prompt:", timings->prompt_tokens, timings->prompt_seconds);
    print_rate("generated:", timings->generated_tokens, timings->generate_seconds);
    if (sampling->temperature > 0)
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
    lk_sample_params sampling = LK_SAMPLE_PARAMS_INIT;
    TRY(check(lk_model_get_sampling(j->model, &sampling)));
    options_override(o, &sampling);
    TRY(check(lk_sample_params_check(&sampling)));

    lk_generate_params params = o->generate;
    const size_t model_limit = lk_model_get_info(j->model)->max_tokens;
    if (model_limit && !options_given(o, &o->generate.max_tokens))
        params.max_tokens = model_limit;
    params.sampling = &sampling;
    params.on_result = printer_on_result;
    params.user = j->printer;
    params.flags = o->jsonl ? LK_GENERATE_LOGPROBS : 0;

    const lk_status status =
        lk_generate(j->decoder, j->inputs, j->prompts.count, &params, &j->results);
    if (!j->results)
        return check(status);
    TRY(printer_finish(j->printer, j->results));

    /* The printer has reported the prompts that failed. Unfinished results mean another cause. */
    if (!j->prompts.failed || any_unfinished(j->results))
        TRY(check(status));
    if (!o->quiet && j->prompts.failed < j->prompts.count)
        print_summary(j, &sampling);
    return j->prompts.failed ? FAILURE : SUCCESS;
}

outcome run_generate(const options *o)
{
    job j = {0};
    const outcome result = generate(&j, o);
    lk_results_destroy(j.results);
    printer_destroy(j.printer);
    free(j.inputs);
    lk_decoder_destroy(j.decoder);
    lk_model_destroy(j.model);
    lk_tokenizer_destroy(j.tokenizer);
    lk_device_close(j.device);
    prompts_free(&j.prompts);
    return result;
}
