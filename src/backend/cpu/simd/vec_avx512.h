/* The vector functions of vec_types.h on AVX-512. Define DOT_IS_WIDE as 1 for VNNI. */
#ifndef LK_CPU_SIMD_VEC_AVX512_H
#define LK_CPU_SIMD_VEC_AVX512_H

#define LANES 16
#define REGISTERS 32
#define VECTOR_REGISTER "v"
#define DOT_IS_SIGNED 0
#include "backend/cpu/simd/vec_types.h"

#include <immintrin.h>

typedef __mmask16 vm;

LK_INLINE vf vf_load_f16(const void *from)
{
    return _mm512_cvtph_ps(_mm256_loadu_si256(from));
}

LK_INLINE vf vf_load_bf16(const void *from)
{
    return (vf)((vu)_mm512_cvtepu16_epi32(_mm256_loadu_si256(from)) << 16);
}

LK_INLINE void vf_store_f16(void *to, vf x)
{
    _mm256_storeu_si256(to, _mm512_maskz_cvtps_ph(0xffff, x, _MM_FROUND_TO_NEAREST_INT));
}

LK_INLINE void vi_store_i8(void *to, vi x)
{
    _mm_storeu_si128(to, _mm512_cvtepi32_epi8((__m512i)x));
}

LK_INLINE vf vf_fma(vf a, vf b, vf c)
{
    return _mm512_fmadd_ps(a, b, c);
}

LK_INLINE vf vf_max(vf x, vf y)
{
    return _mm512_max_ps(x, y);
}

LK_INLINE vf vf_min(vf x, vf y)
{
    return _mm512_min_ps(x, y);
}

#define OWN_SCALING

LK_INLINE vf vf_split(vf t, vf *scale)
{
    *scale = t;
    return _mm512_reduce_ps(t, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC);
}

LK_INLINE vf vf_add_scaled(vf sum, vf x, vf scale)
{
    return sum + (vf)_mm512_scalef_ps(x, scale);
}

LK_INLINE vi vf_truncate(vf x)
{
    return (vi)_mm512_cvttps_epi32(x);
}

LK_INLINE vu vu_min(vu x, vu y)
{
    return (vu)_mm512_min_epu32((__m512i)x, (__m512i)y);
}

LK_INLINE vu vu_max(vu x, vu y)
{
    return (vu)_mm512_max_epu32((__m512i)x, (__m512i)y);
}

LK_INLINE __m512i odd_lanes(__m512i x)
{
    return _mm512_shuffle_epi32(x, _MM_PERM_DDBB);
}

LK_INLINE vu vu_high(vu x, vu y)
{
    const __m512i even = _mm512_mul_epu32((__m512i)x, (__m512i)y);
    const __m512i odd = _mm512_mul_epu32(odd_lanes((__m512i)x), odd_lanes((__m512i)y));
    return (vu)_mm512_mask_shuffle_epi32(odd, 0x5555, even, _MM_PERM_DDBB);
}

LK_INLINE vu vu_shift_left(vu x, vu counts)
{
    return (vu)_mm512_sllv_epi32((__m512i)x, (__m512i)counts);
}

LK_INLINE vu vu_shift_right(vu x, vu counts)
{
    return (vu)_mm512_srlv_epi32((__m512i)x, (__m512i)counts);
}

/* Spelled out, since _mm512_reduce_add_ps() promises no order. */
LK_INLINE float vf_sum(vf x)
{
    const __m256 eight = _mm256_add_ps(_mm512_castps512_ps256(x), _mm512_extractf32x8_ps(x, 1));
    const __m128 four = _mm_add_ps(_mm256_castps256_ps128(eight), _mm256_extractf128_ps(eight, 1));
    const __m128 two = _mm_add_ps(four, _mm_movehl_ps(four, four));
    return _mm_cvtss_f32(_mm_add_ss(two, _mm_movehdup_ps(two)));
}

LK_INLINE uint32_t vu_sum(vu x)
{
    return (uint32_t)_mm512_reduce_add_epi32((__m512i)x);
}

LK_INLINE vm vm_at_least(vf x, vf y)
{
    return _mm512_cmp_ps_mask(x, y, _CMP_GE_OQ);
}

LK_INLINE vm vm_either_nan(vf x, vf y)
{
    return _mm512_cmp_ps_mask(x, y, _CMP_UNORD_Q);
}

LK_INLINE vm vm_and(vm a, vm b)
{
    return a & b;
}

LK_INLINE vm vm_or(vm a, vm b)
{
    return _kor_mask16(a, b);
}

LK_INLINE vm vm_from_bits(uint32_t bits)
{
    return (vm)bits;
}

LK_INLINE uint32_t vm_bits(vm mask)
{
    return mask;
}

LK_INLINE vf vf_select(vm mask, vf yes, vf no)
{
    return _mm512_mask_blend_ps(mask, no, yes);
}

#if DOT_IS_WIDE

LK_INLINE vi vi_dot(vi sum, vu bytes, const int8_t *inputs, size_t word)
{
    return (vi)_mm512_dpbusd_epi32((__m512i)sum, (__m512i)bytes, (__m512i)vu_word(inputs, word));
}

#else

LK_INLINE vi vi_dot(vi sum, vu bytes, const int8_t *inputs, size_t word)
{
    return (vi)_mm512_add_epi16(
        (__m512i)sum, _mm512_maddubs_epi16((__m512i)bytes, (__m512i)vu_word(inputs, word)));
}

LK_INLINE vi vi_dot_widen(vi sum, int16_t factor)
{
    return (vi)_mm512_madd_epi16((__m512i)sum, _mm512_set1_epi16(factor));
}

#endif

#include "backend/cpu/simd/vec.h"

#endif
