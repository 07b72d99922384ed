/* A batch of logits in host memory, with the bias and masks that go with it. */
#ifndef LOGITKIT_LOGITS_H
#define LOGITKIT_LOGITS_H

#include "base.h"

LK_BEGIN_DECLS

#define LK_MAX_VOCAB 524288

/* A mask is a bit set in the layout of llguidance and XGrammar: token i is bit i % 32 of word
 * i / 32. Bits past the vocabulary are ignored. */
#define LK_MASK_WORDS(vocab) (((vocab) + 31) / 32)

typedef enum lk_mask_mode {
    LK_MASK_NONE = 0, /* the mask is not read */
    LK_MASK_BAN = 1,  /* marked tokens are blocked */
    LK_MASK_ALLOW = 2 /* unmarked tokens are blocked */
} lk_mask_mode;

/* Nothing here is ever modified. Strides count elements. */
typedef struct lk_logits {
    size_t size;
    const void *data; /* [rows][stride] */
    size_t rows;
    size_t vocab;  /* 1 to LK_MAX_VOCAB */
    size_t stride; /* 0: rows follow each other without a gap */

    /* With `ids`, a row lists `candidates` logits, and all other tokens are banned. Ids come in any
     * order and must be distinct. Those outside the vocabulary are ignored, so -1 pads a row. */
    const int32_t *ids; /* [rows][stride], or NULL */
    size_t candidates;

    const float *bias;  /* [rows][bias_stride], by token id, added to the logits; or NULL */
    size_t bias_stride; /* 0: all rows share one */

    const uint32_t *masks;          /* [rows][mask_stride], or NULL */
    size_t mask_stride;             /* 0: all rows share one */
    const lk_mask_mode *mask_modes; /* [rows]; NULL: `mask_mode` holds for all rows */
    lk_mask_mode mask_mode;

    lk_type type; /* of `data`: F32, F16 or BF16 */
} lk_logits;

/* One row of f32; masks, once given, name the allowed tokens. */
#define LK_LOGITS_INIT                                                                    \
    {                                                                                     \
        sizeof(lk_logits), NULL, 1, 0, 0, NULL, 0, NULL, 0, NULL, 0, NULL, LK_MASK_ALLOW, \
            LK_TYPE_F32                                                                   \
    }

/* Bits of the per-row `flags` outputs. */
#define LK_FLAG_NAN 1u /* a token that the mask allows had a NaN score, and was left out */

/* Makes mask[LK_MASK_WORDS(vocab)] the set of `ids`, ignoring those outside the vocabulary. */
LK_API void lk_mask_from_ids(uint32_t *mask, size_t vocab, const int32_t *ids, size_t count);

LK_END_DECLS
#endif
