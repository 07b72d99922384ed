/* GEMM on tensor cores, for many inputs; matmul.cuh has the operands and the tiling. Each warp
 * dequantises a tile of weights into registers, once for up to 128 inputs, which the block shares
 * in shared memory. On sm_90a four warps multiply together by wgmma, and elsewhere each by
 * mma.sync. The last four warps only copy, and have ended when the others reach the epilogue. */
#ifndef LK_CUDA_MATMUL_GEMM_CUH
#define LK_CUDA_MATMUL_GEMM_CUH

#include "backend/cuda/matmul/multiply.cuh"

namespace lk
{

constexpr unsigned SWIZZLE_ALIGNMENT = 1024, MAX_INPUT_STAGES = 8, MAX_WEIGHT_STAGES = 4;
constexpr unsigned MAX_WARPS = 16, MAX_N_TILES = 16;

/* BF16 weights multiply as TF32, for which wgmma would need TF32 inputs in shared memory. */
__host__ __device__ constexpr bool wgmma_takes(lk_type type)
{
    return type != LK_TYPE_BF16;
}

/* Half of a k-tile of N n-tiles. The first half brings the sums. */
template <unsigned N> struct alignas(SWIZZLE_ALIGNMENT) InputStage {
    HalfTile values[N];
    GroupSums sums[N];
};

struct GemmShape {
    unsigned warps, splits; /* of a block; its last four warps are not counted, as they only copy */
    unsigned input_stages, weight_stages, k_tile_size;
    bool bulk;
};

/* Shared memory starts with this. The stages of the inputs follow, and then those of the weights,
 * as [stages][warps][k_tile_size]. */
struct GemmState {
    /* Those of the inputs, then those of the weights as [stages][warpgroups]. */
    StageBarriers barriers[MAX_INPUT_STAGES + MAX_WEIGHT_STAGES * MAX_WARPS / WARPGROUP];
    float scales[MAX_N_TILES * TILE_N];
};

/* A block's share of the matmul, and its shared memory. */
template <unsigned N> struct GemmBlock {
    const Matmul &p;
    const GemmShape &shape;
    const unsigned first_n_tile = blockIdx.x * N, first_tile = blockIdx.y * shape.warps;
    const unsigned first_split = blockIdx.z * shape.splits,
                   end_split = min(first_split + shape.splits, p.splits());
    GemmState &state = *(GemmState *)dynamic_shared();
    char *const unaligned = (char *)(&state + 1);
    InputStage<N> *const inputs =
        (InputStage<N> *)(unaligned + -shared_address(unaligned) % SWIZZLE_ALIGNMENT);

    /* A warpgroup has one type of weights, so it takes every other tile of gate and up. */
    __device__ unsigned tile_of(unsigned warp) const
    {
        return first_tile + (p.paired ? warp / 8 * 8 + warp % 4 * 2 + warp / 4 % 2 : warp);
    }

    __device__ StageBarriers &weight_barriers(unsigned stage, unsigned warpgroup) const
    {
        return state.barriers[shape.input_stages + stage * (shape.warps / WARPGROUP) + warpgroup];
    }

    __device__ char *weights(unsigned stage, unsigned warp) const
    {
        return (char *)(inputs + shape.input_stages) +
               (stage * shape.warps + warp) * shape.k_tile_size;
    }

    /* Calls work(k_tile) in the order of the sums, and after(split) at the end of each split. */
    template <class Work, class After>
    __device__ __forceinline__ void each_k_tile(Work work, After after) const
    {
#pragma unroll 1
        for (unsigned split = first_split; split < end_split; split++) {
            unsigned k_tile = split;
#pragma unroll 1
            do
                work(k_tile);
            while ((k_tile += K_SPLITS) < p.k_tiles);
            after(split);
        }
    }
};

/* A warp's copies of the weights, for the warpgroups `first`, first + step, ... Lane i keeps the
 * addresses of warp i. */
template <unsigned N>
__device__ __forceinline__ void copy_weights(const GemmBlock<N> &block, bool bulk, unsigned first,
                                             unsigned step)
{
    const unsigned tile = min(block.tile_of(threadIdx.x % WARP), block.p.tiles - 1);
    const auto own_start = (uintptr_t)block.p.weights(tile, 0);
    const unsigned own_size = block.p.part(tile).k_tile_size;
    StageCursor at;
    block.each_k_tile(
        [&](unsigned k_tile) {
#pragma unroll 1
            for (unsigned group = first; group < block.shape.warps / WARPGROUP; group += step) {
                StageBarriers &stage = block.weight_barriers(at.stage, group);
                const unsigned size = __shfl_sync(ALL_LANES, own_size, (int)(group * WARPGROUP));
                stage.acquire(at);
#pragma unroll
                for (unsigned i = 0, warp = group * WARPGROUP; i < WARPGROUP; i++, warp++) {
                    /* NOLINTNEXTLINE(performance-no-int-to-ptr): lanes can pass only numbers. */
                    const auto start = (const char *)__shfl_sync(ALL_LANES, own_start, (int)warp);
                    copy_async(bulk, stage.filled, block.weights(at.stage, warp),
                               start + k_tile * size, size);
                }
                commit_copies(bulk, stage.filled);
            }
            at.advance(block.shape.weight_stages);
        },
        [](unsigned) {});
}

/* A warp's copies of the inputs. The n-tiles past the last keep what they hold, and their sums are
 * dropped. */
template <unsigned N>
__device__ __forceinline__ void copy_inputs(const GemmBlock<N> &block, bool bulk)
{
    const size_t n_tiles = block.p.n_tiles();
    const unsigned count = min(N, block.p.n_tiles() - block.first_n_tile);
    const HalfTile *const values = (const HalfTile *)block.p.in;
    const GroupSums *const sums = (const GroupSums *)(values + 2 * n_tiles * block.p.k_tiles);
    StageCursor at;
    wait_for_dependencies();
    block.each_k_tile(
        [&](unsigned k_tile) {
            for (unsigned half = 0; half < 2; half++) {
                StageBarriers &stage = block.state.barriers[at.stage];
                InputStage<N> &to = block.inputs[at.stage];
                stage.acquire(at);
                copy_async(bulk, stage.filled, (char *)to.values,
                           values + (2 * k_tile + half) * n_tiles + block.first_n_tile,
                           count * sizeof *values);
                if (!half)
                    copy_async(bulk, stage.filled, (char *)to.sums,
                               sums + k_tile * n_tiles + block.first_n_tile, count * sizeof *sums);
                commit_copies(bulk, stage.filled);
                at.advance(block.shape.input_stages);
            }
        },
        [](unsigned) {});
}

/* A warp's sums of its tile and N n-tiles, as accumulate() needs them, and its place in the
 * pipelines. */
template <unsigned N, bool WGMMA> class GemmSums
{
    static constexpr unsigned HALF = GROUPS / 2;

    const GemmBlock<N> &block;
    const unsigned warp;
    StageCursor weights, inputs;
    unsigned first_half = 0;

    __device__ StageBarriers &weight_barriers() const
    {
        return block.weight_barriers(weights.stage, warp / WARPGROUP);
    }

  public:
    float4 sums[N] = {};

    __device__ GemmSums(const GemmBlock<N> &block, unsigned warp) : block(block), warp(warp)
    {
    }

    template <lk_type TYPE> __device__ __forceinline__ void add_k_tile()
    {
        weight_barriers().wait(weights);
        block.state.barriers[inputs.stage].wait(inputs);
        accumulate<TYPE>(block.weights(weights.stage, warp), *this);
        block.state.barriers[inputs.stage].release();
        inputs.advance(block.shape.input_stages);
    }

    __device__ void scale(float side0, float side1)
    {
        if (WGMMA) {
            wgmma_wait<0>();
            pin_registers(sums);
        }
#pragma unroll
        for (float4 &tile : sums)
            tile = scale_rows(tile, side0, side1);
        if (WGMMA)
            pin_registers(sums);
    }

    __device__ void add_mins(uint4 a)
    {
        GroupSums *const b = block.inputs[inputs.stage].sums;
        if constexpr (WGMMA) {
            pin_registers(a);
            wgmma_fence();
            wgmma_f16<N * TILE_N>(sums, a, SharedMatrix::plain(b, sizeof *b));
            wgmma_commit();
        } else {
#pragma unroll
            for (unsigned n = 0; n < N; n++) {
                const unsigned g = threadIdx.x % WARP / 4, t = threadIdx.x % 4;
                sums[n] = mma_f16(a, {b[n].words[0][g][t], b[n].words[1][g][t]}, sums[n]);
            }
        }
    }

    template <lk_type TYPE> __device__ __forceinline__ void add(unsigned group, uint4 (&a)[2])
    {
        if (group == HALF) {
            first_half = inputs.stage;
            inputs.advance(block.shape.input_stages);
            block.state.barriers[inputs.stage].wait(inputs);
        }
        HalfTile *const values = block.inputs[inputs.stage].values;
        if constexpr (WGMMA) {
            const SharedMatrix b = SharedMatrix::swizzled(values, sizeof *values) +
                                   (group % HALF / 2 * sizeof *values / 2 + group % 2 * 64);
            pin_registers(a[0]);
            pin_registers(a[1]);
            wgmma_fence();
            wgmma_f16<N * TILE_N>(sums, a[0], b);
            wgmma_f16<N * TILE_N>(sums, a[1], b + 32);
            wgmma_commit();
        } else {
            const unsigned lane = threadIdx.x % WARP;
#pragma unroll
            for (unsigned n = 0; n < N; n++) {
                const uint4 b =
                    ldmatrix_x4((uint16_t *)values[n].row(group % HALF * 4 + lane / 8, lane % 8));
                sums[n] = mma<TYPE>(a[1], b.z, b.w, mma<TYPE>(a[0], b.x, b.y, sums[n]));
            }
        }
        if (group == GROUPS - 1) {
            weight_barriers().release();
            weights.advance(block.shape.weight_stages);
        }
        constexpr unsigned IN_FLIGHT = N <= 8 ? 1 : 2; /* groups, each of which holds 8 registers */
        if (WGMMA)
            wgmma_wait<IN_FLIGHT>();
        if (group == HALF - 1 + IN_FLIGHT)
            block.state.barriers[first_half].release();
    }
};

__device__ inline float4 operator+(float4 a, float4 b)
{
    return {a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w};
}

/* Where the blocks of gemm() leave the sums of their splits, as [n_tiles][tiles][K_SPLITS]. */
__device__ inline SumTile (*split_sums(const Matmul &p, unsigned n_tile, unsigned tile))[K_SPLITS]
{
    return (SumTile(*)[K_SPLITS])(p.scales + p.n_tiles() * TILE_N) + n_tile * p.tiles + tile;
}

/* The floats between two inputs' sums on their way to the epilogue. The 4 avoid bank conflicts. */
__host__ __device__ constexpr unsigned staged_stride(unsigned warps)
{
    return warps * TILE_M + 4;
}

/* The epilogue. The sums pass through shared memory, so that a thread writes four consecutive rows
 * at once, for every 8th input, or of a gate and an up tile for every 16th. */
template <unsigned N>
__device__ __forceinline__ void write_outputs(const GemmBlock<N> &block, unsigned warp,
                                              const float4 (&totals)[N])
{
    const Matmul &p = block.p;
    const unsigned stride = staged_stride(block.shape.warps),
                   first_input = block.first_n_tile * TILE_N;
    const unsigned count = min(N * TILE_N, p.inputs - first_input), step = TILE_N << p.paired;
    const unsigned own = threadIdx.x / 4 % (block.shape.warps >> p.paired) << p.paired,
                   r = threadIdx.x % 4 * 4;
    const unsigned first = threadIdx.x / 4 / (block.shape.warps >> p.paired);
    const unsigned tile = block.first_tile + own, row = p.index_in_part(tile) * TILE_M + r;
    const unsigned output = p.part(tile).first_output + row;
    float *const out = p.out + (size_t)(first_input + first) * p.outputs + output;
    const bool in_fours = tile < p.tiles && row + 4 <= p.part(tile).rows &&
                          ((uintptr_t)out / sizeof *out | p.outputs) % 4 == 0;
    const auto out_of = [&](unsigned k) { return (float4 *)(out + k * step * p.outputs); };
    float4 before[N] = {};
#pragma unroll
    for (unsigned k = 0; k < N; k++)
        if (in_fours && p.accumulate && first + k * TILE_N < count)
            before[k] = *out_of(k);

    float *const staged = (float *)block.inputs;
    float *to = staged + threadIdx.x % 4 * 2 * stride +
                (block.tile_of(warp) - block.first_tile) * TILE_M + threadIdx.x % WARP / 4;
    __syncthreads();
#pragma unroll
    for (unsigned n = 0; n < N; n++, to += TILE_N * stride) {
        to[0] = totals[n].x;
        to[stride] = totals[n].y;
        to[8] = totals[n].z;
        to[stride + 8] = totals[n].w;
    }
    __syncthreads();

    const auto four_of = [&](unsigned up, unsigned input) {
        const float scale = block.state.scales[input];
        return scale_rows(*(const float4 *)(staged + input * stride + (own + up) * TILE_M + r),
                          scale, scale);
    };
    if (in_fours && p.gated) {
#pragma unroll 2
        for (unsigned k = 0, i = first; i < count; k++, i += step) {
            const float4 g = four_of(0, i), up = p.paired ? four_of(1, i) : float4{1, 1, 1, 1};
            *out_of(k) = {p.activate(g.x, up.x), p.activate(g.y, up.y), p.activate(g.z, up.z),
                          p.activate(g.w, up.w)};
        }
    } else if (in_fours) {
        const float *const b = p.bias + (p.bias ? output : 0);
        const float4 added = p.bias ? float4{b[0], b[1], b[2], b[3]} : float4{};
#pragma unroll
        for (unsigned k = 0, i = first; k < N; k++, i += TILE_N) {
            const float4 y = four_of(0, i) + added + before[k];
            if (i < count)
                *out_of(k) = y;
        }
    } else if (tile < p.tiles) {
#pragma unroll 1
        for (unsigned j = 0; j < 4; j++)
            p.epilogue<N>(tile, r + j, first_input, first, step, count,
                          [&](unsigned up, unsigned input) {
                              return staged[input * stride + (own + up) * TILE_M + r + j] *
                                     block.state.scales[input];
                          });
    }
}

template <unsigned N, bool WGMMA>
__device__ __forceinline__ void multiply_tile(const GemmBlock<N> &block, unsigned warp)
{
    const Matmul &p = block.p;
    const unsigned tile = block.tile_of(warp);
    wait_for_dependencies();
    const float scale = p.scales[min(block.first_n_tile * TILE_N + threadIdx.x, p.inputs - 1)];

    GemmSums<N, WGMMA> x(block, warp);
    float4 totals[N] = {};
    float4 *const left = &(*split_sums(p, block.first_n_tile, tile))[0].of_lane(threadIdx.x % WARP);
    const auto end_split = [&](unsigned split) {
        if (gridDim.z == 1) {
#pragma unroll
            for (unsigned n = 0; n < N; n++)
                totals[n] = totals[n] + x.sums[n];
        } else if (tile < p.tiles) {
            float4 *to = left + split * WARP;
#pragma unroll
            for (unsigned n = 0; n < N && block.first_n_tile + n < p.n_tiles();
                 n++, to += p.tiles * K_SPLITS * WARP)
                *to = x.sums[n];
        }
#pragma unroll
        for (float4 &sums : x.sums)
            sums = {};
    };
    with_mma_type(p.part(min(tile, p.tiles - 1)).type, [&](auto tag) {
        if constexpr (!WGMMA || wgmma_takes(tag.value))
            block.each_k_tile([&](unsigned) { x.template add_k_tile<tag.value>(); }, end_split);
    });
    if (threadIdx.x < N * TILE_N)
        block.state.scales[threadIdx.x] = scale;
    if (gridDim.z == 1)
        write_outputs(block, warp, totals);
}

/* The most warps that multiply. Each needs registers for two sets of sums. */
constexpr unsigned max_warps(unsigned n_tiles)
{
    return n_tiles <= 8 ? MAX_WARPS : MAX_WARPS / 2;
}

/* A block takes a tile for each warp, N n-tiles, and some of the K splits. With all splits it
 * writes the outputs. A matrix of few rows would then leave SMs idle, or have each read all inputs
 * for a few tiles. So there the blocks along z share out the splits, and add_splits() follows. */
template <unsigned N, bool WGMMA>
__global__ void __launch_bounds__((max_warps(N) + WARPGROUP) * WARP, 1)
    gemm(const __grid_constant__ Matmul p, const __grid_constant__ GemmShape shape)
{
    if (WGMMA && !HAS_WGMMA) /* it is never launched */
        return;
    const bool bulk = WGMMA || shape.bulk;
    const GemmBlock<N> block = {p, shape};
    const unsigned warp = uniform_warp();
    /* A warp's lanes initialise barriers one after another, so the warps share them out. */
    const unsigned stage = threadIdx.x % WARP / 2 * (shape.warps + WARPGROUP) + warp;
    if (stage < shape.input_stages + shape.weight_stages * (shape.warps / WARPGROUP))
        block.state.barriers[stage].init(threadIdx.x % 2, bulk,
                                         stage < shape.input_stages ? shape.warps : WARPGROUP);
    __syncthreads();
    launch_dependents();

    /* A thread starts with 96 registers for an N of 8, and with 168 for 16. */
    if (warp >= shape.warps) {
        if constexpr (N >= 8)
            release_registers<N == 8 ? 32 : 40>();
        if (warp == shape.warps)
            copy_inputs(block, bulk);
        else
            copy_weights(block, bulk, warp - shape.warps - 1, WARPGROUP - 1);
        if (!bulk) { /* PTX does not say that a thread's copies outlive it */
            cp_async_commit();
            cp_async_wait<0>();
        }
    } else {
        if constexpr (N >= 8)
            claim_registers<N == 8 ? 112 : 232>();
        multiply_tile<N, WGMMA>(block, warp);
    }
}

} // namespace lk

#endif
