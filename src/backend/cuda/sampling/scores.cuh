/* Vectorised loads of a row of f32, f16 or bf16 scores and its mask. A thread reads *quads* of four
 * neighbouring tokens. A warp reads *chunks* of 1,024 tokens, in which each lane has every 32nd
 * quad. Chunks go round-robin to the cluster's warps. */
#ifndef LK_CUDA_SAMPLING_SCORES_CUH
#define LK_CUDA_SAMPLING_SCORES_CUH

#include "backend/cuda/sampling/cluster.cuh"

#include <cuda_fp16.h>

namespace lk
{
namespace
{

constexpr int CHUNK_QUADS = 8, QUAD_STRIDE = 4 * WARP, CHUNK = CHUNK_QUADS * QUAD_STRIDE;
constexpr int CHUNK_BITS = 10;
static_assert(CHUNK == 1 << CHUNK_BITS && LK_MAX_VOCAB / CHUNK <= ROW_THREADS);

/* An *entry* packs a score's key above the inverted id: the greater entry is the better token. */
constexpr unsigned ID_BITS = 19;
constexpr u64 ID_MASK = LK_MAX_VOCAB - 1;
static_assert(LK_MAX_VOCAB == 1 << ID_BITS);

__device__ inline u64 entry_of(float score, int id)
{
    return (u64)lk_score_key(score) << ID_BITS | (ID_MASK - (unsigned)id);
}

__device__ inline float score_of(u64 entry)
{
    return lk_key_score((uint32_t)(entry >> ID_BITS));
}

__device__ inline int id_of(u64 entry)
{
    return (int)(~entry & ID_MASK);
}

__device__ inline float sanitized(float score)
{
    return lk_score_normalize(fmaxf(score, -INFINITY));
}

/* The least entry that an unbanned token with that score or more can have. */
__device__ inline u64 least_entry(float score)
{
    return entry_of(fmaxf(score, LK_BANNED), (int)ID_MASK);
}

/* The least score above that one. */
__device__ inline float next_score(float score)
{
    return score == 0 ? FLT_MIN : lk_key_score(lk_score_key(fmaxf(score, LK_BANNED)) + 1);
}

/* The least logit that reaches a score once it is normalised. */
__device__ inline float least_logit(float score)
{
    return fabsf(score) < FLT_MIN ? lk_bits_float(0x807fffff) : score;
}

/* The id at which the warp's first chunk starts, and the distance to its next chunk. */
__device__ inline int first_chunk()
{
    return (int)(cluster_rank() * ROW_WARPS + warp()) * CHUNK;
}

__device__ inline int chunk_stride()
{
    return (int)(cluster_size() * ROW_WARPS) * CHUNK;
}

/* Bit i of `hits` stands for the lane's token i from id `first` on. Returns the lowest one's id. */
__device__ inline int id_of_hit(int first, unsigned hits)
{
    return first + (int)(lowest_bit(hits) / 4 * QUAD_STRIDE + lowest_bit(hits) % 4);
}

/* The rank of the block that reads that chunk. */
__device__ inline unsigned owner_of(unsigned chunk)
{
    return chunk / ROW_WARPS & (cluster_size() - 1);
}

struct Scores {
    const void *data;
    const uint32_t *mask; /* or NULL */
    uint32_t flip;
    int vocab;
    lk_type type;
    const float *edits; /* or NULL. It replaces some quads */

    /* The first row of the logits, which must have neither a bias nor a list of ids. */
    static __device__ Scores of(const lk_logits &l)
    {
        return {l.data, l.mask_mode == LK_MASK_NONE ? nullptr : l.masks,
                l.mask_mode == LK_MASK_BAN ? UINT32_MAX : 0, (int)l.vocab, l.type};
    }

    __device__ float widen(uint32_t bits) const
    {
        return type == LK_TYPE_F16 ? __half2float(__ushort_as_half((uint16_t)bits))
                                   : lk_bf16_float((uint16_t)bits);
    }

    /* A bit for each quad lies behind `edits`. */
    __device__ unsigned is_edited(unsigned id) const
    {
        return __ldca((const uint32_t *)edits + ((unsigned)vocab + 3) / 4 * 4 + id / QUAD_STRIDE) >>
                   id / 4 % WARP &
               1;
    }

    /* Neither masked nor normalised. */
    __device__ float operator[](size_t i) const
    {
        if (edits && is_edited((unsigned)i))
            return edits[i];
        return type == LK_TYPE_F32 ? ((const float *)data)[i] : widen(((const uint16_t *)data)[i]);
    }

    /* The same for the quads that start at those rising ids, with all loads in flight at once.
     * Tokens past the end of the row read as minus infinity. */
    template <int N> __device__ void load(const int (&first)[N], float (&x)[N][4]) const
    {
        if (__builtin_expect(
                type == LK_TYPE_F32 && (uintptr_t)data % 16 == 0 && first[N - 1] + 4 <= vocab, 1))
            for (int j = 0; j < N; j++)
                (float4 &)x[j] = __ldca((const float4 *)((const float *)data + first[j]));
        else
            load_unedited(first, x);
        if (__builtin_expect(!edits, 1))
            return;
        unsigned marks = 0;
        for (int j = 0; j < N; j++)
            marks |= (first[j] < vocab ? is_edited((unsigned)first[j]) : 0u) << j;
        for (int j = 0; j < N; j++)
            if (marks >> j & 1)
                (float4 &)x[j] = __ldca((const float4 *)(edits + first[j]));
    }

    template <int N> __device__ void load_unedited(const int (&first)[N], float (&x)[N][4]) const
    {
        bool whole = (uintptr_t)data % (type == LK_TYPE_F32 ? 16 : 8) == 0;
        if (vocab % 4)
            for (int j = 0; j < N; j++)
                whole &= first[j] + 4 <= vocab;
        if (type == LK_TYPE_F32) {
            const float *floats = (const float *)data;
            if (whole)
                for (int j = 0; j < N; j++)
                    (float4 &)x[j] = first[j] < vocab
                                         ? __ldca((const float4 *)(floats + first[j]))
                                         : float4{-INFINITY, -INFINITY, -INFINITY, -INFINITY};
            else
                for (int j = 0; j < N; j++)
                    for (int i = 0; i < 4; i++)
                        x[j][i] = first[j] + i < vocab ? __ldca(floats + first[j] + i) : -INFINITY;
            return;
        }
        const uint16_t *halves = (const uint16_t *)data;
        const uint32_t none = type == LK_TYPE_F16 ? 0xfc00 : 0xff80;
        const auto half = [&](int id) -> uint32_t {
            return id < vocab ? __ldca(halves + id) : none;
        };
        uint2 pairs[N];
        if (whole)
            for (int j = 0; j < N; j++)
                pairs[j] = first[j] < vocab ? __ldca((const uint2 *)(halves + first[j]))
                                            : uint2{none * 0x10001, none * 0x10001};
        else
            for (int j = 0; j < N; j++)
                pairs[j] = {half(first[j]) | half(first[j] + 1) << 16,
                            half(first[j] + 2) | half(first[j] + 3) << 16};
        const auto unpack = [&](Scores as) {
            for (int j = 0; j < N; j++)
                for (int i = 0; i < 4; i++)
                    x[j][i] = as.widen((i < 2 ? pairs[j].x : pairs[j].y) >> i % 2 * 16);
        };
        if (type == LK_TYPE_F16) /* one branch on the type for all tokens */
            unpack({nullptr, nullptr, 0, 0, LK_TYPE_F16});
        else
            unpack({nullptr, nullptr, 0, 0, LK_TYPE_BF16});
    }

    __device__ uint32_t mask_word(int id) const
    {
        return mask && id < vocab ? __ldca(mask + (id >> 5)) : 0;
    }

    __device__ void apply_mask(uint32_t word, int first, float (&x)[4]) const
    {
        const uint32_t allowed = (word ^ flip) >> (first & 31);
        for (int i = 0; i < 4; i++)
            x[i] = allowed >> i & 1 ? x[i] : -INFINITY;
    }

    template <int N> __device__ void load_masked(const int (&first)[N], float (&x)[N][4]) const
    {
        uint32_t words[N] = {};
        if (mask)
            for (int j = 0; j < N; j++)
                words[j] = mask_word(first[j]);
        load(first, x);
        if (mask)
            for (int j = 0; j < N; j++)
                apply_mask(words[j], first[j], x[j]);
    }

    /* The masked and normalised scores at an even id and the next. NaN becomes minus infinity. */
    __device__ float2 pair_at(int id) const
    {
        alignas(16) float x[1][4];
        Scores(*this).load_masked({id & ~3}, x);
        return {sanitized(id & 2 ? x[0][2] : x[0][0]), sanitized(id & 2 ? x[0][3] : x[0][1])};
    }
};

} // namespace
} // namespace lk

#endif
