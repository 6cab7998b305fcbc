#include "engine/counters.h"

#include <stdlib.h>

const char *const phase_names[PHASE_COUNT] = {"receive", "queue",   "to_device",
                                              "compute", "to_host", "send"};

const double bucket_seconds[BUCKETS] = {0.00003, 0.0001, 0.0003, 0.001, 0.003, 0.01, 0.03,
                                        0.1,     0.3,    1,      3,     10,    30,   100};

void counters_init(struct counters *counters)
{
    for (int i = 0; i < SHARDS; i++)
        pthread_mutex_init(&counters->shards[i].lock, NULL);
}

void counters_destroy(struct counters *counters)
{
    for (int i = 0; i < SHARDS; i++)
        pthread_mutex_destroy(&counters->shards[i].lock);
}

static struct counters_shard *lock_shard(struct counters *counters, int index)
{
    busy_lock(&counters->shards[index].lock);
    return &counters->shards[index];
}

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

/* Returns a route's counts, which it adds if they are new; or NULL if there is no room for that. */
static struct route_counts *route_named(struct counts *counts, const char *name)
{
    int index = index_of(counts, name);

    if (index == MAX_ROUTES)
        return NULL;
    counts->route_count += index == counts->route_count;
    counts->routes[index].name = name;
    return &counts->routes[index];
}

static void count_outcome(struct route_counts *route, int status, int64_t count)
{
    for (int i = 0; i < MAX_OUTCOMES; i++)
        if (route->outcomes[i].status == status || route->outcomes[i].status == 0) {
            route->outcomes[i].status = status;
            route->outcomes[i].count += count;
            return;
        }
}

void counters_request(struct counters *counters, const char *name, int status, double seconds,
                      int64_t bytes_received)
{
    struct counters_shard *shard = lock_shard(counters, thread_shard());
    struct route_counts *route = route_named(&shard->counts, name);

    if (route) {
        observe(&route->latency, seconds);
        route->errors += status >= 400;
        count_outcome(route, status, 1);
    }
    shard->counts.bytes_received += bytes_received;
    pthread_mutex_unlock(&shard->lock);
}

void counters_run(struct counters *counters, const double seconds[PHASE_SEND])
{
    struct counters_shard *shard = lock_shard(counters, thread_shard());

    for (int phase = 0; phase < PHASE_SEND; phase++)
        observe(&shard->counts.phases[phase], seconds[phase]);
    pthread_mutex_unlock(&shard->lock);
}

void counters_sent(struct counters *counters, int64_t bytes, double seconds)
{
    struct counters_shard *shard = lock_shard(counters, thread_shard());

    shard->counts.bytes_sent += bytes;
    if (seconds >= 0)
        observe(&shard->counts.phases[PHASE_SEND], seconds);
    pthread_mutex_unlock(&shard->lock);
}

static void add_histogram(struct histogram *total, const struct histogram *part)
{
    for (int bucket = 0; bucket < BUCKETS; bucket++)
        total->buckets[bucket] += part->buckets[bucket];
    total->count += part->count;
    total->seconds += part->seconds;
}

static void add_counts(struct counts *total, const struct counts *part)
{
    for (int i = 0; i < part->route_count; i++) {
        const struct route_counts *route = &part->routes[i];
        struct route_counts *sum = route_named(total, route->name);

        if (!sum)
            continue;
        add_histogram(&sum->latency, &route->latency);
        sum->errors += route->errors;
        for (int j = 0; j < MAX_OUTCOMES; j++)
            count_outcome(sum, route->outcomes[j].status, route->outcomes[j].count);
    }
    for (int phase = 0; phase < PHASE_COUNT; phase++)
        add_histogram(&total->phases[phase], &part->phases[phase]);
    total->bytes_received += part->bytes_received;
    total->bytes_sent += part->bytes_sent;
}

struct counts *counters_snapshot(struct counters *counters)
{
    struct counts *total = calloc(1, sizeof *total);

    for (int i = 0; total && i < SHARDS; i++) {
        struct counters_shard *shard = lock_shard(counters, i);

        add_counts(total, &shard->counts);
        pthread_mutex_unlock(&shard->lock);
    }
    return total;
}

const struct route_counts *counts_find(const struct counts *counts, const char *name)
{
    static const struct route_counts empty;
    int index = index_of(counts, name);

    return index < counts->route_count ? &counts->routes[index] : &empty;
}
