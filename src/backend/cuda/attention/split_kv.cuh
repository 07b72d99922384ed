/* Split-KV attention (flash-decoding), for too few inputs to fill the GPU. Each block computes the
 * partial results of some KV splits (partial_softmax.cuh). A cluster merges them through
 * distributed shared memory (ClusterExchange), or a second kernel does through global memory
 * (ScratchExchange). Both merge from split 0 up, so the number of blocks changes no bit. */
#ifndef LK_CUDA_ATTENTION_SPLIT_KV_CUH
#define LK_CUDA_ATTENTION_SPLIT_KV_CUH

#include "backend/cuda/attention/partial_softmax.cuh"

namespace lk::attention
{
namespace
{

constexpr unsigned SPLIT_QUERIES = 16; /* a block's query heads: the rows of one MMA */

/* A partial result is a Softmax, then `width` weighted sums. Those of a query are consecutive. */
constexpr unsigned STATE_FLOATS = sizeof(Softmax) / sizeof(float);

__host__ __device__ unsigned partial_floats(unsigned width)
{
    return STATE_FLOATS + width;
}

/* A block merges one query's partial results into its attention output. */
__device__ void merge_partials(const Attention &job, const float *partials, unsigned splits,
                               float *out)
{
    for (unsigned column = threadIdx.x; column < job.cache.head_size; column += THREADS) {
        Softmax state = Softmax::none();
        float sum = 0;
#pragma unroll 4
        for (unsigned split = 0; split < splits; split++) {
            const float *partial = partials + split * partial_floats(job.cache.width);
            sum = state.merge(*(const Softmax *)partial)(sum, partial[STATE_FLOATS + column]);
        }
        out[column] = state.normalize(sum);
    }
}

__device__ float *partials_in(float *scratch, const Attention &job, size_t input, size_t head)
{
    return scratch + (input * job.query_heads + head) * SPLITS * partial_floats(job.cache.width);
}

/* The second kernel of ScratchExchange. The grid is query heads by inputs. */
__global__ void merge_splits(const __grid_constant__ Attention job, float *scratch)
{
    launch_dependents();
    const unsigned tiles = tiles_of(job.length(job.cache.cursor(blockIdx.y)));
    wait_for_dependencies();
    merge_partials(job, partials_in(scratch, job, blockIdx.y, blockIdx.x), min(tiles, SPLITS),
                   job.result(blockIdx.y, blockIdx.x));
}

struct SplitArgs {
    bool writes_kv; /* the kernel also does LK_OP_ROPE_KV */
    NormRope norm_rope;
    float *scratch;           /* NULL in a cluster */
    unsigned partials_offset; /* in a cluster: bytes into shared memory */
};

/* Partial results go to scratch, as [inputs][query_heads][SPLITS]. */
struct ScratchExchange {
    using Address = float *;
    float *partials; /* of the first query */
    unsigned floats;

    __device__ ScratchExchange(const Attention &job, const SplitArgs &args, HeadGroup group,
                               unsigned)
        : partials(partials_in(args.scratch, job, blockIdx.z, group.first)),
          floats(partial_floats(job.cache.width))
    {
    }

    __device__ Address address(unsigned query) const
    {
        return partials + query * SPLITS * floats;
    }

    __device__ void wait_for_peers() const
    {
    }

    __device__ void send(Address partial, unsigned index, float a, float b) const
    {
        *(float2 *)(partial + index) = {a, b};
    }

    __device__ void finish(const Attention &, HeadGroup) const
    {
    }
};

/* Query q's partial results go to block q % blocks, whose mbarrier counts the arriving bytes. */
struct ClusterExchange {
    struct Address {
        float *partial;
        unsigned block;
    };
    Mbarrier &barrier;
    float *partials;
    unsigned floats, splits, blocks;

    __device__ ClusterExchange(const Attention &job, const SplitArgs &args, HeadGroup group,
                               unsigned used)
        : barrier(*(Mbarrier *)(dynamic_shared() + args.partials_offset)),
          partials((float *)(&barrier + 1)), floats(partial_floats(job.cache.width)), splits(used),
          blocks(min(splits, gridDim.x))
    {
        if (threadIdx.x == 0) {
            const unsigned queries = (group.count + blocks - 1 - blockIdx.x) / blocks;
            barrier.init(1);
            barrier.expect_tx(queries * splits * floats * (unsigned)sizeof(float));
            barrier.arrive();
        }
        cluster_arrive();
    }

    __device__ Address address(unsigned query) const
    {
        return {partials + query / blocks * splits * floats, query % blocks};
    }

    __device__ void wait_for_peers() const
    {
        cluster_wait(); /* until every block has initialised its barrier */
    }

    __device__ void send(Address to, unsigned index, float a, float b) const
    {
        float2 *pair = (float2 *)(to.partial + index);
        if (blocks > 1)
            barrier.store_async(to.block, pair, {a, b});
        else
            *pair = {a, b};
    }

    __device__ void finish(const Attention &job, HeadGroup group) const
    {
        if (blocks == 1)
            __syncthreads();
        for (unsigned query = blockIdx.x; query < group.count; query += blocks) {
            float *out = job.result(blockIdx.z, group.first + query);
            if (blocks > 1)
                barrier.wait_for_stores();
            merge_partials(job, address(query).partial, splits, out);
        }
    }
};

/* The grid is blocks by head groups by inputs. Block x takes the splits x, x + gridDim.x, ...
 *
 * With `writes_kv` a block cannot wait for others to cache this run's new keys and values, so it
 * writes all that its own splits read. Several blocks may then write one slot, with equal bytes. */
template <class Tiles, class Exchange>
__global__ void __launch_bounds__(THREADS, 2)
    attend_split(const __grid_constant__ Attention job, const __grid_constant__ SplitArgs args)
{
    using T = typename Tiles::Element;
    launch_dependents();
    auto &shared = Tiles::shared();
    const KvCache &cache = job.cache;
    const unsigned input = blockIdx.z, lane = threadIdx.x % WARP;
    const lk_cursor at = cache.cursor(input), other = cache.cursor(min(lane, job.inputs - 1));
    const HeadGroup group = HeadGroup::at(job, blockIdx.y, SPLIT_QUERIES);
    const unsigned length = job.length(at), tiles = tiles_of(length), splits = min(tiles, SPLITS);
    if (blockIdx.x >= splits)
        return;
    KvLoader<Tiles> kv(cache, shared.stages, at.row, group.kv_head, length, blockIdx.x, gridDim.x);
    const Exchange exchange(job, args, group, splits);
    const typename Exchange::Address partials[2] = {exchange.address(OutputTile<Tiles>::query(0)),
                                                    exchange.address(OutputTile<Tiles>::query(1))};
    const Mainloop<Tiles> mainloop = {job, shared, kv, group.count};
    mainloop.pad_queries();
    if (threadIdx.x < group.count)
        shared.info[threadIdx.x] = {input, group.first + threadIdx.x, at.position, length};
    exchange.wait_for_peers();
    if (!args.writes_kv) /* else the cache holds only earlier runs, and is safe to read */
        wait_for_dependencies();
    kv.start();

    /* Lane i tells whether input i adds a key and a value to one of this block's splits. It may be
     * of another row, which shares that slot. */
    const bool in_splits = args.writes_kv && lane < job.inputs && other.position < length &&
                           other.position / TILE % SPLITS % gridDim.x == blockIdx.x;
    const uint32_t other_slot = in_splits ? cache.slot(other) : 0;
    const bool is_new = in_splits && other_slot == cache.slot({at.row, other.position});
    const unsigned new_lanes = __ballot_sync(ALL_LANES, is_new),
                   rank = __popc(new_lanes & ((1u << lane) - 1));
    if (new_lanes) { /* the prefetch must end before its stale entries are overwritten */
        cp_async_wait<0>();
        __syncthreads();
    }
    /* A warp takes a head: first the queries, then the key and the value of each new input. */
    for (unsigned h = threadIdx.x / WARP; h < group.count + 2 * __popc(new_lanes); h += WARPS) {
        if (h < group.count) {
            args.norm_rope
                .apply<Tiles::WIDTH>(NormRope::QUERY, job.head(input, group.first + h),
                                     cache.head_size, at.position)
                .write(shared.queries[h], cache.head_size);
            continue;
        }
        const unsigned nth = (h - group.count) / 2, value = (h - group.count) % 2;
        const unsigned from = lowest_bit(__ballot_sync(ALL_LANES, is_new && rank == nth));
        const unsigned position = __shfl_sync(ALL_LANES, other.position, (int)from);
        T *vector =
            cache.vector<T>(value, group.kv_head, __shfl_sync(ALL_LANES, other_slot, (int)from));
        auto head = args.norm_rope.apply<Tiles::WIDTH>(
            value ? NormRope::VALUE : NormRope::KEY,
            job.head(from, job.query_heads + value * cache.heads + group.kv_head), cache.head_size,
            position);
        head.each(cache.head_size, [&](unsigned i, float x) {
            const unsigned part =
                value * Tiles::SLABS + (Tiles::SLABS > 1 ? i / Tiles::COLUMNS : 0);
            put(vector + i, x);
            if (position / TILE == blockIdx.x && part < Tiles::STAGES - 1) /* was prefetched */
                put(&shared.stages[part][position % TILE][i % Tiles::COLUMNS], x);
        });
    }
    wait_for_dependencies();
    for (unsigned split = blockIdx.x; split < splits; split += gridDim.x) {
        OutputTile<Tiles> acc = mainloop.run(split, tiles);
        const unsigned start = split * partial_floats(cache.width);
#pragma unroll
        for (unsigned r = 0; r < 2; r++) {
            if (acc.query(r) >= group.count)
                continue;
            const Softmax state = shared.states[acc.query(r)];
            acc.each(r, [&](unsigned column, const float *sums) {
                if (column == 0)
                    exchange.send(partials[r], start, state.maximum, state.sum);
                if (column < cache.width)
                    exchange.send(partials[r], start + STATE_FLOATS + column, sums[0], sums[1]);
            });
        }
    }
    exchange.finish(job, group);
}

} // namespace
} // namespace lk::attention

#endif
