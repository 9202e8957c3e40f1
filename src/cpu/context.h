#ifndef TKD_CPU_CONTEXT_H
#define TKD_CPU_CONTEXT_H

#include "cpu/pool.h"
#include "cpu/workspace.h"

struct tokdraw_context {
    tkd_pool *pool; /* NULL with one thread */
    size_t thread_count;
    void *head_scratch;
    size_t head_scratch_size;
    tkd_workspace workspaces[]; /* one for each thread, the caller's first */
};

#endif
