/* Lays a step out in host memory, and gives it device buffers and plans that are large enough. */
#include "base/memory.h"
#include "engine/step.h"
#include "rules/lists.h"

static size_t mask_size(const lk_step *step)
{
    return LK_MASK_WORDS(step->decoder->vocab) * sizeof(uint32_t);
}

lk_status lk_step_create(lk_step *step, lk_decoder *decoder, lk_timings *timings)
{
    *step = (lk_step){decoder, timings, .arena.device = decoder->device};
    step->mask = lk_alloc(1, mask_size(step));
    step->other_mask = lk_alloc(1, mask_size(step));
    return step->mask && step->other_mask ? LK_OK : LK_ERR_MEMORY;
}

static void drop_plans(lk_step *step)
{
    lk_arena_clear(&step->arena);
    memset(&step->plans, 0, sizeof step->plans);
}

void lk_step_destroy(lk_step *step)
{
    lk_device *device = step->decoder->device;
    drop_plans(step);
    device->backend->readback_destroy(device, step->readback);
    for (lk_step_operand *o = step->operands; o < step->operands + LK_OPERANDS; o++) {
        lk_memory_free(device, &o->memory);
        free(o->staged);
    }
    free(step->tokens);
    free(step->cursors);
    free(step->parents);
    free(step->mask);
    free(step->other_mask);
}

/* ---- Staging ---- */

uint32_t lk_step_take(lk_step *step, lk_operand_name name, size_t size)
{
    lk_step_operand *o = &step->operands[name];
    const size_t at = o->size;
    o->size += lk_round_up(size, 8);
    if (step->status == LK_OK && o->size / sizeof(uint32_t) >= UINT32_MAX)
        step->status = lk_fail(LK_ERR_LIMIT, "a step is limited to 2^32 tokens of histories");
    if (step->status == LK_OK && name <= LK_SEARCHES)
        step->status = lk_reserve(&o->staged, &o->staged_room, o->size, 1);
    return (uint32_t)(at / sizeof(uint32_t));
}

static void *staged_at(const lk_step *step, lk_operand_name name, size_t word)
{
    return step->operands[name].staged + word * sizeof(uint32_t);
}

uint32_t lk_step_stage(lk_step *step, lk_operand_name name, size_t size, const void *from,
                       size_t count)
{
    const uint32_t at = lk_step_take(step, name, size);
    if (step->status == LK_OK && count)
        memcpy(staged_at(step, name, at), from, count);
    return at;
}

/* A beam's history has only its prompt, as the device traces the rest. */
uint32_t lk_step_stage_history(lk_step *step, const lk_task *task, size_t more)
{
    const size_t dropped = task->history.dropped, room = lk_task_wanted(task) + 1 + more - dropped;
    return lk_step_stage(step, LK_WORDS, room * sizeof(int32_t), task->ids + dropped,
                         (task->id_count - dropped) * sizeof(int32_t));
}

lk_sequence *lk_step_stage_sequences(lk_step *step, const lk_task *task)
{
    const lk_request *r = task->request;
    lk_sequence *first = (lk_sequence *)staged_at(step, LK_SEQUENCES, 0) + task->first_output;
    const uint32_t lists =
        lk_step_take(step, LK_WORDS, (lk_params_list_words(&r->sampling) + 1) * sizeof(int32_t));
    if (step->status != LK_OK)
        return first;
    *first = lk_sequence_make(r->sampling, staged_at(step, LK_WORDS, lists), lists);
    first->stream += task->sample;
    first->max_tokens = (uint32_t)r->max_tokens;
    first->generated = (uint32_t)task->generated;
    first->step_result = (uint32_t)task->first_output;
    if (r->guard) {
        first->frontier = first->generated;
        step->operands[LK_MASKS].size = step->outputs * mask_size(step);
    }
    const lk_history *history = &task->history;
    const size_t counts_size = history->places.count * sizeof *history->counts;
    lk_history_shorten(history, first);
    first->counted = (uint32_t)history->places.count;
    first->counts = lk_step_stage(step, LK_WORDS, counts_size, history->counts, counts_size);
    for (size_t i = 0; i < task->opened; i++) {
        first[i] = *first;
        if (lk_reads_history(&r->sampling))
            first[i].history = lk_step_stage_history(step, task, step->window);
    }
    return first;
}

void lk_step_need_samples(lk_step *step)
{
    if (!(step->needs & LK_STEP_SAMPLES))
        lk_step_take(step, LK_STEP_RESULTS, step->window * step->outputs * sizeof(lk_step_result));
    step->needs |= LK_STEP_SAMPLES;
}

lk_status lk_step_write_mask(const lk_step *step, lk_operand_name name, size_t output,
                             const uint32_t *mask)
{
    return lk_write_at(step->decoder->device, step->operands[name].memory, output * mask_size(step),
                       mask, mask_size(step));
}

/* Lists the positions `first` to `end` of the task's open rows, from input *at on. */
static void list_inputs(const lk_step *step, const lk_task *task, size_t first, size_t end,
                        size_t *at)
{
    for (size_t i = 0; i < task->opened; i++) {
        for (size_t position = first; position < end; position++, ++*at) {
            step->cursors[*at] = (lk_cursor){task->rows[i], (uint32_t)position};
            step->tokens[*at] = position < task->id_count ? task->ids[position] : 0;
        }
    }
}

static lk_status lay_out(lk_step *step, lk_task *tasks)
{
    LK_TRY(lk_reserve(&step->tokens, &step->token_room, step->inputs, sizeof *step->tokens));
    LK_TRY(lk_reserve(&step->cursors, &step->cursor_room, step->inputs, sizeof *step->cursors));
    LK_TRY(lk_reserve(&step->parents, &step->parent_room, step->inputs, sizeof *step->parents));
    step->needs = 0;
    step->status = LK_OK;
    for (size_t i = 0; i < LK_OPERANDS; i++)
        step->operands[i].size = 0;
    lk_step_take(step, LK_SEQUENCES, step->outputs * sizeof(lk_sequence));
    LK_TRY(step->status);
    /* An output is left alone, unless its task says otherwise. */
    for (uint32_t i = 0; i < step->outputs; i++) {
        step->parents[i] = i;
        ((lk_sequence *)staged_at(step, LK_SEQUENCES, 0))[i] = (lk_sequence){
            .finish = LK_FINISH_LENGTH, .search = LK_NO_SEARCH, .frontier = LK_UNGUARDED};
    }

    size_t output = 0, other = step->outputs;
    for (lk_task *task = tasks; task; task = task->next) {
        const size_t end = task->computed + task->chunk,
                     split = end - (task->outputs - task->drafted) / task->opened;
        task->first_output = output;
        list_inputs(step, task, task->computed, split, &other);
        list_inputs(step, task, split, end, &output);
        output += task->drafted;
        if (task->outputs && !task->ended)
            task->request->kind->stage(task, step);
    }
    return step->status;
}

/* ---- The device ---- */

static lk_status fit_operands(lk_step *step)
{
    lk_device *device = step->decoder->device;
    size_t read = 0;
    for (size_t i = 0; i < LK_OPERANDS; i++) {
        lk_step_operand *o = &step->operands[i];
        read += i >= LK_SEARCHES && i < LK_MASKS ? o->size : 0;
        if (o->size <= o->memory.size)
            continue;
        drop_plans(step);
        LK_TRY(lk_memory_replace(device, &o->memory, lk_max(2 * o->size, 16384)));
    }
    if (step->readback && read <= step->readback_size)
        return LK_OK;
    device->backend->readback_destroy(device, step->readback);
    step->readback = NULL;
    step->readback_size = 0;
    read = lk_max(2 * read, 16384);
    LK_TRY(device->backend->readback_create(device, read, &step->readback));
    step->readback_size = read;
    return LK_OK;
}

static lk_plan *plan_of(lk_step *step, lk_plan **plan, lk_op op)
{
    if (!*plan)
        *plan = lk_arena_plan(&step->arena, &op, 1, step->decoder->output_room);
    return *plan;
}

static lk_op beam_op(const lk_step *step, lk_operand_name masks, lk_operand_name candidates,
                     int selects)
{
    const lk_decoder *d = step->decoder;
    const lk_step_operand *o = step->operands;
    return (lk_op){LK_OP_BEAM,
                   .beam = {{o[LK_SEQUENCES].memory, o[LK_WORDS].memory, .masks = o[masks].memory},
                            d->logits,
                            d->vocab,
                            o[LK_SEARCHES].memory,
                            o[candidates].memory,
                            step->max_candidates,
                            selects,
                            d->tokens,
                            d->parents}};
}

static void choose_plans(lk_step *step)
{
    const lk_decoder *d = step->decoder;
    const lk_step_operand *o = step->operands;
    const lk_batch batch = {o[LK_SEQUENCES].memory, o[LK_WORDS].memory, o[LK_MASKS].memory,
                            o[LK_STEP_RESULTS].memory};
    const int logprobs = (step->needs & LK_STEP_LOGPROBS) != 0,
              drafts = (step->needs & LK_STEP_DRAFTS) != 0,
              selects = (step->needs & LK_STEP_DEVICE_SELECTS) != 0;
    lk_plan **next = step->choices;
    if (step->needs & LK_STEP_SAMPLES)
        *next++ = plan_of(
            step, &step->plans.sample[logprobs + 2 * drafts],
            (lk_op){LK_OP_SAMPLE, .sample = {batch, d->logits, d->vocab, logprobs, drafts}});
    if (o[LK_SEARCHES].size)
        *next++ = plan_of(step, &step->plans.beam[selects],
                          beam_op(step, LK_MASKS, LK_CANDIDATES, selects));
    if (next > step->choices)
        *next++ = plan_of(step, &step->plans.advance,
                          (lk_op){LK_OP_ADVANCE, .advance = {batch, d->cursors, d->tokens}});
    if (o[LK_SCORES].size)
        *next++ = plan_of(step, &step->plans.score,
                          (lk_op){LK_OP_SCORE, .score = {d->logits, d->vocab, o[LK_TARGETS].memory,
                                                         o[LK_SCORES].memory}});
    *next = NULL;
    if (o[LK_UNBUDGETED_MASKS].size)
        plan_of(step, &step->plans.unbudgeted,
                beam_op(step, LK_UNBUDGETED_MASKS, LK_UNBUDGETED_CANDIDATES, 0));
}

lk_status lk_step_prepare(lk_step *step, lk_task *tasks)
{
    const size_t max_candidates = step->max_candidates;
    size_t rows = 0; /* which soon have outputs, even if they now read a prompt */
    for (const lk_task *task = tasks; task; task = task->next)
        rows += lk_task_width(task);
    lk_status status = lay_out(step, tasks);
    if (status == LK_OK)
        status = lk_decoder_prepare(step->decoder, step->inputs, lk_max(step->outputs, rows));
    if (step->epoch != step->decoder->epoch || step->max_candidates != max_candidates ||
        step->arena.status != LK_OK)
        drop_plans(step);
    step->epoch = step->decoder->epoch;
    LK_TRY(status);
    LK_TRY(fit_operands(step));
    choose_plans(step);
    if (step->arena.status != LK_OK) /* so that a smaller step asks for smaller plans */
        step->decoder->input_room = step->decoder->output_room = 0;
    return step->arena.status;
}
