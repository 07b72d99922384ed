/* Name resolution by Jinja's rules. The template, a macro, a loop's body and a captured block are
 * scopes; an `if` is none. What a scope sets is its own variable, which starts each time with the
 * value from outside. So all of a scope's names are declared before any inner scope is looked at.
 */
#include "chat/jinja/syntax.h"

#include "base/map.h"

typedef struct meaning {
    lk_jinja_symbol *innermost, *global; /* either may be NULL */
} meaning;

typedef struct resolver {
    lk_jinja_region *region;
    lk_map names;      /* a trie, whose nodes number the names */
    meaning *meanings; /* by those numbers */
    size_t capacity;
    lk_jinja_node *globals, *scope;
    uint32_t level, macro_level; /* the globals have level 0, which also means no macro */
} resolver;

static lk_status find_id(resolver *r, lk_span name, uint32_t *id)
{
    *id = 0;
    for (size_t i = 0; i < name.size; i++) {
        lk_map_entry *edge;
        LK_TRY(lk_map_add(&r->names, *id, (uint8_t)name.data[i], &edge));
        *id = edge->index;
    }
    const size_t known = r->capacity;
    LK_TRY(lk_reserve(&r->meanings, &r->capacity, *id + 1, sizeof *r->meanings));
    memset(r->meanings + known, 0, (r->capacity - known) * sizeof *r->meanings);
    return LK_OK;
}

static lk_status add_symbol(resolver *r, lk_jinja_node *scope, lk_jinja_symbol symbol,
                            lk_jinja_symbol **out)
{
    symbol.next = scope->symbols;
    symbol.slot = scope->symbol_count++;
    LK_TRY(lk_jinja_region_take(r->region, sizeof symbol, out));
    **out = symbol;
    scope->symbols = *out;
    return LK_OK;
}

static lk_jinja_place place_of(const resolver *r, const lk_jinja_symbol *symbol)
{
    return (lk_jinja_place){r->level - symbol->level, symbol->slot};
}

/* In a macro Jinja gives these names values of its own. */
static bool is_reserved(const resolver *r, lk_span name, const lk_jinja_symbol *known)
{
    if (lk_span_equals(name, LK_SPAN("self")))
        return !known;
    return r->macro_level && (!known || known->level < r->macro_level) &&
           (lk_span_equals(name, LK_SPAN("varargs")) || lk_span_equals(name, LK_SPAN("kwargs")) ||
            lk_span_equals(name, LK_SPAN("caller")));
}

/* Only a name that is first met in an assignment outside any `if` hides the global of that name. */
typedef enum use { READ, SET_PERHAPS, SET } use;

static lk_status declare_name(resolver *r, const lk_jinja_node *node, use how)
{
    lk_jinja_symbol symbol = {.name = lk_jinja_span(node->value)};
    LK_TRY(find_id(r, symbol.name, &symbol.id));
    meaning *known = &r->meanings[symbol.id];
    const lk_jinja_symbol *outer = known->innermost;
    if (how == READ && is_reserved(r, symbol.name, outer))
        return lk_jinja_fail(LK_ERR_UNSUPPORTED, node->line, "\"%.*s\"", LK_QUOTE(symbol.name));
    if (outer && (how == READ || outer->level == r->level))
        return LK_OK;
    if (!outer && how != SET) {
        if (!known->global)
            LK_TRY(add_symbol(r, r->globals, symbol, &known->global));
        outer = known->global;
    }
    symbol.level = r->level;
    symbol.shadowed = known->innermost;
    symbol.inherits = outer != NULL;
    if (outer)
        symbol.outer = place_of(r, outer);
    return add_symbol(r, r->scope, symbol, &known->innermost);
}

/* NOLINTBEGIN(misc-no-recursion): the parser has limited the tree's depth */
static lk_status declare(resolver *r, const lk_jinja_node *node, use setting);

static lk_status declare_target(resolver *r, const lk_jinja_node *node, use setting)
{
    if (node->kind == NODE_NAME)
        return declare_name(r, node, setting);
    if (node->kind == NODE_ARGUMENT)
        return declare_name(r, node->left, setting);
    for (const lk_jinja_node *item = node->list; item; item = item->next)
        LK_TRY(declare_target(r, item, setting));
    return declare(r, node->left, setting); /* a namespace is read */
}

/* Declares the names of a list of nodes in the order of their evaluation, but for inner scopes. */
static lk_status declare(resolver *r, const lk_jinja_node *node, use setting)
{
    for (; node && node->kind != NODE_SCOPE; node = node->next) {
        if (node->kind == NODE_NAME) {
            LK_TRY(declare_name(r, node, READ));
        } else if (node->kind == NODE_SET || node->kind == NODE_MACRO) {
            LK_TRY(declare(r, node->right, setting));
            LK_TRY(declare_target(r, node->left, setting));
        } else {
            const lk_jinja_node *parts[] = {node->left, node->right, node->test, node->list,
                                            node->body};
            for (size_t i = 0; i < LK_COUNT(parts); i++)
                LK_TRY(declare(r, parts[i], node->kind == NODE_IF ? SET_PERHAPS : setting));
        }
    }
    return LK_OK;
}

static lk_status bind(resolver *r, lk_jinja_node *node, bool is_conditional);

static lk_status bind_parts(resolver *r, lk_jinja_node *node, bool is_conditional)
{
    lk_jinja_node *parts[] = {node->left, node->right, node->test,
                              node->list, node->body,  node->otherwise};
    for (size_t i = 0; i < LK_COUNT(parts); i++)
        LK_TRY(bind(r, parts[i], is_conditional));
    return LK_OK;
}

static lk_status bind_scope(resolver *r, lk_jinja_node *scope)
{
    r->scope = scope;
    r->level++;
    for (const lk_jinja_node *parameter = scope->list; parameter; parameter = parameter->next)
        LK_TRY(declare_target(r, parameter, SET));
    for (const lk_jinja_node *parameter = scope->list; parameter; parameter = parameter->next)
        LK_TRY(declare(r, parameter->right, SET));
    LK_TRY(declare(r, scope->test ? scope->test : scope->body, SET));
    LK_TRY(bind_parts(r, scope, false));
    for (const lk_jinja_symbol *symbol = scope->symbols; symbol; symbol = symbol->next)
        r->meanings[symbol->id].innermost = symbol->shadowed;
    r->level--;
    return LK_OK;
}

/* As in Jinja, an unknown filter under an `if` of the same scope fails only once it is reached. */
static lk_status bind(resolver *r, lk_jinja_node *node, bool is_conditional)
{
    for (const uint32_t macro_level = r->macro_level; node; node = node->next) {
        uint32_t id;
        if (node->kind == NODE_FILTER && !node->builtin && !is_conditional)
            return lk_jinja_fail(LK_ERR_UNSUPPORTED, node->line, JINJA_UNKNOWN_FILTER,
                                 LK_QUOTE(lk_jinja_span(node->value)));
        if (node->kind == NODE_MACRO)
            r->macro_level = r->level + 1;
        if (node->kind == NODE_NAME) {
            LK_TRY(find_id(r, lk_jinja_span(node->value), &id));
            node->place = place_of(r, r->meanings[id].innermost);
        } else if (node->kind == NODE_SCOPE) {
            LK_TRY(bind_scope(r, node));
        } else {
            LK_TRY(bind_parts(r, node,
                              is_conditional || node->kind == NODE_IF ||
                                  node->kind == NODE_CONDITIONAL));
        }
        r->macro_level = macro_level;
    }
    return LK_OK;
}
/* NOLINTEND(misc-no-recursion) */

lk_status lk_jinja_resolve(lk_jinja_region *region, lk_jinja_node *root, lk_jinja_node *globals)
{
    resolver r = {.region = region, .globals = globals};
    const lk_status status = bind_scope(&r, root);
    free(r.names.buckets);
    free(r.meanings);
    return status;
}
