/* What a schema says of a value, as a formula in negation normal form: conjunctions and
 * disjunctions of *atoms*. Equal formulas are one object (hash consing), so they can key a table.
 *
 * A formula may say more than its schema, but never less: whatever cannot be negated for sure is
 * false under a negation. Everything that is done to a formula keeps that, so guards are sound.
 *
 * A failure is kept in the NFA's status, and every later function returns logic->never. */
#ifndef LK_GRAMMAR_JSON_SCHEMA_FORMULA_H
#define LK_GRAMMAR_JSON_SCHEMA_FORMULA_H

#include "base/map.h"
#include "grammar/json_schema/tree.h"
#include "grammar/regex/regex.h"

typedef enum lk_polarity {
    LK_HOLDS,
    LK_FAILS,
    LK_HOLDS_HIDDEN, /* under two negations, where it declares and evaluates no property */
    LK_POLARITIES
} lk_polarity;

/* Its fields are those of lk_assertion. An atom says nothing of a value that has none of `types`,
 * even if it fails, except that a constant which holds is the only value. */
typedef struct lk_atom {
    lk_assertion_kind kind;
    lk_polarity polarity;
    unsigned types, bound;
    uint32_t path;   /* translate.c's count of recursion, for the schemas inside */
    size_t progress; /* derive.c's count: of items that have come, or names that have not */
    lk_limits limits;
    lk_span text;       /* a number as it was written, a string, a pattern or a format's regex */
    const json_t *json; /* a set of names, or a constant whose items or members are meant */
    const lk_schema *schema; /* with the items or members, or for them to fit */
} lk_atom;

#define LK_CONSTANT_AS_INTEGER 1u /* as a constant's `bound`: 1.0 is to be written as 1 */

enum {
    LK_TRAIT_NEGATES = 1,  /* some atom in it fails */
    LK_TRAIT_DECLARES = 2, /* some atom in it declares properties */
    LK_TRAIT_SHAPES = 4    /* some atom in it asks something of an array or an object */
};

/* Its kind is LK_ASSERT_TYPE, _ALL_OF, _ANY_OF or that of an atom. */
typedef struct lk_formula {
    lk_atom is;
    uint32_t id, depth;
    unsigned some_types; /* it holds for no value of another type */
    unsigned all_types;  /* it holds for every value of these */
    unsigned traits;
    const lk_schema *place; /* where it came from first, for messages */
    lk_regex *regex;        /* of a pattern or a format, once it is parsed */
    uint32_t mark;          /* formula.c's scratch */
    size_t count;
    struct lk_formula *operands[];
} lk_formula;

#define EACH_OPERAND(operand, formula)                       \
    for (lk_formula *const *(operand) = (formula)->operands; \
         (operand) < (formula)->operands + (formula)->count; (operand)++)

typedef struct lk_formulas {
    lk_formula **at;
    size_t count, capacity;
} lk_formulas;

/* One way in which a container can go on: with an element that fits `value`, and then `rest`. */
typedef struct lk_move {
    lk_formula *value, *rest;
    int is_declared; /* the way has the member's name in `properties` or `patternProperties` */
} lk_move;

typedef struct lk_path {
    uint32_t parent;
    const json_t *target; /* that was entered since the parent, or NULL */
    size_t recurrences;
    uint64_t hash; /* of those, and of all targets in any order */
} lk_path;

/* The formulas of one schema. Set the first three fields, and zero the others. */
typedef struct lk_logic {
    const lk_schema_tree *tree;
    size_t max_depth;
    lk_nfa *nfa; /* its status is the whole compiler's */

    size_t steps;
    int is_explained; /* the failure has its message, which is not about size */
    lk_formula *never, *always;
    lk_formulas all;   /* by id */
    lk_formulas stack; /* operands that wait for lk_all() or lk_any() */
    lk_map interned, restricted;
    uint32_t mark;
    lk_unicode unicode;

    /* translate.c */
    lk_map translated, targets, path_ids;
    lk_path *paths;
    size_t path_capacity;
    uint8_t *is_open; /* [tree->count]: its translation has begun */
    unsigned nesting;
    int met_depth;            /* max_depth cut something short */
    const lk_schema *negator; /* the first schema that negates another */

    /* derive.c */
    lk_move *moves;
    size_t move_count, move_capacity;
} lk_logic;

/* Call lk_logic_free() after a failure too. */
lk_status lk_logic_init(lk_logic *logic);
void lk_logic_free(lk_logic *logic);

/* Counts work in steps of a few nanoseconds. Returns 0 after a failure, for this reason
 * or another. */
int lk_spend(lk_logic *logic, size_t steps);

/* Keeps a failure whose message is set. Returns whether all is still well. */
int lk_check(lk_logic *logic, lk_status status);

lk_formula *lk_types(lk_logic *logic, unsigned types);
lk_formula *lk_atom_formula(lk_logic *logic, lk_atom atom);
lk_formula *lk_string_formula(lk_logic *logic, lk_span text, lk_polarity polarity);

/* Push operands, and then pop those from `first` on as a conjunction or a disjunction. */
void lk_push(lk_logic *logic, lk_formula *formula);
lk_formula *lk_all(lk_logic *logic, size_t first);
lk_formula *lk_any(lk_logic *logic, size_t first);
lk_formula *lk_both(lk_logic *logic, lk_formula *a, lk_formula *b);
lk_formula *lk_either(lk_logic *logic, lk_formula *a, lk_formula *b);

/* Pushes the atoms of a formula, perhaps more than once, for the caller to pop. */
void lk_push_atoms(lk_logic *logic, lk_formula *formula);

/* An LK_ASSERT_UNEVALUATED. It pops as its operands the distinct atoms that evaluate elements. */
lk_formula *lk_unevaluated_formula(lk_logic *logic, lk_atom atom, size_t first);

/* The conjunction with `operand` in place of the one at `index`. */
lk_formula *lk_replace(lk_logic *logic, lk_formula *formula, size_t index, lk_formula *operand);

/* A formula that says the same of the values of these types, and has no atoms for others. */
lk_formula *lk_restrict(lk_logic *logic, lk_formula *formula, unsigned types);

/* Any formula is a conjunction, if only of itself. */
static inline size_t lk_conjunct_count(const lk_formula *f)
{
    return f->is.kind == LK_ASSERT_ALL_OF ? f->count : f->all_types != LK_JSON_ANY;
}

static inline lk_formula *lk_conjunct(lk_formula *f, size_t index)
{
    if (index >= lk_conjunct_count(f))
        return NULL;
    return f->is.kind == LK_ASSERT_ALL_OF ? f->operands[index] : f;
}

#define EACH_CONJUNCT(conjunct, formula)                                                     \
    for (size_t conjunct##_index = 0; ((conjunct) = lk_conjunct(formula, conjunct##_index)); \
         conjunct##_index++)

static inline int lk_is_never(const lk_formula *f)
{
    return !f->some_types;
}

static inline int lk_asserts(const lk_formula *f, lk_assertion_kind kind)
{
    return f->is.kind == kind && f->is.polarity != LK_FAILS;
}

/* The limits of a conjunction's own sizes, and the formula without them. */
lk_limits lk_take_size(lk_logic *logic, lk_formula **formula);

/* ---- translate.c ---- */

lk_status lk_translation_init(lk_logic *logic);

/* The formula of a schema, which may be NULL for `true`, or of a constant. Those of their items and
 * members are made when a derivative needs them. */
lk_formula *lk_translate(lk_logic *logic, const lk_schema *schema, lk_polarity polarity,
                         uint32_t path);
lk_formula *lk_translate_constant(lk_logic *logic, const json_t *value, lk_polarity polarity);

/* An object has all of a set of names. */
lk_formula *lk_names_formula(lk_logic *logic, const json_t *names, lk_polarity polarity);

/* One pattern of a schema's patternProperties. */
lk_formula *lk_pattern_formula(lk_logic *logic, const lk_schema *schema, const char *pattern,
                               lk_polarity polarity);

/* ---- unevaluated.c ---- */

/* Adds a schema's unevaluatedItems and unevaluatedProperties to the formula of its
 * other keywords. */
lk_formula *lk_with_unevaluated(lk_logic *logic, lk_formula *formula, const lk_schema *schema,
                                lk_polarity polarity, uint32_t path);

/* ---- constant.c ---- */

/* Whether a formula is sure to hold for the string or number of a constant. */
int lk_holds_for(lk_logic *logic, lk_formula *formula, const lk_formula *constant);

/* The parsed regex of a pattern or a format. NULL after a failure. */
const lk_regex *lk_regex_of(lk_logic *logic, lk_formula *atom);

/* The numbers that the bounds of a conjunction leave. */
lk_bounds lk_bounds_of(lk_logic *logic, lk_formula *formula);

/* ---- derive.c ---- */

/* The next item of an array, or a member of an object. Each name that the atoms mention must come
 * once, as present or absent, before any open name does. */
typedef struct lk_element {
    const char *name;  /* NULL for an item or an open name */
    lk_formula *names; /* what an open name is known to fit */
    int is_absent;
} lk_element;

/* Antimirov's derivative of a formula that is restricted to arrays or to objects. Pushes its moves
 * on logic->moves, for the caller to pop, and returns the index of the first. */
size_t lk_derive(lk_logic *logic, lk_formula *formula, lk_element element);

/* What is left to ask of an object that lacks a name. */
lk_formula *lk_without(lk_logic *logic, lk_formula *formula, const char *name);

/* Whether the container may end here. */
int lk_may_close(lk_logic *logic, const lk_formula *formula);

/* What an atom of items or members asks of one. For an atom that fails: how this one can
 * fail it. */
lk_formula *lk_element_formula(lk_logic *logic, const lk_formula *atom, lk_element element);

/* What all the atoms of a conjunction that hold ask of it. */
lk_formula *lk_known_of(lk_logic *logic, lk_formula *formula, lk_element element);

/* ---- implies.c: quick proofs, which may fail to find what is true ---- */

/* Whether `b` holds for every value of these types that fits `a`. Neither is a derivative. */
int lk_implies(lk_logic *logic, lk_formula *a, lk_formula *b, unsigned types);

/* A conjunction without the negations that its other operands imply. */
lk_formula *lk_prune(lk_logic *logic, lk_formula *formula, unsigned types);

/* Whether it requires a member that no value fits. */
int lk_is_void(lk_logic *logic, lk_formula *formula);

#endif
