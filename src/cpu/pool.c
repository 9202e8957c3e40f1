#include "base/system.h" /* first, for its feature macros */

#include "cpu/pool.h"

#include "base/error.h"
#include "base/float_mode.h"

#include <assert.h>
#include <stdatomic.h>
#include <stdlib.h>

#ifdef TOKDRAW_NO_THREADS
tokdraw_status tkd_pool_new(size_t threads, tkd_pool **pool, tokdraw_error *error) {
    *pool = NULL;
    return TKD_FAIL(error, TOKDRAW_UNAVAILABLE,
                    "threads is %zu, but this build of tokdraw has none", threads);
}

void tkd_pool_free(tkd_pool *pool) { (void)pool; }

void tkd_pool_run(tkd_pool *pool, tkd_task_fn *task, void *data, size_t count) {
    (void)pool;
    for (size_t item = 0; item < count; item++) task(data, 0, item);
}
#else
#include <signal.h>

typedef struct worker {
    tkd_pool *pool;
    pthread_t thread;
} worker;

struct tkd_pool {
    pthread_mutex_t lock;
    pthread_cond_t posted, drained;
    /* The task. Workers may join it while it is open, so the caller never waits for one to wake. */
    tkd_task_fn *task;
    void *data;
    size_t count;
    atomic_size_t next_item;
    uint64_t task_number;
    bool open;
    size_t busy;

    bool stopping;
    unsigned forks_at_start;
    size_t worker_count;
    worker workers[];
};

/* A forked child has none of the workers, and the lock may be held for ever, so it touches neither.
 * Process ids would not tell for sure, as a descendant can get the id of a parent that has gone. */
static unsigned forks;
#ifdef _WIN32
static const bool counts_forks = true; /* there are none */
static void start_counting_forks(void) {}
#else
static bool counts_forks;
static void count_fork(void) { forks++; }
static void start_counting_forks(void) { counts_forks = !pthread_atfork(NULL, NULL, count_fork); }
#endif
static bool has_workers(const tkd_pool *pool) { return pool && pool->forks_at_start == forks; }

static void take_items(tkd_pool *pool, size_t thread) {
    for (size_t item; (item = atomic_fetch_add(&pool->next_item, 1)) < pool->count;) {
        pool->task(pool->data, thread, item);
    }
}

static void *work(void *argument) {
    worker *self = argument;
    tkd_pool *pool = self->pool;
    tkd_float_mode_enter();
    uint64_t last_task = 0;
    pthread_mutex_lock(&pool->lock);
    while (!pool->stopping) {
        if (!pool->open || pool->task_number == last_task) {
            pthread_cond_wait(&pool->posted, &pool->lock);
            continue;
        }
        last_task = pool->task_number;
        pool->busy++;
        pthread_mutex_unlock(&pool->lock);
        take_items(pool, (size_t)(self - pool->workers) + 1);
        pthread_mutex_lock(&pool->lock);
        if (--pool->busy == 0) pthread_cond_signal(&pool->drained);
    }
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

static void start_workers(tkd_pool *pool, size_t count) {
#ifndef _WIN32
    /* A new thread inherits the mask, and the host's signals are not ours to take. */
    sigset_t all, hosts;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &hosts);
#endif
    while (pool->worker_count < count) {
        worker *next = &pool->workers[pool->worker_count];
        next->pool = pool;
        if (pthread_create(&next->thread, NULL, work, next) != 0) break;
        pool->worker_count++;
    }
#ifndef _WIN32
    pthread_sigmask(SIG_SETMASK, &hosts, NULL);
#endif
}

tokdraw_status tkd_pool_new(size_t threads, tkd_pool **pool, tokdraw_error *error) {
    assert(threads > 1);
    tkd_pool *made = calloc(1, sizeof *made + (threads - 1) * sizeof(worker));
    if (!made) return TKD_FAIL_MEMORY(error);
    pthread_mutex_init(&made->lock, NULL);
    pthread_cond_init(&made->posted, NULL);
    pthread_cond_init(&made->drained, NULL);
    TKD_ONCE(start_counting_forks);
    made->forks_at_start = forks;
    if (counts_forks) start_workers(made, threads - 1);
    if (made->worker_count < threads - 1) {
        tkd_pool_free(made);
        return TKD_FAIL(error, TOKDRAW_UNAVAILABLE, "the system cannot start %zu threads", threads);
    }
    *pool = made;
    return TOKDRAW_OK;
}

static void stop_workers(tkd_pool *pool) {
    pthread_mutex_lock(&pool->lock);
    pool->stopping = true;
    pthread_cond_broadcast(&pool->posted);
    pthread_mutex_unlock(&pool->lock);
    for (size_t i = 0; i < pool->worker_count; i++) pthread_join(pool->workers[i].thread, NULL);
    pthread_cond_destroy(&pool->drained);
    pthread_cond_destroy(&pool->posted);
    pthread_mutex_destroy(&pool->lock);
}

void tkd_pool_free(tkd_pool *pool) {
    if (has_workers(pool)) stop_workers(pool);
    free(pool);
}

void tkd_pool_run(tkd_pool *pool, tkd_task_fn *task, void *data, size_t count) {
    if (!has_workers(pool) || count < 2) {
        for (size_t item = 0; item < count; item++) task(data, 0, item);
        return;
    }
    pthread_mutex_lock(&pool->lock);
    pool->task = task;
    pool->data = data;
    pool->count = count;
    atomic_store(&pool->next_item, 0);
    pool->task_number++;
    pool->open = true;
    pthread_cond_broadcast(&pool->posted);
    pthread_mutex_unlock(&pool->lock);

    take_items(pool, 0);

    pthread_mutex_lock(&pool->lock);
    pool->open = false;
    while (pool->busy) pthread_cond_wait(&pool->drained, &pool->lock);
    pthread_mutex_unlock(&pool->lock);
}
#endif
