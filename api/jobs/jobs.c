#include "api/jobs/jobs.h"

#include "core/condition.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/random.h>

const char *const job_phase_names[] = {"waiting", "running", "succeeded", "failed", "cancelled"};

struct detached_job {
    TAILQ_ENTRY(detached_job) link;
    LIST_ENTRY(detached_job) owner_link; /* once it has ended */
    struct jobs *jobs;
    _Atomic int references; /* the lists', and one for each request that uses it */
    struct account account; /* of this record and its reply; its owner is the job's */
    char space[MAX_NAME + 1];
    job_finisher *finish;
    struct job_report report; /* up to date only once `job` is NULL */
    struct job *job;          /* while it can be watched and cancelled */
    _Atomic bool is_cancelled;
    _Atomic bool was_fetched;
    bool is_listed;
    double ended; /* by clock_now; 0 until then */

    struct request request; /* the thread's; afterwards its reply and error are constant */
    int output_count;
    struct rope outputs[]; /* the bytes that the reply borrows */
};

void jobs_init(struct jobs *jobs, struct job_limits limits)
{
    *jobs = (struct jobs){.limits = limits};
    pthread_mutex_init(&jobs->lock, NULL);
    condition_init(&jobs->some_ended);
    TAILQ_INIT(&jobs->unfinished);
    TAILQ_INIT(&jobs->ended);
}

static void drop(void *argument)
{
    struct detached_job *detached = argument;

    if (--detached->references > 0)
        return;
    reply_release(&detached->request.reply);
    for (int i = 0; i < detached->output_count; i++)
        rope_release(&detached->outputs[i]);
    allocator_refund(&detached->account.allocator, detached->account.allocator.bytes);
    free(detached);
}

/* From here to `run`, the functions need the lock. */

static struct job_report report_of(const struct detached_job *detached)
{
    struct job_report report = detached->report;

    if (!detached->job)
        return report;

    const struct progress *progress = &detached->job->invocation.progress;

    report.phase = progress->has_begun ? JOB_UNDER_WAY : JOB_QUEUED;
    report.step = (int)max_i64(progress->step, 0);
    report.iteration = progress->has_iteration ? progress->iteration : -1;
    report.iterations = progress->iterations;
    report.iterations = report.iterations > 0 ? report.iterations : -1;
    report.residual = progress->has_residual ? progress->residual : NAN;
    return report;
}

/* A job that has begun to store its results cannot be cancelled. */
static void cancel(struct detached_job *detached)
{
    if (detached->job && clock_now() < detached->job->deadline.time &&
        deadline_cancel(&detached->job->deadline))
        detached->is_cancelled = true;
}

/* Moves an ended job to a list of those that are to be dropped. */
static void unlist(struct detached_job *detached, struct job_list *forgotten)
{
    TAILQ_REMOVE(&detached->jobs->ended, detached, link);
    LIST_REMOVE(detached, owner_link);
    TAILQ_INSERT_TAIL(forgotten, detached, link);
    detached->is_listed = false;
    detached->account.owner->kept_bytes -= detached->account.allocator.bytes;
}

/* Freeing large results takes time, so that happens without the lock. */
static void unlock_and_drop(struct jobs *jobs, struct job_list *forgotten)
{
    pthread_mutex_unlock(&jobs->lock);
    for (struct detached_job *detached = TAILQ_FIRST(forgotten), *next; detached; detached = next) {
        next = TAILQ_NEXT(detached, link);
        drop(detached);
    }
}

/*
 * Jobs may take half of the host, as stored tensors may. On a shared server a name may take half of
 * what the others leave of that, so that there is always room for another name, and for requests.
 */
static enum status check_room(const struct jobs *jobs, const struct job *job)
{
    const struct host *host = job->account.host;
    const struct owner *owner = job_owner(job);
    const struct detached_job *each;
    int64_t held[2] = {0}; /* by the others, and by this owner */

    if (owner->jobs >= jobs->limits.count)
        return FAIL(STATUS_OVERLOADED,
                    "this key's name has %d unfinished jobs (--max-jobs); wait for one, or cancel "
                    "one",
                    (int)owner->jobs);
    TAILQ_FOREACH(each, &jobs->unfinished, link)
    held[each->account.owner == owner] += each->job ? each->job->account.allocator.bytes : 0;
    for (const struct owner *other = host->owners.first; other; other = other->next)
        held[other == owner] += other->kept_bytes;

    int64_t limit = host_budget(host) / 2;

    if (host->headroom > 0)
        limit = max_i64((limit - held[false]) / 2, host->headroom / 2);
    if (held[true] == 0 || held[true] + job->account.allocator.bytes <= limit)
        return STATUS_OK;
    return FAIL(STATUS_OUT_OF_MEMORY,
                "this key's name has %" PRId64 " bytes in jobs and their results, and one more "
                "would pass its share of --host-memory, now %" PRId64 "; delete some jobs, or "
                "store their outputs",
                held[true], limit);
}

/* Moves what the reply needs out of the job, so that the job's inputs and program can go. */
static void keep_reply(struct detached_job *detached, const struct job *job)
{
    for (int i = 0; i < detached->output_count; i++)
        if (job->invocation.results[i].bytes)
            account_take_over(&detached->account, job->invocation.results[i].bytes,
                              &detached->outputs[i]);
    account_add(&detached->account, (int64_t)detached->request.reply.text_size);
}

static void publish(struct detached_job *detached)
{
    struct jobs *jobs = detached->jobs;
    struct job_report *report = &detached->report;

    pthread_mutex_lock(&jobs->lock);
    report->error = detached->request.error.status;
    report->phase = detached->is_cancelled ? JOB_CANCELLED
                    : report->error        ? JOB_FAILED
                                           : JOB_SUCCEEDED;
    report->step = report->phase == JOB_SUCCEEDED ? report->steps : report->step;
    detached->ended = clock_now();
    TAILQ_REMOVE(&jobs->unfinished, detached, link);
    TAILQ_INSERT_TAIL(&jobs->ended, detached, link);
    LIST_INSERT_HEAD(&detached->account.owner->ended_jobs, detached, owner_link);
    detached->account.owner->kept_bytes += detached->account.allocator.bytes;
    detached->account.owner->jobs--;
    jobs->ended_counts[report->phase]++;
    jobs->unfinished_count--;
    pthread_cond_broadcast(&jobs->some_ended);
    pthread_mutex_unlock(&jobs->lock);
}

static void *run(void *argument)
{
    struct detached_job *detached = argument;
    struct request *request = &detached->request;
    struct job *job = request->job;
    enum status status = detached->finish(request);

    pthread_mutex_lock(&detached->jobs->lock);
    detached->report = report_of(detached);
    detached->job = NULL;
    pthread_mutex_unlock(&detached->jobs->lock);
    if (status == STATUS_OK && !detached->is_cancelled)
        keep_reply(detached, job);
    else
        reply_release(&request->reply);
    request_record_failure(request, status);
    request_release_work(request);
    publish(detached);
    return NULL;
}

static bool was_cancelled(void *detached)
{
    return ((struct detached_job *)detached)->is_cancelled;
}

/* Hoisting adds steps, but each keeps the place at which it was written. */
static int count_steps(const struct program *program)
{
    int count = program->step_count > 0;

    for (int i = 0; i < program->step_count; i++)
        count = (int)max_i64(count, program->steps[i].place.index[0] + 1);
    return count;
}

static enum status describe(struct detached_job *detached, const struct request *request)
{
    struct job_report *report = &detached->report;
    struct timespec now;
    uint64_t random[2];

    if (getentropy(random, sizeof random) != 0)
        return FAIL(STATUS_INTERNAL, "the system gives no random bytes");
    clock_gettime(CLOCK_REALTIME, &now);
    *report =
        (struct job_report){.op = request->match.name,
                            .created = (double)now.tv_sec + floor((double)now.tv_nsec / 1e6) / 1e3,
                            .steps = count_steps(job_program(request->job)),
                            .iteration = -1,
                            .iterations = -1,
                            .residual = NAN};
    snprintf(report->id, sizeof report->id, "%016" PRIx64 "%016" PRIx64, random[0], random[1]);
    memcpy(report->request_id, request->id, sizeof report->request_id);
    snprintf(detached->space, sizeof detached->space, "%s", request->scope.space);
    return STATUS_OK;
}

/* Copies what the rest of the work needs. All else belongs to the connection. */
static void copy_request(struct detached_job *detached, const struct request *request)
{
    detached->request = (struct request){
        .api = request->api,
        .head = {.began = request->head.began, .watch = {was_cancelled, detached}},
        .received = request->received,
        .job = request->job,
        .scope = {request->owner->name, detached->space},
        .reply_form = request->reply_form,
        .files = {.warnings = request->files.warnings},
        .is_program = request->is_program,
        .replies_in_lists = request->replies_in_lists,
        .file_output = request->file_output,
    };
    detached->job = request->job;
    detached->job->transaction.scope = detached->request.scope;
}

/* Needs the lock. */
static enum status launch(struct detached_job *detached, struct request *request)
{
    struct jobs *jobs = detached->jobs;
    pthread_t thread;

    TRY(check_room(jobs, request->job));
    copy_request(detached, request);
    if (pthread_create(&thread, NULL, run, detached) != 0)
        return FAIL(STATUS_OVERLOADED, "the host has no thread for the job; try again shortly");
    pthread_detach(thread);
    request->job = NULL;
    TAILQ_INSERT_TAIL(&jobs->unfinished, detached, link);
    detached->is_listed = true;
    request->owner->jobs++;
    jobs->unfinished_count++;
    return STATUS_OK;
}

enum status jobs_start(struct request *request, job_finisher *finish, job_announcer *announce)
{
    struct jobs *jobs = request->api->jobs;
    int outputs = job_program(request->job)->output_count;
    size_t bytes = sizeof(struct detached_job) + (size_t)outputs * sizeof(struct rope);
    struct detached_job *detached = calloc(1, bytes);

    TRY(error_unless_allocated(detached));
    *detached = (struct detached_job){
        .jobs = jobs, .references = 1, .finish = finish, .output_count = outputs};
    account_init(&detached->account, &request->api->engine->host);
    detached->account.owner = request->owner;
    detached->account.least = 0;

    enum status status = allocator_charge(&detached->account.allocator, (int64_t)bytes);

    if (status == STATUS_OK)
        status = describe(detached, request);
    if (status == STATUS_OK)
        status = announce(request, &detached->report);
    if (status == STATUS_OK) {
        pthread_mutex_lock(&jobs->lock);
        status = launch(detached, request);
        pthread_mutex_unlock(&jobs->lock);
    }
    if (status != STATUS_OK)
        drop(detached);
    return status;
}

static bool is_visible(const struct detached_job *detached, const struct request *request)
{
    return detached->account.owner == request->owner &&
           strcmp(detached->space, request->scope.space) == 0 &&
           (!detached->ended || clock_now() - detached->ended < detached->jobs->limits.ttl);
}

/* Needs the lock. Steps through all unfinished jobs, and then back through the caller's others. */
static struct detached_job *next_job(const struct request *request, struct detached_job *detached)
{
    if (detached && detached->ended)
        return LIST_NEXT(detached, owner_link);
    detached = detached ? TAILQ_NEXT(detached, link) : TAILQ_FIRST(&request->api->jobs->unfinished);
    return detached ? detached : LIST_FIRST(&request->owner->ended_jobs);
}

/* Finds the request's job, and holds it until the request ends. */
static enum status hold(struct request *request, struct detached_job **held)
{
    struct jobs *jobs = request->api->jobs;
    struct detached_job *detached = NULL;

    pthread_mutex_lock(&jobs->lock);
    while ((detached = next_job(request, detached)))
        if (strcmp(detached->report.id, request->match.job) == 0 && is_visible(detached, request))
            break;
    if (detached)
        detached->references++;
    pthread_mutex_unlock(&jobs->lock);
    *held = request->detached = detached;
    if (detached)
        return STATUS_OK;
    return FAIL(STATUS_NOT_FOUND,
                "namespace '%s' of this server has no job '%s'; a job is private to its key's "
                "name, does not survive a restart, and is forgotten %g seconds after its end",
                request->scope.space, request->match.job, jobs->limits.ttl);
}

void jobs_release(struct request *request)
{
    if (request->detached)
        drop(request->detached);
    request->detached = NULL;
}

/* Needs the lock. */
static void await_end(const struct request *request, const struct detached_job *detached,
                      double seconds)
{
    const struct watch *watch = &request->head.watch;
    double until = fmin(clock_now() + seconds, request->job->deadline.time);

    while (!detached->ended && clock_now() < until && !(watch->gone && watch->gone(watch->client)))
        condition_wait_until(&detached->jobs->some_ended, &detached->jobs->lock,
                             fmin(until, clock_now() + WATCH_SECONDS));
}

enum status jobs_report(struct request *request, double seconds, struct job_report *report)
{
    struct detached_job *detached;

    TRY(hold(request, &detached));
    pthread_mutex_lock(&detached->jobs->lock);
    await_end(request, detached, seconds);
    *report = report_of(detached);
    pthread_mutex_unlock(&detached->jobs->lock);
    return STATUS_OK;
}

enum status jobs_reply(struct request *request, double seconds)
{
    struct job_report report;

    TRY(jobs_report(request, seconds, &report));
    if (report.phase < JOB_SUCCEEDED)
        return FAIL(STATUS_NOT_FINISHED, "the job is %s; add ?wait_s=30 to wait for its end",
                    job_phase_names[report.phase]);

    struct detached_job *detached = request->detached;

    detached->was_fetched = true;
    if (report.phase == JOB_CANCELLED)
        return FAIL(STATUS_CANCELLED, "the job was cancelled, and has stored nothing");
    if (report.phase == JOB_SUCCEEDED)
        return reply_repeat(&request->reply, &detached->request.reply);
    request->is_program = detached->request.is_program;
    return (*error_last() = detached->request.error).status;
}

enum status jobs_delete(struct request *request, bool forgets)
{
    struct job_list forgotten = TAILQ_HEAD_INITIALIZER(forgotten);
    struct detached_job *detached;

    TRY(hold(request, &detached));
    pthread_mutex_lock(&detached->jobs->lock);
    if (!detached->ended) {
        cancel(detached);
        await_end(request, detached, INFINITY);
    } else if (forgets && detached->is_listed) {
        unlist(detached, &forgotten);
    }
    unlock_and_drop(detached->jobs, &forgotten);
    return STATUS_OK;
}

int jobs_list(const struct request *request, int limit, struct job_report *reports)
{
    struct jobs *jobs = request->api->jobs;
    int count = 0;

    pthread_mutex_lock(&jobs->lock);
    for (struct detached_job *each = NULL; count < limit && (each = next_job(request, each));)
        if (is_visible(each, request))
            reports[count++] = report_of(each);
    pthread_mutex_unlock(&jobs->lock);
    return count;
}

/* Needs the lock. Returns whether the owner has any unfinished job. */
static bool cancel_all(struct jobs *jobs, const struct owner *owner)
{
    struct detached_job *detached;
    bool found = false;

    TAILQ_FOREACH(detached, &jobs->unfinished, link)
    if (!owner || detached->account.owner == owner) {
        cancel(detached);
        found = true;
    }
    return found;
}

enum status jobs_delete_owner(struct jobs *jobs, const struct owner *owner,
                              const struct deadline *deadline)
{
    struct job_list forgotten = TAILQ_HEAD_INITIALIZER(forgotten);
    enum status status = STATUS_OK;

    pthread_mutex_lock(&jobs->lock);
    while (cancel_all(jobs, owner) && (status = deadline_check(deadline)) == STATUS_OK)
        condition_wait_until(&jobs->some_ended, &jobs->lock, deadline->time);
    for (struct detached_job *each = TAILQ_FIRST(&jobs->ended), *next; each; each = next) {
        next = TAILQ_NEXT(each, link);
        if (!owner || each->account.owner == owner)
            unlist(each, &forgotten);
    }
    unlock_and_drop(jobs, &forgotten);
    return status;
}

void jobs_expire(struct jobs *jobs)
{
    struct job_list forgotten = TAILQ_HEAD_INITIALIZER(forgotten);

    pthread_mutex_lock(&jobs->lock);
    while (!TAILQ_EMPTY(&jobs->ended) &&
           clock_now() - TAILQ_FIRST(&jobs->ended)->ended >= jobs->limits.ttl)
        unlist(TAILQ_FIRST(&jobs->ended), &forgotten);
    unlock_and_drop(jobs, &forgotten);
}

int jobs_count_unfetched(struct jobs *jobs, double seconds)
{
    double since = clock_now() - seconds;
    int count = 0;

    pthread_mutex_lock(&jobs->lock);
    for (struct detached_job *each = TAILQ_LAST(&jobs->ended, job_list);
         each && each->ended > since; each = TAILQ_PREV(each, job_list, link))
        count += !each->was_fetched && !each->is_cancelled;
    pthread_mutex_unlock(&jobs->lock);
    return count;
}

void jobs_abort(struct jobs *jobs, void (*log)(const char *format, ...))
{
    const struct detached_job *detached;

    pthread_mutex_lock(&jobs->lock);
    cancel_all(jobs, NULL);
    TAILQ_FOREACH(detached, &jobs->unfinished, link)
    if (detached->is_cancelled)
        log("cancelled the unfinished job %s (%s) of '%s', which has stored nothing",
            detached->report.id, detached->report.op, detached->account.owner->name);
    pthread_mutex_unlock(&jobs->lock);
}
