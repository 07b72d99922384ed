/* The ops that read matrices, in f32 at either precision. A block takes one strip: each lane is a
 * row, and the warps share out the pairs of groups. So the order of a sum follows from the shape.
 */
#include "cuda/backend.cuh"

#include <cuda_fp16.h>

namespace lk
{
namespace
{

constexpr unsigned WARPS = 16, TILE = 8, WORD_SIZE = 4 * WARP;

/* What kernels need of a matrix. */
struct Strips {
    const char *data;
    size_t size;
    unsigned rows;
    lk_type type;

    static Strips of(const lk_matrix *base)
    {
        const Matrix *m = static_cast<const Matrix *>(base);
        return m ? Strips{m->strips, m->strip_size, (unsigned)m->rows, m->type} : Strips{};
    }

    __host__ __device__ unsigned count() const
    {
        return (rows + LK_STRIP - 1) / LK_STRIP;
    }
};

/* One row's part of a pair. */
template <lk_type TYPE> struct Pair {
    const char *head, *words;
    unsigned lane, index; /* of the pair in its block */

    __device__ Pair(const char *strip, unsigned row, unsigned pair) : lane(row)
    {
        const size_t pairs = lk_block_pairs(TYPE);
        index = pair % pairs;
        head =
            strip + pair / pairs * (lk_head_words(TYPE) + pairs * lk_pair_words(TYPE)) * WORD_SIZE;
        words = head + (lk_head_words(TYPE) + index * lk_pair_words(TYPE)) * WORD_SIZE;
    }

    __device__ uint32_t word(const char *from, size_t i) const
    {
        return __ldg((const uint32_t *)(from + i * WORD_SIZE) + lane);
    }

    __device__ float half(const char *from, size_t i) const
    {
        return __half2float(__ldg((const __half *)from + i * WARP + lane));
    }

    /* As in lk_group, for one half of a group. */
    __device__ float2 scale_and_offset(unsigned odd, unsigned part) const
    {
        const unsigned j = 2 * index + odd;
        float scale;
        if (TYPE == LK_TYPE_Q6_K) {
            scale = half(head, 0) * (float)(int8_t)(word(head, 1 + j / 2) >> 8 * (2 * odd + part));
        } else if (lk_zero_quant(TYPE)) {
            scale = half(head, odd);
        } else {
            const unsigned shift = 8 * (j % 4);
            const uint32_t a = word(head, 1) >> shift, b = word(head, 2) >> shift,
                           c = word(head, 3) >> shift;
            return {half(head, 0) * (float)(j < 4 ? a & 63 : (c & 15) | (a >> 2 & 48)),
                    -half(head, 1) * (float)(j < 4 ? b & 63 : (c >> 4 & 15) | (b >> 2 & 48))};
        }
        return {scale, scale * -(float)lk_zero_quant(TYPE)};
    }

    __device__ uint32_t quants(unsigned odd, unsigned w) const
    {
        if (TYPE == LK_TYPE_Q8_0)
            return word(words, 8 * odd + w);
        const unsigned extra = (unsigned)lk_type_bits(TYPE) - 4;
        const uint32_t low = word(words, lk_nibble_word(TYPE, w)) >> 4 * odd & 0x0f0f0f0f;
        if (!extra)
            return low;
        const uint32_t high = word(words, lk_high_word(TYPE, w)) >> (2 * w + odd) * extra % 8;
        return low | (high & (extra == 1 ? 0x01010101 : 0x03030303)) << 4;
    }

    /* The pair's columns from 4 * quad on. */
    __device__ void weights(unsigned quad, float out[4]) const
    {
        for (unsigned b = 0; b < 4; b++) {
            const size_t column = 4 * quad + b;
            if constexpr (TYPE == LK_TYPE_F32) {
                out[b] = __uint_as_float(word(words, column));
            } else if constexpr (TYPE == LK_TYPE_F16) {
                out[b] = half(words, column);
            } else if constexpr (TYPE == LK_TYPE_BF16) {
                out[b] = lk_bf16_float(__ldg((const uint16_t *)words + column * WARP + lane));
            } else { /* a byte below the exponent of 2^23 converts faster than an integer */
                const float2 line = scale_and_offset(quad / 8, quad / 4 % 2);
                const uint32_t bits =
                    __byte_perm(quants(quad / 8, quad % 8), 0x4b000000, 0x7650 + b);
                out[b] = fmaf(__uint_as_float(bits) - 0x1p23f, line.x, line.y);
            }
        }
    }
};

/* Calls `function` with the type as a constant. */
template <class Function> __device__ void with_type(lk_type type, Function function)
{
#define CASE(T)                                                   \
    case LK_TYPE_##T:                                             \
        function(std::integral_constant<lk_type, LK_TYPE_##T>()); \
        break;
    switch (type) {
        CASE(F32)
        CASE(F16) CASE(BF16) CASE(Q4_0) CASE(Q5_0) CASE(Q8_0) CASE(Q4_K) CASE(Q5_K) CASE(Q6_K)
    }
#undef CASE
}

__global__ void embed(Strips matrix, unsigned columns, const int32_t *tokens, float *out)
{
    const unsigned token = (unsigned)tokens[blockIdx.x];
    out += (size_t)blockIdx.x * columns;
    with_type(matrix.type, [&](auto type) {
        for (unsigned first = 4 * threadIdx.x; first < columns; first += 4 * blockDim.x) {
            float weights[4];
            Pair<decltype(type)::value>(matrix.data + token / LK_STRIP * matrix.size,
                                        token % LK_STRIP, first / LK_PAIR)
                .weights(first % LK_PAIR / 4, weights);
            for (unsigned b = 0; b < 4 && first + b < columns; b++)
                out[first + b] = weights[b];
        }
    });
}

/* x[count][pairs * LK_PAIR] */
struct Inputs {
    const float *x;
    unsigned count, pairs;
};

/* The block's tile is number blockIdx.x. Warp i gets the sums of its i-th input. */
template <unsigned N>
__device__ __noinline__ float multiply(Strips matrix, unsigned strip, Inputs in)
{
    __shared__ float parts[WARPS][N][WARP];
    const unsigned warp = threadIdx.x / WARP, lane = threadIdx.x % WARP;
    const float4 *x[N];
    float sums[N] = {};
    for (unsigned i = 0; i < N; i++)
        x[i] = (const float4 *)(in.x +
                                (size_t)min(blockIdx.x * N + i, in.count - 1) * in.pairs * LK_PAIR);
    with_type(matrix.type, [&](auto type) {
        for (unsigned p = warp; p < in.pairs; p += WARPS) {
            const Pair<decltype(type)::value> pair(matrix.data + strip * matrix.size, lane, p);
#pragma unroll(N == 1 ? 16 : 2)
            for (unsigned quad = 0; quad < LK_PAIR / 4; quad++) {
                float w[4];
                pair.weights(quad, w);
                for (unsigned i = 0; i < N; i++) {
                    const float4 v = __ldg(x[i] + p * (LK_PAIR / 4) + quad);
                    sums[i] =
                        fmaf(w[3], v.w, fmaf(w[2], v.z, fmaf(w[1], v.y, fmaf(w[0], v.x, sums[i]))));
                }
            }
        }
    });
    __syncthreads();
    for (unsigned i = 0; i < N; i++)
        parts[warp][i][lane] = sums[i];
    __syncthreads();
    float sum = 0;
    for (unsigned part = 0; warp < N && part < WARPS; part++)
        sum += parts[part][warp][lane];
    return sum;
}

/* The input whose sum this thread has, or in.count or more if there is none. */
template <unsigned N> __device__ unsigned own_input(Inputs in)
{
    return threadIdx.x / WARP < N ? blockIdx.x * N + threadIdx.x / WARP : in.count;
}

/* The matrix's rows are the columns from `first` on of out[count][width]. */
struct Destination {
    float *out;
    const float *bias;
    unsigned first, width;
    int accumulate;
};

template <unsigned N>
__global__ __launch_bounds__(WARPS *WARP) void matmul(Strips matrix, Inputs in, Destination to)
{
    float sum = multiply<N>(matrix, blockIdx.y, in);
    const unsigned input = own_input<N>(in), row = blockIdx.y * LK_STRIP + threadIdx.x % WARP;
    if (input >= in.count || row >= matrix.rows)
        return;
    float &out = to.out[(size_t)input * to.width + to.first + row];
    if (to.bias)
        sum += to.bias[to.first + row];
    out = to.accumulate ? sum + out : sum;
}

__device__ float activate(lk_activation kind, float g)
{
    if (kind == LK_ACTIVATION_RELU)
        return g < 0 ? 0 : g;
    const float z =
        kind == LK_ACTIVATION_GELU ? g * fmaf(g * g, 0.07135481627f, 1.59576912161f) : g;
    return g / (1 + expf(-z));
}

template <unsigned N>
__global__ __launch_bounds__(WARPS *WARP) void gated(Strips gate, Strips up, Inputs in,
                                                     lk_gated_op op, float *out)
{
    float y = activate(op.activation, multiply<N>(gate, blockIdx.y, in));
    y = y * (up.data ? multiply<N>(up, blockIdx.y, in) : 1) * op.alpha;
    if (op.clamp > 0 && fabsf(y) > op.clamp)
        y = copysignf(op.clamp, y);
    const unsigned input = own_input<N>(in), row = blockIdx.y * LK_STRIP + threadIdx.x % WARP;
    if (input < in.count && row < gate.rows)
        out[(size_t)input * gate.rows + row] = y;
}

__global__ void pad(const float *in, size_t columns, size_t padded, float *out)
{
    EACH_OF_BLOCK (i, padded)
        out[blockIdx.x * padded + i] = i < columns ? in[blockIdx.x * columns + i] : 0;
}

Inputs prepare(lk_memory memory, size_t columns, const Launch &l)
{
    const size_t padded = lk_round_up(columns, LK_PAIR);
    const float *x = address<float>(memory);
    if (padded != columns) {
        pad<<<l.inputs, 256, 0, l.stream>>>(x, columns, padded, (float *)l.scratch);
        x = (const float *)l.scratch;
    }
    return {x, l.inputs, (unsigned)(padded / LK_PAIR)};
}

dim3 grid_of(Strips matrix, const Launch &l)
{
    return {(l.inputs + TILE - 1) / TILE, matrix.count()};
}

} // namespace

void launch_embed(const lk_op &op, const Launch &l)
{
    embed<<<l.inputs, 256, 0, l.stream>>>(
        Strips::of(op.embed.matrix), (unsigned)op.embed.matrix->columns,
        address<int32_t>(op.embed.tokens), address<float>(op.embed.out));
}

void launch_matmul(const lk_op &general, const Launch &l)
{
    const lk_matmul_op &op = general.matmul;
    const Inputs in = prepare(op.in, op.matrices[0]->columns, l);
    Destination to = {address<float>(op.out), address<float>(op.bias), 0, 0, op.accumulate};
    for (const lk_matrix *matrix : op.matrices)
        to.width += Strips::of(matrix).rows;
    for (size_t m = 0; m < LK_MATMUL_MATRICES && op.matrices[m]; m++) {
        const Strips matrix = Strips::of(op.matrices[m]);
        (l.inputs == 1
             ? matmul<1>
             : matmul<TILE>)<<<grid_of(matrix, l), WARPS * WARP, 0, l.stream>>>(matrix, in, to);
        to.first += matrix.rows;
    }
}

void launch_gated(const lk_op &general, const Launch &l)
{
    const lk_gated_op &op = general.gated;
    const Inputs in = prepare(op.in, op.gate->columns, l);
    const Strips gate = Strips::of(op.gate);
    (l.inputs == 1 ? gated<1> : gated<TILE>)<<<grid_of(gate, l), WARPS * WARP, 0, l.stream>>>(
        gate, Strips::of(op.up), in, op, address<float>(op.out));
}

} // namespace lk
