/* From a schema's assertions to its formula, with negations pushed down to the atoms.
 *
 * Under a max_depth, a formula also depends on the *path* that led to its schema: which targets of
 * references have been entered, and how often one has been entered again. */
#include "grammar/json_schema/formula.h"

/* Failing a oneOf by fitting two branches is tried for every pair, so only in small ones. */
#define MAX_PAIRED_BRANCHES 4

/* ---- Paths. Number 0 is the root's, and the only one without a max_depth. ---- */

static lk_status add_target(lk_logic *l, const json_t *target)
{
    const uint64_t address = (uintptr_t)target;
    lk_map_entry *entry;
    return lk_map_add(&l->targets, (uint32_t)(address >> 32), (uint32_t)address, &entry);
}

static int is_target(const lk_logic *l, const json_t *json)
{
    const uint64_t address = (uintptr_t)json;
    return lk_map_find(&l->targets, (uint32_t)(address >> 32), (uint32_t)address) != NULL;
}

lk_status lk_translation_init(lk_logic *l)
{
    LK_TRY(lk_reserve(&l->paths, &l->path_capacity, 1, sizeof *l->paths));
    l->paths[0] = (lk_path){0};
    for (size_t i = 0; l->max_depth != LK_JSON_DEPTH_ANY && i < l->tree->assertion_count; i++)
        if (l->tree->assertions[i].kind == LK_ASSERT_REFERENCE)
            LK_TRY(add_target(l, l->tree->assertions[i].schemas.at->json));
    return (l->is_open = lk_alloc(l->tree->count, 1)) ? LK_OK : LK_ERR_MEMORY;
}

static int has_entered(lk_logic *l, uint32_t path, const lk_schema *target)
{
    while (target && path && l->paths[path].target != target->json && lk_spend(l, 1))
        path = l->paths[path].parent;
    return target && path;
}

/* The path that enters a target for the first time, or without one, that counts a recurrence. */
static uint32_t extend(lk_logic *l, uint32_t parent, const lk_schema *target)
{
    lk_path path = l->paths[parent];
    path.parent = parent;
    path.target = target ? target->json : NULL;
    path.recurrences += !target;
    path.hash += lk_hash(NULL, target ? (uint64_t)(target - l->tree->parts) + 2 : 1);
    lk_map_entry *entry;
    if (!lk_check(l,
                  lk_reserve(&l->paths, &l->path_capacity, l->path_ids.count + 2, sizeof path)) ||
        !lk_check(
            l, lk_map_add(&l->path_ids, (uint32_t)(path.hash >> 33), (uint32_t)path.hash, &entry)))
        return 0;
    if (entry->id < 0)
        l->paths[entry->index] = path;
    entry->id = 0;
    return entry->index;
}

/* ---- Connectives. De Morgan's laws swap them under a negation. ---- */

static lk_polarity opposite(lk_polarity polarity)
{
    return polarity == LK_FAILS ? LK_HOLDS_HIDDEN : LK_FAILS;
}

static lk_formula *all_hold(lk_logic *l, lk_polarity polarity, size_t first)
{
    return polarity == LK_FAILS ? lk_any(l, first) : lk_all(l, first);
}

static lk_formula *any_holds(lk_logic *l, lk_polarity polarity, size_t first)
{
    return polarity == LK_FAILS ? lk_all(l, first) : lk_any(l, first);
}

static lk_formula *has_type(lk_logic *l, unsigned types, lk_polarity polarity)
{
    return lk_types(l, polarity == LK_FAILS ? LK_JSON_ANY & ~types : types);
}

/* Only a value of the atom's types can fail it. */
static lk_formula *polar_atom(lk_logic *l, lk_atom atom)
{
    const int fails = atom.polarity == LK_FAILS;
    lk_formula *formula;
    if (fails && (atom.kind == LK_ASSERT_SIZE || atom.kind == LK_ASSERT_CONTAINS)) {
        const lk_limits limits = atom.limits;
        atom.polarity = LK_HOLDS_HIDDEN;
        atom.limits = (lk_limits){0, limits.least - 1};
        formula = limits.least ? lk_atom_formula(l, atom) : l->never;
        atom.limits = (lk_limits){limits.most + 1, SIZE_MAX};
        if (limits.most != SIZE_MAX)
            formula = lk_either(l, formula, lk_atom_formula(l, atom));
    } else if (fails && atom.kind == LK_ASSERT_BOUND) {
        atom.polarity = LK_HOLDS;
        atom.bound ^= LK_BOUND_UPPER | LK_BOUND_EXCLUSIVE;
        formula = lk_atom_formula(l, atom);
    } else {
        formula = fails && atom.kind == LK_ASSERT_UNIQUE ? l->never : lk_atom_formula(l, atom);
    }
    return fails ? lk_both(l, lk_types(l, atom.types), formula) : formula;
}

lk_formula *lk_names_formula(lk_logic *l, const json_t *names, lk_polarity polarity)
{
    return polar_atom(l, (lk_atom){LK_ASSERT_REQUIRED, polarity, LK_JSON_OBJECT, .json = names,
                                   .progress = json_object_size(names)});
}

static lk_span text_of(const lk_logic *l, const json_t *value)
{
    if (json_is_string(value))
        return lk_json_text(value);
    const char *text = lk_document_number(&l->tree->document, value);
    return (lk_span){text, lk_number_size(text)};
}

lk_formula *lk_translate_constant(lk_logic *l, const json_t *value, lk_polarity polarity)
{
    if (json_is_null(value))
        return has_type(l, LK_JSON_NULL, polarity);
    if (json_is_boolean(value))
        return has_type(l, json_is_true(value) ? LK_JSON_TRUE : LK_JSON_FALSE, polarity);
    if (json_is_string(value) || json_is_number(value))
        return lk_atom_formula(l, (lk_atom){LK_ASSERT_CONST, polarity,
                                            json_is_string(value) ? LK_JSON_STRING : LK_JSON_NUMBER,
                                            .text = text_of(l, value)});
    const size_t first = l->stack.count, size = json_array_size(value);
    const unsigned type = json_is_array(value) ? LK_JSON_ARRAY : LK_JSON_OBJECT;
    lk_push(l, has_type(l, type, polarity));
    lk_push(l, polar_atom(l, (lk_atom){type == LK_JSON_ARRAY ? LK_ASSERT_ITEMS : LK_ASSERT_MEMBERS,
                                       polarity, type, .json = value}));
    if (type == LK_JSON_ARRAY)
        lk_push(l,
                polar_atom(l, (lk_atom){LK_ASSERT_SIZE, polarity, type, .limits = {size, size}}));
    else if (json_object_size(value))
        lk_push(l, lk_names_formula(l, value, polarity));
    return all_hold(l, polarity, first);
}

lk_formula *lk_pattern_formula(lk_logic *l, const lk_schema *schema, const char *pattern,
                               lk_polarity polarity)
{
    lk_formula *formula = lk_atom_formula(
        l, (lk_atom){LK_ASSERT_PATTERN, polarity, LK_JSON_STRING, .text = lk_span_of(pattern)});
    formula->place = schema;
    return formula;
}

/* NOLINTBEGIN(misc-no-recursion): `nesting` bounds it */

/* Counts a recurrence of `path` before the schema, which `spare` more may follow. */
static lk_formula *recur(lk_logic *l, const lk_schema *schema, lk_polarity polarity, uint32_t path,
                         size_t spare)
{
    if (l->paths[path].recurrences < lk_add(l->max_depth, spare))
        return lk_translate(l, schema, polarity, extend(l, path, NULL));
    l->met_depth = 1;
    return l->never;
}

static int has_recurring_branch(lk_logic *l, lk_schemas branches, uint32_t path)
{
    for (size_t i = 0; path && i < branches.count; i++)
        if (has_entered(l, path, branches.at[i].reference))
            return 1;
    return 0;
}

/* In a union where some reference recurs the others count too, or its kinds would nest in every
 * order, whatever max_depth is. As they may be its leaves, they get one more level. */
static void push_branches(lk_logic *l, lk_schemas branches, lk_polarity polarity, uint32_t path)
{
    const int is_recursive = has_recurring_branch(l, branches, path);
    for (const lk_schema *branch = branches.at; branch < branches.at + branches.count; branch++)
        if (is_recursive && branch->reference && !has_entered(l, path, branch->reference))
            lk_push(l, recur(l, branch, polarity, path, 1));
        else
            lk_push(l, lk_translate(l, branch, polarity, path));
}

/* A branch fits, and the others fail. */
static lk_formula *exactly_one(lk_logic *l, lk_schemas branches, lk_polarity polarity,
                               uint32_t path)
{
    const size_t first = l->stack.count, count = branches.count;
    push_branches(l, branches, polarity, path);
    push_branches(l, branches, LK_FAILS, 0);
    for (size_t i = 0; i < count && lk_spend(l, count); i++) {
        lk_push(l, l->stack.at[first + i]);
        for (size_t j = 0; j < count; j++)
            if (j != i)
                lk_push(l, l->stack.at[first + count + j]);
        lk_formula *alone = lk_all(l, first + 2 * count);
        l->stack.at[first + i] = alone;
    }
    l->stack.count = lk_min(l->stack.count, first + count);
    return lk_any(l, first);
}

/* No branch fits, or two do. */
static lk_formula *none_or_two(lk_logic *l, lk_schemas branches)
{
    const size_t first = l->stack.count;
    push_branches(l, branches, LK_FAILS, 0);
    lk_push(l, lk_all(l, first));
    for (size_t j = 1; j < branches.count && branches.count <= MAX_PAIRED_BRANCHES; j++)
        for (size_t i = 0; i < j; i++) {
            lk_formula *one = lk_translate(l, &branches.at[i], LK_HOLDS_HIDDEN, 0);
            lk_push(l, lk_both(l, one, lk_translate(l, &branches.at[j], LK_HOLDS_HIDDEN, 0)));
        }
    return lk_any(l, first);
}

static lk_formula *conditional(lk_logic *l, const lk_schema *parts, lk_polarity polarity,
                               uint32_t path)
{
    lk_formula *met =
        lk_translate(l, parts, polarity == LK_FAILS ? LK_HOLDS_HIDDEN : polarity, path);
    lk_formula *then = lk_translate(l, parts + 1, polarity, path);
    lk_formula *otherwise = lk_translate(l, parts + 2, polarity, path);
    if (then == otherwise && !l->tree->has_unevaluated)
        return then;
    then = lk_both(l, met, then);
    return lk_either(l, then, lk_both(l, lk_translate(l, parts, LK_FAILS, 0), otherwise));
}

static lk_formula *dependency(lk_logic *l, const lk_assertion *a, lk_polarity polarity,
                              uint32_t path)
{
    const size_t first = l->stack.count;
    lk_push(l, lk_types(l, LK_JSON_OBJECT));
    lk_push(l, lk_names_formula(l, a->value, polarity == LK_FAILS ? LK_HOLDS_HIDDEN : polarity));
    lk_push(l, lk_translate(l, a->schemas.at, polarity, path));
    lk_formula *triggered = lk_all(l, first);
    if (polarity == LK_FAILS)
        return triggered;
    lk_push(l, has_type(l, LK_JSON_OBJECT, LK_FAILS));
    lk_push(l, lk_names_formula(l, a->value, LK_FAILS));
    lk_push(l, triggered);
    return lk_any(l, first);
}

static lk_formula *atom_of(lk_logic *l, const lk_schema *schema, const lk_assertion *a,
                           lk_polarity polarity, uint32_t path)
{
    lk_atom atom = {a->kind, polarity, a->types, a->bound, .limits = a->limits};
    if (a->kind == LK_ASSERT_REQUIRED)
        return lk_names_formula(l, a->value, polarity);
    if (a->value || a->regex)
        atom.text = a->regex ? lk_span_of(a->regex) : text_of(l, a->value);
    if (a->kind == LK_ASSERT_ITEMS || a->kind == LK_ASSERT_MEMBERS || a->kind == LK_ASSERT_UNIQUE ||
        a->schemas.at) {
        atom.schema = a->schemas.at ? a->schemas.at : schema;
        atom.path = path;
    }
    if (a->kind == LK_ASSERT_MEMBERS)
        atom.progress = schema->properties.count;
    const size_t known = l->all.count;
    lk_formula *formula = polar_atom(l, atom);
    for (size_t i = known; i < l->all.count; i++)
        l->all.at[i]->place = schema;
    return formula;
}

static lk_formula *formula_of(lk_logic *l, const lk_schema *schema, const lk_assertion *a,
                              lk_polarity polarity, uint32_t path)
{
    const size_t first = l->stack.count;
    if (!l->negator && a->kind >= LK_ASSERT_ONE_OF && a->kind <= LK_ASSERT_IF)
        l->negator = schema;
    switch (a->kind) {
    case LK_ASSERT_TYPE:
        return has_type(l, a->types, polarity);
    case LK_ASSERT_CONST:
        return lk_translate_constant(l, a->value, polarity);
    case LK_ASSERT_ENUM:
        for (size_t i = 0; i < json_array_size(a->value); i++)
            lk_push(l, lk_translate_constant(l, json_array_get(a->value, i), polarity));
        return any_holds(l, polarity, first);
    case LK_ASSERT_REFERENCE:
        if (has_entered(l, path, a->schemas.at) && !l->is_open[a->schemas.at - l->tree->parts])
            return recur(l, a->schemas.at, polarity, path, 0);
        return lk_translate(l, a->schemas.at, polarity, path);
    case LK_ASSERT_ALL_OF:
        for (size_t i = 0; i < a->schemas.count; i++)
            lk_push(l, lk_translate(l, &a->schemas.at[i], polarity, path));
        return all_hold(l, polarity, first);
    case LK_ASSERT_ANY_OF:
        push_branches(l, a->schemas, polarity, path);
        return any_holds(l, polarity, first);
    case LK_ASSERT_ONE_OF:
        return polarity == LK_FAILS ? none_or_two(l, a->schemas)
                                    : exactly_one(l, a->schemas, polarity, path);
    case LK_ASSERT_NOT:
        return lk_translate(l, a->schemas.at, opposite(polarity), 0);
    case LK_ASSERT_IF:
        return conditional(l, a->schemas.at, polarity, path);
    case LK_ASSERT_DEPENDENCY:
        return dependency(l, a, polarity, path);
    default:
        return atom_of(l, schema, a, polarity, path);
    }
}

/* ---- Whole schemas. ---- */

static lk_formula *translate_anew(lk_logic *l, const lk_schema *schema, lk_polarity polarity,
                                  uint32_t path)
{
    const size_t first = l->stack.count;
    if (polarity == LK_HOLDS && !schema->is_finite && is_target(l, schema->json) &&
        !has_entered(l, path, schema))
        path = extend(l, path, schema);
    for (size_t i = 0; i < schema->count; i++) {
        const lk_assertion *a = &l->tree->assertions[schema->first + i];
        if (a->is_checked || (polarity != LK_FAILS && !l->tree->has_unevaluated))
            lk_push(l, formula_of(l, schema, a, polarity, path));
        else if (polarity != LK_FAILS) /* for a validator it evaluates nothing */
            lk_push(l, formula_of(l, schema, a, LK_HOLDS_HIDDEN, path));
    }
    if (polarity == LK_FAILS)
        return lk_any(l, first);
    if (schema->also_required)
        lk_push(l, lk_names_formula(l, schema->also_required, polarity));
    return lk_with_unevaluated(l, lk_all(l, first), schema, polarity, path);
}

static lk_status check_nesting(const lk_logic *l, const lk_schema *schema)
{
    if (l->is_open[schema - l->tree->parts])
        return lk_fail_at(&l->tree->document, schema->json, LK_ERR_FORMAT,
                          "a $ref leads back here without entering an array or an object");
    if (l->nesting > LK_SCHEMA_MAX_NESTING)
        return lk_fail(LK_ERR_LIMIT,
                       "the schema of one value nests more than %d deep, counting each $ref",
                       LK_SCHEMA_MAX_NESTING);
    return LK_OK;
}

lk_formula *lk_translate(lk_logic *l, const lk_schema *schema, lk_polarity polarity, uint32_t path)
{
    if (!schema || json_is_boolean(schema->json))
        return has_type(l, schema ? schema->types : LK_JSON_ANY, polarity);
    if (!lk_spend(l, 4))
        return l->never;
    const size_t index = (size_t)(schema - l->tree->parts);
    const uint32_t key = (uint32_t)index * LK_POLARITIES + polarity;
    path = polarity == LK_HOLDS && !schema->is_finite ? path : 0;
    const lk_map_entry *known = lk_map_find(&l->translated, key, path);
    if (known)
        return l->all.at[known->id];
    if (!lk_check(l, check_nesting(l, schema)))
        return l->never;

    l->is_open[index] = 1;
    l->nesting++;
    lk_formula *formula = translate_anew(l, schema, polarity, path);
    l->nesting--;
    l->is_open[index] = 0;
    lk_map_entry *entry;
    if (!lk_spend(l, 32) || !lk_check(l, lk_map_add(&l->translated, key, path, &entry)))
        return l->never;
    entry->id = (int32_t)formula->id;
    return formula;
}

/* NOLINTEND(misc-no-recursion) */
