#include "clients/c/preload/cost.h"

#include <math.h>
#include <pthread.h>

#include "clients/c/preload/probe.h"
#include "clients/c/preload/settings.h"

/* On a fast link the probe takes some tens of milliseconds. So it waits until it would be a small
 * share of the time spent in calls, counting the present one at a modest speed, and is repeated
 * less and less often. */
static const double SECONDS_BEFORE_PROBE = 1, MOST_BETWEEN_PROBES = 64, MODEST_FLOPS = 50e9;

/* How many times faster the server must promise to be, than a guess and than a measurement. */
static const double GAIN_OVER_GUESS = 1.5, GAIN_OVER_MEASURED = 1.2;

/* The first local calls of a size are often slow, so fewer than this can only lower a guess. */
enum { TIMED_CALLS = 3 };

/* Time that is lost, or spent on measuring, is one part in this many of the time in calls. */
static const double REPAYMENT = 25;

static const double REQUEST_SECONDS = 2e-4, FIRST_PAUSE = 15, LONGEST_PAUSE = 900;

/* `lock` guards `state` and every history. A probe holds `probing`, which is taken first. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER, probing = PTHREAD_MUTEX_INITIALIZER;

static struct {
    struct precision {
        struct speeds speeds; /* all zeros until they are measured */
        double call_seconds;  /* since then, in large calls on either side */
        double interval;      /* how many of those call for another probe */
    } precisions[2];
    double latency;          /* 0 until it is measured */
    double pause, resume_at; /* after a failure; 0 while the server works */
} state;

static void reset_locks(void)
{
    pthread_mutex_init(&lock, NULL);
    pthread_mutex_init(&probing, NULL);
}

__attribute__((constructor)) static void prepare_for_fork(void)
{
    pthread_atfork(NULL, NULL, reset_locks);
}

static struct precision *precision_of(const struct estimate *estimate)
{
    return &state.precisions[dtype_is_single(estimate->dtype)];
}

static int size_index(const struct estimate *estimate)
{
    int index = ilogb(estimate->size.local_work / LEAST_WORK);
    int last = sizeof estimate->history->sizes / sizeof *estimate->history->sizes - 1;

    return index < 0 ? 0 : index > last ? last : index;
}

static double bytes_of(const struct estimate *estimate)
{
    return estimate->size.elements * (double)dtype_size(estimate->dtype);
}

static bool is_forced(void)
{
    return settings.min_side >= 0;
}

/* Calls that were already on their way when the server failed do not lengthen the pause. */
static void pause_after(const struct linalgd_error *error)
{
    if (remote_now() < state.resume_at)
        return;
    if (state.pause == 0)
        say("calls cannot be sent, and run locally until they can: %s: %s%s", error->code,
            error->detail, error->status == 401 ? "; set LINALGD_API_KEY to the key alone" : "");
    state.pause = fmin(fmax(2 * state.pause, FIRST_PAUSE), LONGEST_PAUSE);
    state.resume_at = remote_now() + state.pause;
    for (int i = 0; i < 2; i++)
        state.precisions[i] = (struct precision){.call_seconds = SECONDS_BEFORE_PROBE};
}

static double seconds_in_calls(const struct estimate *estimate)
{
    return precision_of(estimate)->call_seconds + estimate->size.local_seconds +
           estimate->size.local_work / MODEST_FLOPS;
}

static bool is_probe_due(const struct estimate *estimate)
{
    const struct precision *precision = precision_of(estimate);

    if (remote_now() < state.resume_at)
        return false;
    if (precision->speeds.bandwidth > 0)
        return !is_forced() && precision->call_seconds > precision->interval;
    return is_forced() ||
           seconds_in_calls(estimate) > fmax(SECONDS_BEFORE_PROBE, precision->interval);
}

/* This, measure_speeds and probe hold `lock` before and after, but not meanwhile. */
static void measure_latency(void)
{
    struct linalgd_error error;
    double latency;

    pthread_mutex_unlock(&lock);

    bool measured = probe_latency(&latency, &error);

    pthread_mutex_lock(&lock);
    if (measured)
        state.latency = latency;
    else
        pause_after(&error);
}

static void measure_speeds(const struct estimate *estimate, const struct local *local)
{
    struct precision *precision = precision_of(estimate);
    double start = remote_now(), latency = state.latency;
    double usual = fmin(4 * fmax(precision->interval, SECONDS_BEFORE_PROBE), MOST_BETWEEN_PROBES);
    struct linalgd_error error;
    struct speeds speeds;

    pthread_mutex_unlock(&lock);

    bool measured = probe_speeds(local, dtype_real(estimate->dtype), latency, &speeds, &error);

    pthread_mutex_lock(&lock);
    if (measured)
        *precision = (struct precision){speeds, 0, fmax(usual, REPAYMENT * (remote_now() - start))};
    else
        pause_after(&error);
}

/* A long round trip puts the first probe off. It may have been a hiccup, so not for too long. */
static void put_off_if_distant(const struct estimate *estimate)
{
    struct precision *precision = precision_of(estimate);

    if (precision->speeds.bandwidth == 0)
        precision->interval =
            fmin(REPAYMENT * PROBE_ROUND_TRIPS * state.latency, 4 * seconds_in_calls(estimate));
}

static void probe(const struct estimate *estimate, const struct local *local)
{
    pthread_mutex_unlock(&lock);
    pthread_mutex_lock(&probing);
    pthread_mutex_lock(&lock);
    if (is_probe_due(estimate)) {
        measure_latency();
        put_off_if_distant(estimate);
    }
    if (is_probe_due(estimate))
        measure_speeds(estimate, local);
    pthread_mutex_unlock(&probing);
}

static bool pays(struct estimate *estimate)
{
    const struct speeds *speeds = &precision_of(estimate)->speeds;
    const struct history *history = estimate->history;
    const struct size *size = &estimate->size;
    int index = size_index(estimate), count = history->sizes[index].count;

    if (speeds->bandwidth == 0 ||
        (size->local_work >= history->too_large && remote_now() < history->retry_at))
        return false;

    double guess = size->local_seconds + size->local_work / speeds->local_flops;
    double measured = size->local_work * history->sizes[index].seconds_per_work;
    bool is_timed = count == TIMED_CALLS;

    estimate->local_seconds = is_timed ? measured : count ? fmin(guess, measured) : guess;
    estimate->remote_seconds = state.latency + REQUEST_SECONDS + size->remote_seconds +
                               bytes_of(estimate) / speeds->bandwidth +
                               size->remote_work / speeds->remote_flops;
    if (!speeds->has_gpu) /* its small steps are as slow as the local ones */
        estimate->remote_seconds += size->local_seconds;

    double gain = is_timed ? GAIN_OVER_MEASURED : GAIN_OVER_GUESS;

    /* The local time may have been measured while the machine was busy, so it is checked again. */
    return is_forced() ||
           (estimate->local_seconds > gain * estimate->remote_seconds &&
            estimate->local_seconds > history->debt &&
            history->sizes[index].sent_seconds < REPAYMENT * estimate->local_seconds);
}

bool cost_should_send(struct estimate *estimate, const struct local *local)
{
    pthread_mutex_lock(&lock);
    if (is_probe_due(estimate))
        probe(estimate, local);

    bool sends = pays(estimate);

    pthread_mutex_unlock(&lock);
    return sends;
}

void cost_ran_locally(const struct estimate *estimate, double seconds)
{
    struct history *history = estimate->history;
    float rate = (float)(seconds / estimate->size.local_work);
    int index = size_index(estimate);

    pthread_mutex_lock(&lock);
    if (history->sizes[index].count == 0 || rate < history->sizes[index].seconds_per_work)
        history->sizes[index].seconds_per_work = rate;
    history->sizes[index].count += history->sizes[index].count < TIMED_CALLS;
    history->sizes[index].sent_seconds = 0;
    history->debt = fmax(0, history->debt - seconds);
    precision_of(estimate)->call_seconds += seconds;
    pthread_mutex_unlock(&lock);
}

/* The server may only be short of memory for now. */
static void refuse_size(const struct estimate *estimate, const struct linalgd_error *error)
{
    struct history *history = estimate->history;

    if (history->too_large == 0)
        say("a call is too large to send, so it and any larger of its kind run locally: %s",
            error->detail);
    history->too_large = estimate->size.local_work;
    history->retry_at = remote_now() + FIRST_PAUSE;
}

void cost_was_sent(const struct estimate *estimate, const struct result *result, double seconds)
{
    struct history *history = estimate->history;
    struct precision *precision = precision_of(estimate);
    struct speeds *speeds = &precision->speeds;
    bool done = result->outcome == DONE;
    double moving = seconds - result->compute_seconds - result->queue_seconds;
    double loss = seconds - (done ? estimate->local_seconds : 0);

    pthread_mutex_lock(&lock);
    if (result->outcome == FAILED)
        pause_after(&result->error);
    else if (remote_now() >= state.resume_at)
        state.pause = 0;
    if (result->outcome == TOO_LARGE)
        refuse_size(estimate, &result->error);
    /* The server loads a routine's kernels at its first use. */
    if (history->has_sent || !done)
        history->debt = fmax(0, history->debt + REPAYMENT * loss);
    history->has_sent |= done;
    history->sizes[size_index(estimate)].sent_seconds += (float)seconds;
    precision->call_seconds += seconds;
    if (done && speeds->bandwidth > 0 && moving > 2e-3 + 4 * state.latency)
        speeds->bandwidth = (speeds->bandwidth + bytes_of(estimate) / moving) / 2;
    pthread_mutex_unlock(&lock);
}
