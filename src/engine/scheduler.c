/* The scheduler: continuous batching with chunked prompts, as in vLLM.
 *
 * There is no prompt phase and no generation phase. Each running row gets one token of a step. What
 * is left of the step's budget goes to the tasks that are further behind their known tokens, the
 * oldest first, and then to tasks that wait. When the cache has no room, the newest task gives up
 * its rows and waits at the head of the queue. Its tokens are known, so it only has to catch up. */
#include "base/memory.h"
#include "engine/engine.h"

/* Enough scored tokens a step to share one read of the weights, within 40 MiB of logits. */
#define MAX_SCORED 64
#define MAX_SCORED_LOGITS ((size_t)10 << 20)

/* ---- The lists ---- */

static lk_task_list *list_of(lk_engine *e, const lk_task *task)
{
    return task->place == LK_TASK_RUNS ? &e->running : &e->waiting;
}

static size_t *count_of(lk_engine *e, const lk_task *task)
{
    return task->place == LK_TASK_RUNS ? &e->stats.running : &e->stats.waiting;
}

/* Into the list of its place, before `next` or at the end. */
static void link_task(lk_engine *e, lk_task *task, lk_task *next)
{
    lk_task_list *list = list_of(e, task);
    task->next = next;
    task->previous = next ? next->previous : list->last;
    *(task->previous ? &task->previous->next : &list->first) = task;
    *(next ? &next->previous : &list->last) = task;
    ++*count_of(e, task);
}

static void unlink_task(lk_engine *e, const lk_task *task)
{
    lk_task_list *list = list_of(e, task);
    *(task->previous ? &task->previous->next : &list->first) = task->next;
    *(task->next ? &task->next->previous : &list->last) = task->previous;
    --*count_of(e, task);
}

void lk_scheduler_queue(lk_engine *e, lk_task *task)
{
    link_task(e, task, NULL);
}

/* ---- Rows ---- */

static lk_status claim_rows(lk_engine *e, lk_task *task)
{
    const size_t before = e->row_room, width = lk_task_width(task);
    LK_TRY(lk_reserve(&e->rows, &e->row_room, e->rows_in_use, 1));
    memset(e->rows + before, 0, e->row_room - before);
    if (!(task->rows = lk_alloc(width, sizeof *task->rows)))
        return LK_ERR_MEMORY;
    uint8_t *row = e->rows;
    for (size_t i = 0; i < width; i++) {
        row = memchr(row, 0, e->row_room - (size_t)(row - e->rows));
        *row = 1;
        task->rows[i] = (uint32_t)(row - e->rows);
    }
    return LK_OK;
}

static void leave_running(lk_engine *e, lk_task *task)
{
    for (size_t i = lk_task_width(task); task->rows && i--;) {
        e->decoder->ops->close(e->decoder, task->rows[i]);
        e->rows[task->rows[i]] = 0;
    }
    free(task->rows);
    task->rows = NULL;
    task->opened = task->chunk = task->outputs = task->drafted = 0;
    task->chooses_again = 0;
    e->rows_in_use -= lk_task_width(task);
}

void lk_scheduler_remove(lk_engine *e, lk_task *task)
{
    lk_request *request = task->request;
    if (task->place == LK_TASK_RUNS) {
        leave_running(e, task);
        e->row_cap = lk_add(e->row_cap, lk_task_width(task));
    }
    unlink_task(e, task);
    task->place = LK_TASK_GONE;
    free(task->ids);
    if (!e->running.first && !e->waiting.first)
        e->row_cap = SIZE_MAX;
    if (!--request->in_engine)
        lk_request_trim(request);
}

static void put_back(lk_engine *e, lk_task *task)
{
    if (task->ended) {
        lk_scheduler_remove(e, task);
        return;
    }
    e->stats.preemptions += task->has_run != 0;
    task->lost_length = lk_max(task->lost_length, task->has_run ? task->computed : 0);
    task->has_run = 0;
    if (task->request->kind->release)
        task->request->kind->release(task, 1);
    leave_running(e, task);
    unlink_task(e, task);
    task->place = LK_TASK_WAITS;
    link_task(e, task, e->waiting.first);
}

/* For a task that has no room even alone. Shared pages and a window can take more than it needs, so
 * it first tries without them. */
static void retry_or_fail(lk_engine *e, lk_task *task, lk_status status)
{
    if (task->frugal++)
        lk_task_fail(task, status);
    put_back(e, task);
}

/* ---- One task's part in a step ---- */

static void count_prompt(lk_engine *e, const lk_task *task, size_t read, size_t cached)
{
    lk_timings *const all[] = {&e->timings, &task->request->results->timings};
    for (size_t i = 0; i < LK_COUNT(all); i++) {
        all[i]->prompt_tokens += read;
        all[i]->cached_tokens += cached;
    }
    e->step.prompt_tokens += read;
}

static lk_status open_task(lk_engine *e, lk_task *task, lk_opening *opening)
{
    const lk_request *r = task->request;
    if (!task->ids) {
        LK_TRY(lk_reserve(&task->ids, &task->id_room, r->id_count, sizeof *task->ids));
        memcpy(task->ids, r->ids, r->id_count * sizeof *task->ids);
        task->id_count = r->id_count;
    }
    LK_TRY(claim_rows(e, task));
    const lk_task *before = task->previous;
    *opening = (lk_opening){.prefix = {task->ids, lk_task_wanted(task),
                                       r->source_count ? r->source : NULL, r->source_count},
                            .width = lk_task_width(task),
                            .reorders = lk_task_width(task) > 1,
                            .max_length = r->sampling.history_count - 1 + r->max_tokens,
                            .reuses = !task->frugal && !(r->params.flags & LK_GENERATE_NO_REUSE),
                            .copies_last = before && before->request == r && !before->generated &&
                                           !task->generated};
    LK_TRY(e->decoder->ops->open(e->decoder, task->rows[0], opening));
    task->opened = 1;
    task->computed = opening->length;
    return LK_OK;
}

static lk_status reserve(const lk_engine *e, const lk_task *task, size_t length)
{
    for (size_t i = 0; i < task->opened; i++)
        LK_TRY(e->decoder->ops->reserve(e->decoder, task->rows[i], length));
    return LK_OK;
}

/* How far the task could go in this step. A search's beams part after the prompt has been read. */
static size_t reach_of(const lk_engine *e, const lk_task *task)
{
    const size_t wanted = lk_task_wanted(task);
    if (task->request->kind != &lk_scoring_kind)
        return wanted + (lk_task_width(task) == 1 || task->computed == wanted);
    const size_t most = lk_min(MAX_SCORED, MAX_SCORED_LOGITS / e->decoder->vocab);
    return lk_min(task->id_count, wanted + (e->decoder->max_inputs ? most : 1));
}

static int lacks_room(lk_status status)
{
    return status == LK_ERR_LIMIT || status == LK_ERR_MEMORY;
}

/* Takes room for all its known tokens, or a prompt that cannot end could fill the cache. */
static lk_status make_room(lk_engine *e, lk_task *task)
{
    const size_t reach = reach_of(e, task);
    for (; task->computed == lk_task_wanted(task) && task->opened < lk_task_width(task);
         task->opened++) {
        const lk_status status = e->decoder->ops->fork(e->decoder, task->rows[task->opened],
                                                       *task->rows, task->computed);
        if (status != LK_OK) {
            e->decoder->ops->close(e->decoder, task->rows[task->opened]);
            return status;
        }
    }
    /* A search that starts over waits until it can get further than before. The oldest task never
     * waits, and would be left with that room for only some of its rows. */
    const int waits = task->opened > 1 && !task->generated && task != e->running.first;
    LK_TRY(reserve(e, task, waits ? lk_max(reach, task->lost_length + 1) : reach));
    const lk_status status =
        task->request->kind->prepare ? task->request->kind->prepare(task) : LK_OK;
    if (status != LK_OK && !lacks_room(status))
        lk_task_fail(task, status);
    return status;
}

/* Counts what a task has found in the cache. Returns the tokens that the decoder reads for it. */
static size_t count_opening(lk_engine *e, lk_task *task, const lk_opening *opening)
{
    const size_t read = opening->prefix.source_count + opening->length - opening->cached;
    if (!task->has_started)
        for (size_t i = 0; i < task->request->params.n_best; i++)
            lk_task_result(task)[i].result.cached = opening->cached;
    count_prompt(e, task, opening->copies_last && !e->decoder->max_inputs ? 0 : read,
                 task->has_started ? 0 : opening->cached);
    task->has_started = task->has_run = 1;
    return read;
}

static lk_status schedule(lk_engine *e, lk_task *task, size_t *budget)
{
    lk_decoder *decoder = e->decoder;
    lk_opening opening = {0};
    decoder->alone = e->running.first == e->running.last;
    if (!task->opened)
        LK_TRY(open_task(e, task, &opening));
    LK_TRY(make_room(e, task));
    if (!task->has_run)
        *budget -= lk_min(*budget, count_opening(e, task, &opening));

    const size_t wanted = lk_task_wanted(task);
    task->chunk = 1 + lk_min(reach_of(e, task) - task->computed - 1, *budget);
    *budget -= task->chunk - 1;
    const size_t end = task->computed + task->chunk;
    task->drafted = 0;
    task->outputs = end > wanted ? (end - wanted) * task->opened : 0;
    /* A prompt's last token counts too, unless it is an encoder-decoder's start token. */
    const size_t last = end > wanted && !task->generated && decoder->start_token < 0 &&
                        (decoder->max_inputs || !opening.copies_last);
    count_prompt(e, task, lk_min(end, wanted) - task->computed + last, 0);
    if (decoder->ops->record)
        decoder->ops->record(decoder, *task->rows, task->ids, lk_min(end, task->id_count));
    e->step.inputs += task->chunk * task->opened;
    e->step.outputs += task->outputs;
    return LK_OK;
}

/* ---- The step ---- */

/* The rows that must be free for a task to start. The runtime can exceed max_rows, so a wide search
 * need not hold up the queue until the longest of a few results has ended. */
static size_t rows_to_start(const lk_engine *e, const lk_task *task)
{
    const size_t width = lk_task_width(task);
    if (!e->decoder->max_inputs) /* a static batch keeps a prompt's samples together */
        return width + (task->sample ? 0 : task->request->task_count - 1);
    return e->decoder->ops->forward ? width : lk_min(width, lk_div_up(e->stats.max_rows, 2));
}

/* Moves the head of the queue to the running tasks if the step has room for it. None passes a
 * prompt that is still being read, whose tokens it might share. */
static lk_task *admit(lk_engine *e, size_t *budget)
{
    lk_task *task = e->waiting.first;
    const lk_task *last = e->running.last;
    if (!task)
        return NULL;
    const size_t width = lk_task_width(task), needed = rows_to_start(e, task);
    if (last &&
        (e->rows_in_use + needed > e->stats.max_rows ||
         e->rows_in_use + lk_max(width, needed) > lk_min(e->decoder->max_rows, e->row_cap) ||
         last->computed + last->chunk < lk_task_wanted(last) ||
         (*budget < needed && e->step_tokens > e->rows_in_use)))
        return NULL;
    *budget -= lk_min(*budget, width);
    unlink_task(e, task);
    task->place = LK_TASK_RUNS;
    link_task(e, task, NULL);
    e->rows_in_use += width;
    return task;
}

static lk_status schedule_all(lk_engine *e)
{
    size_t budget = e->step_tokens - lk_min(e->step_tokens, e->rows_in_use);
    int admits = 1;
    for (lk_task *task = e->running.first; task || (admits && (task = admit(e, &budget)));) {
        const lk_status status = task->ended ? LK_ERR_CANCELLED : schedule(e, task, &budget);
        if (status == LK_OK) {
            task = task->next;
        } else if (task->ended || status == LK_ERR_UNSUPPORTED) {
            lk_task_fail(task, status);
            lk_task *next = task->next;
            lk_scheduler_remove(e, task);
            task = next;
        } else if (!lacks_room(status)) {
            return status; /* the decoder's fault, and not the task's */
        } else if (task != e->running.last) {
            put_back(e, e->running.last);
            admits = 0;
        } else {
            if (task == e->running.first)
                retry_or_fail(e, task, status);
            else
                put_back(e, task);
            break;
        }
    }
    return LK_OK;
}

/* The steps that can be queued at once: while every row only generates, and has tokens and room. */
static size_t choose_window(const lk_engine *e)
{
    size_t steps = e->step.inputs == e->step.outputs ? LK_MAX_WINDOW : 1;
    for (const lk_task *task = e->running.first; task && steps > 1; task = task->next) {
        const lk_request *r = task->request;
        steps =
            task->frugal ? 1 : lk_min(steps, lk_min(r->window, r->max_tokens - task->generated));
    }
    for (const lk_task *task = e->running.first; task && steps > 1; task = task->next)
        if (reserve(e, task, task->computed + steps) != LK_OK)
            return 1;
    return steps;
}

lk_status lk_scheduler_plan(lk_engine *e)
{
    e->step.inputs = e->step.outputs = e->step.prompt_tokens = 0;
    while (!e->step.inputs && (e->running.first || e->waiting.first))
        LK_TRY(schedule_all(e));
    e->step.window = choose_window(e);
    lk_drafter_plan(&e->drafter, &e->step, e->running.first, (uint32_t)e->row_room);
    return LK_OK;
}

void lk_scheduler_abandon(lk_engine *e, lk_status status, int too_large)
{
    if (e->decoder->ops->forget)
        e->decoder->ops->forget(e->decoder);
    if (too_large && e->running.first == e->running.last)
        retry_or_fail(e, e->running.first, status);
    else if (too_large)
        e->row_cap = e->rows_in_use / 2;
    for (lk_task *task = e->running.last, *previous; task; task = previous) {
        previous = task->previous;
        put_back(e, task);
    }
}
