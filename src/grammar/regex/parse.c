#include "grammar/regex/regex.h"

#include "base/utf8.h"

#define MAX_RANGES 1000000 /* handled in all, which bounds the time */
#define NO_CODE UINT32_MAX /* an escape stood for a class */

enum { IGNORE_CASE = 1, DOT_ALL = 2 };

typedef struct parser {
    lk_span text;
    size_t at;
    int schema;
    int opposed; /* what is being read must not match, so a schema's regex must err on the wide side
                  */
    unsigned modes, depth;
    size_t ranges_handled;
    lk_regex *regex;
    lk_unicode *unicode;
    /* The set being read. Only what is `written` out follows IGNORE_CASE. */
    lk_range_list written, named, scratch;
    int negated;
} parser;

static lk_status malformed(const parser *p, const char *what)
{
    return lk_fail(LK_ERR_FORMAT, "the regex has %s, at byte %zu", what, p->at);
}

static lk_status unsupported(const parser *p, const char *what)
{
    return lk_fail(LK_ERR_UNSUPPORTED, "the regex uses %s, which is not supported, at byte %zu",
                   what, p->at);
}

static int peek(const parser *p)
{
    return p->at < p->text.size ? (uint8_t)p->text.data[p->at] : -1;
}

static int sees(const parser *p, const char *word)
{
    return lk_span_starts(lk_span_from(p->text, p->at), lk_span_of(word));
}

static int take(parser *p, const char *word)
{
    const int found = sees(p, word);
    p->at += found ? strlen(word) : 0;
    return found;
}

static int is_letter(int c)
{
    return (c | 32) >= 'a' && (c | 32) <= 'z';
}

static int is_digit(int c)
{
    return c >= '0' && c <= '9';
}

/* Reads up to `most` digits, and returns how many there were. The value saturates. */
static size_t take_number(parser *p, unsigned base, size_t most, uint32_t *value)
{
    size_t count = 0;
    for (*value = 0; count < most; count++, p->at++) {
        const int c = peek(p);
        const int digit = is_digit(c) ? c - '0' : is_letter(c) ? (c | 32) - 'a' + 10 : 99;
        if ((unsigned)digit >= base)
            break;
        *value = (uint32_t)lk_min((size_t)*value * base + (unsigned)digit, 100000000);
    }
    return count;
}

static lk_status add_term(parser *p, lk_term term, uint32_t *index)
{
    lk_regex *r = p->regex;
    LK_TRY(lk_reserve(&r->terms, &r->capacity, r->count + 1, sizeof *r->terms));
    r->terms[r->count] = term;
    *index = (uint32_t)r->count++;
    return LK_OK;
}

static void adopt(const parser *p, uint32_t parent, uint32_t child)
{
    p->regex->terms[child].sibling = p->regex->terms[parent].child;
    p->regex->terms[parent].child = child;
}

/* ---- Sets. ---- */

static lk_status count_ranges(parser *p, size_t count)
{
    if ((p->ranges_handled += count) > MAX_RANGES)
        return lk_fail(LK_ERR_LIMIT, "the regex is too large: its classes have over %d ranges",
                       MAX_RANGES);
    return LK_OK;
}

/* Whether the class that is being read takes characters out of a schema's set. It must then hold
 * all that any validator puts in it. */
static int must_be_wide(const parser *p, int inverted)
{
    return p->schema && (inverted != p->negated) != p->opposed;
}

static lk_status end_set(parser *p, uint32_t *index)
{
    lk_range_list *set = &p->written, *sets = &p->regex->sets;
    if (p->modes & IGNORE_CASE)
        LK_TRY(lk_unicode_add_cases(p->unicode, must_be_wide(p, 0), set));
    LK_TRY(lk_ranges_append(set, lk_ranges_tidy(&p->named)));
    LK_TRY(count_ranges(p, set->count));
    if (p->negated)
        LK_TRY(lk_ranges_invert(set));
    const size_t first = sets->count;
    LK_TRY(lk_ranges_append(sets, lk_ranges_tidy(set)));
    const lk_term term = {LK_TERM_SET, .first = (uint32_t)first, .count = (uint32_t)set->count};
    set->count = p->named.count = 0;
    p->negated = 0;
    return add_term(p, term, index);
}

static lk_status add_scratch(parser *p, int inverted)
{
    if (inverted)
        LK_TRY(lk_ranges_invert(&p->scratch));
    LK_TRY(count_ranges(p, p->scratch.count));
    LK_TRY(lk_ranges_append(&p->named, lk_ranges_tidy(&p->scratch)));
    p->scratch.count = 0;
    return LK_OK;
}

/* \d, \s or \w. `categories` and `more` are what some validators add to the ASCII meaning. Their
 * Unicode may be newer than ours, so an unassigned code point (Cn) may be a letter. */
static lk_status add_shorthand(parser *p, int letter)
{
    static const lk_code_range digits[] = {{'0', '9'}}, spaces[] = {{'\t', '\r'}, {' ', ' '}},
                               words[] = {{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}};
    /* Those of Unicode 16. All of Cn would make \D several times as large. */
    static const lk_code_range more_digits[] = {
        {0x10d40, 0x10d49}, {0x116d0, 0x116e3}, {0x11bf0, 0x11bf9}, {0x16130, 0x16139},
        {0x16d70, 0x16d79}, {0x1ccf0, 0x1ccf9}, {0x1e5f1, 0x1e5fa}};
    static const lk_code_range more_spaces[] = {{0x1c, 0x1f}, {0x85, 0x85}, {0xfeff, 0xfeff}};
    /* The joiners, and letters in circles and squares. */
    static const lk_code_range more_words[] = {{0x200c, 0x200d},
                                               {0x24b6, 0x24e9},
                                               {0x1f130, 0x1f149},
                                               {0x1f150, 0x1f169},
                                               {0x1f170, 0x1f189}};
    static const struct {
        lk_charset ascii, more;
        const char *categories[6];
    } classes[] = {
        {{digits, LK_COUNT(digits)}, {more_digits, LK_COUNT(more_digits)}, {"Nd"}},
        {{spaces, LK_COUNT(spaces)}, {more_spaces, LK_COUNT(more_spaces)}, {"Z"}},
        {{words, LK_COUNT(words)}, {more_words, LK_COUNT(more_words)}, {"L", "M", "N", "Pc", "Cn"}},
    };
    const size_t i = (letter | 32) == 'd' ? 0 : (letter | 32) == 's' ? 1 : 2;
    const int inverted = letter < 'a';
    LK_TRY(lk_ranges_append(&p->scratch, classes[i].ascii));
    if (must_be_wide(p, inverted)) {
        LK_TRY(lk_ranges_append(&p->scratch, classes[i].more));
        for (size_t k = 0; classes[i].categories[k]; k++)
            LK_TRY(lk_unicode_add_category(p->unicode, lk_span_of(classes[i].categories[k]),
                                           &p->scratch));
        LK_TRY(count_ranges(p, p->scratch.count));
    }
    return add_scratch(p, inverted);
}

static lk_status add_property(parser *p, int inverted)
{
    const int braced = take(p, "{");
    const lk_span rest = lk_span_from(p->text, p->at);
    const size_t size = braced ? lk_span_find(rest, LK_SPAN("}")) : 1;
    if (braced ? size == rest.size : !is_letter(peek(p)))
        return malformed(p, "a \\p without a {category}");
    p->at += size + (size_t)braced;
    LK_TRY(lk_unicode_add_category(p->unicode, lk_span_cut(rest, 0, size), &p->scratch));
    if (must_be_wide(p, inverted) && !strchr("CZ", rest.data[0])) { /* which gain no letters */
        if (p->modes & IGNORE_CASE)
            LK_TRY(lk_unicode_add_cases(p->unicode, 1, &p->scratch));
        LK_TRY(lk_unicode_add_category(p->unicode, LK_SPAN("Cn"), &p->scratch));
    }
    LK_TRY(count_ranges(p, 250)); /* for the search, however little it found */
    return add_scratch(p, inverted);
}

static lk_status parse_hex(parser *p, size_t digits, uint32_t *code)
{
    const int braced = take(p, "{");
    const size_t count = take_number(p, 16, braced ? SIZE_MAX : digits, code);
    if (braced ? !count || !take(p, "}") : count != digits)
        return malformed(p, "an escape with too few hexadecimal digits");
    const size_t end = p->at;
    uint32_t low;
    if (*code >> 10 == 0xd800 >> 10 && take(p, "\\u") && take_number(p, 16, 4, &low) == 4 &&
        low >> 10 == 0xdc00 >> 10)
        *code = 0x10000 + ((*code & 0x3ff) << 10 | (low & 0x3ff));
    else
        p->at = end;
    return *code > LK_MAX_CODE ? malformed(p, "a code point past U+10FFFF") : LK_OK;
}

/* After a backslash. A class is added to the set at once. */
static lk_status parse_escape(parser *p, int in_class, uint32_t *code)
{
    static const char letters[] = "aefnrtv", controls[] = "\a\033\f\n\r\t\v";
    const int c = peek(p);
    if (c < 0)
        return malformed(p, "a backslash at its end");
    *code = (uint32_t)lk_utf8_next(p->text, &p->at);
    if (!is_letter(c) && !is_digit(c))
        return LK_OK;
    if (c == 'x' || c == 'u' || c == 'U')
        return parse_hex(p, c == 'x' ? 2 : c == 'u' ? 4 : 8, code);
    const char *letter = strchr(letters, c);
    if (letter || (c == 'b' && in_class) || (c == '0' && !is_digit(peek(p)))) {
        *code = letter ? (uint8_t)controls[letter - letters] : c == 'b' ? '\b' : 0;
        return LK_OK;
    }
    *code = NO_CODE;
    if (strchr("dDsSwW", c))
        return add_shorthand(p, c);
    if (c == 'p' || c == 'P')
        return add_property(p, c == 'P');
    p->at -= 2;
    if (c == '0' || (in_class && is_digit(c)))
        return unsupported(p, "an octal escape");
    if (is_digit(c) || c == 'k' || c == 'g')
        return unsupported(p, "a backreference");
    char name[] = "the escape \\?";
    name[sizeof name - 2] = (char)c;
    return unsupported(p, name);
}

static lk_status parse_character(parser *p, int in_class, uint32_t *code)
{
    if (take(p, "\\"))
        return parse_escape(p, in_class, code);
    if (peek(p) < 0)
        return malformed(p, "a [ without its ]");
    if (sees(p, "[:"))
        for (size_t i = p->at + 2; i < p->text.size && p->text.data[i - 1] != ']'; i++)
            if (p->text.data[i] == ']' && p->text.data[i - 1] == ':' && i > p->at + 3)
                return unsupported(p, "a POSIX class");
    *code = (uint32_t)lk_utf8_next(p->text, &p->at);
    return LK_OK;
}

static lk_status parse_class(parser *p)
{
    p->negated = take(p, "^");
    /* JavaScript's class of any character. To other engines it would lack its end. */
    if (p->schema && p->negated && sees(p, "]") &&
        !lk_span_has(lk_span_from(p->text, p->at + 1), LK_SPAN("]"))) {
        p->at++;
        return LK_OK;
    }
    if (p->schema && sees(p, "]"))
        return unsupported(p, "a class that starts with ]");
    do {
        uint32_t low, high;
        LK_TRY(parse_character(p, 1, &low));
        high = low;
        if (!sees(p, "-]") && take(p, "-")) {
            if (low != NO_CODE)
                LK_TRY(parse_character(p, 1, &high));
            if (high == NO_CODE) { /* as in [\w-.], where the hyphen is itself */
                LK_TRY(lk_ranges_add(&p->written, '-', '-'));
                high = low;
            }
        }
        if (high < low)
            return malformed(p, "a range that runs backwards");
        if (low != NO_CODE)
            LK_TRY(lk_ranges_add(&p->written, low, high));
    } while (!take(p, "]"));
    return LK_OK;
}

static lk_status parse_set(parser *p, uint32_t *index)
{
    static const lk_code_range line_ends[] = {{'\n', '\n'}, {'\r', '\r'}, {0x2028, 0x2029}};
    if (take(p, "[")) {
        LK_TRY(parse_class(p));
    } else if (take(p, ".")) {
        const size_t count = p->modes & DOT_ALL         ? 0
                             : p->schema && !p->opposed ? LK_COUNT(line_ends)
                                                        : 1;
        LK_TRY(lk_ranges_append(&p->named, (lk_charset){line_ends, count}));
        p->negated = 1;
    } else {
        uint32_t code;
        LK_TRY(parse_character(p, 0, &code));
        if (code != NO_CODE)
            LK_TRY(lk_ranges_add(&p->written, code, code));
    }
    return end_set(p, index);
}

/* ---- Structure. ---- */

/* A brace that starts no count is an ordinary character. */
static int take_quantifier(parser *p, uint32_t *min, uint32_t *max)
{
    const size_t start = p->at;
    *min = peek(p) == '+';
    *max = peek(p) == '?' ? 1 : LK_UNBOUNDED;
    if (take(p, "*") || take(p, "+") || take(p, "?"))
        return 1;
    if (take(p, "{")) {
        size_t digits = take_number(p, 10, SIZE_MAX, min);
        *max = *min;
        if (take(p, ",")) {
            *max = LK_UNBOUNDED;
            if (is_digit(peek(p)))
                digits += take_number(p, 10, SIZE_MAX, max);
        }
        if (digits && take(p, "}"))
            return 1;
    }
    p->at = start;
    return 0;
}

static lk_status parse_modes(parser *p)
{
    for (int on = 1; peek(p) != ')' && peek(p) != ':'; p->at++) {
        const int c = peek(p);
        const unsigned mode = c == 'i' ? IGNORE_CASE : c == 's' ? DOT_ALL : 0;
        char name[] = "the flag (?_)";
        name[sizeof name - 3] = (char)c;
        if (!mode && !(c == '-' && on))
            return is_letter(c) ? unsupported(p, name) : malformed(p, "an unknown kind of group");
        p->modes = on ? p->modes | mode : p->modes & ~mode;
        on &= c != '-';
    }
    return LK_OK;
}

/* After "(". Clears *opens if it only sets flags, as (?i) does. */
static lk_status parse_group_start(parser *p, int *opens)
{
    static const char *const refused[][2] = {
        {"?>", "an atomic group"}, {"?(", "a conditional"}, {"?P=", "a backreference"},
        {"?|", "a branch reset"},  {"?#", "a comment"},     {"?R", "recursion"},
        {"?&", "recursion"},       {"?P>", "recursion"},    {"*", "a control verb"},
    };
    for (size_t i = 0; i < LK_COUNT(refused); i++)
        if (sees(p, refused[i][0]))
            return unsupported(p, refused[i][1]);
    *opens = 1;
    if (take(p, "?<") || take(p, "?P<")) {
        const size_t start = p->at;
        while (is_letter(peek(p)) || is_digit(peek(p)) || peek(p) == '_' || peek(p) > 0x7f)
            p->at++;
        return p->at > start && take(p, ">") ? LK_OK : malformed(p, "a bad group name");
    }
    if (!take(p, "?"))
        return LK_OK;
    if (is_digit(peek(p)))
        return unsupported(p, "recursion");
    LK_TRY(parse_modes(p));
    *opens = p->text.data[p->at++] == ':';
    return LK_OK;
}

/* NOLINTBEGIN(misc-no-recursion): LK_REGEX_MAX_DEPTH bounds it. */
static lk_status parse_choice(parser *p, uint32_t *index);

/* After what opens a group, whose flags end with it. */
static lk_status parse_group(parser *p, unsigned outer_modes, uint32_t *index)
{
    if (++p->depth > LK_REGEX_MAX_DEPTH)
        return lk_fail(LK_ERR_LIMIT, "the regex nests groups more than %d deep",
                       LK_REGEX_MAX_DEPTH);
    LK_TRY(parse_choice(p, index));
    p->depth--;
    p->modes = outer_modes;
    return take(p, ")") ? LK_OK : malformed(p, "a ( without its )");
}

static lk_status parse_lookaround(parser *p, lk_term_kind kind, uint32_t *index)
{
    const int is_negative = kind == LK_TERM_NOT_AHEAD || kind == LK_TERM_NOT_BEHIND;
    lk_term term = {.kind = kind};
    p->opposed ^= is_negative;
    LK_TRY(parse_group(p, p->modes, &term.child));
    p->opposed ^= is_negative;
    if (kind == LK_TERM_AHEAD || kind == LK_TERM_NOT_AHEAD)
        return add_term(p, term, index);
    const lk_term *terms = p->regex->terms, *only = &terms[term.child];
    while ((only->kind == LK_TERM_CHOICE || only->kind == LK_TERM_SEQUENCE) && only->child &&
           !terms[only->child].sibling)
        only = &terms[only->child];
    if (only->kind != LK_TERM_SET)
        return unsupported(p, "a lookbehind for anything but one character");
    return add_term(p, (lk_term){kind, .first = only->first, .count = only->count}, index);
}

/* Reads what an escape or an anchor stands for. */
static lk_status parse_instead(parser *p, const char *meaning, uint32_t *index)
{
    const parser outer = *p;
    p->text = lk_span_of(meaning);
    p->at = p->modes = 0;
    const lk_status status = parse_choice(p, index);
    p->text = outer.text;
    p->at = outer.at;
    p->modes = outer.modes;
    return status;
}

/* Leaves *index 0 for a change of flags. */
static lk_status parse_atom(parser *p, uint32_t *index)
{
    static const char *const lookarounds[] = {"(?=", "(?!", "(?<=", "(?<!"};
    uint32_t min, max;
    if (take_quantifier(p, &min, &max))
        return malformed(p, "a quantifier with nothing to repeat");
    if (take(p, "^") || take(p, "\\A"))
        return add_term(p, (lk_term){.kind = LK_TERM_BEGIN}, index);
    if (p->schema && p->opposed && (take(p, "$") || take(p, "\\Z")))
        return parse_instead(p, "(?=\\n?\\z)", index); /* as in Python and PCRE */
    if (take(p, "$") || take(p, "\\z") || take(p, "\\Z"))
        return add_term(p, (lk_term){.kind = LK_TERM_END}, index);
    if (take(p, "\\b"))
        return parse_instead(p, "(?<=\\w)(?!\\w)|(?<!\\w)(?=\\w)", index);
    if (take(p, "\\B")) /* Python's never matches in an empty text */
        return parse_instead(p,
                             p->schema && !p->opposed ? "(?<=\\w)(?=\\w)|(?<!\\w)(?!\\w|^\\z)"
                                                      : "(?<=\\w)(?=\\w)|(?<!\\w)(?!\\w)",
                             index);
    if (peek(p) != '(')
        return parse_set(p, index);
    for (size_t i = 0; i < LK_COUNT(lookarounds); i++)
        if (take(p, lookarounds[i]))
            return parse_lookaround(p, (lk_term_kind)(LK_TERM_AHEAD + i), index);
    const unsigned modes = p->modes;
    int opens = 0;
    p->at++;
    LK_TRY(parse_group_start(p, &opens));
    return opens ? parse_group(p, modes, index) : LK_OK;
}

static lk_status parse_sequence(parser *p, uint32_t *index)
{
    LK_TRY(add_term(p, (lk_term){.kind = LK_TERM_SEQUENCE}, index));
    while (peek(p) >= 0 && peek(p) != '|' && peek(p) != ')') {
        lk_term repeat = {.kind = LK_TERM_REPEAT};
        LK_TRY(parse_atom(p, &repeat.child));
        uint32_t item = repeat.child;
        if (!item)
            continue;
        if (sees(p, p->schema ? "{," : "{,}")) /* a repeat to some engines, and text to others */
            return unsupported(p, "a count without its minimum");
        if (take_quantifier(p, &repeat.min, &repeat.max)) {
            if (repeat.min > repeat.max)
                return malformed(p, "a count whose minimum is above its maximum");
            if (sees(p, "+"))
                return unsupported(p, "a possessive quantifier");
            take(p, "?"); /* laziness changes no whole match */
            LK_TRY(add_term(p, repeat, &item));
        }
        adopt(p, *index, item);
    }
    return LK_OK;
}

static lk_status parse_choice(parser *p, uint32_t *index)
{
    LK_TRY(add_term(p, (lk_term){.kind = LK_TERM_CHOICE}, index));
    do {
        uint32_t branch;
        LK_TRY(parse_sequence(p, &branch));
        adopt(p, *index, branch);
    } while (take(p, "|"));
    return LK_OK;
}

/* Whether each branch starts with ^, or else ends with $, as `anchor` says. */
static int is_anchored(const lk_term *terms, uint32_t index, lk_term_kind anchor)
{
    const lk_term *term = &terms[index];
    if (term->kind != LK_TERM_CHOICE && term->kind != LK_TERM_SEQUENCE)
        return term->kind == anchor;
    for (uint32_t i = term->child; i; i = terms[i].sibling) {
        const int is_outermost = anchor == LK_TERM_BEGIN ? !terms[i].sibling : i == term->child;
        if ((term->kind == LK_TERM_CHOICE || is_outermost) && !is_anchored(terms, i, anchor))
            return 0;
    }
    return term->child != 0;
}
/* NOLINTEND(misc-no-recursion) */

static lk_status add_child(parser *p, uint32_t parent, lk_term term)
{
    uint32_t index;
    LK_TRY(add_term(p, term, &index));
    adopt(p, parent, index);
    return LK_OK;
}

static lk_status parse(parser *p)
{
    lk_regex *regex = p->regex;
    uint32_t body, whole;
    LK_TRY(add_term(p, (lk_term){0}, &body)); /* number 0 */
    LK_TRY(parse_choice(p, &body));
    if (peek(p) >= 0)
        return malformed(p, "a ) without its (");
    LK_TRY(add_term(p, (lk_term){.kind = LK_TERM_SEQUENCE}, &whole));
    if (p->schema && !is_anchored(regex->terms, body, LK_TERM_BEGIN)) {
        lk_term any_text = {.kind = LK_TERM_REPEAT, .max = LK_UNBOUNDED};
        p->negated = 1;
        LK_TRY(end_set(p, &any_text.child));
        LK_TRY(add_child(p, whole, any_text));
    }
    adopt(p, whole, body);
    if (!is_anchored(regex->terms, body, LK_TERM_END))
        LK_TRY(add_child(p, whole, (lk_term){.kind = p->schema ? LK_TERM_REST : LK_TERM_END}));
    regex->root = whole;
    if (!p->opposed)
        return LK_OK;
    LK_TRY(add_term(p, (lk_term){.kind = LK_TERM_SEQUENCE}, &regex->root));
    LK_TRY(add_child(p, regex->root, (lk_term){LK_TERM_NOT_AHEAD, .child = whole}));
    return add_child(p, regex->root, (lk_term){.kind = LK_TERM_REST});
}

lk_status lk_regex_parse(lk_text pattern, uint32_t flags, lk_unicode *unicode, lk_regex *regex)
{
    *regex = (lk_regex){0};
    if (pattern.size)
        LK_TRY(LK_NEED(pattern.data));
    if (pattern.size > LK_REGEX_MAX_SIZE)
        return lk_fail(LK_ERR_LIMIT, "the regex has %zu bytes; the most is %d", pattern.size,
                       LK_REGEX_MAX_SIZE);
    parser p = {.text = {pattern.size ? pattern.data : "", pattern.size},
                .schema = (flags & LK_REGEX_SCHEMA) != 0,
                .opposed = (flags & LK_REGEX_NEGATED) != 0,
                .unicode = unicode,
                .regex = regex};
    if ((p.at = lk_utf8_valid_size(p.text)) < pattern.size)
        return malformed(&p, "invalid UTF-8");
    p.at = 0;
    const lk_status status = parse(&p);
    free(p.written.ranges);
    free(p.named.ranges);
    free(p.scratch.ranges);
    return status;
}

void lk_regex_free(lk_regex *regex)
{
    free(regex->terms);
    free(regex->sets.ranges);
    *regex = (lk_regex){0};
}
