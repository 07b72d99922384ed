#include "base/pool.h"

#include "base/clock.h"
#include "base/float_mode.h"
#include "base/memory.h"

#include <pthread.h>
#include <stdatomic.h>

/* A phase of a decode step lasts microseconds, so a wait starts as a spin. It soon sleeps, since
 * the awaited thread may need this very core. sched_yield() would instead give a busy neighbour a
 * whole scheduler quantum at every phase. */
#define SPINS 128 /* between looks at the clock */
#define SPIN_SECONDS 60e-6

/* Looking at another worker's range costs a cache miss, so a worker steals from only a few. */
#define RANGES_VISITED 4

/* An atomic add waits for the worker's stores and holds back its loads, which can cost a tenth of
 * a small item. So an owner claims its items in runs, which shrink as its range empties. */
#define LONGEST_RUN 16
#define RUNS_LEFT 8

struct lk_worker {
    /* Items taken from this worker's range. Phases use the two counters in turn. */
    _Alignas(LK_CACHE_LINE) atomic_size_t taken[2];
    _Alignas(LK_CACHE_LINE) lk_pool *pool;
    size_t index;
    size_t visited;   /* ranges that it has found empty in this phase */
    size_t next, end; /* the items that it has claimed and not begun */
    unsigned phase;
    pthread_t thread;
};

struct lk_pool {
    _Alignas(LK_CACHE_LINE) atomic_size_t arrived;
    _Alignas(LK_CACHE_LINE) atomic_uint phase;
    atomic_uint round; /* counts tasks */
    atomic_uint sleepers;
    _Alignas(LK_CACHE_LINE) lk_task_fn *task; /* NULL tells the threads to end */
    void *context;
    size_t threads;
    size_t started; /* worker 0 included */
    pthread_mutex_t turn, sleep;
    pthread_cond_t wake;
    lk_worker workers[];
};

static void relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

static void await_change(lk_pool *pool, atomic_uint *counter, unsigned old)
{
    for (double end = 0, now = 0; now <= end;) {
        for (int spin = 0; spin < SPINS; spin++) {
            if (atomic_load(counter) != old)
                return;
            relax();
        }
        now = lk_seconds();
        end = end > 0 ? end : now + SPIN_SECONDS;
    }
    pthread_mutex_lock(&pool->sleep);
    atomic_fetch_add(&pool->sleepers, 1);
    while (atomic_load(counter) == old)
        pthread_cond_wait(&pool->wake, &pool->sleep);
    atomic_fetch_sub(&pool->sleepers, 1);
    pthread_mutex_unlock(&pool->sleep);
}

static void increment_and_wake(lk_pool *pool, atomic_uint *counter)
{
    atomic_fetch_add(counter, 1);
    if (atomic_load(&pool->sleepers)) {
        pthread_mutex_lock(&pool->sleep);
        pthread_cond_broadcast(&pool->wake);
        pthread_mutex_unlock(&pool->sleep);
    }
}

void lk_worker_sync(lk_worker *worker)
{
    lk_pool *pool = worker->pool;
    const unsigned phase = worker->phase++;
    worker->visited = worker->next = worker->end = 0;
    atomic_store_explicit(&worker->taken[worker->phase & 1], 0, memory_order_relaxed);
    if (pool->threads == 1)
        return;
    if (atomic_fetch_add(&pool->arrived, 1) + 1 < pool->threads) {
        await_change(pool, &pool->phase, phase);
    } else {
        atomic_store_explicit(&pool->arrived, 0, memory_order_relaxed);
        increment_and_wake(pool, &pool->phase);
    }
}

static lk_share share_of(size_t index, size_t threads, size_t total)
{
    return (lk_share){lk_div_up(total * index, threads), lk_div_up(total * (index + 1), threads)};
}

lk_share lk_worker_share(const lk_worker *worker, size_t total)
{
    return share_of(worker->index, worker->pool->threads, total);
}

static int claim_run(lk_worker *worker, size_t total)
{
    lk_pool *pool = worker->pool;
    const size_t threads = pool->threads;
    for (; worker->visited < lk_min(threads, RANGES_VISITED); worker->visited++) {
        const size_t owner = (worker->index + worker->visited) % threads;
        const lk_share range = share_of(owner, threads, total);
        const size_t begin = range.first, size = range.end - begin;
        if (size <= (worker->visited ? 1 : 0)) /* a lone item is its owner's */
            continue;
        atomic_size_t *counter = &pool->workers[owner].taken[worker->phase & 1];
        const size_t left = worker->visited ? 0 : size - (lk_max(worker->end, begin) - begin);
        const size_t run = threads == 1 ? size : lk_min(1 + left / RUNS_LEFT, LONGEST_RUN);
        const size_t taken = atomic_fetch_add_explicit(counter, run, memory_order_relaxed);
        if (taken < size) {
            worker->next = begin + taken;
            worker->end = begin + lk_min(taken + run, size);
            return 1;
        }
    }
    return 0;
}

int lk_worker_take(lk_worker *worker, size_t total, size_t *item)
{
    if (worker->next == worker->end && !claim_run(worker, total))
        return 0;
    *item = worker->next++;
    return 1;
}

size_t lk_worker_index(const lk_worker *worker)
{
    return worker->index;
}

size_t lk_worker_count(const lk_worker *worker)
{
    return worker->pool->threads;
}

static void work(lk_worker *worker)
{
    const lk_float_mode mode = lk_float_mode_enter();
    worker->pool->task(worker->pool->context, worker);
    lk_float_mode_leave(mode);
    lk_worker_sync(worker);
}

static void *thread_main(void *argument)
{
    lk_worker *worker = argument;
    for (unsigned round = 0;; round++) {
        await_change(worker->pool, &worker->pool->round, round);
        if (!worker->pool->task)
            return NULL;
        work(worker);
    }
}

void lk_pool_run(lk_pool *pool, lk_task_fn *task, void *context)
{
    pthread_mutex_lock(&pool->turn);
    pool->task = task;
    pool->context = context;
    increment_and_wake(pool, &pool->round);
    work(&pool->workers[0]);
    pthread_mutex_unlock(&pool->turn);
}

static size_t pool_size(size_t threads)
{
    return sizeof(lk_pool) + threads * sizeof(lk_worker);
}

lk_status lk_pool_create(size_t threads, lk_pool **out)
{
    lk_pool *pool = lk_pages_alloc(pool_size(threads), 0);
    *out = NULL;
    if (!pool)
        return LK_ERR_MEMORY;
    pool->threads = threads;
    pool->turn = pool->sleep = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    pool->wake = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    for (; pool->started < threads; pool->started++) {
        lk_worker *worker = &pool->workers[pool->started];
        worker->pool = pool;
        worker->index = pool->started;
        const int error =
            worker->index ? pthread_create(&worker->thread, NULL, thread_main, worker) : 0;
        if (error) {
            lk_pool_destroy(pool);
            return lk_fail(LK_ERR_DEVICE, "cannot start %zu threads: %s", threads, strerror(error));
        }
    }
    *out = pool;
    return LK_OK;
}

void lk_pool_destroy(lk_pool *pool)
{
    if (!pool)
        return;
    pool->task = NULL;
    increment_and_wake(pool, &pool->round);
    for (size_t i = 1; i < pool->started; i++)
        pthread_join(pool->workers[i].thread, NULL);
    pthread_mutex_destroy(&pool->turn);
    pthread_mutex_destroy(&pool->sleep);
    pthread_cond_destroy(&pool->wake);
    lk_pages_free(pool, pool_size(pool->threads));
}
