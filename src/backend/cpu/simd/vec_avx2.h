/* The vector functions of vec_types.h on AVX2. Define DOT_IS_WIDE as 1 for AVX-VNNI. */
#ifndef LK_CPU_SIMD_VEC_AVX2_H
#define LK_CPU_SIMD_VEC_AVX2_H

#define LANES 8
#define REGISTERS 16
#define VECTOR_REGISTER "v"
#define DOT_IS_SIGNED 0
#include "backend/cpu/simd/vec_types.h"

#include <immintrin.h>

typedef __m256 vm;

LK_INLINE vf vf_load_f16(const void *from)
{
    return _mm256_cvtph_ps(_mm_loadu_si128(from));
}

LK_INLINE vf vf_load_bf16(const void *from)
{
    return (vf)((vu)_mm256_cvtepu16_epi32(_mm_loadu_si128(from)) << 16);
}

LK_INLINE void vf_store_f16(void *to, vf x)
{
    _mm_storeu_si128(to, _mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
}

LK_INLINE __m128i low_half(vu x)
{
    return _mm256_castsi256_si128((__m256i)x);
}

LK_INLINE __m128i high_half(vu x)
{
    return _mm256_extracti128_si256((__m256i)x, 1);
}

LK_INLINE void vi_store_i8(void *to, vi x)
{
    const __m128i shorts = _mm_packs_epi32(low_half((vu)x), high_half((vu)x));
    _mm_storel_epi64(to, _mm_packs_epi16(shorts, shorts));
}

LK_INLINE vf vf_fma(vf a, vf b, vf c)
{
    return _mm256_fmadd_ps(a, b, c);
}

LK_INLINE vf vf_max(vf x, vf y)
{
    return _mm256_max_ps(x, y);
}

LK_INLINE vf vf_min(vf x, vf y)
{
    return _mm256_min_ps(x, y);
}

LK_INLINE vf vf_floor(vf x)
{
    return _mm256_floor_ps(x);
}

LK_INLINE vi vf_truncate(vf x)
{
    return (vi)_mm256_cvttps_epi32(x);
}

LK_INLINE vu vu_min(vu x, vu y)
{
    return (vu)_mm256_min_epu32((__m256i)x, (__m256i)y);
}

LK_INLINE vu vu_max(vu x, vu y)
{
    return (vu)_mm256_max_epu32((__m256i)x, (__m256i)y);
}

LK_INLINE __m256i odd_lanes(__m256i x)
{
    return _mm256_shuffle_epi32(x, 0xf5); /* lanes 1, 1, 3, 3 */
}

LK_INLINE vu vu_high(vu x, vu y)
{
    const __m256i even = _mm256_mul_epu32((__m256i)x, (__m256i)y);
    const __m256i odd = _mm256_mul_epu32(odd_lanes((__m256i)x), odd_lanes((__m256i)y));
    return (vu)_mm256_blend_epi32(odd_lanes(even), odd, 0xaa); /* odd lanes from `odd` */
}

LK_INLINE vu vu_shift_left(vu x, vu counts)
{
    return (vu)_mm256_sllv_epi32((__m256i)x, (__m256i)counts);
}

LK_INLINE vu vu_shift_right(vu x, vu counts)
{
    return (vu)_mm256_srlv_epi32((__m256i)x, (__m256i)counts);
}

LK_INLINE float vf_sum(vf x)
{
    __m128 sum = _mm_add_ps((__m128)low_half((vu)x), (__m128)high_half((vu)x));
    sum = _mm_add_ps(sum, _mm_movehl_ps(sum, sum));
    return _mm_cvtss_f32(_mm_add_ss(sum, _mm_movehdup_ps(sum)));
}

LK_INLINE uint32_t vu_sum(vu x)
{
    __m128i sum = _mm_add_epi32(low_half(x), high_half(x));
    sum = _mm_add_epi32(sum, _mm_shuffle_epi32(sum, 0x4e)); /* 0x4e swaps halves, 0xb1 neighbours */
    return (uint32_t)_mm_cvtsi128_si32(_mm_add_epi32(sum, _mm_shuffle_epi32(sum, 0xb1)));
}

LK_INLINE vm vm_at_least(vf x, vf y)
{
    return _mm256_cmp_ps(x, y, _CMP_GE_OQ);
}

LK_INLINE vm vm_either_nan(vf x, vf y)
{
    return _mm256_cmp_ps(x, y, _CMP_UNORD_Q);
}

LK_INLINE vm vm_and(vm a, vm b)
{
    return _mm256_and_ps(a, b);
}

LK_INLINE vm vm_or(vm a, vm b)
{
    return _mm256_or_ps(a, b);
}

/* Only the sign bits of a mask are ever read. */
LK_INLINE vm vm_from_bits(uint32_t bits)
{
    return (vm)(((vu){0} + bits) << (vu){31, 30, 29, 28, 27, 26, 25, 24});
}

LK_INLINE uint32_t vm_bits(vm mask)
{
    return (uint32_t)_mm256_movemask_ps(mask);
}

LK_INLINE vf vf_select(vm mask, vf yes, vf no)
{
    return _mm256_blendv_ps(no, yes, mask);
}

#if DOT_IS_WIDE

LK_INLINE vi vi_dot(vi sum, vu bytes, const int8_t *inputs, size_t word)
{
    return (vi)_mm256_dpbusd_avx_epi32((__m256i)sum, (__m256i)bytes,
                                       (__m256i)vu_word(inputs, word));
}

#else

LK_INLINE vi vi_dot(vi sum, vu bytes, const int8_t *inputs, size_t word)
{
    return (vi)_mm256_add_epi16(
        (__m256i)sum, _mm256_maddubs_epi16((__m256i)bytes, (__m256i)vu_word(inputs, word)));
}

LK_INLINE vi vi_dot_widen(vi sum, int16_t factor)
{
    return (vi)_mm256_madd_epi16((__m256i)sum, _mm256_set1_epi16(factor));
}

#endif

#include "backend/cpu/simd/vec.h"

#endif
