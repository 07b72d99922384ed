/* GEMV on tensor cores, for a few inputs. It is bound by memory. matmul.cuh has the operands and
 * the tiling. */
#include "backend/cuda/matmul/multiply.cuh"

namespace lk
{
namespace
{

/* gemv() runs as one wave of two blocks an SM. Their usual 108 KiB are under half of an H100 SM's
 * shared memory, which leaves the rest to overlapping kernels. The launch bound counts a warp that
 * never runs, which caps a thread at 96 registers and so leaves enough for a block of
 * pack_inputs(). */
constexpr size_t GEMV_BLOCKS_PER_SM = 2, GEMV_SHARED_BYTES = 54 << 10;
#define GEMV_KERNEL __global__ __launch_bounds__(THREADS + WARP, GEMV_BLOCKS_PER_SM) void
constexpr unsigned PASS_TILES = 4; /* the tiles that gemv() multiplies for each load of inputs */

/* One stage of the largest k-tile fits on every GPU. */
static_assert(PipelineShape::BARRIERS_SIZE +
                  K_SPLITS * (MAX_K_TILE + PASS_TILES * sizeof(SumTile)) <=
              MIN_SHARED_BYTES);

__device__ InputTile<1> load_lane(const InputTile<> &all, unsigned lane)
{
    InputTile<1> own;
    for (unsigned i = 0; i < STEPS / 2; i++)
        own.values[i][0] = __ldcg(&all.values[i][lane]);
    own.sums[0] = __ldcg(&all.sums[lane]);
    return own;
}

/* Issues the copies of a gemv() warp's weights, in the order in which the warp multiplies them.
 * Lane i keeps the address in tile i of the pass, so each matrix is looked up only once a pass. */
class Prefetcher
{
    const Matmul &p;
    const unsigned split, end;
    unsigned pass, tiles, tile = 0, k_tile, size;
    const char *from;

    __device__ void open_pass(unsigned first)
    {
        pass = first;
        tiles = first < end ? min(PASS_TILES, end - first) : 0;
        k_tile = split;
        const unsigned own = min(first + threadIdx.x % PASS_TILES, end - 1);
        from = p.weights(own, k_tile);
        size = p.part(own).k_tile_size;
    }

  public:
    __device__ Prefetcher(const Matmul &p, unsigned split, unsigned first, unsigned end)
        : p(p), split(split), end(end)
    {
        open_pass(split < p.k_tiles ? first : end);
    }

    __device__ void issue(CopyPipeline &pipe)
    {
        if (!tiles)
            return;
        /* NOLINTNEXTLINE(performance-no-int-to-ptr): lanes can pass only numbers. */
        pipe.fill((const char *)__shfl_sync(ALL_LANES, (uintptr_t)from, (int)tile),
                  __shfl_sync(ALL_LANES, size, (int)tile));
        if (++tile < tiles)
            return;
        tile = 0;
        from += K_SPLITS * size;
        if ((k_tile += K_SPLITS) < p.k_tiles)
            return;
        open_pass(pass + PASS_TILES);
        if (!tiles)
            launch_dependents();
    }
};

/* A block takes n-tile blockIdx.x and `per_block` tiles, in passes of PASS_TILES. Each warp takes a
 * K split, with its inputs in registers. Warps synchronise only to add the splits after a pass.
 *
 * Weights are prefetched before the previous kernel has written the inputs. The next kernel is
 * launched with the last copy, so that its own prefetch keeps memory busy while this one drains. */
GEMV_KERNEL gemv(const __grid_constant__ Matmul p, PipelineShape shape, unsigned per_block)
{
    CopyPipeline pipe(shape, K_SPLITS);
    const auto scales = (float *)(dynamic_shared() + shape.size(K_SPLITS));
    const auto sums = (SumTile(*)[K_SPLITS])(scales + TILE_N);
    const unsigned warp = uniform_warp(), lane = threadIdx.x % WARP;
    const unsigned first = blockIdx.y * per_block, end = min(first + per_block, p.tiles);

    Prefetcher prefetcher(p, warp, first, end);
#pragma unroll 1
    for (unsigned i = 0; i < shape.stages; i++)
        prefetcher.issue(pipe);

    wait_for_dependencies();
    const InputTile<> *in = (const InputTile<> *)p.in + (size_t)blockIdx.x * p.k_tiles;
    const unsigned first_input = blockIdx.x * TILE_N;
    /* Lanes past the last input load the n-tile's first instead. Their sums are never written. */
    const unsigned source = first_input + lane / 4 < p.inputs ? lane : lane % 4;
    InputTile<1> x = load_lane(in[warp < p.k_tiles ? warp : 0], source);
    if (threadIdx.x < TILE_N)
        scales[threadIdx.x] = p.scales[first_input + threadIdx.x];
    for (unsigned pass = first; pass < end; pass += PASS_TILES) {
        const unsigned tiles = min(PASS_TILES, end - pass);
        const int types = p.part(min(pass + lane % PASS_TILES, end - 1)).type;
#pragma unroll 1
        for (unsigned i = 0; i < tiles; i++)
            sums[i][warp].of_lane(lane) = {};
        for (unsigned kt = warp; kt < p.k_tiles; kt += K_SPLITS) {
#pragma unroll 1
            for (unsigned i = 0; i < tiles; i++) {
                const auto type = (lk_type)__shfl_sync(ALL_LANES, types, (int)i);
                float4 &own = sums[i][warp].of_lane(lane);
                own = multiply(type, pipe.wait(), x, 0, own);
                __syncwarp();
                prefetcher.issue(pipe);
            }
            x = load_lane(in[kt + K_SPLITS < p.k_tiles ? kt + K_SPLITS : warp], source);
        }
        __syncthreads();
        p.reduce_splits<PASS_TILES>(pass, end, first_input, sums, scales);
        __syncthreads();
    }
}

/* As many stages as fit `budget` bytes of shared memory, up to `most`. */
PipelineShape fit_pipeline(size_t budget, size_t warps, unsigned stage_size, size_t most,
                           const Gpu &gpu)
{
    const size_t fit = (budget - PipelineShape::BARRIERS_SIZE) / (warps * stage_size);
    most = lk_min(most, PipelineShape::BARRIERS / lk_max(warps, K_SPLITS));
    return {(unsigned)lk_min(fit, most), stage_size, gpu.hopper};
}

} // namespace

cudaError_t prepare_gemv(const Gpu &gpu)
{
    return allow_shared_memory(gemv, gpu.shared_bytes);
}

void launch_gemv(const Matmul &p, const Launch &l)
{
    const unsigned k_tile_size = p.largest_k_tile();
    /* The blocks of all n-tiles run at once, so they share a tile's weights through L2. */
    const Gpu &gpu = l.gpu;
    const size_t resident = GEMV_BLOCKS_PER_SM * gpu.multiprocessors;
    const size_t per_block =
        lk_round_up(lk_div_up(p.tiles, lk_max(resident / p.n_tiles(), 1)), 1 + p.paired);
    const size_t sums_size =
        TILE_N * sizeof(float) + lk_min(per_block, PASS_TILES) * K_SPLITS * sizeof(SumTile);
    const size_t two_stages = PipelineShape{2, k_tile_size}.size(K_SPLITS) + sums_size;
    const size_t budget = lk_min(lk_max(GEMV_SHARED_BYTES, two_stages), gpu.shared_bytes);
    const PipelineShape shape = fit_pipeline(budget - sums_size, K_SPLITS, k_tile_size,
                                             per_block * lk_div_up(p.k_tiles, K_SPLITS), gpu);
    enqueue(gemv,
            {{p.n_tiles(), (unsigned)lk_div_up(p.tiles, per_block)},
             THREADS,
             shape.size(K_SPLITS) + sums_size},
            l, p, shape, (unsigned)per_block);
}

} // namespace lk
