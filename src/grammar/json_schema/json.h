/* A schema's text as JSON, with its numbers as they were written. */
#ifndef LK_GRAMMAR_JSON_SCHEMA_JSON_H
#define LK_GRAMMAR_JSON_SCHEMA_JSON_H

#include "base/span.h"
#include "format/json.h"
#include "grammar/json_schema/decimal.h"

#include <logitkit/text_guard.h>

#define LK_SCHEMA_MAX_BYTES (4 << 20)
#define LK_SCHEMA_MAX_NESTING LK_JSON_MAX_NESTING

/* A double would round a number. So every number in `root` is a JSON integer that holds
 * its own offset in `text`. */
typedef struct lk_document {
    char *text;
    json_t *root;
} lk_document;

/* Call lk_document_free() after a failure too. */
lk_status lk_document_parse(lk_document *document, lk_text text);
void lk_document_free(lk_document *document);

static inline const char *lk_document_number(const lk_document *document, const json_t *number)
{
    return document->text + json_integer_value(number);
}

/* What a reference of the form "#/a/b" points at. *target is NULL if there is no such thing. */
lk_status lk_document_resolve(const lk_document *document, const char *reference, json_t **target);

/* Sets the message, and starts it with the JSON pointer of `place`. */
void lk_document_blame(const lk_document *document, const json_t *place, const char *format, ...)
    LK_PRINTF(3, 4);

#define lk_fail_at(document, place, status, ...) \
    (lk_document_blame(document, place, __VA_ARGS__), (status))

#define lk_schema_out_of_memory() lk_fail(LK_ERR_MEMORY, "out of memory while compiling the schema")

static inline lk_span lk_json_text(const json_t *string)
{
    return (lk_span){json_string_value(string), json_string_length(string)};
}

#endif
