/* The strings that the keyword `format` names, as regular expressions. */
#ifndef LK_GRAMMAR_JSON_SCHEMA_FORMAT_H
#define LK_GRAMMAR_JSON_SCHEMA_FORMAT_H

#include <stddef.h>

typedef struct lk_format {
    const char *name;
    const char *regex; /* the whole string matches it. NULL if the format cannot be enforced */
    size_t max_length; /* or 0 */
    unsigned drafts;   /* for which it holds, or 0 for all */
} lk_format;

/* NULL if neither a draft nor Pydantic asserts it, which makes it an annotation. */
const lk_format *lk_format_find(const char *name, unsigned drafts);

#endif
