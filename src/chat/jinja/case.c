/* Unicode's case mappings, as Python applies them. */
#include "chat/jinja/text.h"

#define CAPITAL_SIGMA 0x3a3
#define FINAL_SIGMA 0x3c2
#define CAPITAL_DOTTED_I 0x130
#define DOT_ABOVE 0x307
#define MAX_MAPPED 3

static bool is_cased(int32_t code)
{
    const utf8proc_category_t category = utf8proc_category(code);
    return (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_LT) || code == 0xaa ||
           code == 0xba || utf8proc_tolower(code) != utf8proc_toupper(code);
}

/* Marks, modifiers, and the punctuation that can stand inside a word. */
static bool is_case_ignorable(int32_t code)
{
    static const int32_t punctuation[] = {'\'',   '.',    ':',    0xb7,  0x387,
                                          0x2018, 0x2019, 0x2024, 0x2027};
    const utf8proc_category_t category = utf8proc_category(code);
    return category == UTF8PROC_CATEGORY_MN || category == UTF8PROC_CATEGORY_ME ||
           category == UTF8PROC_CATEGORY_CF || category == UTF8PROC_CATEGORY_LM ||
           category == UTF8PROC_CATEGORY_SK || lk_has_id(punctuation, LK_COUNT(punctuation), code);
}

/* Whether the character from `start` to `end` is the last of a word of several letters. */
static bool ends_word(lk_span text, size_t start, size_t end)
{
    int32_t before = '.', after = '.';
    while (start && is_case_ignorable(before))
        before = lk_utf8_previous(text, &start);
    while (end < text.size && is_case_ignorable(after))
        after = lk_utf8_next(text, &end);
    return is_cased(before) && !is_cased(after);
}

/* A small letter without a capital of its own, such as a ligature, becomes the capitals of the
 * letters that it folds to. */
static size_t to_upper(int32_t code, int32_t mapped[MAX_MAPPED])
{
    const utf8proc_ssize_t count =
        utf8proc_decompose_char(code, mapped, MAX_MAPPED, UTF8PROC_CASEFOLD, NULL);
    if (count < 2 || count > MAX_MAPPED || utf8proc_category(code) == UTF8PROC_CATEGORY_LU) {
        mapped[0] = utf8proc_toupper(code);
        return 1;
    }
    for (utf8proc_ssize_t i = 0; i < count; i++)
        mapped[i] = utf8proc_toupper(mapped[i]);
    return (size_t)count;
}

static bool is_raised(lk_jinja_case wanted, bool is_first, int32_t previous)
{
    switch (wanted) {
    case JINJA_CAPITALIZED:
        return is_first;
    case JINJA_TITLE:
        return !is_cased(previous);
    case JINJA_TITLE_WORDS:
        return lk_jinja_is_space(previous) ||
               (previous && previous < 0x80 && strchr("-({[<", previous));
    default:
        return wanted == JINJA_UPPER;
    }
}

lk_status lk_jinja_change_case(lk_jinja_run *run, lk_jinja_value string, lk_jinja_case wanted,
                               lk_jinja_value *out)
{
    const lk_span text = lk_jinja_span(string);
    *out = JINJA_TEXT("");
    LK_TRY(lk_jinja_reserve(run, out, text.size));
    int32_t code = ' ';
    for (size_t at = 0, word = 0; at < text.size;) {
        const size_t start = at;
        const bool raised = is_raised(wanted, !start, code);
        code = lk_utf8_next(text, &at);
        int32_t mapped[MAX_MAPPED] = {utf8proc_tolower(code), DOT_ABOVE};
        size_t count = raised ? to_upper(code, mapped) : 1u + (code == CAPITAL_DOTTED_I);
        if (raised && wanted == JINJA_TITLE_WORDS) {
            word = at; /* Jinja lowers the rest of a word apart from its first letter */
        } else if (raised && wanted != JINJA_UPPER) {
            if (count > 1)
                return lk_jinja_refuse(run, "the title case of U+%04X", (unsigned)code);
            mapped[0] = utf8proc_totitle(code);
        } else if (!raised && code == CAPITAL_SIGMA &&
                   ends_word(lk_span_from(text, word), start - word, at - word)) {
            mapped[0] = FINAL_SIGMA;
        }
        uint8_t bytes[4 * MAX_MAPPED];
        size_t size = 0;
        for (size_t i = 0; i < count; i++)
            size += (size_t)utf8proc_encode_char(mapped[i], bytes + size);
        LK_TRY(lk_jinja_append_bytes(run, out, (lk_span){(const char *)bytes, size},
                                     lk_jinja_is_foreign_at(string, start)));
    }
    out->is_markup = string.is_markup && wanted != JINJA_TITLE_WORDS;
    return LK_OK;
}
