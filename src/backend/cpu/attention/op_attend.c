/* Grouped-query attention, softmax(Q K^T) V, as an online softmax over blocks of keys. Queries are
 * ordered by KV head, input, then head in the group. Neighbours mostly read the same keys and
 * values, so up to LK_QUERIES share each block. */
#include "backend/cpu/runtime/backend.h"
#include "backend/cpu/simd/math_scalar.h"
#include "base/memory.h"

#include <assert.h>

typedef struct query {
    size_t input, head;
    lk_cursor at;
    size_t length;  /* positions that it sees */
    float top, sum; /* of its scores so far, and of their exp(score - top) */
} query;

lk_needs lk_cpu_attend_needs(const lk_op *op, size_t max_inputs)
{
    const size_t width = lk_head_stride(&op->attend.cache);
    const size_t count = lk_min(LK_QUERIES, lk_mul(max_inputs, op->attend.query_heads));
    return (lk_needs){.own = (LK_KEY_TILE * width + count * (2 * width + LK_QK_STRIDE)) *
                             sizeof(float)};
}

/* Turns a query's scores for the block at `first` into weights, and rescales what it has summed.
 * Positions that it does not see get weight 0, which changes no sum. */
static void weigh(const lk_attend_op *op, const lk_job *job, query *q, size_t first, size_t length,
                  float *qk, float *out)
{
    const size_t seen = lk_min(length, q->length - lk_min(q->length, first));
    const size_t padded = lk_round_up(seen, 16);
    if (op->bias.buffer) {
        const float *bias = (const float *)lk_address(op->bias) + q->head * (2 * op->reach + 1);
        for (size_t i = 0; i < seen; i++)
            qk[i] += bias[lk_relative_index(first + i, q->at.position, op->reach)];
    }
    for (size_t i = seen; i < padded; i++)
        qk[i] = -INFINITY;
    for (size_t i = padded; i < length; i++)
        qk[i] = 0;

    const float old_top = q->top, sum = job->kernels->attention->exponentiate(qk, padded, &q->top);
    if (first && q->top > old_top) {
        const float factor = lk_exp(old_top - q->top);
        const size_t size = op->cache.head_size;
        q->sum *= factor;
        for (size_t i = 0; i < size; i++)
            out[i] *= factor;
    }
    q->sum += sum;
}

/* `count` queries of one row and KV head, of which the last sees the most positions. */
static void attend(const lk_attend_op *op, const lk_job *job, size_t kv_head, query *queries,
                   size_t count)
{
    const lk_attention_kernels *kernels = job->kernels->attention;
    const lk_cache *cache = &op->cache;
    const size_t size = cache->head_size, width = lk_head_stride(cache);
    const size_t offset = kv_head * cache->capacity * width * lk_float_size(cache->type);
    const size_t length = queries[count - 1].length;
    const uint32_t *slots =
        (const uint32_t *)lk_address(op->table.slots) + queries->at.row * op->table.stride;
    float *scratch = job->own, *vectors = scratch + LK_KEY_TILE * width;
    float *outs = vectors + count * width, *qk = outs + count * width;

    const float scale = op->scale;
    memset(vectors, 0, 2 * count * width * sizeof *vectors);
    for (size_t q = 0; q < count; q++) {
        const float *from = (const float *)lk_address(op->queries) + queries[q].input * op->stride +
                            queries[q].head * size;
        for (size_t i = 0; i < size; i++)
            vectors[q * width + i] = from[i] * scale;
    }
    for (size_t first = 0; first < length; first += LK_KEY_BLOCK) {
        const lk_kv_head keys = {(const char *)lk_address(cache->keys) + offset, slots + first,
                                 lk_min(LK_KEY_BLOCK, length - first), width, cache->type};
        lk_kv_head values = keys;
        values.data = (const char *)lk_address(cache->values) + offset;
        for (size_t i = 0; i < lk_min(LK_KV_PREFETCH, keys.length); i++) {
            lk_kv_prefetch(cache->type, &keys, i);
            lk_kv_prefetch(cache->type, &values, i);
        }
        kernels->dot_keys(&keys, vectors, count, qk, scratch);
        for (size_t q = 0; q < count; q++)
            weigh(op, job, &queries[q], first, keys.length, qk + q * LK_QK_STRIDE,
                  outs + q * width);
        kernels->sum_values(&values, qk, count, outs);
    }
    for (size_t q = 0; q < count; q++) {
        float *to = (float *)lk_address(op->out) +
                    (queries[q].input * op->query_heads + queries[q].head) * size;
        const float factor = 1 / queries[q].sum;
        for (size_t i = 0; i < size; i++)
            to[i] = outs[q * width + i] * factor;
    }
}

/* The queries in a work item: whole inputs' worth, unless threads would be left without work. */
static size_t item_size_of(const lk_job *job, size_t kv_heads, size_t group_size)
{
    const size_t threads = lk_worker_count(job->worker);
    const size_t shares = threads > 1 ? lk_div_up(4 * threads, kv_heads) : 1;
    assert(shares);
    if (job->inputs == 1)
        return lk_max(4, lk_div_up(group_size, shares));
    return group_size * lk_min(lk_div_up(job->inputs, shares), lk_max(1, LK_QUERIES / group_size));
}

void lk_cpu_attend(const lk_op *general, const lk_job *job)
{
    const lk_attend_op *op = &general->attend;
    const lk_cursor *cursors = lk_address(op->cursors);
    const uint32_t *lengths = lk_address(op->lengths);
    const size_t group_size = op->query_heads / op->cache.heads, total = job->inputs * group_size;
    const size_t item_size = item_size_of(job, op->cache.heads, group_size);
    assert(item_size && op->table.slots.buffer);
    const size_t items = lk_div_up(total, item_size);

    for (size_t item; lk_worker_take(job->worker, op->cache.heads * items, &item);) {
        const size_t kv_head = item / items, first = item % items * item_size;
        query group[LK_QUERIES];
        size_t count = 0;
        for (size_t n = first; n < lk_min(first + item_size, total); n++) {
            const lk_cursor at = cursors[n / group_size];
            if (count == LK_QUERIES || (count && (at.row != group->at.row ||
                                                  at.position < group[count - 1].at.position))) {
                attend(op, job, kv_head, group, count);
                count = 0;
            }
            group[count++] = (query){n / group_size,
                                     kv_head * group_size + n % group_size,
                                     at,
                                     lengths ? lengths[at.row] : at.position + 1,
                                     -INFINITY,
                                     0};
        }
        if (count)
            attend(op, job, kv_head, group, count);
    }
}
