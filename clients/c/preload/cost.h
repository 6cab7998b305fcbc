/* Decides whether a call should be sent, and learns from how long calls take. Any thread may call,
 * and so may a forked child, which keeps what its parent had learnt. */
#pragma once

#include "clients/c/preload/drivers/driver.h"
#include "clients/c/preload/local.h"
#include "clients/c/preload/remote.h"

/* A call with less work than this takes no longer than a round trip. */
#define LEAST_WORK 1e7

/* What is known of one symbol's calls. All zeros is none. */
struct history {
    struct {
        float seconds_per_work; /* the least that a local call took */
        float sent_seconds;     /* since the last local call */
        int count;
    } sizes[40];      /* for each doubling of the work */
    double debt;      /* the local seconds that must pass before a call is sent again */
    double too_large; /* the least work that the server refused for its size, or 0 */
    double retry_at;  /* when as much may be sent again */
    bool has_sent;
};

struct estimate {
    struct history *history;
    enum linalgd_dtype dtype;
    struct size size;
    double local_seconds, remote_seconds; /* set if the call is to be sent */
};

bool cost_should_send(struct estimate *estimate, const struct local *local);

void cost_ran_locally(const struct estimate *estimate, double seconds);

/* Also tells the user why calls do not reach the server, once for each cause. */
void cost_was_sent(const struct estimate *estimate, const struct result *result, double seconds);
