/* The ops that write the KV cache: reordering slots, and RoPE with the KV write. */
#include "backend/cpu/runtime/backend.h"
#include "base/memory.h"

lk_needs lk_cpu_reorder_needs(const lk_op *op, size_t max_inputs)
{
    return (lk_needs){.shared = lk_mul(max_inputs, op->reorder.table.stride * sizeof(uint32_t))};
}

void lk_cpu_reorder(const lk_op *op, const lk_job *job)
{
    const lk_cursor *cursors = lk_address(op->reorder.cursors);
    const uint32_t *parents = lk_address(op->reorder.parents);
    const size_t stride = op->reorder.table.stride;
    uint32_t *slots = lk_address(op->reorder.table.slots), *saved = job->shared;
    for (size_t i; lk_worker_take(job->worker, job->inputs, &i);)
        if (parents[i] != i)
            memcpy(saved + i * stride, slots + cursors[parents[i]].row * stride,
                   cursors[i].position * sizeof *slots);
    lk_worker_sync(job->worker);
    for (size_t i; lk_worker_take(job->worker, job->inputs, &i);)
        if (parents[i] != i)
            memcpy(slots + cursors[i].row * stride, saved + i * stride,
                   cursors[i].position * sizeof *slots);
}

static void rotate(float *restrict x, float *restrict y, const float *restrict cos_sin, size_t half)
{
    for (size_t i = 0; i < half; i++) {
        const float a = x[i], b = y[i], cosine = cos_sin[i], sine = cos_sin[half + i];
        x[i] = a * cosine - b * sine;
        y[i] = b * cosine + a * sine;
    }
}

static void norm_and_rope(const lk_rope_kv_op *rope, lk_memory norm, size_t position, float *head)
{
    const size_t size = rope->cache.head_size;
    const float *weight = lk_address(norm), *rope_table = lk_address(rope->rope_table);
    if (weight)
        lk_rms_norm(head, weight, size, rope->epsilon, 1, head);
    if (rope_table)
        rotate(head, head + size / 2, rope_table + position * size, size / 2);
}

static void write_head(const lk_job *job, const lk_cache *cache, lk_memory memory, size_t line,
                       const float *head)
{
    const size_t width = lk_head_stride(cache), size = cache->head_size, whole = size / 16 * 16;
    if (cache->type == LK_TYPE_F32) {
        memcpy((float *)lk_address(memory) + line * width, head, size * sizeof *head);
        return;
    }
    uint16_t *to = (uint16_t *)lk_address(memory) + line * width;
    job->kernels->attention->to_f16(head, whole, to);
    for (size_t i = whole; i < size; i++)
        to[i] = lk_float_half(head[i]);
}

/* A work item is one KV head of one input, with the query heads that share it. */
void lk_cpu_rope_kv(const lk_op *op, const lk_job *job)
{
    const lk_rope_kv_op *rope = &op->rope_kv;
    const lk_cache *cache = &rope->cache;
    const lk_cursor *cursors = lk_address(rope->cursors);
    const uint32_t *slots = lk_address(rope->table.slots);
    const size_t size = cache->head_size, group_size = rope->query_heads / cache->heads;

    const lk_share share = lk_worker_share(job->worker, cache->heads * job->inputs);
    for (size_t item = share.first; item < share.end; item++) {
        const size_t head = item / job->inputs, input = item % job->inputs;
        const lk_cursor at = cursors[input];
        float *queries = (float *)lk_address(rope->heads) +
                         input * (rope->query_heads + 2 * cache->heads) * size;
        float *key = queries + (rope->query_heads + head) * size;
        for (size_t q = head * group_size; q < (head + 1) * group_size; q++)
            norm_and_rope(rope, rope->query_norm, at.position, queries + q * size);
        norm_and_rope(rope, rope->key_norm, at.position, key);

        const size_t line =
            head * cache->capacity + slots[at.row * rope->table.stride + at.position];
        write_head(job, cache, cache->keys, line, key);
        write_head(job, cache, cache->values, line, key + cache->heads * size);
    }
}
