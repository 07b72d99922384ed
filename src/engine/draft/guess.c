/* Grows a tree of drafts, best first, from what the drafters guess after each node; and teaches
 * them what came instead. */
#include "base/memory.h"
#include "engine/draft/drafter.h"
#include "guard/state.h"

#include <math.h>

/* Enough of a guard's forced text for the tokenizer to settle its first token. */
#define FORCED_BYTES 48
/* The path to a wrong draft is no real text, so only the shortest n-grams learn from it. */
#define WRONG_DRAFT_ORDERS 2
#define MASK_GUESSES 4

static lk_mixer *mixer_of(lk_drafter *d, const lk_task *task)
{
    return &d->mixers[task->request->sampling.temperature > 0];
}

static lk_ngrams ngrams_at(const lk_task *task, size_t node)
{
    const lk_draft_node *nodes = task->draft->nodes;
    int32_t last[LK_LONGEST_ORDER];
    size_t first = LK_LONGEST_ORDER;
    for (; node && first; node = nodes[node].parent)
        last[--first] = nodes[node].token;
    for (size_t known = task->id_count; known && first;)
        last[--first] = task->ids[--known];
    return lk_last_ngrams(last + first, LK_LONGEST_ORDER - first);
}

/* The first token of the text that the guard forces. */
static void guess_forced(const lk_drafter *d, lk_guard_state *guard, lk_guesses *guesses)
{
    char text[FORCED_BYTES];
    int32_t token;
    size_t size;
    if (!d->spell || lk_guard_forced_text(guard, text, sizeof text, &size) != LK_OK || !size)
        return;
    const size_t count = d->spell(d->spell_user, text, size, &token);
    if (count && (size_t)token < d->decoder->vocab)
        lk_guess_add(guesses, token, count > 1 ? LK_FEATURE_FORCED : LK_FEATURE_FORCED_END, 1);
}

/* What the model chose under the same mask before. A mask stands for a place in the syntax, such as
 * the end of any key, so this carries over to other keys and schemas. */
static void guess_by_mask(const lk_drafter *d, lk_draft_node *node)
{
    uint64_t hash = 0; /* a sum, as its terms do not wait for each other */
    for (size_t i = 0; i < LK_MASK_WORDS(d->decoder->vocab); i++)
        hash += lk_hash(NULL, (uint64_t)i << 32 | d->mask[i]);
    node->mask_hashes[0] = hash;
    node->mask_hashes[1] = lk_hash(NULL, hash + *node->ngrams.hashes);
    for (size_t kind = 0; kind < LK_COUNT(node->mask_hashes); kind++) {
        const lk_successors *s = lk_successors_find(d->successors, node->mask_hashes[kind]);
        for (size_t i = 0; s && i < MASK_GUESSES && s->shares[i]; i++)
            lk_guess_add(&node->guesses, s->tokens[i], LK_FEATURE_MASK + kind,
                         (float)s->shares[i] / UINT16_MAX);
    }
}

static void guess_after(lk_drafter *d, const lk_task *task, size_t index)
{
    lk_draft *draft = task->draft;
    lk_draft_node *node = &draft->nodes[index];
    lk_guesses *guesses = &node->guesses;
    if (node->follows_model && node->depth < draft->model_count) {
        const int32_t token = draft->model_tokens[node->depth];
        lk_guess_add(guesses, token, LK_FEATURE_MODEL, 1);
        lk_guess_add(guesses, token, LK_FEATURE_SURE_MODEL,
                     fminf(expf(draft->model_logprobs[node->depth]), 1));
    }
    lk_guard_state *guard = lk_tree_guard(task, index);
    node->ngrams = ngrams_at(task, index);
    if (guard && lk_guard_fill(guard, d->mask) != LK_OK) {
        guesses->count = 0;
        return;
    }
    if (guard) {
        guess_forced(d, guard, guesses);
        guess_by_mask(d, node);
    }
    lk_guess_from_tables(guesses, &node->ngrams, &draft->suffixes, d->successors);
    for (size_t i = guesses->count; i--;) {
        const int32_t token = guesses->list[i].token;
        if ((size_t)token >= d->decoder->vocab || (guard && !lk_mask_has(d->mask, token)))
            guesses->list[i] = guesses->list[--guesses->count];
    }
    lk_mixer_weigh(mixer_of(d, task), guesses);
}

void lk_guess_tree(lk_drafter *d, lk_task *task, double least)
{
    lk_draft *draft = task->draft;
    lk_tree_reset(draft);
    guess_after(d, task, 0);
    while (draft->count < draft->room) {
        size_t parent = 0, choice = LK_MAX_GUESSES;
        float best = (float)least;
        /* Without branches, only the last node can have a child. */
        for (size_t i = d->decoder->ops->branch ? 0 : draft->count - 1; i < draft->count; i++) {
            const lk_draft_node *node = &draft->nodes[i];
            for (size_t j = 0; node->probability > best && j < node->guesses.count; j++) {
                const float probability = node->probability * node->guesses.list[j].probability;
                if (probability > best && !(node->tried >> j & 1))
                    best = probability, parent = i, choice = j;
            }
        }
        if (choice == LK_MAX_GUESSES)
            return;
        draft->nodes[parent].tried |= 1u << choice;
        const lk_guess *guess = &draft->nodes[parent].guesses.list[choice];
        const int is_checked = guess->features[LK_FEATURE_BIAS] != 0; /* a surprise is not */
        if ((is_checked || lk_tree_allows(task, parent, guess->token)) &&
            lk_tree_add(task, parent, guess->token, best))
            guess_after(d, task, draft->count - 1);
    }
}

/* A step lists its best tokens before the mask, so under a guard only its choice counts. */
static void add_successors(const lk_task *task, const lk_ngrams *ngrams, size_t first_order,
                           size_t end_order, const lk_step_result *result)
{
    const int listed = lk_task_lists_best(task);
    const int32_t *tokens = listed ? result->best_ids : &result->token;
    float probabilities[LK_SUCCESSORS] = {1};
    size_t count = !listed;
    if (result->token < 0 || result->flags & LK_FLAG_NAN)
        return;
    for (; listed && count < LK_SUCCESSORS && tokens[count] >= 0; count++)
        probabilities[count] = fminf(expf(result->best_logprobs[count]), 1);
    for (size_t i = first_order; i < lk_min(ngrams->count, end_order); i++)
        lk_successors_add(task->draft->drafter->successors, ngrams->hashes[i], tokens,
                          probabilities, count);
}

void lk_guess_recycle(const lk_task *task, const lk_step_result *results)
{
    const lk_draft *draft = task->draft;
    for (const lk_draft_node *node = draft->nodes + 1; node < draft->nodes + draft->count; node++)
        if (node->token >= 0)
            add_successors(task, &node->ngrams, 0, WRONG_DRAFT_ORDERS, &results[node->output]);
}

void lk_guess_learn(const lk_task *task, size_t index, const lk_step_result *chosen)
{
    const lk_draft *draft = task->draft;
    lk_drafter *d = draft->drafter;
    const int is_node = index != SIZE_MAX;
    const lk_ngrams ngrams = lk_last_ngrams(task->ids, task->id_count - 1);
    add_successors(task, &ngrams, is_node && index ? WRONG_DRAFT_ORDERS : 0, LK_SUCCESSOR_ORDERS,
                   chosen);
    if (!is_node)
        return;
    const lk_draft_node *node = &draft->nodes[index];
    lk_mixer_learn(mixer_of(d, task), &node->guesses, chosen->token);
    for (size_t i = 0; i < LK_COUNT(node->mask_hashes) && node->mask_hashes[i]; i++)
        lk_successors_add(d->successors, node->mask_hashes[i], &chosen->token, &(float){1}, 1);
    if (node->follows_model && node->depth < draft->model_count) {
        d->model_tries++;
        d->model_hits += draft->model_tokens[node->depth] == chosen->token;
    }
}
