/* Text to tokens and back, as the model's tokenizer.json defines it. Link liblogitkit-model. */
#ifndef LOGITKIT_TOKENIZER_H
#define LOGITKIT_TOKENIZER_H

#include "base.h"

LK_BEGIN_DECLS

/* It never changes, so threads may share one. */
typedef struct lk_tokenizer lk_tokenizer;

/* Loads the tokenizer of a transformers folder or a GGUF file: byte-level BPE, SentencePiece BPE or
 * Unigram. docs/tokenizers.md lists the set-ups.
 * LK_ERR_NOT_FOUND: there is no such path, no tokenizer.json in the folder, or no tokenizer in the
 * file.
 * LK_ERR_UNSUPPORTED: the message names the part that logitkit lacks. */
LK_API lk_status lk_tokenizer_load(const char *path, lk_tokenizer **tokenizer);
LK_API void lk_tokenizer_destroy(lk_tokenizer *tokenizer);

/* One more than the highest id. */
LK_API size_t lk_tokenizer_vocab(const lk_tokenizer *tokenizer);

/* The bytes that a token stands for in the middle of a text, which need not be whole characters;
 * for <0x0A> and its like, that byte; for a special token, its name. NULL if there is no such
 * token. They are followed by a NUL and last as long as the tokenizer. `size` may be NULL. */
LK_API const char *lk_tokenizer_piece(const lk_tokenizer *tokenizer, int32_t id, size_t *size);

/* Nonzero for control tokens, such as EOS, which decoding leaves out. */
LK_API int lk_tokenizer_is_special(const lk_tokenizer *tokenizer, int32_t id);

/* The token that starts a text, whether or not encoding adds it; -1 if there is none. */
LK_API int32_t lk_tokenizer_bos(const lk_tokenizer *tokenizer);

/* Nonzero if decoding drops a space at the very start of a text, as SentencePiece does. */
LK_API int lk_tokenizer_drops_space(const lk_tokenizer *tokenizer);

/* Add the BOS or EOS that the model expects around a text, unless the text has it there itself. */
#define LK_ENCODE_ADD_SPECIAL 1u
#define LK_ENCODE_PARSE_SPECIAL 2u /* a special token's name in the text becomes that token */
#define LK_ENCODE_DEFAULT (LK_ENCODE_ADD_SPECIAL | LK_ENCODE_PARSE_SPECIAL)

/* Encodes `size` bytes of UTF-8 into (*ids)[*count]; free() them. The time is near-linear.
 * LK_ERR_ARGUMENT: the text is not UTF-8. */
LK_API lk_status lk_tokenizer_encode(const lk_tokenizer *tokenizer, const char *text, size_t size,
                                     uint32_t flags, int32_t **ids, size_t *count);

/* The same for a text that follows `before`. It gets the ids that it has when both are encoded as
 * one with LK_ENCODE_DEFAULT; or, if a token would span the joint, those that it has alone. */
LK_API lk_status lk_tokenizer_encode_after(const lk_tokenizer *tokenizer, const char *before,
                                           size_t before_size, const char *text, size_t size,
                                           int32_t **ids, size_t *count);

/* The text of the ids, as a stream gives it: *size bytes and a NUL; free() them.
 * LK_ERR_ARGUMENT: an id is no token. */
LK_API lk_status lk_tokenizer_decode(const lk_tokenizer *tokenizer, const int32_t *ids,
                                     size_t count, char **text, size_t *size);

typedef struct lk_message {
    const char *role; /* "system", "user" or "assistant" */
    const char *text; /* UTF-8; nothing in it becomes a control token */
    size_t text_size;
} lk_message;

/* Encodes messages with the model's chat template, up to where the assistant answers. It is
 * lk_tokenizer_encode_conversation() for plain text, and fails like it. */
LK_API lk_status lk_tokenizer_encode_chat(const lk_tokenizer *tokenizer, const lk_message *messages,
                                          size_t message_count, int32_t **ids, size_t *count);

typedef struct lk_chat_params {
    size_t size;
    /* YYYY-MM-DD, for a template that holds a date. NULL leaves it to the template, which has a
     * fixed date (Llama 3.1 and 3.3) or takes today's in UTC (Llama 3.2). */
    const char *date;
} lk_chat_params;

#define LK_CHAT_PARAMS_INIT          \
    {                                \
        sizeof(lk_chat_params), NULL \
    }

/* The same with parameters, which may be NULL.
 * LK_ERR_ARGUMENT: the date has another form, or there is no such day. */
LK_API lk_status lk_tokenizer_encode_chat_with(const lk_tokenizer *tokenizer,
                                               const lk_message *messages, size_t message_count,
                                               const lk_chat_params *params, int32_t **ids,
                                               size_t *count);

/* A conversation as transformers' apply_chat_template() takes it, in JSON. */
typedef struct lk_conversation {
    size_t size;
    const char *messages; /* a list of objects with a role; a tool call's arguments are an object */
    size_t messages_size;
    const char *tools; /* a list of {"type": "function", "function": {...}}, or NULL */
    size_t tools_size;
    const char *variables; /* an object of more variables, such as enable_thinking, or NULL */
    size_t variables_size;
    const char *date; /* as in lk_chat_params */
    uint64_t flags;   /* of LK_CHAT_ bits */
} lk_conversation;

#define LK_CHAT_GENERATION_PROMPT 1u /* end with the opening of the assistant's answer */

#define LK_CONVERSATION_INIT                                                                \
    {                                                                                       \
        sizeof(lk_conversation), NULL, 0, NULL, 0, NULL, 0, NULL, LK_CHAT_GENERATION_PROMPT \
    }

/* Runs the model's Jinja template, the one named tool_use if there are tools and the model has it,
 * and encodes the prompt into (*ids)[*count]; free() them. The ids are those of transformers, but
 * no text from the conversation becomes a control token.
 * LK_ERR_ARGUMENT: the JSON has another form, or the template does not take the conversation.
 * LK_ERR_UNSUPPORTED: the model has no chat template, or it uses what the message names.
 * LK_ERR_LIMIT: see docs/limits.md. */
LK_API lk_status lk_tokenizer_encode_conversation(const lk_tokenizer *tokenizer,
                                                  const lk_conversation *conversation,
                                                  int32_t **ids, size_t *count);

/* The same prompt as *size bytes of text and a NUL; free() it. It is for looking at: encoding it
 * would let a message's text become control tokens. */
LK_API lk_status lk_tokenizer_render_conversation(const lk_tokenizer *tokenizer,
                                                  const lk_conversation *conversation, char **text,
                                                  size_t *size);

/* Nonzero if a chat without a given date holds today's. To make such a run repeatable, take the
 * date once from lk_date_today(), give it with every conversation, and report it. */
LK_API int lk_tokenizer_chat_uses_today(const lk_tokenizer *tokenizer);

#define LK_DATE_SIZE 11

/* Writes today's date in UTC, as YYYY-MM-DD and a NUL. */
LK_API lk_status lk_date_today(char date[LK_DATE_SIZE]);

/* The token that ends the assistant's turn, such as <|im_end|>; -1 if the model has no chat
 * template that logitkit supports, or if that ends a turn with plain text. */
LK_API int32_t lk_tokenizer_turn_end(const lk_tokenizer *tokenizer);

/* Turns one sequence's tokens into text as they come. It gives out whole UTF-8 characters only,
 * with U+FFFD for bytes that form none, and never any part of a stop string. The text ends before
 * the stop string that is complete first; of those that end together, before the longest.
 * Special tokens add no text, but the whole name of one in a stop string matches that token. */
typedef struct lk_text_stream lk_text_stream;

typedef struct lk_text_stream_params {
    size_t size;
    const char *const *stops; /* UTF-8, not empty, 1 MiB in all; copied */
    size_t stop_count;
    uint64_t flags; /* of LK_STREAM_ bits */
    /* A stop string that is complete with fewer tokens than this, special ones included, does not
     * stop the stream, and stays in the text. */
    size_t min_tokens;
    /* Special tokens that do add their names, as the markers of thoughts and tool calls must. The
     * list must outlive the stream. */
    const int32_t *named_ids;
    size_t named_count;
} lk_text_stream_params;

/* The tokens continue an earlier text, so a space at the start of the first one is kept. */
#define LK_STREAM_CONTINUES 1u
/* The text is the tokens' pieces, as a text guard sees them: no space is tidied away, and at most
 * one is dropped at the start. */
#define LK_STREAM_VERBATIM 2u

#define LK_TEXT_STREAM_PARAMS_INIT                            \
    {                                                         \
        sizeof(lk_text_stream_params), NULL, 0, 0, 0, NULL, 0 \
    }

/* The stream must not outlive the tokenizer. `params` may be NULL. */
LK_API lk_status lk_text_stream_create(const lk_tokenizer *tokenizer,
                                       const lk_text_stream_params *params,
                                       lk_text_stream **stream);
LK_API void lk_text_stream_destroy(lk_text_stream *stream);

/* Adds a token, and returns the *size bytes that have become certain, followed by a NUL. They last
 * until the next call. Special tokens and unknown ids add nothing. Allocates nothing. */
LK_API const char *lk_text_stream_push(lk_text_stream *stream, int32_t token, size_t *size);

/* Ends the text, and returns what was still held back. Later calls add nothing. */
LK_API const char *lk_text_stream_finish(lk_text_stream *stream, size_t *size);

/* Nonzero once a stop string has occurred. Later tokens add nothing. */
LK_API int lk_text_stream_stopped(const lk_text_stream *stream);

LK_END_DECLS
#endif
