#include "values.h"

#include "json.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static outcome refuse(const option *row, const char *text, const char *expected)
{
    return wrong_usage("--%s is \"%.100s\"; expected %s", row->name, text, expected);
}

/* Reads the digits at *text, and moves past them. strtoull() alone would accept a minus sign. */
static bool read_whole(const char **text, uint64_t high, uint64_t *value)
{
    char *end;
    if (**text < '0' || **text > '9')
        return false;
    errno = 0;
    *value = strtoull(*text, &end, 10);
    *text = end;
    return errno == 0 && *value <= high;
}

outcome parse_whole(const option *row, const char *text, void *field)
{
    uint64_t value;
    const char *end = text;
    if (read_whole(&end, row->high, &value) && !*end && value >= row->low) {
        *(size_t *)field = (size_t)value;
        return SUCCESS;
    }
    return wrong_usage("--%s is \"%.100s\"; expected a whole number from %" PRIu64 " to %" PRIu64,
                       row->name, text, row->low, row->high);
}

outcome parse_size(const option *row, const char *text, void *field)
{
    return lk_size_parse(row->name, text, field) == LK_OK ? SUCCESS
                                                          : wrong_usage("--%s", lk_last_error());
}

outcome parse_word(const option *row, const char *text, void *field)
{
    unsigned *index = field;
    *index = 0;
    for (const char *word = row->placeholder; *word; ++*index) {
        const size_t size = strcspn(word, "|");
        if (strlen(text) == size && strncmp(text, word, size) == 0)
            return SUCCESS;
        word += size + (word[size] == '|');
    }
    return refuse(row, text, row->placeholder);
}

outcome parse_switch(const option *row, const char *text, void *field)
{
    (void)row, (void)text;
    *(bool *)field = true;
    return SUCCESS;
}

outcome parse_name(const option *row, const char *text, void *field)
{
    *(const char **)field = text;
    return *text ? SUCCESS : wrong_usage("--%s is empty", row->name);
}

outcome parse_text(const option *row, const char *text, void *field)
{
    *(const char **)field = text;
    return is_utf8(text) ? SUCCESS : wrong_usage("--%s is not valid UTF-8", row->name);
}

outcome add_text(const option *row, const char *text, void *field)
{
    text_list *list = field;
    const char **item = &list->items[list->count++];
    TRY(parse_name(row, text, item));
    return parse_text(row, text, item);
}

outcome add_ids(const option *row, const char *text, void *field)
{
    id_lists *lists = field;
    id_list *list = &lists->items[lists->count++];
    if (!(list->ids = calloc(strlen(text) / 2 + 1, sizeof *list->ids)))
        return fail("out of memory");
    for (const char *next = text; *next;) {
        uint64_t id;
        if (next != text && *next == ',')
            next += 1 + strspn(next + 1, " ");
        if (!read_whole(&next, INT32_MAX, &id))
            return refuse(row, text, "token ids with commas between them, such as 1,2,3");
        list->ids[list->count++] = (int32_t)id;
    }
    return SUCCESS;
}
