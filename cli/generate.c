/* `logitkit generate`: from prompts and options to one request, whose results the printer takes. */
#include "commands.h"
#include "printer.h"
#include "setup.h"

#include <inttypes.h>

typedef struct job {
    prompts prompts;
    runtime runtime;
    lk_text_engine *engine;
    lk_prompt *inputs;
    lk_text_request *request;
    printer printer;
} job;

static outcome make_request(job *j, const options *o)
{
    if (!(j->inputs = calloc(j->prompts.count, sizeof *j->inputs)))
        return fail("out of memory");
    for (size_t i = 0; i < j->prompts.count; i++) {
        static const int32_t no_token = -1; /* makes a text that could not be encoded fail */
        const prompt *item = &j->prompts.items[i];
        j->inputs[i] = (lk_prompt)LK_PROMPT_INIT;
        j->inputs[i].ids = item->error ? &no_token : item->ids;
        j->inputs[i].count = item->error ? 1 : item->count;
    }
    lk_completer_params params = LK_COMPLETER_PARAMS_INIT;
    if (j->prompts.first_chat) {
        params.reply = j->prompts.first_chat->params->reply;
        params.options = o->messages_file ? j->prompts.first_chat->options : NULL;
    }
    printer_attach(&j->printer, &params);
    return add_request(j->engine, o, params, j->inputs, j->prompts.count, &j->request);
}

/* The steps run from cheap to dear, so that a mistake shows before the weights are fetched. */
static outcome prepare(job *j, const options *o)
{
    TRY(prompts_read(&j->prompts, o));
    TRY(check_usage(lk_options_check(o->generation, j->prompts.count)));
    TRY(prepare_options(o));
    const bool needs_tokenizer = lk_options_traits(o->generation) & LK_OPTIONS_NEED_TOKENIZER;
    TRY(runtime_open(&j->runtime, o, !o->ids.count || needs_tokenizer));
    TRY(prompts_encode(&j->prompts, o, j->runtime.tokenizer));
    TRY(runtime_load(&j->runtime, o));
    TRY(open_engine(&j->runtime, o, &j->engine));
    TRY(make_request(j, o));

    const lk_completer_info *info = lk_text_request_get_info(j->request);
    if (info->unused_option)
        complain("going on without %s, which needs --beams", info->unused_option);
    j->printer = (printer){
        .options = o, .prompts = &j->prompts, .info = info, .prints_ids = !j->runtime.tokenizer};
    return printer_open(&j->printer);
}

/* In the form that --seed takes. */
static void print_seeds(const job *j, const options *o)
{
    size_t count;
    const uint64_t *given = lk_options_get(o->generation, "--seed", &count);
    if (count == 1) {
        inform("%-10s %" PRIu64 "\n", "seed:", *given);
        return;
    }
    inform("%-10s ", "seed:");
    for (size_t i = 0; i < j->prompts.count; i++)
        inform("%" PRIu64 "%c", j->prompts.items[i].seed, i + 1 < j->prompts.count ? ',' : '\n');
}

static void print_summary(const job *j, const options *o)
{
    print_work(&j->runtime, j->engine);
    if (j->printer.info->draws)
        print_seeds(j, o);
    print_date(j->prompts.date);
}

static outcome generate(job *j, const options *o)
{
    TRY(prepare(j, o));
    outcome stepped = SUCCESS;
    while (stepped == SUCCESS && !lk_text_request_done(j->request))
        stepped = check(lk_text_engine_step(j->engine));
    lk_text_request_cancel(j->request); /* after a failure, prints what there is */
    TRY(stepped);
    TRY(j->printer.state);
    if (lk_text_request_status(j->request) == LK_ERR_CANCELLED) /* the printer has told of faults */
        return check(LK_ERR_CANCELLED);
    if (!o->quiet && j->prompts.failed < j->prompts.count)
        print_summary(j, o);
    return j->prompts.failed || j->printer.forced ? FAILURE : SUCCESS;
}

outcome run_generate(const options *o)
{
    if (o->requests_file)
        return run_requests(o);
    job j = {0};
    const outcome result = generate(&j, o);
    lk_text_request_destroy(j.request);
    lk_text_engine_destroy(j.engine);
    printer_close(&j.printer);
    free(j.inputs);
    runtime_close(&j.runtime);
    prompts_free(&j.prompts);
    return result;
}
