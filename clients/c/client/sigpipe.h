/* Some builds of libcurl raise SIGPIPE on a broken TLS connection, which would end the program.
 * These hide it from the calling thread, and leave the program's handler as it is. */
#pragma once

#include <signal.h>
#include <stdbool.h>

struct sigpipe_guard {
    sigset_t mask;
    bool was_pending;
};

struct sigpipe_guard sigpipe_block(void);
void sigpipe_restore(const struct sigpipe_guard *guard);
