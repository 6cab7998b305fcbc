#include "clients/c/client/sigpipe.h"

#include <pthread.h>

static sigset_t only_sigpipe(void)
{
    sigset_t set;

    sigemptyset(&set);
    sigaddset(&set, SIGPIPE);
    return set;
}

struct sigpipe_guard sigpipe_block(void)
{
    sigset_t set = only_sigpipe(), pending;
    struct sigpipe_guard guard;

    pthread_sigmask(SIG_BLOCK, &set, &guard.mask);
    sigpending(&pending);
    guard.was_pending = sigismember(&pending, SIGPIPE);
    return guard;
}

void sigpipe_restore(const struct sigpipe_guard *guard)
{
    sigset_t set = only_sigpipe();

    if (!guard->was_pending)
        sigtimedwait(&set, NULL, &(struct timespec){0});
    pthread_sigmask(SIG_SETMASK, &guard->mask, NULL);
}
