/* A layer's paged KV cache, and the RMSNorm and RoPE of query and key heads. */
#ifndef LK_CUDA_ATTENTION_KV_CACHE_CUH
#define LK_CUDA_ATTENTION_KV_CACHE_CUH

#include "backend/cuda/runtime/backend.cuh"

namespace lk
{

/* Keys and values are each [heads][capacity][width] of float, or of uint16_t for f16. */
struct KvCache {
    void *keys, *values;
    const uint32_t *slots;    /* [rows][stride]: the slot of each position; a row is a sequence */
    const lk_cursor *cursors; /* the row and position of each input */
    size_t capacity, stride;
    unsigned heads, head_size, width; /* KV heads; `width` is head_size padded to 16 */

    static KvCache of(const lk_cache &c, const lk_slot_table &table, lk_memory cursors)
    {
        return {address<void>(c.keys),
                address<void>(c.values),
                address<uint32_t>(table.slots),
                address<lk_cursor>(cursors),
                c.capacity,
                table.stride,
                (unsigned)c.heads,
                (unsigned)c.head_size,
                (unsigned)lk_head_stride(&c)};
    }

    /* Cursors and slots may be read before wait_for_dependencies(), as their writers end with
     * publish(). __ldcg() bypasses L1, which may hold stale ones. */
    __device__ lk_cursor cursor(unsigned input) const
    {
        return {__ldcg(&cursors[input].row), __ldcg(&cursors[input].position)};
    }

    __device__ const uint32_t *slots_of(uint32_t row) const
    {
        return slots + row * stride;
    }

    __device__ uint32_t slot(lk_cursor at) const
    {
        return __ldcg(slots_of(at.row) + at.position);
    }

    template <class T> __device__ T *vector(bool value, unsigned head, uint32_t slot) const
    {
        return (T *)(value ? values : keys) + (head * capacity + slot) * width;
    }
};

__device__ inline void put(float *to, float x)
{
    *to = x;
}

__device__ inline void put(uint16_t *to, float x)
{
    *to = saturate_half(x);
}

/* One head's vector in a warp's registers, as the pairs (i, i + size / 2) that RoPE rotates. */
template <unsigned MAX_SIZE> struct Head {
    static constexpr unsigned PAIRS = MAX_SIZE / (2 * WARP);
    float x[PAIRS][2];

    /* Calls visit(component, element) for this lane's share. */
    template <class Visit> __device__ void each(unsigned size, Visit visit)
    {
        const unsigned half = (size + 1) / 2;
#pragma unroll
        for (unsigned p = 0; p < PAIRS; p++) {
            const unsigned i = p * WARP + threadIdx.x % WARP;
            if (i < half)
                visit(i, x[p][0]);
            if (half + i < size)
                visit(half + i, x[p][1]);
        }
    }

    static __device__ Head load(const float *from, unsigned size)
    {
        Head head = {};
        head.each(size, [&](unsigned i, float &element) { element = from[i]; });
        return head;
    }

    template <class T> __device__ void write(T *to, unsigned size)
    {
        each(size, [&](unsigned i, float element) { put(to + i, element); });
    }

    __device__ void rms_norm(const Head &weight, unsigned size, float epsilon)
    {
        float sum = 0;
        for (const auto &pair : x)
            sum = fmaf(pair[1], pair[1], fmaf(pair[0], pair[0], sum));
        sum = warp_reduce(sum, Sum());
        const float factor = rsqrtf(__fdividef(sum, (float)size) + epsilon);
        for (unsigned p = 0; p < PAIRS; p++)
            for (unsigned side = 0; side < 2; side++)
                x[p][side] = x[p][side] * factor * weight.x[p][side];
    }

    __device__ void rotate(const Head &angles)
    {
        for (unsigned p = 0; p < PAIRS; p++) {
            const float a = x[p][0], b = x[p][1], cosine = angles.x[p][0], sine = angles.x[p][1];
            x[p][0] = a * cosine - b * sine;
            x[p][1] = b * cosine + a * sine;
        }
    }
};

/* The optional RMSNorm and RoPE of LK_OP_ROPE_KV. When all is zero, heads pass unchanged. */
struct NormRope {
    enum Kind { QUERY, KEY, VALUE };

    const float *query_norm, *key_norm, *rope_table;
    float epsilon;

    static NormRope of(const lk_rope_kv_op &op)
    {
        return {address<float>(op.query_norm), address<float>(op.key_norm),
                address<float>(op.rope_table), op.epsilon};
    }

    /* A warp loads a head and transforms it. Only the head's load waits for earlier kernels. */
    template <unsigned MAX_SIZE>
    __device__ Head<MAX_SIZE> apply(Kind kind, const float *from, unsigned size,
                                    size_t position) const
    {
        using H = Head<MAX_SIZE>;
        const float *norm = kind == QUERY ? query_norm : kind == KEY ? key_norm : nullptr;
        const bool rotates = rope_table && kind != VALUE;
        const H weight = norm ? H::load(norm, size) : H{};
        const H angles = rotates ? H::load(rope_table + position * size, size) : H{};
        wait_for_dependencies();
        H head = H::load(from, size);
        if (norm)
            head.rms_norm(weight, size, epsilon);
        if (rotates)
            head.rotate(angles);
        return head;
    }
};

/* Whether the kernel of `attend` also does `rope_kv`, the op before it. Either may be NULL. */
bool fuses_rope_kv(const lk_op *rope_kv, const lk_op *attend, const Launch &launch);

} // namespace lk

#endif
