/*
 * The host memory budget. Whatever a request holds is charged to its account before it is
 * allocated, and either fits or is refused at once: nothing waits for memory. Buffers come from a
 * pool of pinned memory while that lasts, and from a pageable one after. Safe on any thread.
 */
#pragma once

#include "engine/pool.h"

#include <stdatomic.h>

struct host {
    int64_t limit;
    _Atomic int64_t used;
    struct pool pinned, pageable;
};

struct account {
    struct host *host;
    _Atomic int64_t bytes;
};

/* `pinned` may be NULL. */
void host_init(struct host *host, int64_t limit, const struct memory_source *pinned, int ordinal,
               int64_t pinned_limit);
void host_destroy(struct host *host);

/* STATUS_TOO_LARGE if the account alone would pass the limit, STATUS_OVERLOADED if all would. */
enum status account_charge(struct account *account, int64_t bytes);
void account_refund(struct account *account, int64_t bytes);

/* A charged buffer. */
enum status account_take(struct account *account, int64_t bytes, struct block **block);
void account_give(struct account *account, struct block *block);
