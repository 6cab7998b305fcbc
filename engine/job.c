#include "engine/job.h"

#include "core/util.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

struct job *job_new(struct host *host, double deadline)
{
    struct job *job = calloc(1, sizeof *job);
    pthread_condattr_t attributes;

    if (!job)
        return NULL;
    job->references = 1;
    job->account.host = host;
    job->device = ANY_DEVICE;
    job->deadline = deadline;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&job->done, &attributes);
    pthread_condattr_destroy(&attributes);
    return job;
}

void job_hold(struct job *job)
{
    job->references++;
}

void job_drop(struct job *job)
{
    if (--job->references > 0)
        return;
    cleanup_run(&job->owned);
    account_refund(&job->account, job->account.bytes);
    pthread_cond_destroy(&job->done);
    free(job);
}

enum status job_allocate(struct job *job, int64_t bytes, void *pointer)
{
    TRY(account_charge(&job->account, bytes));

    void *memory = calloc(1, (size_t)max_i64(bytes, 1));

    TRY(error_unless_allocated(memory));
    memcpy(pointer, &memory, sizeof memory);
    return cleanup_add(&job->owned, free, memory);
}

static void release_rope(void *rope)
{
    rope_release(rope);
}

enum status job_rope(struct job *job, struct rope **rope)
{
    TRY(job_allocate(job, sizeof **rope, rope));
    (*rope)->account = &job->account;
    return cleanup_add(&job->owned, release_rope, *rope);
}

enum status job_reserve(struct job *job, int inputs, int steps, int outputs)
{
    int64_t slots = inputs + (int64_t)steps * MAX_OUTPUTS;

    TRY(job_allocate(job, slots * (int64_t)sizeof *job->slots, &job->slots));
    TRY(job_allocate(job, steps * (int64_t)sizeof *job->steps, &job->steps));
    return job_allocate(job, outputs * (int64_t)sizeof *job->outputs, &job->outputs);
}

int job_add_input(struct job *job, const struct tensor *tensor, bool untyped, struct rope *source)
{
    job->slots[job->slot_count] =
        (struct slot){.tensor = *tensor, .untyped = untyped, .source = source, .last_use = -1};
    return job->slot_count++;
}

enum status job_add_step(struct job *job, const struct call *call, const int in[MAX_INPUTS])
{
    struct step *step = &job->steps[job->step_count];

    step->call = *call;
    step->call.notes = &job->notes;
    for (int i = 0; i < MAX_INPUTS; i++) {
        step->in[i] = in[i];
        if (in[i] == NO_SLOT)
            continue;
        step->call.given[i] = true;
        step->call.untyped[i] = job->slots[in[i]].untyped;
        step->call.in[i] = job->slots[in[i]].tensor;
        job->slots[in[i]].last_use = job->step_count;
    }
    TRY(call_plan(&step->call));

    step->first_out = job->slot_count;
    for (int i = 0; i < op_output_count(call->op); i++)
        job->slots[job->slot_count++] =
            (struct slot){.tensor = step->call.out[i], .last_use = job->step_count};
    job->step_count++;
    return STATUS_OK;
}

void job_add_output(struct job *job, const char *name, int slot)
{
    job->outputs[job->output_count++] = (struct output){.name = name, .slot = slot};
    job->slots[slot].last_use = INT_MAX;
}

enum status job_reserve_outputs(struct job *job)
{
    for (int i = 0; i < job->output_count; i++) {
        struct output *output = &job->outputs[i];
        int64_t bytes = tensor_bytes(&job->slots[output->slot].tensor);

        /* All at once first, so that one that cannot fit does not crowd others out by trying. */
        TRY(account_charge(&job->account, bytes));
        account_refund(&job->account, bytes);
        TRY(job_rope(job, &output->bytes));
        TRY(rope_extend(output->bytes, bytes));
    }
    return STATUS_OK;
}

enum status job_check(const struct job *job)
{
    if (clock_now() >= job->deadline)
        return FAIL(STATUS_DEADLINE_EXCEEDED,
                    "the request was not done by its deadline (timeout_ms, or the server's "
                    "--timeout)");
    return job->abandoned ? FAIL(STATUS_ABANDONED, "the client closed the connection") : STATUS_OK;
}
