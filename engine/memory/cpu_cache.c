#include "engine/memory/cpu_cache.h"

#include "core/util.h"

#define LARGEST_CACHED (32 * KIB)

void cpu_cache_init(struct cpu_cache *cache, struct pool *pool)
{
    *cache = (struct cpu_cache){.pool = pool};
    for (int i = 0; i < SHARDS; i++)
        pthread_mutex_init(&cache->shards[i].lock, NULL);
}

void cpu_cache_destroy(struct cpu_cache *cache)
{
    cpu_cache_flush(cache);
    for (int i = 0; i < SHARDS; i++)
        pthread_mutex_destroy(&cache->shards[i].lock);
}

/* Removes and returns a block of this size, or with 0 of any size. Returns NULL if it has none. */
static struct block *remove_block(struct cpu_cache_shard *shard, int64_t size)
{
    struct block *block = NULL;

    busy_lock(&shard->lock);
    for (int i = 0; i < CACHED_PER_SHARD && !block; i++)
        if (shard->blocks[i] && (size == 0 || shard->blocks[i]->size == size)) {
            block = shard->blocks[i];
            shard->blocks[i] = NULL;
            shard->bytes -= block->size;
        }
    pthread_mutex_unlock(&shard->lock);
    return block;
}

/* Other CPUs' blocks come before new ones, since pinning memory may have to wait for the device. */
static struct block *find_block(struct cpu_cache *cache, int64_t size)
{
    int own = thread_shard();
    struct block *block = remove_block(&cache->shards[own], size);

    if (block || pool_has_cached(cache->pool, size))
        return block;
    for (int i = 1; i < SHARDS && !block; i++)
        block = remove_block(&cache->shards[(own + i) % SHARDS], size);
    return block;
}

struct block *cpu_cache_take(struct cpu_cache *cache, int64_t size)
{
    struct block *block = size <= LARGEST_CACHED ? find_block(cache, size) : NULL;

    if (block) {
        *block = (struct block){.data = block->data, .size = block->size, .pool = block->pool};
        return block;
    }
    if ((block = pool_take(cache->pool, size)))
        return block;

    struct pool_usage usage = pool_usage(cache->pool);

    if (size > pool_room(&usage) + cpu_cache_bytes(cache))
        return NULL;
    cpu_cache_flush(cache); /* its blocks are what fills the pool */
    return pool_take(cache->pool, size);
}

void cpu_cache_give(struct cpu_cache *cache, struct block *block)
{
    struct cpu_cache_shard *shard = &cache->shards[thread_shard()];

    if (block->pool == cache->pool && block->size <= LARGEST_CACHED) {
        busy_lock(&shard->lock);
        shard->bytes += block->size;
        /* Older blocks move along as far as the first gap. With no gap, the oldest drops out. */
        for (int i = 0; i < CACHED_PER_SHARD && block; i++) {
            struct block *older = shard->blocks[i];

            shard->blocks[i] = block;
            block = older;
        }
        shard->bytes -= block ? block->size : 0;
        pthread_mutex_unlock(&shard->lock);
    }
    if (block)
        pool_give(block);
}

int64_t cpu_cache_bytes(const struct cpu_cache *cache)
{
    int64_t bytes = 0;

    for (int i = 0; i < SHARDS; i++)
        bytes += cache->shards[i].bytes;
    return bytes;
}

void cpu_cache_flush(struct cpu_cache *cache)
{
    for (struct cpu_cache_shard *shard = cache->shards; shard < cache->shards + SHARDS; shard++)
        for (struct block *block; shard->bytes > 0 && (block = remove_block(shard, 0));)
            pool_give(block);
}
