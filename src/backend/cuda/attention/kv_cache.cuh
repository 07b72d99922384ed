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

/* Copies 1 or 4 aligned elements, rounding them to the type of the destination. */
template <unsigned COUNT> __device__ void put(float *to, const float *from)
{
    using Unit = std::conditional_t<COUNT == 1, float, float4>;
    *(Unit *)to = *(const Unit *)from;
}

template <unsigned COUNT> __device__ void put(uint16_t *to, const float *from)
{
    if constexpr (COUNT == 1)
        *to = saturate_half(*from);
    else
        *(uint2 *)to = {saturate_halves(from[0], from[1]), saturate_halves(from[2], from[3])};
}

/* One head's vector in the registers of LANES neighbouring lanes. Each has runs of four components
 * in either half, as RoPE rotates the pairs (i, i + size / 2). If ALIGNED, the size is a multiple
 * of 8, and a run is one load or store. */
template <unsigned MAX_SIZE, bool ALIGNED> struct Head {
    static constexpr unsigned LANES = std::min(MAX_SIZE / 8, WARP), RUNS = MAX_SIZE / 8 / LANES;
    static constexpr unsigned UNIT = ALIGNED ? 4 : 1;
    alignas(16) float x[RUNS][2][4];

    /* Calls visit(component, the UNIT elements from there on) for this lane's share. */
    template <class Visit> __device__ void each(unsigned size, Visit visit)
    {
        const unsigned half = (size + 1) / 2;
#pragma unroll
        for (unsigned k = 0; k < 4 * RUNS; k += UNIT) {
            const unsigned i = (k / 4 * LANES + threadIdx.x % LANES) * 4 + k % 4;
            if (i < half)
                visit(i, x[k / 4][0] + k % 4);
            if (ALIGNED ? i < half : half + i < size)
                visit(half + i, x[k / 4][1] + k % 4);
        }
    }

    static __device__ Head load(const float *from, unsigned size)
    {
        Head head = {};
        head.each(size, [&](unsigned i, float *to) { put<UNIT>(to, from + i); });
        return head;
    }

    template <class T> __device__ void write(T *to, unsigned size)
    {
        each(size, [&](unsigned i, const float *from) { put<UNIT>(to + i, from); });
    }

    __device__ float &operator[](unsigned i)
    {
        return x[i / 8][i / 4 % 2][i % 4];
    }

    template <class Factor> __device__ void multiply(Factor factor)
    {
#pragma unroll
        for (unsigned i = 0; i < 8 * RUNS; i++)
            (*this)[i] *= factor(i);
    }

    /* Whole warps call this. */
    __device__ float inverse_rms(unsigned size, float epsilon)
    {
        float sum = 0;
        for (unsigned i = 0; i < 8 * RUNS; i++)
            sum = fmaf((*this)[i], (*this)[i], sum);
        for (int step = LANES / 2; step; step /= 2)
            sum += __shfl_xor_sync(ALL_LANES, sum, step);
        return rsqrtf(fmaf(sum, fast_reciprocal((float)size), epsilon));
    }

    __device__ void rotate(const Head &angles)
    {
        for (unsigned run = 0; run < RUNS; run++) {
            for (unsigned i = 0; i < 4; i++) {
                const float a = x[run][0][i], b = x[run][1][i], cosine = angles.x[run][0][i],
                            sine = angles.x[run][1][i];
                x[run][0][i] = fmaf(a, cosine, -b * sine);
                x[run][1][i] = fmaf(b, cosine, a * sine);
            }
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

    struct Source {
        Kind kind;
        const float *from;
        unsigned position;
    };

    /* A block of THREADS transforms the heads from `first` to `end`. Each thread has the loads of
     * BATCH heads in flight at once. find(index), which whole warps call, gives a Source or what is
     * derived from one, and store(source, head) takes the result. Only the heads' own loads wait
     * for earlier kernels, and waited() is called once the first of them are on their way. */
    template <class H, unsigned THREADS, unsigned BATCH, class Find, class Store, class Waited>
    __device__ void apply(unsigned first, unsigned end, unsigned size, Find find, Store store,
                          Waited waited) const
    {
        constexpr unsigned AT_ONCE = THREADS / H::LANES;
        H query_weight = query_norm ? H::load(query_norm, size) : H{};
        H key_weight = key_norm ? H::load(key_norm, size) : H{};
        for (const unsigned start = first; first < end; first += BATCH * AT_ONCE) {
            const auto each = [&](auto visit) {
#pragma unroll
                for (unsigned i = 0; i < BATCH; i++)
                    if (i == 0 || first + i * AT_ONCE < end)
                        visit(i, first + i * AT_ONCE + threadIdx.x / H::LANES);
            };
            decltype(find(0)) sources[BATCH] = {};
            H angles[BATCH] = {}, heads[BATCH] = {};
            each([&](unsigned i, unsigned index) { sources[i] = find(min(index, end - 1)); });
            if (rope_table)
                each([&](unsigned i, unsigned) {
                    angles[i] = H::load(rope_table + (size_t)sources[i].position * size, size);
                });
            wait_for_dependencies();
            each([&](unsigned i, unsigned index) {
                if (index < end)
                    heads[i] = H::load(sources[i].from, size);
            });
            if (first == start)
                waited();
            each([&](unsigned i, unsigned index) {
                const Kind kind = sources[i].kind;
                if (query_norm || key_norm) {
                    const float factor = heads[i].inverse_rms(size, epsilon);
                    if ((kind == QUERY && query_norm) || (kind == KEY && key_norm))
                        heads[i].multiply([&](unsigned k) {
                            return factor * (kind == QUERY ? query_weight[k] : key_weight[k]);
                        });
                }
                if (rope_table && kind != VALUE)
                    heads[i].rotate(angles[i]);
                if (index < end)
                    store(sources[i], heads[i]);
            });
        }
    }
};

/* How much of LK_OP_ROPE_KV the attention kernel after it takes over. */
enum class Fused { NOTHING, QUERIES, ALL };

/* Either op may be NULL. */
Fused fused_rope_kv(const lk_op *rope_kv, const lk_op *attend, const Launch &launch);

} // namespace lk

#endif
