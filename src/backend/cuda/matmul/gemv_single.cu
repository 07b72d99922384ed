/* GEMV for a single input, as in each step of a lone sequence. Its time is that of reading the
 * weights, plus the hand-over from the kernel before. So no pack_inputs() comes between the two:
 * each block applies the norm and packs the input itself, into shared memory. And a block takes
 * half of an SM's registers, so that the next kernel can start beside it. */
#include "backend/cuda/matmul/multiply.cuh"
#include "backend/cuda/matmul/pack.cuh"

namespace lk
{
namespace
{

constexpr unsigned WARPS = 16;
constexpr unsigned MAX_TILES = WARPS * WARP / TILE_M; /* of a block: a thread writes each row */
constexpr unsigned HELD = 4; /* the k-tiles of the input that a warp can hold in registers */

/* The loads of the input queue behind the weights that a block has asked for by then. */
constexpr size_t EARLY_BYTES = 80 << 10;
constexpr size_t STATIC_BYTES = 1024; /* of shared memory: room for that of input_factors() */

using PackedTile = InputTile<4>;               /* the lanes t of one input */
using SplitSums = float[K_SPLITS + 1][TILE_M]; /* of a tile; padded against bank conflicts */

/* A warp's team is its index >> split_bits, and the low bits are its K split. */
struct Job {
    MatmulInput in;
    unsigned block_tiles, teams, split_bits;
    PipelineShape shape;
    unsigned early_stages; /* filled before the input is loaded */

    __host__ __device__ unsigned warps() const
    {
        return teams << split_bits;
    }
};

/* The warps that pack the input. A norm's sum of squares has the order of pack_inputs(). */
__host__ __device__ constexpr unsigned packing_warps(bool has_norm)
{
    return has_norm ? K_SPLITS : WARPS;
}

/* Returns the scale that divided the input. It synchronises the block, and calls loaded() once
 * the input has arrived. */
template <bool HAS_NORM, class Loaded>
__device__ float pack_input(const Job &job, unsigned k_tiles, unsigned warp, PackedTile *packed,
                            Loaded loaded)
{
    constexpr unsigned STRIDE = packing_warps(HAS_NORM), BATCH = HAS_NORM ? HELD / 2 : HELD;
    const MatmulInput &in = job.in;
    const unsigned group = threadIdx.x % WARP / 4, t = threadIdx.x % 4;
    const unsigned count = warp < STRIDE ? (k_tiles + STRIDE - 1 - warp) / STRIDE : 0;
    LaneValues own[HELD]; /* at first the norm's weights */
#pragma unroll
    for (unsigned i = 0; i < HELD && HAS_NORM; i++)
        own[i] = LaneValues::load<true>(in.norm.weight, in.columns, warp + i * STRIDE);

    wait_for_dependencies();
    InputStatistics statistics = {};
#pragma unroll
    for (unsigned first = 0; first < HELD && first < count; first += BATCH) {
        LaneValues x[BATCH];
#pragma unroll
        for (unsigned i = 0; i < BATCH; i++)
            x[i] = LaneValues::load<true>(in.values, in.columns, warp + (first + i) * STRIDE);
#pragma unroll
        for (unsigned i = 0; i < BATCH && first + i < count; i++) {
            statistics.add(x[i], HAS_NORM, own[first + i]);
            own[first + i] = x[i];
        }
    }
    loaded();
    const InputFactors factors = input_factors<WARPS>(statistics, in.columns, in.norm, HAS_NORM);

#pragma unroll
    for (unsigned i = 0; i < HELD && i < count; i++) {
        const unsigned k_tile = warp + i * STRIDE;
        for (unsigned k = 0; k < LaneValues::COUNT && HAS_NORM; k++)
            own[i].x[k] *= factors.norm;
        const PackedGroup words = pack_f16(own[i], factors.to_f16);
        packed[k_tile].values[group][t] = words.values;
        if (t == 0 && group % 2 == 0)
            packed[k_tile].sums[group / 2] = words.sums;
        if (HAS_NORM && blockIdx.x == 0)
            own[i].store<true>(in.normed, in.columns, k_tile);
    }
    __syncthreads();
    return factors.scale;
}

/* Issues the copies of a warp's weights: one K split of each of its tiles, in order. Lane i keeps
 * what is known of the i-th tile. */
class Prefetcher
{
    const unsigned tiles, depth;
    const char *lane_weights, *from;
    unsigned lane_size, size, tile = 0, left = depth;
    int lane_type;

  public:
    __device__ Prefetcher(const Matmul &p, unsigned first, unsigned step, unsigned tiles,
                          unsigned split)
        : tiles(tiles), depth(tiles ? (p.k_tiles - split + K_SPLITS - 1) / K_SPLITS : 0)
    {
        const unsigned own = first + threadIdx.x % WARP * step;
        const Matmul::Part &part = p.part(own);
        lane_size = part.k_tile_size;
        lane_type = part.type;
        lane_weights = p.weights(own, split);
        open_tile();
    }

    __device__ lk_type type(unsigned nth) const
    {
        return (lk_type)__shfl_sync(ALL_LANES, lane_type, (int)nth);
    }

    __device__ void open_tile()
    {
        /* NOLINTNEXTLINE(performance-no-int-to-ptr): lanes can pass only numbers. */
        from = (const char *)__shfl_sync(ALL_LANES, (uintptr_t)lane_weights, (int)tile);
        size = __shfl_sync(ALL_LANES, lane_size, (int)tile);
        left = depth;
    }

    __device__ void issue(CopyPipeline &pipe)
    {
        if (!left)
            return;
        pipe.fill(from, size);
        from += K_SPLITS * size;
        if (!--left && ++tile < tiles)
            open_tile();
    }
};

constexpr unsigned NO_OUTPUT = ~0u;

/* The output of the thread's row, if it has one. */
__device__ unsigned output_of(const Matmul &p, unsigned first, unsigned tiles)
{
    const unsigned own = threadIdx.x / TILE_M;
    if (own >= tiles || (p.paired && own % 2))
        return NO_OUTPUT;
    const Matmul::Part &part = p.part(first + own);
    const unsigned row = p.index_in_part(first + own) * TILE_M + threadIdx.x % TILE_M;
    return row < part.rows ? part.first_output + row : NO_OUTPUT;
}

/* The teams of a block take its tiles in turn. All that does not depend on the input is done before
 * the wait for it, as each instruction after that delays the whole step. */
__global__ __launch_bounds__(WARPS *WARP, 2) void gemv_single(const __grid_constant__ Matmul p,
                                                              const __grid_constant__ Job job)
{
    launch_dependents();
    const unsigned warp = uniform_warp(), lane = threadIdx.x % WARP;
    const unsigned first = blockIdx.x * job.block_tiles,
                   tiles = min(job.block_tiles, p.tiles - first);
    if (first >= p.tiles) /* it holds its place, so that the next kernel's blocks spread evenly */
        return wait_for_dependencies();
    const unsigned team = warp >> job.split_bits, split = warp - (team << job.split_bits);
    const bool works = team < job.teams && split < p.k_tiles;
    const unsigned own_tiles = works ? (tiles - team + job.teams - 1) >> lowest_bit(job.teams) : 0;

    CopyPipeline pipe({works ? job.shape.stages : 0, job.shape.stage_size, job.shape.bulk},
                      job.warps());
    Prefetcher prefetcher(p, first + team, job.teams, own_tiles, split);
    const auto prefetch = [&](unsigned stages) {
#pragma unroll 1
        for (unsigned i = 0; i < stages; i++)
            prefetcher.issue(pipe);
    };
    const auto prefetch_rest = [&] { prefetch(job.shape.stages - job.early_stages); };
    prefetch(job.early_stages);

    const auto packed = (PackedTile *)(dynamic_shared() + job.shape.size(job.warps()));
    const auto sums = (SplitSums *)(packed + p.k_tiles);
    unsigned output = output_of(p, first, tiles);
    pin_registers(output);
    const float scale = job.in.norm.weight
                            ? pack_input<true>(job, p.k_tiles, warp, packed, prefetch_rest)
                            : pack_input<false>(job, p.k_tiles, warp, packed, prefetch_rest);
    /* These are loaded now, so that their latency is hidden. */
    const float residual = output != NO_OUTPUT && p.accumulate ? p.out[output] : 0,
                bias = output != NO_OUTPUT && p.bias ? p.bias[output] : 0;

#pragma unroll 1
    for (unsigned i = 0; i < own_tiles; i++) {
        const lk_type type = prefetcher.type(i);
        float4 sum = {};
#pragma unroll 1
        for (unsigned k_tile = split; k_tile < p.k_tiles; k_tile += K_SPLITS) {
            sum = multiply(type, pipe.wait(), packed[k_tile], lane % 4, sum);
            __syncwarp();
            prefetcher.issue(pipe);
        }
        if (lane % 4 < 2) /* all columns of the MMA have the same input */
            sums[team + i * job.teams][split][lane / 4 + lane % 4 * 8] = lane % 4 ? sum.z : sum.x;
    }
    __syncthreads();
    const unsigned own = threadIdx.x / TILE_M;
    const auto total = [&](unsigned tile) {
        float sum = 0;
#pragma unroll
        for (unsigned s = 0; s < K_SPLITS; s++)
            sum += s < p.k_tiles ? sums[tile][s][threadIdx.x % TILE_M] : 0;
        return sum * scale;
    };
    if (output != NO_OUTPUT)
        p.out[output] = p.gated ? p.activate(total(own), p.paired ? total(own + 1) : 1)
                                : total(own) + bias + residual;
}

bool overlap(const float *a, size_t a_count, const float *b, size_t b_count)
{
    return a < b + b_count && b < a + a_count;
}

/* The shared memory after the pipeline. */
size_t other_bytes(const Matmul &p, const Job &job)
{
    return p.k_tiles * sizeof(PackedTile) + job.block_tiles * sizeof(SplitSums);
}

/* An SM gets one block. There are no stages if one does not fit. */
Job job_of(const Matmul &p, const MatmulInput &in, const Gpu &gpu)
{
    Job job = {in,
               (unsigned)lk_round_up(lk_div_up(p.tiles, gpu.multiprocessors), 1 + p.paired),
               1,
               0,
               {0, p.largest_k_tile(), gpu.hopper}};
    while (1u << job.split_bits < p.splits())
        job.split_bits++;
    while (job.warps() < WARPS && job.teams < job.block_tiles)
        job.teams *= 2;

    /* If two blocks of this kernel shared an SM, all others would wait for them. So stages are
     * added until a block has all its weights, or just over half of the SM's shared memory. */
    const size_t copies = lk_div_up(job.block_tiles, job.teams) * lk_div_up(p.k_tiles, K_SPLITS);
    const size_t most = lk_min(copies, PipelineShape::BARRIERS / job.warps()),
                 stage = (size_t)job.warps() * job.shape.stage_size;
    size_t bytes = job.shape.size(job.warps()) + other_bytes(p, job);
    for (; job.shape.stages < most && bytes <= gpu.shared_bytes / 2 &&
           bytes + stage <= gpu.shared_bytes - STATIC_BYTES;
         bytes += stage)
        job.shape.stages++;
    job.early_stages = (unsigned)lk_min(job.shape.stages, lk_max(EARLY_BYTES / stage, 1));
    return job;
}

} // namespace

cudaError_t prepare_gemv_single(const Gpu &gpu)
{
    return allow_shared_memory(gemv_single, gpu.shared_bytes - STATIC_BYTES);
}

bool fits_gemv_single(const Matmul &p, const MatmulInput &in, const Gpu &gpu)
{
    /* Blocks read the input while others write. */
    const bool is_apart =
        !overlap(in.values, in.columns, p.out, p.outputs) && in.values != in.normed;
    if (p.inputs > 1 || !is_apart || !in.is_aligned() ||
        p.k_tiles > HELD * packing_warps(in.norm.weight))
        return false;
    const Job job = job_of(p, in, gpu);
    return job.block_tiles <= MAX_TILES && job.shape.stages;
}

void launch_gemv_single(const Matmul &p, const MatmulInput &in, const Launch &l)
{
    const Job job = job_of(p, in, l.gpu);
    /* Every second matmul of a model has a norm. If those take half of each SM, the blocks of the
     * others can only spread evenly too. */
    const size_t bytes = lk_max(job.shape.size(job.warps()) + other_bytes(p, job),
                                in.norm.weight ? l.gpu.shared_bytes / 2 : 0);
    enqueue(gemv_single, {l.gpu.multiprocessors, WARPS * WARP, bytes}, l, p, job);
}

} // namespace lk
