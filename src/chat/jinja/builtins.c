/* Finding a builtin, and binding its arguments to its parameters. */
#include "chat/jinja/builtins.h"

const lk_jinja_builtin *lk_jinja_find_builtin(const lk_jinja_builtin *table, lk_span name)
{
    for (; table->name && name.size; table++)
        if (*table->name == *name.data && lk_span_equals(lk_span_of(table->name), name))
            return table;
    return NULL;
}

const lk_jinja_builtin *lk_jinja_find_filter(lk_span name)
{
    const lk_jinja_builtin *filter = lk_jinja_find_builtin(lk_jinja_value_filters, name);
    return filter ? filter : lk_jinja_find_builtin(lk_jinja_sequence_filters, name);
}

const lk_jinja_builtin *lk_jinja_find_method(lk_jinja_value self, lk_span name)
{
    if (self.type == JINJA_DICT)
        return lk_jinja_find_builtin(lk_jinja_dict_methods, name);
    if (self.type == JINJA_STRING && !self.is_markup) /* markup's methods escape their arguments */
        return lk_jinja_find_builtin(lk_jinja_string_methods, name);
    if (self.type == JINJA_LOOP)
        return lk_jinja_find_builtin(lk_jinja_loop_methods, name);
    return lk_jinja_is_list_or_tuple(self) ? lk_jinja_find_builtin(lk_jinja_list_methods, name)
                                           : NULL;
}

const lk_jinja_value *lk_jinja_find_argument(const lk_jinja_arguments *arguments, size_t index,
                                             lk_span name)
{
    if (index < arguments->count)
        return &arguments->values[index];
    const lk_jinja_value *value = arguments->values + arguments->count;
    for (const lk_jinja_node *named = arguments->named; named; named = named->next, value++)
        if (lk_span_equals(lk_jinja_span(named->value), name))
            return value;
    return NULL;
}

size_t lk_jinja_argument_count(const lk_jinja_arguments *arguments)
{
    size_t count = arguments->count;
    for (const lk_jinja_node *named = arguments->named; named; named = named->next)
        count++;
    return count;
}

lk_status lk_jinja_collect_named(lk_jinja_run *run, const lk_jinja_arguments *arguments,
                                 lk_jinja_dict *dict)
{
    const lk_jinja_value *value = arguments->values + arguments->count;
    for (const lk_jinja_node *named = arguments->named; named; named = named->next)
        LK_TRY(lk_jinja_dict_set(run, dict, named->value, *value++));
    return LK_OK;
}

static bool fits(char type, lk_jinja_value value)
{
    if (type == 's' || type == 'S')
        return value.type == JINJA_STRING || (type == 'S' && value.type == JINJA_NONE);
    return type == 'v' || type == 'V' || lk_jinja_is_whole(value);
}

static lk_status bind_arguments(lk_jinja_call *call)
{
    const lk_jinja_builtin *builtin = call->builtin;
    size_t used = 0;
    for (size_t i = 0; builtin->types[i]; i++) {
        const char type = builtin->types[i], *name = builtin->parameters[i];
        const lk_jinja_value *value =
            lk_jinja_find_argument(call->arguments, i, lk_span_of(name ? name : ""));
        if (!value && type >= 'a')
            return lk_jinja_error(call->run, "%s needs more arguments", builtin->name);
        if (!value)
            continue;
        if (!fits(type, *value))
            return lk_jinja_wrong_type(call->run, builtin->name, *value);
        call->given[i] = *value;
        used++;
    }
    if (used < lk_jinja_argument_count(call->arguments))
        return lk_jinja_refuse(call->run, "%s with these arguments", builtin->name);
    return LK_OK;
}

lk_status lk_jinja_invoke(lk_jinja_run *run, const lk_jinja_builtin *builtin, lk_jinja_value self,
                          const lk_jinja_arguments *arguments, lk_jinja_value *out)
{
    lk_jinja_call call = {.run = run, .builtin = builtin, .self = self, .arguments = arguments};
    if (builtin->types)
        LK_TRY(bind_arguments(&call));
    LK_TRY(lk_jinja_enter(run));
    return lk_jinja_leave(run, builtin->function(&call, out));
}
