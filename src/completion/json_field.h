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

/* Takes `value` over, which is NULL if memory ran out. */
static inline lk_status lk_json_set(json_t *object, const char *key, json_t *value)
{
    return lk_allocated(json_object_set_new(object, key, value) == 0);
}

/* A string that is not empty and holds no NUL; else NULL. */
static inline const char *lk_json_name(const json_t *string)
{
    const char *name = json_string_value(string);
    return name && *name && strlen(name) == json_string_length(string) ? name : NULL;
}

static inline bool lk_json_is(const json_t *string, const char *word)
{
    return lk_json_name(string) && strcmp(json_string_value(string), word) == 0;
}

/* Clients write the fields that they do not use as null, or as an empty list. */
static inline bool lk_json_is_unused(const json_t *value)
{
    return !value || json_is_null(value) || (json_is_array(value) && !json_array_size(value));
}

/* Appends a value, on one line. */
lk_status lk_json_write(const json_t *value, lk_bytes *text);

lk_status lk_json_field_refuse(const lk_json_field *field, const char *expected);

/* Appends a list of token ids, or a single one. */
lk_status lk_json_field_ids(const lk_json_field *field, lk_ids *ids);

lk_status lk_options_set_json(lk_options *options, const lk_json_field *field);

#endif
