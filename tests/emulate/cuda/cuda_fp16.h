/* Takes the place of CUDA's header, whose code for the host is slow. */
#ifndef TESTS_EMULATE_CUDA_FP16_H
#define TESTS_EMULATE_CUDA_FP16_H

#include <immintrin.h>

struct __half {
    unsigned short bits;
};

struct alignas(4) __half2 {
    __half x, y;
};

#define __ushort_as_half(value) (__half{(unsigned short)(value)})
#define __half2float(half) _cvtsh_ss((half).bits)
#define __low2float(pair) __half2float((pair).x)
#define __high2float(pair) __half2float((pair).y)

inline __half2 __floats2half2_rn(float low, float high)
{
    return {{_cvtss_sh(low, 0)}, {_cvtss_sh(high, 0)}};
}

inline float2 __half22float2(__half2 pair)
{
    return {__low2float(pair), __high2float(pair)};
}

inline __half2 __hsub2(__half2 a, __half2 b)
{
    return __floats2half2_rn(__low2float(a) - __low2float(b), __high2float(a) - __high2float(b));
}

#endif
