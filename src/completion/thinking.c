#include "completion/thinking.h"

#include "completion/probe.h"
#include "completion/spelling.h"

#define TAIL_TOKENS 32 /* hold any marker and the white space after it, even one byte each */

static const lk_think_markers pairs[] = {
    {"<think>", "</think>"},
    {"[THINK]", "[/THINK]"},
    {"<|channel>thought", "<channel|>"},
    {"<|START_THINKING|>", "<|END_THINKING|>"},
    {"<mm:think>", "</mm:think>"},
    {"<seed:think>", "</seed:think>"},
};

lk_status lk_find_think_markers(const lk_tokenizer *tokenizer, lk_think_markers *markers,
                                bool *found)
{
    int32_t id = -1;
    for (size_t i = 0; id < 0 && i < LK_COUNT(pairs); i++) {
        LK_TRY(lk_find_whole_token(tokenizer, lk_span_of(pairs[i].end), &id));
        *markers = pairs[id < 0 ? 0 : i];
    }
    *found = id >= 0;
    return LK_OK;
}

/* The text of the prompt's last tokens, special ones included. */
static lk_status read_tail(const lk_tokenizer *tokenizer, const lk_ids *prompt, lk_bytes *tail)
{
    for (size_t i = prompt->count - lk_min(prompt->count, TAIL_TOKENS); i < prompt->count; i++) {
        lk_span piece;
        if ((piece.data = lk_tokenizer_piece(tokenizer, prompt->data[i], &piece.size)))
            LK_TRY(lk_bytes_add(tail, piece));
    }
    while (tail->size && (uint8_t)tail->data[tail->size - 1] <= ' ')
        tail->size--;
    return LK_OK;
}

lk_status lk_learn_thinking(const lk_tokenizer *tokenizer, const lk_conversation *conversation,
                            const lk_ids *prompt, lk_reply_format *reply)
{
    lk_think_markers markers;
    bool reasons;
    LK_TRY(lk_find_think_markers(tokenizer, &markers, &reasons));
    lk_bytes tail = {0};
    const lk_status status = read_tail(tokenizer, prompt, &tail);
    const bool opened = lk_span_ends(lk_bytes_span(&tail), lk_span_of(markers.start)),
               closed = lk_span_ends(lk_bytes_span(&tail), lk_span_of(markers.end));
    free(tail.data);
    LK_TRY(status);
    if (!reasons && !opened && !closed)
        LK_TRY(lk_probe_thoughts(tokenizer, conversation, &reasons));
    reply->think_start = markers.start;
    reply->think_end = markers.end;
    reply->thinking = opened               ? LK_THINKING_OPENED
                      : reasons && !closed ? LK_THINKING_OPTIONAL
                                           : LK_THINKING_NONE;
    return LK_OK;
}
