/* What the matmul kernels share: out[N][M] = in[N][K] * weights[M][K] transposed, for N inputs
 * (tokens), with a fused bias, residual or gated activation. inputs.cu first packs the inputs into
 * scratch; then gemv.cu, gemm.cu or matmul_f32.cu multiplies.
 *
 * M is cut into tiles of 16 rows, K into k-tiles of 256 (matrix.cuh), and N into n-tiles of 8.
 * Split-K has a fixed order: split s adds the k-tiles s, s + K_SPLITS, ..., then the splits are
 * added from 0 up, and multiplied by the input's scale. Neither that order nor an input's rounding
 * depends on the other inputs or on the launch, so an output has the same bits in any batch. */
#ifndef LK_CUDA_MATMUL_MATMUL_CUH
#define LK_CUDA_MATMUL_MATMUL_CUH

#include "backend/cuda/matmul/matrix.cuh"

namespace lk
{

constexpr unsigned K_SPLITS = 8, THREADS = K_SPLITS * WARP; /* a block has a warp for each split */
constexpr unsigned TILE_N = 8;                              /* the n of mma.m16n8k16 */

constexpr unsigned GROUPS = TILE_K / LK_GROUP;

/* How scratch holds the inputs, which depends on the kernel that reads them. */
enum class Layout : uint8_t {
    F32,  /* float [inputs][k_tiles * TILE_K] */
    GEMV, /* InputTile [n_tiles][k_tiles] */
    GEMM  /* HalfTile [k_tiles][2][n_tiles], then GroupSums [k_tiles][n_tiles] */
};

/* One k-tile of 8 inputs as the MMA's B operand, or with LANES of 1 a lane's part of it. Lane 4g +
 * t has input g. A group is 32 columns. */
template <unsigned LANES = WARP> struct InputTile {
    uint4 values[GROUPS][LANES]; /* f16: two steps of the columns 4t + {0, 2, 1, 3} */
    uint2 sums[LANES];           /* of the groups 2t and 2t + 1: f16, and f16 remainders */
};

/* The same words as 8 x 8 matrices, for wgmma and ldmatrix: a row has one word of each t. Half of a
 * k-tile's values make 16 of them, in the layout of SharedMatrix::swizzled(). */
struct HalfTile {
    uint32_t words[2][TILE_N][8][4];

    __device__ uint32_t *row(unsigned matrix, unsigned input)
    {
        return words[matrix / 8][input][matrix % 8 ^ input];
    }
};

struct GroupSums {
    uint32_t words[2][TILE_N][4];
};

/* A 16 x 8 accumulator fragment in shared memory: lane 4g + t has the inputs 2t and 2t + 1 of row
 * g, then of row g + 8. The XOR swizzle avoids bank conflicts, both by lane and by row. */
struct SumTile {
    float4 lanes[WARP];

    __device__ float4 &of_lane(unsigned lane)
    {
        return lanes[lane % 4 * 8 + (lane / 4 ^ lane % 4 * 2)];
    }

    __device__ float at(unsigned row, unsigned input)
    {
        return (&of_lane(row % 8 * 4 + input / 2).x)[row / 8 * 2 + input % 2];
    }
};

/* A kernel's arguments. The op's matrices (parts) are numbered as one sequence of tiles: stacked
 * ones such as Q, K and V follow each other, and the tiles of gate and up alternate (`paired`). */
struct Matmul {
    struct Part {
        const char *data;
        lk_type type;
        unsigned k_tile_size, rows;
        unsigned first_tile, first_output; /* an unused part starts at `tiles` */
    } parts[LK_MATMUL_MATRICES];
    unsigned tiles, k_tiles, inputs;
    bool paired, gated, accumulate;
    Layout layout;
    char *in;
    float *scales; /* the power of 2 that divided each input; NULL for Layout::F32 */
    float *out;    /* [inputs][outputs] */
    unsigned outputs;
    const float *bias;
    lk_activation activation;
    float alpha, clamp;

    __host__ __device__ unsigned n_tiles() const
    {
        return (inputs + TILE_N - 1) / TILE_N;
    }

    __host__ __device__ unsigned splits() const
    {
        return k_tiles < K_SPLITS ? k_tiles : K_SPLITS;
    }

    unsigned largest_k_tile() const
    {
        return std::max({parts[0].k_tile_size, parts[1].k_tile_size, parts[2].k_tile_size});
    }

    __device__ const Part &part(unsigned tile) const
    {
        return parts[paired ? tile % 2
                            : (tile >= parts[1].first_tile) + (tile >= parts[2].first_tile)];
    }

    __device__ unsigned index_in_part(unsigned tile) const
    {
        return paired ? tile / 2 : tile - part(tile).first_tile;
    }

    __device__ const char *weights(unsigned tile, unsigned k_tile) const
    {
        return part(tile).data +
               (size_t)(index_in_part(tile) * k_tiles + k_tile) * part(tile).k_tile_size;
    }

    /* GELU's tanh form is g * sigmoid(z), with z = 2 sqrt(2 / pi) * (g + 0.044715 g^3). */
    __device__ float activate(float g, float up) const
    {
        const float z =
            activation == LK_ACTIVATION_GELU ? g * fmaf(g * g, 0.07135481627f, 1.59576912161f) : g;
        const float sigmoid = fast_reciprocal(1 + fast_exp2(z * -1.44269504089f)); /* log2(e) */
        const float active = activation != LK_ACTIVATION_RELU ? g * sigmoid : g < 0 ? 0 : g;
        const float y = active * up * alpha;
        return clamp > 0 && fabsf(y) > clamp ? copysignf(clamp, y) : y;
    }

    /* The thread writes row r of a tile, or of a pair from that tile on, for the inputs first_input
     * + i, where i is `first`, first + stride, ..., at most EACH of them and below `end`. sum(0, i)
     * gives the dot product, and sum(1, i) that of up. */
    template <unsigned EACH, class SumOf>
    __device__ void epilogue(unsigned tile, unsigned r, unsigned first_input, unsigned first,
                             unsigned stride, unsigned end, SumOf sum) const
    {
        const unsigned row = index_in_part(tile) * TILE_M + r;
        if (row >= part(tile).rows)
            return;
        const unsigned output = part(tile).first_output + row;
        float *to = out + (size_t)first_input * outputs + output;
        end = min(end, inputs - first_input);
        if (gated) {
#pragma unroll 8
            for (unsigned k = 0; k < EACH; k++) {
                const unsigned i = first + k * stride, valid = min(i, end - 1);
                const float y = activate(sum(0, valid), paired ? sum(1, valid) : 1);
                if (i < end)
                    to[i * outputs] = y;
            }
            return;
        }
        float before[EACH]; /* the residual, loaded up front so that the latencies overlap */
#pragma unroll
        for (unsigned k = 0, i = first; k < EACH; k++, i += stride)
            before[k] = accumulate && i < end ? to[i * outputs] : 0;
        const float added = bias ? bias[output] : 0;
#pragma unroll
        for (unsigned k = 0, i = first; k < EACH; k++, i += stride) {
            const float y = sum(0, min(i, end - 1)) + added + before[k];
            if (i < end)
                to[i * outputs] = y;
        }
    }

    /* The block's epilogue for one n-tile, from the sums[tile][split] that the warps have left.
     * `factors` are the n-tile's scales, or NULL. */
    template <unsigned TILES>
    __device__ void reduce_splits(unsigned first_tile, unsigned end_tile, unsigned first_input,
                                  SumTile (*sums)[K_SPLITS], const float *factors) const
    {
        constexpr unsigned ROWS = TILES * TILE_M, STRIDE = THREADS / ROWS;
        const unsigned own = threadIdx.x % ROWS / TILE_M, row = threadIdx.x % TILE_M;
        if (first_tile + own >= end_tile || (paired && own % 2))
            return;
        epilogue<(TILE_N + STRIDE - 1) / STRIDE>(
            first_tile + own, row, first_input, threadIdx.x / ROWS, STRIDE, TILE_N,
            [&](unsigned up, unsigned input) {
                float total = 0;
#pragma unroll
                for (unsigned s = 0; s < K_SPLITS; s++)
                    if (s < k_tiles)
                        total += sums[own + up][s].at(row, input);
                return factors ? total * factors[input] : total;
            });
    }
};

/* A matmul's input is x * weight * factor, multiplied in that order, or without a norm just x. */
struct Norm {
    const float *weight; /* NULL without a norm */
    float epsilon, scale;
};

/* The rows of x, and the norm that is fused into their matmul. */
struct MatmulInput {
    const float *values;
    unsigned columns;
    Norm norm;
    float *normed; /* where the norm's result goes */

    static MatmulInput of(const lk_norm_op &op)
    {
        return {address<float>(op.in),
                (unsigned)op.hidden_size,
                {address<float>(op.weight), op.epsilon, op.scale},
                address<float>(op.out)};
    }

    /* Whether all rows start and end at multiples of 16 bytes. */
    bool is_aligned() const
    {
        const uintptr_t bits = (uintptr_t)values | (uintptr_t)norm.weight | (uintptr_t)normed |
                               columns * sizeof(float);
        return bits % sizeof(float4) == 0;
    }
};

/* Packs the inputs into p.in and p.scales. */
void launch_inputs(const Matmul &p, const MatmulInput &in, const Launch &l);

/* Whether `op` is an RMSNorm that the matmul `next` applies itself. Either may be NULL. */
bool norm_is_fused(const lk_op *op, const lk_op *next);

/* The scratch that gemm() needs after the inputs' scales, for up to that many n-tiles. */
size_t split_sums_size(size_t tiles, size_t n_tiles);

/* A small matmul is over sooner in gemv(), though that dequantises a weight for each n-tile. */
bool prefers_gemm(const Matmul &p, const Gpu &gpu);

/* Whether gemv_single() can do the work of pack_inputs() and gemv(). */
bool fits_gemv_single(const Matmul &p, const MatmulInput &in, const Gpu &gpu);

prepare_fn prepare_gemv;
void launch_gemv_single(const Matmul &p, const MatmulInput &in, const Launch &l);
void launch_matmul_f32(const Matmul &p, const Launch &l);
void launch_gemv(const Matmul &p, const Launch &l);
void launch_gemm(const Matmul &p, const Launch &l);

} // namespace lk

#endif
