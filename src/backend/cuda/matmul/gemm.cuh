/* GEMM on tensor cores, for many inputs; matmul.cuh has the operands and the tiling. Each warp
 * dequantises a tile of weights into registers, once for up to 128 inputs, which the block shares
 * in shared memory. On sm_90a four warps multiply together by wgmma, and elsewhere each by
 * mma.sync. */
#ifndef LK_CUDA_MATMUL_GEMM_CUH
#define LK_CUDA_MATMUL_GEMM_CUH

#include "backend/cuda/matmul/multiply.cuh"

namespace lk
{

constexpr unsigned SWIZZLE_ALIGNMENT = 1024, MAX_INPUT_STAGES = 8, MAX_WEIGHT_STAGES = 4;
constexpr unsigned MAX_WARPS = 16, MAX_N_TILES = 16;

/* BF16 weights multiply as TF32, and wgmma would need the inputs in shared memory to be TF32 too.
 */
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
    StageBarriers inputs[MAX_INPUT_STAGES], weights[MAX_WEIGHT_STAGES][MAX_WARPS / WARPGROUP];
    float scales[MAX_N_TILES * TILE_N];
};

/* A block's share of the matmul, and its shared memory. */
template <unsigned N> struct GemmBlock {
    const Matmul &p;
    const GemmShape &shape;
    const unsigned n_blocks = (p.n_tiles() + N - 1) / N;
    const unsigned first_n_tile = blockIdx.x % n_blocks * N,
                   first_tile = blockIdx.x / n_blocks * shape.warps;
    const unsigned first_split = blockIdx.y * shape.splits,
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
    const char *const start = block.p.weights(tile, 0);
    const unsigned own_size = block.p.part(tile).k_tile_size;
    StageCursor at;
    block.each_k_tile(
        [&](unsigned k_tile) {
#pragma unroll 1
            for (unsigned group = first; group < block.shape.warps / WARPGROUP; group += step) {
                StageBarriers &stage = block.state.weights[at.stage][group];
                const unsigned size = __shfl_sync(ALL_LANES, own_size, (int)(group * WARPGROUP));
                stage.acquire(at);
#pragma unroll
                for (unsigned i = 0, warp = group * WARPGROUP; i < WARPGROUP; i++, warp++)
                    /* NOLINTNEXTLINE(performance-no-int-to-ptr): lanes can pass only numbers. */
                    copy_async(bulk, stage.filled, block.weights(at.stage, warp),
                               (const char *)__shfl_sync(ALL_LANES, (uintptr_t)start, (int)warp) +
                                   k_tile * size,
                               size);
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
                StageBarriers &stage = block.state.inputs[at.stage];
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
        return block.state.weights[weights.stage][warp / WARPGROUP];
    }

  public:
    float4 sums[N] = {};

    __device__ GemmSums(const GemmBlock<N> &block, unsigned warp) : block(block), warp(warp)
    {
    }

    template <lk_type TYPE> __device__ __forceinline__ void add_k_tile()
    {
        weight_barriers().wait(weights);
        block.state.inputs[inputs.stage].wait(inputs);
        accumulate<TYPE>(block.weights(weights.stage, warp), *this);
        block.state.inputs[inputs.stage].release();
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
            block.state.inputs[inputs.stage].wait(inputs);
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
        constexpr unsigned IN_FLIGHT = N == 8 ? 1 : 2; /* groups, each of which holds 8 registers */
        if (WGMMA)
            wgmma_wait<IN_FLIGHT>();
        if (group == HALF - 1 + IN_FLIGHT)
            block.state.inputs[first_half].release();
    }
};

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

/* The epilogue. The sums pass through shared memory, so that a warp writes consecutive outputs. */
template <unsigned N>
__device__ __forceinline__ void write_outputs(const GemmBlock<N> &block, unsigned warp,
                                              const float4 (&totals)[N])
{
    const Matmul &p = block.p;
    const unsigned stride = staged_stride(block.shape.warps), t = threadIdx.x % 4;
    float *const staged = (float *)block.inputs;
    float *to = staged + 2 * t * stride + (block.tile_of(warp) - block.first_tile) * TILE_M +
                threadIdx.x % WARP / 4;
    __syncthreads();
#pragma unroll
    for (unsigned n = 0; n < N; n++, to += TILE_N * stride) {
        const float *scales = block.state.scales + n * TILE_N + 2 * t;
        to[0] = totals[n].x * scales[0];
        to[stride] = totals[n].y * scales[1];
        to[8] = totals[n].z * scales[0];
        to[stride + 8] = totals[n].w * scales[1];
    }
    __syncthreads();
    constexpr unsigned EACH = N == 16 ? 32 : N == 2 ? 8 : 16;
    const unsigned rows = block.shape.warps * TILE_M >> p.paired, step = 2 << p.paired;
    const unsigned tile = threadIdx.x % rows / TILE_M << p.paired, row = threadIdx.x % TILE_M;
    if (block.first_tile + tile >= p.tiles)
        return;
#pragma unroll 1
    for (unsigned first = threadIdx.x / rows; first < N * TILE_N; first += EACH * step)
        p.epilogue<EACH>(block.first_tile + tile, row, block.first_n_tile * TILE_N, first, step,
                         N * TILE_N, [&](unsigned up, unsigned input) {
                             return staged[input * stride + (tile + up) * TILE_M + row];
                         });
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
    const auto end_split = [&](unsigned split) {
        if (gridDim.y > 1 && tile < p.tiles) {
            float4 *const to =
                &(*split_sums(p, block.first_n_tile, tile))[split].of_lane(threadIdx.x % WARP);
            const unsigned stride = p.tiles * K_SPLITS * WARP,
                           count = p.n_tiles() - block.first_n_tile;
#pragma unroll
            for (unsigned n = 0; n < N; n++)
                if (n < count)
                    to[n * stride] = x.sums[n];
        }
#pragma unroll
        for (unsigned n = 0; n < N; n++) {
            totals[n] = {totals[n].x + x.sums[n].x, totals[n].y + x.sums[n].y,
                         totals[n].z + x.sums[n].z, totals[n].w + x.sums[n].w};
            x.sums[n] = {};
        }
    };
    with_mma_type(p.part(min(tile, p.tiles - 1)).type, [&](auto tag) {
        if constexpr (!WGMMA || wgmma_takes(tag.value))
            block.each_k_tile([&](unsigned) { x.template add_k_tile<tag.value>(); }, end_split);
    });
    if (threadIdx.x < N * TILE_N)
        block.state.scales[threadIdx.x] = scale;
    if (gridDim.y == 1)
        write_outputs(block, warp, totals);
}

/* The most warps that multiply. Each needs registers for two sets of sums. */
constexpr unsigned max_warps(unsigned n_tiles)
{
    return n_tiles <= 8 ? MAX_WARPS : MAX_WARPS / 2;
}

/* A block takes a tile for each warp, N n-tiles, and some of the K splits. With all splits it
 * writes the outputs. A matrix of few rows would then leave SMs idle, or have each read all inputs
 * for a few tiles. So there the blocks along y share out the splits, and add_splits() follows. */
template <unsigned N, bool WGMMA>
__global__ __launch_bounds__((max_warps(N) + WARPGROUP) * WARP,
                             1) void gemm(const __grid_constant__ Matmul p,
                                          const __grid_constant__ GemmShape shape)
{
    if (WGMMA && !HAS_WGMMA) /* it is never launched */
        return;
    const bool bulk = WGMMA || shape.bulk;
    const GemmBlock<N> block = {p, shape};
    if (threadIdx.x < MAX_INPUT_STAGES)
        block.state.inputs[threadIdx.x].init(bulk, shape.warps);
    if (const unsigned i = threadIdx.x - WARP; i < MAX_WEIGHT_STAGES * MAX_WARPS / WARPGROUP)
        block.state.weights[i % MAX_WEIGHT_STAGES][i / MAX_WEIGHT_STAGES].init(bulk, WARPGROUP);
    __syncthreads();
    launch_dependents();

    /* A thread starts with 96 registers for an N of 8, and with 168 for 16. */
    const unsigned warp = uniform_warp();
    if (warp >= shape.warps) {
        if constexpr (N >= 8)
            release_registers<N == 8 ? 32 : 40>();
        if (warp == shape.warps)
            copy_inputs(block, bulk);
        else
            copy_weights(block, bulk, warp - shape.warps - 1, WARPGROUP - 1);
    } else {
        if constexpr (N >= 8)
            claim_registers<N == 8 ? 112 : 232>();
        multiply_tile<N, WGMMA>(block, warp);
    }
}

} // namespace lk

#endif
