/*
 * Runs several waiting calls of a saved program as one, by joining their arguments along the first
 * axis and splitting the results. The joined job is a job like any other, which no request waits
 * for. If it fails or warns, the calls run again one by one, so each gets only its own outcome.
 */
#pragma once

#include "engine/schedule/job.h"

enum { LARGEST_BATCH = 256 };

/* Measures a planned job that has a key, and takes the key away if the job cannot be joined. */
void batch_prepare(struct job *job, const struct backend *backend);

/*
 * Whether a waiting job should not start beside a running one. If two calls are both bound by the
 * device's bandwidth, the later one ends no sooner for starting at once, and only slows the other.
 */
bool batch_must_follow(const struct job *job, const struct job *running);

bool batch_can_join(const struct job *job, const struct job *other);

/* Makes and plans the joined job for the list that starts at `first`. Returns NULL if it cannot. */
struct job *batch_join(struct job *first, struct host *host);

/* Gives each job its part of the joined job's results. Returns false if they must run alone. */
bool batch_split(const struct job *joined);
