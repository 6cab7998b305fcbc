#include "clients/c/preload/remote.h"

#include <dlfcn.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "clients/c/preload/settings.h"

enum { GREETING_MS = 2000 };

static struct {
    __typeof__(linalgd_send) *send;
    __typeof__(linalgd_output) *output;
    __typeof__(linalgd_number) *number;
    __typeof__(linalgd_text) *text;
    __typeof__(linalgd_warning) *warning;
    __typeof__(linalgd_free) *free;
    linalgd_client *client;
} library;

double remote_now(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static bool load(struct linalgd_error *error)
{
    void *handle = dlopen(CLIENT_LIBRARY, RTLD_NOW | RTLD_LOCAL);
    char space[64];

    if (!handle) {
        *error = (struct linalgd_error){.code = "no_library"};
        snprintf(error->detail, sizeof error->detail, "%s", dlerror());
        return false;
    }

    __typeof__(linalgd_open) *open = dlsym(handle, "linalgd_open");

    library.send = dlsym(handle, "linalgd_send");
    library.output = dlsym(handle, "linalgd_output");
    library.number = dlsym(handle, "linalgd_number");
    library.text = dlsym(handle, "linalgd_text");
    library.warning = dlsym(handle, "linalgd_warning");
    library.free = dlsym(handle, "linalgd_free");
    /* A load balancer keeps this process's parts on one replica, and spreads the processes. */
    snprintf(space, sizeof space, "preload-%d-%.0f", getpid(), remote_now() * 1e6);
    library.client = open(&(struct linalgd_options){.url = settings.url,
                                                    .space = space,
                                                    .connect_timeout_ms = GREETING_MS},
                          error);
    return library.client != NULL;
}

bool remote_greet(struct linalgd_error *error)
{
    struct linalgd_request request = {"GET", "/v1/devices", .timeout_ms = GREETING_MS};

    if (!library.client && !load(error))
        return false;

    linalgd_reply *reply = library.send(library.client, &request, error);
    bool answered = reply != NULL;

    library.free(reply);
    return answered;
}

static enum outcome fail(struct result *result, enum outcome outcome, const char *code,
                         const char *detail)
{
    result->error = (struct linalgd_error){0};
    snprintf(result->error.code, sizeof result->error.code, "%s", code);
    snprintf(result->error.detail, sizeof result->error.detail, "%s", detail);
    return outcome;
}

static enum outcome classify(const struct linalgd_error *error)
{
    if (error->status == 400 || error->status == 422)
        return DECLINED;
    if (error->status == 413 || error->status == 507 || strcmp(error->code, "no_memory") == 0)
        return TOO_LARGE;
    return FAILED;
}

static enum outcome run(struct program *program, int timeout_ms, struct result *result)
{
    char text[sizeof program->steps + 512];
    struct linalgd_request request = {
        "POST",          "/v1/program",        text,
        program->inputs, program->input_count, .timeout_ms = timeout_ms};
    const char *code, *detail;

    if (!program_write(program, timeout_ms, text, sizeof text))
        return fail(result, DECLINED, "not_sent", "an argument is invalid, or memory is short");
    result->reply = library.send(library.client, &request, &result->error);
    if (!result->reply)
        return classify(&result->error);
    if (library.warning(result->reply, 0, &code, &detail))
        return fail(result, DECLINED, code, detail);
    for (struct output *each = program->outputs; each < program->outputs + program->output_count;
         each++)
        if (!program_receive(each, library.output(result->reply, each->value)))
            return fail(result, FAILED, "bad_reply", "an output has the wrong type or shape");

    const char *backend = library.text(result->reply, "meta/backend");

    result->on_gpu = backend && strcmp(backend, "cuda") == 0;
    result->compute_seconds =
        fmax(0, library.number(result->reply, "meta/timing_ms/compute") / 1e3);
    result->queue_seconds = fmax(0, library.number(result->reply, "meta/timing_ms/queue") / 1e3);
    return DONE;
}

void remote_run(struct program *program, double timeout_seconds, struct result *result)
{
    *result = (struct result){0};
    result->outcome = run(program, (int)fmin(1e3 * timeout_seconds, INT32_MAX), result);
}

void remote_release(struct result *result)
{
    library.free(result->reply);
}
