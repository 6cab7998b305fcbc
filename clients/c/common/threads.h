/* Short-lived threads, for both libraries. None outlives its call, so a fork finds none missing. */
#pragma once

enum { MOST_THREADS = 16 };

/* Calls `work` on up to `count` threads, the caller's among them, and waits for all. There may be
 * fewer, so each must take pieces of the work until none is left. */
void threads_run(int count, void *(*work)(void *), void *data);
