/* The kernel that applies RMSNorm, packs a matmul's inputs into scratch, or does both. */
#include "backend/cuda/matmul/pack.cuh"

namespace lk
{
namespace
{

struct PackJob : MatmulInput {
    unsigned k_tiles;
    Layout layout;
    char *packed; /* or NULL */
    float *scales;
};

__device__ void store_f16(const PackJob &job, unsigned k_tile, PackedGroup words)
{
    const unsigned group = threadIdx.x % WARP / 4, t = threadIdx.x % 4;
    const unsigned input = blockIdx.x % TILE_N;
    const size_t n_tile = blockIdx.x / TILE_N, n_tiles = (gridDim.x + TILE_N - 1) / TILE_N;
    const bool has_sums = t == 0 && group % 2 == 0;
    if (job.layout == Layout::GEMV) {
        InputTile<> &to = ((InputTile<> *)job.packed)[n_tile * job.k_tiles + k_tile];
        to.values[group][4 * input + t] = words.values;
        if (has_sums)
            to.sums[4 * input + group / 2] = words.sums;
        return;
    }
    /* The four lanes transpose their words, so that lane t has the whole row of matrix t. */
    uint32_t row[4] = {words.values.x, words.values.y, words.values.z, words.values.w};
    for (unsigned step = 1; step <= 2; step++) {
        for (const unsigned i : {0u, 3 - step}) {
            const uint32_t other =
                __shfl_xor_sync(ALL_LANES, t & step ? row[i] : row[i + step], (int)step);
            row[i] = t & step ? other : row[i];
            row[i + step] = t & step ? row[i + step] : other;
        }
    }
    HalfTile *const halves = (HalfTile *)job.packed;
    *(uint4 *)halves[(2 * k_tile + group / 4) * n_tiles + n_tile].row(group % 4 * 4 + t, input) = {
        row[0], row[1], row[2], row[3]};
    GroupSums &sums =
        ((GroupSums *)(halves + 2 * n_tiles * job.k_tiles))[k_tile * n_tiles + n_tile];
    if (has_sums) {
        sums.words[0][input][group / 2] = words.sums.x;
        sums.words[1][input][group / 2] = words.sums.y;
    }
}

/* A warp keeps HELD k-tiles in registers, with all their loads in flight, and reads any others
 * twice. The blocks along y share out the packing. Each measures the whole input itself, which is
 * faster than sharing the result. */
template <unsigned HELD, bool ALIGNED, bool MAY_NORM>
__global__ __launch_bounds__(THREADS,
                             MAY_NORM ? 4 : 3) void pack_inputs(const __grid_constant__ PackJob job)
{
    launch_dependents();
    const size_t input = blockIdx.x;
    const unsigned split = threadIdx.x / WARP, depth = (job.k_tiles + K_SPLITS - 1) / K_SPLITS;
    const bool has_norm = MAY_NORM && job.norm.weight;
    LaneValues own[HELD], weights[HELD];
    InputStatistics statistics = {};
    const auto take = [&](unsigned first) {
        for (unsigned i = 0; i < HELD && has_norm; i++)
            weights[i] = LaneValues::load<ALIGNED>(job.norm.weight, job.columns,
                                                   (first + i) * K_SPLITS + split);
        wait_for_dependencies();
        for (unsigned i = 0; i < HELD; i++)
            own[i] = LaneValues::load<ALIGNED>(job.values + input * job.columns, job.columns,
                                               (first + i) * K_SPLITS + split);
        for (unsigned i = 0; i < HELD; i++)
            statistics.add(own[i], has_norm, weights[i]);
    };
    unsigned first = 0;
#pragma unroll 1
    for (;; first += HELD) {
        take(first);
        if (first + HELD >= depth)
            break;
    }
    const InputFactors factors = input_factors(statistics, job.columns, job.norm, has_norm);
    if (job.scales && blockIdx.y == 0 && threadIdx.x == 0)
        job.scales[input] = factors.scale;

#pragma unroll 1
    for (;; take(first -= HELD)) {
#pragma unroll
        for (unsigned i = 0; i < HELD; i++) {
            const unsigned k_tile = (first + i) * K_SPLITS + split;
            if (k_tile >= job.k_tiles || ((first + i) & (gridDim.y - 1)) != blockIdx.y)
                continue;
            if (has_norm) {
                for (float &x : own[i].x)
                    x *= factors.norm;
                own[i].template store<ALIGNED>(job.normed + input * job.columns, job.columns,
                                               k_tile);
            }
            if (job.scales)
                store_f16(job, k_tile, pack_f16(own[i], factors.to_f16));
            else if (const unsigned padded = job.k_tiles * TILE_K; job.packed)
                own[i].template store<true>((float *)job.packed + input * padded, padded, k_tile);
        }
        if (!first)
            break;
    }
}

/* For any row; for aligned ones; and for long ones without a norm, which hold 14,336 columns. */
constexpr void (*KERNELS[])(PackJob) = {pack_inputs<1, false, true>, pack_inputs<2, true, true>,
                                        pack_inputs<7, true, false>};

void launch(const PackJob &job, const Launch &l)
{
    const size_t depth = lk_div_up(job.k_tiles, K_SPLITS);
    unsigned shares = 1; /* a power of two */
    while (shares < depth && 2 * shares * l.inputs <= l.gpu.multiprocessors)
        shares *= 2;
    enqueue(KERNELS[!job.is_aligned()               ? 0
                    : job.norm.weight || depth <= 2 ? 1
                                                    : 2],
            {{l.inputs, shares}, THREADS}, l, job);
}

} // namespace

cudaError_t prepare_inputs(const Gpu &)
{
    cudaError_t error = cudaSuccess;
    for (const auto kernel : KERNELS)
        error = error ? error : allow_shared_memory(kernel, 0);
    return error;
}

void launch_inputs(const Matmul &p, const MatmulInput &in, const Launch &l)
{
    launch({in, p.k_tiles, p.layout, p.in, p.scales}, l);
}

void launch_norm(const lk_op &op, const Launch &l)
{
    if (!norm_is_fused(&op, l.next))
        launch({MatmulInput::of(op.norm), k_tiles_of(op.norm.hidden_size)}, l);
}

} // namespace lk
