#include "engine/pool.h"

#include "core/util.h"

#include <stdlib.h>

enum { SMALLEST_BLOCK = 512, CLASS_BITS = 4 };

/*
 * The cache may grow to the peak of use, or to this if that is more. Without a bound, requests of
 * ever-changing sizes would fill the whole budget with blocks that nobody asks for again.
 */
#define LEAST_CACHE (256 * MIB)

static int top_bit(int64_t value)
{
    return 63 - __builtin_clzll((unsigned long long)value);
}

int64_t pool_round(int64_t bytes)
{
    int64_t step = max_i64(SMALLEST_BLOCK, (INT64_C(1) << top_bit(bytes | 1)) >> CLASS_BITS);

    return divide_up(bytes, step) * step;
}

static int class_of(int64_t size)
{
    int top = top_bit(size);

    return top << CLASS_BITS | (int)((size >> (top - CLASS_BITS)) & ((1 << CLASS_BITS) - 1));
}

void pool_init(struct pool *pool, const struct memory_source *source, int ordinal, int64_t limit)
{
    *pool = (struct pool){.source = source, .ordinal = ordinal, .usage.limit = limit};
    pthread_mutex_init(&pool->lock, NULL);
}

void pool_destroy(struct pool *pool)
{
    pool_trim(pool, 0);
    pthread_mutex_destroy(&pool->lock);
}

/* Needs the lock. */
static struct block *pop_cached(struct pool *pool, int bin)
{
    struct block *block = pool->cache[bin];

    if (block) {
        pool->cache[bin] = block->next;
        pool->usage.cached -= block->size;
    }
    return block;
}

void pool_trim(struct pool *pool, int64_t keep)
{
    struct block *dropped = NULL;

    pthread_mutex_lock(&pool->lock);
    for (int bin = POOL_CLASSES - 1; bin >= 0 && pool->usage.cached > keep;) {
        struct block *block = pop_cached(pool, bin);

        if (block) {
            block->next = dropped;
            dropped = block;
        } else {
            bin--;
        }
    }
    pthread_mutex_unlock(&pool->lock);

    /* Outside the lock: freeing device memory waits for the device. */
    while (dropped) {
        struct block *block = dropped;

        dropped = block->next;
        pool->source->release(pool->ordinal, block->data);
        free(block);
    }
}

/* Gets a block whose size is already counted as used. */
static struct block *obtain(struct pool *pool, int64_t size, int64_t keep)
{
    struct block *block = malloc(sizeof *block);

    if (!block)
        return NULL;
    pool_trim(pool, keep);
    block->data = pool->source->obtain(pool->ordinal, size);
    if (!block->data) {
        pool_trim(pool, 0);
        block->data = pool->source->obtain(pool->ordinal, size);
    }
    if (!block->data) {
        free(block);
        return NULL;
    }
    return block;
}

struct block *pool_take(struct pool *pool, int64_t bytes)
{
    struct pool_usage *usage = &pool->usage;
    int64_t size = pool_round(bytes);

    pthread_mutex_lock(&pool->lock);
    if (size > usage->limit - usage->used) {
        pthread_mutex_unlock(&pool->lock);
        return NULL;
    }

    struct block *block = pop_cached(pool, class_of(size));

    usage->used += size;
    usage->peak = max_i64(usage->peak, usage->used);
    usage->allocations++;
    usage->reuses += block != NULL;

    int64_t keep = min_i64(usage->limit - usage->used, max_i64(usage->peak, LEAST_CACHE));

    pthread_mutex_unlock(&pool->lock);

    if (!block)
        block = obtain(pool, size, keep);
    if (block) {
        *block = (struct block){.data = block->data, .size = size, .pool = pool};
    } else {
        pthread_mutex_lock(&pool->lock);
        usage->used -= size;
        usage->allocations--;
        pthread_mutex_unlock(&pool->lock);
    }
    return block;
}

void pool_give(struct block *block)
{
    struct pool *pool = block->pool;
    int bin = class_of(block->size);

    pthread_mutex_lock(&pool->lock);
    block->next = pool->cache[bin];
    pool->cache[bin] = block;
    pool->usage.used -= block->size;
    pool->usage.cached += block->size;
    pthread_mutex_unlock(&pool->lock);
}

struct pool_usage pool_usage(struct pool *pool)
{
    pthread_mutex_lock(&pool->lock);

    struct pool_usage usage = pool->usage;

    pthread_mutex_unlock(&pool->lock);
    return usage;
}

void pool_forget(struct pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    pool->usage.peak = pool->usage.used;
    pool->usage.allocations = 0;
    pool->usage.reuses = 0;
    pthread_mutex_unlock(&pool->lock);
}
