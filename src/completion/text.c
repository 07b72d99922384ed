#include "completion/text.h"

#include "rules/row.h"

static const lk_sample_params *sampling_of(const lk_text_config *c, const lk_prompt *prompt,
                                           lk_sample_params *copy)
{
    *copy = (lk_sample_params)LK_SAMPLE_PARAMS_INIT;
    return prompt->sampling && lk_adopt(copy, prompt->sampling, "lk_sample_params") == LK_OK
               ? copy
               : &c->sampling;
}

lk_text_stream_params lk_stream_for(const lk_text_config *c, const lk_prompt *prompt)
{
    lk_sample_params copy;
    const lk_sample_params *sampling = sampling_of(c, prompt, &copy);
    const size_t length = c->model->start_token < 0 ? prompt->count : 1 + prompt->forced_count;
    lk_text_stream_params params = c->stream;
    if (!lk_guards_stops(&c->given))
        params.min_tokens = lk_max((size_t)sampling->min_new_tokens,
                                   lk_max((size_t)sampling->min_length, length) - length);
    return params;
}

/* An EOS may be an ordinary token, whose piece is no part of what a guard has matched. */
static bool hides_last(const lk_result *result, const lk_text_config *c, const lk_prompt *prompt)
{
    lk_sample_params copy;
    return lk_reads_text(&c->given) && result->finish && result->count &&
           lk_is_eos(sampling_of(c, prompt, &copy), result->tokens[result->count - 1]);
}

lk_status lk_result_text_update(lk_result_text *t, const lk_text_config *c, const lk_prompt *prompt)
{
    lk_result *result = &t->result;
    lk_span text;
    if (!c->tokenizer)
        return LK_OK;
    if (!t->stream) {
        const lk_text_stream_params params = lk_stream_for(c, prompt);
        LK_TRY(lk_text_stream_create(c->tokenizer, &params, &t->stream));
    }
    for (const size_t end = result->count - hides_last(result, c, prompt); t->tokens < end;) {
        text.data = lk_text_stream_push(t->stream, result->tokens[t->tokens++], &text.size);
        LK_TRY(lk_bytes_add(&t->text, text));
    }
    if (lk_text_stream_stopped(t->stream))
        result->finish = LK_FINISH_STOP;
    if (result->finish != LK_FINISH_NONE) {
        text.data = lk_text_stream_finish(t->stream, &text.size);
        LK_TRY(lk_bytes_add(&t->text, text));
    }
    return c->given.reply ? lk_reply_read(&t->reply, c, prompt, result, lk_bytes_span(&t->text))
                          : LK_OK;
}

void lk_result_text_clear(lk_result_text *t)
{
    lk_text_stream_destroy(t->stream);
    free(t->text.data);
    lk_reply_reader_free(&t->reply);
    *t = (lk_result_text){.result = t->result};
}
