/* Matmul in f32, without tensor cores; matmul.cuh has the operands and the tiling. A block takes a
 * tile (or a gate and an up tile) and N inputs, and each warp a K split. A lane sums its own
 * columns in order, and then the four lanes of a row are added. */
#include "backend/cuda/matmul/matmul.cuh"

namespace lk
{
namespace
{

template <unsigned N>
__device__ float4 sum_split(const Matmul &p, unsigned tile, unsigned first_input)
{
    const unsigned lane = threadIdx.x % WARP, t = lane % 4;
    const float4 *x[N];
    for (unsigned i = 0; i < N; i++)
        x[i] = (const float4 *)p.in +
               (size_t)min(first_input + i, p.inputs - 1) * p.k_tiles * (TILE_K / 4) + t;

    float sums[N][2] = {};
    for (unsigned kt = threadIdx.x / WARP; kt < p.k_tiles; kt += K_SPLITS)
        with_type(p.part(tile).type, [&](auto tag) {
            KTile<tag.value> k_tile(p.weights(tile, kt), lane);
#pragma unroll
            for (unsigned step = 0; step < STEPS; step++) {
                k_tile.load(step);
                float w[2][4];
#pragma unroll
                for (unsigned k = 0; k < 8; k++)
                    w[k / 4][k % 4] = k_tile.weight(step, k / 4, k % 4);
                for (unsigned i = 0; i < N; i++) {
                    const float4 v = x[i][(kt * STEPS + step) * 4];
                    for (unsigned side = 0; side < 2; side++) {
                        float &sum = sums[i][side];
                        sum = fmaf(w[side][1], v.y, fmaf(w[side][0], v.x, sum));
                        sum = fmaf(w[side][3], v.w, fmaf(w[side][2], v.z, sum));
                    }
                }
            }
        });

    float own[4] = {};
    for (unsigned i = 0; i < N; i++) {
        for (unsigned side = 0; side < 2; side++) {
            const float sum = quad_reduce(sums[i][side], Sum());
            if (i / 2 == t)
                own[2 * side + i % 2] = sum;
        }
    }
    return {own[0], own[1], own[2], own[3]};
}

template <unsigned N>
__global__ __launch_bounds__(THREADS, 2) void matmul_f32(const __grid_constant__ Matmul p)
{
    __shared__ SumTile sums[2][K_SPLITS];
    const unsigned tiles = 1 + p.paired, first = blockIdx.x / p.n_tiles() * tiles;
    const unsigned first_input = blockIdx.x % p.n_tiles() * TILE_N;
    launch_dependents();
    wait_for_dependencies();
#pragma unroll 1
    for (unsigned i = 0; i < tiles; i++)
        sums[i][threadIdx.x / WARP].of_lane(threadIdx.x % WARP) =
            sum_split<N>(p, first + i, first_input);
    __syncthreads();
    p.reduce_splits<2>(first, first + tiles, first_input, sums, nullptr);
}

} // namespace

cudaError_t prepare_matmul_f32(const Gpu &)
{
    return load_kernels(matmul_f32<1>, matmul_f32<TILE_N>);
}

void launch_matmul_f32(const Matmul &p, const Launch &l)
{
    enqueue(p.inputs == 1 ? matmul_f32<1> : matmul_f32<TILE_N>,
            {p.tiles / (1 + p.paired) * p.n_tiles(), THREADS}, l, p);
}

} // namespace lk
