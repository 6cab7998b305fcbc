/*
 * A device's worker: the process that runs custom kernels there, the modules that it has loaded,
 * and the IPC buffer of device memory that the server shares with it. Together they are one entry
 * in the device's cache. The process starts when a job needs it, and is stopped when it is evicted
 * or after any failure that leaves its state in doubt. The queue lets one job at a time acquire it.
 */
#pragma once

#include "engine/memory/cache.h"
#include "engine/modules/child.h"
#include "engine/modules/module.h"

struct worker {
    struct cache_entry entry;
    const char *program;
    void (*report)(const char *format, ...) __attribute__((format(printf, 1, 2))); /* or NULL */

    /* The job that has set `reservation` may use the rest. If none has, whoever holds the lock. */
    pthread_mutex_t lock;
    struct reservation *reservation;
    struct child child;
    struct ipc_buffer buffer;
    struct loaded_module *loaded;
    int64_t stack_bytes; /* that each GPU thread has been given */
    _Atomic int64_t starts, loads;
};

/* Set `program` and `report` first. */
void worker_init(struct worker *worker, struct device *device);
void worker_destroy(struct worker *worker);

/* The device memory that a worker takes before it loads anything. */
int64_t worker_base_bytes(const struct device *device);

/* The functions between these two are for the job that has acquired the worker. */
enum status worker_acquire(struct worker *worker, struct reservation *reservation);

/*
 * Starts the process and loads a module, unless that is done. With `describes`, which is for a
 * module that has no name yet, it also fills in the kernels of the module's build.
 */
enum status worker_load(struct worker *worker, struct module *module, bool describes);
enum status worker_make_room(struct worker *worker, int64_t buffer_bytes, int64_t stack_bytes);
enum status worker_launch(struct worker *worker, struct interrupt interrupt,
                          const struct task *task, const struct bytes *parts);

/* For these two, no copy may be in flight. Stopping the process gives back all its memory. */
void worker_stop(struct worker *worker);
void worker_release(struct worker *worker);

/* Unless a job has the worker, unloads deleted modules, or with `stops` ends the process. */
void worker_trim(struct worker *worker, bool stops);
