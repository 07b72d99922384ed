/* Biases, repetition penalties and bans. A row that has a bias, or that comes as a list of ids, is
 * copied to its cluster's scratch and changed there. Of other rows, only the quads that penalties
 * or bans touch go to scratch, and loads take those in place of the row's own. */
#ifndef LK_CUDA_SAMPLING_PENALTIES_CUH
#define LK_CUDA_SAMPLING_PENALTIES_CUH

#include "backend/cuda/sampling/row_stats.cuh"

namespace lk
{
namespace
{

__host__ __device__ inline bool needs_copy(const lk_logits &logits)
{
    return logits.ids || logits.bias;
}

__device__ inline bool has_penalties(const lk_sample_params &p)
{
    return lk_reads_history(&p) || (p.eos_count && lk_bans_eos(&p));
}

__device__ inline bool yield_bans(lk_sample_params &p)
{
    __syncthreads();
    return __syncthreads_or(threadIdx.x == 0 && lk_yield_bans(&p));
}

/* A range of ids, for which a block tallies in shared memory what penalties and bans do. A first
 * round marks the quads that they touch. These get numbers, and each further round has tallies for
 * CAPACITY of them. A tally is how often the token was generated, and the bits SEEN and BANNED. */
struct Tile {
    static constexpr uint32_t SEEN = 1u << 30, BANNED = 1u << 31, MARKING = UINT32_MAX;
    static constexpr unsigned WORDS = 2 * ROW_THREADS, MOST_IDS = WORDS * QUAD_STRIDE,
                              CAPACITY = 1328;

    struct Memory {
        uint4 tallies[CAPACITY];
        uint32_t quads[CAPACITY], marks[WORDS];
        uint16_t before[WORDS]; /* the number of marks in the earlier words */
    };

    unsigned first, size, first_number;

    static __device__ Memory &memory()
    {
        static_assert(sizeof(Memory) <= sizeof smem);
        return (Memory &)smem;
    }

    /* `amount` is a count, or one of the bits. */
    __device__ void add(int32_t id, uint32_t amount) const
    {
        const unsigned at = (unsigned)id - first, word = at / QUAD_STRIDE,
                       bit = 1u << at / 4 % WARP;
        Memory &m = memory();
        if (at >= size)
            return;
        if (first_number == MARKING)
            return (void)atomicOr(&m.marks[word], bit);
        const unsigned number =
            m.before[word] + (unsigned)__popc(m.marks[word] & (bit - 1)) - first_number;
        if (number >= CAPACITY)
            return;
        atomicExch(&m.quads[number], at / 4);
        if (uint32_t *tally = &m.tallies[number].x + at % 4; amount < SEEN)
            atomicAdd(tally, amount);
        else
            atomicOr(tally, amount);
    }
};

struct ScratchRow {
    float *values;    /* without the mask, and not normalised */
    uint32_t *counts; /* [vocab]; each use zeroes the ids that it needs. Then Scores::is_edited() */
    size_t vocab;

    __device__ ScratchRow(char *scratch, size_t size) : vocab(size)
    {
        values = (float *)(scratch + cluster_index() * row_scratch_size(vocab));
        counts = (uint32_t *)values + lk_round_up(vocab, 4);
    }

    __device__ bool has(int32_t id) const
    {
        return (size_t)id < vocab;
    }

    /* Copies the first row, with its bias. Returns the highest id that it lists twice, or -1. */
    __device__ __noinline__ int32_t fill(const lk_logits logits) const
    {
        const Scores from = Scores::of(logits), bias = {logits.bias, nullptr, 0, from.vocab};
        for (int chunk = first_chunk(); chunk < from.vocab; chunk += chunk_stride()) {
#pragma unroll 1
            for (int id = chunk + 4 * (int)lane(); id < chunk + CHUNK; id += CHUNK / 2) {
                const int first[4] = {id, id + QUAD_STRIDE, id + 2 * QUAD_STRIDE,
                                      id + 3 * QUAD_STRIDE};
                alignas(16) float x[4][4], terms[4][4];
                if (logits.ids) {
                    for (int i = 0; i < 16; i++)
                        x[i / 4][i % 4] = -INFINITY;
                } else {
                    from.load_unedited(first, x);
                }
                if (logits.bias) {
                    bias.load_unedited(first, terms);
                    for (int i = 0; i < 16; i++)
                        x[i / 4][i % 4] = lk_score_add(x[i / 4][i % 4], terms[i / 4][i % 4]);
                }
                for (int j = 0; j < 4; j++)
                    if (first[j] < from.vocab)
                        (float4 &)values[first[j]] = (float4 &)x[j];
            }
        }
        cluster_barrier_global();
        if (!logits.ids)
            return -1;
        const int32_t repeated = is_leader() ? scatter(logits) : -1;
        cluster_barrier_global();
        return cluster_max(repeated);
    }

    /* Returns the changed scores. If `p` has biased sequences, the row must be a copy. */
    __device__ __noinline__ Scores apply_penalties(Scores scores, const lk_sample_params &p,
                                                   lk_counts dropped, double origin) const
    {
        if (p.biased.count) {
            if (is_leader())
                add_biases(p);
            cluster_barrier_global();
        }
        const auto span =
            (unsigned)lk_min(lk_round_up(vocab / cluster_size() + 1, QUAD_STRIDE), Tile::MOST_IDS);
        Tile::Memory &m = Tile::memory();
        for (unsigned first = cluster_rank() * span; first < vocab;
             first += cluster_size() * span) {
            Tile tile = {first, min(span, (unsigned)vocab - first), Tile::MARKING};
            const unsigned word = 2 * threadIdx.x;
            __syncthreads();
            m.marks[word] = m.marks[word + 1] = 0;
            tally(p, dropped, tile);
            const unsigned marks[2] = {m.marks[word], m.marks[word + 1]};
            const PrefixSums sums = PrefixSums::of((unsigned)(__popc(marks[0]) + __popc(marks[1])));
            const auto end = (int)sums.own(), total = (int)sums.total;
            m.before[word] = (uint16_t)(end - __popc(marks[1]) - __popc(marks[0]));
            m.before[word + 1] = (uint16_t)(end - __popc(marks[1]));
            for (unsigned i = 0; i < 2 && (word + i) * QUAD_STRIDE < tile.size; i++)
                counts[first / QUAD_STRIDE + word + i] = marks[i];
            for (int done = 0; done < total; done += (int)Tile::CAPACITY) {
                const unsigned count = min((unsigned)(total - done), Tile::CAPACITY);
                for (unsigned i = threadIdx.x; i < count; i += ROW_THREADS)
                    m.tallies[i] = {};
                tile.first_number = (unsigned)done;
                tally(p, dropped, tile);
                edit_quads(scores, p, origin, first, count);
            }
        }
        cluster_barrier_global();
        scores.edits = scores.data == values ? nullptr : values;
        return scores;
    }

    /* One round, between two barriers. */
    __device__ __noinline__ void tally(const lk_sample_params &given, lk_counts dropped,
                                       const Tile tile) const
    {
        const lk_sample_params p = given; /* in registers, despite the atomics */
        const auto each_term = [&](lk_counts counted, unsigned terms) {
            for (unsigned i = threadIdx.x; i < terms; i += 4 * ROW_THREADS) {
                lk_token_count own[4]; /* with the loads in flight together */
                for (unsigned j = 0; j < 4; j++)
                    own[j] = lk_penalty_term(&p, counted, min(i + j * ROW_THREADS, terms - 1));
                for (unsigned j = 0; j < 4 && i + j * ROW_THREADS < terms; j++)
                    tile.add(own[j].id, own[j].generated ? own[j].generated : Tile::SEEN);
            }
        };
        __syncthreads();
        if (lk_penalizes_repeats(&p)) { /* the two kinds of terms in turn, to spare branches */
            each_term(dropped, (unsigned)dropped.count);
            each_term({}, (unsigned)lk_penalty_terms(&p, {}));
        }
        const size_t size = (size_t)p.no_repeat_ngram;
        EACH_OF_BLOCK (i, size && size <= p.history_count ? p.history_count - size + 1 : 0)
            if (lk_history_ends_with(&p, p.history + i, size - 1))
                tile.add(p.history[i + size - 1], Tile::BANNED);
        each_match(given, given.banned, [&](size_t i, int32_t id) {
            if (id >= 0 && (given.banned.lengths[i] > 1 || !lk_is_eos(&given, id)))
                tile.add(id, Tile::BANNED);
        });
        EACH_OF_BLOCK (i, lk_bans_eos(&given) ? given.eos_count : 0)
            tile.add(given.eos_ids[i], Tile::BANNED);
        __syncthreads();
    }

    /* A thread copies a quad, and changes its tokens that have a tally. */
    __device__ void edit_quads(const Scores &from, const lk_sample_params &p, double origin,
                               unsigned first, unsigned count) const
    {
#pragma unroll 1
        for (unsigned i = threadIdx.x; i < count; i += ROW_THREADS) {
            const unsigned id = first + 4 * Tile::memory().quads[i];
            alignas(16) float x[1][4];
            from.load({(int)id}, x);
            const uint4 own = Tile::memory().tallies[i];
            const uint32_t tallies[4] = {own.x, own.y, own.z, own.w};
            for (int j = 0; j < 4; j++) {
                if (tallies[j] & ~Tile::BANNED)
                    x[0][j] = lk_penalize_repeat(&p, x[0][j], tallies[j] % Tile::SEEN, origin);
                x[0][j] = tallies[j] & Tile::BANNED ? lk_score_ban(x[0][j]) : x[0][j];
            }
            (float4 &)values[id] = (float4 &)x[0];
        }
    }

    /* All threads call visit(i, id) in rounds, each for one sequence i of the list. `id` is its
     * last token if the history ends with the tokens before that, else -1. */
    template <class Visit>
    __device__ void each_match(const lk_sample_params &p, const lk_sequences &list,
                               Visit visit) const
    {
        const int32_t *ids = list.ids;
        for (size_t first = 0; first < list.count; first += ROW_THREADS) {
            const size_t i = first + threadIdx.x, length = i < list.count ? list.lengths[i] : 0;
            const PrefixSums sums = PrefixSums::of(length);
            const u64 start = sums.own() - length;
            const int32_t id = length ? lk_sequence_match(&p, ids + start, length) : -1;
            visit(i, has(id) ? id : -1);
            ids += sums.total;
            __syncthreads();
        }
    }

    /* The functions below run in the leader alone. */

    /* Puts listed logits at their ids. Returns the highest repeated id that this thread met. */
    __device__ int32_t scatter(const lk_logits &logits) const
    {
        const Scores from = Scores::of(logits);
        int32_t repeated = -1;
        EACH_OF_BLOCK (i, logits.candidates)
            if (has(logits.ids[i]))
                counts[logits.ids[i]] = 0;
        __syncthreads();
        EACH_OF_BLOCK (i, logits.candidates) {
            const int32_t id = logits.ids[i];
            if (has(id) && atomicAdd(&counts[id], 1))
                repeated = max(repeated, id);
            else if (has(id))
                values[id] = logits.bias ? lk_score_add(from[i], logits.bias[id]) : from[i];
        }
        return repeated;
    }

    /* In each round, the first thread that names a token sums its biases, in the list's order. */
    __device__ void add_biases(const lk_sample_params &p) const
    {
        int32_t *const named = (int32_t *)smem.words;
        each_match(p, p.biased, [&](size_t, int32_t id) {
            if (id >= 0)
                counts[id] = 0;
        });
        each_match(p, p.biased, [&](size_t i, int32_t id) {
            const size_t first = i - threadIdx.x,
                         count = lk_min(ROW_THREADS, p.biased.count - first);
            named[threadIdx.x] = id;
            __syncthreads();
            bool sums = id >= 0;
            for (unsigned j = 0; sums && j < threadIdx.x; j++)
                sums = named[j] != id;
            for (unsigned j = threadIdx.x; sums && j < count; j++)
                if (named[j] == id)
                    counts[id] = lk_float_bits(lk_bits_float(counts[id]) + p.biases[first + j]);
        });
        each_match(p, p.biased, [&](size_t, int32_t id) {
            if (const uint32_t sum = id >= 0 ? atomicExch(&counts[id], 0) : 0)
                values[id] = lk_score_add(values[id], lk_bits_float(sum));
        });
    }
};

/* The first row's scores, from a copy if it needs one. Sets `repeated` to fill()'s result or -1. */
__device__ inline Scores open_row(const lk_logits &logits, bool biased, char *scratch,
                                  int32_t &repeated)
{
    Scores scores = Scores::of(logits);
    repeated = -1;
    if (biased || needs_copy(logits)) {
        const ScratchRow copy(scratch, logits.vocab);
        repeated = copy.fill(logits);
        scores.data = copy.values;
        scores.type = LK_TYPE_F32;
    }
    return scores;
}

} // namespace
} // namespace lk

#endif
