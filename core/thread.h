/* Starts threads, which the caller joins, and takes busy locks. */
#pragma once

#include "core/status.h"

#include <pthread.h>
#include <sched.h>
#include <string.h>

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
