/* A recursive-descent parser for RFC 8259. */
#include "format/json.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <utf8proc.h>

#define EXPONENT_SIZE 24 /* of "e", any 64-bit number and a NUL */
#define QUOTED_SIZE 24   /* of the text that a message shows */
#define END (-1)

typedef struct parser {
    const char *start, *at, *end;
    size_t flags;
    int depth;
    /* The top of a stack of the open objects' keys. Strings and numbers are decoded there. Nothing
     * decodes to more bytes than it was written in, so the stack needs no checks. */
    char *scratch;
    json_error_t *error;
} parser;

static int peek(const parser *p)
{
    return p->at < p->end ? (unsigned char)*p->at : END;
}

static int take(parser *p, int c)
{
    const int found = peek(p) == c;
    p->at += found;
    return found;
}

static int take_word(parser *p, const char *word)
{
    const size_t size = strlen(word);
    const int found = (size_t)(p->end - p->at) >= size && memcmp(p->at, word, size) == 0;
    p->at += found ? size : 0;
    return found;
}

static void skip_spaces(parser *p)
{
    for (int c; (c = peek(p)) == ' ' || c == '\n' || c == '\r' || c == '\t';)
        p->at++;
}

static size_t skip_digits(parser *p)
{
    const char *first = p->at;
    while (peek(p) >= '0' && peek(p) <= '9')
        p->at++;
    return (size_t)(p->at - first);
}

/* The size of the word or the punctuation mark at `place`, as far as it is printable ASCII. */
static int quoted_size(const char *place, const char *end)
{
    int size = 0;
    for (; size < QUOTED_SIZE && place + size < end; size++) {
        const unsigned char c = (unsigned char)place[size];
        if (c <= ' ' || c > '~')
            break;
        if (strchr("{}[],:", c))
            return size ? size : 1;
    }
    return size;
}

static lk_status refuse(const parser *p, const char *place, enum json_error_code code,
                        const char *complaint)
{
    json_error_t *e = p->error;
    if (!e)
        return LK_ERR_FORMAT;
    *e = (json_error_t){.line = 1, .column = 1, .position = (int)(place - p->start)};
    for (const char *c = p->start; c < place; c++) {
        e->line += *c == '\n';
        e->column = *c == '\n' ? 1 : e->column + ((*c & 0xc0) != 0x80);
    }
    const size_t room = sizeof e->text - 1; /* json_error_code() reads the last byte */
    const int size = quoted_size(place, p->end);
    if (size)
        (void)snprintf(e->text, room, "%s near '%.*s'", complaint, size, place);
    else if (place < p->end)
        (void)snprintf(e->text, room, "%s at the byte 0x%02x", complaint, (unsigned char)*place);
    else
        (void)snprintf(e->text, room, "%s at the end of the text", complaint);
    e->text[room] = (char)code;
    return LK_ERR_FORMAT;
}

static lk_status malformed(const parser *p, const char *complaint)
{
    return refuse(p, p->at,
                  p->at < p->end ? json_error_invalid_syntax : json_error_premature_end_of_input,
                  complaint);
}

/* The UTF-16 unit of a \uXXXX, or -1 if something else is next. */
static int32_t take_unit(parser *p)
{
    char digits[5] = "";
    if (p->end - p->at < 6 || memcmp(p->at, "\\u", 2) != 0)
        return -1;
    memcpy(digits, p->at + 2, 4);
    if (strspn(digits, "0123456789abcdefABCDEF") != 4)
        return -1;
    p->at += 6;
    return (int32_t)strtol(digits, NULL, 16);
}

static lk_status read_escape(parser *p, int is_key, int32_t *code)
{
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    const char *escape = p->at;
    const char *letter = p->end - escape > 1 && escape[1] ? strchr(letters, escape[1]) : NULL;
    if (letter) {
        *code = (unsigned char)meanings[letter - letters];
        p->at += 2;
        return LK_OK;
    }
    if ((*code = take_unit(p)) < 0)
        return malformed(p, "invalid escape");

    const int lenient = (p->flags & LK_JSON_ANY_STRING) != 0;
    if (!*code && !lenient && (is_key || !(p->flags & JSON_ALLOW_NUL)))
        return refuse(p, escape, is_key ? json_error_null_byte_in_key : json_error_null_character,
                      is_key ? "NUL in a key" : "NUL in a string");
    if (*code < 0xd800 || *code > 0xdfff)
        return LK_OK;
    const int32_t low = *code < 0xdc00 ? take_unit(p) : -1;
    if (low >= 0xdc00 && low <= 0xdfff) {
        *code = 0x10000 + ((*code - 0xd800) << 10) + (low - 0xdc00);
        return LK_OK;
    }
    p->at = escape + 6;
    *code = 0xfffd;
    return lenient ? LK_OK : refuse(p, escape, json_error_invalid_syntax, "half a surrogate pair");
}

/* Decodes the string after an opening quote to p->scratch. */
static lk_status read_string(parser *p, int is_key, size_t *size)
{
    char *out = p->scratch;
    for (int c; (c = peek(p)) != '"';) {
        int32_t code;
        if (c < ' ')
            return malformed(p, c == END ? "'\"' expected" : "control character in a string");
        if (c == '\\') {
            LK_TRY(read_escape(p, is_key, &code));
            out += utf8proc_encode_char(code, (uint8_t *)out);
        } else if (c < 0x80) {
            *out++ = *p->at++;
        } else {
            utf8proc_ssize_t count =
                utf8proc_iterate((const uint8_t *)p->at, p->end - p->at, &code);
            if (count < 0)
                return refuse(p, p->at, json_error_invalid_utf8, "invalid UTF-8");
            while (count--)
                *out++ = *p->at++;
        }
    }
    p->at++;
    *size = (size_t)(out - p->scratch);
    return LK_OK;
}

/* Checks a number's grammar, and writes it to p->scratch for strtod() or strtoll(). The decimal
 * point depends on the locale, so 1.25e3 is written as 125e1. */
static lk_status scan_number(parser *p, int *is_integer)
{
    const char *first = p->at;
    (void)take(p, '-');
    if (!take(p, '0') && !skip_digits(p))
        return malformed(p, p->at == first ? "value expected" : "digit expected");
    char *out = p->scratch + (p->at - first);
    memcpy(p->scratch, first, (size_t)(p->at - first));
    *out = 0;

    *is_integer = peek(p) != '.' && peek(p) != 'e' && peek(p) != 'E';
    if (*is_integer)
        return LK_OK;
    size_t places = 0;
    if (take(p, '.') && !(places = skip_digits(p)))
        return malformed(p, "digit expected");
    memcpy(out, p->at - places, places);

    long long exponent = 0;
    if (take(p, 'e') || take(p, 'E')) {
        const int sign = !take(p, '+') && take(p, '-') ? -1 : 1;
        const char *digit = p->at;
        if (!skip_digits(p))
            return malformed(p, "digit expected");
        /* No text has the digits to make up for an exponent this large. */
        for (; digit < p->at && exponent < 1LL << 56; digit++)
            exponent = 10 * exponent + (*digit - '0');
        exponent *= sign;
    }
    (void)snprintf(out + places, EXPONENT_SIZE, "e%lld", exponent - (long long)places);
    return LK_OK;
}

static lk_status read_number(parser *p, json_t **value)
{
    const char *first = p->at;
    const int lenient = (p->flags & LK_JSON_ANY_NUMBER) != 0;
    int is_integer = 0;
    if (lenient && (take_word(p, "Infinity") || take_word(p, "-Infinity") || take_word(p, "NaN")))
        (void)snprintf(p->scratch, EXPONENT_SIZE, "%.*s", (int)(p->at - first), first);
    else
        LK_TRY(scan_number(p, &is_integer));

    if (p->flags & LK_JSON_NUMBER_OFFSETS) {
        *value = json_integer(first - p->start);
        return LK_OK;
    }
    if (is_integer && !(p->flags & JSON_DECODE_INT_AS_REAL)) {
        errno = 0;
        const long long integer = strtoll(p->scratch, NULL, 10);
        if (errno != ERANGE) {
            *value = json_integer(integer);
            return LK_OK;
        }
        if (!lenient)
            return refuse(p, first, json_error_numeric_overflow, "too large an integer");
    }
    const double real = strtod(p->scratch, NULL);
    if (!lenient && isinf(real))
        return refuse(p, first, json_error_numeric_overflow, "too large a number");
    *value = lenient ? lk_json_real(real) : json_real(real);
    return LK_OK;
}

/* NOLINTBEGIN(misc-no-recursion): LK_JSON_MAX_NESTING deep at the most */
static lk_status read_value(parser *p, json_t **value);

/* A value in an object or an array. It is NULL if memory ran out for its text. */
static lk_status read_item(parser *p, json_t **item)
{
    skip_spaces(p);
    const char *text = p->at;
    LK_TRY(read_value(p, item));
    if (p->flags & LK_JSON_MEMBER_TEXTS && p->depth == 1) {
        json_decref(*item);
        *item = json_stringn_nocheck(text, (size_t)(p->at - text));
    }
    return LK_OK;
}

static lk_status read_element(parser *p, json_t *array)
{
    json_t *element;
    LK_TRY(read_item(p, &element));
    return lk_allocated(json_array_append_new(array, element) == 0);
}

static lk_status read_member(parser *p, json_t *object)
{
    skip_spaces(p);
    const char *place = p->at, *key = p->scratch;
    size_t size = 0;
    if (!take(p, '"'))
        return malformed(p, "key expected");
    LK_TRY(read_string(p, 1, &size));
    if ((p->flags & JSON_REJECT_DUPLICATES) && json_object_getn(object, key, size))
        return refuse(p, place, json_error_duplicate_key, "duplicate key");
    skip_spaces(p);
    if (!take(p, ':'))
        return malformed(p, "':' expected");

    json_t *member;
    p->scratch += size;
    LK_TRY(read_item(p, &member));
    p->scratch -= size;
    return lk_allocated(json_object_setn_new_nocheck(object, key, size, member) == 0);
}

static lk_status fill_container(parser *p, json_t *container)
{
    const int is_object = json_is_object(container), closing = is_object ? '}' : ']';
    if (++p->depth > LK_JSON_MAX_NESTING)
        return refuse(p, p->at, json_error_stack_overflow, "the JSON nests too deep");
    p->at++;
    skip_spaces(p);
    if (peek(p) != closing) {
        do {
            LK_TRY(is_object ? read_member(p, container) : read_element(p, container));
            skip_spaces(p);
        } while (take(p, ','));
    }
    p->depth--;
    return take(p, closing) ? LK_OK : malformed(p, is_object ? "'}' expected" : "']' expected");
}

/* After a failure there is no value to release. */
static lk_status read_value(parser *p, json_t **value)
{
    size_t size = 0;
    skip_spaces(p);
    if (peek(p) == '{' || peek(p) == '[') {
        *value = peek(p) == '{' ? json_object() : json_array();
        const lk_status status = *value ? fill_container(p, *value) : LK_OK;
        if (status != LK_OK) {
            json_decref(*value);
            return status;
        }
    } else if (take(p, '"')) {
        LK_TRY(read_string(p, 0, &size));
        *value = json_stringn_nocheck(p->scratch, size);
    } else if (take_word(p, "true")) {
        *value = json_true();
    } else if (take_word(p, "false")) {
        *value = json_false();
    } else if (take_word(p, "null")) {
        *value = json_null();
    } else {
        LK_TRY(read_number(p, value));
    }
    return lk_allocated(*value != NULL);
}
/* NOLINTEND(misc-no-recursion) */

static lk_status read_document(parser *p, json_t **root)
{
    json_t *value;
    skip_spaces(p);
    if (!(p->flags & JSON_DECODE_ANY) && peek(p) != '{' && peek(p) != '[')
        return malformed(p, "'{' or '[' expected");
    LK_TRY(read_value(p, &value));
    skip_spaces(p);
    if (p->at < p->end) {
        json_decref(value);
        return refuse(p, p->at, json_error_end_of_input_expected, "end of the text expected");
    }
    *root = value;
    return LK_OK;
}

lk_status lk_json_parse(const char *text, size_t size, size_t flags, json_t **root,
                        json_error_t *error)
{
    *root = NULL;
    char *scratch = malloc(size + EXPONENT_SIZE); /* of which little is touched */
    LK_TRY(lk_allocated(scratch != NULL));
    const char *start = size ? text : "";
    parser p = {start, start, start + size, flags, .scratch = scratch, .error = error};
    const lk_status status = read_document(&p, root);
    free(scratch);
    return status;
}
