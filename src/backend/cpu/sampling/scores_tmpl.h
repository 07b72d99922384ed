/* The score kernels over a vec_<isa>.h, as the table SCORES. */
#include "backend/cpu/runtime/kernels.h"

/* As lk_score_normalize(), for a score that is not banned. */
LK_INLINE vf canonical(vf x)
{
    const vm tiny = vm_at_least((vf)vu_set(0x7fffff), vf_abs(x)); /* 0 or subnormal */
    return vf_select(tiny, vf_set(0), vf_min(vf_set(FLT_MAX), x));
}

LK_INLINE vf unless_banned(vf score, vf x)
{
    return vf_select(vm_at_least(vf_set(LK_BANNED), score), vf_set(-INFINITY), x);
}

/* As lk_score_add(). */
LK_INLINE vf score_add(vf x, vf term)
{
    return unless_banned(x, canonical(x) + term);
}

/* As lk_view_raw(). */
LK_INLINE vf raw_scores(lk_type type, const lk_logits_view *view, size_t i)
{
    const vf x = vf_load_as(type, view->logits, i);
    return view->bias ? score_add(x, vf_load(view->bias + i)) : x;
}

LK_INLINE vf masked(const lk_logits_view *view, size_t i, vf x)
{
    if (!view->mask)
        return x;
    return vf_select(vm_from_bits((view->mask[i / 32] ^ view->flip) >> i % 32), x,
                     vf_set(-INFINITY));
}

/* Horner's rule is one chain of dependent FMAs, so several vectors go through it side by side. */
#define EXP_CHAINS (REGISTERS / 4)

/* Leaves lk_exp2_by() of each t[v] as p[v] and t[v], the operands of vf_add_scaled(). */
LK_INLINE void find_powers(vf *t, size_t count, const float *terms, size_t term_count, vf *p)
{
    vf f[EXP_CHAINS];
    LK_UNROLL
    for (size_t v = 0; v < count; v++) {
        f[v] = vf_split(t[v], &t[v]);
        p[v] = vf_set(terms[0]);
        PIN(f[v]);
    }
    LK_UNROLL
    for (size_t term = 1; term < term_count; term++) {
        LK_UNROLL
        for (size_t v = 0; v < count; v++) {
            p[v] = vf_fma(p[v], f[v], vf_set(terms[term]));
            PIN(p[v]);
        }
    }
}

/* Adds lk_exp2_by() of each t[v] to its part of the 16-part sum. Here a NaN stays NaN. */
LK_INLINE void add_powers(vf *t, size_t count, const float *terms, size_t term_count,
                          vf parts[PARTS])
{
    vf p[EXP_CHAINS];
    find_powers(t, count, terms, term_count, p);
    LK_UNROLL
    for (size_t v = 0; v < count; v++)
        parts[v % PARTS] = vf_add_scaled(parts[v % PARTS], p[v], t[v]);
}

/* Adds each score's term of lk_row_stats. */
LK_INLINE void add_exps(vf x[EXP_CHAINS], float offset, vf parts[PARTS])
{
    LK_UNROLL
    for (size_t v = 0; v < EXP_CHAINS; v++)
        x[v] = vf_fma(x[v], vf_set(LK_LOG2E), vf_set(offset));
    add_powers(x, EXP_CHAINS, lk_exp2_terms, LK_EXP2_TERMS, parts);
}

/* One chunk's maxima with the mask and without, and if `summing` its sum. */
typedef struct chunk_stats {
    vf masked[PARTS], raw[PARTS], parts[PARTS];
    vm nan; /* left to the sum, if there is one */
} chunk_stats;

/* Two vectors at a time for each part, so that one comparison finds a NaN in either. */
LK_INLINE chunk_stats stats_of_chunk(lk_type type, const lk_logits_view *view, size_t chunk,
                                     int summing, float offset)
{
    chunk_stats c = {.nan = vm_from_bits(0)};
    vf odd[PARTS], x[EXP_CHAINS];
    LK_UNROLL
    for (size_t part = 0; part < PARTS; part++)
        c.masked[part] = c.raw[part] = odd[part] = vf_set(-INFINITY);
    LK_UNROLL
    for (size_t turn = 0; turn < LK_CHUNK / 32; turn++) {
        const size_t chain = turn * 2 * PARTS % EXP_CHAINS;
        LK_UNROLL
        for (size_t part = 0; part < PARTS; part++) {
            const size_t i = chunk * LK_CHUNK + turn * 32 + part * LANES;
            vf a = x[chain + part] = raw_scores(type, view, i);
            vf b = x[chain + PARTS + part] = raw_scores(type, view, i + 16);
            c.raw[part] = vf_max(b, vf_max(a, c.raw[part]));
            a = masked(view, i, a);
            b = masked(view, i + 16, b);
            if (!summing)
                c.nan = vm_or(c.nan, vm_either_nan(a, b));
            c.masked[part] = vf_max(a, c.masked[part]);
            odd[part] = vf_max(b, odd[part]);
        }
        if (summing && chain + 2 * PARTS == EXP_CHAINS)
            add_exps(x, offset, c.parts);
    }
    LK_UNROLL
    for (size_t part = 0; part < PARTS; part++) {
        c.masked[part] = vf_max(c.masked[part], odd[part]);
        c.raw[part] = view->mask ? c.raw[part] : c.masked[part];
    }
    return c;
}

/* The chunk was summed at the old offset. Returns 0 if it has moved that, and must be redone. */
LK_INLINE int add_sum(const lk_logits_view *view, size_t chunk, chunk_stats *c, const float *tops,
                      lk_row_stats *out)
{
    const float offset = out->offset, sum = vf_sum16(c->parts);
    uint32_t below = (1u << LANES) - 1;
    LK_UNROLL
    for (size_t part = 0; part < PARTS; part++)
        below &= vm_bits(vm_at_least(vf_set(out->raw_max), c->raw[part]));
    if (__builtin_expect(below != (1u << LANES) - 1, 0)) {
        lk_stats_raise(out, tops);
        if (out->offset != offset)
            return 0;
    }
    if (__builtin_expect(sum >= 0 && !lk_float_bits(out->base), 1))
        out->sum += sum;
    else
        lk_stats_sum(*view, chunk, out);
    return 1;
}

LK_INLINE void stats_as(lk_type type, lk_logits_view view, size_t first, size_t count, int summing,
                        lk_row_stats *out)
{
    vm nan = vm_from_bits(0);
    vf top[PARTS];
    memcpy(top, out->top, sizeof top);
    float *maxima = out->maxima + first * LK_MAXIMA;
    float *raw_maxima = view.mask ? out->raw_maxima + first * LK_MAXIMA : maxima;
    for (size_t chunk = 0; chunk < count;) {
        chunk_stats c = stats_of_chunk(type, &view, chunk, summing, out->offset);
        nan = vm_or(nan, c.nan);
        LK_UNROLL
        for (size_t part = 0; part < PARTS; part++) {
            top[part] = vf_max(c.masked[part], top[part]);
            vf_store(maxima + chunk * LK_MAXIMA + part * LANES, c.masked[part]);
            if (view.mask)
                vf_store(raw_maxima + chunk * LK_MAXIMA + part * LANES, c.raw[part]);
        }
        if (!summing || add_sum(&view, chunk, &c, raw_maxima + chunk * LK_MAXIMA, out))
            chunk++;
    }
    memcpy(out->top, top, sizeof top);
    out->nan |= vm_bits(nan) != 0;
}

/* Each branch is a specialisation, compiled without the bias, mask or sum that it lacks. */
LK_INLINE void stats_by_type(lk_type type, const lk_logits_view *view, size_t first, size_t count,
                             lk_row_stats *out)
{
    const lk_logits_view plain = {view->logits, NULL, NULL, 0, type};
    const lk_logits_view unbiased = {view->logits, NULL, view->mask, view->flip, type};
    if (!view->bias && !view->mask && out->summing)
        stats_as(type, plain, first, count, 1, out);
    else if (!view->bias && !view->mask)
        stats_as(type, plain, first, count, 0, out);
    else if (!view->bias && !out->summing)
        stats_as(type, unbiased, first, count, 0, out);
    else if (out->summing)
        stats_as(type, *view, first, count, 1, out);
    else
        stats_as(type, *view, first, count, 0, out);
}

static void stats(const lk_logits_view *view, size_t first, size_t count, lk_row_stats *out)
{
    if (view->type == LK_TYPE_F32)
        stats_by_type(LK_TYPE_F32, view, first, count, out);
    else if (view->type == LK_TYPE_F16)
        stats_by_type(LK_TYPE_F16, view, first, count, out);
    else
        stats_by_type(LK_TYPE_BF16, view, first, count, out);
}

static void load(const lk_logits_view *given, size_t count, float *out)
{
    const lk_logits_view view = *given;
    size_t i = 0;
    for (; i + LANES <= count; i += LANES)
        vf_store(out + i, masked(&view, i, raw_scores(view.type, &view, i)));
    for (; i < count; i++)
        out[i] = lk_view_score(&view, i);
}

static void penalize(float *scores, const uint32_t *generated, size_t count,
                     const lk_sample_params *params)
{
    const float factor = params->repetition_penalty, frequency = params->frequency_penalty,
                presence = params->presence_penalty;
    for (size_t i = 0; i < count; i += LANES) {
        const vf times = vf_from_int((vi)vu_load(generated + i));
        const vm any = vm_at_least(times, vf_set(1));
        vf x = vf_load(scores + i);
        const vf y = canonical(x);
        if (factor != 1)
            x = unless_banned(x, vf_select(vm_at_least(y, vf_set(0)), y / factor, y * factor));
        if (frequency != 0)
            x = vf_select(any, score_add(x, times * -frequency), x);
        if (presence != 0)
            x = vf_select(any, score_add(x, vf_set(-presence)), x);
        vf_store(scores + i, x);
    }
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

/* A weight, at most 2^44, is held as high * 2^22 + low. A chunk's 256 of either sum to at most
 * 2^30, so all fits 32-bit lanes. */
#define LOW_BITS 22

#define CHAINS 4 /* as EXP_CHAINS */

/* As lk_gap_weight() of lk_gap_q25(). gap >> 25 is the Q25 gap's whole part, and gap << 7 its
 * fraction in Q32. p is 2^-fraction in Q31, so the weight is p << (44 - 31 = 13) >> whole. */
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

static float approx_mass(const float *scores, size_t count, float threshold, float rate,
                         float offset)
{
    vf parts[PARTS] = {0};
    for (size_t i = 0; i < count; i += (size_t)CHAINS * LANES) {
        vf t[CHAINS];
        LK_UNROLL
        for (size_t v = 0; v < CHAINS; v++) {
            const vf x = vf_load(scores + i + v * LANES);
            t[v] = vf_select(vm_at_least(x, vf_set(threshold)),
                             vf_fma(x, vf_set(rate), vf_set(offset)), vf_set(-INFINITY));
        }
        add_powers(t, CHAINS, lk_exp2_rough_terms, LK_EXP2_ROUGH_TERMS, parts);
    }
    return vf_sum16(parts);
}

/* The terms of CHAINS vectors of any scores. Only those with exponents from -100 to -1 are right.
 */
LK_INLINE void rough_terms(const float *scores, float rate, float offset, vf terms[CHAINS])
{
    vf t[CHAINS];
    LK_UNROLL
    for (size_t v = 0; v < CHAINS; v++)
        t[v] =
            vf_max(vf_fma(vf_load(scores + v * LANES), vf_set(rate), vf_set(offset)), vf_set(-100));
    find_powers(t, CHAINS, lk_exp2_rough_terms, LK_EXP2_ROUGH_TERMS, terms);
    LK_UNROLL
    for (size_t v = 0; v < CHAINS; v++)
        terms[v] = vf_add_scaled(vf_set(-0.0f), terms[v], t[v]);
}

static void approx_moments(const float *scores, float threshold, float rate, float offset,
                           float out[3])
{
    vf sums[PARTS] = {0}, firsts[PARTS] = {0}, seconds[PARTS] = {0};
    for (size_t i = 0; i < LK_CHUNK; i += (size_t)CHAINS * LANES) {
        vf terms[CHAINS];
        rough_terms(scores + i, rate, offset, terms);
        LK_UNROLL
        for (size_t v = 0; v < CHAINS; v++) {
            const vf x = vf_load(scores + i + v * LANES);
            const vf t = vf_max(vf_fma(x, vf_set(rate), vf_set(offset)), vf_set(-100));
            const vf term = vf_select(vm_at_least(x, vf_set(threshold)), terms[v], vf_set(0));
            sums[v % PARTS] += term;
            firsts[v % PARTS] += term * t;
            seconds[v % PARTS] = vf_fma(term * t, t, seconds[v % PARTS]);
        }
    }
    out[0] = vf_sum16(sums);
    out[1] = vf_sum16(firsts);
    out[2] = vf_sum16(seconds);
}

LK_INLINE vf add_within(vf sum, vf term, vf x, lk_score_range range)
{
    const vm within = vm_and(vm_at_least(x, vf_set(range.low)), vm_at_least(vf_set(range.high), x));
    return vf_select(within, sum + term, sum);
}

static void approx_ranges(const float *scores, const lk_score_range ranges[2], float rate,
                          float offset, float out[2])
{
    vf inner[PARTS] = {0}, outer[PARTS] = {0};
    for (size_t i = 0; i < LK_CHUNK; i += (size_t)CHAINS * LANES) {
        vf terms[CHAINS];
        rough_terms(scores + i, rate, offset, terms);
        LK_UNROLL
        for (size_t v = 0; v < CHAINS; v++) {
            const vf x = vf_load(scores + i + v * LANES);
            inner[v % PARTS] = add_within(inner[v % PARTS], terms[v], x, ranges[0]);
            outer[v % PARTS] = add_within(outer[v % PARTS], terms[v], x, ranges[1]);
        }
    }
    out[0] = vf_sum16(inner);
    out[1] = vf_sum16(outer);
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
            x[v] = (vf)(key ^ (((key >> 31) - 1) | 0x80000000u)); /* lk_key_score() */
        }
        weights_of(&weigher, x, PARTS, high.vectors, low.vectors);
        for (size_t lane = 0; lane < 16; lane++)
            weights[i + lane] = (uint64_t)high.lanes[lane] << LOW_BITS | low.lanes[lane];
    }
}

const lk_score_kernels SCORES = {stats, load,        penalize,       fold,          mark,
                                 mass,  approx_mass, approx_moments, approx_ranges, weigh};
