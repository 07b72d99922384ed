/* Reading a transformers folder into an lk_tokenizer_spec, which borrows from the reader.
 * tokenizer.json alone says how a text is encoded. The configuration's class is not looked at:
 * transformers' classes replace parts of the file, and then give ids that the model never saw. */
#ifndef LK_TOKENIZER_JSON_READER_H
#define LK_TOKENIZER_JSON_READER_H

#include "format/file.h"
#include "tokenizer/spec.h"

typedef struct lk_json_reader {
    lk_tokenizer_spec spec;
    json_t *file;     /* tokenizer.json */
    json_t *config;   /* tokenizer_config.json */
    int spells_bytes; /* the pre-tokenizer has had its ByteLevel step */

    /* What the spec points to. */
    json_t *added_flags; /* by name, in the order of their ids */
    char *charsmap, *chat_template, *tool_template;
} lk_json_reader;

/* Reads the normaliser, the pre-tokenizer, the post-processor and the decoder. */
lk_status lk_json_read_pipeline(lk_json_reader *reader);

/* Reads the chat templates, and the tokens that they know by name. */
lk_status lk_json_read_chat(lk_json_reader *reader, const char *folder);

/* Reads the added tokens, and the special tokens that the configuration names. */
lk_status lk_json_read_added(lk_json_reader *reader, const char *folder);

static inline lk_span lk_json_text(const json_t *object, const char *key)
{
    return lk_json_span(json_object_get(object, key));
}

static inline int lk_json_is(const json_t *object, const char *key, const char *text)
{
    return lk_span_equals(lk_json_text(object, key), lk_span_of(text));
}

static inline int lk_json_flag(const json_t *object, const char *key, int otherwise)
{
    const json_t *value = json_object_get(object, key);
    return json_is_boolean(value) ? json_is_true(value) : otherwise;
}

/* A configuration gives a token by its name, or as an object. */
static inline lk_span lk_json_token_name(const json_t *token)
{
    return json_is_object(token) ? lk_json_text(token, "content") : lk_json_span(token);
}

static inline lk_status lk_json_damaged(const char *what)
{
    return lk_fail(LK_ERR_FORMAT, "tokenizer.json is damaged: %s", what);
}

static inline lk_status lk_json_refuse(const char *part, lk_span name, const char *supported)
{
    if (!name.size)
        name = LK_SPAN("(none)");
    return lk_fail(LK_ERR_UNSUPPORTED, "the tokenizer's %s %.*s is not supported; expected %s",
                   part, LK_QUOTE(name), supported);
}

#endif
