#include "grammar/json_schema/spelling.h"

#include "base/utf8.h"

#define HEX "09afAF"

static const char hex_digits[] = "0123456789abcdef";
static const lk_code_range all_codes = {0, LK_MAX_CODE};

/* The letter after the backslash, or 0 if there is no escape. */
static char escape_of(uint32_t code)
{
    static const char controls[] = "uuuuuuuubtnufruuuuuuuuuuuuuuuuuu";
    if (code < ' ')
        return controls[code];
    return (char)(code == '"' || code == '\\' ? code : 0);
}

lk_status lk_json_quote(lk_bytes *quoted, lk_span text)
{
    LK_TRY(lk_bytes_add(quoted, LK_SPAN("\"")));
    for (size_t i = 0; i < text.size; i++) {
        const uint8_t byte = (uint8_t)text.data[i];
        const char letter = escape_of(byte);
        const char escape[] = {
            '\\', letter, '0', '0', hex_digits[byte >> 4], hex_digits[byte & 15]};
        LK_TRY(lk_bytes_add(quoted, letter ? (lk_span){escape, letter == 'u' ? 6 : 2}
                                           : lk_span_cut(text, i, i + 1)));
    }
    return lk_bytes_add(quoted, LK_SPAN("\""));
}

lk_node lk_nfa_ranges(lk_nfa *nfa, const char *pairs, lk_node next)
{
    lk_node entry = LK_NFA_DEAD;
    for (; *pairs; pairs += 2)
        entry = lk_nfa_either(nfa, entry,
                              lk_nfa_range(nfa, (uint8_t)pairs[0], (uint8_t)pairs[1], next));
    return entry;
}

static lk_node unescaped(lk_nfa *nfa, lk_charset set, lk_node next)
{
    lk_node entry = lk_nfa_utf8(nfa, set, ' ', '"' - 1, next);
    entry = lk_nfa_either(nfa, entry, lk_nfa_utf8(nfa, set, '"' + 1, '\\' - 1, next));
    return lk_nfa_either(nfa, entry, lk_nfa_utf8(nfa, set, '\\' + 1, LK_MAX_CODE, next));
}

/* The last two digits of the escapes \u00XX whose first is `high`. */
static lk_node control_digits(lk_nfa *nfa, lk_charset set, uint32_t high, lk_node next)
{
    char pairs[2 * 16 + 1] = "", *end = pairs;
    for (uint32_t low = 0; low < 16; low++) {
        const uint32_t code = 16 * high + low;
        if (escape_of(code) != 'u' || !lk_charset_has(set, code))
            continue;
        if (end == pairs || end[-1] + 1 != hex_digits[low]) {
            *end = hex_digits[low];
            end += 2;
        }
        end[-1] = hex_digits[low];
    }
    return lk_nfa_text(nfa, hex_digits + high, 1, lk_nfa_ranges(nfa, pairs, next));
}

lk_node lk_nfa_plain_character(lk_nfa *nfa, lk_charset set, lk_node next)
{
    lk_node escapes = control_digits(nfa, set, 0, next);
    escapes = lk_nfa_either(nfa, escapes, control_digits(nfa, set, 1, next));
    escapes = lk_nfa_text(nfa, "u00", 3, escapes);
    for (const char *c = "\"\\\b\f\n\r\t"; *c; c++) {
        const char letter = escape_of((uint8_t)*c);
        if (lk_charset_has(set, (uint8_t)*c))
            escapes = lk_nfa_either(nfa, escapes, lk_nfa_text(nfa, &letter, 1, next));
    }
    escapes = lk_nfa_text(nfa, "\\", 1, escapes);
    return lk_nfa_either(nfa, unescaped(nfa, set, next), escapes);
}

static lk_node two_digits(lk_nfa *nfa, lk_node next)
{
    return lk_nfa_ranges(nfa, HEX, lk_nfa_ranges(nfa, HEX, next));
}

/* What follows \u. Surrogates come only in pairs. */
static lk_node code_unit(lk_nfa *nfa, lk_node next)
{
    const lk_node last = two_digits(nfa, next);
    const lk_node trail = lk_nfa_ranges(nfa, "ddDD", lk_nfa_ranges(nfa, "cfCF", last));
    const lk_node lead =
        lk_nfa_ranges(nfa, "89abAB", two_digits(nfa, lk_nfa_text(nfa, "\\u", 2, trail)));
    const lk_node after_d = lk_nfa_either(nfa, lead, lk_nfa_ranges(nfa, "07", last));
    const lk_node other = lk_nfa_ranges(nfa, "09acefACEF", lk_nfa_ranges(nfa, HEX, last));
    return lk_nfa_either(nfa, other, lk_nfa_ranges(nfa, "ddDD", after_d));
}

lk_node lk_nfa_any_escaped(lk_nfa *nfa, void *unused, lk_node next)
{
    (void)unused;
    lk_node escapes = lk_nfa_text(nfa, "u", 1, code_unit(nfa, next));
    escapes = lk_nfa_either(nfa, escapes, lk_nfa_ranges(nfa, "\"\"//\\\\bbffnnrrtt", next));
    escapes = lk_nfa_text(nfa, "\\", 1, escapes);
    return lk_nfa_either(nfa, unescaped(nfa, (lk_charset){&all_codes, 1}, next), escapes);
}

/* The complement of a trie of characters. Most of a character's nodes are for escapes and for
 * UTF-8, so the trie's nodes share those unless they have such a child. */
typedef struct complement {
    lk_nfa *nfa;
    lk_node end;  /* the closing quote */
    lk_node free; /* the text has left the trie */
    lk_node rare; /* a character that is not simple, and then `free` */
    lk_range_list others;
} complement;

/* A node of the trie: the excluded texts that share their first `size` bytes. */
typedef struct branch {
    const lk_span *first, *end;
    size_t size;
    lk_node hole;
} branch;

static const lk_code_range simple[] = {{' ', '!'}, {'#', '['}, {']', '~'}};
static const lk_code_range rare[] = {{0, 0x1f}, {'"', '"'}, {'\\', '\\'}, {0x7f, LK_MAX_CODE}};

static int compare_texts(const void *first, const void *second)
{
    const lk_span *a = first, *b = second;
    const int order = memcmp(a->data, b->data, lk_min(a->size, b->size));
    return order ? order : (a->size > b->size) - (a->size < b->size);
}

static lk_node ranges_of(lk_nfa *nfa, lk_charset set, int is_simple, lk_node next)
{
    if (!is_simple)
        return lk_nfa_plain_character(nfa, set, next);
    lk_node entry = LK_NFA_DEAD;
    for (const lk_code_range *r = set.ranges; r < set.ranges + set.count; r++)
        entry =
            lk_nfa_either(nfa, entry, lk_nfa_range(nfa, (uint8_t)r->low, (uint8_t)r->high, next));
    return entry;
}

/* Builds one node, and adds its children to `branches`. */
static lk_status build_branch(complement *c, branch at, branch *branches, size_t *count)
{
    lk_nfa *nfa = c->nfa;
    lk_node entry = c->end;
    for (; at.first < at.end && at.first->size == at.size; at.first++)
        entry = LK_NFA_DEAD;
    int all_simple = 1;
    c->others.count = 0;
    while (at.first < at.end) {
        branch child = {at.first, at.first, at.size, lk_nfa_hole(nfa)};
        const uint32_t code = (uint32_t)lk_utf8_next(*at.first, &child.size);
        const lk_span character = lk_span_cut(*at.first, at.size, child.size);
        while (child.end < at.end && lk_span_starts(lk_span_from(*child.end, at.size), character))
            child.end++;
        const int is_simple = lk_charset_has((lk_charset){simple, LK_COUNT(simple)}, code);
        const lk_charset one = {&(lk_code_range){code, code}, 1};
        entry = lk_nfa_either(nfa, entry, ranges_of(nfa, one, is_simple, child.hole));
        LK_TRY(lk_ranges_add(&c->others, code, code));
        all_simple &= is_simple;
        at.first = child.end;
        branches[(*count)++] = child;
    }
    if (all_simple) {
        entry = lk_nfa_either(nfa, entry, c->rare);
        LK_TRY(lk_ranges_append(&c->others, (lk_charset){rare, LK_COUNT(rare)}));
    }
    LK_TRY(lk_ranges_invert(&c->others));
    const lk_charset others = {c->others.ranges, c->others.count};
    lk_nfa_patch(nfa, at.hole, ranges_of(nfa, others, all_simple, c->free));
    lk_nfa_patch(nfa, at.hole, entry);
    return nfa->status;
}

lk_node lk_nfa_text_except(lk_nfa *nfa, lk_span *excluded, size_t count, lk_node next)
{
    complement c = {nfa, lk_nfa_text(nfa, "\"", 1, next), .free = lk_nfa_hole(nfa)};
    c.rare = lk_nfa_plain_character(nfa, (lk_charset){rare, LK_COUNT(rare)}, c.free);
    lk_nfa_patch(nfa, c.free, ranges_of(nfa, (lk_charset){simple, LK_COUNT(simple)}, 1, c.free));
    lk_nfa_patch(nfa, c.free, lk_nfa_either(nfa, c.rare, c.end));
    const lk_node root = lk_nfa_hole(nfa);
    if (nfa->status != LK_OK)
        return LK_NFA_DEAD;

    /* Those that wait have no text in common, so there are at most `count`. */
    branch *branches = lk_alloc(count + 1, sizeof *branches);
    if (!branches) {
        nfa->status = LK_ERR_MEMORY;
        return LK_NFA_DEAD;
    }
    qsort(excluded, count, sizeof *excluded, compare_texts);
    branches[0] = (branch){excluded, excluded + count, 0, root};
    for (size_t waiting = 1; waiting && nfa->status == LK_OK;) {
        const branch at = branches[--waiting];
        nfa->status = build_branch(&c, at, branches, &waiting);
    }
    free(branches);
    free(c.others.ranges);
    return root;
}
