/* Objects. The names that the formula mentions come in a fixed order, each present or absent, and a
 * state of the automaton is a place in that order with the derivative so far. Open names
 * come last. */
#include "grammar/json_schema/build.h"

#define NAME_STEPS 24

typedef struct key {
    const char *name;
    int is_required; /* by some atom, so it may come even where nothing declares it */
} key;

typedef struct edge {
    lk_formula *value;
    uint32_t to;
} edge;

/* States are numbered from 1 in the order of their keys, so that edges lead to later ones. */
typedef struct state {
    lk_formula *formula;
    uint32_t key;
    uint32_t absent;     /* the state without that key, or 0 */
    uint32_t first, end; /* the edges with it */
    lk_node members;     /* one or more, from that key on */
    lk_node close;       /* dead if more must come */
    lk_node after;       /* the member that led here, once it is needed */
} state;

typedef struct object {
    lk_build *b;
    lk_logic *l;
    int is_open; /* names that nothing declares may come */
    int has_patterns;
    json_t *key_indices;
    key *keys;
    state *states;
    edge *edges;
    size_t key_count, key_capacity, state_capacity, edge_count, edge_capacity;
    lk_map known;
    lk_formula *no_key; /* a string that is none of the keys, if open names may come */
} object;

/* ---- The keys. ---- */

/* Constants keep their own order. What only a negation mentions is no declaration. */
typedef enum source { CONSTANTS, PROPERTIES, REQUIRED, NEGATIONS } source;

static void add_key(object *o, const char *name, int is_required)
{
    const json_t *known = json_object_get(o->key_indices, name);
    if (known && o->keys) {
        o->keys[json_integer_value(known)].is_required |= is_required;
    } else if (lk_check(o->l,
                        lk_reserve(&o->keys, &o->key_capacity, o->key_count + 1, sizeof(key)))) {
        if (json_object_set_new_nocheck(o->key_indices, name,
                                        json_integer((json_int_t)o->key_count)))
            lk_check(o->l, lk_schema_out_of_memory());
        else
            o->keys[o->key_count++] = (key){name, is_required};
    }
}

static source source_of(const lk_atom *atom)
{
    if (atom->polarity != LK_HOLDS)
        return NEGATIONS;
    return atom->kind == LK_ASSERT_REQUIRED ? REQUIRED : atom->json ? CONSTANTS : PROPERTIES;
}

static void add_keys(object *o, lk_formula *f, source wanted)
{
    lk_logic *l = o->l;
    const size_t first = l->stack.count;
    lk_push_atoms(l, f);
    for (size_t i = first; i < l->stack.count; i++) {
        const lk_atom *atom = &l->stack.at[i]->is;
        if ((atom->kind != LK_ASSERT_MEMBERS && atom->kind != LK_ASSERT_REQUIRED) ||
            source_of(atom) != wanted)
            continue;
        const char *name;
        json_t *unused;
        json_object_foreach (atom->json ? (json_t *)atom->json : atom->schema->declared, name,
                             unused)
            if (lk_spend(l, NAME_STEPS + strlen(name) / 4))
                add_key(o, name, wanted == REQUIRED);
    }
    l->stack.count = first;
}

/* Undeclared names may come if the schema says what they hold, or declares none. */
static void decide_openness(object *o, lk_formula *f)
{
    lk_logic *l = o->l;
    const size_t first = l->stack.count;
    lk_push_atoms(l, f);
    for (size_t i = first; i < l->stack.count; i++) {
        const lk_atom *atom = &l->stack.at[i]->is;
        if (atom->polarity != LK_HOLDS || !atom->schema || atom->kind == LK_ASSERT_NAMES)
            continue;
        const int is_members = atom->kind == LK_ASSERT_MEMBERS;
        const lk_schema *others = is_members ? atom->schema->additional : atom->schema;
        o->is_open |= others && others->types;
        o->has_patterns |= is_members && atom->schema->patterns;
    }
    l->stack.count = first;
    o->is_open |=
        o->b->params->undeclared_keys || !(o->has_patterns || f->traits & LK_TRAIT_DECLARES);
}

/* ---- The states. ---- */

static uint32_t reach(object *o, lk_formula *f, uint32_t key_index)
{
    lk_map_entry *entry;
    if (lk_is_never(f) ||
        !lk_check(o->l,
                  lk_reserve(&o->states, &o->state_capacity, o->known.count + 2, sizeof(state))) ||
        !lk_check(o->l, lk_map_add(&o->known, f->id, key_index, &entry)))
        return 0;
    if (entry->id < 0)
        o->states[entry->index] = (state){.formula = f, .key = key_index};
    entry->id = 0;
    return entry->index;
}

static void explore(object *o, uint32_t index)
{
    lk_logic *l = o->l;
    state s = o->states[index];
    const key k = o->keys[s.key];
    s.absent = reach(o, lk_without(l, s.formula, k.name), s.key + 1);
    s.first = (uint32_t)o->edge_count;
    const size_t first = lk_derive(l, s.formula, (lk_element){.name = k.name});
    for (size_t i = first; i < l->move_count; i++) {
        const lk_move move = l->moves[i];
        if ((move.is_declared || k.is_required || o->is_open) &&
            lk_check(l, lk_reserve(&o->edges, &o->edge_capacity, o->edge_count + 1, sizeof(edge))))
            o->edges[o->edge_count++] = (edge){move.value, reach(o, move.rest, s.key + 1)};
    }
    l->move_count = first;
    s.end = (uint32_t)o->edge_count;
    o->states[index] = s;
}

/* Returns the number of the first state that is past all keys. */
static uint32_t explore_from(object *o, uint32_t index, size_t key_count)
{
    for (; index <= o->known.count && o->states[index].key < key_count && lk_spend(o->l, 32);
         index++)
        explore(o, index);
    return index;
}

/* A maxProperties that all the keys fit in would only make states count them. */
static lk_formula *without_idle_size(object *o, lk_formula *f)
{
    lk_formula *unsized = f;
    const lk_limits count = lk_take_size(o->l, &unsized);
    if (count.most == SIZE_MAX || count.most < o->key_count || o->is_open || o->has_patterns)
        return f;
    const lk_atom least = {LK_ASSERT_SIZE, .types = LK_JSON_OBJECT,
                           .limits = {count.least, SIZE_MAX}};
    return lk_both(o->l, unsized, lk_atom_formula(o->l, least));
}

/* The names that only negations mention are absent, unless undeclared names may come. Then they
 * come after the others, as far as those have left the negations open. */
static void find_states(object *o, lk_formula *f)
{
    for (source s = CONSTANTS; s < NEGATIONS; s++)
        add_keys(o, f, s);
    const size_t declared = o->key_count;
    f = without_idle_size(o, f);
    if (!o->is_open && !o->has_patterns) {
        add_keys(o, f, NEGATIONS);
        for (; o->key_count > declared; o->key_count--)
            f = lk_without(o->l, f, o->keys[o->key_count - 1].name);
    }
    const uint32_t rest = reach(o, f, 0) ? explore_from(o, 1, declared) : 0;
    if (!rest || (!o->is_open && !o->has_patterns))
        return;
    for (size_t i = rest; i <= o->known.count; i++)
        add_keys(o, o->states[i].formula, NEGATIONS);
    explore_from(o, rest, o->key_count);
    const size_t first = o->l->stack.count;
    for (size_t i = 0; i < o->key_count; i++)
        lk_push(o->l, lk_string_formula(o->l, lk_span_of(o->keys[i].name), LK_FAILS));
    o->no_key = lk_all(o->l, first);
}

static lk_node after_member(object *o, uint32_t index)
{
    state *s = &o->states[index];
    if (!s->after)
        s->after = lk_build_after(o->b, s->members, s->close);
    return s->after;
}

static void build_state(object *o, state *s, lk_node close)
{
    lk_build *b = o->b;
    if (s->key == o->key_count) {
        s->close = lk_may_close(o->l, s->formula) ? close : LK_NFA_DEAD;
        if (o->no_key)
            s->members = lk_build_open_members(b, s->formula, o->no_key, o->is_open, close);
        return;
    }
    lk_node values = LK_NFA_DEAD;
    for (uint32_t i = s->first; i < s->end; i++)
        values = lk_nfa_either(
            b->nfa, values, lk_build_value(b, o->edges[i].value, after_member(o, o->edges[i].to)));
    values = lk_build_spaces(b, lk_build_mark(b, ':', values));
    s->members = lk_build_quoted(b, lk_span_of(o->keys[s->key].name), values);
    if (s->absent) {
        s->members = lk_nfa_either(b->nfa, s->members, o->states[s->absent].members);
        s->close = o->states[s->absent].close;
    }
}

static lk_node refuse_least(object *o, lk_formula *f)
{
    lk_formula *atom;
    EACH_CONJUNCT (atom, f)
        if (atom->is.kind == LK_ASSERT_SIZE && atom->is.limits.least > 1 && atom->place &&
            atom->is.limits.least > o->key_count + 1 && (o->is_open || o->has_patterns))
            return lk_build_refuse(
                o->b, atom,
                "minProperties is not supported here; it may ask for up to 6 "
                "undeclared names, if an enum lists them or any short ones will do");
    return LK_NFA_DEAD;
}

lk_node lk_build_object(lk_build *b, lk_formula *f)
{
    object o = {.b = b, .l = b->logic, .key_indices = json_object()};
    decide_openness(&o, f);
    find_states(&o, f);
    const lk_node close = lk_nfa_text(b->nfa, "}", 1, LK_NFA_MATCH);
    for (size_t i = o.known.count; i && lk_spend(o.l, 32); i--)
        build_state(&o, &o.states[i], close);
    lk_node entry = LK_NFA_DEAD;
    if (o.known.count && lk_spend(o.l, 0))
        entry =
            lk_build_mark(b, '{', lk_nfa_either(b->nfa, o.states[1].members, o.states[1].close));
    if (entry == LK_NFA_DEAD)
        refuse_least(&o, f);
    json_decref(o.key_indices);
    free(o.keys);
    free(o.states);
    free(o.edges);
    free(o.known.buckets);
    return entry;
}
