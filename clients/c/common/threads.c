#include "clients/c/common/threads.h"

#include <pthread.h>
#include <signal.h>

void threads_run(int count, void *(*work)(void *), void *data)
{
    pthread_t threads[MOST_THREADS - 1];
    int started = 0;
    sigset_t blocked, before;

    /* The program's signal handlers must not run on these threads, except for faults in its own
     * memory, which it may handle, and which would end it if they were blocked. */
    sigfillset(&blocked);
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGBUS);
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    while (started < count - 1 && started < MOST_THREADS - 1 &&
           pthread_create(&threads[started], NULL, work, data) == 0)
        started++;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    work(data);
    while (started > 0)
        pthread_join(threads[--started], NULL);
}
