/* The vector types of LANES lanes that the templates are written in: float, int and unsigned. They
 * have C's operators, and a vec_<isa>.h adds what those lack:
 *
 *   vf_fma, vf_max, vf_min          as fmaf(), lk_greater() and lk_lesser()
 *   vf_floor                        or, with OWN_SCALING, vf_split() and vf_add_scaled() of vec.h
 *   vf_truncate                     to int; NaN and all below INT32_MIN give INT32_MIN
 *   vu_min, vu_max, vu_high         unsigned; the last as lk_high32()
 *   vu_shift_left, vu_shift_right   by lane; counts from 32 to 127, or -127 to -1, give 0
 *   vf_sum, vu_sum                  across the lanes; vf_sum() in the order of lk_sum16()
 *   vm_*, vf_select                 masks of lanes
 *   vi_dot, vi_dot_widen            each lane adds the dot product of its 4 bytes (unsigned, unless
 *                                   DOT_IS_SIGNED) with a word of the inputs. Unless DOT_IS_WIDE,
 *                                   it holds two 16-bit sums until widened
 *
 * REGISTERS is how many vectors the ISA holds, and VECTOR_REGISTER the asm constraint for one. */
#ifndef LK_CPU_SIMD_VEC_TYPES_H
#define LK_CPU_SIMD_VEC_TYPES_H

#include <stdint.h>
#include <string.h>

/* Templates rely on these two to turn their constant arguments into registers. With sanitizers or
 * emulation that would take minutes to compile, so such builds define LK_ROLLED. */
#ifdef LK_ROLLED
#define LK_INLINE static inline
#define LK_UNROLL
#else
#define LK_INLINE static inline __attribute__((always_inline))
#ifdef __clang__
#define LK_UNROLL _Pragma("clang loop unroll(full)")
#else
#define LK_UNROLL _Pragma("GCC unroll 24")
#endif
#endif

typedef float vf __attribute__((vector_size(4 * LANES)));
typedef int32_t vi __attribute__((vector_size(4 * LANES)));
typedef uint32_t vu __attribute__((vector_size(4 * LANES)));

/* Word number `index` in every lane. */
LK_INLINE vu vu_word(const void *words, size_t index)
{
    uint32_t word;
    memcpy(&word, (const char *)words + 4 * index, sizeof word);
    return (vu){0} + word;
}

#endif
