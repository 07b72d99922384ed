#include "engine/draft/tree.h"

#include "base/memory.h"

void lk_tree_truncate(lk_draft *draft, size_t count)
{
    while (draft->count > count)
        lk_guard_release(draft->nodes[--draft->count].guard);
}

void lk_tree_destroy(lk_task *task)
{
    if (!task->draft)
        return;
    lk_tree_truncate(task->draft, 0);
    free(task->draft->suffixes.buckets);
    free(task->draft);
    task->draft = NULL;
}

/* The guesses are large, so only their count is cleared. */
static lk_draft_node *append(lk_draft *draft)
{
    lk_draft_node *node = &draft->nodes[draft->count++];
    memset(node, 0, offsetof(lk_draft_node, guesses.list));
    return node;
}

void lk_tree_reset(lk_draft *draft)
{
    lk_tree_truncate(draft, 0);
    lk_draft_node *root = append(draft);
    root->probability = 1;
    root->follows_model = 1;
}

int lk_tree_allows(const lk_task *task, size_t node, int32_t token)
{
    lk_guard_state *guard = lk_tree_guard(task, node);
    size_t refused = 0;
    return (size_t)token < task->request->vocab &&
           (!guard || (lk_guard_find(guard, &token, 1, &refused) == LK_OK && !refused));
}

/* The row must have a position for each node, as they borrow its next slots. */
int lk_tree_add(lk_task *task, size_t parent, int32_t token, float probability)
{
    lk_draft *draft = task->draft;
    if (draft->count == draft->room ||
        task->generated + draft->count >= task->request->max_tokens ||
        lk_is_eos(&task->request->sampling, token))
        return 0;
    lk_draft_node *node = append(draft);
    const lk_draft_node *above = &draft->nodes[parent];
    node->token = token;
    node->parent = (uint32_t)parent;
    node->depth = above->depth + 1;
    node->probability = probability;
    node->follows_model = above->follows_model && above->depth < draft->model_count &&
                          draft->model_tokens[above->depth] == token;
    if (!task->guard || (lk_guard_fork(lk_tree_guard(task, parent), &node->guard) == LK_OK &&
                         lk_guard_advance(node->guard, token) == LK_OK))
        return 1;
    lk_tree_truncate(draft, draft->count - 1);
    return 0;
}

/* ---- Its place in the step ---- */

/* The first child of `parent` after the node `after`, or 0. */
static size_t next_child(const lk_draft *draft, size_t parent, size_t after)
{
    while (++after < draft->count)
        if (draft->nodes[after].parent == parent)
            return after;
    return 0;
}

/* Numbers the nodes depth first, so that those of a row are neighbours, and the task's own row has
 * the positions that it would have without branches. A first child stays in its parent's row. */
static void number_nodes(lk_draft *draft, uint32_t own_row, uint32_t *spare_row)
{
    lk_draft_node *nodes = draft->nodes;
    nodes->row = own_row;
    size_t at = 0;
    for (uint32_t output = 1; output < draft->count; output++) {
        size_t next = next_child(draft, at, at);
        const uint32_t row = next ? nodes[at].row : (*spare_row)++;
        for (; !next; at = nodes[at].parent)
            next = next_child(draft, nodes[at].parent, at);
        nodes[at = next].row = row;
        nodes[at].output = output;
    }
}

/* The positions of the task's row whose slots the nodes down to that one have. */
static void list_positions(const lk_task *task, size_t node, uint32_t *positions)
{
    for (const lk_draft_node *nodes = task->draft->nodes; node; node = nodes[node].parent)
        positions[nodes[node].depth - 1] = (uint32_t)task->computed + nodes[node].output;
}

static lk_status open_branches(const lk_task *task, lk_decoder *decoder)
{
    const lk_draft *draft = task->draft;
    uint32_t positions[LK_MAX_DRAFTS];
    LK_TRY(decoder->ops->reserve(decoder, *task->rows, task->computed + draft->count));
    for (size_t i = 1; i < draft->count; i++) {
        const lk_draft_node *node = &draft->nodes[i];
        if (node->row == *task->rows || next_child(draft, i, i))
            continue;
        list_positions(task, i, positions);
        LK_TRY(decoder->ops->branch(decoder, node->row, *task->rows, task->computed + 1, positions,
                                    node->depth));
    }
    return LK_OK;
}

void lk_tree_place(lk_task *task, lk_step *step, uint32_t *spare_row)
{
    lk_draft *draft = task->draft;
    number_nodes(draft, *task->rows, spare_row);
    if (open_branches(task, step->decoder) != LK_OK)
        lk_tree_truncate(draft, 1);
    task->drafted = draft->count - 1;
    task->outputs += task->drafted;
    step->inputs += task->drafted;
    step->outputs += task->drafted;
}

/* The nodes of a row share one history, which ends with the path to its leaf. */
static void stage_history(const lk_task *task, lk_step *step, size_t leaf, lk_sequence *sequences)
{
    const lk_draft_node *nodes = task->draft->nodes;
    const uint32_t history = lk_step_stage_history(step, task, nodes[leaf].depth + 1);
    if (step->status != LK_OK)
        return;
    int32_t *words = (int32_t *)step->operands[LK_WORDS].staged + history;
    for (size_t at = leaf; at; at = nodes[at].parent) {
        words[task->id_count - task->history.dropped + nodes[at].depth - 1] = nodes[at].token;
        if (nodes[at].row == nodes[leaf].row)
            sequences[nodes[at].output].history = history;
    }
}

void lk_tree_stage(const lk_task *task, lk_step *step, lk_sequence *sequences)
{
    const lk_draft *draft = task->draft;
    for (const lk_draft_node *node = draft->nodes + 1; node < draft->nodes + draft->count; node++) {
        const size_t input = task->first_output + node->output;
        step->tokens[input] = node->token;
        step->cursors[input] = (lk_cursor){node->row, (uint32_t)task->computed + node->depth};
        lk_sequence *sequence = &sequences[node->output];
        *sequence = *sequences;
        sequence->generated += node->depth;
        sequence->frontier += task->guard ? node->depth : 0;
        sequence->step_result += node->output;
    }
    for (size_t i = 1; lk_reads_history(&task->request->sampling) && i < draft->count; i++)
        if (!next_child(draft, i, i))
            stage_history(task, step, i, sequences);
}

/* ---- After the step ---- */

size_t lk_tree_child(const lk_draft *draft, size_t node, int32_t token)
{
    size_t child = next_child(draft, node, node);
    while (child && draft->nodes[child].token != token)
        child = next_child(draft, node, child);
    return child;
}

/* Its ancestors have changed places only with positions before its own. */
void lk_tree_keep(const lk_task *task, const lk_step *step, size_t node)
{
    const lk_draft_node *kept = &task->draft->nodes[node];
    if (kept->output != kept->depth)
        step->decoder->ops->swap(step->decoder, *task->rows, task->computed + kept->depth,
                                 task->computed + kept->output);
}
