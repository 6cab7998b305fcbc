/*
 * Runs a tiny job on its request's own thread, with a light context and past the queue. Handing it
 * to an executor would take as long as running it, and many such jobs would meet at the scheduler's
 * lock. Nothing here takes a lock. Safe on any thread between direct_open and direct_close.
 */
#pragma once

#include "core/thread.h"
#include "engine/schedule/job.h"

/* One device's light contexts. */
struct direct {
    struct device *device;
    struct light_context {
        char padding[CACHE_LINE_PADDING];
        _Atomic double deadline; /* of the job that has it; 0 while it is free */
        struct ctx ctx;
    } contexts[SHARDS];
};

/* `direct` must start zeroed. Call direct_close even if this fails. */
enum status direct_open(struct direct *direct, struct device *device);
void direct_close(struct direct *direct);

/* Whether a planned job is tiny, and has so much time that it need not be left at its deadline. */
bool direct_suits(const struct job *job);

/*
 * Runs such a job, as run_execute does. A status that lacks room means that the job is unchanged
 * and needs an executor, because no light context is free or one is not enough. In the second
 * case it clears `is_tiny`.
 */
enum status direct_run(struct direct *direct, struct job *job, bool *lost);

/* Returns the earliest deadline of the running jobs, or infinity. */
double direct_deadline(const struct direct *direct);
