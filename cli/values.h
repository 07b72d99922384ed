/* A row of the command line's own options, and the functions that read its value into its field. */
#ifndef CLI_VALUES_H
#define CLI_VALUES_H

#include "options.h"

typedef struct option option;
typedef outcome parse_fn(const option *row, const char *text, void *field);

struct option {
    const char *name;        /* NULL: a heading in the help, or without `help` the library's rows */
    const char *placeholder; /* for its value in the help; NULL for a switch */
    uint64_t commands;       /* those that take it */
    const char *help;
    parse_fn *parse;
    size_t offset; /* of its field in `options` */
    uint64_t low, high;
    char letter;
    bool once; /* a second would look like an addition, so it may not replace the first */
};

parse_fn parse_switch; /* bool */
parse_fn parse_whole;  /* size_t, from `low` to `high` */
parse_fn parse_size;   /* size_t, of bytes: "2G" */
parse_fn parse_word;   /* an enumeration, whose words the placeholder lists: "a|b" */
parse_fn parse_name;   /* const char *, not empty */
parse_fn parse_text;   /* const char *, in UTF-8 */

/* These add an item to a list, which has room for every argument. */
parse_fn add_text; /* text_list */
parse_fn add_ids;  /* id_lists */

#endif
