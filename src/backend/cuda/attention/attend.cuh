/* The attention kernel, for prompts, batches and single steps. A block finds its queries and KV
 * splits (tiling.cuh), applies RoPE, computes each split's partial results (partial_softmax.cuh)
 * and hands them to one of the classes of merge.cuh. */
#ifndef LK_CUDA_ATTENTION_ATTEND_CUH
#define LK_CUDA_ATTENTION_ATTEND_CUH

#include "backend/cuda/attention/merge.cuh"

namespace lk::attention
{
namespace
{

/* The keys and values that this launch adds to a block's splits, if it also writes the cache. A
 * block cannot wait for the others, so it computes and writes all that it reads. Several blocks may
 * then write one slot, with equal bytes. An input counts even if it is of another row that shares
 * the slot. Whole warps make each call. */
class NewKeys
{
  public:
    struct Key {
        unsigned input, position;
        uint32_t slot;
    };

  private:
    Key own = {}; /* lane i has the i-th */
    unsigned total = 0;

  public:
    __device__ NewKeys(const Attention &job, const Work &work, bool writes_kv)
    {
        const unsigned lane = threadIdx.x % WARP;
        if (!writes_kv)
            return;
        const lk_cursor at = job.cache.cursor(min(lane, job.inputs - 1));
        const bool in_splits = lane < job.inputs && at.position < work.run.length &&
                               at.position / TILE % SPLITS % work.split_step == work.first_split;
        own = {lane, at.position, in_splits ? job.cache.slot(at) : 0};
        const bool is_new = in_splits && own.slot == job.cache.slot({work.run.row, at.position});
        unsigned lanes = __ballot_sync(ALL_LANES, is_new);
        total = __popc(lanes);
#pragma unroll 1
        for (unsigned i = 1; i < total; i++) /* lanes past the last key repeat it */
            lanes &= i <= lane ? lanes - 1 : lanes;
        own = (*this)[total ? lowest_bit(lanes) : 0];
    }

    __device__ unsigned count() const
    {
        return total;
    }

    __device__ Key operator[](unsigned nth) const
    {
        return {__shfl_sync(ALL_LANES, own.input, (int)nth),
                __shfl_sync(ALL_LANES, own.position, (int)nth),
                __shfl_sync(ALL_LANES, own.slot, (int)nth)};
    }

    template <class Loader> __device__ bool any_prefetched(const Loader &kv) const
    {
        return total && __any_sync(ALL_LANES, kv.is_prefetched(kv.stage_of(own.position, false)));
    }
};

/* Starts the loader, and brings the scaled queries to shared memory, and the new keys and values to
 * the cache and to the stages that were prefetched without them. It waits for earlier kernels. */
template <class Tiles>
__device__ void load_heads(const Attention &job, const Work &work, KvLoader<Tiles> &kv)
{
    using T = typename Tiles::Element;
    using H = Head<Tiles::WIDTH, Tiles::ALIGNED>;
    struct Found : NormRope::Source {
        unsigned row, stage; /* in shared memory */
        T *cached;
    };
    /* Aligned heads are cheap in code, so all queries, and with few of them the new keys, take one
     * batch. */
    constexpr unsigned BATCH = !Tiles::ALIGNED ? 1 : Tiles::WIDTH / (Tiles::NARROW ? 32 : 16);
    auto &shared = Tiles::shared();
    const KvCache &cache = job.cache;
    const unsigned size = cache.head_size, kv_head = work.group.kv_head, queries = work.queries();
#pragma unroll 1
    for (unsigned i = size + threadIdx.x / Tiles::QUERIES; i < Tiles::WIDTH;
         i += Tiles::THREADS / Tiles::QUERIES)
        *shared.queries.at(threadIdx.x % Tiles::QUERIES, i) = 0;

    const bool writes_kv = Tiles::NARROW && job.writes_kv;
    if (writes_kv) /* the cache holds only earlier runs, and is safe to read before the wait */
        kv.start();
    const NewKeys keys(job, work, writes_kv);
    if (keys.any_prefetched(kv)) { /* the copies must end before they are overwritten */
        cp_async_wait<0>();
        __syncthreads();
    }
    job.norm_rope.apply<H, Tiles::THREADS, BATCH>(
        0, queries + 2 * keys.count(), size,
        [&](unsigned h) -> Found {
            if (keys.count()) {
                const unsigned index = max(h, queries) - queries, value = index % 2;
                const NewKeys::Key key = keys[index / 2];
                if (h >= queries)
                    return {{value ? NormRope::VALUE : NormRope::KEY,
                             job.head(key.input, job.query_heads + value * cache.heads + kv_head),
                             key.position},
                            key.position % TILE,
                            kv.stage_of(key.position, value),
                            cache.vector<T>(value, kv_head, key.slot)};
            }
            const unsigned input = work.input(h);
            return {{NormRope::QUERY, job.head(input, work.head(h)), cache.cursor(input).position},
                    h};
        },
        [&](const Found &found, H head) {
            if (found.kind == NormRope::QUERY) {
                head.multiply([&](unsigned) { return job.scale * LOG2_E; });
                head.each(size, [&](unsigned i, const float *x) {
                    put<H::UNIT>(shared.queries.at(found.row, i), x);
                });
                return;
            }
            head.write(found.cached, size);
            head.each(size, [&](unsigned i, const float *x) {
                const unsigned stage = found.stage + (Tiles::SLABS > 1 ? i / Tiles::COLUMNS : 0);
                if (kv.is_prefetched(stage))
                    put<H::UNIT>(shared.stages[stage].at(found.row, i % Tiles::COLUMNS), x);
            });
        },
        [&] {
            if (!writes_kv)
                kv.start();
        });
}

/* The blocks of a run's inputs share out its splits, or those of its first input take them all. So
 * a row's drafts, or a prompt's tokens, read their keys together. The last chunks come first, as in
 * a prompt they see the most keys. */
template <class Tiles, template <class> class Merge>
__global__ void __launch_bounds__(Tiles::THREADS, Tiles::RESIDENT)
    attend(const __grid_constant__ Attention job, Division division, char *scratch)
{
    launch_dependents();
    const unsigned index = (gridDim.x - 1 - blockIdx.x) / division.blocks,
                   start = index / division.groups * division.chunk_inputs;
    const Chunk<Tiles::QUERIES> chunk(job.cache, start,
                                      min(start + division.chunk_inputs, job.inputs));
    const HeadGroup group = HeadGroup::at(job, index % division.groups, Tiles::QUERIES);
    for (unsigned input = start + blockIdx.y; input < chunk.end;) {
        const Run run = chunk.run_around(job, input);
        const Work work =
            Merge<Tiles>::SHARES_SPLITS
                ? Work{group, run,
                       (input - run.first) * division.blocks + blockIdx.x % division.blocks,
                       run.inputs * division.blocks}
                : Work{group, run, input == run.first ? 0 : SPLITS, 1};
        if (work.first_split < splits_of(run.length)) {
            KvLoader<Tiles> kv(job.cache, work);
            const Mainloop<Tiles> mainloop(job, work);
            Merge<Tiles> merge(job, work, scratch);
            load_heads(job, work, kv);
            for (unsigned split = work.first_split; split < splits_of(run.length);
                 split += work.split_step) {
                Partial<Tiles> partial = mainloop.run(kv, split);
                merge.add(split, partial);
            }
            merge.finish();
        }
        if constexpr (Merge<Tiles>::SHARES_SPLITS) {
            /* Each input has its own blocks. An idle one holds its place, so that the blocks of the
             * next matmul spread evenly. */
            return wait_for_dependencies();
        } else {
            while (input < run.first + run.inputs)
                input += gridDim.y;
            __syncthreads(); /* the next run takes over the shared memory */
        }
    }
}

} // namespace
} // namespace lk::attention

#endif
