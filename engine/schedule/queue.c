#include "engine/schedule/queue.h"

#include "core/util.h"
#include "engine/schedule/batch.h"

#include <math.h>

/* A job is long once it has run for this time. */
#define LONG_SECONDS 0.1

/* A job is short if its estimated load is under this share of the backend's default_max_work. */
#define SHORT_SHARE 0.01

static bool goes_before(const struct job *job, const struct job *other)
{
    bool high = job->invocation.high_priority;

    return high == other->invocation.high_priority ? job->queued < other->queued : high;
}

void queue_insert(struct queue *queue, struct job *job)
{
    struct job **link =
        queue->last && !goes_before(job, queue->last) ? &queue->last->next : &queue->waiting;

    while (*link && !goes_before(job, *link))
        link = &(*link)->next;
    job->next = *link;
    job->state = job->invocation.suspended ? JOB_SUSPENDED : JOB_WAITING;
    *link = job;
    queue->last = job->next ? queue->last : job;
    queue->waiting_count++;
}

void queue_remove(struct queue *queue, struct job *job)
{
    struct job **link = &queue->waiting, *previous = NULL;

    for (; *link != job; link = &(*link)->next)
        previous = *link;
    *link = job->next;
    queue->last = job->next ? queue->last : previous;
    queue->waiting_count--;
}

void queue_make_idle(struct queue *queue, struct executor *executor)
{
    int id = executor->device->id;

    if (executor->job && !executor->job->invocation.suspended)
        reservation_end(&executor->job->reservation);
    if (executor->job && !executor->job->is_tiny)
        queue->large[id]--;
    queue->busy[id] -= executor->job != NULL;
    executor->job = NULL;
    executor->next = queue->idle[id];
    queue->idle[id] = executor;
}

/* Returns the job that a device's nth executor is running, or NULL. */
static const struct job *running(const struct queue *queue, int id, int n)
{
    return queue->executors[id * queue->per_device + n].job;
}

/* Returns the job that has a device's worker process, or NULL. Others wait for it in the queue. */
static const struct job *worker_user(const struct queue *queue, int id)
{
    for (int n = 0; n < queue->per_device; n++)
        if (running(queue, id, n) && running(queue, id, n)->invocation.estimate.uses_worker)
            return running(queue, id, n);
    return NULL;
}

static bool must_follow(const struct queue *queue, int id, const struct job *job)
{
    for (int n = 0; n < queue->per_device; n++)
        if (running(queue, id, n) && batch_must_follow(job, running(queue, id, n)))
            return true;
    return false;
}

bool queue_holds_back(const struct queue *queue, const struct job *job)
{
    return job->device != ANY_DEVICE && must_follow(queue, job->device, job);
}

static bool can_run_on(const struct job *job, const struct device *device)
{
    return (job->device == ANY_DEVICE || job->device == device->id) &&
           job->device_bytes <= device_limit(device);
}

/*
 * Returns the memory of a started job that is in the way of `blocked`, if it started before that
 * arrived. With `counts_long`, a later one that has become long counts too, unless it passed as
 * short.
 */
static int64_t bytes_in_way(const struct job *job, const struct job *blocked, bool counts_long)
{
    if (job && (job->started <= blocked->submitted || (counts_long && !job->passed_as_short &&
                                                       clock_now() - job->started > LONG_SECONDS)))
        return max_i64(job->device_bytes, job->reservation.held);
    return 0;
}

/* Whether `blocked` would have no room beside such jobs, be they running or suspended. */
static bool must_wait_anyway(const struct queue *queue, const struct device *device,
                             const struct job *blocked, bool counts_long)
{
    int64_t room = device_limit(device);

    for (int n = 0; n < queue->per_device; n++)
        room -= bytes_in_way(running(queue, device->id, n), blocked, counts_long);
    for (const struct job *job = queue->waiting; job; job = job->next)
        if (job->state == JOB_SUSPENDED && job->device == device->id)
            room -= bytes_in_way(job, blocked, counts_long);
    return room < blocked->device_bytes;
}

/*
 * Decides whether `job` may start ahead of `blocked`, which is waiting for a device's memory.
 *
 * Any job may while those that were running when `blocked` arrived are still in its way. After that
 * only short jobs may, and only while a long one is in its way. So no context idles behind a long
 * job. And a job that passes as short never lets others pass, so no stream starves a large job.
 */
static bool may_pass(const struct queue *queue, const struct device *device, struct job *job,
                     const struct job *blocked)
{
    const struct estimate *estimate = &job->invocation.estimate;
    bool is_short =
        !estimate->uses_worker && estimate->load < SHORT_SHARE * device->backend->default_max_work;

    job->passed_as_short = false;
    if (!blocked || job->device_bytes == 0 || must_wait_anyway(queue, device, blocked, false))
        return true;
    job->passed_as_short = is_short && must_wait_anyway(queue, device, blocked, true);
    return job->passed_as_short;
}

/*
 * A job need not reserve the stored inputs that other jobs have pinned. But one that reserves the
 * whole device must have it to itself, since a shortfall is then final.
 */
static bool reserve(struct job *job, struct device *device)
{
    int64_t bytes = job->device_bytes;

    if (reservation_begin(&job->reservation, device, bytes))
        return true;
    if (bytes == device_limit(device) || device->committed == device_limit(device))
        return false;
    for (int i = 0; i < job->transaction.read_count; i++) {
        struct placement found = storage_find(job->transaction.reads[i].value->storage, device);

        bytes -= found.is_pinned ? found.bytes : 0;
    }
    return reservation_begin(&job->reservation, device, max_i64(bytes, 0));
}

/*
 * Reserves memory for a job on the least busy device that can start it now, and returns that device
 * or NULL. `blocked` has the first job that is waiting for each device's memory.
 */
static struct device *place(struct queue *queue, struct job *job, const struct job **blocked)
{
    for (int busy = 0; busy < queue->per_device; busy++)
        for (int id = 0; id < queue->device_count; id++) {
            struct device *device = &queue->devices[id];

            if (queue->busy[id] != busy || !queue->idle[id] || !can_run_on(job, device))
                continue;
            if (job->state == JOB_SUSPENDED) /* it has its reservation */
                return device;
            if ((job->invocation.estimate.uses_worker && worker_user(queue, id)) ||
                must_follow(queue, id, job) || !may_pass(queue, device, job, blocked[id]))
                continue;
            if (reserve(job, device))
                return device;
            if (!blocked[id])
                blocked[id] = job;
        }
    return NULL;
}

int queue_idle_count(const struct queue *queue, const struct job *job)
{
    int count = 0;

    for (int id = 0; id < queue->device_count; id++)
        if (!job || can_run_on(job, &queue->devices[id]))
            count += queue->per_device - queue->busy[id];
    return count;
}

bool queue_wants_context(const struct queue *queue, const struct job *holder)
{
    for (const struct job *job = queue->waiting; job && !queue->idle[holder->device];
         job = job->next)
        if (can_run_on(job, &queue->devices[holder->device]) &&
            !must_follow(queue, holder->device, job) &&
            job->invocation.high_priority >= holder->invocation.high_priority)
            return true;
    return false;
}

static void start(struct queue *queue, struct job *job, const struct device *device)
{
    queue_remove(queue, job);
    if (job->state != JOB_SUSPENDED) {
        job_hold(job);
        job->device = device->id;
        job->started = clock_now();
    }
    job->state = JOB_RUNNING;
}

/* Starts the later jobs that can share a job's run, while memory and the limit on work allow. */
static void start_batch(struct queue *queue, struct job *first, const struct device *device)
{
    int64_t room = (device_limit(device) - device->committed) / 2;
    double work = first->invocation.spare_work;
    struct job *last = first;
    int size = 1;

    for (struct job *job = first->next; job && size < LARGEST_BATCH; job = job->next) {
        if (!can_run_on(job, device) || !batch_can_join(first, job) || job->batch.bytes > room ||
            job->invocation.estimate.work > work)
            continue;
        room -= job->batch.bytes;
        work -= job->invocation.estimate.work;
        start(queue, job, device);
        last = last->batch.next = job;
        size++;
    }
}

struct executor *queue_dispatch(struct queue *queue)
{
    const struct job *blocked[MAX_DEVICES] = {0};
    struct executor *started = NULL;

    for (struct job *job = queue->waiting; job && queue_idle_count(queue, NULL) > 0;
         job = job->next) {
        struct device *device = place(queue, job, blocked);

        if (!device)
            continue;

        struct executor *executor = queue->idle[device->id];

        for (int id = 0; id < queue->device_count; id++)
            blocked[id] = blocked[id] == job ? NULL : blocked[id];
        if (job->batch.key)
            start_batch(queue, job, device);
        start(queue, job, device);
        queue->idle[device->id] = executor->next;
        queue->busy[device->id]++;
        if (!job->is_tiny)
            queue->large[device->id]++;
        job->reservation.host_memory = job->arena.allocator;
        executor->job = job;
        executor->next = started;
        started = executor;
    }
    return started;
}

enum status queue_check_kernels(const struct queue *queue, const struct job *job)
{
    int last = 0;

    for (int id = 0; id < queue->device_count; id++) {
        const struct job *launch = worker_user(queue, id);

        if (!can_run_on(job, &queue->devices[id]))
            continue;
        if (!launch || job->invocation.estimate.uses_worker ||
            clock_now() - launch->started < LONG_SECONDS ||
            job->device_bytes <= device_limit(&queue->devices[id]) - launch->device_bytes)
            return STATUS_OK;
        last = id;
    }
    return FAIL(STATUS_OVERLOADED,
                "a custom kernel that is running holds memory of device %d that the request "
                "needs; try again shortly",
                last);
}
