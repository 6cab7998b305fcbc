/* How libmicrohttpd is set up; apart, so that the benchmark's wire floor is set up the same. */
#pragma once

#include <microhttpd.h>

enum {
    /* A handler may block for as long as its job runs. */
    HTTP_FLAGS = MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC,
    /* Bodies are read in halves of this. It is cleared for each request, so more costs latency. */
    HTTP_CONNECTION_MEMORY = 256 * 1024,
};
