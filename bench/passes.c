#include "passes.h"

#include <math.h>
#include <stdbool.h>

#if defined(__AVX512F__)
#include <immintrin.h>
#define VECTOR_BYTES 64
#define vec_max _mm512_max_ps
#define vec_fma _mm512_fmadd_ps
#elif defined(__AVX2__)
#include <immintrin.h>
#define VECTOR_BYTES 32
#define vec_max _mm256_max_ps
#define vec_fma _mm256_fmadd_ps
#elif defined(__aarch64__)
#include <arm_neon.h>
#define VECTOR_BYTES 16
#define vec_max vmaxq_f32
#define vec_fma(a, b, c) vfmaq_f32(c, a, b)
#else
#define VECTOR_BYTES 16
#define vec_max(a, b) ((vec)(((words)((a) > (b)) & ((words)(a) ^ (words)(b))) ^ (words)(b)))
#define vec_fma(a, b, c) ((a) * (b) + (c))
#endif

typedef float vec __attribute__((vector_size(VECTOR_BYTES), may_alias));
typedef uint32_t words __attribute__((vector_size(VECTOR_BYTES), may_alias));

#define LANES (VECTOR_BYTES / 4)
#define LINE_BYTES 64
#define LINE_VECTORS (LINE_BYTES / VECTOR_BYTES)
#define UNROLL _Pragma("GCC unroll 8")
#define INLINE static inline __attribute__((always_inline))

INLINE vec splat(float x)
{
    return x - (vec){0};
}

static float max_f32(const void *data, size_t size_bytes)
{
    enum { CHAINS = 8 }; /* four cycles of latency on two ports */
    const vec *x = data;
    vec best[CHAINS];
    for (size_t j = 0; j < CHAINS; j++)
        best[j] = splat(-INFINITY);
    for (size_t i = 0; i < size_bytes / VECTOR_BYTES; i += CHAINS) {
        UNROLL
        for (size_t j = 0; j < CHAINS; j++)
            best[j] = vec_max(best[j], x[i + j]);
    }
    for (size_t j = 1; j < CHAINS; j++)
        best[0] = vec_max(best[0], best[j]);
    float max = -INFINITY;
    for (size_t lane = 0; lane < LANES; lane++)
        max = best[0][lane] > max ? best[0][lane] : max;
    return max;
}

/* 2^f for f from -1/2 to 1/2. */
INLINE vec exp2_fraction(vec f)
{
    vec p = vec_fma(f, splat(1.3276472e-3f), splat(9.6755413e-3f));
    p = vec_fma(p, f, splat(5.5507133e-2f));
    p = vec_fma(p, f, splat(2.4022120e-1f));
    p = vec_fma(p, f, splat(6.9314697e-1f));
    return vec_fma(p, f, splat(1.0000001f));
}

/* sum + 2^t, for t up to 0. */
INLINE vec add_exp2(vec sum, vec t)
{
#if defined(__AVX512F__)
    const vec whole = _mm512_roundscale_ps(t, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
    return sum + _mm512_scalef_ps(exp2_fraction(t - whole), whole);
#else
    const vec magic = splat(0x1.8p23f + 127); /* adding it leaves an exponent in the low bits */
    t = vec_max(t, splat(-125));
    const vec rounded = t + magic;
    return vec_fma(exp2_fraction(t - (rounded - magic)), (vec)((words)rounded << 23), sum);
#endif
}

INLINE float exp_sum(const words *x, size_t size_bytes, float max, bool bf16)
{
    enum { CHAINS = 4 };
    const vec scale = splat((float)M_LOG2E), offset = splat(-max * (float)M_LOG2E);
    vec sums[CHAINS] = {{0}};
    for (size_t i = 0; i < size_bytes / VECTOR_BYTES; i += bf16 ? CHAINS / 2 : CHAINS) {
        UNROLL
        for (size_t j = 0; j < CHAINS; j++) {
            words w = x[i + (bf16 ? j / 2 : j)];
            if (bf16 && j % 2)
                w &= 0xffff0000;
            else if (bf16)
                w <<= 16;
            sums[j] = add_exp2(sums[j], vec_fma((vec)w, scale, offset));
        }
    }
    for (size_t j = 1; j < CHAINS; j++)
        sums[0] += sums[j];
    float sum = 0;
    for (size_t lane = 0; lane < LANES; lane++)
        sum += sums[0][lane];
    return sum;
}

static float exp_sum_f32(const void *data, size_t size_bytes, float max)
{
    return exp_sum(data, size_bytes, max, false);
}

static float exp_sum_bf16(const void *data, size_t size_bytes, float max)
{
    return exp_sum(data, size_bytes, max, true);
}

INLINE uint32_t read_streams(const char *data, size_t size_bytes, size_t streams,
                             size_t ahead_bytes)
{
    enum { LINES = PASS_UNIT_BYTES / LINE_BYTES };
    const size_t part_bytes = size_bytes / streams, step_bytes = PASS_UNIT_BYTES / streams;
    const char *lines[LINES];
    for (size_t j = 0; j < LINES; j++)
        lines[j] = data + j % streams * part_bytes + j / streams * LINE_BYTES;
    words sums[LINES] = {{0}};
    for (size_t at = 0; at < part_bytes; at += step_bytes) {
        UNROLL
        for (size_t j = 0; j < LINES; j++) {
            const char *line = lines[j] + at;
            if (ahead_bytes)
                __builtin_prefetch(line + ahead_bytes);
            for (size_t v = 0; v < LINE_VECTORS; v++)
                sums[j] ^= ((const words *)line)[v];
        }
    }
    for (size_t j = 1; j < LINES; j++)
        sums[0] ^= sums[j];
    uint32_t sum = 0;
    for (size_t lane = 0; lane < LANES; lane++)
        sum ^= sums[0][lane];
    return sum;
}

static uint32_t read_words(const void *data, size_t size_bytes, size_t streams, size_t ahead_bytes)
{
    if (streams == 1 && !ahead_bytes) /* in cache, where the addressing would show */
        return read_streams(data, size_bytes, 1, 0);
    return read_streams(data, size_bytes, streams, ahead_bytes);
}

const passes PASSES = {max_f32, exp_sum_f32, exp_sum_bf16, read_words};
