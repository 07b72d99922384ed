/* Launches LK_OP_ATTEND: split-KV attention for few inputs, and tiled attention for many. */
#include "backend/cuda/attention/split_kv.cuh"
#include "backend/cuda/attention/tiled.cuh"

namespace lk
{
namespace attention
{
namespace
{

/* The kernels for one type of cache and head sizes up to `width`, and their shared memory. */
struct Kernels {
    lk_type type;
    unsigned width;
    void (*tiled)(Attention, unsigned, unsigned);
    void (*narrow)(Attention, unsigned, unsigned); /* the same for SPLIT_QUERIES queries a block */
    unsigned tiled_queries;
    size_t tiled_bytes;
    void (*clustered)(Attention, SplitArgs), (*unclustered)(Attention, SplitArgs);
    size_t split_bytes, stage_bytes;
    unsigned stages, parts;
};

template <class T, unsigned COLUMNS, unsigned SLABS, unsigned QUERIES>
constexpr Kernels kernels_of()
{
    using Tiled = Tiling<T, COLUMNS, SLABS, QUERIES>;
    using Split = Tiling<T, COLUMNS, SLABS, SPLIT_QUERIES>;
    static_assert(sizeof(typename Tiled::Shared) <= MIN_SHARED_BYTES &&
                  sizeof(typename Split::Shared) <= MIN_SHARED_BYTES);
    return {sizeof(T) == sizeof(float) ? LK_TYPE_F32 : LK_TYPE_F16,
            Tiled::WIDTH,
            attend_tiled<Tiled>,
            attend_tiled<Split>,
            QUERIES,
            sizeof(typename Tiled::Shared),
            attend_split<Split, ClusterExchange>,
            attend_split<Split, ScratchExchange>,
            sizeof(typename Split::Shared),
            sizeof(typename Split::Stage),
            Split::STAGES,
            2 * SLABS};
}

constexpr Kernels KERNELS[] = {kernels_of<uint16_t, 64, 1, 32>(),
                               kernels_of<uint16_t, 128, 1, 64>(),
                               kernels_of<uint16_t, 128, LK_MAX_HEAD_SIZE / 128, 16>(),
                               kernels_of<float, 64, 1, 32>(),
                               kernels_of<float, 64, 2, 32>(),
                               kernels_of<float, 64, LK_MAX_HEAD_SIZE / 64, 16>()};

const Kernels &kernels_for(const lk_cache &cache)
{
    const Kernels *k = KERNELS;
    while (k->type != cache.type || k->width < cache.head_size)
        k++;
    return *k;
}

unsigned groups_of(const lk_attend_op &op, unsigned most)
{
    return (unsigned)op.cache.heads *
           HeadGroup::per_head((unsigned)(op.query_heads / op.cache.heads), most);
}

/* The most inputs for split-KV attention: each of their head groups must have an SM to itself, and
 * one warp holds all their cursors. Past FEW inputs a group must have two, as with one it splits
 * nothing, and unlike tiled attention it reads the keys anew for each draft of a sequence. */
size_t split_limit(const lk_attend_op &op, const Gpu &gpu)
{
    constexpr size_t FEW = 8;
    const size_t fit = gpu.multiprocessors / groups_of(op, SPLIT_QUERIES);
    return lk_min(fit <= FEW ? fit : lk_max(fit / 2, FEW), WARP);
}

void launch_tiled(const lk_attend_op &op, const Attention &job, const Launch &l)
{
    const Kernels &k = kernels_for(op.cache);
    /* Blocks of fewer queries end sooner, as long as each has an SM. */
    const bool narrow = (size_t)l.inputs * job.query_heads <= SPLIT_QUERIES * l.gpu.multiprocessors;
    const unsigned queries = narrow ? SPLIT_QUERIES : k.tiled_queries;
    const unsigned groups = groups_of(op, queries),
                   per_block = (unsigned)lk_min(lk_max(queries / job.gqa_ratio, 1), WARP),
                   blocks = (unsigned)lk_div_up(l.inputs, per_block) * groups;
    /* Up to 8 blocks an SM in case all rows differ, but no more: in a prompt, y > 0 idles. */
    const unsigned runs = (unsigned)lk_min(per_block, lk_div_up(8 * l.gpu.multiprocessors, blocks));
    enqueue(narrow ? k.narrow : k.tiled,
            {{blocks, runs}, THREADS, narrow ? k.split_bytes : k.tiled_bytes}, l, job, groups,
            per_block);
}

bool fits_cluster(const Kernels &k, const Shape &shape, const Gpu &gpu)
{
    const cudaLaunchConfig_t config = {shape.grid, shape.block, shape.shared_bytes};
    int most = 0;
    return gpu.hopper && shape.shared_bytes <= gpu.shared_bytes &&
           cudaOccupancyMaxPotentialClusterSize(&most, k.clustered, &config) == cudaSuccess &&
           shape.cluster <= (unsigned)most;
}

/* `rope_kv` is the op that is fused into the kernel, or NULL. */
void launch_split(const lk_attend_op &op, const lk_rope_kv_op *rope_kv, const Attention &job,
                  const Launch &l)
{
    const Kernels &k = kernels_for(op.cache);
    const unsigned tiles = tiles_of((unsigned)op.table.stride),
                   splits = (unsigned)lk_min(tiles, SPLITS);
    const unsigned groups = groups_of(op, SPLIT_QUERIES),
                   blocks = (unsigned)lk_min(splits, l.gpu.multiprocessors / (groups * l.inputs));
    /* Short contexts need fewer stages. A block holds the partial results of the queries that it
     * merges: at most queries + blocks of them if a sequence has fewer splits than blocks. */
    const size_t stages = tiles > blocks ? k.stages : lk_min(k.parts, k.stages),
                 bytes = k.split_bytes - (k.stages - stages) * k.stage_bytes,
                 queries = lk_min(job.gqa_ratio, SPLIT_QUERIES),
                 partials = lk_max(lk_div_up(queries, blocks) * splits, queries + blocks);
    const dim3 grid = {blocks, groups, l.inputs};
    const Shape cluster = {grid, THREADS,
                           bytes + sizeof(Mbarrier) +
                               partials * partial_floats(job.cache.width) * sizeof(float),
                           blocks};

    SplitArgs args = rope_kv ? SplitArgs{true, NormRope::of(*rope_kv)} : SplitArgs{};
    if (fits_cluster(k, cluster, l.gpu)) {
        args.partials_offset = (unsigned)bytes;
        enqueue(k.clustered, cluster, l, job, args);
        return;
    }
    args.scratch = (float *)l.scratch;
    enqueue(k.unclustered, {grid, THREADS, bytes}, l, job, args);
    enqueue(merge_splits, {{job.query_heads, l.inputs}, THREADS}, l, job, args.scratch);
}

bool same(lk_memory a, lk_memory b)
{
    return address<char>(a) == address<char>(b);
}

} // namespace
} // namespace attention

using namespace attention;

bool fuses_rope_kv(const lk_op *rope_kv, const lk_op *attend, const Launch &l)
{
    if (!rope_kv || !attend || rope_kv->kind != LK_OP_ROPE_KV || attend->kind != LK_OP_ATTEND)
        return false;
    const lk_rope_kv_op &s = rope_kv->rope_kv;
    const lk_attend_op &a = attend->attend;
    return l.inputs <= split_limit(a, l.gpu) && !a.lengths.buffer && same(s.heads, a.queries) &&
           same(s.cache.keys, a.cache.keys) && same(s.table.slots, a.table.slots) &&
           same(s.cursors, a.cursors) && s.query_heads == a.query_heads &&
           a.stride == (s.query_heads + 2 * s.cache.heads) * s.cache.head_size;
}

cudaError_t prepare_attention(const Gpu &gpu)
{
    cudaError_t error = cudaSuccess;
    const auto set = [&](auto kernel, cudaFuncAttribute attribute, size_t value) {
        if (error == cudaSuccess)
            error = cudaFuncSetAttribute(kernel, attribute, (int)value);
    };
    for (const Kernels &k : KERNELS) {
        set(k.tiled, cudaFuncAttributeMaxDynamicSharedMemorySize, k.tiled_bytes);
        set(k.narrow, cudaFuncAttributeMaxDynamicSharedMemorySize, k.split_bytes);
        set(k.clustered, cudaFuncAttributeMaxDynamicSharedMemorySize, gpu.shared_bytes);
        set(k.unclustered, cudaFuncAttributeMaxDynamicSharedMemorySize, k.split_bytes);
        for (const void *kernel :
             {(const void *)k.tiled, (const void *)k.narrow, (const void *)k.clustered,
              (const void *)k.unclustered, (const void *)merge_splits})
            set(kernel, cudaFuncAttributePreferredSharedMemoryCarveout,
                cudaSharedmemCarveoutMaxShared);
        if (gpu.hopper)
            set(k.clustered, cudaFuncAttributeNonPortableClusterSizeAllowed, 1);
    }
    return error;
}

size_t attention_scratch(const lk_op &general, size_t inputs, const Gpu &gpu)
{
    if (general.kind != LK_OP_ATTEND)
        return 0;
    const lk_attend_op &op = general.attend;
    return lk_min(inputs, split_limit(op, gpu)) * op.query_heads * SPLITS *
           partial_floats((unsigned)lk_head_stride(&op.cache)) * sizeof(float);
}

void launch_attend(const lk_op &general, const Launch &l)
{
    const lk_attend_op &op = general.attend;
    const Attention job = {KvCache::of(op.cache, op.table, op.cursors),
                           address<float>(op.queries),
                           address<float>(op.bias),
                           address<uint32_t>(op.lengths),
                           address<float>(op.out),
                           op.stride,
                           (int)op.reach,
                           op.scale,
                           l.inputs,
                           (unsigned)op.query_heads,
                           (unsigned)(op.query_heads / op.cache.heads)};
    if (l.inputs > split_limit(op, l.gpu))
        launch_tiled(op, job, l);
    else
        launch_split(op, fuses_rope_kv(l.previous, &general, l) ? &l.previous->rope_kv : nullptr,
                     job, l);
}

} // namespace lk
