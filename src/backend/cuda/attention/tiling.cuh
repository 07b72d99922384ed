/* The operands of attention, and how blocks divide them.
 *
 * Positions come in tiles of TILE, and tile t belongs to KV split t % SPLITS, whatever the batch or
 * the length. A query is one head of one input. A block takes queries that read the same keys: the
 * heads of one KV head (HeadGroup), for consecutive inputs of one row (Run). */
#ifndef LK_CUDA_ATTENTION_TILING_CUH
#define LK_CUDA_ATTENTION_TILING_CUH

#include "backend/cuda/attention/fragments.cuh"
#include "backend/cuda/attention/kv_cache.cuh"

namespace lk::attention
{

constexpr unsigned TILE = 64;
constexpr unsigned SPLITS = 16; /* for 8 KV heads, about a block for each of an H100's SMs */
constexpr unsigned BAND = 16;   /* the queries that a warp works on: the rows of an MMA */

struct Attention { /* lk_attend_op of backend/op.h, as kernels take it */
    KvCache cache;
    const float *queries, *bias;
    const uint32_t *lengths;
    float *out;
    size_t stride;
    int reach; /* T5's relative position bias covers distances up to this */
    float scale;
    unsigned inputs, query_heads;
    unsigned gqa_ratio; /* the query heads that share a KV head */
    NormRope norm_rope; /* of a fused LK_OP_ROPE_KV, else zero */
    bool writes_kv;     /* all of that op is fused */

    __device__ unsigned length(lk_cursor at) const
    {
        return lengths ? __ldcg(lengths + at.row) : at.position + 1; /* all keys, or causal */
    }

    __device__ const float *head(size_t input, size_t index) const
    {
        return queries + input * stride + index * cache.head_size;
    }

    __device__ float *result(size_t input, size_t index) const
    {
        return out + (input * query_heads + index) * cache.head_size;
    }
};

__host__ __device__ inline unsigned tiles_of(unsigned length)
{
    return (length - 1) / TILE + 1;
}

__host__ __device__ inline unsigned splits_of(unsigned length)
{
    return tiles_of(length) < SPLITS ? tiles_of(length) : SPLITS;
}

/* A block's shape and shared memory. A wide block has a warp for each band of its QUERIES. A narrow
 * one has a single band, and its warps divide a tile's positions for q.k, and the columns for the
 * weighted values. The head dimension is cut into SLABS slabs of COLUMNS, and a pipeline stage
 * holds one slab of a K or V tile. A wide block for HOPPER uses wgmma, if that was compiled. */
template <class T, unsigned COLUMNS_, unsigned SLABS_, bool ALIGNED_, unsigned QUERIES_,
          unsigned STAGES_, bool HOPPER = false>
struct Tiling {
    using Element = T;
    static constexpr unsigned COLUMNS = COLUMNS_, SLABS = SLABS_, QUERIES = QUERIES_,
                              STAGES = STAGES_;
    static constexpr bool ALIGNED = ALIGNED_; /* the head size is a multiple of 8 */
    static constexpr bool NARROW = QUERIES == BAND, WGMMA = HOPPER && HAS_WGMMA;
    static constexpr unsigned BAND_WARPS = NARROW ? 4 : 1,
                              THREADS = QUERIES / BAND * BAND_WARPS * WARP;
    static constexpr unsigned WIDTH = SLABS * COLUMNS;
    /* The blocks that an SM must have registers for. Small ones fit its shared memory by four. */
    static constexpr bool SMALL = WIDTH <= 64 && STAGES <= 4;
    static constexpr unsigned RESIDENT = !NARROW || WIDTH > 128 ? 2 : SMALL ? 4 : 3;
    using Stage = SharedTile<T, TILE, COLUMNS>;

    struct alignas(16) Shared {
        Stage stages[STAGES];
        SharedTile<T, QUERIES, WIDTH> queries;
        float4 scores[NARROW ? TILE / 8 : 1][WARP]; /* the fragments that warps pass each other */
    };

    static __device__ Shared &shared()
    {
        return *(Shared *)swizzled_shared();
    }

    static __device__ unsigned band() /* the warp's first query */
    {
        return NARROW ? 0 : threadIdx.x / WARP * BAND;
    }

    static __device__ unsigned warp_in_band()
    {
        return threadIdx.x / WARP % BAND_WARPS;
    }
};

/* The query heads of one KV head that a block takes: all of them, or `most` at a time. */
struct HeadGroup {
    unsigned kv_head, first, count;

    static __device__ HeadGroup at(const Attention &job, unsigned index, unsigned most)
    {
        const unsigned head = index % job.cache.heads, skipped = index / job.cache.heads * most;
        return {head, head * job.gqa_ratio + skipped, min(most, job.gqa_ratio - skipped)};
    }
};

struct Run {
    unsigned first, inputs;
    uint32_t row;
    unsigned length; /* the most keys that one of the inputs sees */
};

/* The cursors of up to MOST consecutive inputs, in a warp's registers. Only the device knows the
 * inputs' rows, so a block looks for the runs here. Whole warps make each call. */
template <unsigned MOST> class Chunk
{
    static constexpr unsigned PER_LANE = (MOST + WARP - 1) / WARP;
    lk_cursor cursors[PER_LANE];

    __device__ unsigned input_at(unsigned i) const
    {
        return min(start + i * WARP + threadIdx.x % WARP, end - 1);
    }

    /* The largest of(input, its cursor). */
    template <class Of> __device__ unsigned largest(Of of) const
    {
        unsigned most = 0;
        for (unsigned i = 0; i < PER_LANE; i++)
            most = max(most, of(input_at(i), cursors[i]));
        return __reduce_max_sync(ALL_LANES, most);
    }

  public:
    const unsigned start, end;

    __device__ Chunk(const KvCache &cache, unsigned start, unsigned end) : start(start), end(end)
    {
        for (unsigned i = 0; i < PER_LANE; i++)
            cursors[i] = cache.cursor(input_at(i));
    }

    __device__ Run run_around(const Attention &job, unsigned input) const
    {
        const uint32_t row =
            largest([&](unsigned i, lk_cursor at) { return i == input ? at.row : 0; });
        const unsigned first = largest(
            [&](unsigned i, lk_cursor at) { return i < input && at.row != row ? i + 1 : start; });
        const unsigned past = end - largest([&](unsigned i, lk_cursor at) {
                                  return i > input && at.row != row ? end - i : 0;
                              });
        return {first, past - first, row, largest([&](unsigned i, lk_cursor at) {
                    return i >= first && i < past ? job.length(at) : 0;
                })};
    }
};

/* How a launch divides the work. Along x are the chunks of `chunk_inputs` inputs, then the head
 * groups, then the `blocks` of each. Along y are the inputs of a chunk. */
struct Division {
    unsigned chunk_inputs, groups, blocks;
};

/* The queries of a block, numbered by input and then by head, and the KV splits that it takes for
 * them: first_split, first_split + split_step, ... */
struct Work {
    HeadGroup group;
    Run run;
    unsigned first_split, split_step;

    __device__ unsigned queries() const
    {
        return run.inputs * group.count;
    }

    __device__ unsigned input(unsigned query) const
    {
        return run.first + query / group.count;
    }

    __device__ unsigned head(unsigned query) const
    {
        return group.first + query % group.count;
    }
};

} // namespace lk::attention

#endif
