#include "core/memory/rope.h"
#include "engine/memory/host.h"
#include "tests/unit/rig.h"

#include <stdlib.h>

/* Heap memory that counts its blocks, and can run out before the budget does. */
static int live, most_live = INT32_MAX;

static void *counted_obtain(int ordinal, int64_t bytes)
{
    if (live == most_live)
        return NULL;
    live++;
    return heap_memory.obtain(ordinal, bytes);
}

static void counted_release(int ordinal, void *data)
{
    live--;
    heap_memory.release(ordinal, data);
}

static const struct memory_source counted = {counted_obtain, counted_release};
static struct pool pool;
static struct host host;

Test(memory, a_pool_reuses_blocks_and_keeps_to_its_budget)
{
    pool_init(&pool, &counted, 0, MIB);

    struct block *first = pool_take(&pool, 600 * KIB);
    void *data = first->data;

    cr_assert_null(pool_take(&pool, 600 * KIB));
    pool_give(first);
    first = pool_take(&pool, 600 * KIB - 1);
    cr_assert_eq(first->data, data);
    cr_assert_eq(pool_usage(&pool).reuses, 1);
    pool_give(first);

    struct block *other = pool_take(&pool, 800 * KIB);

    cr_assert_not_null(other);
    cr_assert_eq(live, 1, "the cached block had to make way");
    pool_give(other);
    cr_assert_eq(pool_usage(&pool).used, 0);
    pool_destroy(&pool);
    cr_assert_eq(live, 0);
}

Test(memory, a_pool_drops_its_cache_when_the_source_runs_out)
{
    most_live = 1;
    pool_init(&pool, &counted, 0, MIB);
    pool_give(pool_take(&pool, KIB));

    struct block *block = pool_take(&pool, 4 * KIB);

    cr_assert_not_null(block);
    cr_assert_null(pool_take(&pool, KIB));
    cr_assert_eq(pool_usage(&pool).used, 4 * KIB);
    pool_give(block);
    pool_destroy(&pool);
}

Test(memory, every_size_gets_a_block_that_holds_it)
{
    pool_init(&pool, &counted, 0, 8 * MIB);
    for (int i = 0; i < 20000; i++) {
        int64_t bytes = 1 + random_below(INT64_C(1) << (1 + random_below(22)));
        struct block *block = pool_take(&pool, bytes);
        struct pool_usage usage = pool_usage(&pool);

        REQUIRE(block->size >= bytes && block->size <= bytes + max_i64(512, bytes / 16) &&
                    usage.used + usage.cached <= usage.limit,
                "%ld bytes got %ld", (long)bytes, (long)block->size);
        ((char *)block->data)[bytes - 1] = 1;
        pool_give(block);
    }
    pool_destroy(&pool);
    cr_assert_eq(live, 0);
}

Test(memory, the_host_tells_too_large_from_overloaded)
{
    struct account one, other;

    host_init(&host, MIB, NULL, 0, 0);
    account_init(&one, &host);
    account_init(&other, &host);
    OK(allocator_charge(&one.allocator, 700 * KIB));
    cr_assert_eq(allocator_charge(&one.allocator, 700 * KIB), STATUS_TOO_LARGE);
    cr_assert_eq(allocator_charge(&other.allocator, 700 * KIB), STATUS_OVERLOADED);
    allocator_refund(&one.allocator, 700 * KIB);
    OK(allocator_charge(&other.allocator, 700 * KIB));
    host_destroy(&host);
}

Test(memory, buffers_are_pageable_past_the_pinned_budget)
{
    struct account account;
    struct rope rope = {.allocator = &account.allocator};

    host_init(&host, 16 * MIB, &counted, 0, 8 * MIB);
    account_init(&account, &host);
    OK(rope_extend(&rope, 12 * MIB));
    cr_assert_eq(pool_usage(&host.pinned).used, 8 * MIB);
    cr_assert_eq(pool_usage(&host.pageable).used, 4 * MIB);
    rope_release(&rope);
    cr_assert_eq(host.used, 0);

    OK(allocator_charge(&account.allocator, 14 * MIB));
    cr_assert_leq(pool_usage(&host.pinned).cached + pool_usage(&host.pageable).cached, 2 * MIB);
    host_destroy(&host);
}

Test(memory, small_buffers_that_are_cached_by_cpu_make_way)
{
    struct account account;
    struct rope rope = {.allocator = &account.allocator};

    host_init(&host, 16 * MIB, &counted, 0, MIB);
    account_init(&account, &host);
    for (int64_t bytes = KIB; bytes <= 32 * KIB; bytes *= 2) {
        OK(rope_extend(&rope, bytes));
        rope_release(&rope);
    }
    cr_assert_eq(host_usage(&host).cached, 63 * KIB);
    cr_assert_eq(host.used, 0);
    OK(rope_extend(&rope, MIB));
    cr_assert_eq(rope.first->pool, &host.pinned, "the whole pinned budget can still be had");
    rope_release(&rope);
    OK(rope_extend(&rope, KIB));
    rope_release(&rope);
    cr_assert_eq(host_trim(&host), KIB);
    cr_assert_eq(live, 0);
    host_destroy(&host);
}

Test(memory, small_charges_count_as_one_and_large_ones_exactly)
{
    struct account account;

    host_init(&host, GIB, NULL, 0, 0);
    account_init(&account, &host);
    for (int i = 0; i < 2; i++) {
        OK(allocator_charge(&account.allocator, 100));
        cr_assert_eq(host.used, account.least);
    }
    OK(allocator_charge(&account.allocator, GIB - 200));
    cr_assert_eq(host.used, GIB);
    allocator_refund(&account.allocator, GIB - 1);
    cr_assert_eq(host.used, account.least);
    allocator_refund(&account.allocator, 1);
    cr_assert_eq(host.used, 0);
    host_destroy(&host);
}
