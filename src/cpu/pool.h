/* Worker threads that share the items of one task with the calling thread. */
#ifndef TKD_CPU_POOL_H
#define TKD_CPU_POOL_H

#include "tokdraw.h"

typedef struct tkd_pool tkd_pool;

/* `thread` is 0 for the caller. Every thread is in the default float mode. */
typedef void tkd_task_fn(void *data, size_t thread, size_t item);

/* Starts threads - 1 workers, which block every signal. */
tokdraw_status tkd_pool_new(size_t threads, tkd_pool **pool, tokdraw_error *error);
void tkd_pool_free(tkd_pool *pool);

/* Returns when every item is done. With a NULL pool, or in a forked child, the caller does them
 * all. */
void tkd_pool_run(tkd_pool *pool, tkd_task_fn *task, void *data, size_t count);

#endif
