/* A request as JSON, over some defaults. A chat then runs for a few steps on a tiny model, whose
 * template has a form of its own for tools, or none. */
#include "support.h"

#include <logitkit/json_request.h>
#include <logitkit/text_engine.h>

#define MOST_STEPS 80
#define MOST_SEEN 4096

static const char tagged_template[] =
    "{{ tools | tojson if tools }}{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}"
    "{% for call in m.tool_calls %}<t>{{ call.function | tojson }}</t>{% endfor %}<|im_end|>"
    "{% endfor %}<|im_start|>assistant\n{{ '<think>' if think }}";

static lk_tokenizer *tokenizers[2];
static lk_text_engine *engines[2];
static lk_options *options;

/* What the first result has shown so far: its thoughts, its content and its calls' arguments. */
typedef struct seen {
    char texts[3][MOST_SEEN];
    size_t sizes[3], calls;
} seen;

static void require_growth(seen *s, size_t part, lk_text text)
{
    REQUIRE(text.data && is_utf8(text.data, text.size) && text.size >= s->sizes[part]);
    REQUIRE(memcmp(text.data, s->texts[part], s->sizes[part]) == 0);
    s->sizes[part] = text.size < MOST_SEEN ? text.size : MOST_SEEN;
    memcpy(s->texts[part], text.data, s->sizes[part]);
}

static bool parses(lk_text json)
{
    lk_json_members *members;
    const bool good = succeeds(lk_json_members_parse(json, &members));
    lk_json_members_destroy(members);
    return good;
}

static int on_completion(void *user, const lk_completion *c)
{
    seen *s = user;
    for (size_t i = 0; i < c->call_count; i++) {
        const bool is_last = i + 1 == c->call_count;
        REQUIRE(c->calls[i].whole ? !is_last || !c->result->forced : is_last);
        REQUIRE(c->calls[i].whole || !parses(c->calls[i].arguments));
    }
    if (c->rank)
        return 0;
    require_growth(s, 0, c->thoughts);
    require_growth(s, 1, c->content);
    REQUIRE(c->call_count >= s->calls);
    if (s->calls)
        require_growth(s, 2, c->calls[s->calls - 1].arguments);
    s->sizes[2] *= c->call_count == s->calls;
    s->calls = c->call_count;
    return 0;
}

static void run(lk_text_engine *engine, const lk_json_request *parsed)
{
    seen s = {0};
    lk_completer_params params = *parsed->params;
    params.on_completion = on_completion;
    params.user = &s;
    lk_text_request *request;
    if (!succeeds(lk_text_engine_add(engine, &params, parsed->prompt, 1, &request)))
        return;
    const lk_completer_info *info = lk_text_request_get_info(request);
    const size_t steps = info->results * info->beams > 16 ? 0 : MOST_STEPS;
    for (size_t i = 0; i < steps && !lk_text_request_done(request); i++)
        REQUIRE(lk_text_engine_step(engine) == LK_OK);
    lk_text_request_cancel(request);
    lk_text_request_destroy(request);
}

static void set_up(void)
{
    static lk_model *model;
    static lk_device *device;
    lk_device_params one_thread = LK_DEVICE_PARAMS_INIT;
    one_thread.threads = 1;
    REQUIRE(lk_device_open(&one_thread, &device) == LK_OK);
    lk_model_params long_context = LK_MODEL_PARAMS_INIT;
    long_context.context = 1024;
    REQUIRE(lk_model_load(device, TEST_DATA "/vectors/models/llama", &long_context, &model) ==
            LK_OK);
    link_file("tokenizer.json", TEST_DATA "/text/bpe/tokenizer.json");
    put_file("chat_template.jinja", (lk_text){tagged_template, sizeof tagged_template - 1}, 0);
    for (size_t i = 0; i < COUNT(engines); i++) {
        REQUIRE(lk_tokenizer_load(i ? folder() : TEST_DATA "/text/bpe", &tokenizers[i]) == LK_OK);
        REQUIRE(lk_text_engine_create(model, tokenizers[i], NULL, &engines[i]) == LK_OK);
    }
    REQUIRE(lk_options_create(LK_STYLE_FLAG, &options) == LK_OK);
    REQUIRE(lk_options_parse(options, "--regex", "a") == LK_OK);
    REQUIRE(lk_options_parse(options, "--ban-ids", "1,2") == LK_OK);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!options)
        set_up();
    const size_t kind = size / 6 % COUNT(engines);
    lk_json_request_params defaults = LK_JSON_REQUEST_PARAMS_INIT;
    defaults.options = size % 5 ? NULL : options;
    defaults.system = size % 3 ? NULL : "Be brief.";
    lk_json_request *request;
    const lk_text json = {size ? (const char *)data : "", size};
    if (succeeds(lk_json_request_parse(json, tokenizers[kind], &defaults, &request))) {
        REQUIRE(request->prompt && lk_options_check(request->options, 1) == LK_OK);
        if (request->params->reply)
            run(engines[kind], request);
    }
    if (request && request->id)
        REQUIRE(is_utf8(request->id, strlen(request->id)) && !strpbrk(request->id, "\r\n"));
    lk_json_request_destroy(request);
    return 0;
}
