/*
 * Per-CPU caches of small blocks, in front of one pool. They let small requests on different cores
 * take and give buffers without meeting at the pool's lock. The pool counts a block in here as
 * used. Safe on any thread.
 */
#pragma once

#include "core/thread.h"
#include "engine/memory/pool.h"

enum { CACHED_PER_SHARD = 8 };

struct cpu_cache {
    struct pool *pool;
    struct cpu_cache_shard {
        char padding[CACHE_LINE_PADDING];
        pthread_mutex_t lock;
        struct block *blocks[CACHED_PER_SHARD]; /* the newest first; or NULL */
        _Atomic int64_t bytes;
    } shards[SHARDS];
};

void cpu_cache_init(struct cpu_cache *cache, struct pool *pool);
void cpu_cache_destroy(struct cpu_cache *cache);

/* Like pool_take, for a size from pool_round. */
struct block *cpu_cache_take(struct cpu_cache *cache, int64_t size);

/* Like pool_give, for a block of any pool. */
void cpu_cache_give(struct cpu_cache *cache, struct block *block);

int64_t cpu_cache_bytes(const struct cpu_cache *cache);

/* Gives all the cached blocks back to the pool. */
void cpu_cache_flush(struct cpu_cache *cache);
