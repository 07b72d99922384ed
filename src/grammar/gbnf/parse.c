/* A recursive-descent parser for GBNF. A rule ends with its line, but a line may break after ::=,
 * after | and inside parentheses. */
#include "base/map.h"
#include "base/utf8.h"
#include "grammar/gbnf/gbnf.h"

#include <stdio.h>

#define MAX_COUNT 100000000 /* of a repeat; no budget of tokens comes near */
#define MAX_STACKED 4       /* repeats of one item, as in x{2}+? */

typedef struct parser {
    lk_span text;
    size_t at;
    unsigned depth; /* of parentheses */
    lk_gbnf *grammar;
    lk_map names; /* a trie that leads to each rule's term */
    lk_range_list set;
} parser;

/* Puts the line and the column of p->at before `what`. */
static lk_status fail_here(const parser *p, lk_status status, const char *what)
{
    size_t line = 1, column = 1;
    for (size_t i = 0; i < p->at; i++) {
        const uint8_t byte = (uint8_t)p->text.data[i];
        line += byte == '\n';
        column = byte == '\n' ? 1 : column + ((byte & 0xc0) != 0x80);
    }
    return lk_fail(status, "line %zu, column %zu of the grammar: %s", line, column, what);
}

static lk_status malformed(const parser *p, const char *what)
{
    return fail_here(p, LK_ERR_FORMAT, what);
}

static int peek(const parser *p)
{
    return p->at < p->text.size ? (uint8_t)p->text.data[p->at] : -1;
}

static int take(parser *p, const char *word)
{
    const int found = lk_span_starts(lk_span_from(p->text, p->at), lk_span_of(word));
    p->at += found ? strlen(word) : 0;
    return found;
}

static int is_one_of(int c, const char *characters)
{
    return c > 0 && strchr(characters, c);
}

static int is_name_character(int c)
{
    return ((c | 32) >= 'a' && (c | 32) <= 'z') || is_one_of(c, "0123456789-");
}

/* Skips blanks and comments, and line breaks if `breaks` is set. */
static void skip(parser *p, int breaks)
{
    for (int in_comment = 0; peek(p) >= 0; p->at++) {
        const int is_break = is_one_of(peek(p), "\r\n");
        in_comment = !is_break && (in_comment || peek(p) == '#');
        if (is_break ? !breaks : !in_comment && !is_one_of(peek(p), " \t"))
            break;
    }
}

static void skip_in_rule(parser *p)
{
    skip(p, p->depth > 0);
}

static lk_status add_term(parser *p, lk_gbnf_term term, uint32_t *index)
{
    lk_gbnf *g = p->grammar;
    LK_TRY(lk_reserve(&g->terms, &g->capacity, g->count + 1, sizeof *g->terms));
    g->terms[g->count] = term;
    *index = (uint32_t)g->count++;
    return LK_OK;
}

static void add_child(const parser *p, uint32_t parent, uint32_t child)
{
    lk_gbnf_term *terms = p->grammar->terms;
    terms[child].parent = parent;
    terms[child].sibling = terms[parent].child;
    terms[parent].child = child;
}

/* ---- Characters ---- */

static lk_status parse_escape(parser *p, uint32_t *code)
{
    static const char letters[] = "trn\\\"[]-", meanings[] = "\t\r\n\\\"[]-";
    static const char hex[] = "0123456789abcdef";
    if (is_one_of(peek(p), letters)) {
        *code = (uint8_t)meanings[strchr(letters, p->text.data[p->at++]) - letters];
        return LK_OK;
    }
    size_t digits = take(p, "x") ? 2 : take(p, "u") ? 4 : take(p, "U") ? 8 : 0;
    if (!digits)
        return malformed(p, "an unknown escape; GBNF has \\t \\r \\n \\\\ \\\" \\[ \\] \\- \\xXX "
                            "\\uXXXX and \\UXXXXXXXX");
    for (*code = 0; digits--; p->at++) {
        if (!is_one_of(peek(p), "0123456789abcdefABCDEF"))
            return malformed(p, "expected a hexadecimal digit");
        *code = *code << 4 | (uint32_t)(strchr(hex, peek(p) | 32) - hex);
    }
    return LK_OK;
}

/* One character of the string or class that was opened at `start`. */
static lk_status parse_character(parser *p, size_t start, uint32_t *code)
{
    if (peek(p) < 0) {
        p->at = start;
        return malformed(p, peek(p) == '"' ? "this string is not closed" : "this [ is not closed");
    }
    if (take(p, "\\"))
        return parse_escape(p, code);
    *code = (uint32_t)lk_utf8_next(p->text, &p->at);
    return LK_OK;
}

static lk_status parse_text(parser *p, uint32_t *term)
{
    lk_bytes *texts = &p->grammar->texts;
    const size_t start = p->at++, first = texts->size;
    while (!take(p, "\"")) {
        uint32_t code;
        char bytes[4];
        LK_TRY(parse_character(p, start, &code));
        if (code > LK_MAX_CODE || !utf8proc_codepoint_valid((int32_t)code))
            return malformed(p, "the escape before this is a surrogate, or lies past U+10FFFF");
        const utf8proc_ssize_t size = utf8proc_encode_char((int32_t)code, (uint8_t *)bytes);
        LK_TRY(lk_bytes_add(texts, (lk_span){bytes, (size_t)size}));
    }
    const lk_gbnf_term text = {LK_GBNF_TEXT, .first = (uint32_t)first,
                               .count = (uint32_t)(texts->size - first)};
    return add_term(p, text, term);
}

/* The term for p->set or its complement. As in llama.cpp, a complement does not hold U+0000. */
static lk_status add_set(parser *p, int negated, uint32_t *term)
{
    lk_range_list *sets = &p->grammar->sets;
    if (negated) {
        LK_TRY(lk_ranges_add(&p->set, 0, 0));
        LK_TRY(lk_ranges_invert(&p->set));
    }
    const lk_charset set = lk_ranges_tidy(&p->set);
    LK_TRY(add_term(
        p,
        (lk_gbnf_term){LK_GBNF_SET, .first = (uint32_t)sets->count, .count = (uint32_t)set.count},
        term));
    p->set.count = 0;
    return lk_ranges_append(sets, set);
}

static lk_status parse_class(parser *p, uint32_t *term)
{
    const size_t start = p->at++;
    const int negated = take(p, "^");
    if (peek(p) == ']')
        return malformed(p, "an empty class; write \\] for the bracket itself");
    while (!take(p, "]")) {
        uint32_t low, high;
        LK_TRY(parse_character(p, start, &low));
        high = low;
        if (!lk_span_starts(lk_span_from(p->text, p->at), LK_SPAN("-]")) && take(p, "-"))
            LK_TRY(parse_character(p, start, &high));
        high = (uint32_t)lk_min(high, LK_MAX_CODE);
        if (low <= high)
            LK_TRY(lk_ranges_add(&p->set, low, high));
    }
    return add_set(p, negated, term);
}

/* ---- Rules ---- */

/* Reads a name, and finds its rule, which has no body until it is defined. */
static lk_status parse_name(parser *p, uint32_t *rule)
{
    const size_t start = p->at;
    lk_map_entry *edge = NULL;
    for (; is_name_character(peek(p)); p->at++)
        LK_TRY(lk_map_add(&p->names, edge ? edge->index : 0, (uint32_t)peek(p), &edge));
    if (peek(p) == '_')
        return malformed(p, "a name has only letters, digits and hyphens; write - for _");
    if (peek(p) == '|' && !edge)
        return malformed(p, "a line cannot start with |; put it at the end of the line before");
    if (!edge)
        return malformed(p, "expected the name of a rule");
    if (edge->id < 0) {
        const lk_gbnf_term term = {LK_GBNF_RULE, .first = (uint32_t)start,
                                   .count = (uint32_t)(p->at - start)};
        LK_TRY(add_term(p, term, rule));
        edge->id = (int32_t)*rule;
    }
    *rule = (uint32_t)edge->id;
    return LK_OK;
}

static lk_status parse_reference(parser *p, uint32_t *term)
{
    uint32_t rule;
    LK_TRY(parse_name(p, &rule));
    const uint32_t next = p->grammar->terms[rule].use;
    LK_TRY(add_term(p, (lk_gbnf_term){LK_GBNF_REFERENCE, .rule = rule, .use = next}, term));
    p->grammar->terms[rule].use = *term;
    return LK_OK;
}

/* Leaves *count alone if no number comes. */
static lk_status parse_count(parser *p, uint32_t *count)
{
    skip_in_rule(p);
    for (uint32_t value = 0; is_one_of(peek(p), "0123456789"); p->at++) {
        *count = value = value * 10 + (uint32_t)(peek(p) - '0');
        if (value > MAX_COUNT)
            return fail_here(p, LK_ERR_LIMIT, "a count above 100000000");
    }
    skip_in_rule(p);
    return LK_OK;
}

/* What follows the { of a repeat. */
static lk_status parse_counts(parser *p, lk_gbnf_term *repeat)
{
    repeat->min = LK_UNBOUNDED;
    LK_TRY(parse_count(p, &repeat->min));
    if (repeat->min == LK_UNBOUNDED)
        return malformed(p, "expected a count, as in {3}, {3,} or {0,5}");
    if (take(p, ","))
        LK_TRY(parse_count(p, &repeat->max));
    else
        repeat->max = repeat->min;
    if (repeat->max < repeat->min)
        return malformed(p, "the second count is less than the first");
    return take(p, "}") ? LK_OK : malformed(p, "expected }");
}

/* Wraps *term in each repeat that follows. */
static lk_status parse_repeats(parser *p, uint32_t *term)
{
    skip_in_rule(p);
    for (unsigned stacked = 0; is_one_of(peek(p), "*+?{"); skip_in_rule(p)) {
        if (++stacked > MAX_STACKED)
            return fail_here(p, LK_ERR_LIMIT, "more than 4 repeats of one item");
        const char sign = p->text.data[p->at++];
        const uint32_t item = *term;
        lk_gbnf_term repeat = {LK_GBNF_REPEAT, .min = sign == '+',
                               .max = sign == '?' ? 1 : LK_UNBOUNDED};
        if (sign == '{')
            LK_TRY(parse_counts(p, &repeat));
        LK_TRY(add_term(p, repeat, term));
        add_child(p, *term, item);
    }
    return LK_OK;
}

/* NOLINTBEGIN(misc-no-recursion): LK_GBNF_MAX_DEPTH bounds it. */
static lk_status parse_choice(parser *p, uint32_t *choice);

static lk_status parse_group(parser *p, uint32_t *term)
{
    const size_t start = p->at++;
    if (++p->depth > LK_GBNF_MAX_DEPTH)
        return fail_here(p, LK_ERR_LIMIT, "parentheses nest more than 256 deep");
    LK_TRY(parse_choice(p, term));
    p->depth--;
    if (take(p, ")"))
        return LK_OK;
    p->at = start;
    return malformed(p, "this ( is not closed");
}

/* *term is 0 if no item comes next. */
static lk_status parse_item(parser *p, uint32_t *term)
{
    *term = 0;
    if (is_one_of(peek(p), "<!"))
        return fail_here(p, LK_ERR_UNSUPPORTED,
                         "token references, such as <think> or !<[7]>, are not supported; match "
                         "the token's text, or put the guard after a marker");
    if (is_one_of(peek(p), "*+?{"))
        return malformed(p, "a repeat of nothing");
    if (take(p, "."))
        return add_set(p, 1, term);
    switch (peek(p)) {
    case '"':
        return parse_text(p, term);
    case '[':
        return parse_class(p, term);
    case '(':
        return parse_group(p, term);
    default:
        return is_name_character(peek(p)) ? parse_reference(p, term) : LK_OK;
    }
}

static lk_status parse_sequence(parser *p, uint32_t *sequence)
{
    LK_TRY(add_term(p, (lk_gbnf_term){.kind = LK_GBNF_SEQUENCE}, sequence));
    for (uint32_t item;;) {
        LK_TRY(parse_item(p, &item));
        if (!item)
            return LK_OK;
        LK_TRY(parse_repeats(p, &item));
        add_child(p, *sequence, item);
    }
}

static lk_status parse_choice(parser *p, uint32_t *choice)
{
    LK_TRY(add_term(p, (lk_gbnf_term){.kind = LK_GBNF_CHOICE}, choice));
    do {
        uint32_t sequence;
        skip(p, 1);
        LK_TRY(parse_sequence(p, &sequence));
        add_child(p, *choice, sequence);
    } while (take(p, "|"));
    return LK_OK;
}
/* NOLINTEND(misc-no-recursion) */

static lk_status parse_rule(parser *p)
{
    uint32_t rule, body;
    LK_TRY(parse_name(p, &rule));
    skip(p, 0);
    if (!take(p, "::="))
        return malformed(p, "expected ::=");
    LK_TRY(parse_choice(p, &body));
    if (take(p, "::="))
        return malformed(p, "the rule before this one has not ended; write \"\" for an empty "
                            "last alternative");
    if (peek(p) >= 0 && !is_one_of(peek(p), "\r\n"))
        return malformed(p, "expected a string in double quotes, a class, a name or a group");

    /* As in llama.cpp, a later definition replaces an earlier one. */
    lk_gbnf_term *terms = p->grammar->terms;
    terms[terms[rule].child].parent = 0;
    terms[rule].child = 0;
    add_child(p, rule, body);
    if (lk_span_equals(lk_gbnf_name(p->grammar, rule), LK_SPAN("root")))
        p->grammar->root = rule;
    return LK_OK;
}

static lk_status check_defined(parser *p)
{
    const lk_gbnf *g = p->grammar;
    for (uint32_t i = 1; i < g->count; i++) {
        if (g->terms[i].kind != LK_GBNF_RULE || g->terms[i].child)
            continue;
        char what[LK_MESSAGE_SIZE];
        snprintf(what, sizeof what, "the rule '%.*s' is not defined", LK_QUOTE(lk_gbnf_name(g, i)));
        p->at = g->terms[i].first;
        return malformed(p, what);
    }
    return g->root ? LK_OK : lk_fail(LK_ERR_FORMAT, "the grammar has no rule named 'root'");
}

static lk_status parse_rules(parser *p)
{
    if (p->text.size > LK_GBNF_MAX_SIZE)
        return lk_fail(LK_ERR_LIMIT, "the grammar has more than %zu MiB", LK_GBNF_MAX_SIZE >> 20);
    if ((p->at = lk_utf8_valid_size(p->text)) < p->text.size)
        return malformed(p, "this is not UTF-8");
    p->at = 0;
    LK_TRY(add_term(p, (lk_gbnf_term){0}, &(uint32_t){0}));
    for (skip(p, 1); peek(p) >= 0; skip(p, 1))
        LK_TRY(parse_rule(p));
    return check_defined(p);
}

lk_status lk_gbnf_parse(lk_span source, lk_gbnf *grammar)
{
    const lk_span byte_order_mark = LK_SPAN("\xef\xbb\xbf");
    if (lk_span_starts(source, byte_order_mark))
        source = lk_span_from(source, byte_order_mark.size);
    *grammar = (lk_gbnf){.source = source};
    parser p = {.text = source, .grammar = grammar};
    const lk_status status = parse_rules(&p);
    free(p.names.buckets);
    free(p.set.ranges);
    return status;
}

void lk_gbnf_free(lk_gbnf *grammar)
{
    free(grammar->terms);
    free(grammar->texts.data);
    free(grammar->sets.ranges);
}
