/*
 * Starts a worker process, gives it tasks, and ends it. The process inherits none of the server's
 * files or secrets. It is killed when the thread that started it ends. One thread at a time.
 */
#pragma once

#include "engine/modules/protocol/channel.h"
#include "engine/modules/protocol/tasks.h"

#include <sys/types.h>

/* Zeroed, it is not running. */
struct child {
    _Atomic pid_t pid;
    int socket, errors; /* `errors` is a pipe from its standard error */
    bool missed_task;   /* it was found dead before it had read its last task */
};

/* What may interrupt the wait for a task, and the status to fail with if the process dies. */
struct wait {
    struct interrupt interrupt;
    enum status on_death;
};

enum status child_start(struct child *child, const char *program, struct interrupt interrupt);

/*
 * child_ask sends a task and waits for its outcome, which holds the task's own error. child_read
 * then reads the outcome's log and data. If either function fails, it has stopped the process.
 */
enum status child_ask(struct child *child, const struct task *task, const struct bytes *parts,
                      struct wait wait, struct outcome *outcome);
enum status child_read(struct child *child, void *data, int64_t bytes, struct wait wait);

/* Adds to the thread's error what the process has written to its standard error, if anything. */
void child_quote(const struct child *child);

/* Kills the process, if any, and waits until it has let go of its device. */
void child_stop(struct child *child);
