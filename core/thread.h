/* Starts threads, which the caller joins, takes busy locks, and spreads shared state over CPUs. */
#pragma once

#include "core/status.h"

#include <pthread.h>
#include <sched.h>
#include <string.h>

/*
 * State that every request writes is kept in shards, one for each CPU, because moving a cache line
 * between cores costs more than the write. The padding keeps neighbours out of each other's lines.
 */
enum { SHARDS = 16, CACHE_LINE_PADDING = 128 };

/* The thread may move to another CPU at any time, so a shard still needs its own lock. */
static inline int thread_shard(void)
{
    return (int)((unsigned)sched_getcpu() % SHARDS);
}

/* Sets `started` to whether there is now a thread to join. */
static inline enum status thread_start(pthread_t *thread, bool *started, void *(*run)(void *),
                                       void *argument)
{
    int error = pthread_create(thread, NULL, run, argument);

    *started = !error;
    return error ? FAIL(STATUS_INTERNAL, "cannot start a thread: %s", strerror(error)) : STATUS_OK;
}

/*
 * Takes a lock that every request holds briefly. It spins and then yields before it sleeps, since
 * once threads sleep on a lock, each turn costs a wake-up, and the rest pile up behind it.
 */
static inline void busy_lock(pthread_mutex_t *lock)
{
    enum { SPINS = 32, YIELDS = 32, PAUSE = 100 };

    for (int tries = 0; tries < SPINS + YIELDS; tries++) {
        if (pthread_mutex_trylock(lock) == 0)
            return;
        if (tries >= SPINS)
            sched_yield();
        for (volatile int i = 0; i < PAUSE; i++)
            continue;
    }
    pthread_mutex_lock(lock);
}
