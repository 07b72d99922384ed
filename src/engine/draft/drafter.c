#include "engine/draft/drafter.h"

#include "base/memory.h"

/* Where a draft must be likelier than this, the batch has taken the room, and nothing is guessed.
 * Likelier drafts exist, but gain little, and nothing if they only hurry a row that ends before the
 * others. */
#define HOPELESS 0.4
/* Trees grow to twice the step's room together, and are then pruned. Roots and callers' drafts are
 * within that room, and a caller's tree is lent the most nodes before it is known. */
#define TREE_NODES (3 * LK_MAX_DRAFT_INPUTS + LK_MAX_DRAFTS)

void lk_drafter_init(lk_drafter *d, lk_decoder *decoder, const lk_engine_params *params,
                     size_t step_tokens)
{
    const double slope =
        params->draft_cost > 0 ? params->draft_cost : decoder->device->backend->draft_cost;
    *d = (lk_drafter){decoder,
                      .max_inputs = lk_min(step_tokens, LK_MAX_DRAFT_INPUTS),
                      .cost = {slope, .learns = params->draft_cost == 0, .slope = slope},
                      .spell = params->spell,
                      .spell_user = params->spell_user,
                      .model = params->draft_model};
    lk_mixer_init(&d->mixers[0]);
    lk_mixer_init(&d->mixers[1]);
}

void lk_drafter_free(lk_drafter *d)
{
    free(d->successors);
    free(d->nodes);
}

static int may_draft(const lk_drafter *d, const lk_task *task)
{
    const lk_generate_params *p = &task->request->params;
    return task->request->kind == &lk_sampling_kind && task->outputs && !task->ended &&
           !task->frugal && !(p->flags & LK_GENERATE_NO_DRAFTS) &&
           (d->decoder->exact || p->draft || p->flags & LK_GENERATE_INEXACT_DRAFTS);
}

/* Drops the guesses that cannot be right, and all that follow them. */
static void take_callers_drafts(const lk_drafter *d, lk_task *task)
{
    const size_t most = task->draft->room - 1;
    const lk_generate_params *p = &task->request->params;
    int32_t tokens[LK_MAX_DRAFTS], parents[LK_MAX_DRAFTS];
    size_t nodes[LK_MAX_DRAFTS];
    for (size_t i = 0; i < most; i++)
        parents[i] = (int32_t)i - 1;
    const size_t count = p->draft(p->user, &lk_task_result(task)->result, tokens, parents, most);
    for (size_t i = 0; i < lk_min(count, most); i++) {
        const size_t last = task->draft->count - 1;
        const size_t parent = parents[i] == -1         ? 0
                              : (size_t)parents[i] < i ? nodes[parents[i]]
                                                       : SIZE_MAX;
        const int adds = (d->decoder->ops->branch ? parent <= last : parent == last) &&
                         lk_tree_allows(task, parent, tokens[i]) &&
                         lk_tree_add(task, parent, tokens[i], 1);
        nodes[i] = adds ? last + 1 : SIZE_MAX;
    }
    task->draft->room = task->draft->count;
}

/* Takes the likeliest of all trees' nodes, as many as give the best rate, and returns that rate.
 * The step has `inputs` without them, and each of those counts as a token. */
static double prune(const lk_drafter *d, lk_task *tasks, size_t inputs, int windowed)
{
    lk_task *owners[LK_MAX_DRAFT_INPUTS];
    size_t taken = 0, best = 0;
    double tokens = (double)inputs, rate = tokens / lk_cost_of(&d->cost, inputs, windowed);
    while (inputs + taken < d->max_inputs) {
        lk_task *owner = NULL;
        float likeliest = 0;
        for (lk_task *task = tasks; task; task = task->next) {
            if (lk_task_is_guessed_for(task) && task->drafted + 1 < task->draft->count &&
                task->draft->nodes[task->drafted + 1].probability > likeliest) {
                likeliest = task->draft->nodes[task->drafted + 1].probability;
                owner = task;
            }
        }
        if (!owner)
            break;
        owners[taken++] = owner;
        owner->drafted++;
        tokens += likeliest;
        if (tokens > rate * lk_cost_of(&d->cost, inputs + taken, 0))
            rate = tokens / lk_cost_of(&d->cost, inputs + (best = taken), 0);
    }
    while (taken > best)
        owners[--taken]->drafted--;
    for (lk_task *task = tasks; task; task = task->next) {
        if (lk_task_is_guessed_for(task))
            lk_tree_truncate(task->draft, task->drafted + 1);
        task->drafted = 0;
    }
    return rate;
}

static double guess_all(lk_drafter *d, lk_task *tasks, size_t inputs, int windowed)
{
    const double least = lk_cost_break_even(&d->cost, inputs) * 3 / 4; /* a tile may have room */
    for (lk_task *task = tasks; task; task = task->next)
        if (lk_task_is_guessed_for(task))
            lk_guess_tree(d, task, least);
    return prune(d, tasks, inputs, windowed);
}

/* Gives the task a root, with room for `most` drafts after the nodes that are `used`. */
static int lend_tree(lk_drafter *d, lk_task *task, size_t used, size_t most)
{
    if (!d->nodes && !(d->nodes = lk_alloc(TREE_NODES, sizeof *d->nodes)))
        return 0;
    if (!task->draft && !(task->draft = lk_alloc(1, sizeof *task->draft)))
        return 0;
    task->draft->nodes = d->nodes + used;
    task->draft->room = 1 + lk_min(most, LK_MAX_DRAFTS);
    lk_tree_reset(task->draft);
    return 1;
}

static int can_guess_for(lk_drafter *d, const lk_task *task)
{
    if (!d->successors && !(d->successors = lk_alloc(LK_SUCCESSOR_BUCKETS, sizeof *d->successors)))
        return 0;
    return lk_suffix_update(&task->draft->suffixes, task->ids, task->id_count) == LK_OK;
}

/* Takes the callers' drafts, and returns the inputs with those. Sets `timed` if there are tasks to
 * guess for. */
static size_t plant_trees(lk_drafter *d, lk_task *tasks, size_t rows)
{
    const int pays = lk_cost_break_even(&d->cost, rows) < HOPELESS;
    size_t inputs = rows, used = 0;
    for (lk_task *task = tasks; task && inputs < d->max_inputs; task = task->next) {
        const int given = task->request->params.draft != NULL;
        const size_t most =
            lk_min(d->max_inputs - inputs, given ? SIZE_MAX : 2 * d->max_inputs / rows);
        if (!(given || pays) || !may_draft(d, task) || !lend_tree(d, task, used, most))
            continue;
        if (given) {
            take_callers_drafts(d, task);
            inputs += task->draft->count - 1;
        } else if (can_guess_for(d, task)) {
            task->draft->drafter = d;
            d->timed = 1;
        }
        used += task->draft->room;
    }
    return inputs;
}

void lk_drafter_plan(lk_drafter *d, lk_step *step, lk_task *tasks, uint32_t spare_row)
{
    const size_t rows = step->inputs;
    d->mask = step->mask;
    d->timed = 0;
    d->model_seconds = 0;
    for (const lk_task *task = tasks; task; task = task->next) {
        if (!task->draft)
            continue;
        lk_tree_truncate(task->draft, 0);
        task->draft->drafter = NULL;
        task->draft->model_count = 0;
    }
    if (!rows || rows != step->outputs || rows >= d->max_inputs || !d->decoder->max_inputs ||
        !d->decoder->rewinds)
        return;

    const size_t inputs = plant_trees(d, tasks, rows);
    if (d->timed) {
        const int windowed = step->window > 1 && inputs == rows;
        const double rate = guess_all(d, tasks, inputs, windowed);
        const size_t length = d->model ? lk_draft_model_length(d, tasks, inputs, rate) : 0;
        if (length) {
            lk_draft_model_run(d, tasks, length);
            guess_all(d, tasks, inputs, windowed);
        }
    }
    for (lk_task *task = tasks; task; task = task->next)
        if (task->draft && task->draft->count)
            lk_tree_place(task, step, &spare_row);
    if (step->inputs > rows)
        step->window = 1;
}

void lk_drafter_time(lk_drafter *d, const lk_step *step, double seconds)
{
    lk_cost_drift(&d->cost);
    if (d->timed)
        lk_cost_observe(&d->cost, step->inputs, step->window > 1,
                        (seconds - d->model_seconds) / (double)step->window);
}
