/* Guards: rules about which token may come next. lk_generate() applies them to greedy decoding,
 * sampling and beams. text_guard.h has regular expressions, choices and JSON Schema. */
#ifndef LOGITKIT_GUARD_H
#define LOGITKIT_GUARD_H

#include "logits.h"

LK_BEGIN_DECLS

#define LK_MAX_GUARDS 8 /* on one sequence */

/* A rule, which serves any number of sequences. It may cache what it learns, so use it and its
 * states from one thread at a time. */
typedef struct lk_guard lk_guard;

/* A guard of one's own. A state is one sequence's progress. `left` is how many tokens the sequence
 * may still take, the one in question included. A callback that fails calls lk_set_error(). */
typedef struct lk_guard_callbacks {
    size_t size;
    void *user;

    /* Sets, in a zeroed mask[LK_MASK_WORDS(vocab)], the tokens that may come next. */
    lk_status (*fill)(void *user, void *state, size_t left, size_t vocab, uint32_t *mask);

    /* A guard without state leaves these four NULL, and any other sets them all. */
    lk_status (*start)(void *user, size_t left, void **state); /* LK_ERR_EMPTY: nothing fits */
    lk_status (*fork)(void *user, const void *state, void **copy);
    lk_status (*advance)(void *user, void *state, int32_t token); /* one that fill() allows */
    void (*release)(void *user, void *state);

    /* The rest are optional. */

    /* What fill() says of one token, if that can be told faster. */
    lk_status (*allows)(void *user, void *state, size_t left, int32_t token, int *allowed);
    /* Whether the text is complete as it stands. This then decides about the EOS ids, whatever
     * fill() says, and advance() never gets one. If NULL, they are tokens like any other. */
    int (*may_end)(void *user, const void *state);
    /* A hash of the text so far, or of what it means: a schema's guard hashes the JSON value. Beam
     * search keeps only one of the hypotheses that share it. */
    uint64_t (*text_hash)(void *user, const void *state);
    void (*destroy)(void *user);
    /* What fill() would set if `left` had no limit. With this, a result is marked as forced if the
     * budget has ruled out its next token. Without it, `left` counts as a part of the rule. */
    lk_status (*fill_unbudgeted)(void *user, void *state, size_t vocab, uint32_t *mask);
    /* What lk_guard_forced_text() says of this guard alone. */
    lk_status (*forced_text)(void *user, void *state, char *text, size_t capacity, size_t *size);
} lk_guard_callbacks;

#define LK_GUARD_CALLBACKS_INIT                                                                 \
    {                                                                                           \
        sizeof(lk_guard_callbacks), NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, \
            NULL, NULL                                                                          \
    }

/* Calls `destroy` if it fails, too. */
LK_API lk_status lk_guard_create(const lk_guard_callbacks *callbacks, lk_guard **guard);

/* Allows only the listed tokens, so EOS only if it is among them; or bans them. `mode` says which.
 * Ids outside the vocabulary are ignored. */
LK_API lk_status lk_guard_from_ids(lk_mask_mode mode, const int32_t *ids, size_t count,
                                   lk_guard **guard);

/* For a guard that wraps another. They last as long as `guard`. */
LK_API const lk_guard_callbacks *lk_guard_get_callbacks(const lk_guard *guard);

LK_API void lk_guard_destroy(lk_guard *guard);

/* ---- For those who write their own loop. ---- */

/* One sequence under its guards: a token is allowed if all of them allow it. */
typedef struct lk_guard_state lk_guard_state;

typedef struct lk_guard_params {
    size_t size;
    lk_guard *const *guards; /* they must outlive the state */
    size_t guard_count;      /* 1 to LK_MAX_GUARDS */
    size_t vocab;            /* the model's */
    size_t max_tokens;       /* the budget. A text is complete within it, if need be without EOS */
    const int32_t *eos_ids;
    size_t eos_count;
    size_t eos_reserve; /* tokens at the end of the budget that a text must leave for its EOS */
} lk_guard_params;

#define LK_GUARD_PARAMS_INIT                                 \
    {                                                        \
        sizeof(lk_guard_params), NULL, 0, 0, 256, NULL, 0, 0 \
    }

/* LK_ERR_EMPTY: nothing satisfies the guards within the budget. */
LK_API lk_status lk_guard_start(const lk_guard_params *params, lk_guard_state **state);

/* An independent copy, as for a beam. It cannot roll back until it reserves room for that. */
LK_API lk_status lk_guard_fork(const lk_guard_state *state, lk_guard_state **copy);
LK_API void lk_guard_release(lk_guard_state *state);

/* Writes mask[LK_MASK_WORDS(vocab)], for LK_MASK_ALLOW. LK_ERR_EMPTY: no token is allowed. If the
 * text may end all the same, it is complete and has no EOS to end with. */
LK_API lk_status lk_guard_fill(lk_guard_state *state, uint32_t *mask);

/* The same, as if there were no budget, also once that is spent. To learn whether a text is forced,
 * choose under this mask and ask lk_guard_find(). If that refuses the token, the text is forced:
 * choose again under lk_guard_fill(). */
LK_API lk_status lk_guard_fill_unbudgeted(lk_guard_state *state, uint32_t *mask);

/* Sets *index to the first of `tokens` that is allowed, or to `count` if none is. */
LK_API lk_status lk_guard_find(lk_guard_state *state, const int32_t *tokens, size_t count,
                               size_t *index);

/* Takes a token that is allowed. After a failure the state can only be released. */
LK_API lk_status lk_guard_advance(lk_guard_state *state, int32_t token);

/* From now on the state remembers where it was before each of its last `count` tokens, which costs
 * lk_guard_advance() a fork. It forgets what it has remembered so far. */
LK_API lk_status lk_guard_reserve_rollback(lk_guard_state *state, size_t count);

/* Takes back the last `count` tokens, as for guesses that proved wrong, and returns them to the
 * budget. It allocates nothing. LK_ERR_ARGUMENT: it remembers fewer, and stays as it is. */
LK_API lk_status lk_guard_rollback(lk_guard_state *state, size_t count);

/* Writes up to `capacity` bytes that every complete text has next, whatever the budget, and no NUL.
 * They may end within a character. *size is 0 if there is a choice, as between a space and none, or
 * if no guard can tell. How they are spelled in tokens is still open. */
LK_API lk_status lk_guard_forced_text(lk_guard_state *state, char *text, size_t capacity,
                                      size_t *size);

/* Nonzero if some guard has a notion of a complete text, and all that have one find it so. */
LK_API int lk_guard_may_end(const lk_guard_state *state);

LK_END_DECLS
#endif
