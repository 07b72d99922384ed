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

/* A double holds the product exactly, and the sum too unless one term is far below the other's
 * last bit. Rounding that to a float's odd neighbour makes the two roundings act as one. */
inline __half __hfma(__half a, __half b, __half c)
{
    const double exact = (double)__half2float(a) * __half2float(b) + __half2float(c);
    unsigned long long bits;
    __builtin_memcpy(&bits, &exact, sizeof bits);
    const unsigned long long dropped = (1 << 29) - 1;
    bits = bits & dropped ? (bits & ~dropped) | (dropped + 1) : bits;
    double odd;
    __builtin_memcpy(&odd, &bits, sizeof odd);
    return {_cvtss_sh((float)odd, 0)};
}

inline __half2 __hfma2(__half2 a, __half2 b, __half2 c)
{
    return {__hfma(a.x, b.x, c.x), __hfma(a.y, b.y, c.y)};
}

inline __half2 __hmul2(__half2 a, __half2 b)
{
    return __floats2half2_rn(__low2float(a) * __low2float(b), __high2float(a) * __high2float(b));
}

inline __half2 __half2half2(__half half)
{
    return {half, half};
}

#define __low2half2(pair) __half2half2((pair).x)
#define __high2half2(pair) __half2half2((pair).y)
#define __float2half2_rn(value) __floats2half2_rn(value, value)

#endif
