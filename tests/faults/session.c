#include "session.h"

#include <logitkit/logitkit.h>

#include <stdlib.h>
#include <string.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define TEXT(literal) ((lk_text){literal, sizeof(literal) - 1})

static const int32_t ids[] = {5, 9, 7, 11, 3, 8};

static void add(uint64_t *digest, const void *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        *digest = (*digest ^ ((const uint8_t *)bytes)[i]) * 0x100000001b3;
}

/* A sum, since a failure that the engine recovers from can change the order of the calls. */
static int on_completion(void *user, const lk_completion *c)
{
    uint64_t *digest = user, own = 1 + c->result->index;
    add(&own, c->text, c->text_size);
    add(&own, c->result->tokens, c->result->count * sizeof *c->result->tokens);
    *digest += own;
    return 0;
}

lk_status session_generate(const lk_model *model, const lk_tokenizer *tokenizer, int style,
                           uint64_t *digest)
{
    const lk_text choices[] = {TEXT("a"), TEXT("at")};
    const char *const stop = "zz";
    lk_sample_params sampling = LK_SAMPLE_PARAMS_INIT;
    sampling.temperature = style == 1 ? 1 : 0;
    sampling.seed = 1;
    sampling.repetition_penalty = 1.2f;
    sampling.eos_ids = ids;
    sampling.eos_count = 1;
    lk_completer_params p = LK_COMPLETER_PARAMS_INIT;
    p.sampling = &sampling;
    p.max_tokens = 5;
    p.flags = LK_COMPLETE_LOGPROBS;
    p.on_completion = on_completion;
    p.user = digest;
    p.samples = style == 1 ? 2 : 0;
    p.beams = style == 2 || style == 3 || style == 5 ? 3 : 0;
    p.stops = &stop;
    p.stop_count = style == 1 || style == 3;
    p.window = 3;
    p.banned_ids = ids + 1;
    p.banned_count = style == 4;
    p.regex = style == 4 ? TEXT("[a-t]{2,}\\w") : p.regex;
    p.schema = style == 5
                   ? TEXT("{\"anyOf\": [{\"type\": \"integer\", \"minimum\": 2}, {\"$ref\": "
                          "\"#/$defs/a\"}], \"$defs\": {\"a\": {\"properties\": {\"a\": {\"enum\": "
                          "[\"x\"]}}, \"required\": [\"a\"], \"type\": \"object\"}}}")
                   : p.schema;
    p.choices = choices;
    p.choice_count = style == 6 ? COUNT(choices) : 0;

    const lk_prompt prompts[] = {{sizeof(lk_prompt), ids, .count = 6},
                                 {sizeof(lk_prompt), ids + 2, .count = 1}};
    lk_completer *completer;
    lk_status status = lk_completer_create(model, tokenizer, &p, &completer);
    if (status == LK_OK)
        status = lk_complete(completer, prompts, COUNT(prompts));
    lk_completer_destroy(completer);
    return status;
}

lk_status session_score(const lk_model *model, uint64_t *digest)
{
    float logprobs[4] = {0};
    lk_score_params params = LK_SCORE_PARAMS_INIT;
    params.prompt = ids;
    params.prompt_count = 2;
    params.tokens = ids + 2;
    params.count = COUNT(logprobs);
    lk_decoder *decoder;
    lk_status status = lk_model_decoder(model, &decoder);
    if (status == LK_OK)
        status = lk_score(decoder, &params, logprobs);
    add(digest, logprobs, sizeof logprobs);
    lk_decoder_destroy(decoder);
    return status;
}

lk_status session_tokenize(const lk_tokenizer *tokenizer, uint64_t *digest)
{
    const lk_text text = TEXT("The caf\xc3\xa9's  e\xcc\x81 cat </s> sat on 123 \xe6\x9d\xb1");
    int32_t *found;
    size_t count;
    lk_status status =
        lk_tokenizer_encode(tokenizer, text.data, text.size, LK_ENCODE_DEFAULT, &found, &count);
    if (status != LK_OK)
        return status;
    add(digest, found, count * sizeof *found);
    free(found);
    status = lk_tokenizer_encode_chat(tokenizer, &(lk_message){"user", text.data, text.size}, 1,
                                      &found, &count);
    add(digest, &status, sizeof status);
    if (status != LK_OK)
        return status == LK_ERR_UNSUPPORTED ? LK_OK : status; /* it has no template */
    add(digest, found, count * sizeof *found);
    free(found);

    lk_conversation chat = LK_CONVERSATION_INIT;
    chat.messages = "[{\"role\": \"user\", \"content\": \"The cat\", \"more\": [1.5, null]}]";
    chat.messages_size = strlen(chat.messages);
    status = lk_tokenizer_encode_conversation(tokenizer, &chat, &found, &count);
    if (status != LK_OK)
        return status;
    add(digest, found, count * sizeof *found);
    free(found);
    return LK_OK;
}

lk_status session_serve(lk_device *device, size_t tokens, uint64_t *digest)
{
    static const float values[] = {1, 2, 3, 4, 2, 1, 0, 3, 3, 4, 0, 1};
    const lk_logits logits = {sizeof logits, values, 2, .vocab = COUNT(values) / 2};
    lk_sample_params params = LK_SAMPLE_PARAMS_INIT;
    params.seed = 2;
    params.history = ids;
    params.history_count = params.prompt_count = COUNT(ids);
    lk_sampler *sampler;
    lk_slot *slots[2] = {NULL, NULL};
    lk_status status = lk_sampler_create(device, logits.vocab, &sampler);
    if (status == LK_OK)
        status = lk_slot_open(&params, &slots[0]);
    if (status == LK_OK)
        status = lk_slot_fork(slots[0], 1, &slots[1]);
    for (int32_t drawn[2] = {0}; status == LK_OK && tokens--; add(digest, drawn, sizeof drawn))
        status = lk_sample_slots(sampler, &logits, slots,
                                 &(lk_sample_output){sizeof(lk_sample_output), .tokens = drawn});
    lk_slot_close(slots[0]);
    lk_slot_close(slots[1]);
    lk_sampler_destroy(sampler);
    return status;
}
