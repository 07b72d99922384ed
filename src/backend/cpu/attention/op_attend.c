/* Grouped-query attention, softmax(Q K^T) V. Queries are ordered by KV head, input, then head in
 * the group. Neighbours mostly read the same keys and values, so up to LK_QUERIES share a pass. */
#include "backend/cpu/runtime/backend.h"
#include "base/memory.h"

typedef struct query {
    size_t input, head;
    lk_cursor at;
    size_t length; /* positions that it sees */
} query;

static size_t qk_stride(const lk_attend_op *op)
{
    return lk_round_up(op->table.stride, 16);
}

lk_needs lk_cpu_attend_needs(const lk_op *op, size_t max_inputs)
{
    (void)max_inputs;
    const size_t floats = qk_stride(&op->attend) + lk_head_stride(&op->attend.cache);
    return (lk_needs){.own = LK_QUERIES * floats * sizeof(float)};
}

static void add_bias(const lk_attend_op *op, const query *q, float *qk)
{
    const float *bias = (const float *)lk_address(op->bias) + q->head * (2 * op->reach + 1);
    for (size_t key = 0; key < q->length; key++)
        qk[key] += bias[lk_relative_index(key, q->at.position, op->reach)];
}

/* `count` queries of one row and KV head, of which the last sees the most positions. */
static void attend(const lk_attend_op *op, const lk_job *job, size_t kv_head, const query *queries,
                   size_t count)
{
    const lk_attention_kernels *kernels = job->kernels->attention;
    const lk_cache *cache = &op->cache;
    const size_t size = cache->head_size, width = lk_head_stride(cache), stride = qk_stride(op);
    const size_t offset = kv_head * cache->capacity * width * lk_float_size(cache->type);
    float *vectors = job->own, *qk = vectors + LK_QUERIES * width, sums[LK_QUERIES];

    for (size_t q = 0; q < count; q++) {
        const float *from = (const float *)lk_address(op->queries) + queries[q].input * op->stride +
                            queries[q].head * size;
        for (size_t i = 0; i < size; i++)
            vectors[q * width + i] = from[i] * op->scale;
        memset(vectors + q * width + size, 0, (width - size) * sizeof *vectors);
    }
    lk_kv_head head = {(const char *)lk_address(cache->keys) + offset,
                       (const uint32_t *)lk_address(op->table.slots) +
                           queries->at.row * op->table.stride,
                       queries[count - 1].length, width, cache->type};
    kernels->dot_keys(&head, vectors, count, qk, stride);

    /* Positions that a query does not see get weight 0, which changes no sum. */
    const size_t padded = lk_round_up(head.length, 16);
    for (size_t q = 0; q < count; q++) {
        float *own = qk + q * stride;
        if (op->bias.buffer)
            add_bias(op, &queries[q], own);
        for (size_t i = queries[q].length; i < padded; i++)
            own[i] = -INFINITY;
        sums[q] = kernels->exponentiate(own, padded);
    }

    head.data = (const char *)lk_address(cache->values) + offset;
    kernels->sum_values(&head, qk, count, stride, vectors);
    for (size_t q = 0; q < count; q++) {
        float *to = (float *)lk_address(op->out) +
                    (queries[q].input * op->query_heads + queries[q].head) * size;
        const float factor = 1 / sums[q];
        for (size_t i = 0; i < size; i++)
            to[i] = vectors[q * width + i] * factor;
    }
}

void lk_cpu_attend(const lk_op *general, const lk_job *job)
{
    const lk_attend_op *op = &general->attend;
    const lk_cursor *cursors = lk_address(op->cursors);
    const uint32_t *lengths = lk_address(op->lengths);
    const size_t group_size = op->query_heads / op->cache.heads, total = job->inputs * group_size;
    /* A work item fills whole passes: some inputs of a prompt, or one input of a step. */
    const size_t item_size = job->inputs == 1 ? LK_QUERIES : LK_QUERIES * group_size;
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
            group[count++] = (query){n / group_size, kv_head * group_size + n % group_size, at,
                                     lengths ? lengths[at.row] : at.position + 1};
        }
        if (count)
            attend(op, job, kv_head, group, count);
    }
}
