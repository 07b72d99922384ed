/* Dispatches for attention, and for the ops that fill the KV cache and its slot table. */
#include "backend/webgpu/runtime/ops.h"

static lk_attention_job job_of(const lk_cache *cache, lk_slot_table table, size_t query_heads,
                               size_t stride)
{
    return (lk_attention_job){.cache_type = cache->type,
                              .kv_heads = (uint32_t)cache->heads,
                              .head_size = (uint32_t)cache->head_size,
                              .padded_size = (uint32_t)lk_head_stride(cache),
                              .capacity = (uint32_t)cache->capacity,
                              .table_stride = (uint32_t)table.stride,
                              .query_heads = (uint32_t)query_heads,
                              .stride = (uint32_t)stride};
}

void lk_add_rope_kv(lk_plan *plan, const lk_op *general)
{
    const lk_rope_kv_op *op = &general->rope_kv;
    const size_t heads = op->query_heads + 2 * op->cache.heads;
    lk_attention_job job =
        job_of(&op->cache, op->table, op->query_heads, heads * op->cache.head_size);
    job.norms_queries = op->query_norm.buffer != NULL;
    job.norms_keys = op->key_norm.buffer != NULL;
    job.rotates = op->rope_table.buffer != NULL;
    job.epsilon = op->epsilon;
    const lk_operand operands[] = {
        {"cursors", op->cursors},   {"slots", op->table.slots},     {"heads", op->heads},
        {"keys", op->cache.keys},   {"values", op->cache.values},   {"query_norm", op->query_norm},
        {"key_norm", op->key_norm}, {"rope_table", op->rope_table}, {0}};
    lk_plan_add(plan,
                &(lk_launch){"rope_kv", .operands = operands, LK_JOB(job), .groups_y = heads});
}

void lk_add_attend(lk_plan *plan, const lk_op *general)
{
    const lk_attend_op *op = &general->attend;
    lk_attention_job job = job_of(&op->cache, op->table, op->query_heads, op->stride);
    job.has_lengths = op->lengths.buffer != NULL;
    job.has_bias = op->bias.buffer != NULL;
    job.reach = (uint32_t)op->reach;
    job.scale = op->scale;
    const lk_operand operands[] = {{"cursors", op->cursors},
                                   {"slots", op->table.slots},
                                   {"heads", op->queries},
                                   {"keys", op->cache.keys},
                                   {"values", op->cache.values},
                                   {"lengths", op->lengths},
                                   {"bias", op->bias},
                                   {"out", op->out},
                                   {0}};
    lk_plan_add(
        plan, &(lk_launch){
                  "attend", {op->cache.type}, operands, LK_JOB(job), .groups_y = op->query_heads});
}

void lk_add_reorder(lk_plan *plan, const lk_op *general)
{
    const lk_reorder_op *op = &general->reorder;
    const size_t stride = op->table.stride;
    const uint32_t job[] = {0, (uint32_t)stride};
    const lk_operand operands[] = {
        {"cursors", op->cursors},
        {"slots", op->table.slots},
        {"parents", op->parents},
        {"saved", lk_plan_memory(plan, plan->max_inputs, stride * sizeof(uint32_t), NULL)},
        {0}};
    for (uint32_t saves = 2; saves--;)
        lk_plan_add(plan, &(lk_launch){"reorder",
                                       {saves},
                                       operands,
                                       LK_JOB(job),
                                       .groups_y = lk_div_up(stride, LK_THREADS)});
}
