/* Beam search, as in transformers. In a step, a back end lists each beam's best tokens as its
 * candidates, and these rules select the next beams among them. An item is one prompt's search, and
 * row item * beams + b is its beam b. The state is one block without pointers: the items, their
 * beams, their finished hypotheses, and the back-pointers. CUDA compiles beam.c too. */
#ifndef LK_RULES_BEAM_H
#define LK_RULES_BEAM_H

#include "rules/row.h"

#include <logitkit/generate.h>

/* An internal flag: the repetition penalty acts on the logits, as in sampling. */
#define LK_BEAM_PENALIZE_LOGITS 0x100u

typedef struct lk_search_rules {
    uint32_t items, beams;
    uint32_t candidates; /* the most that a beam lists */
    uint32_t flags;      /* of LK_BEAM_ bits */
    float length_penalty, diversity_rate;
    lk_early_stopping early_stopping;
} lk_search_rules;

typedef struct lk_search_item {
    uint32_t steps, max_tokens, length_offset;
    uint32_t finished_count; /* its finished hypotheses, which are sorted best first */
    uint32_t done;
    lk_status status;
} lk_search_item;

/* A token, and the beam of the step before that it continues. */
typedef struct lk_backpointer {
    int32_t token;
    uint32_t parent;
    float logprob;
} lk_backpointer;

/* A running beam or a finished hypothesis. Its earlier tokens are found by the back-pointers. */
typedef struct lk_beam_hypothesis {
    lk_backpointer last;
    uint32_t length;
    float total, score; /* as in lk_hypothesis. An unused beam's total is minus infinity */
    lk_finish finish;
    uint32_t unused;
    uint64_t text; /* a guard's hash of the text, which finds duplicates; or 0 */
} lk_beam_hypothesis;

typedef struct lk_candidate {
    int32_t token;
    float logprob;
    uint32_t is_eos;
    float key; /* what it competes by; the selection sets this */
} lk_candidate;

/* One beam's best tokens, in rank order. */
typedef struct lk_candidates {
    uint32_t count;
    lk_status status;
    lk_candidate list[];
} lk_candidates;

typedef struct lk_search {
    lk_search_rules rules;
    lk_search_item *items;
    lk_beam_hypothesis *beams, *finished; /* [items][beams] */
    lk_backpointer *backpointers;         /* [steps][items][beams] */
} lk_search;

/* In the engine each search is one item with its own rules. Its state follows this header. */
typedef struct lk_search_header {
    lk_search_rules rules;
    uint32_t selects;    /* the device selects the next beams; else the host does */
    uint32_t candidates; /* where its beams' lk_candidates start, in 32-bit words */
    uint32_t unused;
} lk_search_header;

/* The state's bytes after that many steps, which is where the next step's back-pointers begin. */
LK_HD size_t lk_search_size(const lk_search_rules *rules, size_t steps);
LK_HD lk_search lk_search_at(const lk_search_rules *rules, void *state);
LK_HD void lk_search_begin(const lk_search *search, size_t item, size_t max_tokens,
                           size_t length_offset);

LK_HD_INLINE size_t lk_candidates_size(const lk_search_rules *rules)
{
    return sizeof(lk_candidates) + rules->candidates * sizeof(lk_candidate);
}

/* Element `index` of an array of them. */
LK_HD_INLINE lk_candidates *lk_candidates_at(const lk_search_rules *rules, void *array,
                                             size_t index)
{
    return (lk_candidates *)((char *)array + index * lk_candidates_size(rules));
}

/* The length penalty: what the total log-probability of that many tokens is divided by. */
LK_HD double lk_search_divisor(const lk_search_rules *rules, const lk_search_item *item,
                               size_t length);

/* Whether the row's beam is running, so that the next step reads its candidates. */
LK_HD int lk_search_row_runs(const lk_search *search, size_t row);

/* Returns whether the row runs, and if so sets `params` for its next token. Their history is the
 * prompt. `history` is that array, and gets the beam's tokens after the prompt; it is NULL if
 * another thread writes them. */
LK_HD int lk_search_prepare(const lk_search *search, size_t row, lk_sample_params *params,
                            int32_t *history);

/* Shows the host each new hypothesis before it is placed, to finish it or set its text's hash. */
typedef void lk_beam_hook_fn(void *user, size_t item, lk_beam_hypothesis *hyp);

/* Selects one item's next beams from their candidates, which it reorders and overwrites. `hook` may
 * be NULL. An item that is done stays as it is. */
LK_HD void lk_search_select(const lk_search *search, size_t index, void *candidates,
                            lk_beam_hook_fn *hook, void *user);

/* The row's input token after `steps` steps, and the beam of its item that it continues. */
LK_HD lk_backpointer lk_search_backpointer(const lk_search *search, size_t row, size_t steps);

/* Selects without a hook, and writes the results as item number `place` of the output. */
LK_HD void lk_search_advance(const lk_search *search, size_t index, void *candidates,
                             const lk_beam_output *output, size_t place);

/* Follows the back-pointers to write a hypothesis's tokens and logprobs. Either may be NULL. */
LK_HD void lk_search_trace(const lk_search *search, size_t item, const lk_beam_hypothesis *hyp,
                           int32_t *tokens, float *logprobs);

/* Lists an item's hypotheses, best first, in ranked[beams]. Returns their number. */
LK_HD size_t lk_search_rank(const lk_search *search, size_t index, lk_beam_hypothesis *ranked);

#endif
