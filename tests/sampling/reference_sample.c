/* The specification's "Weights", "Filters" and "Draws". Tokens are in rank order unless noted. */
#include "reference.h"

#include "harness.h"

#include <math.h>
#include <string.h>

__extension__ typedef unsigned __int128 u128;

static uint32_t hi(uint32_t a, uint32_t b)
{
    return (uint32_t)((uint64_t)a * b >> 32);
}

static size_t at_most(size_t n, size_t limit)
{
    return n < limit ? n : limit;
}

static int64_t fixed(float score, int range)
{
    return (int64_t)fmax(trunc(ldexp(score, 30 - range)), INT32_MIN);
}

static void weigh(ref_token *tokens, size_t count, float temperature)
{
    int e;
    const float fraction = frexpf(fminf(fmaxf(temperature, 0x1p-20F), 0x1p20F), &e);
    uint64_t cm = 0xB8AA3B295C17F0BB / (uint64_t)ldexpf(fraction, 24);
    int ce = -7 - e; /* frexpf() counts the exponent from 1/2 */
    for (; cm >> 32; cm >>= 1)
        ce++;

    uint32_t best;
    memcpy(&best, &tokens[0].score, sizeof best);
    const int range = (int)fmax((int)(best >> 23 & 255) - 126, 7 - ce);
    const int shift = (int)fmin(ce + range - 5, 28);
    for (size_t i = 0; i < count; i++) {
        const int64_t d = fixed(tokens[0].score, range) - fixed(tokens[i].score, range);
        const uint32_t gap = (uint32_t)at_most((size_t)d, UINT32_MAX >> shift) << shift;
        const uint32_t t = hi(gap, (uint32_t)cm);
        const uint32_t n = t >> 25, f = t << 7;
        uint32_t p = 0x012D4323 - hi(f, 0x001ECA6F);
        p = 0x0713ACB3 - hi(f, p);
        p = 0x1EBE209E - hi(f, p);
        p = 0x58B8EC9F - hi(f, p);
        p = 0x80000000 - hi(f, p);
        tokens[i].gap_q25 = t;
        tokens[i].weight = n > 44 ? 0 : (uint64_t)p << 13 >> n;
    }
}

static uint64_t mass(const ref_token *tokens, size_t count)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += tokens[i].weight;
    return sum;
}

static bool reaches(uint64_t part, float share, uint64_t total)
{
    return (u128)part << 32 >= (u128)(uint64_t)ldexp(share, 32) * total;
}

static size_t top_k(const ref_token *tokens, size_t count, const lk_sample_params *p)
{
    size_t n = at_most((size_t)(p->top_k > p->min_keep ? p->top_k : p->min_keep), count);
    while (!p->top_k_exact && n < count && tokens[n].score == tokens[n - 1].score)
        n++;
    return n;
}

static size_t top_p(const ref_token *tokens, size_t count, const lk_sample_params *p)
{
    const uint64_t total = mass(tokens, count);
    uint64_t before = 0;
    size_t n = 0;
    while (n < count && (n < (size_t)p->min_keep || !reaches(before, p->top_p, total)))
        before += tokens[n++].weight;
    return n;
}

static size_t min_p(ref_token *tokens, size_t count, const lk_sample_params *p)
{
    size_t n = 0;
    for (size_t i = 0; i < count; i++)
        if (i < (size_t)p->min_keep || tokens[i].weight >= (uint64_t)ldexp(p->min_p, 44))
            tokens[n++] = tokens[i];
    return n;
}

static int by_id(const void *left, const void *right)
{
    const ref_token *a = left, *b = right;
    return (a->id > b->id) - (a->id < b->id);
}

static int by_distance(const void *left, const void *right)
{
    const ref_token *a = left, *b = right;
    if (a->distance_q25 != b->distance_q25)
        return a->distance_q25 < b->distance_q25 ? -1 : 1;
    return ref_by_rank(a, b);
}

static size_t typical_p(ref_token *tokens, size_t count, const lk_sample_params *p)
{
    const uint64_t total = mass(tokens, count);
    u128 moment = 0;
    for (size_t i = 0; i < count; i++)
        moment += (u128)tokens[i].weight * tokens[i].gap_q25;
    assert_true(total > 0);
    for (size_t i = 0; total && i < count; i++)
        tokens[i].distance_q25 = (uint32_t)llabs(tokens[i].gap_q25 - (long long)(moment / total));
    qsort(tokens, count, sizeof *tokens, by_distance);

    size_t n = 1;
    for (uint64_t running = tokens[0].weight; !reaches(running, p->typical_p, total); n++)
        running += tokens[n].weight;
    const uint32_t cut = tokens[n - 1].distance_q25;
    while (n < count && (n < (size_t)p->min_keep || tokens[n].distance_q25 == cut))
        n++;
    qsort(tokens, n, sizeof *tokens, ref_by_rank);
    return n;
}

static size_t filter(ref_token *tokens, size_t count, const lk_sample_params *p)
{
    if (p->top_k > 0)
        count = top_k(tokens, count, p);
    if (p->top_p < 1)
        count = top_p(tokens, count, p);
    if (p->min_p > 0)
        count = min_p(tokens, count, p);
    if (p->typical_p < 1)
        count = typical_p(tokens, count, p);
    return count;
}

/* The mass of the ids that agree with `id` from `bit` upwards. */
static uint64_t subtree(const ref_row *row, int32_t id, unsigned bit)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < row->kept_count; i++)
        if (row->kept[i].id >> bit == id >> bit)
            sum += row->kept[i].weight;
    return sum;
}

static int32_t draw_stable(const ref_row *row, const lk_sample_params *p)
{
    int32_t id = 0;
    for (unsigned bit = 19; bit--;)
        if ((u128)ref_stable_bits(p, bit) * subtree(row, id, bit + 1) >> 64 >=
            subtree(row, id, bit))
            id |= 1 << bit;
    return id;
}

/* Adds up the kept tokens in the order in which they stand. */
static int32_t draw_inverse(const ref_row *row)
{
    int e;
    const uint64_t significand = (uint64_t)ldexp(frexp(row->uniform, &e), 53);
    const u128 target = e > 53 - 128 ? (u128)significand * row->total >> (53 - e) : 0;
    uint64_t running = 0;
    int32_t last = -1;
    for (size_t i = 0; i < row->kept_count && running <= target; i++) {
        running += row->kept[i].weight;
        if (row->kept[i].weight)
            last = row->kept[i].id;
    }
    return last;
}

ref_row ref_sample(const lk_logits *logits, size_t row, const lk_sample_params *params)
{
    ref_row out = ref_rank(logits, row, params);
    out.kept = zeroed(out.ranked_count, sizeof(ref_token));
    for (size_t i = 0; i < out.ranked_count; i++)
        if (!out.ranked[i].masked)
            out.kept[out.kept_count++] = out.ranked[i];
    if (!out.kept_count)
        return out;
    if (params->temperature <= 0) {
        out.token = out.kept[0].id;
        out.total = out.kept[0].weight = out.kept_count = 1;
        return out;
    }

    weigh(out.kept, out.kept_count, params->temperature);
    out.kept_count = filter(out.kept, out.kept_count, params);
    out.total = mass(out.kept, out.kept_count);
    if (params->draw == LK_DRAW_STABLE) {
        out.token = draw_stable(&out, params);
    } else {
        if (params->order == LK_ORDER_ID)
            qsort(out.kept, out.kept_count, sizeof(ref_token), by_id);
        out.uniform = ref_uniform(params);
        out.token = draw_inverse(&out);
    }
    qsort(out.kept, out.kept_count, sizeof(ref_token), by_id);
    return out;
}
