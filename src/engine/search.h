/* The state of a task's beam search, for search.c, search_host.c and search_budget.c. */
#ifndef LK_ENGINE_SEARCH_H
#define LK_ENGINE_SEARCH_H

#include "base/memory.h"
#include "engine/step.h"

/* What the host keeps for a beam that it selects. */
typedef struct lk_host_beam {
    lk_guard_state *guard; /* or NULL */
    int narrowed;          /* whether the budget has narrowed its mask */
    float ruled_out;       /* the best total that the budget has ruled out in this step */
} lk_host_beam;

typedef struct lk_searcher {
    const lk_request *request;
    lk_search_header *header; /* with the state behind it, as the device takes them */
    size_t header_room;
    lk_search state;
    uint32_t staged; /* the header's place in this step */
    char *message;   /* why the host has failed it */

    /* Only if the host selects. */
    void *candidates; /* [2][beams]: ranked with the budget's masks, then without */
    int32_t *tokens;  /* scratch space for one hypothesis */
    size_t token_room;
    float lost_total, lost_score; /* the best of the hypotheses that were lost to the budget */
    lk_host_beam beams[];
} lk_searcher;

/* Keeps the first failure. */
static inline void lk_searcher_fail(lk_searcher *s, lk_status status)
{
    if (status == LK_OK || s->state.items->status != LK_OK)
        return;
    s->state.items->status = status;
    s->message = strdup(lk_last_error());
}

/* Fails the search if a guard has failed. An empty mask ends only that beam. */
static inline void lk_searcher_check_mask(lk_searcher *s, lk_status status)
{
    lk_searcher_fail(s, status == LK_ERR_EMPTY ? LK_OK : status);
}

static inline lk_candidates *lk_searcher_candidates(const lk_searcher *s, size_t beam,
                                                    int unbudgeted)
{
    return lk_candidates_at(&s->state.rules, s->candidates,
                            (unbudgeted ? s->state.rules.beams : 0) + beam);
}

/* search_host.c */

/* Selects among a step's candidates, and sets the beams' parents in it. */
void lk_searcher_select(lk_task *task, lk_step *step);

/* search_budget.c */

/* Gives the device the beams' masks, and if the budget narrows one, also those without it. */
lk_status lk_searcher_write_masks(lk_task *task, lk_step *step);
/* Fills `ruled_out` from the candidates without the budget. */
void lk_searcher_find_ruled_out(lk_searcher *s);
/* After the selection, notes the best ruled-out candidate if that would be a beam. */
void lk_searcher_check_budget(lk_searcher *s);
void lk_searcher_note_lost(lk_searcher *s, float total, float score);

#endif
