/* A cp.async pipeline that gathers the tiles of a block's KV splits through the slot table. A tile
 * arrives in PARTS stages: the slabs of its keys, then those of its values. Positions past the
 * run's length and columns past the cache's width are filled with zeros. */
#ifndef LK_CUDA_ATTENTION_KV_LOADER_CUH
#define LK_CUDA_ATTENTION_KV_LOADER_CUH

#include "backend/cuda/attention/tiling.cuh"

#include <limits.h>

namespace lk::attention
{

template <class Tiles> class KvLoader
{
    using T = typename Tiles::Element;
    static constexpr unsigned PARTS = 2 * Tiles::SLABS, AHEAD = Tiles::STAGES - 1;
    /* LANES threads copy one key or value. Each thread works on VECTORS of a tile's positions. */
    static constexpr unsigned LANES = 8, AT_ONCE = Tiles::THREADS / LANES, VECTORS = TILE / AT_ONCE;
    static constexpr unsigned PER_16B = 16 / sizeof(T);
    /* The wide blocks of a prompt read the same keys for a long time. */
    static constexpr Reads READS = Tiles::NARROW ? Reads::ONCE : Reads::AGAIN;

    const uint32_t *const slots;           /* at this thread's first position of tile 0 */
    const char *const keys, *const values; /* at its first column of slot 0 */
    const unsigned width, tiles, first_tile, step;
    const int length; /* from that position on */
    unsigned next_tile, producing = 0, consuming = 0;
    int left; /* the length from its first position of the tile that is being copied */
    uint32_t tile_slots[VECTORS], next_slots[VECTORS] = {};

    static __device__ unsigned first_column()
    {
        return threadIdx.x % LANES * PER_16B;
    }

    __device__ unsigned after(unsigned t) const /* the tile to load next; `tiles` at the end */
    {
        const unsigned split = t % SPLITS + step;
        return t + SPLITS < tiles ? t + SPLITS : t < tiles && split < SPLITS ? split : tiles;
    }

    __device__ void look_up_next()
    {
        const uint32_t *own = slots + next_tile * TILE;
#pragma unroll
        for (unsigned i = 0; i < VECTORS; i++)
            if ((int)(i * AT_ONCE) < length - (int)(next_tile * TILE))
                next_slots[i] = __ldcg(own + i * AT_ONCE);
    }

    __device__ void open_tile()
    {
        left = next_tile < tiles ? length - (int)(next_tile * TILE) : INT_MIN;
        next_tile = after(next_tile);
        for (unsigned i = 0; i < VECTORS; i++)
            tile_slots[i] = next_slots[i];
        look_up_next(); /* a tile ahead, to hide the latency */
    }

    __device__ void issue(unsigned part)
    {
        if (left != INT_MIN) {
            const unsigned start = part % Tiles::SLABS * Tiles::COLUMNS;
            auto &stage = Tiles::shared().stages[producing];
#pragma unroll
            for (unsigned i = 0; i < VECTORS; i++) {
                const T *from = (const T *)((part < Tiles::SLABS ? keys : values) +
                                            (size_t)tile_slots[i] * (width * (unsigned)sizeof(T))) +
                                start;
#pragma unroll
                for (unsigned c = 0; c < Tiles::COLUMNS; c += LANES * PER_16B)
                    cp_async(
                        stage.at(threadIdx.x / LANES, first_column(), i * AT_ONCE, c), from + c,
                        (int)(i * AT_ONCE) < left && start + c + first_column() < width, READS);
            }
        }
        cp_async_commit();
        producing = producing < AHEAD ? producing + 1 : 0;
        if (part == PARTS - 1)
            open_tile();
    }

  public:
    /* Reads only the slot table, so it may run before wait_for_dependencies(). */
    __device__ KvLoader(const KvCache &cache, const Work &work)
        : slots(cache.slots_of(work.run.row) + threadIdx.x / LANES),
          keys((const char *)(cache.vector<T>(false, work.group.kv_head, 0) + first_column())),
          values((const char *)(cache.vector<T>(true, work.group.kv_head, 0) + first_column())),
          width(cache.width), tiles(tiles_of(work.run.length)), first_tile(work.first_split),
          step(work.split_step), length((int)(work.run.length - threadIdx.x / LANES)),
          next_tile(first_tile)
    {
        look_up_next();
    }

    /* Starts the first copies. */
    __device__ void start()
    {
        open_tile();
#pragma unroll
        for (unsigned part = 0; part < AHEAD; part++)
            issue(part % PARTS);
    }

    /* The stage to which start() copies the first slab of a position's key or value. Further slabs
     * follow it. Only those for which is_prefetched() holds are copied. */
    __device__ unsigned stage_of(unsigned position, bool value) const
    {
        unsigned found = AHEAD;
#pragma unroll
        for (unsigned stage = 0, t = first_tile; stage < AHEAD; stage += PARTS, t = after(t))
            if (t == position / TILE)
                found = stage + value * Tiles::SLABS;
        return found;
    }

    static __device__ bool is_prefetched(unsigned stage)
    {
        return stage < AHEAD;
    }

    /* Returns the next part, which is valid until the next call. It synchronises the block. */
    __device__ typename Tiles::Stage &wait()
    {
        cp_async_wait<AHEAD - 1>();
        if (Tiles::WGMMA)
            fence_proxy_async();
        __syncthreads();
        const unsigned stage = consuming;
        consuming = consuming < AHEAD ? consuming + 1 : 0;
        return Tiles::shared().stages[stage];
    }

    /* Follows the wait() for that part of a tile, and reuses the stage of the part before. */
    __device__ void refill(unsigned part)
    {
        issue((part + AHEAD) % PARTS);
    }
};

} // namespace lk::attention

#endif
