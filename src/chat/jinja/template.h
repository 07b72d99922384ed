/* The part of Jinja that chat templates use, in the environment that transformers gives them.
 *
 * A template is lexed (lexer.h) and parsed (parser.h) once, and its names get their places
 * (scopes.c). Rendering walks that tree (evaluate.h) with Python's values (value.h, text.h) and
 * calls builtins (builtins.h). What it cannot do exactly as Python does, it refuses by name. */
#ifndef LK_CHAT_JINJA_TEMPLATE_H
#define LK_CHAT_JINJA_TEMPLATE_H

#include "chat/jinja/syntax.h"

/* Rendering does not change it, so threads may share one. */
typedef struct lk_jinja_template {
    lk_jinja_region region;
    lk_jinja_node *root, globals;
} lk_jinja_template;

/* Fills a zeroed template from UTF-8, which is copied. Free it even after a failure. */
lk_status lk_jinja_compile(lk_jinja_template *template, lk_span source);
void lk_jinja_template_free(lk_jinja_template *template);

/* Whether the template may read the variable or global function of this name. */
bool lk_jinja_reads(const lk_jinja_template *template, lk_span name);

/* The text has a buffer, and lasts as long as the run. */
lk_status lk_jinja_render(lk_jinja_run *run, const lk_jinja_template *template,
                          const lk_jinja_dict *variables, lk_jinja_value *text);

#endif
