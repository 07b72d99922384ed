#include "rows.h"

#include "support.h"

#include <math.h>
#include <stdlib.h>

#define HEAD 1000

void row_store(const row *r, size_t id, float logit)
{
    uint32_t bits;
    memcpy(&bits, &logit, sizeof bits);
    if (r->type == LK_TYPE_BF16)
        ((uint16_t *)r->data)[id] = (uint16_t)((bits + 0x8000) >> 16);
    else
        ((float *)r->data)[id] = logit;
}

row row_create(size_t vocab, lk_type type, bool peaked, uint64_t seed)
{
    row r = {.type = type, .vocab = vocab, .size_bytes = vocab * (type == LK_TYPE_BF16 ? 2 : 4)};
    r.data = allocate_huge(r.size_bytes);
    uint64_t random = seed;
    for (size_t id = 0; id < vocab; id++)
        row_store(&r, id, 2 * random_normal(&random));

    size_t head[HEAD];
    for (size_t rank = HEAD; rank > 0; rank--) { /* the better rank keeps an id that comes twice */
        head[rank - 1] = (size_t)(random_uniform(&random) * (double)vocab);
        if (peaked)
            row_store(&r, head[rank - 1], 17 - 1.5f * logf((float)rank));
    }
    for (size_t i = 0; i < ROW_HISTORY; i++)
        r.history[i] = (int32_t)head[(size_t)pow(HEAD, random_uniform(&random)) - 1];

    r.mask = allocate(LK_MASK_WORDS(vocab), sizeof *r.mask);
    for (size_t i = 0; i < LK_MASK_WORDS(vocab); i++)
        r.mask[i] = (uint32_t)random_bits(&random);
    r.mask[head[0] / 32] &= ~(1u << head[0] % 32);
    return r;
}

void row_destroy(row *r)
{
    free(r->data);
    free(r->mask);
}
