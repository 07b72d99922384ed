/* The body of a request to either endpoint. A small one runs on a tiny model. Whatever the server
 * would send must be JSON. */
#include "support.h"

#include "server/reply.h"

#define MAX_STEPS 40

static served_model open_model(void)
{
    static lk_model *model;
    static lk_device *device;
    static lk_tokenizer *tokenizer;
    lk_text_engine *engine;
    lk_device_params one_thread = LK_DEVICE_PARAMS_INIT;
    one_thread.threads = 1;
    lk_model_params params = LK_MODEL_PARAMS_INIT;
    params.context = 512; /* enough for a tool's description */
    REQUIRE(lk_device_open(&one_thread, &device) == LK_OK);
    REQUIRE(lk_model_load(device, TEST_DATA "/vectors/models/llama", &params, &model) == LK_OK);
    REQUIRE(lk_tokenizer_load(TEST_DATA "/text/bpe", &tokenizer) == LK_OK);
    REQUIRE(lk_text_engine_create(model, tokenizer, NULL, &engine) == LK_OK);
    const served_model served = {"tiny",    "cpu",  lk_model_get_info(model),
                                 tokenizer, engine, LK_JSON_REQUEST_PARAMS_INIT};

    request chat = {0}; /* if this failed, no input would get far */
    const lk_text hello = text_of("{\"messages\": [{\"role\": \"user\", \"content\": \"a\"}]}");
    REQUIRE(request_read(&chat, &served, true, hello, &(fault){0}));
    request_free(&chat);
    return served;
}

/* Each line is empty, the end of a stream, or an object with or without "data: " before it. */
static void check_json(lk_text text)
{
    for (const char *line = text.data, *end; line < text.data + text.size; line = end + 1) {
        lk_json_members *object = NULL;
        REQUIRE((end = memchr(line, '\n', text.size - (size_t)(line - text.data))) != NULL);
        line += *line == 'd' ? strlen("data: ") : 0;
        const lk_text json = {line, (size_t)(end - line)};
        REQUIRE(!json.size || is_text(json, "[DONE]") ||
                lk_json_members_parse(json, &object) == LK_OK);
        lk_json_members_destroy(object);
    }
}

/* False if it failed, or was left as a client might leave it. */
static bool run(reply *r, lk_completer_params params, lk_completion_fn *on_completion,
                const lk_prompt *prompts, size_t count)
{
    lk_text_request *running;
    params.on_completion = on_completion;
    params.user = r;
    if (!succeeds(lk_text_engine_add(r->model->engine, &params, prompts, count, &running)))
        return false;
    for (size_t i = 0; i < MAX_STEPS && !lk_text_request_done(running); i++)
        REQUIRE(lk_text_engine_step(r->model->engine) == LK_OK);
    const bool done = lk_text_request_done(running);
    lk_text_request_destroy(running);
    return done && !r->fault->status;
}

static void answer(const served_model *model, request *q, fault *f)
{
    lk_text_request *trial;
    reply r = {0};
    q->params.on_completion = reply_add_completion;
    if (!succeeds(lk_text_engine_prepare(model->engine, &q->params, NULL, 0, &trial)))
        return;
    const lk_completer_info *info = lk_text_request_get_info(trial);
    if (q->count * (info->results + info->beams) <= 32 &&
        reply_open(&r, q, model, info->results, f) &&
        (!q->score_prompts ||
         run(&r, q->score_params, reply_add_score, q->score_prompts, q->count)) &&
        run(&r, q->params, reply_add_completion, q->prompts, q->shape.only_echo ? 0 : q->count))
        reply_finish(&r);
    check_json(buffer_text(&r.out));
    reply_free(&r);
    lk_text_request_destroy(trial);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static served_model model;
    if (!model.engine)
        model = open_model();
    for (int chat = 0; chat < 2; chat++) {
        request q = {0};
        fault f = {0};
        buffer error = {0};
        if (request_read(&q, &model, chat, (lk_text){size ? (const char *)data : "", size}, &f))
            answer(&model, &q, &f);
        else
            REQUIRE(f.status == 400 && *f.message);
        put_fault(&error, &f);
        put(&error, "\n");
        check_json(buffer_text(&error));
        buffer_free(&error);
        request_free(&q);
    }
    return 0;
}
