/* Vector functions that are the same on every ISA. A vec_<isa>.h includes this at its end. */
#ifndef LK_CPU_SIMD_VEC_H
#define LK_CPU_SIMD_VEC_H

#include "backend/cpu/simd/math_scalar.h"
#include "quant/blocks.h"

/* Vectors to 16 lanes. */
#define PARTS (16 / LANES)

LK_INLINE vu vu_set(uint32_t x)
{
    return (vu){0} + x;
}

LK_INLINE vf vf_set(float x)
{
    return x - (vf){0};
}

LK_INLINE vu vu_load(const void *from)
{
    vu x;
    memcpy(&x, from, sizeof x);
    return x;
}

LK_INLINE vf vf_load(const void *from)
{
    vf x;
    memcpy(&x, from, sizeof x);
    return x;
}

LK_INLINE void vf_store(void *to, vf x)
{
    memcpy(to, &x, sizeof x);
}

/* From element `index` on, of an array of a float type. */
LK_INLINE vf vf_load_as(lk_type type, const void *array, size_t index)
{
    const char *from = (const char *)array + index * lk_float_size(type);
    if (type == LK_TYPE_F32)
        return vf_load(from);
    return type == LK_TYPE_F16 ? vf_load_f16(from) : vf_load_bf16(from);
}

LK_INLINE vf vf_from_int(vi x)
{
    return __builtin_convertvector(x, vf);
}

LK_INLINE vf vf_abs(vf x)
{
    return (vf)((vu)x & 0x7fffffffu);
}

LK_INLINE vf vf_clamp(vf x, float limit)
{
    return vf_min(vf_set(limit), vf_max(vf_set(-limit), x));
}

/* As lk_exp(). */
LK_INLINE vf vf_exp(vf x)
{
    x = vf_max(x, vf_set(LK_EXP_LEAST));
    const vf rounded = vf_fma(x, vf_set(LK_LOG2E), vf_set(LK_ROUNDER)), n = rounded - LK_ROUNDER;
    const vf r = vf_fma(n, vf_set(-LK_LN2_LOW), vf_fma(n, vf_set(-LK_LN2_HIGH), x));
    vf p = vf_set(lk_exp_terms[0]);
    LK_UNROLL
    for (int i = 1; i < LK_EXP_TERMS; i++)
        p = vf_fma(p, r, vf_set(lk_exp_terms[i]));
    return p * (vf)(((vu)rounded + 127) << 23);
}

/* Keeps a vector where it is. Left alone, compilers regroup operations, which may lengthen their
 * chains or exhaust the registers. */
#define PIN(vector) __asm__("" : "+" VECTOR_REGISTER(vector))

#ifndef OWN_SCALING

/* t - floor(t), for t <= -1. *scale is 2^floor(t): the biased exponent, shifted into place. */
LK_INLINE vf vf_split(vf t, vf *scale)
{
    t = vf_max(vf_set(-127), t);
    const vf whole = vf_floor(t);
    *scale = (vf)((vu)(whole + (LK_ROUNDER + 127)) << 23);
    return t - whole;
}

LK_INLINE vf vf_add_scaled(vf sum, vf x, vf scale)
{
    return vf_fma(x, scale, sum);
}

#endif

/* The first steps of lk_sum16(), which leave one vector. */
LK_INLINE vf vf_fold_parts(vf parts[PARTS])
{
    LK_UNROLL
    for (int half = PARTS / 2; half; half /= 2)
        for (int i = 0; i < half; i++)
            parts[i] += parts[i + half];
    return parts[0];
}

/* As lk_sum16(). */
LK_INLINE float vf_sum16(vf parts[PARTS])
{
    return vf_sum(vf_fold_parts(parts));
}

/* Splits the lanes of `a` and then `b` into runs of `run`, and joins the even runs, or the odd. */
LK_INLINE vf vf_unzip(vf a, vf b, int run, int odd)
{
    vi from;
    LK_UNROLL
    for (int lane = 0; lane < LANES; lane++)
        from[lane] = (lane / run * 2 + odd) * run + lane % run;
#ifdef __clang__
    vf joined;
    LK_UNROLL
    for (int lane = 0; lane < LANES; lane++)
        joined[lane] = from[lane] < LANES ? a[from[lane] % LANES] : b[from[lane] % LANES];
    return joined;
#else
    return __builtin_shuffle(a, b, from);
#endif
}

/* Each round of unzipping rotates the bits of (vector, lane) by one. */
LK_INLINE void vf_transpose(vf square[LANES])
{
    LK_UNROLL
    for (int left = LANES; left > 1; left /= 2) {
        vf next[LANES];
        LK_UNROLL
        for (int i = 0; i < LANES; i++)
            next[i] = vf_unzip(square[2 * i % LANES], square[2 * i % LANES + 1], 1, 2 * i / LANES);
        LK_UNROLL
        for (int i = 0; i < LANES; i++)
            square[i] = next[i];
    }
}

typedef enum vector_fold { FOLD_FLOAT_SUM, FOLD_UNSIGNED_SUM, FOLD_UNSIGNED_MAX } vector_fold;

/* Lane i is the fold of vectors[i], in the order of vf_sum(). They are overwritten. */
LK_INLINE vf vf_fold_each(vector_fold how, vf vectors[LANES])
{
    LK_UNROLL
    for (int level = 1; level <= __builtin_ctz(LANES); level++) {
        const int half = LANES >> level;
        LK_UNROLL
        for (int i = 0; i < half; i++) {
            const vf a = vf_unzip(vectors[2 * i], vectors[2 * i + 1], half, 0);
            const vf b = vf_unzip(vectors[2 * i], vectors[2 * i + 1], half, 1);
            vectors[i] = how == FOLD_FLOAT_SUM      ? a + b
                         : how == FOLD_UNSIGNED_SUM ? (vf)((vu)a + (vu)b)
                                                    : (vf)vu_max((vu)a, (vu)b);
        }
    }
    return vectors[0];
}

#endif
