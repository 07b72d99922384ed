/* What the matmul kernels share: out[N][M] = in[N][K] * weights[M][K] transposed, for N inputs
 * (tokens), with a fused bias, residual or gated activation. inputs.cu first packs the inputs into
 * scratch; then gemv.cu, gemm.cu or matmul_f32.cu multiplies.
 *
 * M is cut into tiles of 16 rows, K into k-tiles of 256 (matrix.cuh), and N into n-tiles of 8.
 * Split-K has a fixed order: split s adds the k-tiles s, s + K_SPLITS, ..., then the splits are
 * added from 0 up. Neither that order nor an input's rounding depends on the other inputs or on the
 * launch, so an output has the same bits in any batch. */
#ifndef LK_CUDA_MATMUL_MATMUL_CUH
#define LK_CUDA_MATMUL_MATMUL_CUH

#include "backend/cuda/matmul/matrix.cuh"

namespace lk
{

constexpr unsigned K_SPLITS = 8, THREADS = K_SPLITS * WARP; /* a block has a warp for each split */
constexpr unsigned TILE_N = 8;                              /* the n of mma.m16n8k16 */

/* One k-tile of 8 inputs as the MMA's B operand, or with LANES of 1 a lane's part of it. Lane 4g +
 * t has input g. A group is 32 columns. Scratch holds [n_tiles][k_tiles] of these. */
template <unsigned LANES = WARP> struct InputTile {
    uint4 values[STEPS / 2][LANES];   /* f16: two steps of the columns 4t + {0, 2, 1, 3} */
    uint2 sums[LANES];                /* of the groups 2t and 2t + 1: f16, and f16 remainders */
    float2 scales[LANES < 4 ? 1 : 4]; /* the powers of 2 that divided the inputs 2t and 2t + 1 */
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
    const char *in; /* InputTile, or float [inputs][k_tiles * TILE_K] */
    float *out;     /* [inputs][outputs] */
    unsigned outputs;
    const float *bias;
    lk_activation activation;
    float alpha, clamp;

    __host__ __device__ unsigned n_tiles() const
    {
        return (inputs + TILE_N - 1) / TILE_N;
    }

    __device__ unsigned splits() const
    {
        return min(k_tiles, K_SPLITS);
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
        const float active = activation != LK_ACTIVATION_RELU ? g / (1 + expf(-z)) : g < 0 ? 0 : g;
        const float y = active * up * alpha;
        return clamp > 0 && fabsf(y) > clamp ? copysignf(clamp, y) : y;
    }

    /* The block writes the outputs of up to `rows` rows and INPUTS inputs; a thread has one row and
     * every STRIDE-th input. sum(tile, row, input) gives a dot product, by indices within those. */
    template <unsigned STRIDE, unsigned INPUTS, class SumOf>
    __device__ void epilogue(unsigned rows, unsigned first_tile, unsigned end_tile,
                             unsigned first_input, SumOf sum) const
    {
        constexpr unsigned EACH = (INPUTS + STRIDE - 1) / STRIDE;
        const unsigned own = threadIdx.x % rows / TILE_M, tile = first_tile + own;
        const unsigned r = threadIdx.x % TILE_M, row = index_in_part(tile) * TILE_M + r;
        if (tile >= end_tile || (paired && tile % 2) || row >= part(tile).rows)
            return;
        const unsigned output = part(tile).first_output + row;
        const unsigned count = min(INPUTS, inputs - first_input), first = threadIdx.x / rows;
        float *to = out + (size_t)first_input * outputs + output;
        float before[EACH]; /* the residual, loaded up front so that the latencies overlap */
#pragma unroll
        for (unsigned k = 0, i = first; k < EACH; k++, i += STRIDE)
            before[k] = accumulate && i < count ? to[(size_t)i * outputs] : 0;
        const float added = bias ? bias[output] : 0;
#pragma unroll
        for (unsigned k = 0, i = first; k < EACH; k++, i += STRIDE) {
            if (i < count) {
                const float y = sum(own, r, i);
                to[(size_t)i * outputs] =
                    gated ? activate(y, paired ? sum(own + 1, r, i) : 1) : y + added + before[k];
            }
        }
    }

    /* The epilogue for one n-tile, from the sums[tile][split] that the warps have left. */
    template <unsigned TILES>
    __device__ void reduce_splits(unsigned first_tile, unsigned end_tile, unsigned first_input,
                                  SumTile (*sums)[K_SPLITS]) const
    {
        constexpr unsigned ROWS = TILES * TILE_M;
        epilogue<THREADS / ROWS, TILE_N>(ROWS, first_tile, end_tile, first_input,
                                         [&](unsigned tile, unsigned row, unsigned input) {
                                             float total = 0;
#pragma unroll
                                             for (unsigned s = 0; s < K_SPLITS; s++)
                                                 if (s < k_tiles)
                                                     total += sums[tile][s].at(row, input);
                                             return total;
                                         });
    }
};

/* Packs `in` into scratch. If `norm` is given, the same kernel first computes `in` by it. */
void launch_inputs(lk_memory in, size_t columns, const lk_norm_op *norm, bool for_mma,
                   const Launch &l);

/* Whether `op` is an RMSNorm that the matmul `next` applies itself. Either may be NULL. */
bool norm_is_fused(const lk_op *op, const lk_op *next);

/* The scratch that gemm() needs after the inputs, for up to that many n-tiles. */
size_t split_sums_size(size_t tiles, size_t n_tiles);

/* Kernels overlap on an SM only if they have the same shared memory carveout, so all ask for the
 * largest. */
template <class Kernel> cudaError_t allow_shared_memory(Kernel kernel, size_t bytes)
{
    const cudaError_t error = cudaFuncSetAttribute(
        kernel, cudaFuncAttributePreferredSharedMemoryCarveout, cudaSharedmemCarveoutMaxShared);
    return error || !bytes ? error
                           : cudaFuncSetAttribute(
                                 kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, (int)bytes);
}

prepare_fn prepare_gemv;
void launch_gemv(const Matmul &p, unsigned k_tile_size, const Launch &l);
void launch_matmul_f32(const Matmul &p, const Launch &l);
void launch_matmul_mma(const Matmul &p, const Launch &l);

} // namespace lk

#endif
