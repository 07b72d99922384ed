#include "sampling/sampler.h"

#include "base/float_mode.h"
#include "base/memory.h"
#include "base/pool.h"

/* One thread's workspace, and the lowest row that failed on it, as messages are thread-local. */
typedef struct thread_state {
    lk_row_workspace *space;
    lk_history_copy history;
    size_t failed_row;
    lk_status status;
    char message[LK_MESSAGE_SIZE];
} thread_state;

struct lk_sampler {
    lk_pool *pool; /* NULL: the calling thread alone */
    const lk_row_calls *calls;
    size_t max_vocab;
    size_t thread_count;
    size_t rows; /* these three are the call in progress */
    lk_row_fn *row_fn;
    const void *call;
    thread_state threads[];
};

lk_status lk_sampler_create(lk_device *device, size_t max_vocab, lk_sampler **out)
{
    LK_TRY(LK_CLEAR(out));
    LK_TRY(lk_check_count("max_vocab", max_vocab, LK_MAX_VOCAB));

    const size_t thread_count = device && device->pool ? device->threads : 1;
    lk_sampler *sampler = lk_alloc(1, sizeof *sampler + thread_count * sizeof(thread_state));
    if (!sampler)
        return LK_ERR_MEMORY;
    sampler->pool = thread_count > 1 ? device->pool : NULL;
    sampler->calls = (device ? device->backend : &lk_cpu_backend)->rows;
    sampler->max_vocab = max_vocab;
    sampler->thread_count = thread_count;
    lk_status status = LK_OK;
    for (size_t i = 0; i < thread_count && status == LK_OK; i++)
        status = sampler->calls->create(device, max_vocab, &sampler->threads[i].space);
    if (status == LK_OK)
        *out = sampler;
    else
        lk_sampler_destroy(sampler);
    return status;
}

void lk_sampler_destroy(lk_sampler *sampler)
{
    for (size_t i = 0; sampler && i < sampler->thread_count; i++) {
        sampler->calls->destroy(sampler->threads[i].space);
        free(sampler->threads[i].history.ids);
    }
    free(sampler);
}

static void run_row(const lk_sampler *sampler, thread_state *own, size_t row)
{
    const lk_row_worker worker = {sampler->calls, own->space, &own->history};
    const lk_status status = sampler->row_fn(worker, sampler->call, row);
    if (status != LK_OK && row < own->failed_row) {
        own->failed_row = row;
        own->status = status;
        lk_error_save(own->message);
    }
}

static void run_rows(void *context, lk_worker *worker)
{
    lk_sampler *sampler = context;
    for (size_t row; lk_worker_take(worker, sampler->rows, &row);)
        run_row(sampler, &sampler->threads[lk_worker_index(worker)], row);
}

lk_status lk_sampler_run_each(lk_sampler *sampler, const char *noun, size_t rows, lk_row_fn *row_fn,
                              const void *call)
{
    const size_t threads = rows > 1 ? sampler->thread_count : 1;
    sampler->rows = rows;
    sampler->row_fn = row_fn;
    sampler->call = call;
    for (size_t i = 0; i < threads; i++)
        sampler->threads[i].failed_row = SIZE_MAX;
    if (threads > 1) {
        lk_pool_run(sampler->pool, run_rows, sampler);
    } else {
        const lk_float_mode mode = lk_float_mode_enter();
        for (size_t row = 0; row < rows; row++)
            run_row(sampler, sampler->threads, row);
        lk_float_mode_leave(mode);
    }

    const thread_state *first = sampler->threads;
    for (size_t i = 1; i < threads; i++)
        if (sampler->threads[i].failed_row < first->failed_row)
            first = &sampler->threads[i];
    if (first->failed_row == SIZE_MAX)
        return LK_OK;
    if (rows == 1)
        return first->status;
    return lk_fail(first->status, "%s %zu: %s", noun, first->failed_row, first->message);
}

size_t lk_sampler_max_vocab(const lk_sampler *sampler)
{
    return sampler->max_vocab;
}
