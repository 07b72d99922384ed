#include "grammar/json_schema/formula.h"

#include "base/fnv.h"

#define MAX_STEPS 30000000
#define NEW_STEPS 100 /* for each formula, which bounds their memory too */
#define MAX_DEPTH (4 * LK_SCHEMA_MAX_NESTING)

int lk_spend(lk_logic *l, size_t steps)
{
    l->steps = lk_add(l->steps, steps);
    if (l->steps > MAX_STEPS && l->nfa->status == LK_OK)
        l->nfa->status = LK_ERR_LIMIT;
    return l->nfa->status == LK_OK;
}

int lk_check(lk_logic *l, lk_status status)
{
    if (status != LK_OK && l->nfa->status == LK_OK) {
        l->nfa->status = status;
        l->is_explained = 1;
    }
    return l->nfa->status == LK_OK;
}

/* ---- Hash consing. The operands of a new formula are those on the stack from `first` on. ---- */

static uint64_t mix(uint64_t hash, uint64_t value)
{
    return lk_hash(NULL, hash + value);
}

/* The order of the operands makes no difference. */
static uint32_t hash_of(const lk_logic *l, const lk_atom *a, size_t first)
{
    uint64_t hash = lk_fnv_add(LK_FNV_EMPTY, a->text.data, a->text.size);
    hash = mix(hash, (uint64_t)a->path << 32 | a->kind << 16 | a->polarity << 12 | a->bound << 8 |
                         a->types);
    hash = mix(mix(mix(hash, a->progress), a->limits.least), a->limits.most);
    hash = mix(mix(hash, (uintptr_t)a->json), (uintptr_t)a->schema);
    for (size_t i = first; i < l->stack.count; i++)
        hash += mix(0, l->stack.at[i]->id);
    return (uint32_t)hash;
}

static int is_same(const lk_logic *l, const lk_formula *f, const lk_atom *a, size_t first)
{
    const lk_atom *b = &f->is;
    if (a->kind != b->kind || a->polarity != b->polarity || a->types != b->types ||
        a->bound != b->bound || a->path != b->path || a->progress != b->progress ||
        a->limits.least != b->limits.least || a->limits.most != b->limits.most ||
        a->json != b->json || a->schema != b->schema || !lk_span_equals(a->text, b->text) ||
        f->count != l->stack.count - first)
        return 0;
    EACH_OPERAND (operand, f)
        if ((*operand)->mark != l->mark)
            return 0;
    return 1;
}

static unsigned traits_of(const lk_atom *a)
{
    if (a->polarity != LK_HOLDS)
        return LK_TRAIT_NEGATES;
    if (a->kind == LK_ASSERT_MEMBERS && (a->json || a->schema->declared))
        return LK_TRAIT_DECLARES | LK_TRAIT_SHAPES;
    const int is_of_container = a->kind != LK_ASSERT_TYPE && a->types >= LK_JSON_ARRAY;
    return is_of_container && (a->kind != LK_ASSERT_SIZE || a->limits.least) ? LK_TRAIT_SHAPES : 0;
}

static lk_status add_formula(lk_logic *l, const lk_formula *head, size_t first)
{
    const size_t count = l->stack.count - first;
    LK_TRY(lk_reserve(&l->all.at, &l->all.capacity, l->all.count + 1, sizeof(lk_formula *)));
    lk_formula *f = lk_alloc(1, sizeof *f + count * sizeof(lk_formula *));
    if (!f)
        return LK_ERR_MEMORY;
    *f = *head;
    f->id = (uint32_t)l->all.count;
    f->traits = traits_of(&f->is);
    l->all.at[l->all.count++] = f;
    for (; f->count < count; f->count++) {
        lk_formula *operand = f->operands[f->count] = l->stack.at[first + f->count];
        f->traits |= operand->traits;
        f->depth = (uint32_t)lk_max(f->depth, operand->depth + 1);
    }
    lk_spend(l, f->depth > MAX_DEPTH ? SIZE_MAX : NEW_STEPS + 2 * count);
    return LK_OK;
}

/* The operands are distinct, and only they have the current mark. */
static lk_formula *intern(lk_logic *l, const lk_formula *head, size_t first)
{
    const uint32_t hash = hash_of(l, &head->is, first);
    lk_formula *found = l->never;
    for (uint32_t attempt = 0; lk_spend(l, 8 + head->is.text.size / 2); attempt++) {
        lk_map_entry *entry;
        if (!lk_check(l, lk_map_add(&l->interned, attempt, hash, &entry)) ||
            (entry->index > l->all.count && !lk_check(l, add_formula(l, head, first))))
            break;
        if (is_same(l, l->all.at[entry->index - 1], &head->is, first)) {
            found = l->all.at[entry->index - 1];
            break;
        }
    }
    l->stack.count = first;
    return found;
}

lk_formula *lk_types(lk_logic *l, unsigned types)
{
    if (l->always && (!types || types == LK_JSON_ANY))
        return types ? l->always : l->never;
    const lk_formula head = {
        {LK_ASSERT_TYPE, .types = types}, .some_types = types, .all_types = types};
    return intern(l, &head, l->stack.count);
}

/* A fraction that rounds to a whole double is an integer to some readers. */
static unsigned types_of_number(const char *text)
{
    const lk_decimal number = lk_decimal_of(text);
    if (lk_decimal_is_whole(&number))
        return LK_JSON_WHOLE;
    return lk_decimal_rounds_to_whole(&number) ? LK_JSON_NUMBER : LK_JSON_FRACTION;
}

lk_formula *lk_atom_formula(lk_logic *l, lk_atom atom)
{
    if (atom.polarity == LK_HOLDS_HIDDEN && atom.types < LK_JSON_ARRAY)
        atom.polarity = LK_HOLDS; /* only containers have something to hide */
    const int is_counted = atom.kind == LK_ASSERT_SIZE || atom.kind == LK_ASSERT_CONTAINS;
    if (is_counted && !atom.limits.least && atom.limits.most == SIZE_MAX)
        return l->always;
    lk_formula head = {atom, .some_types = LK_JSON_ANY, .all_types = LK_JSON_ANY & ~atom.types};
    if (lk_asserts(&head, LK_ASSERT_CONST)) {
        head.some_types =
            atom.types == LK_JSON_STRING ? atom.types : types_of_number(atom.text.data);
        head.all_types = 0;
    }
    return intern(l, &head, l->stack.count);
}

lk_formula *lk_string_formula(lk_logic *l, lk_span text, lk_polarity polarity)
{
    return lk_atom_formula(
        l, (lk_atom){LK_ASSERT_CONST, polarity, .types = LK_JSON_STRING, .text = text});
}

/* ---- Conjunctions and disjunctions. ---- */

void lk_push(lk_logic *l, lk_formula *formula)
{
    lk_formulas *s = &l->stack;
    if (lk_spend(l, 1) &&
        (s->count < s->capacity ||
         lk_check(l, lk_reserve(&s->at, &s->capacity, s->count + 1, sizeof(lk_formula *)))))
        s->at[s->count++] = formula;
}

static void fold_types(lk_formula *head, const lk_formula *operand)
{
    if (head->is.kind == LK_ASSERT_ALL_OF) {
        head->some_types &= operand->some_types;
        head->all_types &= operand->all_types;
    } else {
        head->some_types |= operand->some_types;
        head->all_types |= operand->all_types;
    }
}

/* Keeps an operand unless it repeats one, or the types alone say as much. */
static void keep(lk_logic *l, const lk_formula *head, lk_formula *kept, lk_formula *operand)
{
    const unsigned open = head->is.kind == LK_ASSERT_ALL_OF
                              ? head->some_types & ~operand->all_types
                              : operand->some_types & ~head->all_types;
    if (!open || operand->mark == l->mark)
        return;
    operand->mark = l->mark;
    fold_types(kept, operand);
    lk_push(l, operand);
}

/* A conjunction with a constant is that constant, or nothing. NULL if it has none. */
static lk_formula *settle_constant(lk_logic *l, size_t first)
{
    lk_formula *constant = NULL;
    int is_integer = 0;
    for (size_t i = first; i < l->stack.count; i++) {
        if (!constant && lk_asserts(l->stack.at[i], LK_ASSERT_CONST))
            constant = l->stack.at[i];
        is_integer |= l->stack.at[i]->is.kind == LK_ASSERT_INTEGER;
    }
    if (constant && is_integer) {
        lk_atom respelled = constant->is;
        respelled.bound = LK_CONSTANT_AS_INTEGER;
        constant = lk_atom_formula(l, respelled);
    }
    for (size_t i = first; constant && i < l->stack.count; i++)
        if (!lk_spend(l, 1) || !lk_holds_for(l, l->stack.at[i], constant))
            return l->never;
    return constant;
}

/* NOLINTBEGIN(misc-no-recursion): MAX_DEPTH bounds it */

static lk_formula *combine(lk_logic *l, lk_assertion_kind kind, size_t first)
{
    const size_t end = l->stack.count;
    const int is_all = kind == LK_ASSERT_ALL_OF;
    const unsigned neutral = is_all ? LK_JSON_ANY : 0;
    lk_formula head = {{.kind = kind}, .some_types = neutral, .all_types = neutral}, kept = head;
    for (size_t i = first; i < end; i++)
        fold_types(&head, l->stack.at[i]);
    if (end == first + 1 || head.some_types == head.all_types) {
        l->stack.count = first;
        return end == first + 1 ? l->stack.at[first] : lk_types(l, head.some_types);
    }

    l->mark++;
    for (size_t i = first; i < end; i++) {
        lk_formula *operand = l->stack.at[i];
        if (operand->is.kind != kind)
            keep(l, &head, &kept, operand);
        else if (lk_spend(l, operand->count))
            EACH_OPERAND (inner, operand)
                keep(l, &head, &kept, *inner);
    }
    if (is_all ? kept.some_types != head.some_types : kept.all_types != head.all_types) {
        lk_formula *types = lk_types(l, is_all ? head.some_types : head.all_types);
        types->mark = l->mark;
        lk_push(l, types);
    }
    lk_formula *result = is_all ? settle_constant(l, end) : NULL;
    if (result && result->some_types & ~head.some_types)
        result = l->never;
    if (!result)
        result = l->stack.count == end + 1 ? l->stack.at[end] : intern(l, &head, end);
    l->stack.count = first;
    return result;
}

lk_formula *lk_all(lk_logic *l, size_t first)
{
    lk_formula *result = combine(l, LK_ASSERT_ALL_OF, first);
    return lk_spend(l, 2) ? result : l->never;
}

lk_formula *lk_any(lk_logic *l, size_t first)
{
    lk_formula *result = combine(l, LK_ASSERT_ANY_OF, first);
    return lk_spend(l, 2) ? result : l->never;
}

static size_t push_two(lk_logic *l, lk_formula *a, lk_formula *b)
{
    const size_t first = l->stack.count;
    lk_push(l, a);
    lk_push(l, b);
    return first;
}

lk_formula *lk_both(lk_logic *l, lk_formula *a, lk_formula *b)
{
    return lk_all(l, push_two(l, a, b));
}

lk_formula *lk_either(lk_logic *l, lk_formula *a, lk_formula *b)
{
    return lk_any(l, push_two(l, a, b));
}

lk_formula *lk_replace(lk_logic *l, lk_formula *f, size_t index, lk_formula *operand)
{
    const size_t first = l->stack.count;
    for (size_t i = 0; i < lk_conjunct_count(f); i++)
        lk_push(l, i == index ? operand : lk_conjunct(f, i));
    return lk_all(l, first);
}

lk_formula *lk_restrict(lk_logic *l, lk_formula *f, unsigned types)
{
    if (!(f->some_types & types) || !lk_spend(l, 2))
        return l->never;
    if (!(types & ~f->all_types))
        return l->always;
    if (f->is.kind != LK_ASSERT_ALL_OF && f->is.kind != LK_ASSERT_ANY_OF)
        return f->is.kind == LK_ASSERT_TYPE ? lk_types(l, f->is.types & types) : f;
    const lk_map_entry *known = lk_map_find(&l->restricted, f->id, types);
    if (known)
        return l->all.at[known->id];
    const size_t first = l->stack.count;
    EACH_OPERAND (operand, f)
        lk_push(l, lk_restrict(l, *operand, types));
    lk_formula *result = combine(l, f->is.kind, first);
    lk_map_entry *entry;
    if (!lk_check(l, lk_map_add(&l->restricted, f->id, types, &entry)))
        return l->never;
    entry->id = (int32_t)result->id;
    return result;
}

void lk_push_atoms(lk_logic *l, lk_formula *f)
{
    if (f->is.kind != LK_ASSERT_ALL_OF && f->is.kind != LK_ASSERT_ANY_OF)
        lk_push(l, f);
    else if (lk_spend(l, 2))
        EACH_OPERAND (operand, f)
            lk_push_atoms(l, *operand);
}

/* NOLINTEND(misc-no-recursion) */

lk_formula *lk_unevaluated_formula(lk_logic *l, lk_atom atom, size_t first)
{
    l->mark++;
    for (size_t i = first; i < l->stack.count; i++)
        l->stack.at[i]->mark = l->mark;
    const lk_formula head = {atom, .some_types = LK_JSON_ANY,
                             .all_types = LK_JSON_ANY & ~atom.types};
    return intern(l, &head, first);
}

lk_limits lk_take_size(lk_logic *l, lk_formula **formula)
{
    lk_limits size = {0, SIZE_MAX};
    const size_t first = l->stack.count;
    lk_formula *atom;
    EACH_CONJUNCT (atom, *formula)
        if (atom->is.kind == LK_ASSERT_SIZE)
            size = (lk_limits){lk_max(size.least, atom->is.limits.least),
                               lk_min(size.most, atom->is.limits.most)};
        else
            lk_push(l, atom);
    *formula = lk_all(l, first);
    return size;
}

lk_status lk_logic_init(lk_logic *l)
{
    l->never = lk_types(l, 0);
    l->always = lk_types(l, LK_JSON_ANY);
    LK_TRY(l->nfa->status);
    return lk_translation_init(l);
}

void lk_logic_free(lk_logic *l)
{
    for (size_t i = 0; i < l->all.count; i++) {
        if (l->all.at[i]->regex)
            lk_regex_free(l->all.at[i]->regex);
        free(l->all.at[i]->regex);
        free(l->all.at[i]);
    }
    free(l->all.at);
    free(l->stack.at);
    free(l->interned.buckets);
    free(l->restricted.buckets);
    lk_unicode_free(&l->unicode);
    free(l->translated.buckets);
    free(l->targets.buckets);
    free(l->path_ids.buckets);
    free(l->paths);
    free(l->is_open);
    free(l->moves);
}
