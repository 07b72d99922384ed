/* Python's values, as far as a template can see them. All but namespaces and loops are immutable.
 *
 * Each byte of a string is the template's own or foreign, which means that it came from the
 * conversation. Every operation hands that on, so that the output still tells the two apart. */
#ifndef LK_CHAT_JINJA_VALUE_H
#define LK_CHAT_JINJA_VALUE_H

#include "base/span.h"
#include "chat/jinja/run.h"

#include <stdbool.h>

typedef enum lk_jinja_type {
    JINJA_ABSENT,    /* an argument that was not given; no template sees it */
    JINJA_UNDEFINED, /* data and size: the name that was looked for */
    JINJA_NONE,
    JINJA_BOOLEAN, /* integer */
    JINJA_INTEGER,
    JINJA_FLOAT,
    JINJA_HUGE, /* data and size: an integer of over 64 bits from JSON, which can only be printed */
    JINJA_STRING,
    JINJA_LIST,
    JINJA_TUPLE,
    JINJA_RANGE,    /* integer, step and size */
    JINJA_VIEW,     /* a dict's keys(), values() or items() */
    JINJA_ITERATOR, /* what map and select give: it is true, has no length, and is read once */
    JINJA_DICT,
    JINJA_NAMESPACE,
    JINJA_LOOP,
    JINJA_MACRO,
    JINJA_FUNCTION /* builtin, and self if it is a method; without a builtin, self is its name */
} lk_jinja_type;

/* The storage of strings or lists. The value that ends at `end` can grow in place, as no other
 * value sees what lies beyond. That keeps `text = text + more` linear in a loop. */
typedef struct lk_jinja_buffer {
    char *end;
    size_t room;
    size_t capacity; /* this far behind each byte of a string is a byte: 1 if it is foreign */
} lk_jinja_buffer;

typedef struct lk_jinja_value {
    uint8_t type;
    bool foreign;   /* of its printed form; a string with a buffer has this for each byte instead */
    bool is_markup; /* a string that went through `safe` */
    uint32_t size;  /* in bytes or items */
    union {
        int64_t integer;
        double real;
        const char *data; /* valid UTF-8 */
        const struct lk_jinja_value *items;
        struct lk_jinja_dict *dict;
        struct lk_jinja_loop *loop;
        const struct lk_jinja_node *macro;
        const struct lk_jinja_builtin *builtin;
    };
    union {
        lk_jinja_buffer *buffer; /* or NULL */
        int64_t step;
        bool *was_read;
        struct lk_jinja_frame *closure;
        const struct lk_jinja_value *self;
    };
} lk_jinja_value;

typedef struct lk_jinja_dict {
    lk_jinja_value keys, values; /* lists, in the order of insertion */
    uint32_t *buckets; /* [bucket_count]: 1 + a key's index, or 0; a small dict has none */
    size_t bucket_count;
} lk_jinja_dict;

static inline lk_jinja_value lk_jinja_of(lk_jinja_type type)
{
    return (lk_jinja_value){.type = (uint8_t)type};
}

static inline lk_jinja_value lk_jinja_boolean(bool truth)
{
    return (lk_jinja_value){.type = JINJA_BOOLEAN, .integer = truth};
}

static inline lk_jinja_value lk_jinja_integer(int64_t integer, bool foreign)
{
    return (lk_jinja_value){.type = JINJA_INTEGER, .foreign = foreign, .integer = integer};
}

static inline lk_jinja_value lk_jinja_float(double real, bool foreign)
{
    return (lk_jinja_value){.type = JINJA_FLOAT, .foreign = foreign, .real = real};
}

/* It borrows the text. */
static inline lk_jinja_value lk_jinja_string(lk_span text, bool foreign)
{
    return (lk_jinja_value){
        .type = JINJA_STRING, .foreign = foreign, .size = (uint32_t)text.size, .data = text.data};
}

#define JINJA_TEXT(literal) lk_jinja_string(LK_SPAN(literal), false)

static inline lk_jinja_value lk_jinja_undefined(lk_span name)
{
    return (lk_jinja_value){
        .type = JINJA_UNDEFINED, .size = (uint32_t)name.size, .data = name.data};
}

/* A list, tuple or view that borrows its items. */
static inline lk_jinja_value lk_jinja_sequence(lk_jinja_type type, const lk_jinja_value *items,
                                               size_t count)
{
    return (lk_jinja_value){.type = (uint8_t)type, .size = (uint32_t)count, .items = items};
}

static inline lk_span lk_jinja_span(lk_jinja_value string)
{
    return (lk_span){string.data, string.size};
}

static inline bool lk_jinja_is_whole(lk_jinja_value value)
{
    return value.type == JINJA_BOOLEAN || value.type == JINJA_INTEGER;
}

static inline bool lk_jinja_is_number(lk_jinja_value value)
{
    return value.type >= JINJA_BOOLEAN && value.type <= JINJA_HUGE;
}

static inline bool lk_jinja_is_list_or_tuple(lk_jinja_value value)
{
    return value.type == JINJA_LIST || value.type == JINJA_TUPLE;
}

/* For an optional argument. */
static inline bool lk_jinja_is_given(lk_jinja_value value)
{
    return value.type != JINJA_ABSENT && value.type != JINJA_NONE;
}

/* An item of a list, tuple, range or view. */
static inline lk_jinja_value lk_jinja_at(lk_jinja_value sequence, size_t index)
{
    if (sequence.type != JINJA_RANGE)
        return sequence.items[index];
    return lk_jinja_integer((int64_t)((uint64_t)sequence.integer + index * (uint64_t)sequence.step),
                            sequence.foreign);
}

/* value.c */

/* With its article, for messages. */
const char *lk_jinja_type_name(lk_jinja_value value);

/* The error for a value that `use` cannot take. */
void lk_jinja_explain_type(const lk_jinja_run *run, const char *use, lk_jinja_value value);
#define lk_jinja_wrong_type(run, use, value) \
    (lk_jinja_explain_type(run, use, value), (lk_status)LK_ERR_ARGUMENT)

bool lk_jinja_is_true(lk_jinja_value value);

/* Makes room for `more` bytes or items at the end of a string or list, in place or in a copy. */
lk_status lk_jinja_reserve(lk_jinja_run *run, lk_jinja_value *value, size_t more);

lk_status lk_jinja_push(lk_jinja_run *run, lk_jinja_value *list, lk_jinja_value item);

/* What a loop over the value would see, for lk_jinja_at(). */
lk_status lk_jinja_iterate(lk_jinja_run *run, lk_jinja_value value, lk_jinja_value *items);

/* Turns a list into an iterator. */
lk_status lk_jinja_make_iterator(lk_jinja_run *run, lk_jinja_value *list);

/* dict.c */

/* An empty dict or namespace, with room for `count` keys. */
lk_status lk_jinja_dict_create(lk_jinja_run *run, lk_jinja_type type, size_t count,
                               lk_jinja_value *out);

/* *out is JINJA_ABSENT if there is no such key. */
lk_status lk_jinja_dict_get(lk_jinja_run *run, const lk_jinja_dict *dict, lk_jinja_value key,
                            lk_jinja_value *out);
lk_status lk_jinja_dict_set(lk_jinja_run *run, lk_jinja_dict *dict, lk_jinja_value key,
                            lk_jinja_value value);

/* A list of (key, value) tuples. */
lk_status lk_jinja_dict_items(lk_jinja_run *run, const lk_jinja_dict *dict, lk_jinja_value *out);

/* compare.c */

typedef enum lk_jinja_comparison {
    JINJA_EQUAL,
    JINJA_UNEQUAL,
    JINJA_LESS,
    JINJA_AT_MOST,
    JINJA_GREATER,
    JINJA_AT_LEAST,
    JINJA_IN,
    JINJA_NOT_IN
} lk_jinja_comparison;

lk_status lk_jinja_compare(lk_jinja_run *run, lk_jinja_comparison comparison, lk_jinja_value left,
                           lk_jinja_value right, bool *holds);

/* A list of the items, in the stable order of keys[items.size]. */
lk_status lk_jinja_sort(lk_jinja_run *run, lk_jinja_value items, const lk_jinja_value *keys,
                        bool reverse, lk_jinja_value *out);

/* arithmetic.c */

typedef enum lk_jinja_operator {
    JINJA_ADD,
    JINJA_SUBTRACT,
    JINJA_MULTIPLY,
    JINJA_DIVIDE,
    JINJA_FLOOR_DIVIDE,
    JINJA_MODULO,
    JINJA_POWER,
    JINJA_CONCATENATE,
    JINJA_OPERATORS
} lk_jinja_operator;

extern const char *const lk_jinja_symbols[JINJA_OPERATORS];

lk_status lk_jinja_operate(lk_jinja_run *run, lk_jinja_operator operation, lk_jinja_value left,
                           lk_jinja_value right, lk_jinja_value *out);

/* -value or +value. */
lk_status lk_jinja_sign(lk_jinja_run *run, bool negate, lk_jinja_value value, lk_jinja_value *out);

#endif
