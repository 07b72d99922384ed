#include "backend/cpu/sampling/shortlist.h"

#include "base/memory.h"

/* The most values that mark() takes. */
#define MARKED LK_REGION_MAXIMA

/* Marks the values that reach the threshold, and returns the set of the words that hold any. Hits
 * are rare and scattered, so looping over that set mispredicts less than testing each word. */
static inline uint32_t mark(const lk_scores *scores, const float *values, size_t count,
                            float threshold, uint64_t *words)
{
    uint32_t filled = 0;
    scores->kernels->mark(values, count, threshold, words);
    for (size_t i = 0; i < count / 64; i++)
        filled |= (uint32_t)(words[i] != 0) << i;
    return filled;
}

static inline void append(lk_shortlist *list, const lk_scores *scores, const float *values,
                          size_t count, size_t first_id, float threshold)
{
    uint64_t words[MARKED / 64];
    uint32_t *ids = list->ids + list->count, *keys = list->keys + list->count;
    uint32_t filled = mark(scores, values, count, threshold, words);
    for (; filled; filled &= filled - 1) {
        const size_t word = (size_t)__builtin_ctz(filled);
        for (uint64_t bits = words[word]; bits; bits &= bits - 1) {
            const size_t i = 64 * word + (size_t)__builtin_ctzll(bits);
            *ids++ = (uint32_t)(first_id + i);
            *keys++ = lk_score_key(lk_score_normalize(values[i]));
        }
    }
    list->count = (size_t)(ids - list->ids);
}

static void append_chunk(lk_shortlist *list, const lk_scores *scores, size_t chunk, float threshold)
{
    _Alignas(LK_CACHE_LINE) float buffer[LK_CHUNK];
    append(list, scores, lk_scores_chunk(scores, chunk, buffer), LK_CHUNK, chunk * LK_CHUNK,
           threshold);
}

/* Bit i says whether the i-th 16 bits of a word, one chunk's marks, hold any. The sum carries into
 * bit 16 i + 15 if so, and the factor 2^45 + 2^30 + 2^15 + 1 moves those bits to 60 + i. */
static uint64_t filled_quarters(uint64_t word)
{
    const uint64_t low = 0x7fff7fff7fff7fff;
    return ((((word & low) + low) | word) & ~low) * 0x0000200040008001 >> 60;
}

/* The set of a region's chunks whose maxima reach the threshold. */
static inline uint64_t chunks_reaching(const lk_scores *scores, size_t region, float threshold)
{
    const size_t first = region * MARKED, count = lk_min(MARKED, scores->maxima_count - first);
    uint64_t words[MARKED / 64], chunks = 0;
    if (scores->region_best[region] < threshold)
        return 0;
    scores->kernels->mark(scores->maxima + first, count, threshold, words);
    for (size_t i = 0; i < count / 64; i++)
        chunks |= filled_quarters(words[i]) << 4 * i;
    return chunks;
}

/* Once the list has `enough`, later tokens lose a tie with it, so they must pass the threshold. */
static void gather(lk_shortlist *list, const lk_scores *scores, float threshold, size_t enough)
{
    const float passing =
        threshold == 0 ? FLT_MIN : lk_raw_threshold(nextafterf(threshold, INFINITY));
    const int is_best = threshold >= scores->best;
    threshold = lk_raw_threshold(threshold);
    list->count = 0;
    for (size_t first = 0; first < scores->chunks; first += LK_REGION) {
        uint64_t chunks = chunks_reaching(scores, first / LK_REGION, threshold);
        for (; chunks; chunks &= chunks - 1) {
            append_chunk(list, scores, first + (size_t)__builtin_ctzll(chunks), threshold);
            if (list->count >= enough && is_best)
                return;
            threshold = list->count >= enough ? passing : threshold;
        }
    }
}

size_t lk_count_maxima(const lk_scores *scores, float threshold)
{
    size_t count = 0;
    for (size_t first = 0; first < scores->maxima_count; first += MARKED) {
        const size_t size = lk_min(MARKED, scores->maxima_count - first);
        uint64_t words[MARKED / 64];
        uint32_t filled =
            mark(scores, scores->maxima + first, size, lk_raw_threshold(threshold), words);
        for (; filled; filled &= filled - 1)
            count += (size_t)__builtin_popcountll(words[__builtin_ctz(filled)]);
    }
    return count;
}

void lk_shortlist_chunks(lk_shortlist *list, const lk_scores *scores, float threshold)
{
    size_t count = 0;
    for (size_t first = 0; first < scores->chunks; first += LK_REGION) {
        uint64_t chunks = chunks_reaching(scores, first / LK_REGION, lk_raw_threshold(threshold));
        for (; chunks; chunks &= chunks - 1)
            list->ids[count++] = (uint32_t)((first + (size_t)__builtin_ctzll(chunks)) * LK_CHUNK);
    }
    list->count = count;
}

void lk_shortlist_above(lk_shortlist *list, const lk_scores *scores, float threshold)
{
    gather(list, scores, threshold, SIZE_MAX);
}

void lk_shortlist_best(lk_shortlist *list, const lk_scores *scores)
{
    gather(list, scores, scores->best, 1);
    list->count = 1;
}

void lk_shortlist_maxima(lk_shortlist *list, const lk_scores *scores, float threshold)
{
    list->count = 0;
    for (size_t first = 0; first < scores->maxima_count; first += MARKED)
        append(list, scores, scores->maxima + first, lk_min(MARKED, scores->maxima_count - first),
               first, lk_raw_threshold(threshold));
}

void lk_shortlist_chunk(lk_shortlist *list, const lk_scores *scores, size_t chunk)
{
    list->count = 0;
    append_chunk(list, scores, chunk, lk_raw_threshold(-INFINITY));
}

/* The groups' maxima are distinct tokens, so the k-th largest of them is at most the row's k-th
 * largest score. With 3 k groups few of the top tokens share one, so it is close. */
float lk_top_threshold(lk_shortlist *list, const lk_scores *scores, size_t k)
{
    if (k == 1)
        return scores->best;
    if (k > scores->maxima_count)
        return -INFINITY;
    const size_t groups = lk_min(lk_round_up(3 * k, 16), scores->maxima_count);
    float *tops = (float *)list->weights;
    scores->kernels->fold(scores->maxima, scores->maxima_count, groups, tops);
    for (size_t i = 0; i < groups; i++)
        list->keys[i] = lk_score_key(tops[i]);
    return lk_score_normalize(
        lk_key_score(lk_radix_select(list->keys, NULL, groups, k, &list->scratch).key));
}

void lk_shortlist_top_k(lk_shortlist *list, const lk_scores *scores, size_t k, int exact,
                        float least)
{
    gather(list, scores, fmaxf(lk_top_threshold(list, scores, k), least), exact ? k : SIZE_MAX);
    if (list->count <= k)
        return;
    lk_cutoff cutoff = lk_count_cutoff(list, list->keys, k);
    if (!exact)
        cutoff.ties = SIZE_MAX;
    lk_shortlist_keep(list, list->keys, cutoff);
}

uint64_t lk_shortlist_mass(const lk_shortlist *list)
{
    uint64_t mass = 0;
    for (size_t i = 0; i < list->count; i++)
        mass += list->weights[i];
    return mass;
}

uint64_t lk_shortlist_weigh(lk_shortlist *list, const lk_scores *scores, const lk_weigher *weigher)
{
    scores->kernels->weigh(list->keys, list->count, weigher, list->weights);
    return lk_shortlist_mass(list);
}

lk_cutoff lk_count_cutoff(const lk_shortlist *list, const uint32_t *keys, size_t count)
{
    if (count >= list->count)
        return (lk_cutoff){0, SIZE_MAX};
    return lk_radix_select(keys, NULL, list->count, count, &list->scratch);
}

void lk_shortlist_keep(lk_shortlist *list, const uint32_t *keys, lk_cutoff cutoff)
{
    const lk_shortlist from = *list;
    size_t kept = 0;
    for (size_t i = 0; i < from.count; i++) {
        const int admitted = lk_cutoff_admits(&cutoff, keys[i]);
        from.ids[kept] = from.ids[i];
        from.keys[kept] = from.keys[i];
        from.weights[kept] = from.weights[i];
        kept += (size_t)admitted;
    }
    list->count = kept;
}

static void merge(const uint64_t *from, size_t middle, size_t end, uint64_t *to)
{
    size_t a = 0, b = middle;
    while (a < middle && b < end) {
        const size_t second = from[b] > from[a];
        *to++ = second ? from[b] : from[a];
        a += 1 - second;
        b += second;
    }
    while (a < middle)
        *to++ = from[a++];
    while (b < end)
        *to++ = from[b++];
}

/* A merge sort of our own, since qsort() may allocate. */
void lk_shortlist_sort(lk_shortlist *list)
{
    const size_t count = list->count;
    uint64_t *from = list->weights, *to = list->scratch.weights;
    for (size_t i = 0; i < count; i++)
        from[i] = (uint64_t)list->keys[i] << 32 | ~list->ids[i];
    for (size_t run = 1; run < count; run *= 2) {
        for (size_t i = 0; i < count; i += 2 * run)
            merge(from + i, lk_min(run, count - i), lk_min(2 * run, count - i), to + i);
        uint64_t *merged = to;
        to = from;
        from = merged;
    }
    for (size_t i = 0; i < count; i++) {
        list->keys[i] = (uint32_t)(from[i] >> 32);
        list->ids[i] = ~(uint32_t)from[i];
    }
}
