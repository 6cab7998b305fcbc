#include "engine/counters.h"

#include <stdlib.h>

const char *const phase_names[PHASE_COUNT] = {"receive", "queue",   "to_device",
                                              "compute", "to_host", "send"};

const double bucket_seconds[BUCKETS] = {0.00003, 0.0001, 0.0003, 0.001, 0.003, 0.01, 0.03,
                                        0.1,     0.3,    1,      3,     10,    30,   100};

static void observe(struct histogram *histogram, double seconds)
{
    int bucket = 0;

    while (bucket < BUCKETS && seconds > bucket_seconds[bucket])
        bucket++;
    if (bucket < BUCKETS)
        histogram->buckets[bucket]++;
    histogram->count++;
    histogram->seconds += seconds;
}

static int place_of(const struct counts *counts, const char *name)
{
    int place = 0;

    while (place < counts->tally_count && counts->tallies[place].name != name)
        place++;
    return place;
}

static void count_outcome(struct tally *tally, int status)
{
    tally->errors += status >= 400;
    for (int i = 0; i < MAX_OUTCOMES; i++)
        if (tally->outcomes[i].status == status || tally->outcomes[i].status == 0) {
            tally->outcomes[i].status = status;
            tally->outcomes[i].count++;
            return;
        }
}

void counters_request(struct counters *counters, const char *name, int status, double seconds,
                      int64_t bytes_received)
{
    struct counts *counts = &counters->counts;

    pthread_mutex_lock(&counters->lock);

    int place = place_of(counts, name);

    if (place < MAX_TALLIES) {
        counts->tally_count += place == counts->tally_count;
        counts->tallies[place].name = name;
        observe(&counts->tallies[place].latency, seconds);
        count_outcome(&counts->tallies[place], status);
    }
    counts->bytes_received += bytes_received;
    pthread_mutex_unlock(&counters->lock);
}

void counters_run(struct counters *counters, const double seconds[PHASE_SEND])
{
    pthread_mutex_lock(&counters->lock);
    for (int phase = 0; phase < PHASE_SEND; phase++)
        observe(&counters->counts.phases[phase], seconds[phase]);
    pthread_mutex_unlock(&counters->lock);
}

void counters_sent(struct counters *counters, int64_t bytes, double seconds)
{
    pthread_mutex_lock(&counters->lock);
    counters->counts.bytes_sent += bytes;
    if (seconds >= 0)
        observe(&counters->counts.phases[PHASE_SEND], seconds);
    pthread_mutex_unlock(&counters->lock);
}

struct counts *counters_snapshot(struct counters *counters)
{
    struct counts *copy = malloc(sizeof *copy);

    pthread_mutex_lock(&counters->lock);
    if (copy)
        *copy = counters->counts;
    pthread_mutex_unlock(&counters->lock);
    return copy;
}

const struct tally *counts_find(const struct counts *counts, const char *name)
{
    static const struct tally empty;
    int place = place_of(counts, name);

    return place < counts->tally_count ? &counts->tallies[place] : &empty;
}
