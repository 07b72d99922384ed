/* Matmul on tensor cores; matmul.cuh has the operands and the tiling. The MMA multiplies unscaled
 * quants by f16 inputs, and scales are applied to its f32 sums, so no weight is rounded.
 *
 * gemv() is bound by memory and serves a few inputs; gemm() unpacks each weight once for 32 inputs.
 * Both call multiply() in the same split-K order, so the choice between them changes no bit. */
#include "backend/cuda/matmul/matmul.cuh"
#include "backend/cuda/runtime/copy_pipeline.cuh"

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

/* The most tiles and n-tiles of a gemm() block, which has an SM to itself. */
constexpr unsigned GEMM_M = 16, GEMM_N = 4;
/* Blocks share out the K splits only up to this many tiles times n-tiles, which bounds scratch. */
constexpr size_t MAX_SPLIT_TILES = 3072;

/* sums + a b, for 16 columns. BF16 weights and f16 inputs both fit TF32, whose MMA takes 8. */
template <lk_type TYPE> __device__ float4 mma(uint4 a, uint32_t b0, uint32_t b1, float4 sums)
{
    if constexpr (TYPE == LK_TYPE_BF16) {
        for (unsigned p = 0; p < 2; p++) {
            const uint32_t side0 = word_of(a, 2 * p), side1 = word_of(a, 2 * p + 1);
            const float2 b = __half22float2(as_halves(p ? b1 : b0));
            sums = mma_tf32({side0 << 16, side1 << 16, side0 & 0xffff0000, side1 & 0xffff0000},
                            {__float_as_uint(b.x), __float_as_uint(b.y)}, sums);
        }
        return sums;
    } else {
        return mma_f16(a, {b0, b1}, sums);
    }
}

/* sums + values * (a factor for row g, and one for row g + 8) */
__device__ float4 add_scaled(float4 sums, float4 values, float side0, float side1)
{
    return {fmaf(values.x, side0, sums.x), fmaf(values.y, side0, sums.y),
            fmaf(values.z, side1, sums.z), fmaf(values.w, side1, sums.w)};
}

/* Adds to sums[n] the product of a k-tile of weights with the InputTile<LANES> at x(n), n < N. */
template <unsigned LANES, unsigned N, lk_type TYPE, class InputAt>
__device__ __forceinline__ void multiply(KTile<TYPE> a, InputAt x, float4 *sums)
{
    const unsigned lane = a.lane % LANES, t = a.lane % 4;
    const auto operand = [&](unsigned step) {
        return uint4{a.pair(step, 0, 0), a.pair(step, 1, 0), a.pair(step, 0, 1),
                     a.pair(step, 1, 1)};
    };
    const auto scaled = [&](float4 to, float4 values, unsigned step) {
        return add_scaled(to, values, a.scale(step, 0), a.scale(step, 1));
    };

    float4 acc[N] = {};
#pragma unroll
    for (unsigned step = 0; step < STEPS; step += 2) { /* a group of 32 columns */
        const uint4 a0 = operand(step), a1 = operand(step + 1);
#pragma unroll
        for (unsigned n = 0; n < N; n++) {
            const uint4 b = x(n)->values[step / 2][lane];
            if (lk_type_is_float(TYPE))
                acc[n] = mma<TYPE>(a1, b.z, b.w, mma<TYPE>(a0, b.x, b.y, acc[n]));
            else if (TYPE == LK_TYPE_Q6_K) /* it has a scale for every 16 columns */
                acc[n] = scaled(scaled(acc[n], mma<TYPE>(a0, b.x, b.y, {}), step),
                                mma<TYPE>(a1, b.z, b.w, {}), step + 1);
            else
                acc[n] = scaled(acc[n], mma<TYPE>(a1, b.z, b.w, mma<TYPE>(a0, b.x, b.y, {})), step);
        }
    }

#pragma unroll
    for (unsigned n = 0; n < N; n++) {
        float4 y = add_scaled({}, acc[n], a.super_scale(0), a.super_scale(1));
        if (has_mins(TYPE)) { /* y -= dmin * sum of min * input sum over the groups, by an MMA */
            const uint32_t mins[2] = {a.six_bit_pair(0, true, t), a.six_bit_pair(1, true, t)};
            const uint2 b = x(n)->sums[lane];
            y = add_scaled(y, mma<TYPE>({mins[0], mins[1], mins[0], mins[1]}, b.x, b.y, {}),
                           -a.super_min(0), -a.super_min(1));
        }
        const float2 scales = x(n)->scales[lane % 4];
        sums[n] = {fmaf(y.x, scales.x, sums[n].x), fmaf(y.y, scales.y, sums[n].y),
                   fmaf(y.z, scales.x, sums[n].z), fmaf(y.w, scales.y, sums[n].w)};
    }
}

template <unsigned LANES, unsigned N, class InputAt>
__device__ __forceinline__ void multiply(lk_type type, const char *weights, InputAt x, float4 *sums)
{
    with_k_tile(type, weights, threadIdx.x % WARP, [&](auto a) {
        if constexpr (!std::is_same_v<decltype(a), KTile<LK_TYPE_F32>>)
            multiply<LANES, N>(a, x, sums);
    });
}

__device__ InputTile<1> load_lane(const InputTile<> &all, unsigned lane)
{
    InputTile<1> own;
    for (unsigned i = 0; i < STEPS / 2; i++)
        own.values[i][0] = __ldcg(&all.values[i][lane]);
    own.sums[0] = __ldcg(&all.sums[lane]);
    own.scales[0] = __ldcg(&all.scales[lane % 4]);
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
    const auto sums = (SumTile(*)[K_SPLITS])(dynamic_shared() + shape.size(K_SPLITS));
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
                multiply<1, 1>(
                    type, pipe.wait(), [&](unsigned) { return &x; }, &sums[i][warp].of_lane(lane));
                __syncwarp();
                prefetcher.issue(pipe);
            }
            x = load_lane(in[kt + K_SPLITS < p.k_tiles ? kt + K_SPLITS : warp], source);
        }
        __syncthreads();
        p.reduce_splits<PASS_TILES>(pass, end, first_input, sums);
        __syncthreads();
    }
}

/* The k-tiles of consecutive K splits, in the order of their sums. */
struct KOrder {
    unsigned split, end_split, k_tile = split;

    __device__ bool ended() const
    {
        return split == end_split;
    }

    __device__ void advance(const Matmul &p)
    {
        if ((k_tile += K_SPLITS) >= p.k_tiles)
            k_tile = ++split;
    }
};

/* The pipeline of a gemm() block's inputs, which all its warps read. A stage holds one
 * k-tile of N n-tiles. It has barriers of its own, so the warps need not keep in step. */
template <unsigned N> class InputPipeline
{
    struct Stage {
        InputTile<> tiles[N];
        Mbarrier filled, released;
    };

    struct Cursor {
        unsigned stage = 0, lap = 0;

        __device__ void advance(unsigned stages)
        {
            if (++stage == stages)
                stage = 0, lap++;
        }
    };

    Stage *const stages;
    const unsigned count;
    const bool bulk;
    Cursor producing, consuming;
    unsigned turns_to_wait = uniform_warp();

  public:
    static constexpr size_t STAGE_SIZE = sizeof(Stage);

    /* It synchronises the block. */
    __device__ InputPipeline(char *memory, unsigned count, bool bulk)
        : stages((Stage *)memory), count(count), bulk(bulk)
    {
        if (threadIdx.x < count) {
            stages[threadIdx.x].filled.init(bulk ? 1 : WARP);
            stages[threadIdx.x].released.init(blockDim.x / WARP);
        }
        __syncthreads();
    }

    /* Every warp calls this, and they take turns to copy. Past the last n-tile, that is repeated.
     */
    __device__ void fill(const Matmul &p, unsigned first_n_tile, unsigned k_tile)
    {
        if (!turns_to_wait) {
            turns_to_wait = blockDim.x / WARP;
            Stage &stage = stages[producing.stage];
            if (producing.lap)
                stage.released.wait((producing.lap - 1) % 2);
            for (unsigned n = 0; n < N; n++) {
                const size_t n_tile = min(first_n_tile + n, p.n_tiles() - 1);
                copy_async(bulk, stage.filled, (char *)&stage.tiles[n],
                           (const InputTile<> *)p.in + n_tile * p.k_tiles + k_tile,
                           sizeof(InputTile<>));
            }
            commit_copies(bulk, stage.filled);
        }
        turns_to_wait--;
        producing.advance(count);
    }

    __device__ const InputTile<> *wait()
    {
        stages[consuming.stage].filled.wait(consuming.lap % 2);
        return stages[consuming.stage].tiles;
    }

    /* Every warp calls this once it has read what wait() returned. */
    __device__ void release()
    {
        __syncwarp();
        if (threadIdx.x % WARP == 0)
            stages[consuming.stage].released.arrive();
        consuming.advance(count);
    }
};

/* Where the blocks of gemm() leave the sums of their splits, as [n_tiles][tiles][K_SPLITS]. */
__device__ SumTile (*split_sums(const Matmul &p, unsigned n_tile, unsigned tile))[K_SPLITS]
{
    InputTile<> *const end = (InputTile<> *)p.in + (size_t)p.n_tiles() * p.k_tiles;
    return (SumTile(*)[K_SPLITS])end + n_tile * p.tiles + tile;
}

/* A block takes a tile for each warp, N n-tiles, and `splits` of the K splits. With all splits it
 * writes the outputs. A matrix of few rows would then leave SMs idle, or have each read all inputs
 * for a tile or two. So there the blocks along y share out the splits, and add_splits() follows.
 *
 * The launch bound caps registers as that of gemv() does, except where they would spill. */
template <unsigned N>
__global__ __launch_bounds__((GEMM_M + (N < GEMM_N)) * WARP,
                             1) void gemm(const __grid_constant__ Matmul p, PipelineShape shape,
                                          unsigned input_stages, unsigned splits)
{
    const unsigned warps = blockDim.x / WARP, warp = uniform_warp(), lane = threadIdx.x % WARP;
    const unsigned n_blocks = (p.n_tiles() + N - 1) / N, first_n_tile = blockIdx.x % n_blocks * N;
    const unsigned first = blockIdx.x / n_blocks * warps, tile = min(first + warp, p.tiles - 1);
    const lk_type type = p.part(tile).type;
    const unsigned k_tile_size = p.part(tile).k_tile_size;
    const char *const weights = p.weights(tile, 0);
    const KOrder order = {blockIdx.y * splits, min((blockIdx.y + 1) * splits, p.splits())};

    CopyPipeline pipe(shape, warps);
    KOrder next_weights = order;
    const auto fetch_weights = [&] {
        if (next_weights.ended())
            return;
        pipe.fill(weights + next_weights.k_tile * k_tile_size, k_tile_size);
        next_weights.advance(p);
    };
#pragma unroll 1
    for (unsigned i = 0; i < shape.stages; i++)
        fetch_weights();

    InputPipeline<N> inputs(dynamic_shared() + shape.size(warps), input_stages, shape.bulk);
    KOrder next_inputs = order;
    const auto fetch_inputs = [&] {
        if (next_inputs.ended())
            return;
        inputs.fill(p, first_n_tile, next_inputs.k_tile);
        next_inputs.advance(p);
    };
    launch_dependents();
    wait_for_dependencies();
#pragma unroll 1
    for (unsigned i = 1; i < input_stages; i++) /* one less, so that a refill seldom waits */
        fetch_inputs();

    float4 totals[N] = {};
    for (unsigned split = order.split; split < order.end_split; split++) {
        float4 sums[N] = {};
        for (unsigned kt = split; kt < p.k_tiles; kt += K_SPLITS) {
            const InputTile<> *x = inputs.wait();
            multiply<WARP, N>(
                type, pipe.wait(), [&](unsigned n) { return x + n; }, sums);
            inputs.release();
            fetch_weights();
            fetch_inputs();
        }
        for (unsigned n = 0; n < N; n++) {
            totals[n] = add_scaled(totals[n], sums[n], 1, 1);
            if (gridDim.y > 1 && first + warp < p.tiles && first_n_tile + n < p.n_tiles())
                (*split_sums(p, first_n_tile + n, tile))[split].of_lane(lane) = sums[n];
        }
    }
    if (gridDim.y > 1)
        return;

    const auto staged = (SumTile(*)[N])(dynamic_shared() + PipelineShape::BARRIERS_SIZE);
    __syncthreads();
    for (unsigned n = 0; n < N; n++)
        staged[warp][n].of_lane(lane) = totals[n];
    __syncthreads();
#pragma unroll 1
    for (unsigned n = 0; n < N && first_n_tile + n < p.n_tiles(); n++)
        p.epilogue<WARP / TILE_M, TILE_N>(warps * TILE_M, first, p.tiles,
                                          (first_n_tile + n) * TILE_N,
                                          [&](unsigned own, unsigned row, unsigned input) {
                                              return staged[own][n].at(row, input);
                                          });
}

/* A block takes a pair of tiles and an n-tile, so that a thread has all its loads in flight. */
__global__ __launch_bounds__(THREADS) void add_splits(const __grid_constant__ Matmul p)
{
    const unsigned first = blockIdx.x * 2;
    launch_dependents();
    wait_for_dependencies();
    p.reduce_splits<2>(first, p.tiles, blockIdx.y * TILE_N, split_sums(p, blockIdx.y, first));
}

struct Gemm {
    void (*kernel)(Matmul, PipelineShape, unsigned, unsigned);
    size_t n_tiles, input_stage_size;
};

template <unsigned N> constexpr Gemm gemm_of()
{
    return {gemm<N>, N, InputPipeline<N>::STAGE_SIZE};
}

constexpr Gemm GEMMS[] = {gemm_of<1>(), gemm_of<2>(), gemm_of<GEMM_N>()};

/* One stage of the largest k-tile, that of 16-bit weights, fits both kernels on every GPU. */
constexpr size_t MAX_K_TILE = TILE_M * TILE_K * sizeof(uint16_t);
static_assert(PipelineShape::BARRIERS_SIZE +
                  std::max(K_SPLITS * (MAX_K_TILE + PASS_TILES * sizeof(SumTile)),
                           2 * MAX_K_TILE + 2 * gemm_of<GEMM_N>().input_stage_size) <=
              MIN_SHARED_BYTES);

/* As many stages as fit `budget` bytes of shared memory, up to `most`. */
PipelineShape fit_pipeline(size_t budget, size_t warps, unsigned stage_size, size_t most,
                           const Gpu &gpu)
{
    const size_t fit = (budget - PipelineShape::BARRIERS_SIZE) / (warps * stage_size);
    most = lk_min(most, PipelineShape::BARRIERS / lk_max(warps, K_SPLITS));
    return {(unsigned)lk_min(fit, most), stage_size, gpu.hopper};
}

void launch_gemv(const Matmul &p, unsigned k_tile_size, const Launch &l)
{
    /* The blocks of all n-tiles run at once, so they share a tile's weights through L2. */
    const Gpu &gpu = l.gpu;
    const size_t resident = GEMV_BLOCKS_PER_SM * gpu.multiprocessors;
    const size_t per_block =
        lk_round_up(lk_div_up(p.tiles, lk_max(resident / p.n_tiles(), 1)), 1 + p.paired);
    const size_t sums_size = lk_min(per_block, PASS_TILES) * K_SPLITS * sizeof(SumTile);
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

/* How gemm() divides a matmul among blocks. */
struct GemmGrid {
    size_t warps, splits; /* of a block */
    size_t cost;
};

/* Tries every grid. The unit of cost is an SM's time for one k-tile of one tile. A block takes as
 * long for a k-tile as if it had MIN_WARPS, as latency or its inputs then bound it. */
GemmGrid best_grid(const Matmul &p, size_t n_blocks, size_t max_warps, const Gpu &gpu)
{
    constexpr size_t MIN_WARPS = 8, BLOCK_COST = 16, ADD_COST = 24;
    const size_t all = lk_min(p.k_tiles, K_SPLITS), depth = lk_div_up(p.k_tiles, K_SPLITS);
    const bool may_split = (size_t)p.tiles * p.n_tiles() <= MAX_SPLIT_TILES;
    GemmGrid best = {0, 0, SIZE_MAX};
    for (size_t splits = may_split ? 1 : K_SPLITS; splits <= K_SPLITS; splits *= 2) {
        for (size_t warps = 2; warps <= max_warps; warps += 2) {
            const size_t blocks = lk_div_up(p.tiles, warps) * n_blocks * lk_div_up(all, splits);
            const size_t turns = lk_min(splits * depth, p.k_tiles);
            const size_t cost = lk_div_up(blocks, gpu.multiprocessors) *
                                    (BLOCK_COST + turns * lk_max(warps, MIN_WARPS)) +
                                (splits < all ? ADD_COST : 0);
            if (cost < best.cost)
                best = {warps, splits, cost};
        }
    }
    return best;
}

void launch_gemm(const Matmul &p, unsigned k_tile_size, const Launch &l)
{
    const Gemm *g = GEMMS;
    while (g->n_tiles < lk_min(p.n_tiles(), GEMM_N))
        g++;
    const size_t input_stages = l.gpu.shared_bytes > MIN_SHARED_BYTES ? 3 : 2;
    const size_t inputs_size = input_stages * g->input_stage_size;
    /* The rest of an SM's shared memory is for the small kernels that overlap with this one. */
    const size_t budget = l.gpu.shared_bytes - inputs_size - (6 << 10);
    const size_t n_blocks = lk_div_up(p.n_tiles(), g->n_tiles);
    const size_t fit = (budget - PipelineShape::BARRIERS_SIZE) / k_tile_size;
    const GemmGrid grid = best_grid(p, n_blocks, lk_min(fit, GEMM_M), l.gpu);
    const PipelineShape shape =
        fit_pipeline(budget, grid.warps, k_tile_size,
                     lk_min(2, grid.splits * lk_div_up(p.k_tiles, K_SPLITS)), l.gpu);
    const auto groups = (unsigned)lk_div_up(lk_min(p.k_tiles, K_SPLITS), grid.splits);
    enqueue(g->kernel,
            {{(unsigned)(lk_div_up(p.tiles, grid.warps) * n_blocks), groups},
             (unsigned)grid.warps * WARP,
             shape.size((unsigned)grid.warps) + inputs_size},
            l, p, shape, (unsigned)input_stages, (unsigned)grid.splits);
    if (groups > 1)
        enqueue(add_splits, {{(unsigned)lk_div_up(p.tiles, 2), p.n_tiles()}, THREADS}, l, p);
}

} // namespace

size_t split_sums_size(size_t tiles, size_t n_tiles)
{
    return tiles > MAX_SPLIT_TILES
               ? 0
               : lk_min(lk_mul(tiles, n_tiles), MAX_SPLIT_TILES) * K_SPLITS * sizeof(SumTile);
}

cudaError_t prepare_matmul_mma(const Gpu &gpu)
{
    cudaError_t error = cudaSuccess;
    const auto prepare = [&](auto kernel, size_t bytes) {
        if (error == cudaSuccess)
            error = cudaFuncSetAttribute(kernel, cudaFuncAttributePreferredSharedMemoryCarveout,
                                         cudaSharedmemCarveoutMaxShared);
        if (error == cudaSuccess && bytes)
            error = cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                         (int)bytes);
    };
    prepare(gemv, gpu.shared_bytes);
    prepare(add_splits, 0);
    for (const Gemm &g : GEMMS)
        prepare(g.kernel, gpu.shared_bytes);
    return error;
}

void launch_matmul_mma(const Matmul &p, const Launch &l)
{
    unsigned k_tile_size = 0;
    for (const Matmul::Part &part : p.parts)
        k_tile_size = std::max(k_tile_size, part.k_tile_size);
    /* A small matmul is over sooner in gemv(), though that unpacks a weight for each n-tile. */
    constexpr size_t GEMV_K_TILES = 100; /* of an SM, times the n-tiles */
    const bool many = p.n_tiles() > 1 && (size_t)p.tiles * p.k_tiles * p.n_tiles() >
                                             GEMV_K_TILES * l.gpu.multiprocessors;
    (many ? launch_gemm : launch_gemv)(p, k_tile_size, l);
}

} // namespace lk
