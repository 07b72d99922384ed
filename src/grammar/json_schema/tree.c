#include "grammar/json_schema/tree.h"

#define MAX_PASSES 64

/* Parts mostly lead to later ones, so a pass from the end settles most. One that is left unmarked
 * only takes more nodes under a max_depth. */
static void mark_finite(lk_schema_tree *tree)
{
    for (int pass = 0, changed = 1; changed && pass < MAX_PASSES; pass++) {
        changed = 0;
        for (size_t i = tree->count; i--;) {
            lk_schema *part = &tree->parts[i];
            int is_finite = 1;
            for (size_t j = 0; j < part->children.count; j++)
                is_finite &= part->children.at[j].is_finite;
            for (const lk_assertion *a = tree->assertions + part->first, *end = a + part->count;
                 a < end; a++)
                is_finite &= a->kind != LK_ASSERT_REFERENCE || a->schemas.at->is_finite;
            changed |= is_finite != part->is_finite;
            part->is_finite = is_finite;
        }
    }
}

lk_status lk_schema_tree_read(lk_schema_tree *tree, lk_text text)
{
    json_t *root;
    LK_TRY(lk_document_parse(&tree->document, text));
    LK_TRY(lk_schema_find_root(&tree->document, &root));
    if (!(tree->parts = lk_pages_alloc(LK_SCHEMA_MAX_PARTS * sizeof *tree->parts, 0)))
        return LK_ERR_MEMORY;
    LK_TRY(lk_reserve(&tree->assertions, &tree->assertion_capacity, 1, sizeof *tree->assertions));
    tree->resolver = (lk_resolver){.document = &tree->document, .root = root};
    if (!(tree->made = json_array()))
        return lk_schema_out_of_memory();
    LK_TRY(lk_schema_read_keywords(tree, root));
    mark_finite(tree);
    return LK_OK;
}

void lk_schema_tree_free(lk_schema_tree *tree)
{
    lk_pages_free(tree->parts, LK_SCHEMA_MAX_PARTS * sizeof *tree->parts);
    free(tree->assertions);
    lk_resolver_free(&tree->resolver);
    json_decref(tree->made);
    lk_document_free(&tree->document);
}
