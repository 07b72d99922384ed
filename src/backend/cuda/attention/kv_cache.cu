/* The ops on the KV cache: RoPE and KV write, and reordering slots for beams. */
#include "backend/cuda/attention/kv_cache.cuh"

namespace lk
{
namespace
{

constexpr unsigned THREADS = 128, BLOCK_HEADS = 16;

/* The blocks along y share out the heads of input blockIdx.x from `first` on. Queries stay in
 * place; keys and values are cached. */
template <class T, class H>
__global__ void rope_kv(KvCache cache, NormRope norm_rope, float *heads, unsigned query_heads,
                        unsigned first)
{
    struct Found : NormRope::Source {
        unsigned index;
    };
    launch_dependents();
    const lk_cursor at = cache.cursor(blockIdx.x);
    const uint32_t slot = cache.slot(at);
    const unsigned size = cache.head_size, keys_end = query_heads + cache.heads,
                   total = keys_end + cache.heads,
                   share = (total - first + gridDim.y - 1) / gridDim.y;
    heads += (size_t)blockIdx.x * total * size;
    first += blockIdx.y * share;
    norm_rope.apply<H, THREADS, 2>(
        first, min(first + share, total), size,
        [&](unsigned h) {
            const auto kind = h < query_heads ? NormRope::QUERY
                              : h < keys_end  ? NormRope::KEY
                                              : NormRope::VALUE;
            return Found{{kind, heads + (size_t)h * size, at.position}, h};
        },
        [&](Found found, H head) {
            const bool value = found.kind == NormRope::VALUE;
            if (found.kind == NormRope::QUERY)
                head.write(heads + (size_t)found.index * size, size);
            else
                head.write(
                    cache.vector<T>(value, found.index - (value ? keys_end : query_heads), slot),
                    size);
        },
        [] {});
}

template <class T> auto rope_kv_for(size_t head_size)
{
    return head_size <= 128 && head_size % 8 == 0 ? rope_kv<T, Head<128, true>>
                                                  : rope_kv<T, Head<LK_MAX_HEAD_SIZE, false>>;
}

/* Copies each parent's slots to its row. Slots keep their position, so a block takes 32 positions
 * of all rows, and no other block reads what it writes. */
__global__ void reorder(const lk_cursor *cursors, const uint32_t *parents, size_t count,
                        uint32_t *slots, size_t stride, uint32_t *saved)
{
    wait_for_dependencies();
    const size_t position = (size_t)blockIdx.x * blockDim.x + threadIdx.x;
    const auto moves = [&](size_t i) {
        return (parents[i] != i) & (position < cursors[i].position);
    };
    for (size_t i = threadIdx.y; i < count; i += blockDim.y)
        if (moves(i))
            saved[i * stride + position] = slots[cursors[parents[i]].row * stride + position];
    __syncthreads();
    for (size_t i = threadIdx.y; i < count; i += blockDim.y)
        if (moves(i))
            slots[cursors[i].row * stride + position] = saved[i * stride + position];
    publish();
}

} // namespace

void launch_rope_kv(const lk_op &general, const Launch &l)
{
    const Fused fused = fused_rope_kv(&general, l.next, l);
    if (fused == Fused::ALL)
        return;
    const lk_rope_kv_op &op = general.rope_kv;
    const size_t size = op.cache.head_size, first = fused == Fused::QUERIES ? op.query_heads : 0,
                 heads = op.query_heads + 2 * op.cache.heads - first;
    enqueue(op.cache.type == LK_TYPE_F32 ? rope_kv_for<float>(size) : rope_kv_for<uint16_t>(size),
            {{l.inputs, (unsigned)lk_min(lk_div_up(heads, BLOCK_HEADS), 1024)}, THREADS}, l,
            KvCache::of(op.cache, op.table, op.cursors), NormRope::of(op), address<float>(op.heads),
            (unsigned)op.query_heads, (unsigned)first);
}

cudaError_t prepare_kv_cache(const Gpu &)
{
    cudaError_t error = cudaSuccess;
    for (const size_t size : {128, LK_MAX_HEAD_SIZE})
        for (const auto kernel : {rope_kv_for<float>(size), rope_kv_for<uint16_t>(size)})
            error = error ? error : allow_shared_memory(kernel, 0);
    return error;
}

void launch_reorder(const lk_op &general, const Launch &l)
{
    const lk_reorder_op &op = general.reorder;
    const Shape shape = {(unsigned)lk_div_up(op.table.stride, WARP),
                         {WARP, (unsigned)lk_min(l.inputs, WARP)}};
    enqueue(reorder, shape, l, address<lk_cursor>(op.cursors), address<uint32_t>(op.parents),
            l.inputs, address<uint32_t>(op.table.slots), op.table.stride, (uint32_t *)l.scratch);
}

} // namespace lk
