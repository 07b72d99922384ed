/* Arrays and objects under a value's constraints. An element is an item, or a name with its value,
 * and includes the spaces after it. */
#include "grammar/json_schema/build.h"
#include "grammar/json_schema/product.h"
#include "grammar/json_schema/string.h"

#define KEY_STEPS 16
#define TRIE_STEPS 256 /* for each byte of a name */

static lk_node spaces(lk_build *b, lk_node next)
{
    if (b->params->max_spaces == LK_JSON_SPACES_AUTO)
        return lk_build_spend(b, 1)
                   ? lk_nfa_either(b->nfa, next, lk_nfa_space_or_break(b->nfa, next))
                   : LK_NFA_DEAD;
    lk_node entry = next;
    for (size_t i = 0; i < b->params->max_spaces && entry != LK_NFA_DEAD && lk_build_spend(b, 1);
         i++)
        entry = lk_nfa_either(b->nfa, next, lk_nfa_text(b->nfa, " ", 1, entry));
    return entry;
}

static lk_node punctuation(lk_build *b, char mark, lk_node next)
{
    return lk_nfa_text(b->nfa, &mark, 1, spaces(b, next));
}

/* A comma and more elements, or the closing bracket if that is given. */
static lk_node more_or(lk_build *b, lk_node elements, lk_node close)
{
    return lk_nfa_either(b->nfa, close, punctuation(b, ',', elements));
}

/* Elements that all have the same constraints. */
typedef struct series {
    lk_build *b;
    lk_conjunction constraints;
    lk_node (*element)(const struct series *s, lk_node next);
    const struct keys *keys; /* of an object */
} series;

static lk_node comma_first(lk_nfa *nfa, void *user, lk_node next)
{
    const series *s = user;
    (void)nfa;
    return punctuation(s->b, ',', s->element(s, next));
}

static lk_node comma_last(lk_nfa *nfa, void *user, lk_node next)
{
    const series *s = user;
    (void)nfa;
    return s->element(s, punctuation(s->b, ',', next));
}

/* One or more elements, which bring a container that has `before` within `count`. */
static lk_node build_series(series *s, lk_limits count, size_t before, lk_node close)
{
    lk_nfa *nfa = s->b->nfa;
    if (count.most <= before)
        return LK_NFA_DEAD;
    const uint32_t least = lk_repeat_count(lk_max(count.least, before + 1) - before - 1);
    if (count.most != SIZE_MAX) {
        const uint32_t most = lk_repeat_count(count.most - before - 1);
        return s->element(s, lk_nfa_repeat(nfa, comma_first, s, least, most, close));
    }
    /* The loop holds the only copy of the element, or nesting would double the nodes. */
    const lk_node after = lk_nfa_hole(nfa), loop = s->element(s, after);
    lk_nfa_patch(nfa, after, more_or(s->b, loop, close));
    return lk_nfa_repeat(nfa, comma_last, s, least, least, loop);
}

static lk_node item_at(lk_build *b, lk_conjunction constraints, size_t index, lk_node next)
{
    if (!lk_build_spend(b, constraints.end - constraints.first))
        return LK_NFA_DEAD;
    EACH_CONSTRAINT (i, constraints) {
        const lk_schema *schema = b->stack[i].schema;
        if (schema)
            schema = index < schema->prefix.count ? &schema->prefix.at[index] : schema->items;
        lk_build_push(b, i, schema, json_array_get(b->stack[i].literal, index));
    }
    return lk_build_value(b, constraints.end, LK_JSON_ANY, spaces(b, next));
}

static lk_node later_item(const series *s, lk_node next)
{
    return item_at(s->b, s->constraints, SIZE_MAX, next);
}

lk_node lk_build_array(lk_build *b, lk_conjunction constraints, lk_node next)
{
    lk_limits count = {0, SIZE_MAX};
    size_t prefix = 0;
    EACH_CONSTRAINT (i, constraints) {
        const lk_schema *schema = b->stack[i].schema;
        const size_t size = json_array_size(b->stack[i].literal);
        if (schema)
            lk_build_limit(b, &count, schema, schema->item_count, "minItems", "maxItems");
        else
            count = (lk_limits){lk_max(count.least, size), lk_min(count.most, size)};
        prefix = lk_max(prefix, schema ? schema->prefix.count : size);
    }
    if (count.least > count.most)
        return LK_NFA_DEAD;
    prefix = lk_min(prefix, count.most);

    const lk_node close = lk_nfa_text(b->nfa, "]", 1, next);
    series later = {b, constraints, later_item, NULL};
    lk_node items = build_series(&later, count, prefix, close);
    for (size_t i = prefix; i--;)
        items = item_at(b, constraints, i,
                        more_or(b, items, i + 1 < count.least ? LK_NFA_DEAD : close));
    return punctuation(b, '[', lk_nfa_either(b->nfa, items, count.least ? LK_NFA_DEAD : close));
}

/* The names that an object's constraints mention, in order. */
typedef struct keys {
    const char **names;
    size_t count, capacity;
    json_t *required; /* true or false for each name */
    size_t required_count;
    int has_others; /* other names are generated too */
} keys;

static void add_key(lk_build *b, keys *k, const char *name, int is_required)
{
    if (!lk_build_spend(b, KEY_STEPS + strlen(name) / 4))
        return;
    const json_t *known = json_object_get(k->required, name);
    if (json_is_true(known) ||
        !lk_build_check(b, lk_reserve(&k->names, &k->capacity, k->count + 1, sizeof name)))
        return;
    if (json_object_set_new_nocheck(k->required, name, json_boolean(is_required)))
        lk_build_check(b, lk_fail(LK_ERR_MEMORY, "out of memory while compiling the schema"));
    else if (!known)
        k->names[k->count++] = name;
    k->required_count += (size_t)is_required;
}

static void collect_keys(lk_build *b, lk_conjunction constraints, keys *k)
{
    int declares = 0, allows = 0, forbids = 0;
    const char *name;
    json_t *value;
    EACH_CONSTRAINT (i, constraints) {
        const lk_constraint constraint = b->stack[i];
        /* Beside a literal, a name that is merely declared would be left out. */
        json_t *source = constraint.schema && !constraints.literal ? constraint.schema->declared
                                                                   : (json_t *)constraint.literal;
        if (lk_build_spend(b, 1))
            json_object_foreach (source, name, value)
                add_key(b, k, name, constraints.literal != NULL);
        declares |= json_object_size(source) > 0;
        if (constraint.schema && constraint.schema->additional) {
            allows = 1;
            forbids |= !constraint.schema->additional->types;
        }
    }
    EACH_CONSTRAINT (i, constraints) {
        const lk_schema *schema = b->stack[i].schema;
        for (size_t j = 0; schema && j < json_array_size(schema->required) && lk_build_spend(b, 1);
             j++)
            add_key(b, k, json_string_value(json_array_get(schema->required, j)), 1);
        if (schema && schema->tag)
            add_key(b, k, json_string_value(schema->tag), 1);
    }
    k->has_others = !constraints.literal && !forbids && (allows || !declares);
}

/* The colon and the value, for this name, or for the other names if it is NULL. */
static lk_node value_of(lk_build *b, lk_conjunction constraints, const char *name, lk_node next)
{
    if (!lk_build_spend(b, (constraints.end - constraints.first) *
                               (4 + (name ? strlen(name) / 4 : 0))))
        return LK_NFA_DEAD;
    EACH_CONSTRAINT (i, constraints) {
        const lk_constraint constraint = b->stack[i];
        const json_t *literal = json_object_get(constraint.literal, name);
        if (constraint.schema)
            lk_build_push(b, i, lk_schema_property(constraint.schema, name), NULL);
        else if (literal)
            lk_build_push(b, i, NULL, literal);
        else
            next = LK_NFA_DEAD;
    }
    const lk_node value = lk_build_value(b, constraints.end, LK_JSON_ANY, spaces(b, next));
    return spaces(b, punctuation(b, ':', value));
}

/* Pushes each propertyNames. Returns whether there is one. */
static int push_property_names(lk_build *b, lk_conjunction constraints)
{
    EACH_CONSTRAINT (i, constraints)
        if (b->stack[i].schema)
            lk_build_push(b, i, b->stack[i].schema->names, NULL);
    return b->top > constraints.end;
}

static lk_node named_member(lk_build *b, lk_conjunction constraints, const char *name, lk_node next)
{
    const lk_node value = value_of(b, constraints, name, next);
    if (value == LK_NFA_DEAD || !push_property_names(b, constraints))
        return lk_build_quoted(b, (lk_text){name, strlen(name)}, value);
    json_t *literal = json_string_nocheck(name);
    if (!literal)
        lk_build_check(b, lk_fail(LK_ERR_MEMORY, "out of memory while compiling the schema"));
    lk_build_push(b, LK_NO_PARENT, NULL, literal);
    const lk_node entry = lk_build_value(b, constraints.end, LK_JSON_STRING, value);
    json_decref(literal);
    return entry;
}

static lk_status add_quoted(lk_map *trie, const char *name)
{
    lk_bytes quoted = {0};
    lk_status status = lk_json_quote(&quoted, lk_span_of(name));
    if (status == LK_OK)
        status = lk_trie_add(trie, lk_bytes_span(&quoted), 0);
    free(quoted.data);
    return status;
}

static lk_node any_name(const series *s, lk_node next)
{
    push_property_names(s->b, s->constraints);
    return lk_build_value(s->b, s->constraints.end, LK_JSON_STRING, next);
}

/* A name that is none of the keys. In the plain spelling, no escape can disguise one. */
static lk_node other_name(const series *s, lk_node next)
{
    lk_build *b = s->b;
    lk_nfa scratch, *nfa = b->nfa;
    lk_nfa_init(&scratch);
    scratch.unrolls = 1;
    b->nfa = &scratch;
    b->plain = 1;
    const lk_node allowed = any_name(s, LK_NFA_MATCH);
    b->plain = 0;

    lk_map trie = {0};
    for (size_t i = 0; i < s->keys->count; i++)
        if (lk_build_spend(b, strlen(s->keys->names[i]) * KEY_STEPS))
            lk_build_check(b, add_quoted(&trie, s->keys->names[i]));
    const lk_node fresh = lk_build_spend(b, trie.count * TRIE_STEPS + 2 * scratch.count)
                              ? lk_nfa_outside(&scratch, &trie, LK_NFA_MATCH)
                              : LK_NFA_DEAD;
    free(trie.buckets);
    b->nfa = nfa;
    const lk_node entry = lk_nfa_both(nfa, &scratch, fresh, allowed, next);
    lk_nfa_free(&scratch);
    return entry;
}

/* It is a detour, as only the text can tell whether a name is left for it. */
static lk_node other_member(const series *s, lk_node next)
{
    const lk_node value = value_of(s->b, s->constraints, NULL, next);
    if (value == LK_NFA_DEAD || s->b->nfa->status != LK_OK)
        return LK_NFA_DEAD;
    const size_t first = s->b->nfa->count;
    const lk_node name = s->keys->count ? other_name(s, value) : any_name(s, value);
    lk_nfa_mark_name(s->b->nfa, first);
    return lk_nfa_detour(s->b->nfa, name);
}

/* The automaton does not count optional names, and a match may depend on no other name but an
 * object's first. */
static lk_status check_countable(const lk_build *b, const lk_schema *schema, const keys *k)
{
    const lk_limits count = schema->property_count;
    const int has_optional = k->count > k->required_count;
    if (count.least > lk_max(k->required_count, 1))
        return lk_fail_at(&b->tree->document, schema->json, LK_ERR_UNSUPPORTED,
                          "minProperties is not supported above 1 and the number required");
    if (has_optional && count.most != SIZE_MAX && (k->has_others || count.most < k->count))
        return lk_fail_at(&b->tree->document, schema->json, LK_ERR_UNSUPPORTED,
                          "maxProperties is not supported beside optional properties");
    return LK_OK;
}

static lk_node build_members(lk_build *b, lk_conjunction constraints, const keys *k, lk_node next)
{
    lk_limits count = {0, SIZE_MAX};
    EACH_CONSTRAINT (i, constraints) {
        const lk_schema *schema = b->stack[i].schema;
        if (!schema)
            continue;
        lk_build_limit(b, &count, schema, schema->property_count, "minProperties", "maxProperties");
        if (!constraints.literal && !lk_build_check(b, check_countable(b, schema, k)))
            return LK_NFA_DEAD;
    }
    if (lk_max(count.least, k->required_count) > count.most ||
        (constraints.literal && count.least > k->count))
        return LK_NFA_DEAD;

    lk_node close = lk_nfa_text(b->nfa, "}", 1, next); /* dead while a required name is to come */
    series others = {b, constraints, other_member, k};
    lk_node members = k->has_others ? build_series(&others, count, k->count, close) : LK_NFA_DEAD;
    /* An object's first name repeats none, so it needs no detour. */
    const lk_node first_other =
        !k->required_count && b->nfa->status == LK_OK ? b->nfa->nodes[members].next : LK_NFA_DEAD;
    for (size_t i = k->count; i--;) {
        const lk_node member =
            named_member(b, constraints, k->names[i], more_or(b, members, close));
        if (json_is_true(json_object_get(k->required, k->names[i])))
            members = close = LK_NFA_DEAD;
        members = lk_nfa_either(b->nfa, member, members);
    }
    members = lk_nfa_either(b->nfa, members, first_other);
    return punctuation(b, '{', lk_nfa_either(b->nfa, members, count.least ? LK_NFA_DEAD : close));
}

lk_node lk_build_object(lk_build *b, lk_conjunction constraints, lk_node next)
{
    keys k = {.required = json_object()};
    collect_keys(b, constraints, &k);
    const lk_node entry =
        lk_build_spend(b, KEY_STEPS) ? build_members(b, constraints, &k, next) : LK_NFA_DEAD;
    json_decref(k.required);
    free(k.names);
    return entry;
}
