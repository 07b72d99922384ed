/* Dispatches for attention, and for the ops that fill the KV cache and its slot table. */
#include "backend/webgpu/runtime/ops.h"

#define FEW_INPUTS 4
#define MAX_HEADS 4 /* of a workgroup of attend */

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

/* A few inputs fill a GPU only with a workgroup for each head. For more, the query heads of a KV
 * head are shared out evenly among the fewest workgroups. */
static void add_splits(lk_plan *plan, const lk_attend_op *op, lk_launch launch)
{
    const size_t sharing = op->query_heads / op->cache.heads, parts = lk_div_up(sharing, MAX_HEADS);
    launch.shader = "attend";
    launch.constants[0] = op->cache.type;
    launch.constants[1] = (uint32_t)lk_head_stride(&op->cache);
    launch.constants[2] = 1;
    launch.groups_y = op->query_heads * LK_KV_SPLITS;
    if (sharing > 1) {
        launch.max_inputs = FEW_INPUTS;
        lk_plan_add(plan, &launch);
        launch.constants[2] = (uint32_t)lk_div_up(sharing, parts);
        launch.groups_y = op->cache.heads * parts * LK_KV_SPLITS;
        launch.min_inputs = FEW_INPUTS + 1;
        launch.max_inputs = 0;
    }
    lk_plan_add(plan, &launch);
}

void lk_add_attend(lk_plan *plan, const lk_op *general)
{
    const lk_attend_op *op = &general->attend;
    lk_attention_job job = job_of(&op->cache, op->table, op->query_heads, op->stride);
    job.has_lengths = op->lengths.buffer != NULL;
    job.has_bias = op->bias.buffer != NULL;
    job.reach = (uint32_t)op->reach;
    job.scale = op->scale;
    const size_t columns = op->query_heads * op->cache.head_size;
    const lk_memory rounded = lk_rounded_output(plan, op->out, columns);
    job.rounds = rounded.buffer != NULL;
    const size_t partials_size =
        op->query_heads * (LK_PARTIAL_VALUES + op->cache.head_size) * LK_KV_SPLITS * sizeof(float);
    /* The inputs take turns if their partial results do not fit one binding. */
    const size_t most =
        lk_min(plan->max_inputs, lk_max(plan->gpu->binding_limit / partials_size, 1));
    const lk_memory partials = lk_plan_scratch(plan, &plan->partials, most, partials_size);
    const lk_operand operands[] = {{"cursors", op->cursors},
                                   {"slots", op->table.slots},
                                   {"heads", op->queries},
                                   {"keys", op->cache.keys},
                                   {"values", op->cache.values},
                                   {"lengths", op->lengths},
                                   {"bias", op->bias},
                                   {"partials", partials},
                                   {"out", op->out},
                                   {"int8_inputs", rounded},
                                   {0}};
    for (; job.first_input < plan->max_inputs; job.first_input += (uint32_t)most) {
        const lk_launch merge = {"merge",
                                 {job.head_size},
                                 operands,
                                 LK_JOB(job),
                                 .groups_y = lk_div_up(columns, LK_QUAD_COLUMNS),
                                 .first_input = job.first_input,
                                 .input_count = most};
        add_splits(plan, op, merge);
        lk_plan_add(plan, &merge);
    }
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
