#include "logprobs.h"

#include <string.h>

/* A model may have more logits than its tokenizer has tokens. */
static lk_text piece_of(const lk_tokenizer *tokenizer, int32_t id)
{
    lk_text piece;
    piece.data = lk_tokenizer_piece(tokenizer, id, &piece.size);
    return piece.data ? piece : text_of("");
}

/* A token that is not whole characters is written as OpenAI does, such as "bytes:\xe2\x80". So is
 * one with a NUL, which some parsers refuse in a key. */
static void put_token(buffer *b, lk_text piece)
{
    if (is_utf8_text(piece) && !memchr(piece.data, 0, piece.size)) {
        put_string(b, piece);
        return;
    }
    put(b, "\"bytes:");
    for (size_t i = 0; i < piece.size; i++)
        put_format(b, "\\\\x%02x", (unsigned char)piece.data[i]);
    put(b, "\"");
}

static size_t alternative_count(const lk_result *result, size_t index)
{
    size_t count = 0;
    while (count < result->top_count && result->top_ids[index * result->top_count + count] >= 0)
        count++;
    return count;
}

/* ---- Chats ---- */

/* Leaves the object open. */
static void put_entry(buffer *b, lk_text piece, float logprob)
{
    put(b, "{\"token\":");
    put_token(b, piece);
    put(b, ",\"logprob\":");
    put_logprob(b, logprob);
    put(b, ",\"bytes\":[");
    for (size_t i = 0; i < piece.size; i++)
        put_format(b, i ? ",%d" : "%d", (unsigned char)piece.data[i]);
    put(b, "]");
}

void put_chat_logprobs(buffer *b, const lk_tokenizer *tokenizer, const lk_result *result,
                       size_t first, size_t end)
{
    put(b, "{\"content\":[");
    for (size_t i = first; i < end; i++) {
        put(b, i > first ? "," : "");
        put_entry(b, piece_of(tokenizer, result->tokens[i]), result->logprobs[i]);
        put(b, ",\"top_logprobs\":[");
        for (size_t j = 0, count = alternative_count(result, i); j < count; j++) {
            const size_t at = i * result->top_count + j;
            put(b, j ? "," : "");
            put_entry(b, piece_of(tokenizer, result->top_ids[at]), result->top_logprobs[at]);
            put(b, "}");
        }
        put(b, "]}");
    }
    put(b, "],\"refusal\":null}");
}

/* ---- Completions ---- */

void logprob_lists_copy(logprob_lists *to, const logprob_lists *from)
{
    buffer_copy(&to->tokens, &from->tokens);
    buffer_copy(&to->logprobs, &from->logprobs);
    buffer_copy(&to->alternatives, &from->alternatives);
    buffer_copy(&to->offsets, &from->offsets);
}

void logprob_lists_free(logprob_lists *lists)
{
    buffer_free(&lists->tokens);
    buffer_free(&lists->logprobs);
    buffer_free(&lists->alternatives);
    buffer_free(&lists->offsets);
}

static bool starts_with(lk_text text, lk_text start)
{
    return start.size <= text.size && memcmp(text.data, start.data, start.size) == 0;
}

/* The best tokens by their text, and the chosen one if it is not among them. Of two with one text
 * the likelier stays. */
static void put_alternatives(buffer *b, const lk_tokenizer *tokenizer, const lk_result *result,
                             size_t index)
{
    const size_t count = alternative_count(result, index), at = index * result->top_count;
    lk_text pieces[LK_MAX_TOP_LOGPROBS + 1];
    for (size_t j = 0; j <= count; j++) {
        const lk_text piece = pieces[j] =
            piece_of(tokenizer, j < count ? result->top_ids[at + j] : result->tokens[index]);
        size_t same = 0;
        while (same < j && (pieces[same].size != piece.size || !starts_with(pieces[same], piece)))
            same++;
        if (same < j)
            continue;
        put(b, j ? "," : "{");
        put_token(b, piece);
        put(b, ":");
        put_logprob(b, j < count ? result->top_logprobs[at + j] : result->logprobs[index]);
    }
    put(b, "}");
}

/* Without a result, the token has no log-probability. */
static void add_token(logprob_lists *lists, const lk_tokenizer *tokenizer, int32_t id,
                      size_t offset, const lk_result *result, size_t index)
{
    const char *comma = lists->tokens.size ? "," : "";
    put(&lists->tokens, comma);
    put_token(&lists->tokens, piece_of(tokenizer, id));
    put_format(&lists->offsets, "%s%zu", comma, offset);
    put(&lists->logprobs, comma);
    put(&lists->alternatives, comma);
    if (result) {
        put_logprob(&lists->logprobs, result->logprobs[index]);
        put_alternatives(&lists->alternatives, tokenizer, result, index);
    } else {
        put(&lists->logprobs, "null");
        put(&lists->alternatives, "null");
    }
}

/* The bytes of `rest` that a token stands for. Encoding may have added the token, as a BOS, or a
 * space before it, or have normalised its characters. */
static size_t size_in(lk_text rest, const lk_tokenizer *tokenizer, int32_t id)
{
    const lk_text piece = piece_of(tokenizer, id);
    if (starts_with(rest, piece))
        return piece.size;
    if (lk_tokenizer_is_special(tokenizer, id))
        return 0;
    const size_t size = piece.size - (*piece.data == ' ' && !starts_with(rest, text_of(" ")));
    return size < rest.size ? size : rest.size;
}

void logprob_lists_add_prompt(logprob_lists *lists, const lk_tokenizer *tokenizer, lk_text text,
                              const lk_prompt *prompt, const lk_result *scored)
{
    for (size_t i = 0, offset = 0; i < prompt->count; i++) {
        const int32_t id = prompt->ids[i];
        const size_t size = size_in(text, tokenizer, id);
        add_token(lists, tokenizer, id, offset, i ? scored : NULL, i - 1);
        offset += character_count((lk_text){text.data, size});
        text = (lk_text){text.data + size, text.size - size};
    }
}

void logprob_lists_add(logprob_lists *lists, const lk_tokenizer *tokenizer, const lk_result *result,
                       size_t first, size_t end, size_t *offset)
{
    for (size_t i = first; i < end; i++) {
        const int32_t id = result->tokens[i];
        add_token(lists, tokenizer, id, *offset, result, i);
        if (!lk_tokenizer_is_special(tokenizer, id))
            *offset += character_count(piece_of(tokenizer, id));
    }
}

void put_logprob_lists(buffer *b, const logprob_lists *lists)
{
    put(b, "{\"tokens\":[");
    buffer_copy(b, &lists->tokens);
    put(b, "],\"token_logprobs\":[");
    buffer_copy(b, &lists->logprobs);
    put(b, "],\"top_logprobs\":[");
    buffer_copy(b, &lists->alternatives);
    put(b, "],\"text_offset\":[");
    buffer_copy(b, &lists->offsets);
    put(b, "]}");
}
