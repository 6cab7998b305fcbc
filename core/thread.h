/* Starts threads and makes locks. The caller owns both, and joins the thread. */
#pragma once

#include "core/status.h"

#include <pthread.h>
#include <string.h>

/* Sets `started` to whether there is now a thread to join. */
static inline enum status thread_start(pthread_t *thread, bool *started, void *(*run)(void *),
                                       void *argument)
{
    int error = pthread_create(thread, NULL, run, argument);

    *started = !error;
    return error ? FAIL(STATUS_INTERNAL, "cannot start a thread: %s", strerror(error)) : STATUS_OK;
}

/* Makes a lock that every request holds briefly. It spins a little, since a sleep takes longer. */
static inline void busy_lock_init(pthread_mutex_t *lock)
{
    *lock = (pthread_mutex_t)PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
}
