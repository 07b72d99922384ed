/* Proofs that one formula implies another. Their main use is oneOf: where a type, a constant or a
 * required property tells a branch from the others, their negations need not be enforced. */
#include "grammar/json_schema/formula.h"

#define MAX_DEPTH 24
#define MAX_PROOF_STEPS 100000

typedef struct prover {
    lk_logic *l;
    size_t last_step; /* of the logic, at which it gives up */
    int depth;
} prover;

static int is_size_within(lk_logic *l, lk_formula *a, lk_limits limits, unsigned type)
{
    a = lk_restrict(l, a, type);
    const lk_limits size = lk_take_size(l, &a);
    return size.least >= limits.least && size.most <= limits.most;
}

/* NOLINTBEGIN(misc-no-recursion): to MAX_DEPTH */

static int implies(prover p, lk_formula *a, lk_formula *b, unsigned types);

static int lacks_a_name(prover p, lk_formula *a, const json_t *names)
{
    const char *name;
    json_t *unused;
    json_object_foreach ((json_t *)names, name, unused)
        if (lk_is_never(lk_known_of(p.l, a, (lk_element){.name = name})))
            return 1;
    return 0;
}

static int fails_by_a_required_member(prover p, lk_formula *a, const lk_formula *failing)
{
    const char *name;
    json_t *unused;
    lk_formula *atom;
    EACH_CONJUNCT (atom, a) {
        if (!lk_asserts(atom, LK_ASSERT_REQUIRED))
            continue;
        json_object_foreach ((json_t *)atom->is.json, name, unused) {
            const lk_element member = {.name = name};
            lk_formula *failure = lk_element_formula(p.l, failing, member);
            if (!lk_is_never(failure) &&
                implies(p, lk_known_of(p.l, a, member), failure, LK_JSON_ANY))
                return 1;
        }
    }
    return 0;
}

static int implies_atom(prover p, lk_formula *a, const lk_formula *atom, unsigned types)
{
    if (types != atom->is.types)
        return 0;
    if (atom->is.kind == LK_ASSERT_SIZE)
        return is_size_within(p.l, a, atom->is.limits, types);
    if (atom->is.polarity != LK_FAILS)
        return 0;
    if (atom->is.kind == LK_ASSERT_REQUIRED)
        return lacks_a_name(p, a, atom->is.json);
    return atom->is.kind == LK_ASSERT_MEMBERS && fails_by_a_required_member(p, a, atom);
}

/* For each type, some operand of `b` follows. */
static int implies_some(prover p, lk_formula *a, const lk_formula *b, unsigned types)
{
    for (unsigned type = 1; type <= types; type <<= 1) {
        int follows = !(types & type);
        for (size_t i = 0; !follows && i < b->count; i++)
            follows = implies(p, a, b->operands[i], type);
        if (!follows)
            return 0;
    }
    return 1;
}

static int implies(prover p, lk_formula *a, lk_formula *b, unsigned types)
{
    types &= a->some_types & ~b->all_types;
    if (!types || a == b)
        return 1;
    if (types & ~b->some_types || ++p.depth > MAX_DEPTH || !lk_spend(p.l, 2) ||
        p.l->steps > p.last_step)
        return 0;
    if (lk_asserts(a, LK_ASSERT_CONST))
        return lk_holds_for(p.l, b, a);
    if (a->is.kind == LK_ASSERT_ANY_OF || b->is.kind == LK_ASSERT_ALL_OF) {
        const int splits_a = a->is.kind == LK_ASSERT_ANY_OF;
        EACH_OPERAND (operand, splits_a ? a : b)
            if (!implies(p, splits_a ? *operand : a, splits_a ? b : *operand, types))
                return 0;
        return 1;
    }
    if (b->is.kind == LK_ASSERT_ANY_OF ? implies_some(p, a, b, types)
                                       : implies_atom(p, a, b, types))
        return 1;
    if (a->is.kind == LK_ASSERT_ALL_OF && lk_spend(p.l, a->count))
        EACH_OPERAND (operand, a)
            if (*operand == b ||
                ((*operand)->is.kind == LK_ASSERT_ANY_OF &&
                 !((*operand)->traits & LK_TRAIT_NEGATES) && implies(p, *operand, b, types)))
                return 1;
    return 0;
}

/* NOLINTEND(misc-no-recursion) */

int lk_implies(lk_logic *l, lk_formula *a, lk_formula *b, unsigned types)
{
    lk_formula *part;
    EACH_CONJUNCT (part, a) /* callers rely on this case, so it comes before any limit */
        if (part == b)
            return 1;
    return implies((prover){l, l->steps + MAX_PROOF_STEPS, 0}, a, b, types);
}

lk_formula *lk_prune(lk_logic *l, lk_formula *f, unsigned types)
{
    if (!(f->traits & LK_TRAIT_NEGATES))
        return f;
    const size_t first = l->stack.count;
    lk_formula *part;
    EACH_CONJUNCT (part, f)
        if (!(part->traits & LK_TRAIT_NEGATES))
            lk_push(l, part);
    lk_formula *premise = lk_all(l, first);
    EACH_CONJUNCT (part, f)
        if (!(part->traits & LK_TRAIT_NEGATES) || !lk_implies(l, premise, part, types))
            lk_push(l, part);
    return lk_all(l, first);
}

int lk_is_void(lk_logic *l, lk_formula *f)
{
    lk_formula *atom;
    EACH_CONJUNCT (atom, f)
        if (lk_asserts(atom, LK_ASSERT_REQUIRED) &&
            lacks_a_name((prover){.l = l}, f, atom->is.json))
            return 1;
    return 0;
}
