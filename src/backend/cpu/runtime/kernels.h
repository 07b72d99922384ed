/* The table of CPU kernels. The scalar ones are the definition, and every ISA level gives the same
 * bits: in a matmul each lane is one row, and sums along a row follow lk_sum16() at any width. */
#ifndef LK_CPU_RUNTIME_KERNELS_H
#define LK_CPU_RUNTIME_KERNELS_H

#include "backend/backend.h"
#include "base/memory.h"
#include "quant/blocks.h"
#include "rules/row.h"
#include "rules/weight.h"

/* ---- Rows of scores. They are raw: callers apply lk_score_normalize() to those they keep. ---- */

#define LK_CHUNK 256 /* tokens */
#define LK_MAXIMA 16 /* for each chunk: the i-th is over the ids equal to i modulo 16 */

/* Logits from the start of a chunk on, with their bias and mask. */
typedef struct lk_logits_view {
    const void *logits;
    const float *bias;    /* or NULL */
    const uint32_t *mask; /* or NULL */
    uint32_t flip;        /* XORed to the mask, gives the allowed tokens */
    lk_type type;
} lk_logits_view;

static inline float lk_view_raw(const lk_logits_view *view, size_t i)
{
    const float logit = lk_float_at(view->type, view->logits, i);
    return view->bias ? lk_score_add(logit, view->bias[i]) : logit;
}

static inline float lk_view_score(const lk_logits_view *view, size_t i)
{
    const int blocked = view->mask && !((view->mask[i / 32] ^ view->flip) >> i % 32 & 1);
    return blocked ? -INFINITY : lk_view_raw(view, i);
}

/* Row statistics, accumulated over calls of the `stats` kernel. Maxima leave out NaN. */
typedef struct lk_row_stats {
    float top[LK_MAXIMA]; /* over all of `maxima` */
    float *maxima;        /* [chunks][LK_MAXIMA] */
    float *raw_maxima;    /* the same without the mask; written only if there is one */
    int nan;              /* whether the mask allows a NaN */

    /* If `summing`: an online softmax's unmasked sum of 2^((score - base) * LK_LOG2E + offset). */
    int summing;
    double sum;
    float raw_max; /* the best unmasked score so far, at least LK_BANNED */
    float base;    /* 0, which saves a subtraction, unless raw_max is huge */
    float offset;  /* a whole number that keeps every exponent at -1 or below */
} lk_row_stats;

/* Raises raw_max to a chunk's unmasked maxima and rescales the sum, before the chunk is added. */
void lk_stats_raise(lk_row_stats *stats, const float tops[LK_MAXIMA]);
/* Adds a chunk to the sum, and looks for NaN, in scalar code. */
void lk_stats_sum(lk_logits_view view, size_t chunk, lk_row_stats *stats);
/* ln(sum(exp(score - raw_max))) */
double lk_stats_log_sum(const lk_row_stats *stats);

typedef struct lk_score_range {
    float low, high; /* both inclusive */
} lk_score_range;

typedef struct lk_score_kernels {
    /* Adds `count` chunks to the statistics, the first being chunk number `first` of the row. */
    void (*stats)(const lk_logits_view *view, size_t first, size_t count, lk_row_stats *out);
    /* out[i] = lk_view_score(view, i) */
    void (*load)(const lk_logits_view *view, size_t count, float *out);
    /* lk_penalize_repeat() of each score, with an origin of 0. Both arrays have room up to a
     * multiple of 16. */
    void (*penalize)(float *scores, const uint32_t *generated, size_t count,
                     const lk_sample_params *params);
    /* out[g] = the largest values[i] with i % groups == g. Both counts are multiples of 16. */
    void (*fold)(const float *values, size_t count, size_t groups, float *out);
    /* Sets bit i where values[i] >= threshold. `count` is a multiple of 64. */
    void (*mark)(const float *values, size_t count, float threshold, uint64_t *bits);
    /* The exact sum of a chunk's integer weights (rules/weight.h). */
    uint64_t (*mass)(const float *scores, const lk_weigher *weigher);
    /* The sum of lk_exp2_rough(score * rate + offset) over the scores from `threshold` up, whose
     * exponents must lie from -100 to -1. `count` is a multiple of 64. */
    float (*approx_mass)(const float *scores, size_t count, float threshold, float rate,
                         float offset);
    /* For a chunk: that sum, and those of its terms times their exponents, and times the squares.
     */
    void (*approx_moments)(const float *scores, float threshold, float rate, float offset,
                           float out[3]);
    /* For a chunk: that sum over each of two ranges, of which the second holds the first. */
    void (*approx_ranges)(const float *scores, const lk_score_range ranges[2], float rate,
                          float offset, float out[2]);
    /* The weight of each key. Both arrays have room up to a multiple of 16. */
    void (*weigh)(const uint32_t *keys, size_t count, const lk_weigher *weigher, uint64_t *weights);
} lk_score_kernels;

/* ---- Matmul: a strip of LK_STRIP weight rows times tiles of LK_TILE inputs. ---- */

#define LK_TILE 8

/* A tile is [group][input] of one of these. Inputs are padded with zeros to an even group count.
 * Tiles follow each other, and only the last may have fewer inputs. */
typedef struct lk_f32_group {
    float values[LK_GROUP];
} lk_f32_group;

typedef struct lk_i8_group {
    int8_t quants[LK_GROUP];
    float scale;
    float sum;          /* of the quantised values, times the scale */
    int32_t negated[3]; /* minus the sum of the quants: of all, of the first 16, of the last 16 */
} lk_i8_group;

/* A group is quantised if its largest magnitude is in this range. Below it, 127 / x could pass
 * 2^127, so the group counts as zeros. Above it, the scale carries the infinity or NaN on. */
#define LK_I8_LEAST 0x1p-120f
#define LK_I8_MOST FLT_MAX

/* Writes out[count][LK_STRIP]. */
typedef void lk_matmul_fn(const void *strip, size_t columns, const void *tiles, size_t count,
                          float *out);

typedef struct lk_type_kernels {
    lk_matmul_fn *f32;
    lk_matmul_fn *i8; /* NULL for float weights */
    /* Dequantises one row of a strip. `out` has room up to a multiple of 64. */
    void (*row)(const void *strip, size_t columns, size_t row, float *out);
} lk_type_kernels;

typedef struct lk_matmul_kernels {
    size_t panel_rows; /* how many rows a strip interleaves; see backend/cpu/matmul/panel.h */
    /* Quantises `groups` groups of one input to int8, into out[0], out[stride] and so on. */
    void (*quantize)(const float *values, size_t groups, lk_i8_group *out, size_t stride);
    lk_type_kernels types[LK_TYPE_LIMIT];
    /* gate = activation(gate) * up * alpha, clamped as `op` says; `count` is a multiple of 16. */
    void (*activate)(const lk_gated_op *op, float *gate, const float *up, size_t count);
} lk_matmul_kernels;

/* ---- Attention. ---- */

/* Keys are taken in blocks that start at multiples of this, so the order of every sum depends on
 * positions alone. Changing it changes the logits' last bits. */
#define LK_KEY_BLOCK 512
#define LK_QK_STRIDE (LK_KEY_BLOCK + 16) /* so that queries' rows lie in different cache sets */
#define LK_QUERIES 96                    /* that share a block of keys or values */
#define LK_KEY_TILE 32                   /* the most keys that are transposed at once */

/* One head's keys or values, for the first `length` positions of a block. */
typedef struct lk_kv_head {
    const void *data; /* [slot][width] */
    const uint32_t *slots;
    size_t length;
    size_t width; /* a multiple of 16 */
    lk_type type; /* F32 or F16 */
} lk_kv_head;

/* A row's pages lie anywhere, so the hardware cannot foresee them. Kernels prefetch this many
 * positions ahead, and leave the first ones to their caller. */
#define LK_KV_PREFETCH 32

static inline void lk_kv_prefetch(lk_type type, const lk_kv_head *head, size_t position)
{
    const size_t size = head->width * lk_float_size(type);
    for (size_t at = 0; at < size; at += LK_CACHE_LINE)
        __builtin_prefetch((const char *)head->data + head->slots[position] * size + at);
}

typedef struct lk_attention_kernels {
    /* lk_float_half() of each; `count` is a multiple of 16. */
    void (*to_f16)(const float *values, size_t count, uint16_t *out);
    /* qk[count][LK_QK_STRIDE] = queries[count][width] . keys. It may write anything to the rest of
     * each row, and to scratch[LK_KEY_TILE * width]. */
    void (*dot_keys)(const lk_kv_head *keys, const float *queries, size_t count, float *qk,
                     float *scratch);
    /* Raises *top to the maximum of qk, sets qk = exp(qk - *top), and returns their sum. `count` is
     * a multiple of 16. */
    float (*exponentiate)(float *qk, size_t count, float *top);
    /* out[count][width] += weights[count][LK_QK_STRIDE] values */
    void (*sum_values)(const lk_kv_head *values, const float *weights, size_t count, float *out);
} lk_attention_kernels;

typedef struct lk_kernels {
    const char *isa;
    const lk_score_kernels *scores;
    const lk_matmul_kernels *matmul;
    const lk_attention_kernels *attention;
} lk_kernels;

/* The level called `isa`, or with NULL the best. LK_ERR_DEVICE if this CPU lacks it. */
lk_status lk_kernels_find(const char *isa, const lk_kernels **kernels);

#endif
