/* test_allocations [GGUF...]: each allocation fails in turn, in the library and in those that it
 * uses. The job must then fail for that reason, or give its usual result, and leak nothing. */
#include "heap.h"
#include "session.h"

#include "support/check.h"
#include "support/random.h"

#include <logitkit/json_request.h>

#include <stdio.h>

#define WALK_VOCAB 151936

typedef lk_status job_fn(const char *path, uint64_t *digest);

static char **files; /* from the command line */
static lk_model *model;
static lk_tokenizer *tokenizer;
static int style;

static void fail_each(job_fn *job, const char *path)
{
    uint64_t want = 0;
    expect_ok(job(path, &(uint64_t){0})); /* what libc and the others keep is there from now on */
    heap_fail_at(0);
    expect_ok(job(path, &want));
    const size_t count = heap_allocations();
    size_t faults = 0, refusals = 0;
    for (size_t failing = 1; failing <= count; failing++) {
        const size_t before = heap_in_use();
        uint64_t got = 0;
        heap_fail_at(failing);
        const lk_status status = job(path, &got);
        heap_fail_at(0);
        const size_t leaked = heap_in_use() - before;
        refusals += status != LK_OK;
        if (!leaked &&
            (status == LK_OK ? got == want
                             : status == LK_ERR_MEMORY && strstr(lk_last_error(), "out of memory")))
            continue;
        if (faults++ < 8)
            print_error("allocation %zu: status %d, %zu bytes leaked; %s\n", failing, status,
                        leaked,
                        status        ? lk_last_error()
                        : got == want ? ""
                                      : "another result");
    }
    print_message("%zu allocations\n", count);
    if (faults || !refusals)
        FAIL("%s, style %d: %zu of %zu went wrong", path, style, faults, count);
}

static lk_status load_model(const char *path, uint64_t *digest)
{
    lk_model *own;
    lk_model_params params = LK_MODEL_PARAMS_INIT;
    params.quantize = (lk_quantize)style;
    lk_status status = lk_model_load(NULL, path, &params, &own);
    if (status == LK_OK)
        status = session_score(own, digest);
    lk_model_destroy(own);
    return status;
}

static lk_status load_tokenizer(const char *path, uint64_t *digest)
{
    lk_tokenizer *own;
    lk_status status = lk_tokenizer_load(path, &own);
    if (status == LK_OK)
        status = session_tokenize(own, digest);
    lk_tokenizer_destroy(own);
    return status;
}

static lk_status generate(const char *path, uint64_t *digest)
{
    (void)path;
    return session_generate(model, tokenizer, style, digest);
}

static lk_status serve(const char *path, uint64_t *digest)
{
    lk_device *device;
    lk_status status =
        lk_device_open(&(lk_device_params){sizeof(lk_device_params), path, NULL, 1}, &device);
    if (status == LK_OK)
        status = session_serve(device, 40, digest);
    lk_device_close(device);
    return status;
}

static lk_status take_options(const char *regex, uint64_t *digest)
{
    const char *const given[][2] = {
        {"top_p", "0.5"},         {"eos", "none"},          {"ban_ids", "1,2"}, {"ban_ids", "3"},
        {"ignore_settings", "a"}, {"ignore_settings", "b"}, {"regex", regex}};
    lk_options *o;
    lk_status status = lk_options_create(LK_STYLE_SNAKE, &o);
    for (size_t i = 0, count; status == LK_OK && i < sizeof given / sizeof *given; i++) {
        status = lk_options_parse(o, given[i][0], given[i][1]);
        *digest = *digest * 8 + (lk_options_get(o, given[i][0], &count) ? count + 1 : 0);
    }
    if (status == LK_OK)
        status = lk_options_set(o, "seed", LK_OPTION_SEEDS, (uint64_t[]){1, 2}, 2);
    if (status == LK_OK)
        status = lk_options_check_pattern(o);
    lk_options_destroy(o);
    return status;
}

static lk_status parse_request(const char *json, uint64_t *digest)
{
    lk_json_request *request;
    const lk_status status =
        lk_json_request_parse((lk_text){json, strlen(json)}, tokenizer, NULL, &request);
    if (status == LK_OK)
        *digest =
            request->prompt->count + strlen(request->id) + lk_options_traits(request->options);
    lk_json_request_destroy(request);
    return status;
}

static int add_reply(void *digest, const lk_completion *c)
{
    *(uint64_t *)digest = c->text_size + c->thoughts.size + c->call_count;
    return 0;
}

static lk_status answer_chat(const char *json, uint64_t *digest)
{
    lk_json_request *request;
    lk_completer *completer = NULL;
    lk_status status =
        lk_json_request_parse((lk_text){json, strlen(json)}, tokenizer, NULL, &request);
    if (status == LK_OK) {
        lk_completer_params params = *request->params;
        params.on_completion = add_reply;
        params.user = digest;
        status = lk_completer_create(model, tokenizer, &params, &completer);
    }
    if (status == LK_OK) { /* the end of the prompt is enough, and is quick */
        const lk_prompt *whole = request->prompt;
        const lk_prompt end = {sizeof end, whole->ids + whole->count - 2, .count = 2};
        status = lk_complete(completer, &end, 1);
    }
    lk_completer_destroy(completer);
    lk_json_request_destroy(request);
    return status;
}

static void calling_tools(void **state)
{
    (void)state;
    expect_ok(lk_model_load(NULL, LLAMA, NULL, &model));
    expect_ok(lk_tokenizer_load(TOKENIZER("bpe"), &tokenizer));
    fail_each(answer_chat,
              "{\"messages\": [{\"role\": \"assistant\", \"tool_calls\": [{\"id\": \"a\", "
              "\"function\": {\"name\": \"f\", \"arguments\": \"{\\\"a\\\": 1}\"}}]}, {\"role\": "
              "\"tool\", \"content\": \"b\"}], \"tools\": [{\"function\": {\"name\": \"f\"}}], "
              "\"tool_choice\": \"required\", \"think_tokens\": 1, \"max_tokens\": 40}");
    lk_tokenizer_destroy(tokenizer);
    lk_model_destroy(model);
}

static void taking_options(void **state)
{
    (void)state;
    expect_ok(lk_tokenizer_load(TOKENIZER("bpe"), &tokenizer));
    fail_each(parse_request,
              "{\"id\": 1, \"messages\": [{\"role\": \"user\", \"content\": \"a\"}], "
              "\"eos\": [1], \"seed\": 2, \"stop\": [\"a\"], \"top_p\": 0.5}");
    lk_tokenizer_destroy(tokenizer);
    fail_each(take_options, "a+");
}

static void loading_models(void **state)
{
    (void)state;
    for (style = LK_QUANTIZE_NONE; style <= LK_QUANTIZE_Q4_K; style++)
        fail_each(load_model, style ? T5 : LLAMA);
}

static void loading_tokenizers(void **state)
{
    (void)state;
    fail_each(load_tokenizer, TOKENIZER("bpe"));
    fail_each(load_tokenizer, TOKENIZER("sentence"));
    fail_each(load_tokenizer, TOKENIZER("unigram"));
}

static void generating(void **state)
{
    (void)state;
    expect_ok(lk_tokenizer_load(TOKENIZER("bpe"), &tokenizer));
    for (style = 0; style < STYLES; style++) {
        const char *path = style % 2 ? T5 : LLAMA;
        expect_ok(lk_model_load(NULL, path, NULL, &model));
        fail_each(generate, path);
        lk_model_destroy(model);
    }
    lk_tokenizer_destroy(tokenizer);
    fail_each(serve, "cpu");
}

static void a_million_tokens_through_slots_leave_nothing(void **state)
{
    (void)state;
    const size_t before = heap_in_use();
    for (size_t tokens = 0, each = 1; tokens < 1000000; tokens += 2 * each, each = each * 7 % 503) {
        expect_ok(session_serve(NULL, each, &(uint64_t){0}));
        assert_int_equal(heap_in_use(), before);
    }
}

/* The most memory that a guard takes in a walk on which nearly every state and mask is new. */
static size_t guard_peak(const lk_vocabulary *vocabulary, size_t cache_bytes, size_t steps)
{
    static const char pattern[] = "(a|b)*a(a|b){30}";
    static uint32_t mask[LK_MASK_WORDS(WALK_VOCAB)];
    const size_t before = heap_in_use();
    const int32_t eos = 2;
    lk_text_guard_params params = LK_TEXT_GUARD_PARAMS_INIT;
    params.cache_bytes = cache_bytes;
    lk_guard *guard;
    lk_guard_state *state;
    expect_ok(
        lk_guard_from_regex(vocabulary, (lk_text){pattern, sizeof pattern - 1}, &params, &guard));
    const lk_guard_params start = {sizeof start, &guard, 1, WALK_VOCAB, 2 * steps, &eos, 1, 0};
    expect_ok(lk_guard_start(&start, &state));
    size_t peak = 0;
    for (uint64_t seed = 1; steps--;) {
        expect_ok(lk_guard_fill(state, mask));
        expect_ok(lk_guard_advance(state, (int32_t)random_below(&seed, 2)));
        if (heap_in_use() - before > peak)
            peak = heap_in_use() - before;
    }
    lk_guard_release(state);
    lk_guard_destroy(guard);
    return peak;
}

static void the_mask_cache_is_bounded(void **state)
{
    (void)state;
    static const lk_text pieces[WALK_VOCAB] = {{"a", 1}, {"b", 1}};
    const size_t cache_bytes = 8 << 20;
    lk_vocabulary *vocabulary;
    expect_ok(lk_vocabulary_create(pieces, WALK_VOCAB, 0, &vocabulary));
    for (size_t steps = 10000; steps <= 100000; steps *= 10) {
        const size_t peak = guard_peak(vocabulary, cache_bytes, steps);
        print_message("%zu steps: %zu bytes\n", steps, peak);
        assert_in_range(peak, cache_bytes / 2, 2 * cache_bytes);
    }
    lk_vocabulary_destroy(vocabulary);
}

static void loading_gguf_files(void **state)
{
    (void)state;
    for (style = 0; *files; files++)
        fail_each(strstr(*files, "tokenizer") ? load_tokenizer : load_model, *files);
}

int main(int argc, char **argv)
{
    files = argv + 1;
    const struct CMUnitTest given[] = {cmocka_unit_test(loading_gguf_files)},
                            own[] = {cmocka_unit_test(loading_models),
                                     cmocka_unit_test(loading_tokenizers),
                                     cmocka_unit_test(generating),
                                     cmocka_unit_test(taking_options),
                                     cmocka_unit_test(calling_tools),
                                     cmocka_unit_test(a_million_tokens_through_slots_leave_nothing),
                                     cmocka_unit_test(the_mask_cache_is_bounded)};
    return argc > 1 ? cmocka_run_group_tests(given, NULL, NULL)
                    : cmocka_run_group_tests(own, NULL, NULL);
}
