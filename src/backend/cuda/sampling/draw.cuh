/* Draws a token from exact weights (docs/specification.md). The stable draw walks down the binary
 * tree of ids, high bit first. It takes a random number for each bit, and picks a 1 with that
 * branch's share of the mass. A subtree's choice does not depend on the rest of the tree, so the
 * warps of a block choose in theirs at once, and one of them then chooses among the winners. */
#ifndef LK_CUDA_SAMPLING_DRAW_CUH
#define LK_CUDA_SAMPLING_DRAW_CUH

#include "backend/cuda/sampling/cutoff.cuh"

namespace lk
{
namespace
{

constexpr int32_t UNDECIDED = -2; /* in place of a token: take the next route */

__shared__ u64 draw_bits[WARP]; /* the stable draw's random number for each bit of the id */

/* One warp, whose lanes bring N ids each, of that mass in all. It decides only the bits in which
 * the remaining ids differ. A `goal` that is not 0 is an inverse CDF's. WIDE is as for warp_sum().
 */
template <unsigned N, bool WIDE = false>
__device__ __forceinline__ int32_t draw_in_warp(const unsigned *ids, u64 *weights, u64 mass,
                                                u64 goal = 0)
{
    for (;;) {
        unsigned ones = 0, zeros = 0;
        for (unsigned i = 0; i < N; i++) {
            ones |= weights[i] ? ids[i] : 0;
            zeros |= weights[i] ? ~ids[i] : 0;
        }
        ones = __reduce_or_sync(ALL_LANES, ones);
        const int bit = 31 - __clz((int)(ones & __reduce_or_sync(ALL_LANES, zeros)));
        if (bit < 0)
            return (int32_t)ones;
        u64 left = 0;
        for (unsigned i = 0; i < N; i++)
            left += ids[i] >> bit & 1 ? 0 : weights[i];
        left = warp_sum<WIDE>(left);
        const bool right = goal ? goal > left : lk_draw_goes_right(draw_bits[bit], left, mass);
        goal -= goal && right ? left : 0;
        mass = right ? mass - left : left;
        for (unsigned i = 0; i < N; i++)
            weights[i] = (ids[i] >> bit & 1) == right ? weights[i] : 0;
    }
}

/* One block, each of whose warps brings the ids of a subtree, in rising order. An inverse CDF has a
 * `uniform` from 0 to 1, and keeps its remaining mass in `goal`, which starts as 0. */
__device__ __forceinline__ int32_t draw_in_block(unsigned id, u64 weight, double uniform, u64 &goal)
{
    __shared__ int32_t chosen;
    if (uniform >= 0) {
        const PrefixSums sums = PrefixSums::of(weight);
        goal = goal ? goal : lk_draw_goal(uniform, sums.total);
        if (sums.search(goal) == threadIdx.x)
            chosen = (int32_t)id;
    } else {
        u64 mass = warp_sum<true>(weight);
        if (const int32_t own = draw_in_warp<1, true>(&id, &weight, mass); lane() == 0) {
            stage.exact.keys[warp()] = (u64)own;
            stage.exact.amounts[warp()] = mass;
        }
        __syncthreads();
        if (warp() == 0) {
            id = (unsigned)stage.exact.keys[lane() % ROW_WARPS];
            weight = lane() < ROW_WARPS ? stage.exact.amounts[lane()] : 0;
            mass = warp_sum<true>(weight);
            if (const int32_t own = draw_in_warp<1, true>(&id, &weight, mass); lane() == 0)
                chosen = own;
        }
    }
    __syncthreads();
    return chosen;
}

/* One block. Thread t brings the kept mass of chunk t. It draws a chunk, then a pair of neighbours
 * in it; each thread has already decided the last bit for its pair. The stable draw's `uniform` is
 * -1. */
__device__ __noinline__ int32_t draw(const Kept kept, u64 mass, double uniform)
{
    static_assert(CHUNK == 2 * ROW_THREADS);
    u64 goal = 0;
    const int id = draw_in_block(threadIdx.x * CHUNK, mass, uniform, goal) + 2 * (int)threadIdx.x;
    const float2 scores = stats.scores.pair_at(id);
    const u64 even = kept.weight(Token(stats.weigher, scores.x, id));
    const u64 both = even + kept.weight(Token(stats.weigher, scores.y, id + 1));
    const bool odd = uniform < 0 && lk_draw_goes_right(draw_bits[0], even, both);
    const int32_t token = draw_in_block((unsigned)id + odd, both, uniform, goal);
    return token + (uniform >= 0 && __syncthreads_or(token == id && goal > even));
}

} // namespace
} // namespace lk

#endif
