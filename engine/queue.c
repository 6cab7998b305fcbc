#include "engine/queue.h"

#include "engine/condition.h"
#include "engine/execute.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* How often a waiting request looks whether its client is still there. */
#define WATCH_SECONDS 0.1

/*
 * Waking a thread costs more than a small job does. So while the server is otherwise quiet, a
 * request polls for its result, and a context for its next job, before they go to sleep.
 */
#define REQUEST_POLL_SECONDS 3e-3
#define CONTEXT_POLL_SECONDS 500e-6

/* The static functions, other than context_thread, are called with the queue's lock held. */

static void assign(struct context *context, struct job *job)
{
    job_hold(job);
    context->job = job;
    context->queue->busy[context->device->id]++;
    job->state = JOB_RUNNING;
    job->device = context->device->id;
    job->queue_seconds = clock_now() - job->submitted;
}

static void finish(struct job *job)
{
    job->state = JOB_DONE;
    pthread_cond_signal(&job->done);
}

static void unlink_waiting(struct queue *queue, struct job *job)
{
    struct job **link = &queue->waiting;

    while (*link != job)
        link = &(*link)->next;
    *link = job->next;
    queue->waiting_count--;
}

static enum status refuse_after_failure(const struct queue *queue)
{
    if (queue->failure.status == STATUS_OK)
        return STATUS_OK;
    return FAIL(STATUS_NOT_READY, "a device failed and the server is stopping: %s",
                queue->failure.detail);
}

/* Records the thread's last error as fatal, and turns away everyone who waits. */
static void fail_queue(struct queue *queue)
{
    if (queue->failure.status == STATUS_OK)
        queue->failure = *error_last();
    refuse_after_failure(queue);
    while (queue->waiting) {
        struct job *job = queue->waiting;

        unlink_waiting(queue, job);
        job->error = *error_last();
        finish(job);
    }
    if (queue->on_failure)
        queue->on_failure();
}

/* Gives a free context the first job that may run on its device, or lists it as idle. */
static void find_work(struct queue *queue, struct context *context)
{
    int id = context->device->id;
    struct job *job = queue->waiting;

    while (job && job->device != ANY_DEVICE && job->device != id)
        job = job->next;
    if (job) {
        unlink_waiting(queue, job);
        assign(context, job);
    } else {
        context->next_idle = queue->idle[id];
        queue->idle[id] = context;
    }
}

/* Runs the context's job with the lock released, and takes on the next. */
static void run_job(struct queue *queue, struct context *context)
{
    struct job *job = context->job;
    bool lost;

    pthread_mutex_unlock(&queue->lock);
    if (execute(&context->ctx, context->device, queue->values, job, &lost) != STATUS_OK)
        job->error = *error_last();
    job_release_inputs(job);
    pthread_mutex_lock(&queue->lock);

    if (lost)
        fail_queue(queue);
    context->job = NULL;
    queue->busy[context->device->id]--;
    find_work(queue, context);
    finish(job);
    /* Under the lock, so that a waiter who wakes has the last reference and frees the job at once.
     */
    job_drop(job);
}

/* Lets go of the lock and polls, unless some other thread is doing the same in `place`. */
static void poll_briefly(struct queue *queue, bool *place, double seconds, bool (*ready)(void *),
                         void *argument)
{
    double until = clock_now() + seconds;

    if (*place || !queue->polls)
        return;
    *place = true;
    pthread_mutex_unlock(&queue->lock);
    while (!ready(argument) && clock_now() < until)
        continue;
    /* Whoever made it ready is about to let go, and a plain lock would go to sleep on that. */
    while (pthread_mutex_trylock(&queue->lock) != 0)
        if (clock_now() > until) {
            pthread_mutex_lock(&queue->lock);
            break;
        }
    *place = false;
}

static bool has_job(void *context)
{
    return ((struct context *)context)->job != NULL;
}

static bool is_done(void *job)
{
    return ((struct job *)job)->state == JOB_DONE;
}

static void *context_thread(void *argument)
{
    struct context *context = argument;
    struct queue *queue = context->queue;
    enum status warm = execute_warm_up(&context->ctx, context->device, queue->values);

    pthread_mutex_lock(&queue->lock);
    if (warm != STATUS_OK)
        fail_queue(queue);
    find_work(queue, context);
    queue->cold--;
    pthread_cond_broadcast(&queue->changed);
    while (context->job || !queue->stopping) {
        if (!context->job) {
            pthread_cond_wait(&context->wake, &queue->lock);
            continue;
        }
        run_job(queue, context);
        if (!context->job)
            poll_briefly(queue, &queue->context_is_polling, CONTEXT_POLL_SECONDS, has_job, context);
    }
    pthread_mutex_unlock(&queue->lock);
    return NULL;
}

enum status queue_open(struct queue *queue, const struct backend *backend, struct device *devices,
                       int device_count, int per_device)
{
    pthread_mutex_init(&queue->lock, NULL);
    pthread_cond_init(&queue->changed, NULL);
    /* Polling would take a core from the CPU backend's own work; sanitized builds do, to test it.
     */
    queue->polls = backend->pinned_memory || POISON_MEMORY;
    queue->contexts = calloc((size_t)device_count * (size_t)per_device, sizeof *queue->contexts);
    TRY(error_unless_allocated(queue->contexts));
    for (int i = 0; i < device_count * per_device; i++) {
        struct context *context = &queue->contexts[queue->context_count++];

        context->ctx.backend = backend;
        context->device = &devices[i / per_device];
        context->queue = queue;
        pthread_cond_init(&context->wake, NULL);
        TRY(backend->context_open(&context->ctx, context->device->ordinal));
    }
    return STATUS_OK;
}

enum status queue_start(struct queue *queue)
{
    int error = 0;

    pthread_mutex_lock(&queue->lock);
    for (int i = 0; i < queue->context_count && !error; i++) {
        struct context *context = &queue->contexts[i];

        error = pthread_create(&context->thread, NULL, context_thread, context);
        context->has_thread = !error;
        queue->cold += !error;
    }
    while (queue->cold > 0)
        pthread_cond_wait(&queue->changed, &queue->lock);
    pthread_mutex_unlock(&queue->lock);
    if (error)
        return FAIL(STATUS_INTERNAL, "cannot start a thread: %s", strerror(error));
    return queue_health(queue);
}

void queue_stop(struct queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    queue->stopping = true;
    for (int i = 0; i < queue->context_count; i++)
        pthread_cond_signal(&queue->contexts[i].wake);
    pthread_mutex_unlock(&queue->lock);

    for (int i = 0; i < queue->context_count; i++)
        if (queue->contexts[i].has_thread)
            pthread_join(queue->contexts[i].thread, NULL);
    for (int i = 0; i < queue->context_count; i++) {
        struct context *context = &queue->contexts[i];

        context->ctx.backend->context_close(&context->ctx);
        pthread_cond_destroy(&context->wake);
    }
    free(queue->contexts);
    pthread_cond_destroy(&queue->changed);
    pthread_mutex_destroy(&queue->lock);
}

/* Takes an idle context from the least busy device that suits the job; NULL if there is none. */
static struct context *take_idle(struct queue *queue, const struct job *job)
{
    int last = queue->contexts[queue->context_count - 1].device->id;
    struct context *best = NULL;

    for (int id = 0; id <= last; id++)
        if (queue->idle[id] && (job->device == ANY_DEVICE || job->device == id) &&
            (!best || queue->busy[id] < queue->busy[best->device->id]))
            best = queue->idle[id];
    if (best)
        queue->idle[best->device->id] = best->next_idle;
    return best;
}

static enum status submit(struct queue *queue, struct job *job)
{
    TRY(refuse_after_failure(queue));
    job->submitted = clock_now();

    struct context *context = take_idle(queue, job);

    if (context) {
        assign(context, job);
        pthread_cond_signal(&context->wake);
        return STATUS_OK;
    }
    if (queue->waiting_count >= queue->limit)
        return FAIL(STATUS_OVERLOADED,
                    "every context is busy and %d requests wait already (--max-queue); try again "
                    "shortly",
                    queue->waiting_count);

    struct job **link = &queue->waiting;

    while (*link && (*link)->high_priority >= job->high_priority)
        link = &(*link)->next;
    job->next = *link;
    job->state = JOB_WAITING;
    *link = job;
    queue->waiting_count++;
    return STATUS_OK;
}

static enum status await(struct queue *queue, struct job *job, struct watch watch)
{
    if (job->state == JOB_RUNNING && queue->busy[job->device] == 1)
        poll_briefly(queue, &queue->request_is_polling,
                     fmin(REQUEST_POLL_SECONDS, job->deadline - clock_now()), is_done, job);
    while (job->state != JOB_DONE) {
        double until = job->fate == JOB_COMMITTED
                           ? INFINITY
                           : fmin(job->deadline, clock_now() + WATCH_SECONDS);

        if (condition_wait_until(&job->done, &queue->lock, until) || job->state == JOB_DONE)
            continue;
        if ((clock_now() >= job->deadline || (watch.gone && watch.gone(watch.client))) &&
            job_decide(job, JOB_ABANDONED)) {
            if (job->state == JOB_WAITING)
                unlink_waiting(queue, job);
            return job_check(job);
        }
    }
    if (job->error.status != STATUS_OK)
        *error_last() = job->error;
    return job->error.status;
}

enum status queue_run(struct queue *queue, struct job *job, struct watch watch)
{
    pthread_mutex_lock(&queue->lock);

    enum status status = submit(queue, job);

    if (status == STATUS_OK)
        status = await(queue, job, watch);
    pthread_mutex_unlock(&queue->lock);
    return status;
}

enum status queue_health(struct queue *queue)
{
    pthread_mutex_lock(&queue->lock);

    enum status status = refuse_after_failure(queue);

    pthread_mutex_unlock(&queue->lock);
    return status;
}

struct queue_load queue_load(struct queue *queue)
{
    struct queue_load load;

    pthread_mutex_lock(&queue->lock);
    load.waiting = queue->waiting_count;
    memcpy(load.busy, queue->busy, sizeof load.busy);
    pthread_mutex_unlock(&queue->lock);
    return load;
}
