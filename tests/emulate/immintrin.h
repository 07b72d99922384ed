/* Stands in for the compiler's header, so that the AVX-512 and VNNI kernels run on AVX2. SIMDe
 * supplies most intrinsics. Those that its 0.7.4 lacks or gets wrong are done here, where possible
 * by the AVX2 instruction on each half, which keeps the hardware's rounding and special cases. */
#include_next <immintrin.h>

#ifndef LK_EMULATE_IMMINTRIN_H
#define LK_EMULATE_IMMINTRIN_H

#define SIMDE_ENABLE_NATIVE_ALIASES
#include <math.h>
#include <simde/x86/avx512.h>

/* No register holds 16 lanes. */
#undef VECTOR_REGISTER
#define VECTOR_REGISTER "m"

typedef union emulated {
    __m512i whole;
    __m256i half[2];
    uint32_t lane[16];
} emulated;

#define HALF(x, i) ((emulated){(__m512i)(x)}.half[i])
#define JOIN(low, high) ((emulated){.half = {(__m256i)(low), (__m256i)(high)}}.whole)
#define ON_HALVES(op, x, y) JOIN(op(HALF(x, 0), HALF(y, 0)), op(HALF(x, 1), HALF(y, 1)))

/* Unlike maddubs, this never saturates: even and odd bytes are widened to 16 bits first. */
static inline __m256i emulate_dpbusd(__m256i sum, __m256i bytes, __m256i signed_bytes)
{
    const __m256i even = _mm256_madd_epi16(
        bytes & _mm256_set1_epi16(0xff), _mm256_srai_epi16(_mm256_slli_epi16(signed_bytes, 8), 8));
    const __m256i odd =
        _mm256_madd_epi16(_mm256_srli_epi16(bytes, 8), _mm256_srai_epi16(signed_bytes, 8));
    return _mm256_add_epi32(sum, _mm256_add_epi32(even, odd));
}

static inline __m128i emulate_cvtepi32_epi8(__m512i x)
{
    uint8_t bytes[16];
    for (int i = 0; i < 16; i++)
        bytes[i] = (uint8_t)(emulated){x}.lane[i];
    return _mm_loadu_si128((const void *)bytes);
}

static inline __m512 emulate_fraction(__m512 x)
{
    for (int i = 0; i < 16; i++)
        x[i] = isinf(x[i]) ? 0 : x[i] - floorf(x[i]);
    return x;
}

static inline __m512 emulate_scalef(__m512 x, __m512 scale)
{
    for (int i = 0; i < 16; i++)
        x[i] = ldexpf(x[i], (int)fminf(fmaxf(floorf(scale[i]), -300), 300));
    return x;
}

static inline int emulate_reduce_add(__m512i x)
{
    uint32_t sum = 0;
    for (int i = 0; i < 16; i++)
        sum += (emulated){x}.lane[i];
    return (int)sum;
}

/* Any of these names may already be a macro, of SIMDe or of the compiler. */
#undef _kor_mask16
#undef _mm256_dpbusd_avx_epi32
#undef _mm512_cvtepi32_epi8
#undef _mm512_cvtepu16_epi32
#undef _mm512_cvtph_ps
#undef _mm512_cvttps_epi32
#undef _mm512_dpbusd_epi32
#undef _mm512_extractf32x8_ps
#undef _mm512_madd_epi16
#undef _mm512_mask_shuffle_epi32
#undef _mm512_maskz_cvtps_ph
#undef _mm512_reduce_add_epi32
#undef _mm512_scalef_ps
#undef _mm512_shuffle_epi32
#undef _mm512_sllv_epi32

#define _mm512_reduce_ps(x, mode) emulate_fraction(x)
#define _mm512_scalef_ps emulate_scalef
#define _kor_mask16(a, b) ((__mmask16)((a) | (b)))
#define _mm256_dpbusd_avx_epi32 emulate_dpbusd
#define _mm512_cvtepi32_epi8 emulate_cvtepi32_epi8
#define _mm512_cvtepu16_epi32(x)                                \
    JOIN(_mm256_cvtepu16_epi32(_mm256_extracti128_si256(x, 0)), \
         _mm256_cvtepu16_epi32(_mm256_extracti128_si256(x, 1)))
#define _mm512_cvtph_ps(x)                                         \
    ((__m512)JOIN(_mm256_cvtph_ps(_mm256_extracti128_si256(x, 0)), \
                  _mm256_cvtph_ps(_mm256_extracti128_si256(x, 1))))
#define _mm512_cvttps_epi32(x) \
    JOIN(_mm256_cvttps_epi32((__m256)HALF(x, 0)), _mm256_cvttps_epi32((__m256)HALF(x, 1)))
#define _mm512_dpbusd_epi32(sum, x, y)                         \
    JOIN(emulate_dpbusd(HALF(sum, 0), HALF(x, 0), HALF(y, 0)), \
         emulate_dpbusd(HALF(sum, 1), HALF(x, 1), HALF(y, 1)))
#define _mm512_extractf32x8_ps(x, i) ((__m256)HALF(x, i))
#define _mm512_madd_epi16(x, y) ON_HALVES(_mm256_madd_epi16, x, y)
#define _mm512_mask_shuffle_epi32(other, mask, x, order) \
    _mm512_mask_mov_epi32(other, mask, _mm512_shuffle_epi32(x, order))
#define _mm512_maskz_cvtps_ph(mask, x, rounding)                                                 \
    _mm256_maskz_mov_epi16(mask, _mm256_set_m128i(_mm256_cvtps_ph((__m256)HALF(x, 1), rounding), \
                                                  _mm256_cvtps_ph((__m256)HALF(x, 0), rounding)))
#define _mm512_reduce_add_epi32 emulate_reduce_add
#define _mm512_shuffle_epi32(x, order) \
    JOIN(_mm256_shuffle_epi32(HALF(x, 0), order), _mm256_shuffle_epi32(HALF(x, 1), order))
#define _mm512_sllv_epi32(x, counts) ON_HALVES(_mm256_sllv_epi32, x, counts)

#endif
