/*
 * A job is one request's work, and owns all the host memory that the request holds. Its program
 * is a list of steps over numbered slots; a single operation is a program of one step.
 *
 * A job is refcounted because it outlives its connection: whoever waits for it may leave at a
 * deadline while a context still runs it. One thread builds it. From engine_run on, the builder
 * may read it again only if that returns STATUS_OK, and must otherwise just drop its reference.
 */
#pragma once

#include "engine/rope.h"
#include "ops/op.h"

enum { NO_SLOT = -1, ANY_DEVICE = -1 };

/* A value in a program: an input, or an output of a step. */
struct slot {
    struct tensor tensor; /* packed, in either order */
    bool untyped;
    struct rope *source; /* an input's bytes */
    int last_use;        /* the step after which it can be freed */
    struct block *block; /* the executor's */
};

struct step {
    struct call call;
    int in[MAX_INPUTS]; /* NO_SLOT where absent */
    int first_out;      /* its outputs are the slots from here on */
};

struct output {
    const char *name;
    int slot;
    struct rope *bytes; /* packed in the job's order */
};

struct job {
    _Atomic int references;
    struct account account;
    struct cleanup owned;

    struct slot *slots;
    struct step *steps;
    struct output *outputs;
    int slot_count, step_count, output_count;

    enum order order;
    int device; /* or ANY_DEVICE; once it has run, where it did */
    bool high_priority;
    double deadline; /* by clock_now */

    /* What the run leaves. */
    struct error error;
    struct notes notes;
    double queue_seconds;
    double seconds_to[MARK_COUNT];

    /* The queue's, under its lock. */
    enum { JOB_NEW, JOB_WAITING, JOB_RUNNING, JOB_DONE } state;
    double submitted;
    struct job *next;
    pthread_cond_t done;
    _Atomic bool abandoned;
};

/* A job with no program yet and one reference; NULL if memory is short. */
struct job *job_new(struct host *host, double deadline);
void job_hold(struct job *job);
void job_drop(struct job *job);

/* Zeroed, charged memory, and an empty rope, that last as long as the job. */
enum status job_allocate(struct job *job, int64_t bytes, void *pointer);
enum status job_rope(struct job *job, struct rope **rope);

/* Makes room for the program; the `add` functions below stay within these counts. */
enum status job_reserve(struct job *job, int inputs, int steps, int outputs);

/* Gives the new slot. `source` holds the tensor's bytes and is one of the job's ropes. */
int job_add_input(struct job *job, const struct tensor *tensor, bool untyped, struct rope *source);

/* Plans a call, whose parameters are set, on the slots `in`. */
enum status job_add_step(struct job *job, const struct call *call, const int in[MAX_INPUTS]);

/* `name` must last as long as the job. */
void job_add_output(struct job *job, const char *name, int slot);

/* Takes the host memory that the outputs will land in. */
enum status job_reserve_outputs(struct job *job);

/* Fails once the deadline has passed or whoever waited has left. */
enum status job_check(const struct job *job);
