/* Chooses the grid of gemm() by an estimate of its time, and launches it. */
#include "backend/cuda/matmul/gemm.cuh"

namespace lk
{
namespace
{

/* Blocks share out the K splits only up to this many tiles times n-tiles, which bounds scratch. */
constexpr size_t MAX_SPLIT_TILES = 4096;

/* A block takes a pair of tiles and an n-tile, so that a thread has all its loads in flight. */
__global__ __launch_bounds__(THREADS) void add_splits(const __grid_constant__ Matmul p)
{
    const unsigned first = blockIdx.x * 2, first_input = blockIdx.y * TILE_N;
    launch_dependents();
    wait_for_dependencies();
    p.reduce_splits<2>(first, p.tiles, first_input, split_sums(p, blockIdx.y, first),
                       p.scales + first_input);
}

struct Gemm {
    void (*kernel)(Matmul, GemmShape);
    bool wgmma;
    unsigned n_tiles, stage_size;
};

template <unsigned N, bool WGMMA> constexpr Gemm gemm_of()
{
    return {gemm<N, WGMMA>, WGMMA, N, sizeof(InputStage<N>)};
}

constexpr Gemm GEMMS[] = {gemm_of<2, true>(),  gemm_of<4, true>(),  gemm_of<8, true>(),
                          gemm_of<16, true>(), gemm_of<2, false>(), gemm_of<4, false>()};

/* How gemm() divides a matmul among blocks. */
struct GemmGrid {
    const Gemm *gemm;
    GemmShape shape;
    size_t cost;

    constexpr size_t shared_bytes() const
    {
        const size_t staged = gemm->n_tiles * TILE_N * staged_stride(shape.warps) * sizeof(float);
        const size_t stages = shape.input_stages * gemm->stage_size +
                              shape.weight_stages * shape.warps * shape.k_tile_size;
        return sizeof(GemmState) + SWIZZLE_ALIGNMENT + std::max(stages, staged);
    }

    dim3 blocks(const Matmul &p) const
    {
        return {(unsigned)lk_div_up(p.n_tiles(), gemm->n_tiles),
                (unsigned)lk_div_up(p.tiles, shape.warps),
                (unsigned)lk_div_up(p.splits(), shape.splits)};
    }

    unsigned depth(const Matmul &p) const /* the most k-tiles of a warp */
    {
        return (unsigned)lk_min(shape.splits * lk_div_up(p.k_tiles, K_SPLITS), p.k_tiles);
    }
};

/* A pair of warpgroups with the shortest pipelines and the largest k-tiles fits on every GPU. */
static_assert(GemmGrid{GEMMS, {2 * WARPGROUP, 1, 2, 1, MAX_K_TILE}}.shared_bytes() <=
              MIN_SHARED_BYTES);

/* The costs are estimates in clock cycles, fitted to a sweep of all grids on an H100. */
size_t gemv_cost(const Matmul &p, const Gpu &gpu)
{
    return 3800 + (size_t)134 * p.tiles * p.k_tiles * p.n_tiles() / gpu.multiprocessors;
}

size_t cost_of(GemmGrid grid, const Matmul &p, const Gpu &gpu)
{
    const size_t n = grid.gemm->n_tiles, warps = grid.shape.warps;
    const dim3 blocks = grid.blocks(p);
    grid.shape.weight_stages = 2;
    const size_t stall = grid.shared_bytes() > gpu.shared_bytes ? 1500 : 0; /* of a single stage */
    const size_t k_tile = 420 + 31 * n + stall + warps / WARPGROUP * (370 + 55 * n);
    const size_t block = 2000 + 19 * warps * n + grid.depth(p) * k_tile;
    const size_t waves = lk_div_up((size_t)blocks.x * blocks.y * blocks.z, gpu.multiprocessors);
    const size_t partial = (size_t)p.tiles * p.n_tiles() * p.splits() / gpu.multiprocessors;
    /* The largest blocks leave no registers for add_splits() to start beside them. */
    const size_t adding = (warps == MAX_WARPS ? 6500 : 2400) + 13 * partial;
    return waves * block + (blocks.z > 1 ? adding : 0);
}

/* Tries every grid, with the shortest pipelines. */
GemmGrid best_grid(const Matmul &p, const Gpu &gpu)
{
    const bool may_split = (size_t)p.tiles * p.n_tiles() <= MAX_SPLIT_TILES;
    const unsigned least_warps = WARPGROUP << p.paired;
    bool wgmma = gpu.wgmma;
    for (const Matmul::Part &part : p.parts)
        wgmma &= wgmma_takes(part.type);
    GemmGrid best = {nullptr, {}, SIZE_MAX};
    for (const Gemm &gemm : GEMMS) {
        if (gemm.wgmma != wgmma)
            continue;
        for (unsigned warps = least_warps; warps <= max_warps(gemm.n_tiles); warps += least_warps) {
            for (unsigned splits = K_SPLITS; splits >= (may_split ? 1 : K_SPLITS); splits /= 2) {
                GemmGrid grid = {&gemm, {warps, splits, 2, 1, p.largest_k_tile(), gpu.hopper}};
                grid.cost = cost_of(grid, p, gpu);
                if (grid.cost < best.cost && grid.shared_bytes() <= gpu.shared_bytes)
                    best = grid;
            }
        }
    }
    return best;
}

/* Lengthens the pipelines in turns, as far as shared memory and the k-tiles go. */
void add_stages(GemmGrid &grid, const Matmul &p, const Gpu &gpu)
{
    /* The rest of an SM's shared memory is for the small kernels that overlap with this one. */
    size_t budget = gpu.shared_bytes - (6 << 10);
    const auto add = [&](unsigned &stages, size_t most) {
        if (++stages > most || grid.shared_bytes() > budget)
            stages--;
    };
    const size_t depth = grid.depth(p);
    for (unsigned turn = 1; turn < MAX_WEIGHT_STAGES; turn++) {
        add(grid.shape.weight_stages, depth);
        add(grid.shape.input_stages, 2 * depth);
        budget =
            lk_min(budget, 170 << 10); /* more copies at the start would only delay the first */
        add(grid.shape.input_stages, 2 * depth);
    }
}

static_assert(MAX_INPUT_STAGES == 2 * MAX_WEIGHT_STAGES);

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

bool prefers_gemm(const Matmul &p, const Gpu &gpu)
{
    return p.n_tiles() > 1 && best_grid(p, gpu).cost < gemv_cost(p, gpu);
}

void launch_gemm(const Matmul &p, const Launch &l)
{
    GemmGrid grid = best_grid(p, l.gpu);
    add_stages(grid, p, l.gpu);
    const dim3 blocks = grid.blocks(p);
    enqueue(grid.gemm->kernel, {blocks, (grid.shape.warps + WARPGROUP) * WARP, grid.shared_bytes()},
            l, p, grid.shape);
    if (blocks.z > 1)
        enqueue(add_splits, {{p.tiles / 2, p.n_tiles()}, THREADS}, l, p);
}

} // namespace lk
