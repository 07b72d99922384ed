/* Truth, growth and iteration. */
#include "chat/jinja/text.h"

const char *lk_jinja_type_name(lk_jinja_value value)
{
    static const char *const names[] = {[JINJA_ABSENT] = "nothing",
                                        [JINJA_UNDEFINED] = "an undefined value",
                                        [JINJA_NONE] = "none",
                                        [JINJA_BOOLEAN] = "a boolean",
                                        [JINJA_INTEGER] = "an integer",
                                        [JINJA_FLOAT] = "a float",
                                        [JINJA_HUGE] = "an integer of over 64 bits",
                                        [JINJA_STRING] = "a string",
                                        [JINJA_LIST] = "a list",
                                        [JINJA_TUPLE] = "a tuple",
                                        [JINJA_RANGE] = "a range",
                                        [JINJA_VIEW] = "a view of a dict",
                                        [JINJA_ITERATOR] = "an iterator",
                                        [JINJA_DICT] = "a dict",
                                        [JINJA_NAMESPACE] = "a namespace",
                                        [JINJA_LOOP] = "a loop",
                                        [JINJA_MACRO] = "a macro",
                                        [JINJA_FUNCTION] = "a function"};
    return names[value.type];
}

void lk_jinja_explain_type(const lk_jinja_run *run, const char *use, lk_jinja_value value)
{
    if (value.type == JINJA_UNDEFINED && value.size)
        (void)lk_jinja_error(run, "\"%.*s\" is undefined", LK_QUOTE(lk_jinja_span(value)));
    else
        (void)lk_jinja_error(run, "%s cannot take %s", use, lk_jinja_type_name(value));
}

bool lk_jinja_is_true(lk_jinja_value value)
{
    switch (value.type) {
    case JINJA_ABSENT:
    case JINJA_UNDEFINED:
    case JINJA_NONE:
        return false;
    case JINJA_BOOLEAN:
    case JINJA_INTEGER:
        return value.integer != 0;
    case JINJA_FLOAT:
        return value.real != 0;
    case JINJA_DICT:
        return value.dict->keys.size != 0;
    default:
        return value.type >= JINJA_ITERATOR || value.size != 0;
    }
}

lk_status lk_jinja_reserve(lk_jinja_run *run, lk_jinja_value *value, size_t more)
{
    const bool is_text = value->type == JINJA_STRING;
    const size_t unit = is_text ? 1 : sizeof *value->items, used = value->size * unit;
    const char *old = is_text ? value->data : (const char *)value->items;
    lk_jinja_buffer *buffer = value->buffer;
    if (buffer && buffer->end == old + used && buffer->room >= lk_mul(more, unit))
        return LK_OK;

    const size_t count = lk_add(lk_add(value->size, more), value->size / 2 + (is_text ? 48 : 0));
    const size_t capacity = lk_mul(count, unit);
    LK_TRY(lk_jinja_take(run, 1, lk_add(sizeof *buffer, lk_mul(capacity, 1u + is_text)), &buffer));
    char *data = (char *)(buffer + 1);
    *buffer = (lk_jinja_buffer){data + used, capacity - used, capacity};
    if (used)
        memcpy(data, old, used);
    if (is_text) {
        lk_jinja_copy_origins(*value, data + capacity);
        value->data = data;
    } else {
        value->items = (const lk_jinja_value *)(buffer + 1);
    }
    value->buffer = buffer;
    return lk_jinja_spend_bytes(run, used);
}

lk_status lk_jinja_push(lk_jinja_run *run, lk_jinja_value *list, lk_jinja_value item)
{
    LK_TRY(lk_jinja_reserve(run, list, 1));
    memcpy(list->buffer->end, &item, sizeof item);
    list->buffer->end += sizeof item;
    list->buffer->room -= sizeof item;
    list->size++;
    return lk_jinja_spend(run, 1);
}

static lk_status list_characters(lk_jinja_run *run, lk_jinja_value text, lk_jinja_value *list)
{
    *list = lk_jinja_of(JINJA_LIST);
    LK_TRY(lk_jinja_reserve(run, list, lk_jinja_length(lk_jinja_span(text))));
    text.is_markup = false;
    for (size_t at = 0, end; at < text.size; at = end) {
        end = at + lk_utf8_size(text.data[at]);
        LK_TRY(lk_jinja_push(run, list, lk_jinja_cut(text, at, end)));
    }
    return LK_OK;
}

lk_status lk_jinja_iterate(lk_jinja_run *run, lk_jinja_value value, lk_jinja_value *items)
{
    switch (value.type) {
    case JINJA_UNDEFINED:
        *items = lk_jinja_of(JINJA_LIST);
        return LK_OK;
    case JINJA_STRING:
        return list_characters(run, value, items);
    case JINJA_LIST:
    case JINJA_TUPLE:
    case JINJA_RANGE:
    case JINJA_VIEW:
        *items = value;
        return LK_OK;
    case JINJA_ITERATOR: /* What Python has left of it depends on how far it was read. */
        if (*value.was_read && value.size)
            return lk_jinja_refuse(run, "an iterator for the second time");
        *value.was_read = true;
        *items = lk_jinja_sequence(JINJA_LIST, value.items, value.size);
        return LK_OK;
    case JINJA_DICT:
        *items = value.dict->keys;
        return LK_OK;
    default:
        return lk_jinja_wrong_type(run, "iteration", value);
    }
}

lk_status lk_jinja_make_iterator(lk_jinja_run *run, lk_jinja_value *list)
{
    list->type = JINJA_ITERATOR;
    LK_TRY(lk_jinja_take(run, 1, sizeof *list->was_read, &list->was_read));
    *list->was_read = false;
    return LK_OK;
}
