/* The vector functions of vec_types.h on 64-bit Arm, with or without the dot product. */
#ifndef LK_CPU_SIMD_VEC_NEON_H
#define LK_CPU_SIMD_VEC_NEON_H

#define LANES 4
#define REGISTERS 32
#define VECTOR_REGISTER "w"
#define DOT_IS_WIDE 1
#define DOT_IS_SIGNED 1
#include "backend/cpu/simd/vec_types.h"

#include <arm_neon.h>

typedef uint32x4_t vm;

LK_INLINE uint16x4_t load_halves(const void *from)
{
    return vreinterpret_u16_u8(vld1_u8(from));
}

LK_INLINE vf vf_load_f16(const void *from)
{
    return (vf)vcvt_f32_f16(vreinterpret_f16_u16(load_halves(from)));
}

LK_INLINE vf vf_load_bf16(const void *from)
{
    return (vf)vshll_n_u16(load_halves(from), 16);
}

LK_INLINE void vf_store_f16(void *to, vf x)
{
    vst1_u8(to, vreinterpret_u8_f16(vcvt_f16_f32((float32x4_t)x)));
}

LK_INLINE void vi_store_i8(void *to, vi x)
{
    const int16x4_t shorts = vmovn_s32((int32x4_t)x);
    const int8x8_t bytes = vmovn_s16(vcombine_s16(shorts, shorts));
    memcpy(to, &bytes, LANES);
}

LK_INLINE vf vf_fma(vf a, vf b, vf c)
{
    return (vf)vfmaq_f32((float32x4_t)c, (float32x4_t)a, (float32x4_t)b);
}

LK_INLINE vf vf_select(vm mask, vf yes, vf no)
{
    return (vf)vbslq_f32(mask, (float32x4_t)yes, (float32x4_t)no);
}

/* Arm's own maximum and minimum treat NaN and the zeros otherwise. */
LK_INLINE vf vf_max(vf x, vf y)
{
    return vf_select((vm)(x > y), x, y);
}

LK_INLINE vf vf_min(vf x, vf y)
{
    return vf_select((vm)(x < y), x, y);
}

LK_INLINE vf vf_floor(vf x)
{
    return (vf)vrndmq_f32((float32x4_t)x);
}

LK_INLINE vi vf_truncate(vf x)
{
    return (vi)vcvtq_s32_f32((float32x4_t)vf_max(x, (vf)vdupq_n_f32(-0x1p31f)));
}

LK_INLINE vu vu_min(vu x, vu y)
{
    return (vu)vminq_u32((uint32x4_t)x, (uint32x4_t)y);
}

LK_INLINE vu vu_max(vu x, vu y)
{
    return (vu)vmaxq_u32((uint32x4_t)x, (uint32x4_t)y);
}

LK_INLINE vu vu_high(vu x, vu y)
{
    const uint32x4_t a = (uint32x4_t)x, b = (uint32x4_t)y;
    return (vu)vuzp2q_u32((uint32x4_t)vmull_u32(vget_low_u32(a), vget_low_u32(b)),
                          (uint32x4_t)vmull_high_u32(a, b));
}

/* A negative count would shift the other way. */
LK_INLINE int32x4_t shift_counts(vu counts)
{
    return (int32x4_t)vu_min(counts, (vu){0} + 32);
}

LK_INLINE vu vu_shift_left(vu x, vu counts)
{
    return (vu)vshlq_u32((uint32x4_t)x, shift_counts(counts));
}

LK_INLINE vu vu_shift_right(vu x, vu counts)
{
    return (vu)vshlq_u32((uint32x4_t)x, -shift_counts(counts));
}

LK_INLINE float vf_sum(vf x)
{
    return vpadds_f32(vadd_f32(vget_low_f32((float32x4_t)x), vget_high_f32((float32x4_t)x)));
}

LK_INLINE uint32_t vu_sum(vu x)
{
    return vaddvq_u32((uint32x4_t)x);
}

LK_INLINE vm vm_at_least(vf x, vf y)
{
    return (vm)(x >= y);
}

LK_INLINE vm vm_either_nan(vf x, vf y)
{
    const float32x4_t either = vmaxq_f32((float32x4_t)x, (float32x4_t)y); /* which keeps a NaN */
    return ~vceqq_f32(either, either);
}

LK_INLINE vm vm_and(vm a, vm b)
{
    return a & b;
}

LK_INLINE vm vm_or(vm a, vm b)
{
    return a | b;
}

LK_INLINE vm vm_from_bits(uint32_t bits)
{
    return vtstq_u32(vdupq_n_u32(bits), (vm){1, 2, 4, 8});
}

LK_INLINE uint32_t vm_bits(vm mask)
{
    return vaddvq_u32(mask & (vm){1, 2, 4, 8});
}

#ifdef __ARM_FEATURE_DOTPROD

/* One load serves four words. The lane must be a literal. */
LK_INLINE vi vi_dot(vi sum, vu bytes, const int8_t *inputs, size_t word)
{
    const int32x4_t s = (int32x4_t)sum;
    const int8x16_t b = (int8x16_t)bytes, x = vld1q_s8(inputs + word / 4 * 16);
    switch (word % 4) {
    case 0:
        return (vi)vdotq_laneq_s32(s, b, x, 0);
    case 1:
        return (vi)vdotq_laneq_s32(s, b, x, 1);
    case 2:
        return (vi)vdotq_laneq_s32(s, b, x, 2);
    default:
        return (vi)vdotq_laneq_s32(s, b, x, 3);
    }
}

#else

/* Inputs are never -128, so two products fit 16 bits. */
LK_INLINE vi vi_dot(vi sum, vu bytes, const int8_t *inputs, size_t word)
{
    const int8x16_t b = (int8x16_t)bytes, x = (int8x16_t)vu_word(inputs, word);
    const int16x8_t pairs =
        vpaddq_s16(vmull_s8(vget_low_s8(b), vget_low_s8(x)), vmull_high_s8(b, x));
    return (vi)vpadalq_s16((int32x4_t)sum, pairs);
}

#endif

#include "backend/cpu/simd/vec.h"

#endif
