/* The ops on the KV cache: RoPE and KV write, and reordering slots for beams. */
#include "backend/cuda/attention/kv_cache.cuh"

namespace lk
{
namespace
{

constexpr unsigned THREADS = 256, WARPS = THREADS / WARP;

/* A warp takes a head of input blockIdx.x. Queries stay in place; keys and values are cached. */
template <class T, unsigned MAX_SIZE>
__global__ void rope_kv(KvCache cache, NormRope norm_rope, float *heads, unsigned query_heads)
{
    launch_dependents();
    const lk_cursor at = cache.cursor(blockIdx.x);
    const uint32_t slot = cache.slot(at);
    const unsigned size = cache.head_size, keys_end = query_heads + cache.heads,
                   total = keys_end + cache.heads;
    for (unsigned h = blockIdx.y * WARPS + threadIdx.x / WARP; h < total; h += gridDim.y * WARPS) {
        const auto kind = h < query_heads ? NormRope::QUERY
                          : h < keys_end  ? NormRope::KEY
                                          : NormRope::VALUE;
        float *from = heads + ((size_t)blockIdx.x * total + h) * size;
        auto head = norm_rope.apply<MAX_SIZE>(kind, from, size, at.position);
        if (kind == NormRope::QUERY)
            head.write(from, size);
        else
            head.write(
                cache.vector<T>(kind == NormRope::VALUE, (h - query_heads) % cache.heads, slot),
                size);
    }
}

template <class T> auto rope_kv_for(size_t head_size)
{
    return head_size <= 128 ? rope_kv<T, 128> : rope_kv<T, LK_MAX_HEAD_SIZE>;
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
    if (fuses_rope_kv(&general, l.next, l))
        return;
    const lk_rope_kv_op &op = general.rope_kv;
    const size_t size = op.cache.head_size, heads = op.query_heads + 2 * op.cache.heads;
    enqueue(op.cache.type == LK_TYPE_F32 ? rope_kv_for<float>(size) : rope_kv_for<uint16_t>(size),
            {{l.inputs, (unsigned)lk_min(lk_div_up(heads, WARPS), 1024)}, THREADS}, l,
            KvCache::of(op.cache, op.table, op.cursors), NormRope::of(op), address<float>(op.heads),
            (unsigned)op.query_heads);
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
