/* unevaluatedItems and unevaluatedProperties. Which elements the other keywords evaluate depends on
 * the branches that hold, so the formula is split into cases, and each gets an atom of its own. */
#include "grammar/json_schema/formula.h"

/* NOLINTBEGIN(misc-no-recursion): the depth of a formula is limited, and so is `depth` */

static int evaluates(lk_logic *l, const lk_formula *f, unsigned type)
{
    const lk_assertion_kind kind = f->is.kind;
    if (kind == LK_ASSERT_ITEMS || kind == LK_ASSERT_MEMBERS || kind == LK_ASSERT_UNEVALUATED)
        return f->is.polarity == LK_HOLDS && f->is.types == type && f->is.schema;
    EACH_OPERAND (operand, f)
        if (lk_spend(l, 1) && evaluates(l, *operand, type))
            return 1;
    return 0;
}

/* Adds the atom to each case of the formula, with the atoms of that case that evaluate. */
static lk_formula *add_unevaluated(lk_logic *l, lk_formula *f, lk_atom atom, unsigned depth)
{
    const size_t first = l->stack.count;
    lk_formula *part;
    if (!(f->some_types & atom.types) || !lk_spend(l, depth > LK_SCHEMA_MAX_NESTING ? SIZE_MAX : 1))
        return f;
    EACH_CONJUNCT (part, f)
        if (part->is.kind == LK_ASSERT_ANY_OF && evaluates(l, part, atom.types)) {
            EACH_OPERAND (branch, part)
                lk_push(l,
                        add_unevaluated(l, lk_replace(l, f, part_index, *branch), atom, depth + 1));
            return lk_any(l, first);
        }
    EACH_CONJUNCT (part, f)
        if (evaluates(l, part, atom.types))
            lk_push(l, part);
    return lk_both(l, f, lk_unevaluated_formula(l, atom, first));
}

/* NOLINTEND(misc-no-recursion) */

lk_formula *lk_with_unevaluated(lk_logic *l, lk_formula *f, const lk_schema *schema,
                                lk_polarity polarity, uint32_t path)
{
    lk_atom atom = {LK_ASSERT_UNEVALUATED, polarity, LK_JSON_ARRAY, .path = path,
                    .schema = schema->unevaluated_items};
    if (atom.schema)
        f = add_unevaluated(l, f, atom, 0);
    atom.types = LK_JSON_OBJECT;
    atom.schema = schema->unevaluated_properties;
    return atom.schema ? add_unevaluated(l, f, atom, 0) : f;
}
