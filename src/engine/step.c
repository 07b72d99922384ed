/* Runs a step that is laid out, reads it back, and hands it to its tasks. */
#include "engine/step.h"

#include "base/clock.h"
#include "base/memory.h"

/* The time in a decoder and its device is not the scheduler's. */
static lk_status run(lk_step *step, size_t inputs, lk_plan *const *choices, int reorders)
{
    const double start = lk_seconds();
    const lk_status status =
        lk_decoder_run(step->decoder, inputs, step->outputs, choices, reorders);
    step->model_seconds += lk_seconds() - start;
    return status;
}

static lk_status write_operand(const lk_step *step, lk_operand_name name)
{
    const lk_step_operand *o = &step->operands[name];
    return o->size ? lk_write(step->decoder->device, o->memory, o->staged, o->size) : LK_OK;
}

static lk_status write_parents(const lk_step *step)
{
    return lk_write(step->decoder->device, step->decoder->parents, step->parents,
                    step->outputs * sizeof *step->parents);
}

/* The bytes of an operand that the host needs. */
static size_t size_to_read(const lk_step *step, lk_operand_name name)
{
    const unsigned need = name == LK_SEARCHES                ? LK_STEP_DEVICE_SELECTS
                          : name == LK_CANDIDATES            ? LK_STEP_HOST_SELECTS
                          : name == LK_UNBUDGETED_CANDIDATES ? LK_STEP_UNBUDGETED
                                                             : 0;
    return (step->needs & need) == need ? step->operands[name].size : 0;
}

static lk_status start_readback(const lk_step *step)
{
    lk_device *device = step->decoder->device;
    lk_memory slices[LK_MASKS - LK_SEARCHES];
    for (lk_operand_name name = LK_SEARCHES; name < LK_MASKS; name++)
        slices[name - LK_SEARCHES] =
            lk_slice(step->operands[name].memory, 0, size_to_read(step, name));
    return device->backend->readback_start(device, step->readback, slices, LK_COUNT(slices));
}

lk_status lk_step_launch(lk_step *step, lk_task *tasks)
{
    const int reorders = (step->needs & LK_STEP_DEVICE_SELECTS) != 0;
    const double start = lk_seconds();
    LK_TRY(lk_decoder_start(step->decoder));
    step->model_seconds += lk_seconds() - start;
    LK_TRY(lk_decoder_write_inputs(step->decoder, step->tokens, step->cursors, step->inputs));
    for (lk_operand_name name = LK_SEQUENCES; name <= LK_SEARCHES; name++)
        LK_TRY(write_operand(step, name));
    if (reorders)
        LK_TRY(write_parents(step));

    size_t inputs = step->inputs;
    if (step->operands[LK_MASKS].size) { /* the masks are made while the model runs */
        LK_TRY(run(step, inputs, NULL, 0));
        inputs = 0;
        for (lk_task *task = tasks; task; task = task->next)
            if (task->outputs && !task->ended && task->request->guard)
                LK_TRY(task->request->kind->mask(task, step));
    }
    if (step->needs & LK_STEP_UNBUDGETED)
        LK_TRY(run(step, 0, (lk_plan *[]){step->plans.unbudgeted, NULL}, 0));
    for (size_t i = 0; i < step->window; i++, inputs = step->inputs)
        LK_TRY(run(step, inputs, step->choices, reorders));
    step->timings->steps += step->outputs ? step->window : 0;
    return start_readback(step);
}

lk_status lk_step_await(lk_step *step, int waits, int *arrived)
{
    lk_device *device = step->decoder->device;
    const void *data = NULL;
    const double start = lk_seconds();
    const lk_status status = device->backend->readback_finish(device, step->readback, waits, &data);
    step->model_seconds += lk_seconds() - start;
    if (!(*arrived = status == LK_OK && data))
        return status;
    for (lk_operand_name name = LK_SEARCHES; name < LK_MASKS; name++) {
        step->operands[name].read = data;
        data = (const char *)data + size_to_read(step, name);
    }
    step->timings->read_backs += step->outputs != 0;
    return LK_OK;
}

/* Samples again from the logits, which are still there, so the decoder need not rewind. */
static lk_status choose_again(lk_step *step, lk_task *tasks)
{
    lk_sequence *sequences = (lk_sequence *)step->operands[LK_SEQUENCES].staged;
    int arrived;
    for (lk_task *task = tasks; task; task = task->next) {
        if (task->chooses_again && !task->ended)
            LK_TRY(task->request->kind->mask(task, step));
        else if (task->outputs)
            sequences[task->first_output].finish = LK_FINISH_LENGTH;
    }
    LK_TRY(write_operand(step, LK_SEQUENCES));
    LK_TRY(run(step, 0, (lk_plan *[]){*step->choices, NULL}, 0));
    LK_TRY(start_readback(step));
    LK_TRY(lk_step_await(step, 1, &arrived));
    for (lk_task *task = tasks; task; task = task->next)
        if (task->chooses_again && !task->ended && !task->request->results->cancelled)
            task->request->kind->take(task, step);
    return LK_OK;
}

/* The device may have gone further than the task: on wrong drafts, or past its end. */
static lk_status settle(const lk_step *step, lk_task *task)
{
    lk_decoder *decoder = step->decoder;
    const size_t fed = task->computed + task->chunk + task->drafted + step->window - 1;
    task->computed = lk_min(fed, lk_task_wanted(task));
    task->chooses_again = 0;
    if (decoder->ops->record)
        decoder->ops->record(decoder, *task->rows, task->ids,
                             lk_min(task->computed, task->id_count));
    if (task->computed == fed || task->ended || task->request->results->cancelled)
        return LK_OK;
    return decoder->ops->rewind(decoder, *task->rows, task->computed);
}

lk_status lk_step_deliver(lk_step *step, lk_task *tasks)
{
    for (lk_task *task = tasks; task; task = task->next)
        if (task->outputs && !task->ended && !task->request->results->cancelled)
            task->request->kind->take(task, step);
    if (step->needs & LK_STEP_CHOOSES_AGAIN)
        LK_TRY(choose_again(step, tasks));
    if (step->needs & LK_STEP_HOST_SELECTS) {
        LK_TRY(write_parents(step));
        LK_TRY(run(step, 0, NULL, 1));
    }
    for (lk_task *task = tasks; task; task = task->next)
        LK_TRY(settle(step, task));
    return LK_OK;
}
