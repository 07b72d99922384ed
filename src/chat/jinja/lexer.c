#include "chat/jinja/lexer.h"

#include "chat/jinja/text.h"

typedef struct lexer {
    lk_jinja_region *region;
    lk_jinja_tokens *tokens;
    lk_span rest;
    uint32_t line;
    char previous; /* the last byte that was passed */
} lexer;

static void skip(lexer *in, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        in->previous = in->rest.data[i];
        in->line += in->previous == '\n';
    }
    in->rest = lk_span_from(in->rest, size);
}

static bool take(lexer *in, const char *text)
{
    const bool found = lk_span_starts(in->rest, lk_span_of(text));
    if (found)
        skip(in, strlen(text));
    return found;
}

static void skip_spaces(lexer *in)
{
    skip(in, in->rest.size - lk_trim_start_if(in->rest, lk_jinja_is_space).size);
}

static lk_status add(lexer *in, lk_jinja_token token)
{
    lk_jinja_tokens *tokens = in->tokens;
    LK_TRY(lk_reserve(&tokens->data, &tokens->capacity, tokens->count + 1, sizeof token));
    tokens->data[tokens->count++] = token;
    return LK_OK;
}

static lk_status add_text(lexer *in, lk_jinja_token_kind kind, lk_span text)
{
    return add(in, (lk_jinja_token){kind, in->line, lk_jinja_string(text, false)});
}

/* Takes the end of a tag, such as %}, with its sign and the white space that goes with it. */
static bool take_end(lexer *in, const char *end)
{
    const bool is_block = *end != '}';
    const bool has_minus = lk_span_starts(in->rest, LK_SPAN("-"));
    const bool has_sign = has_minus || (is_block && lk_span_starts(in->rest, LK_SPAN("+")));
    if (!lk_span_starts(lk_span_from(in->rest, has_sign), lk_span_of(end)))
        return false;
    skip(in, has_sign + strlen(end));
    if (has_minus)
        skip_spaces(in);
    else if (is_block && !has_sign)
        (void)take(in, "\n");
    return true;
}

/* Adds the `size` bytes of text before a tag, and passes the tag's start and sign. */
static lk_status open_tag(lexer *in, size_t size)
{
    lk_span text = lk_span_cut(in->rest, 0, size);
    const lk_span trimmed = lk_trim_end_if(text, lk_jinja_is_space);
    const bool is_block = in->rest.data[size + 1] != '{', starts_line = in->previous == '\n';
    skip(in, size + 2);
    if (take(in, "-")) {
        text = trimmed;
    } else if (!take(in, "+") && is_block) { /* a tag that starts its line loses its indent */
        size_t line_start = size;
        while (line_start > trimmed.size && text.data[line_start - 1] != '\n')
            line_start--;
        if (line_start ? text.data[line_start - 1] == '\n' : starts_line)
            text.size = line_start;
    }
    return text.size ? add_text(in, TOKEN_TEXT, text) : LK_OK;
}

static lk_status skip_comment(lexer *in)
{
    const uint32_t line = in->line;
    while (!take_end(in, "#}")) {
        if (!in->rest.size)
            return lk_jinja_fail(LK_ERR_FORMAT, line, "a comment is not closed");
        skip(in, 1);
    }
    return LK_OK;
}

/* Takes the rest of a tag, if that is just this word. */
static bool take_tag(lexer *in, const char *word)
{
    lexer ahead = *in;
    skip_spaces(&ahead);
    if (!take(&ahead, word))
        return false;
    skip_spaces(&ahead);
    const bool keeps_newline = !strcmp(word, "raw") && take(&ahead, "%}");
    if (!keeps_newline && !take_end(&ahead, "%}"))
        return false;
    *in = ahead;
    return true;
}

static lk_status lex_raw(lexer *in)
{
    for (size_t at = 0; at < in->rest.size; at++) {
        lexer ahead = {.rest = lk_span_from(in->rest, at)};
        if (!take(&ahead, "{%"))
            continue;
        (void)(take(&ahead, "-") || take(&ahead, "+"));
        if (!take_tag(&ahead, "endraw"))
            continue;
        LK_TRY(open_tag(in, at));
        (void)take_tag(in, "endraw");
        return LK_OK;
    }
    return lk_jinja_fail(LK_ERR_FORMAT, in->line, "raw has no endraw");
}

static bool is_in_name(char character)
{
    const unsigned letter = ((unsigned)character | 0x20) - 'a';
    return letter < 26 || character == '_' || lk_jinja_digit(character) < 10;
}

static size_t symbol_size(lk_span text)
{
    static const char pairs[][3] = {"//", "**", "==", "!=", ">=", "<="};
    for (size_t i = 0; i < LK_COUNT(pairs); i++)
        if (lk_span_starts(text, lk_span_of(pairs[i])))
            return 2;
    return *text.data && strchr("+-/*%~[](){}><=.:|,", *text.data);
}

static lk_status lex_token(lexer *in)
{
    const lk_span rest = in->rest;
    lk_jinja_token token = {.kind = TOKEN_NAME, .line = in->line};
    size_t size = 0;
    if (*rest.data == '"' || *rest.data == '\'') {
        LK_TRY(lk_jinja_lex_string(in->region, rest, &token, &size));
    } else if (lk_jinja_digit(*rest.data) < 10) {
        LK_TRY(lk_jinja_lex_number(rest, in->previous == '.', &token, &size));
    } else {
        while (size < rest.size && is_in_name(rest.data[size]))
            size++;
        if (!size) {
            token.kind = TOKEN_SYMBOL;
            size = symbol_size(rest);
        }
        token.value = lk_jinja_string(lk_span_cut(rest, 0, size), false);
    }
    if (!size && (uint8_t)*rest.data >= 0x80)
        return lk_jinja_fail(LK_ERR_UNSUPPORTED, in->line, "a name that is not ASCII");
    if (!size)
        return lk_jinja_fail(LK_ERR_FORMAT, in->line, "unexpected character 0x%02x", *rest.data);
    skip(in, size);
    return add(in, token);
}

static lk_status lex_tag(lexer *in, lk_span start, const char *end)
{
    LK_TRY(add_text(in, TOKEN_SYMBOL, start));
    const uint32_t first_line = in->line;
    for (int braces = 0;;) { /* inside a dict, }} ends no tag */
        skip_spaces(in);
        const lk_jinja_token last = {TOKEN_SYMBOL, in->line,
                                     lk_jinja_string(lk_span_of(end), false)};
        if (!braces && take_end(in, end))
            return add(in, last);
        if (!in->rest.size)
            return lk_jinja_fail(LK_ERR_FORMAT, first_line, "a tag lacks its %s", end);
        braces += (*in->rest.data == '{') - (*in->rest.data == '}');
        LK_TRY(lex_token(in));
    }
}

/* Where the next tag starts, or the text's size. */
static size_t find_tag(lk_span text)
{
    for (size_t at = 0; at + 1 < text.size; at++)
        if (text.data[at] == '{' && text.data[at + 1] && strchr("{%#", text.data[at + 1]))
            return at;
    return text.size;
}

/* A copy in which every line ends with \n, but for the last. */
static lk_status unify_newlines(lk_jinja_region *region, lk_span source, lk_span *text)
{
    char *copy;
    size_t size = 0;
    LK_TRY(lk_jinja_region_take(region, source.size, &copy));
    for (size_t i = 0; i < source.size; i++) {
        if (source.data[i] == '\r')
            copy[size++] = '\n';
        else if (source.data[i] != '\n' || !i || source.data[i - 1] != '\r')
            copy[size++] = source.data[i];
    }
    *text = (lk_span){copy, size - (size && copy[size - 1] == '\n')};
    return LK_OK;
}

lk_status lk_jinja_lex(lk_jinja_region *region, lk_span source, lk_jinja_tokens *tokens)
{
    lexer in = {.region = region, .tokens = tokens, .line = 1, .previous = '\n'};
    LK_TRY(unify_newlines(region, source, &in.rest));
    for (size_t at; (at = find_tag(in.rest)) < in.rest.size;) {
        const lk_span start = lk_span_cut(in.rest, at, at + 2);
        LK_TRY(open_tag(&in, at));
        if (start.data[1] == '#')
            LK_TRY(skip_comment(&in));
        else if (start.data[1] == '{')
            LK_TRY(lex_tag(&in, start, "}}"));
        else
            LK_TRY(take_tag(&in, "raw") ? lex_raw(&in) : lex_tag(&in, start, "%}"));
    }
    if (in.rest.size)
        LK_TRY(add_text(&in, TOKEN_TEXT, in.rest));
    return add_text(&in, TOKEN_END, LK_SPAN("the end"));
}
