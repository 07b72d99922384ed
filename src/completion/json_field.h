/* A field of a JSON request, and setting an option from one. */
#ifndef LK_COMPLETION_JSON_FIELD_H
#define LK_COMPLETION_JSON_FIELD_H

#include "base/span.h"
#include "completion/options.h"
#include "format/json.h"

/* Python writes NaN for a missing number, which is then refused by its field's name. */
#define LK_REQUEST_JSON_FLAGS (JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL | LK_JSON_ANY_NUMBER)

typedef struct lk_json_field {
    const char *name;
    lk_span text; /* of the value as it was written, which a seed and a schema need */
    json_t *value;
} lk_json_field;

static inline lk_text lk_json_text(const json_t *string)
{
    return (lk_text){json_string_value(string), json_string_length(string)};
}

lk_status lk_json_field_refuse(const lk_json_field *field, const char *expected);

/* Appends a list of token ids, or a single one. */
lk_status lk_json_field_ids(const lk_json_field *field, lk_ids *ids);

lk_status lk_options_set_json(lk_options *options, const lk_json_field *field);

#endif
