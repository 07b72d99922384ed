/* GEMM on tensor cores, which unpacks each weight once for 32 inputs. matmul.cuh has the operands
 * and the tiling. */
#include "backend/cuda/matmul/multiply.cuh"

namespace lk
{
namespace
{

/* The most tiles and n-tiles of a gemm() block, which has an SM to itself. */
constexpr unsigned GEMM_M = 16, GEMM_N = 4;
/* Blocks share out the K splits only up to this many tiles times n-tiles, which bounds scratch. */
constexpr size_t MAX_SPLIT_TILES = 3072;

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
    cudaError_t error = prepare_gemv(gpu);
    error = error ? error : allow_shared_memory(add_splits, 0);
    for (const Gemm &g : GEMMS)
        error = error ? error : allow_shared_memory(g.kernel, gpu.shared_bytes);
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
