#include "engine/modules/child.h"

#include "core/util.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MAX_VARIABLES = 64 };

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/*
 * The environment may hold keys, so only the variables that find libraries and devices pass. The
 * worker runs one launch at a time, so it does without the server's many queues.
 */
static void choose_environment(char *chosen[MAX_VARIABLES + 1])
{
    int count = 0;

    for (char **variable = environ; *variable && count < MAX_VARIABLES; variable++)
        if (starts_with(*variable, "CUDA_") || starts_with(*variable, "LD_LIBRARY_PATH="))
            chosen[count++] = *variable;
    chosen[count] = NULL;
}

/* Returns 0 or an errno. */
static int spawn(pid_t *pid, const char *program, int socket, int errors)
{
    char *environment[MAX_VARIABLES + 1];
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;

    choose_environment(environment);
    posix_spawn_file_actions_init(&files);
    posix_spawnattr_init(&attributes);
    /* In the server's process group, the Ctrl-C that drains the server would cut a launch short. */
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);

    int error =
        posix_spawn_file_actions_adddup2(&files, errors, STDERR_FILENO) ||
                posix_spawn_file_actions_adddup2(&files, socket, WORKER_SOCKET) ||
                posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDWR, 0) ||
                posix_spawn_file_actions_adddup2(&files, STDIN_FILENO, STDOUT_FILENO) ||
                posix_spawn_file_actions_addclosefrom_np(&files, WORKER_SOCKET + 1)
            ? ENOMEM
            : posix_spawn(pid, program, &files, &attributes, (char *[]){(char *)program, NULL},
                          environment);

    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    return error;
}

/* Kills a process and returns its wait status. One that is already dying keeps its own status. */
static int reap(pid_t pid)
{
    int status = 0;

    kill(pid, SIGKILL);
    while (waitpid(pid, &status, 0) < 0 && errno == EINTR)
        continue;
    return status;
}

static void forget(struct child *child)
{
    close(child->socket);
    close(child->errors);
    child->pid = 0;
}

void child_stop(struct child *child)
{
    if (!child->pid)
        return;
    reap(child->pid);
    forget(child);
}

void child_quote(const struct child *child)
{
    struct error *error = error_last();
    size_t length = strlen(error->detail);
    char text[300] = "";

    if (read(child->errors, text, sizeof text - 1) > 0)
        snprintf(error->detail + length, sizeof error->detail - length, "; %.*s",
                 (int)strcspn(text, "\n"), text);
}

/* Turns a transfer's result into a status, and after a failure stops the process. */
static enum status check_transfer(struct child *child, enum transfer transfer, enum status on_death)
{
    child->missed_task = transfer == TRANSFER_UNREAD;
    if (transfer == TRANSFER_DONE)
        return STATUS_OK;

    int status = reap(child->pid);

    if (transfer != TRANSFER_GIVEN_UP) {
        error_record(on_death, NULL, "the worker process ended with %s %d",
                     WIFSIGNALED(status) ? "signal" : "status",
                     WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status));
        child_quote(child);
    }
    forget(child);
    return error_last()->status;
}

enum status child_start(struct child *child, const char *program, struct interrupt interrupt)
{
    int sockets[2] = {-1, -1}, errors[2] = {-1, -1};
    struct greeting greeting;
    pid_t pid = 0;
    int error = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) ||
                        pipe2(errors, O_CLOEXEC | O_NONBLOCK)
                    ? errno
                    : spawn(&pid, program, sockets[1], errors[1]);

    close(sockets[1]);
    close(errors[1]);
    child->socket = sockets[0];
    child->errors = errors[0];
    if (error) {
        forget(child);
        return FAIL(error == ENOMEM || error == EAGAIN || error == EMFILE ? STATUS_OVERLOADED
                                                                          : STATUS_INTERNAL,
                    "cannot start %.200s: %s", program, strerror(error));
    }
    child->pid = pid;
    TRY(child_read(child, &greeting, sizeof greeting, (struct wait){interrupt, STATUS_INTERNAL}));
    if (strncmp(greeting.text, WORKER_GREETING, sizeof greeting.text) == 0)
        return STATUS_OK;
    child_stop(child);
    return FAIL(STATUS_INTERNAL, "%.200s is from another release than the server; restart that",
                program);
}

enum status child_ask(struct child *child, const struct task *task, const struct bytes *parts,
                      struct wait wait, struct outcome *outcome)
{
    enum transfer sent = channel_send(child->socket, task, sizeof *task, wait.interrupt);

    for (int i = 0; i < task->part_count && sent == TRANSFER_DONE; i++) {
        sent = channel_send(child->socket, &parts[i].size, sizeof parts[i].size, wait.interrupt);
        if (sent == TRANSFER_DONE)
            sent = channel_send(child->socket, parts[i].data, parts[i].size, wait.interrupt);
    }
    TRY(check_transfer(child, sent, wait.on_death));
    return child_read(child, outcome, sizeof *outcome, wait);
}

enum status child_read(struct child *child, void *data, int64_t bytes, struct wait wait)
{
    return check_transfer(child, channel_receive(child->socket, data, bytes, wait.interrupt),
                          wait.on_death);
}
