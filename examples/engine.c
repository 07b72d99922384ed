/* Continuous batching: engine MODEL TEXT...
 *
 * Each text is a request, which joins while the earlier ones run, as a server's clients would. The
 * first client hangs up early. Each request gets the tokens that it would get alone. */
#include <logitkit/engine.h>
#include <logitkit/hub.h>
#include <logitkit/model.h>
#include <logitkit/tokenizer.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_TEXTS = 64, MAX_TOKENS = 32, STEPS_APART = 3, HANG_UP_AFTER = 8 /* tokens */ };

static void check(lk_status status)
{
    if (status != LK_OK) {
        fprintf(stderr, "%s\n", lk_last_error());
        exit(1);
    }
}

static lk_request *add(lk_engine *engine, const lk_tokenizer *tokenizer, const char *text,
                       const lk_generate_params *params)
{
    int32_t *ids;
    lk_prompt prompt = LK_PROMPT_INIT;
    check(
        lk_tokenizer_encode(tokenizer, text, strlen(text), LK_ENCODE_DEFAULT, &ids, &prompt.count));
    prompt.ids = ids;
    lk_request *request;
    check(lk_engine_add(engine, &prompt, params, &request));
    free(ids);
    return request;
}

static void print_result(const lk_tokenizer *tokenizer, size_t number, const lk_result *result)
{
    printf("request %zu, %zu prompt tokens cached, %s: ", number, result->cached,
           result->finish == LK_FINISH_CANCELLED ? "cancelled"
           : result->finish == LK_FINISH_ERROR   ? result->message
                                                 : "done");
    size_t size;
    lk_text_stream *stream;
    check(lk_text_stream_create(tokenizer, NULL, &stream));
    for (size_t i = 0; i < result->count; i++)
        fputs(lk_text_stream_push(stream, result->tokens[i], &size), stdout);
    puts(lk_text_stream_finish(stream, &size));
    lk_text_stream_destroy(stream);
}

int main(int argc, char **argv)
{
    if (argc < 3 || argc > 2 + MAX_TEXTS) {
        fprintf(stderr, "usage: engine MODEL TEXT... (up to %d)\n", MAX_TEXTS);
        return 2;
    }
    char *path;
    lk_device *device;
    lk_model *model;
    lk_tokenizer *tokenizer;
    lk_decoder *decoder;
    lk_engine *engine;
    check(lk_hub_resolve(argv[1], NULL, &path));
    check(lk_device_open(NULL, &device));
    check(lk_model_load(device, path, NULL, &model));
    check(lk_tokenizer_load(path, &tokenizer));
    check(lk_model_decoder(model, &decoder));
    check(lk_engine_create(decoder, NULL, &engine));

    lk_sample_params sampling = LK_SAMPLE_PARAMS_INIT;
    check(lk_model_get_sampling(model, &sampling));
    sampling.temperature = 0;
    lk_generate_params params = LK_GENERATE_PARAMS_INIT;
    params.sampling = &sampling;
    params.max_tokens = MAX_TOKENS;
    /* One token a step, so that the clients come and go at the same places in every run. */
    params.window = 1;
    params.flags = LK_GENERATE_NO_DRAFTS;

    const size_t count = (size_t)argc - 2;
    lk_request *requests[MAX_TEXTS] = {NULL};
    int failed = 0;
    for (size_t step = 0, added = 0, ended = 0; ended < count; step++) {
        if (added < count && step % STEPS_APART == 0) {
            requests[added] = add(engine, tokenizer, argv[2 + added], &params);
            added++;
        }
        check(lk_engine_step(engine));
        for (size_t i = 0; i < added; i++) {
            if (!requests[i])
                continue;
            const lk_result *result = lk_results_get(lk_request_results(requests[i]), 0);
            if (i == 0 && result->count == HANG_UP_AFTER)
                lk_request_cancel(requests[i]);
            if (lk_request_done(requests[i])) {
                print_result(tokenizer, i, result);
                failed |= result->finish == LK_FINISH_ERROR;
                lk_request_destroy(requests[i]);
                requests[i] = NULL;
                ended++;
            }
        }
    }

    lk_engine_destroy(engine);
    lk_decoder_destroy(decoder);
    lk_tokenizer_destroy(tokenizer);
    lk_model_destroy(model);
    lk_device_close(device);
    free(path);
    return failed;
}
