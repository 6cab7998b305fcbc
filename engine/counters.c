#include "engine/counters.h"

#include "core/thread.h"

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

static int index_of(const struct counts *counts, const char *name)
{
    int index = 0;

    while (index < counts->route_count && counts->routes[index].name != name)
        index++;
    return index;
}

static void count_outcome(struct route_counts *route, int status)
{
    route->errors += status >= 400;
    for (int i = 0; i < MAX_OUTCOMES; i++)
        if (route->outcomes[i].status == status || route->outcomes[i].status == 0) {
            route->outcomes[i].status = status;
            route->outcomes[i].count++;
            return;
        }
}

void counters_request(struct counters *counters, const char *name, int status, double seconds,
                      int64_t bytes_received)
{
    struct counts *counts = &counters->counts;

    busy_lock(&counters->lock);

    int index = index_of(counts, name);

    if (index < MAX_ROUTES) {
        counts->route_count += index == counts->route_count;
        counts->routes[index].name = name;
        observe(&counts->routes[index].latency, seconds);
        count_outcome(&counts->routes[index], status);
    }
    counts->bytes_received += bytes_received;
    pthread_mutex_unlock(&counters->lock);
}

void counters_run(struct counters *counters, const double seconds[PHASE_SEND])
{
    busy_lock(&counters->lock);
    for (int phase = 0; phase < PHASE_SEND; phase++)
        observe(&counters->counts.phases[phase], seconds[phase]);
    pthread_mutex_unlock(&counters->lock);
}

void counters_sent(struct counters *counters, int64_t bytes, double seconds)
{
    busy_lock(&counters->lock);
    counters->counts.bytes_sent += bytes;
    if (seconds >= 0)
        observe(&counters->counts.phases[PHASE_SEND], seconds);
    pthread_mutex_unlock(&counters->lock);
}

struct counts *counters_snapshot(struct counters *counters)
{
    struct counts *copy = malloc(sizeof *copy);

    busy_lock(&counters->lock);
    if (copy)
        *copy = counters->counts;
    pthread_mutex_unlock(&counters->lock);
    return copy;
}

const struct route_counts *counts_find(const struct counts *counts, const char *name)
{
    static const struct route_counts empty;
    int index = index_of(counts, name);

    return index < counts->route_count ? &counts->routes[index] : &empty;
}
