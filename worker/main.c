/* The worker process runs tasks for the server that started it, until that disconnects or ends. */
#include "core/util.h"
#include "engine/modules/protocol/channel.h"
#include "worker/worker.h"

#include <regex.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

struct loaded {
    uint64_t module;
    struct bytes image;
    void *library;
    struct loaded *next;
};

static struct loaded *loaded;
static char *ipc_buffer;
static int64_t ipc_buffer_bytes;

/* Exits without running exit handlers, which might wait for the device. */
static void require(bool condition)
{
    if (!condition)
        _exit(EXIT_FAILURE);
}

static void receive(void *data, int64_t bytes)
{
    require(channel_receive(WORKER_SOCKET, data, bytes, (struct interrupt){0}) == TRANSFER_DONE);
}

static bool send_bytes(const void *data, int64_t bytes)
{
    return channel_send(WORKER_SOCKET, data, bytes, (struct interrupt){0}) == TRANSFER_DONE;
}

static enum status map(const struct ipc_buffer *wanted)
{
    if (ipc_buffer)
        TRY(runner_unmap(ipc_buffer, ipc_buffer_bytes));
    ipc_buffer = NULL;
    ipc_buffer_bytes = wanted->bytes;
    return wanted->bytes ? runner_map(wanted, &ipc_buffer) : STATUS_OK;
}

/* Loads an image, and on success takes ownership of its data. */
static enum status load(const struct task *task, struct bytes *image, struct output *output)
{
    void *library;

    TRY(runner_load(*image, &library, task->describes ? output : NULL));

    struct loaded *entry = malloc(sizeof *entry);

    require(entry);
    *entry = (struct loaded){task->module, *image, library, loaded};
    loaded = entry;
    image->data = NULL;
    return STATUS_OK;
}

static struct loaded **find(uint64_t module)
{
    struct loaded **link = &loaded;

    for (; *link; link = &(*link)->next)
        if ((*link)->module == module)
            return link;
    _exit(EXIT_FAILURE);
}

static enum status unload(uint64_t module)
{
    struct loaded **link = find(module), *entry = *link;

    *link = entry->next;
    runner_unload(entry->library);
    free(entry->image.data);
    free(entry);
    return STATUS_OK;
}

static enum status launch(const struct task *task, const char *kernel, struct bytes list)
{
    struct kernel_argument *arguments = list.data;
    void *values[MAX_ARGUMENTS];

    for (int64_t i = 0; i < list.size / (int64_t)sizeof *arguments; i++) {
        if (arguments[i].is_pointer)
            memcpy(arguments[i].value, &(char *){ipc_buffer + arguments[i].offset},
                   sizeof ipc_buffer);
        values[i] = arguments[i].value;
    }
    return runner_launch((*find(task->module))->library, kernel, task, values);
}

static enum status perform(const struct task *task, struct bytes *parts, struct output *output)
{
    switch (task->kind) {
    case TASK_COMPILE:
        return compiler_compile(&task->options, parts[0].data, parts[1], parts[2].data, output);
    case TASK_LINK:
        return compiler_link(&task->options, task->part_count - 1, parts[0].data, parts + 1,
                             output);
    case TASK_OPEN:
        return runner_open(task->ordinal);
    case TASK_MAP:
        return map(&task->ipc_buffer);
    case TASK_LOAD:
        return load(task, parts, output);
    case TASK_UNLOAD:
        return unload(task->module);
    default:
        return launch(task, parts[0].data, parts[1]);
    }
}

/* Appends the log's first error line to the message, and returns that line's offset in the log. */
static int64_t quote_error(const char *log, struct error *error)
{
    size_t length = strlen(error->detail);
    regmatch_t line = {0, 0};
    regex_t report;

    /* The pattern skips indented lines, which are source that the compiler quotes. */
    require(regcomp(&report, "^([^ ].* )?(error|fatal)[ :].*", REG_EXTENDED | REG_NEWLINE) == 0);
    if (regexec(&report, log, 1, &line, 0) == 0)
        snprintf(error->detail + length, sizeof error->detail - length, ": %.*s",
                 line.rm_eo - line.rm_so, log + line.rm_so);
    regfree(&report);
    return max_i64(line.rm_so, 0);
}

static void answer(const struct task *task, struct bytes *parts)
{
    char *log;
    size_t log_size;
    struct output output = {.log = open_memstream(&log, &log_size)};
    struct outcome outcome = {0};

    require(output.log);

    enum status status = perform(task, parts, &output);

    require(fclose(output.log) == 0);
    if (status == STATUS_OK)
        outcome.data_bytes = output.data.size;
    else
        outcome.error = *error_last();

    int64_t first_error = status == STATUS_COMPILE_ERROR ? quote_error(log, &outcome.error) : 0;
    /* A log that is too long starts at its first error, so that warnings cannot crowd it out. */
    int64_t skipped = log_size > MAX_LOG ? first_error : 0;

    outcome.log_bytes = min_i64((int64_t)log_size - skipped, MAX_LOG);
    outcome.footprint = output.footprint;
    require(send_bytes(&outcome, sizeof outcome) && send_bytes(log + skipped, outcome.log_bytes) &&
            send_bytes(output.data.data, outcome.data_bytes));
    free(log);
    free(output.data.data);
}

static void serve_task(void)
{
    struct bytes parts[MAX_TASK_PARTS] = {0};
    struct task task;

    receive(&task, sizeof task);
    for (int i = 0; i < task.part_count; i++) {
        receive(&parts[i].size, sizeof parts[i].size);
        parts[i].data = calloc(1, (size_t)parts[i].size + 1);
        require(parts[i].data);
        receive(parts[i].data, parts[i].size);
    }
    answer(&task, parts);
    for (int i = 0; i < task.part_count; i++)
        free(parts[i].data);
}

/* A compiler's memory has no bound, so the kernel should kill the worker and not the server. */
static void volunteer_for_oom_killer(void)
{
    FILE *score = fopen("/proc/self/oom_score_adj", "w");

    if (score) {
        fputs("1000", score);
        fclose(score);
    }
}

int main(void)
{
    /* If the server ended before this call took effect, sending the greeting fails. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (!send_bytes(&(struct greeting){WORKER_GREETING}, sizeof(struct greeting))) {
        fputs("linalgd-worker is started by linalgd, for --allow-modules\n", stderr);
        return 2;
    }
    volunteer_for_oom_killer();
    for (;;)
        serve_task();
}
