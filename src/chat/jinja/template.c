#include "chat/jinja/template.h"

#include "chat/jinja/evaluate.h"

#define MAX_SOURCE_SIZE ((size_t)1 << 20)

lk_status lk_jinja_compile(lk_jinja_template *template, lk_span source)
{
    if (source.size > MAX_SOURCE_SIZE)
        return lk_fail(LK_ERR_LIMIT, "the model's chat template is larger than %zu MiB",
                       MAX_SOURCE_SIZE >> 20);
    LK_TRY(lk_jinja_parse(&template->region, source, &template->root));
    return lk_jinja_resolve(&template->region, template->root, &template->globals);
}

void lk_jinja_template_free(lk_jinja_template *template)
{
    lk_jinja_region_free(&template->region);
}

bool lk_jinja_reads(const lk_jinja_template *template, lk_span name)
{
    const lk_jinja_symbol *symbol = template->globals.symbols;
    while (symbol && !lk_span_equals(symbol->name, name))
        symbol = symbol->next;
    return symbol != NULL;
}

lk_status lk_jinja_render(lk_jinja_run *run, const lk_jinja_template *template,
                          const lk_jinja_dict *variables, lk_jinja_value *text)
{
    lk_jinja_frame *globals;
    run->line = 1;
    LK_TRY(lk_jinja_frame_create(run, &template->globals, NULL, &globals));
    for (const lk_jinja_symbol *symbol = template->globals.symbols; symbol; symbol = symbol->next) {
        lk_jinja_value *value = &globals->slots[symbol->slot];
        LK_TRY(lk_jinja_dict_get(run, variables, lk_jinja_string(symbol->name, false), value));
        if (value->type == JINJA_ABSENT)
            LK_TRY(lk_jinja_get_global(run, symbol->name, value));
    }
    lk_jinja_output output = {.text = JINJA_TEXT("")};
    LK_TRY(lk_jinja_reserve(run, &output.text, run->input_size)); /* most of which is printed */
    LK_TRY(lk_jinja_execute_scope(run, globals, template->root, &output));
    *text = output.text;
    return LK_OK;
}
