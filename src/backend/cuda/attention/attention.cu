/* Launches LK_OP_ATTEND: chooses the kernel's tiling, how it merges, and its grid. */
#include "backend/cuda/attention/attend.cuh"

namespace lk
{
namespace attention
{
namespace
{

struct Kernel {
    void (*function)(Attention, Division, char *);
    unsigned queries, threads;
    size_t shared_bytes;
};

template <class Tiles, template <class> class Merge = LocalMerge> constexpr Kernel kernel_of()
{
    static_assert(sizeof(typename Tiles::Shared) <= MIN_SHARED_BYTES);
    return {attend<Tiles, Merge>, Tiles::QUERIES, Tiles::THREADS, sizeof(typename Tiles::Shared)};
}

/* The kernels for one type of cache and head sizes up to `width`, multiples of `multiple`. */
struct Kernels {
    lk_type type;
    unsigned width, multiple;
    Kernel sharing, narrow, wide, wide_wgmma;
    void (*merge)(Attention, char *);
    size_t partials_bytes;
};

template <class Narrow, class Sharing = Narrow, class Wide = Narrow, class WideWgmma = Wide>
constexpr Kernels kernels_of()
{
    return {sizeof(typename Narrow::Element) == sizeof(float) ? LK_TYPE_F32 : LK_TYPE_F16,
            Narrow::WIDTH,
            Narrow::ALIGNED ? 8 : 1,
            kernel_of<Sharing, ScratchMerge>(),
            kernel_of<Narrow>(),
            kernel_of<Wide>(),
            kernel_of<WideWgmma>(),
            merge_splits<Narrow::WIDTH>,
            sizeof(Partials<Narrow::WIDTH>)};
}

/* Wide blocks need tensor cores, and heads whose sums fit a warp's registers twice. The stages
 * also set how many narrow blocks fit an SM: two of width 128 read a batch sooner than three. */
template <unsigned WIDTH, unsigned STAGES, unsigned SHARING_STAGES>
constexpr Kernels with_wide_blocks()
{
    return kernels_of<Tiling<uint16_t, WIDTH, 1, true, BAND, STAGES>,
                      Tiling<uint16_t, WIDTH, 1, true, BAND, SHARING_STAGES>,
                      Tiling<uint16_t, WIDTH, 1, true, 64, 4>,
                      Tiling<uint16_t, WIDTH, 1, true, 64, 4, true>>();
}

constexpr Kernels KERNELS[] = {
    with_wide_blocks<64, 4, 6>(),
    with_wide_blocks<128, 5, 4>(),
    kernels_of<Tiling<uint16_t, 128, 1, false, BAND, 4>>(),
    kernels_of<Tiling<uint16_t, 128, LK_MAX_HEAD_SIZE / 128, false, BAND, 4>>(),
    kernels_of<Tiling<float, 64, 1, false, BAND, 3>>(),
    kernels_of<Tiling<float, 64, 2, false, BAND, 3>>(),
    kernels_of<Tiling<float, 64, LK_MAX_HEAD_SIZE / 64, false, BAND, 3>>()};

const Kernels &kernels_for(const lk_cache &cache)
{
    const Kernels *k = KERNELS;
    while (k->type != cache.type || k->width < cache.head_size || cache.head_size % k->multiple)
        k++;
    return *k;
}

size_t groups_of(const lk_attend_op &op, size_t most)
{
    return op.cache.heads * lk_div_up(op.query_heads / op.cache.heads, most);
}

/* Blocks share out the splits for up to so many inputs, which would otherwise leave SMs idle. */
size_t sharing_inputs(const lk_attend_op &op, const Gpu &gpu)
{
    return op.table.stride > TILE ? gpu.multiprocessors / groups_of(op, BAND) : 0;
}

void launch(const lk_attend_op &op, const Attention &job, const Launch &l)
{
    const Kernels &k = kernels_for(op.cache);
    const size_t sms = l.gpu.multiprocessors;
    const bool shares = l.inputs <= sharing_inputs(op, l.gpu);
    /* Narrow blocks end sooner, as long as all run at once. Only they can write the cache. */
    const bool narrow = job.writes_kv || (size_t)l.inputs * job.query_heads <= 2 * BAND * sms;
    const Kernel &kernel = shares        ? k.sharing
                           : narrow      ? k.narrow
                           : l.gpu.wgmma ? k.wide_wgmma
                                         : k.wide;
    Division division = {(unsigned)lk_min(lk_max(kernel.queries / job.gqa_ratio, 1), l.inputs),
                         (unsigned)groups_of(op, kernel.queries), 1};
    if (shares) /* two blocks an SM */
        division.blocks = (unsigned)lk_min(2 * sms / ((size_t)division.groups * l.inputs),
                                           splits_of((unsigned)op.table.stride));
    dim3 grid = {(unsigned)lk_div_up(l.inputs, division.chunk_inputs) * division.groups *
                     division.blocks,
                 division.chunk_inputs};
    /* Up to 8 blocks an SM in case all rows differ, but no more: in a prompt, y > 0 idles. */
    if (!shares)
        grid.y = (unsigned)lk_min(grid.y, lk_div_up(8 * sms, grid.x));
    enqueue(kernel.function, {grid, kernel.threads, kernel.shared_bytes}, l, job, division,
            l.scratch);
    if (shares)
        enqueue(k.merge, {{job.query_heads, l.inputs}, k.width}, l, job, l.scratch);
}

bool same(lk_memory a, lk_memory b)
{
    return address<char>(a) == address<char>(b);
}

} // namespace
} // namespace attention

using namespace attention;

Fused fused_rope_kv(const lk_op *rope_kv, const lk_op *attend, const Launch &l)
{
    if (!rope_kv || !attend || rope_kv->kind != LK_OP_ROPE_KV || attend->kind != LK_OP_ATTEND)
        return Fused::NOTHING;
    const lk_rope_kv_op &s = rope_kv->rope_kv;
    const lk_attend_op &a = attend->attend;
    const bool belong = !a.lengths.buffer && same(s.heads, a.queries) &&
                        same(s.cache.keys, a.cache.keys) && same(s.table.slots, a.table.slots) &&
                        same(s.cursors, a.cursors) && s.query_heads == a.query_heads &&
                        a.stride == (s.query_heads + 2 * s.cache.heads) * s.cache.head_size;
    return !belong ? Fused::NOTHING : l.inputs <= WARP ? Fused::ALL : Fused::QUERIES;
}

cudaError_t prepare_attention(const Gpu &)
{
    cudaError_t error = cudaSuccess;
    for (const Kernels &k : KERNELS) {
        error = error ? error : allow_shared_memory(k.merge, 0);
        for (const Kernel &kernel : {k.sharing, k.narrow, k.wide, k.wide_wgmma})
            error = error ? error : allow_shared_memory(kernel.function, kernel.shared_bytes);
    }
    return error;
}

size_t attention_scratch(const lk_op &general, size_t inputs, const Gpu &gpu)
{
    if (general.kind != LK_OP_ATTEND)
        return 0;
    const lk_attend_op &op = general.attend;
    return lk_min(inputs, sharing_inputs(op, gpu)) * op.query_heads *
           kernels_for(op.cache).partials_bytes;
}

void launch_attend(const lk_op &general, const Launch &l)
{
    const lk_attend_op &op = general.attend;
    const Fused fused = fused_rope_kv(l.previous, &general, l);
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
                           (unsigned)(op.query_heads / op.cache.heads),
                           fused == Fused::NOTHING ? NormRope{} : NormRope::of(l.previous->rope_kv),
                           fused == Fused::ALL};
    launch(op, job, l);
}

} // namespace lk
