#include "rows.h"

#include "real_model.h"
#include "support.h"

#include <logitkit/logitkit.h>

#include <math.h>
#include <stdlib.h>

#define HEAD 1000

const char *row_kind_name(row_kind kind)
{
    static const char *const names[] = {"peaked", "flat",   "ties",         "equal",
                                        "wide",   "masked", "real-typical", "real-widest"};
    return names[kind];
}

static void row_store(const row *r, size_t id, float logit)
{
    uint32_t bits;
    memcpy(&bits, &logit, sizeof bits);
    if (r->type == LK_TYPE_BF16)
        ((uint16_t *)r->data)[id] = (uint16_t)((bits + 0x8000) >> 16);
    else
        ((float *)r->data)[id] = logit;
}

static void add_history_and_mask(row *r, const int32_t head[HEAD], uint64_t *random)
{
    for (size_t i = 0; i < ROW_HISTORY; i++)
        r->history[i] = head[(size_t)pow(HEAD, random_uniform(random)) - 1];
    for (size_t i = 0; i < LK_MASK_WORDS(r->vocab); i++)
        r->mask[i] = (uint32_t)random_bits(random);
    r->mask[head[0] / 32] &= ~(1u << head[0] % 32);
}

static void fill_random(const row *r, row_kind kind, int32_t head[HEAD], uint64_t *random)
{
    for (size_t id = 0; id < r->vocab; id++) {
        const float normal = random_normal(random);
        const float logit = kind == ROWS_MASKED ? -1e9f : kind == ROWS_WIDE ? normal : 2 * normal;
        row_store(r, id, kind == ROWS_EQUAL || (kind == ROWS_TIED && logit > 2) ? 2 : logit);
    }
    for (size_t rank = HEAD; rank > 0; rank--) { /* the better rank keeps an id that comes twice */
        head[rank - 1] = (int32_t)(random_uniform(random) * (double)r->vocab);
        if (kind == ROWS_PEAKED || (kind == ROWS_MASKED && rank <= 5))
            row_store(r, (size_t)head[rank - 1], 17 - 1.5f * logf((float)rank));
    }
}

static void fill_from(const row *r, const float *logits, int32_t head[HEAD])
{
    for (size_t id = 0; id < r->vocab; id++)
        row_store(r, id, logits[id]);
    const lk_logits given = {sizeof given, logits, 1, r->vocab, .type = LK_TYPE_F32};
    lk_sampler *sampler;
    must(lk_sampler_create(NULL, r->vocab, &sampler));
    must(lk_topk(sampler, &given, &(lk_topk_output){sizeof(lk_topk_output), HEAD, .ids = head}));
    lk_sampler_destroy(sampler);
}

size_t row_vocab(row_kind kind, size_t wanted)
{
    if (kind >= ROWS_REAL_TYPICAL)
        real_model_row(false, &wanted);
    return wanted;
}

row row_create(row_kind kind, size_t vocab, lk_type type, uint64_t seed)
{
    const size_t size_bytes = vocab * (type == LK_TYPE_BF16 ? 2 : 4);
    row r = {allocate_huge(size_bytes), type, vocab, size_bytes,
             .mask = allocate(LK_MASK_WORDS(vocab), sizeof(uint32_t))};
    int32_t head[HEAD];
    if (kind < ROWS_REAL_TYPICAL)
        fill_random(&r, kind, head, &seed);
    else
        fill_from(&r, real_model_row(kind == ROWS_REAL_WIDEST, &vocab), head);
    add_history_and_mask(&r, head, &seed);
    return r;
}

void row_destroy(row *r)
{
    free(r->data);
    free(r->mask);
}
