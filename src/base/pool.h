/* A fork-join thread pool. All workers run one task, in phases; the caller is worker 0. */
#ifndef LK_BASE_POOL_H
#define LK_BASE_POOL_H

#include <logitkit/base.h>

typedef struct lk_pool lk_pool;
typedef struct lk_worker lk_worker;
typedef void lk_task_fn(void *context, lk_worker *worker);

/* A pool of one starts no thread. Each phase waits for every worker, so a pool with more workers
 * than lk_cpu_count() is very slow. */
lk_status lk_pool_create(size_t threads, lk_pool **out);
void lk_pool_destroy(lk_pool *pool);

/* Runs `task` on every worker, in the default floating-point mode, and waits for all of them.
 * Callers on several threads take turns. */
void lk_pool_run(lk_pool *pool, lk_task_fn *task, void *context);

size_t lk_worker_index(const lk_worker *worker);
size_t lk_worker_count(const lk_worker *worker); /* of its pool */

/* Work stealing: gives each of the items 0 to total - 1 to one worker, and returns 0 when this
 * worker is done. A worker takes its own range in order, then steals from its neighbours. In a
 * phase, all workers must pass the same total and call until they get 0, for one set of items. */
int lk_worker_take(lk_worker *worker, size_t total, size_t *item);

/* A worker's own range of the items, for those too small to be worth stealing. */
typedef struct lk_share {
    size_t first, end;
} lk_share;

lk_share lk_worker_share(const lk_worker *worker, size_t total);

/* A barrier, which ends the phase: waits for all workers, whose writes are then visible. */
void lk_worker_sync(lk_worker *worker);

#endif
