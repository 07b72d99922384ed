/* Learns which tokens frame the turns of a chat, by rendering a made-up one. Those that frame
 * tools, calls and results it finds in the template. */
#include "tokenizer/encode.h"

#include "base/utf8.h"

#define QUESTION "First question"
#define ANSWER "First answer"
#define SEQUEL "Second question"

typedef struct probe {
    lk_tokenizer *tokenizer;
    lk_chat_prompt prompt;
} probe;

/* Encodes what stands between `text` and the next foreign byte, without leading white space; free()
 * the ids. */
static lk_status encode_after(const probe *p, lk_span text, lk_ids *ids)
{
    const lk_span all = p->prompt.text;
    const size_t start = lk_min(lk_span_find(all, text) + text.size, all.size);
    size_t end = start;
    while (end < all.size && end - start < LK_MAX_TOKEN_SIZE && !p->prompt.foreign[end])
        end++;
    lk_encoder encoder = {.tokenizer = p->tokenizer};
    lk_span between = lk_span_cut(all, start, end);
    between.size = lk_utf8_valid_size(between);
    const lk_status status = lk_encoder_add(&encoder, lk_trim_start(between));
    return lk_encoder_finish(&encoder, status, &ids->data, &ids->count);
}

static int32_t find_first(const lk_tokenizer *tokenizer, const lk_ids *ids, unsigned flags)
{
    for (size_t i = 0; i < ids->count; i++)
        if (tokenizer->vocab.flags[ids->data[i]] & flags)
            return ids->data[i];
    return -1;
}

/* Markers are all tags between an answer and the next question, and one that directly follows a
 * question. Later ones there, such as <think>, belong to the answer. */
static void learn(lk_tokenizer *tokenizer, const lk_ids *after_question, const lk_ids *after_answer)
{
    uint8_t *flags = tokenizer->vocab.flags;
    if (tokenizer->turn_end < 0)
        tokenizer->turn_end = find_first(tokenizer, after_answer, LK_TOKEN_CONTROL);
    if (tokenizer->turn_end < 0)
        tokenizer->turn_end = find_first(tokenizer, after_answer, LK_TOKEN_TAG);
    if (after_question->count && flags[*after_question->data] & LK_TOKEN_TAG)
        flags[*after_question->data] |= LK_TOKEN_MARKER;
    for (size_t i = 0; i < after_answer->count; i++)
        if (flags[after_answer->data[i]] & LK_TOKEN_TAG)
            flags[after_answer->data[i]] |= LK_TOKEN_MARKER;
}

/* A template that does not take the conversation teaches nothing. */
static lk_status try_conversation(lk_tokenizer *tokenizer, size_t count)
{
    static const lk_message messages[] = {{"user", QUESTION, sizeof QUESTION - 1},
                                          {"assistant", ANSWER, sizeof ANSWER - 1},
                                          {"user", SEQUEL, sizeof SEQUEL - 1}};
    probe p = {.tokenizer = tokenizer};
    lk_ids after_question = {0}, after_answer = {0};
    lk_status status =
        lk_chat_render_messages(&tokenizer->chat, messages, count, "2000-01-01", false, &p.prompt);
    if (status == LK_OK)
        status = encode_after(&p, LK_SPAN(QUESTION), &after_question);
    if (status == LK_OK)
        status = encode_after(&p, LK_SPAN(ANSWER), &after_answer);
    if (status == LK_OK)
        learn(tokenizer, &after_question, &after_answer);
    lk_chat_prompt_free(&p.prompt);
    free(after_question.data);
    free(after_answer.data);
    return status == LK_ERR_MEMORY ? status : LK_OK;
}

/* Those of thoughts are left out, as an assistant's message brings them back in its text. */
static void mark_spelled_tags(lk_tokenizer *tokenizer, lk_span source)
{
    uint8_t *flags = tokenizer->vocab.flags;
    for (size_t start = 0; start < source.size; start++) {
        for (lk_prefixes tag = {.text = lk_span_from(source, start)};
             lk_trie_next(&tokenizer->tag_names, &tag);) {
            const lk_span name = lk_span_cut(source, start, start + tag.size);
            if (flags[tag.id] & LK_TOKEN_TAG && !lk_span_has(name, LK_SPAN("think")) &&
                !lk_span_has(name, LK_SPAN("THINK")))
                flags[tag.id] |= LK_TOKEN_MARKER;
        }
    }
}

/* The last answer comes first: some formats end it with a token of its own, and others end an
 * answer only by opening the next turn. */
lk_status lk_tokenizer_learn_turns(lk_tokenizer *tokenizer, const lk_chat_spec *spec)
{
    tokenizer->turn_end = -1;
    for (size_t count = 2; count <= 3 && !tokenizer->chat.plain.refusal[0]; count++)
        LK_TRY(try_conversation(tokenizer, count));
    mark_spelled_tags(tokenizer, spec->plain);
    mark_spelled_tags(tokenizer, spec->tool_use);
    return LK_OK;
}
