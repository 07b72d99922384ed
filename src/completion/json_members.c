#include "completion/json_field.h"

#include <logitkit/json_members.h>

typedef struct members {
    lk_json_members shown;
    json_t *texts, *strings; /* they hold what the items point to */
    lk_json_member items[];
} members;

static lk_status add(members *m, const char *name, const json_t *text)
{
    const lk_text json = lk_json_text(text);
    json_t *string = NULL;
    if (*json.data == '"') {
        LK_TRY(lk_json_parse(json.data, json.size, LK_REQUEST_JSON_FLAGS | JSON_DECODE_ANY, &string,
                             NULL));
        LK_TRY(lk_allocated(json_array_append_new(m->strings, string) == 0));
    }
    m->items[m->shown.count++] = (lk_json_member){name, json, lk_json_text(string)};
    return LK_OK;
}

static lk_status add_all(members *m)
{
    const char *name;
    json_t *text;
    LK_TRY(lk_allocated((m->strings = json_array()) != NULL));
    json_object_foreach (m->texts, name, text)
        LK_TRY(add(m, name, text));
    for (size_t i = 0; i < json_array_size(m->texts); i++)
        LK_TRY(add(m, NULL, json_array_get(m->texts, i)));
    return LK_OK;
}

lk_status lk_json_members_parse(lk_text json, lk_json_members **out)
{
    json_t *texts;
    json_error_t error;
    LK_TRY(LK_CLEAR(out));
    LK_TRY(LK_NEED(json.data));
    lk_status status = lk_json_parse(json.data, json.size,
                                     LK_REQUEST_JSON_FLAGS | LK_JSON_MEMBER_TEXTS, &texts, &error);
    if (status == LK_ERR_FORMAT)
        return lk_fail(status, "invalid JSON at byte %d: %s", error.position + 1, error.text);
    LK_TRY(status);
    const size_t count = json_object_size(texts) + json_array_size(texts);
    members *m = lk_alloc(1, lk_add(sizeof *m, lk_mul(count, sizeof *m->items)));
    if (!m) {
        json_decref(texts);
        return LK_ERR_MEMORY;
    }
    m->shown.items = m->items;
    m->texts = texts;
    if ((status = add_all(m)) == LK_OK)
        *out = &m->shown;
    else
        lk_json_members_destroy(&m->shown);
    return status;
}

void lk_json_members_destroy(lk_json_members *shown)
{
    members *m = (members *)shown;
    if (!m)
        return;
    json_decref(m->strings);
    json_decref(m->texts);
    free(m);
}
