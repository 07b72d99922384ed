/* The score kernels over a vec_<isa>.h, as the table SCORES. */
#include "cpu/kernels.h"

/* As lk_span_raw(). */
LK_INLINE vf raw_scores(lk_type type, const lk_span *span, size_t i)
{
    vf x = vf_load_as(type, span->logits, i);
    if (!span->bias)
        return x;
    const vm banned = vm_at_least(vf_set(LK_BANNED), x);
    const vm tiny = vm_at_least((vf)vu_set(0x7fffff), vf_abs(x));
    x = vf_select(tiny, vf_set(0), vf_min(vf_set(FLT_MAX), x));
    return vf_select(banned, vf_set(-INFINITY), x + vf_load(span->bias + i));
}

LK_INLINE vf masked(const lk_span *span, size_t i, vf x)
{
    if (!span->mask)
        return x;
    return vf_select(vm_from_bits((span->mask[i / 32] ^ span->flip) >> i % 32), x,
                     vf_set(-INFINITY));
}

/* Follows a chunk's maxima at once, while it is in the first-level cache. The next chunk arrives
 * meanwhile. */
LK_INLINE void sum_chunk(lk_type type, const lk_span *span, size_t chunk, const float *tops,
                         lk_scan *out)
{
    uint32_t below = (1u << LANES) - 1;
    LK_UNROLL
    for (size_t part = 0; part < PARTS; part++)
        below &= vm_bits(vm_at_least(vf_set(out->reference), vf_load(tops + part * LANES)));
    if (__builtin_expect(below != (1u << LANES) - 1, 0))
        lk_scan_raise(out, tops);

    const vf reference = vf_set(out->reference);
    vf parts[PARTS] = {0};
    _Pragma("GCC unroll 4") for (size_t i = chunk * LK_CHUNK, turn = 0; turn < LK_CHUNK / 16;
                                 turn++, i += 16)
    {
        __builtin_prefetch((const char *)span->logits + (i + 2 * LK_CHUNK) * lk_float_size(type));
        LK_UNROLL
        for (size_t part = 0; part < PARTS; part++)
            parts[part] =
                vf_add_exp(parts[part], raw_scores(type, span, i + part * LANES) - reference);
    }
    out->sum += vf_sum16(parts);
}

/* Two vectors a turn for each part, so that one comparison finds a NaN in either. */
LK_INLINE void scan_as(lk_type type, lk_span span, size_t first, size_t count, int summing,
                       lk_scan *out)
{
    float *maxima = out->maxima + first * LK_MAXIMA;
    float *raw_maxima = out->raw_maxima + first * LK_MAXIMA;
    vm nan = vm_from_bits(0);
    vf top[PARTS];
    memcpy(top, out->top, sizeof top);

    for (size_t chunk = 0; chunk < count; chunk++) {
        vf even[PARTS], odd[PARTS], raw[PARTS];
        LK_UNROLL
        for (size_t part = 0; part < PARTS; part++)
            even[part] = odd[part] = raw[part] = vf_set(-INFINITY);
        LK_UNROLL
        for (size_t turn = 0; turn < LK_CHUNK / 32; turn++) {
            LK_UNROLL
            for (size_t part = 0; part < PARTS; part++) {
                const size_t i = chunk * LK_CHUNK + turn * 32 + part * LANES;
                vf a = raw_scores(type, &span, i), b = raw_scores(type, &span, i + 16);
                raw[part] = vf_max(b, vf_max(a, raw[part]));
                a = masked(&span, i, a);
                b = masked(&span, i + 16, b);
                nan = vm_or(nan, vm_either_nan(a, b));
                even[part] = vf_max(a, even[part]);
                odd[part] = vf_max(b, odd[part]);
            }
        }
        LK_UNROLL
        for (size_t part = 0; part < PARTS; part++) {
            const vf both = vf_max(even[part], odd[part]);
            top[part] = vf_max(both, top[part]);
            vf_store(maxima + chunk * LK_MAXIMA + part * LANES, both);
            if (span.mask)
                vf_store(raw_maxima + chunk * LK_MAXIMA + part * LANES, raw[part]);
        }
        if (summing)
            sum_chunk(type, &span, chunk, (span.mask ? raw_maxima : maxima) + chunk * LK_MAXIMA,
                      out);
    }
    memcpy(out->top, top, sizeof top);
    out->nan |= vm_bits(nan) != 0;
}

/* The branches differ in what the compiler knows: all but the last lose what they do not need. */
LK_INLINE void scan_type(lk_type type, const lk_span *span, size_t first, size_t count,
                         lk_scan *out)
{
    const lk_span plain = {span->logits, NULL, NULL, 0, type};
    const lk_span unbiased = {span->logits, NULL, span->mask, span->flip, type};
    if (!span->bias && !span->mask && out->summing)
        scan_as(type, plain, first, count, 1, out);
    else if (!span->bias && !span->mask)
        scan_as(type, plain, first, count, 0, out);
    else if (!span->bias && !out->summing)
        scan_as(type, unbiased, first, count, 0, out);
    else
        scan_as(type, *span, first, count, out->summing, out);
}

static void scan(const lk_span *span, size_t first, size_t count, lk_scan *out)
{
    if (span->type == LK_TYPE_F32)
        scan_type(LK_TYPE_F32, span, first, count, out);
    else if (span->type == LK_TYPE_F16)
        scan_type(LK_TYPE_F16, span, first, count, out);
    else
        scan_type(LK_TYPE_BF16, span, first, count, out);
}

static void load(const lk_span *given, size_t count, float *out)
{
    const lk_span span = *given;
    size_t i = 0;
    for (; i + LANES <= count; i += LANES)
        vf_store(out + i, masked(&span, i, raw_scores(span.type, &span, i)));
    for (; i < count; i++)
        out[i] = lk_span_score(&span, i);
}

static void fold(const float *values, size_t count, size_t groups, float *out)
{
    for (size_t group = 0; group < groups; group += LANES) {
        vf even = vf_set(-INFINITY), odd = even;
        size_t i = group;
        for (; i + groups < count; i += 2 * groups) {
            even = vf_max(vf_load(values + i), even);
            odd = vf_max(vf_load(values + i + groups), odd);
        }
        if (i < count)
            even = vf_max(vf_load(values + i), even);
        vf_store(out + group, vf_max(even, odd));
    }
}

static void mark(const float *values, size_t count, float threshold, uint64_t *bits)
{
    for (size_t word = 0; word < count / 64; word++, values += 64) {
        uint64_t found = 0;
        LK_UNROLL
        for (size_t i = 0; i < 64; i += LANES)
            found |= (uint64_t)vm_bits(vm_at_least(vf_load(values + i), vf_set(threshold))) << i;
        bits[word] = found;
    }
}

/* A weight is high * 2^22 + low, which keeps it, and a chunk's sums, in 32-bit lanes. */
#define LOW_BITS 22

/* The polynomial is one long chain, so several vectors go through it side by side. */
#define CHAINS 4

/* As lk_gap_weight() of lk_gap_q25(). */
LK_INLINE void weights_of(const lk_weigher *weigher, const vf *scores, size_t count, vu *high,
                          vu *low)
{
    static const uint32_t terms[] = {LK_WEIGHT_C4, LK_WEIGHT_C3, LK_WEIGHT_C2, LK_WEIGHT_C1,
                                     0x80000000u};
    const vu limit = vu_set(0xffffffffu >> weigher->shift), shift = vu_set(weigher->shift);
    vu gap[CHAINS], p[CHAINS];
    LK_UNROLL
    for (size_t v = 0; v < count; v++) {
        const vu fixed = (vu)vf_truncate(vf_min(vf_set(FLT_MAX), scores[v]) * weigher->scale);
        const vu difference = vu_shift_left(vu_min(weigher->best - fixed, limit), shift);
        gap[v] = vu_high(difference, vu_set(weigher->factor));
        p[v] = vu_set(LK_WEIGHT_C5);
    }
    LK_UNROLL
    for (size_t term = 0; term < 5; term++) {
        LK_UNROLL
        for (size_t v = 0; v < count; v++)
            p[v] = terms[term] - vu_high(gap[v] << 7, p[v]);
    }
    LK_UNROLL
    for (size_t v = 0; v < count; v++) {
        const vu whole = gap[v] >> 25;
        high[v] = vu_shift_right(p[v], whole + (LOW_BITS - 13));
        low[v] = (vu_shift_left(p[v], 13 - whole) | vu_shift_right(p[v], whole - 13)) &
                 ((1u << LOW_BITS) - 1);
    }
}

static uint64_t mass(const float *scores, const lk_weigher *weigher)
{
    vu high_sum = {0}, low_sum = {0};
    for (size_t i = 0; i < LK_CHUNK; i += (size_t)CHAINS * LANES) {
        vf x[CHAINS];
        vu high[CHAINS], low[CHAINS];
        LK_UNROLL
        for (size_t v = 0; v < CHAINS; v++)
            x[v] = vf_load(scores + i + v * LANES);
        weights_of(weigher, x, CHAINS, high, low);
        LK_UNROLL
        for (size_t v = 0; v < CHAINS; v++) {
            high_sum += high[v];
            low_sum += low[v];
        }
    }
    return ((uint64_t)vu_sum(high_sum) << LOW_BITS) + vu_sum(low_sum);
}

static void weigh(const uint32_t *keys, size_t count, const lk_weigher *given, uint64_t *weights)
{
    const lk_weigher weigher = *given;
    for (size_t i = 0; i < count; i += 16) {
        vf x[PARTS];
        union {
            vu vectors[PARTS];
            uint32_t lanes[16];
        } high, low;
        LK_UNROLL
        for (size_t v = 0; v < PARTS; v++) {
            const vu key = vu_load(keys + i + v * LANES);
            x[v] = (vf)(key ^ (((key >> 31) - 1) | 0x80000000u));
        }
        weights_of(&weigher, x, PARTS, high.vectors, low.vectors);
        for (size_t lane = 0; lane < 16; lane++)
            weights[i + lane] = (uint64_t)high.lanes[lane] << LOW_BITS | low.lanes[lane];
    }
}

const lk_score_kernels SCORES = {scan, load, fold, mark, mass, weigh};
