#include "grammar/json_schema/json_reader.h"

#include "base/float_mode.h"
#include "base/fnv.h"
#include "grammar/json_schema/decimal.h"

#include <math.h>
#include <stdio.h>

#define AFTER_NAME 'n'
#define AFTER_VALUE 'v'

/* SplitMix64's finaliser. */
static uint64_t scramble(uint64_t x)
{
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9u;
    x = (x ^ x >> 27) * 0x94d049bb133111ebu;
    return x ^ x >> 31;
}

static uint64_t combine(uint64_t first, uint64_t second)
{
    return scramble(scramble(first + 0x9e3779b97f4a7c15u) ^ second);
}

static uint64_t hash_number(lk_span text)
{
    const lk_float_mode mode = lk_float_mode_enter();
    const lk_decimal number = lk_decimal_of(text.data);
    const double value = lk_decimal_to_double(&number);
    char whole[LK_DECIMAL_DIGITS];
    uint64_t hash = 0;
    if (fabs(value) >= 0x1p53) { /* from here on doubles are whole, and skip integers */
        (void)snprintf(whole, sizeof whole, "%.0f", value);
        if (lk_number_notation(text.data) == LK_AS_REAL)
            text = lk_span_of(whole);
        hash = lk_fnv_add(LK_FNV_EMPTY, text.data, text.size);
    } else if (value != 0) {
        memcpy(&hash, &value, sizeof hash);
    }
    lk_float_mode_leave(mode);
    return combine('0', hash);
}

static void end_token(lk_json_reader *r, char last)
{
    r->last = last;
    r->token = 0;
    r->hash = r->text.size = 0;
}

static void end_value(lk_json_reader *r, uint64_t hash)
{
    lk_json_level *level = &r->level;
    level->content = level->is_object ? level->content + combine(level->name, hash) /* any order */
                                      : combine(level->content, hash);
    level->name = 0;
    end_token(r, AFTER_VALUE);
}

static uint64_t hash_as_it_stands(const lk_json_reader *r)
{
    const uint64_t place = (uint64_t)r->escape.digits << 32 | (uint64_t)r->escape.size << 16 |
                           (uint64_t)r->token << 8 | (uint64_t)r->last;
    const uint64_t level = combine(combine(r->level.before, r->level.content), r->level.name);
    return combine(combine(level, place), r->hash);
}

uint64_t lk_json_hash(const lk_json_reader *r)
{
    if (r->depth || !lk_starts_number(r->token) || !lk_is_digit(r->text.data[r->text.size - 1]))
        return hash_as_it_stands(r);
    return hash_number(lk_bytes_span(&r->text));
}

static lk_status open_level(lk_json_reader *r, char bracket)
{
    LK_TRY(lk_reserve(&r->outer, &r->capacity, r->depth + 1, sizeof *r->outer));
    r->outer[r->depth++] = r->level;
    const uint64_t before = combine(hash_as_it_stands(r), (uint64_t)bracket);
    r->level = (lk_json_level){.before = before, .is_object = bracket == '{'};
    r->last = bracket;
    return LK_OK;
}

static void close_level(lk_json_reader *r, char bracket)
{
    const uint64_t hash = combine((uint64_t)bracket, r->level.content);
    lk_names_release(r->level.names);
    r->level = r->outer[--r->depth];
    end_value(r, hash);
}

static lk_status add_to_token(lk_json_reader *r, lk_span bytes, int keeps)
{
    r->hash = lk_fnv_add(r->hash, bytes.data, bytes.size);
    return keeps ? lk_bytes_add(&r->text, bytes) : LK_OK;
}

static lk_status read_in_string(lk_json_reader *r, uint8_t byte, int keeps_name)
{
    if (!lk_ends_string(r->escape, byte)) {
        uint8_t decoded[4];
        const size_t size = lk_unescape(&r->escape, byte, decoded);
        return add_to_token(r, (lk_span){(const char *)decoded, size}, keeps_name);
    }
    const uint64_t hash = combine('"', r->hash);
    if (keeps_name)
        LK_TRY(lk_names_add(&r->level.names, lk_bytes_span(&r->text), 0));
    if (!r->level.is_object || r->last == ':') {
        end_value(r, hash);
        return LK_OK;
    }
    r->level.name = hash;
    end_token(r, AFTER_NAME);
    return LK_OK;
}

static lk_status read_between_tokens(lk_json_reader *r, char c)
{
    if (c == '{' || c == '[')
        return open_level(r, c);
    if (c == '}' || c == ']') {
        if (r->depth)
            close_level(r, c);
    } else if (c == ',' || c == ':') {
        r->last = c;
        r->walk = (lk_name_walk){.node = c == ',' ? r->level.names : NULL,
                                 .is_item = !r->level.is_object};
    } else if (c > ' ') {
        r->token = c;
        r->hash = LK_FNV_EMPTY;
        r->letters = c == 'f' ? strlen("alse") : strlen("rue");
    }
    return lk_starts_number(c) ? add_to_token(r, (lk_span){&c, 1}, 1) : LK_OK;
}

lk_status lk_json_read(lk_json_reader *r, uint8_t byte, int keeps_name)
{
    const char c = (char)byte;
    if (!keeps_name && !r->walk.is_number)
        r->walk.node = NULL;
    if (r->walk.node)
        lk_name_walk_step(&r->walk, byte);
    r->repeats |= r->walk.repeats;
    if (r->token == '"')
        return read_in_string(r, byte, keeps_name);
    if (lk_starts_number(r->token)) {
        if (lk_continues_number(c))
            return add_to_token(r, (lk_span){&c, 1}, 1);
        if (r->keeps_number)
            LK_TRY(lk_names_add(&r->level.names, lk_bytes_span(&r->text), 1));
        end_value(r, hash_number(lk_bytes_span(&r->text)));
    }
    if (r->token == '<') {
        r->token = c == '>' ? 0 : '<';
        return LK_OK;
    }
    if (!r->token) {
        r->keeps_number = keeps_name;
        return read_between_tokens(r, c);
    }
    r->hash++;
    if (!--r->letters)
        end_value(r, combine((uint64_t)r->token, 0));
    return LK_OK;
}

lk_status lk_json_reader_copy(lk_json_reader *to, const lk_json_reader *from)
{
    if (from->text.size)
        LK_TRY(lk_bytes_add(&to->text, lk_bytes_span(&from->text)));
    if (from->depth)
        LK_TRY(lk_reserve(&to->outer, &to->capacity, from->depth, sizeof *to->outer));
    const lk_json_reader buffers = *to;
    *to = *from;
    to->outer = buffers.outer;
    to->capacity = buffers.capacity;
    to->text = buffers.text;
    lk_names_retain(to->level.names);
    for (size_t i = 0; i < from->depth; i++) {
        to->outer[i] = from->outer[i];
        lk_names_retain(to->outer[i].names);
    }
    return LK_OK;
}

void lk_json_reader_reset(lk_json_reader *r)
{
    lk_names_release(r->level.names);
    for (size_t i = 0; i < r->depth; i++)
        lk_names_release(r->outer[i].names);
    r->text.size = 0;
    *r = (lk_json_reader){.outer = r->outer, .capacity = r->capacity, .text = r->text};
}

void lk_json_reader_free(lk_json_reader *r)
{
    lk_json_reader_reset(r);
    free(r->outer);
    free(r->text.data);
}
