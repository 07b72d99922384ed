#include "grammar/json_schema/json.h"

#include <stdarg.h>
#include <stdio.h>

#define PARSING                                                                       \
    (JSON_DECODE_ANY | JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL | LK_JSON_ANY_NUMBER | \
     LK_JSON_NUMBER_OFFSETS)
#define BYTE_ORDER_MARK LK_SPAN("\xef\xbb\xbf")
#define PLACE_SIZE 240 /* of a pointer in a message */

static lk_status check_number(const lk_document *document, const char *digits)
{
    const size_t size = lk_number_size(digits);
    lk_decimal number;
    if (size && size <= LK_DECIMAL_DIGITS && lk_decimal_read(digits, &number))
        return LK_OK;
    int line = 1;
    for (const char *c = document->text; c < digits; c++)
        line += *c == '\n';
    const lk_span quoted = {digits, strcspn(digits, ",]} \t\r\n")};
    return lk_fail(LK_ERR_LIMIT, "schema, line %d: the number %.*s is %s", line, LK_QUOTE(quoted),
                   size > LK_DECIMAL_DIGITS ? "too long"
                   : size                   ? "too large"
                                            : "not finite");
}

/* Python writes Infinity and NaN, which are no JSON. They do no harm as a default, or as a bound
 * that every number meets. */
static int asserts_nothing(const char *keyword, const char *number)
{
    if (strcmp(keyword, "maximum") == 0 || strcmp(keyword, "exclusiveMaximum") == 0)
        return *number == 'I';
    if (strcmp(keyword, "minimum") == 0 || strcmp(keyword, "exclusiveMinimum") == 0)
        return strncmp(number, "-I", 2) == 0;
    return strcmp(keyword, "default") == 0 && !lk_number_size(number);
}

/* Leaves only numbers that an lk_decimal can hold. In a literal, no key is a keyword. */
/* NOLINTNEXTLINE(misc-no-recursion): as deep as the JSON, whose nesting is limited */
static lk_status check_numbers(const lk_document *document, json_t *value, int is_literal)
{
    const char *name;
    size_t index;
    json_t *part;
    void *next;
    json_object_foreach_safe (value, next, name, part) {
        if (!is_literal && json_is_integer(part) &&
            asserts_nothing(name, lk_document_number(document, part)))
            (void)json_object_del(value, name);
        else
            LK_TRY(check_numbers(document, part,
                                 is_literal || !strcmp(name, "const") || !strcmp(name, "enum")));
    }
    json_array_foreach (value, index, part)
        LK_TRY(check_numbers(document, part, is_literal));
    return json_is_integer(value) ? check_number(document, lk_document_number(document, value))
                                  : LK_OK;
}

lk_status lk_document_parse(lk_document *document, lk_text text)
{
    lk_span source = {text.data, text.size};
    if (source.size > LK_SCHEMA_MAX_BYTES)
        return lk_fail(LK_ERR_LIMIT, "the schema has %zu bytes; the most is %d", source.size,
                       LK_SCHEMA_MAX_BYTES);
    if (lk_span_starts(source, BYTE_ORDER_MARK))
        source = lk_span_from(source, BYTE_ORDER_MARK.size);
    lk_bytes copy = {0};
    LK_TRY(lk_bytes_add(&copy, source));
    document->text = copy.data;

    json_error_t error;
    const lk_status status = lk_json_parse(copy.data, copy.size, PARSING, &document->root, &error);
    if (status != LK_ERR_FORMAT)
        return status == LK_OK ? check_numbers(document, document->root, 0) : status;
    if (json_error_code(&error) == json_error_stack_overflow)
        return lk_fail(LK_ERR_LIMIT, "schema, line %d: the JSON nests more than %d deep",
                       error.line, LK_SCHEMA_MAX_NESTING);
    return lk_fail(LK_ERR_FORMAT, "schema, line %d: %s, in column %d", error.line, error.text,
                   error.column);
}

void lk_document_free(lk_document *document)
{
    json_decref(document->root);
    free(document->text);
}

static void decode_percents(const char *text, char *decoded)
{
    for (; *text; text++) {
        *decoded = *text;
        if (*text == '%' && text[1]) {
            const char digits[] = {text[1], text[2], 0};
            if (strspn(digits, "0123456789abcdefABCDEF") == 2 && strcmp(digits, "00") != 0) {
                *decoded = (char)strtol(digits, NULL, 16);
                text += 2;
            }
        }
        decoded++;
    }
}

static json_t *child(const json_t *parent, const char *name)
{
    if (!json_is_array(parent))
        return json_object_get(parent, name);
    const int is_index = *name && !name[strspn(name, "0123456789")];
    return is_index ? json_array_get(parent, strtoul(name, NULL, 10)) : NULL;
}

lk_status lk_document_resolve(const lk_document *document, const char *reference, json_t **target)
{
    char *pointer = lk_alloc(strlen(reference), 1);
    if (!pointer)
        return LK_ERR_MEMORY;
    decode_percents(reference + 1, pointer);
    *target = document->root;
    for (const char *c = pointer; *target && *c;) {
        char *name = pointer; /* over what has been read */
        for (c++; *c && *c != '/'; c++)
            if (*c == '~' && (c[1] == '0' || c[1] == '1'))
                *name++ = *++c == '0' ? '~' : '/';
            else
                *name++ = *c;
        *name = 0;
        *target = child(*target, pointer);
    }
    free(pointer);
    return LK_OK;
}

/* A pointer that is written from its end, and loses its start if it is too long. */
typedef struct place_text {
    char text[PLACE_SIZE + 1];
    size_t start;
} place_text;

static void prepend(place_text *place, const char *text, size_t size)
{
    while (size && place->start)
        place->text[--place->start] = text[--size];
}

static void prepend_name(place_text *place, const char *name)
{
    for (size_t i = strlen(name); i--;)
        if (name[i] == '~' || name[i] == '/')
            prepend(place, name[i] == '~' ? "~0" : "~1", 2);
        else
            prepend(place, name + i, 1);
    prepend(place, "/", 1);
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as the JSON, whose nesting is limited */
static int locate(json_t *value, const json_t *wanted, place_text *place)
{
    const char *name;
    size_t index;
    json_t *part;
    json_object_foreach (value, name, part)
        if (locate(part, wanted, place)) {
            prepend_name(place, name);
            return 1;
        }
    json_array_foreach (value, index, part)
        if (locate(part, wanted, place)) {
            char digits[24];
            (void)snprintf(digits, sizeof digits, "%zu", index);
            prepend_name(place, digits);
            return 1;
        }
    return value == wanted;
}

void lk_document_blame(const lk_document *document, const json_t *place, const char *format, ...)
{
    char complaint[LK_MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(complaint, sizeof complaint, format, arguments);
    va_end(arguments);

    place_text found = {.start = PLACE_SIZE};
    (void)locate(document->root, place, &found);
    const char *pointer = found.text + found.start;
    while ((*pointer & 0xc0) == 0x80) /* a character that was cut */
        pointer++;
    lk_set_error("schema at #%s%s: %s", found.start ? "" : "...", pointer, complaint);
}
