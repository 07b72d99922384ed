/* What a template can call, and how it reaches into values. */
#ifndef LK_CHAT_JINJA_BUILTINS_H
#define LK_CHAT_JINJA_BUILTINS_H

#include "chat/jinja/syntax.h"

#define JINJA_MAX_PARAMETERS 4

typedef struct lk_jinja_arguments {
    const lk_jinja_value *values; /* the `count` positional ones, and then the named ones */
    size_t count;
    const lk_jinja_node *named; /* a list of NODE_ARGUMENT */
} lk_jinja_arguments;

/* What a builtin is called with. */
typedef struct lk_jinja_call {
    lk_jinja_run *run;
    const struct lk_jinja_builtin *builtin;
    lk_jinja_value self; /* a filter's or test's subject; a method's object */
    lk_jinja_value given[JINJA_MAX_PARAMETERS]; /* by parameter; JINJA_ABSENT where left out */
    const lk_jinja_arguments *arguments;        /* for one that takes any */
} lk_jinja_call;

typedef struct lk_jinja_builtin {
    const char *name;
    lk_status (*function)(const lk_jinja_call *call, lk_jinja_value *out);
    int variant; /* tells those apart that share a function */

    /* A letter for each parameter: s is a string, i an integer, and v any value. The capitals may
     * be left out, and S may be none. NULL takes any arguments. */
    const char *types;
    const char *parameters[JINJA_MAX_PARAMETERS]; /* of those that can be given by name */
} lk_jinja_builtin;

/* Each ends with an entry without a name. */
extern const lk_jinja_builtin lk_jinja_value_filters[], lk_jinja_sequence_filters[],
    lk_jinja_tests[], lk_jinja_string_methods[], lk_jinja_dict_methods[], lk_jinja_list_methods[],
    lk_jinja_loop_methods[], lk_jinja_functions[];

/* builtins.c; each search gives NULL if there is no such thing */

const lk_jinja_builtin *lk_jinja_find_builtin(const lk_jinja_builtin *table, lk_span name);
const lk_jinja_builtin *lk_jinja_find_filter(lk_span name);
const lk_jinja_builtin *lk_jinja_find_method(lk_jinja_value self, lk_span name);

/* The argument for the parameter at `index`, which has this name. */
const lk_jinja_value *lk_jinja_find_argument(const lk_jinja_arguments *arguments, size_t index,
                                             lk_span name);
size_t lk_jinja_argument_count(const lk_jinja_arguments *arguments);

/* Adds the named arguments to a dict. */
lk_status lk_jinja_collect_named(lk_jinja_run *run, const lk_jinja_arguments *arguments,
                                 lk_jinja_dict *dict);

lk_status lk_jinja_invoke(lk_jinja_run *run, const lk_jinja_builtin *builtin, lk_jinja_value self,
                          const lk_jinja_arguments *arguments, lk_jinja_value *out);

/* access.c */

/* owner.name, which is Python's attribute of that name, or else the item. */
lk_status lk_jinja_get_attribute(lk_jinja_run *run, lk_jinja_value owner, lk_jinja_value name,
                                 lk_jinja_value *out);

/* owner[key], which is the item, or else the attribute. */
lk_status lk_jinja_get_item(lk_jinja_run *run, lk_jinja_value owner, lk_jinja_value key,
                            lk_jinja_value *out);

/* One of Jinja's or transformers' global functions, or else undefined. */
lk_status lk_jinja_get_global(lk_jinja_run *run, lk_span name, lk_jinja_value *out);

/* slice.c */

/* whole[start:stop:step] */
lk_status lk_jinja_slice(lk_jinja_run *run, lk_jinja_value whole, const lk_jinja_value bounds[3],
                         lk_jinja_value *out);
lk_status lk_jinja_reverse(lk_jinja_run *run, lk_jinja_value whole, lk_jinja_value *out);

/* A character or item; JINJA_ABSENT if there is none. */
lk_status lk_jinja_index(lk_jinja_run *run, lk_jinja_value whole, int64_t index,
                         lk_jinja_value *out);

/* How many of start, start + step and so on come before `stop`. */
uint64_t lk_jinja_range_size(int64_t start, int64_t stop, int64_t step);

/* loop.c */

size_t lk_jinja_loop_index(const struct lk_jinja_loop *loop);

/* *out is JINJA_ABSENT if a loop has no such attribute. */
lk_status lk_jinja_loop_attribute(lk_jinja_run *run, struct lk_jinja_loop *loop, lk_span name,
                                  lk_jinja_value *out);

#endif
