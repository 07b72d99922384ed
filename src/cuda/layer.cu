/* The rest of a layer: norms, the cache and its slots, and attention. */
#include "cuda/backend.cuh"

#include <cuda_fp16.h>

namespace lk
{
namespace
{

constexpr unsigned THREADS = 256, WARPS = THREADS / WARP;

/* `out` may be `in`. */
__device__ void normalize(const float *in, const float *weight, size_t width, float epsilon,
                          float scale, float *out)
{
    float sum = 0;
    EACH_OF_BLOCK (i, width)
        sum = fmaf(in[i], in[i], sum);
    const float factor = scale / sqrtf(block_sum(sum) / (float)width + epsilon);
    EACH_OF_BLOCK (i, width)
        out[i] = in[i] * factor * weight[i];
}

__global__ void norm(lk_norm_op op, const float *in, const float *weight, float *out)
{
    const size_t start = blockIdx.x * op.width;
    normalize(in + start, weight, op.width, op.epsilon, op.scale, out + start);
}

/* A layer's cache, with the way to each position's line. */
struct Cache {
    void *keys, *values;
    lk_type type;
    size_t heads, head_size, capacity, width, stride;
    const uint32_t *slots;
    const lk_cursor *cursors;

    static Cache of(const lk_cache &c, const lk_slot_table &table, lk_memory cursors)
    {
        return {address<void>(c.keys),
                address<void>(c.values),
                c.type,
                c.heads,
                c.head_size,
                c.capacity,
                lk_cache_width(&c),
                table.stride,
                address<uint32_t>(table.slots),
                address<lk_cursor>(cursors)};
    }

    __device__ size_t line(size_t head, size_t row, size_t position) const
    {
        return (head * capacity + slots[row * stride + position]) * width;
    }

    __device__ float get(const void *data, size_t i) const
    {
        return type == LK_TYPE_F32 ? ((const float *)data)[i]
                                   : __half2float(((const __half *)data)[i]);
    }

    __device__ void put(void *data, size_t i, float x) const
    {
        if (type == LK_TYPE_F32)
            ((float *)data)[i] = x;
        else
            ((uint16_t *)data)[i] = lk_float_half(x);
    }
};

/* A block takes every gridDim.y-th head of one input: its queries, keys and values. */
__global__ void store(Cache cache, float *heads, size_t query_heads, const float *query_norm,
                      const float *key_norm, float epsilon, const float *rotations)
{
    const lk_cursor at = cache.cursors[blockIdx.x];
    const size_t size = cache.head_size, keys_end = query_heads + cache.heads,
                 total = keys_end + cache.heads;
    for (size_t h = blockIdx.y; h < total; h += gridDim.y) {
        float *head = heads + (blockIdx.x * total + h) * size;
        const float *weight = h < query_heads ? query_norm : h < keys_end ? key_norm : nullptr;
        if (weight)
            normalize(head, weight, size, epsilon, 1, head);
        __syncthreads();
        EACH_OF_BLOCK (i, rotations && h < keys_end ? size / 2 : 0) {
            const float *turns = rotations + at.position * size;
            const float a = head[i], b = head[size / 2 + i], cosine = turns[i],
                        sine = turns[size / 2 + i];
            head[i] = a * cosine - b * sine;
            head[size / 2 + i] = b * cosine + a * sine;
        }
        __syncthreads();
        EACH_OF_BLOCK (i, h < query_heads ? 0 : size)
            cache.put(h < keys_end ? cache.keys : cache.values,
                      cache.line((h - query_heads) % cache.heads, at.row, at.position) + i,
                      head[i]);
    }
}

struct Attention {
    const float *queries, *bias;
    const uint32_t *lengths;
    float *out;
    size_t stride, query_heads, reach;
    float scale;
};

/* One query. Each warp keeps a running softmax over every WARPS-th position, a lane having up to
 * PARTS components. */
template <unsigned PARTS>
__device__ void attend_head(const Cache &cache, const Attention &a, size_t head)
{
    __shared__ float tops[WARPS], sums[WARPS], mixes[WARPS][PARTS * WARP];
    const lk_cursor at = cache.cursors[blockIdx.x];
    const size_t size = cache.head_size, length = a.lengths ? a.lengths[at.row] : at.position + 1;
    const unsigned warp = threadIdx.x / WARP, lane = threadIdx.x % WARP;
    float query[PARTS], mix[PARTS] = {}, top = -INFINITY, sum = 0;
    for (unsigned p = 0, i = lane; p < PARTS; p++, i += WARP)
        query[p] = i < size ? a.queries[blockIdx.x * a.stride + head * size + i] * a.scale : 0;

    for (size_t position = warp; position < length; position += WARPS) {
        const size_t line = cache.line(head / (a.query_heads / cache.heads), at.row, position);
        float score = 0, value[PARTS];
        for (unsigned p = 0, i = lane; p < PARTS; p++, i += WARP) {
            score = fmaf(query[p], i < size ? cache.get(cache.keys, line + i) : 0, score);
            value[p] = i < size ? cache.get(cache.values, line + i) : 0;
        }
        for (unsigned step = WARP / 2; step; step /= 2)
            score += __shfl_xor_sync(ALL_LANES, score, step);
        if (a.bias)
            score += a.bias[head * (2 * a.reach + 1) +
                            lk_relative_index(position, at.position, a.reach)];
        const float higher = fmaxf(top, score), kept = expf(top - higher),
                    weight = expf(score - higher);
        top = higher;
        sum = fmaf(sum, kept, weight);
        for (unsigned p = 0; p < PARTS; p++)
            mix[p] = fmaf(mix[p], kept, weight * value[p]);
    }

    __syncthreads();
    if (lane == 0) {
        tops[warp] = top;
        sums[warp] = sum;
    }
    for (unsigned p = 0; p < PARTS; p++)
        mixes[warp][p * WARP + lane] = mix[p];
    __syncthreads();
    for (unsigned w = 0; w < WARPS; w++)
        top = fmaxf(top, tops[w]);
    EACH_OF_BLOCK (i, size) {
        float total = 0, mixed = 0;
        for (unsigned w = 0; w < WARPS; w++) {
            const float share = expf(tops[w] - top);
            total = fmaf(sums[w], share, total);
            mixed = fmaf(mixes[w][i], share, mixed);
        }
        a.out[(blockIdx.x * a.query_heads + head) * size + i] = mixed / total;
    }
}

template <unsigned PARTS> __global__ void attend(Cache cache, Attention a)
{
    for (size_t head = blockIdx.y; head < a.query_heads; head += gridDim.y)
        attend_head<PARTS>(cache, a, head);
}

/* The inputs of one row stand together, and the first of them opens all their positions. */
__global__ void extend(const uint32_t *rows, size_t count, lk_row_state *states, uint32_t *slots,
                       size_t stride, lk_cursor *cursors)
{
    EACH_OF_BLOCK (first, count) {
        const uint32_t row = rows[first];
        if (first && rows[first - 1] == row)
            continue;
        lk_row_state &state = states[row];
        for (size_t i = first; i < count && rows[i] == row; i++, state.length++) {
            slots[row * stride + state.length] = state.slot_base + state.length;
            cursors[i] = {row, state.length};
        }
    }
}

/* With `parents`, saves their slots; without, gives each row those that were saved for it. */
__global__ void move_slots(const uint32_t *rows, const uint32_t *parents,
                           const lk_row_state *states, uint32_t *slots, size_t stride,
                           uint32_t *saved)
{
    const uint32_t row = rows[blockIdx.x];
    saved += blockIdx.x * stride;
    EACH_OF_BLOCK (i, states[row].length) {
        if (parents)
            saved[i] = slots[parents[blockIdx.x] * stride + i];
        else
            slots[row * stride + i] = saved[i];
    }
}

dim3 by_heads(const Launch &l, size_t heads)
{
    return {l.inputs, (unsigned)lk_min(heads, 1024)};
}

} // namespace

void launch_norm(const lk_op &general, const Launch &l)
{
    const lk_norm_op &op = general.norm;
    norm<<<l.inputs, 4 * THREADS, 0, l.stream>>>(op, address<float>(op.in),
                                                 address<float>(op.weight), address<float>(op.out));
}

void launch_store(const lk_op &general, const Launch &l)
{
    const lk_store_op &op = general.store;
    store<<<by_heads(l, op.query_heads + 2 * op.cache.heads), THREADS / 2, 0, l.stream>>>(
        Cache::of(op.cache, op.table, op.cursors), address<float>(op.heads), op.query_heads,
        address<float>(op.query_norm), address<float>(op.key_norm), op.epsilon,
        address<float>(op.rotations));
}

void launch_attend(const lk_op &general, const Launch &l)
{
    const lk_attend_op &op = general.attend;
    const Attention a = {address<float>(op.queries),
                         address<float>(op.bias),
                         address<uint32_t>(op.lengths),
                         address<float>(op.out),
                         op.stride,
                         op.query_heads,
                         op.reach,
                         op.scale};
    const auto kernel =
        op.cache.head_size <= 4 * WARP ? attend<4> : attend<LK_MAX_HEAD_SIZE / WARP>;
    kernel<<<by_heads(l, op.query_heads), THREADS, 0, l.stream>>>(
        Cache::of(op.cache, op.table, op.cursors), a);
}

void launch_extend(const lk_op &general, const Launch &l)
{
    const lk_extend_op &op = general.extend;
    extend<<<1, THREADS, 0, l.stream>>>(
        address<uint32_t>(op.rows), l.inputs, address<lk_row_state>(op.states),
        address<uint32_t>(op.table.slots), op.table.stride, address<lk_cursor>(op.cursors));
}

void launch_reorder(const lk_op &general, const Launch &l)
{
    const lk_reorder_op &op = general.reorder;
    for (const uint32_t *parents : {address<uint32_t>(op.parents), (uint32_t *)nullptr})
        move_slots<<<l.inputs, THREADS, 0, l.stream>>>(
            address<uint32_t>(op.rows), parents, address<lk_row_state>(op.states),
            address<uint32_t>(op.table.slots), op.table.stride, (uint32_t *)l.scratch);
}

} // namespace lk
