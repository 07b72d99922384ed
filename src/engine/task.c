/* The end of a task, and the calls that tell the caller of its results. */
#include "engine/request.h"

#include "base/status.h"

void lk_task_end(lk_task *task)
{
    lk_request *request = task->request;
    if (task->ended)
        return;
    task->ended = 1;
    if (request->kind->release)
        request->kind->release(task, 0);
    if (--request->unended)
        return;
    request->results->unfinished--;
    lk_guard_release(request->guard);
    request->guard = NULL;
}

void lk_task_report(lk_task *task)
{
    const lk_request *request = task->request;
    lk_result *result = &lk_task_result(task)->result;
    if (result->finish)
        lk_task_end(task);
    lk_results_report(request->results, result, &request->params);
    if (!request->results->sparse && result->finish) /* the caller may have stopped it */
        lk_task_end(task);
}

void lk_task_cancel(lk_task *task)
{
    if (task->ended)
        return;
    if (task->request->kind->conclude)
        task->request->kind->conclude(task, task->request->params.n_best);
    lk_result *result = &lk_task_result(task)->result;
    if (!result->finish)
        result->finish = LK_FINISH_CANCELLED;
    lk_task_end(task);
}

/* A search that has failed gives one result, with the best that it had. */
void lk_task_fail(lk_task *task, lk_status status)
{
    char message[LK_MESSAGE_SIZE];
    if (task->ended)
        return;
    lk_error_save(message);
    if (task->request->kind->conclude)
        task->request->kind->conclude(task, 1);
    lk_result_fail(lk_task_result(task), lk_fail(status, "%s", message));
    lk_task_report(task);
}
