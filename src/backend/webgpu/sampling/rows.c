#include "backend/webgpu/sampling/rows.h"

#include <assert.h>

#define CHUNK 4096
#define CHUNK_STATS_SIZE 32
#define CHUNK_BUCKETS_SIZE ((size_t)LK_BUCKET_PLANES * LK_THREADS * sizeof(uint32_t))
#define PENALIZED 255 /* as the logits' type: read the scores again */

static_assert(sizeof(lk_row_result) == 32, "as parts/sequence.wgsl has it");

static size_t chunk_count(const lk_rows *r)
{
    return lk_div_up(r->job.vocab, CHUNK);
}

void lk_rows_allocate(lk_plan *plan, lk_rows *r, const lk_task *tasks)
{
    const size_t count = plan->max_inputs, word = sizeof(uint32_t);
    const size_t row_size = lk_round_up(r->job.vocab, 4) * word;
    r->job.result_words = lk_result_words(&r->job);
    r->tasks = lk_plan_memory(plan, count, sizeof *tasks, tasks);
    r->results = lk_plan_memory(plan, count, r->job.result_words * word, NULL);
    r->scores = lk_plan_memory(plan, count, row_size, NULL);
    r->maxima = lk_plan_memory(plan, count, chunk_count(r) * 2 * LK_THREADS * word, NULL);
    r->summaries = lk_plan_memory(plan, count, chunk_count(r) * CHUNK_STATS_SIZE, NULL);
}

/* `tokens` and `out` are those of lk_rows_score(). */
static void add_with(lk_plan *plan, const lk_rows *r, lk_launch launch, lk_memory tokens,
                     lk_memory out)
{
    const lk_operand operands[] = {{"logits", r->logits},
                                   {"bias", r->bias},
                                   {"masks", r->masks},
                                   {"pool", r->words},
                                   {"tasks", r->tasks},
                                   {"results", r->results},
                                   {"scores", r->scores},
                                   {"summaries", r->summaries},
                                   {"maxima", r->maxima},
                                   {"tallies", r->tallies},
                                   {"tokens", tokens},
                                   {"out", out},
                                   {0}};
    launch.operands = operands;
    launch.job = &r->job;
    launch.job_size = sizeof r->job;
    lk_plan_add(plan, &launch);
}

static void add(lk_plan *plan, const lk_rows *r, lk_launch launch)
{
    add_with(plan, r, launch, (lk_memory){0}, (lk_memory){0});
}

/* The penalties and then the buckets use `tallies`, which takes at least so many bytes a row. */
static void add_row_stats(lk_plan *plan, lk_rows *r, size_t tallies_size)
{
    if (r->penalties)
        tallies_size = lk_max(tallies_size, lk_round_up(r->job.vocab, 4) * sizeof(uint32_t));
    if (tallies_size)
        r->tallies = lk_plan_memory(plan, plan->max_inputs, tallies_size, NULL);
    add(plan, r,
        (lk_launch){"row_stats", {r->type, r->bias.buffer != NULL}, .groups_y = chunk_count(r)});
    if (r->penalties) {
        add(plan, r, (lk_launch){"penalties", .groups_y = chunk_count(r)});
        add(plan, r, (lk_launch){"row_stats", {PENALIZED}, .groups_y = chunk_count(r)});
    }
}

/* Buckets gain nothing in a row of one chunk, and a batch that fills the GPU can do without them.
 */
void lk_rows_draw(lk_plan *plan, lk_rows *rows)
{
    const size_t size = chunk_count(rows) * CHUNK_BUCKETS_SIZE;
    const uint32_t buckets =
        chunk_count(rows) > 1 && plan->max_inputs * size <= plan->gpu->binding_limit;
    add_row_stats(plan, rows, buckets ? size : 0);
    add(plan, rows, (lk_launch){"weigh", {buckets}, .groups_y = chunk_count(rows)});
    add(plan, rows, (lk_launch){.shader = "draw", .constants = {buckets}});
    if (rows->job.top)
        add(plan, rows, (lk_launch){.shader = "rank", .constants = {0}});
}

void lk_rows_rank(lk_plan *plan, lk_rows *rows)
{
    add_row_stats(plan, rows, 0);
    add(plan, rows, (lk_launch){.shader = "rank", .constants = {1}});
}

void lk_rows_score(lk_plan *plan, lk_rows *rows, lk_memory tokens, lk_memory out)
{
    add_row_stats(plan, rows, 0);
    add_with(plan, rows, (lk_launch){.shader = "logprob"}, tokens, out);
}

lk_status lk_task_set(lk_gpu *gpu, lk_task *task, const lk_sample_params *p, lk_memory words,
                      size_t base)
{
    const size_t count = lk_task_words(p);
    int32_t *packed = malloc(lk_max(count, 1) * sizeof *packed);
    if (!packed)
        return lk_gpu_no_memory(gpu);
    lk_task_describe(task, p, packed, base);
    const lk_memory to = {words.buffer, base * sizeof *packed, count * sizeof *packed};
    const lk_status status = lk_gpu_write(gpu, to, packed);
    free(packed);
    return status;
}
